@echo off
rem The tests, after installing what they need. Arguments go to pytest.
setlocal
cd /d "%~dp0.."
if not defined PYTHON set PYTHON=python
"%PYTHON%" scripts\install.py dev || exit /b 1
set OMP_NUM_THREADS=1
set OPENBLAS_NUM_THREADS=1
set PYTEST=.venv\Scripts\python.exe -m pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal
if "%~1"=="--quick" (%PYTEST% -m "not slow and not heavy" %2 %3 %4 %5 %6 %7 %8 %9) else (%PYTEST% %*)
