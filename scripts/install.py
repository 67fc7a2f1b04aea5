"""Installs Rollick into .venv, at the versions in constraints.txt. With `dev`, also all that the tests need.

It does nothing if that has been done since the dependencies last changed.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("Rollick needs Python 3.11 or newer. Name one in the variable PYTHON, as in: PYTHON=python3.12")

os.chdir(Path(__file__).resolve().parent.parent)
kind = sys.argv[1] if len(sys.argv) > 1 else "user"
lists = ("pyproject.toml", "constraints.txt", "requirements.txt", "requirements-dev.txt")
wanted = hashlib.sha256(b"".join(Path(name).read_bytes() for name in lists)).hexdigest()
stamp = Path(".venv", f"installed-{kind}")
if not stamp.exists() or stamp.read_text() != wanted:
    print("Installing Rollick into .venv. This takes a minute or two, once.", file=sys.stderr)
    python = Path(".venv", "Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(".venv", symlinks=os.name != "nt", with_pip=True)
    what = ["--no-compile", "-r", "requirements-dev.txt"] if kind == "dev" else ["-r", "requirements.txt"]
    pip = [python, "-m", "pip", "install", "--quiet", "--quiet", "--disable-pip-version-check", "-c", "constraints.txt"]
    if failed := subprocess.run([*pip, *what], stdout=sys.stderr, check=False).returncode:
        sys.exit(failed)
    stamp.write_text(wanted)
