@echo off
rem The rollick command, after installing it if need be.
call "%~dp0setup.cmd"
if %errorlevel% neq 0 exit /b 1
"%~dp0..\.venv\Scripts\rollick.exe" %*
