@echo off
rem The rollick command, after installing it if need be.
setlocal
if not defined PYTHON set PYTHON=python
"%PYTHON%" "%~dp0install.py" || exit /b 1
"%~dp0..\.venv\Scripts\rollick.exe" %*
