@echo off
rem Installs Rollick into .venv. With `dev`, also all that the tests need.
setlocal
if defined PYTHON goto install
rem Unless it is asked, the installer from python.org puts only `py` on the path.
set PYTHON=python
python --version >nul 2>nul
if %errorlevel% neq 0 set PYTHON=py
:install
"%PYTHON%" "%~dp0install.py" %*
