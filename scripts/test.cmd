@echo off
rem The tests, after installing what they need. Arguments go to pytest.
setlocal
call "%~dp0setup.cmd" dev
if %errorlevel% neq 0 exit /b 1
cd /d "%~dp0.."
rem The tests read the docs, and write their own files, as UTF-8.
set PYTHONUTF8=1
set OMP_NUM_THREADS=1
set OPENBLAS_NUM_THREADS=1
.venv\Scripts\python.exe -m pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal %*
