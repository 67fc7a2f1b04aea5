"""Other processes: starting them, a parent to end with, and commands for a shell."""

import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any


def start_python(arguments: list[str], variables: dict[str, str], **options: Any) -> subprocess.Popen[bytes]:
    """A new interpreter that a Ctrl-C in the terminal does not reach, so that its parent decides what one means."""
    if sys.platform != "win32":
        return subprocess.Popen([sys.executable, *arguments], env=variables, start_new_session=True, **options)
    # A virtual environment's python.exe only starts the real one, which is the process to time and to kill.
    return subprocess.Popen(
        [getattr(sys, "_base_executable", sys.executable), *arguments],
        env=variables | {"__PYVENV_LAUNCHER__": sys.executable},
        creationflags=subprocess.CREATE_NEW_PROCESS_GROUP,
        **options,
    )


def quoted(argument: str) -> str:
    """A path as it is typed in this system's shell. Both of Windows' take double quotes, which no path holds."""
    if sys.platform != "win32":
        return shlex.quote(argument)
    return argument if re.fullmatch(r"[\w.:/\\-]+", argument) else f'"{argument}"'


def end_with_parent(wait_for_parent: Callable[[], object], seconds_to_save: float = 0) -> None:
    """End this process once that function returns. With time to save, a SIGTERM comes first."""

    def watch() -> None:
        wait_for_parent()
        if seconds_to_save:
            signal.raise_signal(signal.SIGTERM)
            time.sleep(seconds_to_save)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
