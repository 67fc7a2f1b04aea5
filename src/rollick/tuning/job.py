"""The child process of a local search. It imports little, so that it is deaf to Ctrl-C before PyTorch loads."""

import multiprocessing
import os
import signal
from contextlib import closing, suppress
from multiprocessing.connection import Connection

from rollick.processes import end_with_parent
from rollick.startup import importing


def serve(line: Connection, variables: dict[str, str]) -> None:
    """Take a `Trial`, send the result of each check, and go on for as long as the answer is True."""
    os.environ.update(variables)
    if os.name == "posix":
        os.setpgrp()  # A Ctrl-C is the search's to deal with; here it would count as a failed trial.
    else:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    if (parent := multiprocessing.parent_process()) is not None:
        end_with_parent(parent.join)
    with importing(for_good=True):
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
