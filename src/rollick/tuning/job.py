"""The life of a process that plays trials for a search on this machine."""

import multiprocessing
import os
import signal
import threading
from contextlib import closing, suppress
from multiprocessing.connection import Connection


def serve(line: Connection) -> None:
    """Take a `Trial`, send the result of each check, and go on for as long as the answer is True."""
    if os.name == "posix":
        os.setpgrp()  # A Ctrl-C is the search's to deal with; here it would count as a failed trial.
    else:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    from rollick.tuning.trial import explain

    with suppress(EOFError, OSError):
        while True:
            trial = line.recv()
            try:
                with closing(trial):
                    while True:
                        line.send(("checked", trial.advance()))
                        if not line.recv():
                            break
            except (Exception, SystemExit) as error:
                line.send(("ended", explain(error)))
            else:
                line.send(("ended", None))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
