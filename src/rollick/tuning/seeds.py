"""One config trained with several seeds, each in a process of its own."""

import itertools
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rollick.activity import working
from rollick.cores import count_cores, share_of_cores
from rollick.errors import RollickError, UsageError
from rollick.processes import end_with_parent, quoted, start_python
from rollick.runs import RunFolder, read_metrics
from rollick.runs.folder import has_checkpoint, new_folder
from rollick.startup import importing
from rollick.text import counted, number

_MOST_SEEDS = 1000
_SECONDS_TO_SAVE = 120
# Not `multiprocessing`, which would run the calling script again. A search wants that, for what the script registers.
_LAUNCH = "from rollick.tuning.seeds import serve; serve()"


@dataclass(frozen=True)
class Outcome:
    seed: int
    path: Path
    #: The run's summary.json, if it trained to its end.
    summary: dict[str, Any] | None
    #: What the run printed: warnings, and why it failed.
    messages: str

    @property
    def score(self) -> float | None:
        """The mean return in the final evaluation, of the policy that the run gives by default."""
        if self.summary is not None and self.summary.get("default_checkpoint") == "best":
            return self.summary["results"]["best_mean_return"]
        return (self.summary or {}).get("evaluation", {}).get("mean_return")


def parse_seeds(text: str) -> list[int]:
    """Seeds from "1-5", "1,4,9" or "1-3,7"."""
    ranges = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,18})\s*(?:-\s*([0-9]{1,18})\s*)?", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise UsageError(f"Expected seeds such as 1-5 or 1,4,9, not {text!r}.")
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    if sum(map(len, ranges)) > _MOST_SEEDS:
        raise UsageError(f"{text!r} is more than {_MOST_SEEDS:,} seeds. Give fewer.")
    return list(dict.fromkeys(itertools.chain(*ranges)))


def train_seeds(
    settings: Mapping[str, Any],
    seeds: Sequence[int],
    out: Path | None,
    announce: Callable[[str], None],
    *,
    resume: bool = False,
    trust: bool = False,
) -> list[Outcome]:
    """Train each seed in `out`/seed-N, as many at once as there are cores for. One that fails stops no other."""
    from rollick.config.config import make_config, refuse_options, with_task

    refuse_options(settings)
    if resume and out is None:
        raise UsageError("To start or continue runs with one command, say where they are kept with --out.")
    # One probe for all, so that the seeds differ in nothing else.
    begun = [path for path in sorted(out.expanduser().glob("seed-*")) if has_checkpoint(path)] if out else []
    stored = {"task": RunFolder.open(begun[0]).config().get("task")} if resume and begun else {}
    settings = with_task(stored | dict(settings), trust=trust, announce=announce)
    run = make_config(settings, trust=trust).run
    out = out.expanduser() if out else new_folder(f"{run.name}-seeds")
    paths = {seed: out / f"seed-{seed}" for seed in seeds}
    for path in paths.values():
        if path.exists() and not resume:
            raise UsageError(f"{path} exists already. Go on with it by adding --resume, or choose another --out.")
    width = min(max(count_cores() // run.cores, 1), len(seeds))
    announce(f"Training {counted(len(seeds), 'seed')} in {out}, {width} at a time.")
    starts = [partial(_Child, settings, seed, path, width, resume=resume, trust=trust) for seed, path in paths.items()]
    try:
        return _supervise(starts, width, announce)
    except KeyboardInterrupt:
        announce(f"The runs are saved. To go on, repeat the command with --out {quoted(str(out))} --resume.")
        raise
    finally:
        with suppress(OSError):
            out.rmdir()  # which fails unless no run began


class _Child:
    """The process of one seed. It saves and stops when its input closes, as it also does if this process is killed."""

    def __init__(self, settings: Mapping[str, Any], seed: int, path: Path, width: int, **options: bool) -> None:
        self.seed, self.path = seed, path
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = start_python(
            ["-c", _LAUNCH],
            os.environ | share_of_cores(width) | {"PYTHONIOENCODING": "utf-8:backslashreplace"},
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            bufsize=0,
        )
        assert self.process.stdin is not None
        self._line = self.process.stdin
        self._line.write(pickle.dumps(({**settings, "seed": seed}, {"out": path, **options})))

    def status(self) -> str:
        rows = read_metrics(self.path) if self.path.is_dir() else []
        if not rows:
            return f"seed {self.seed}: starting"
        return f"seed {self.seed}: {rows[-1]['steps']:,} steps, return {number(rows[-1].get('mean_return'))}"

    def outcome(self) -> Outcome:
        code = self.process.wait()
        self._log.seek(0)
        messages = self._log.read().decode(errors="replace").strip()
        if code == UsageError.exit_code and not self.path.exists():
            raise UsageError(messages)
        if code:
            return Outcome(self.seed, self.path, None, messages or f"Its process ended with status {code}.")
        return Outcome(self.seed, self.path, RunFolder.open(self.path).summary(), messages)

    def ask_to_stop(self) -> None:
        self._line.close()

    def close(self) -> None:
        self.ask_to_stop()
        try:
            self.process.wait()
        finally:
            self.process.kill()
            self._log.close()


def _supervise(starts: Sequence[Callable[[], _Child]], width: int, announce: Callable[[str], None]) -> list[Outcome]:
    waiting, running, outcomes = list(starts), list[_Child](), list[Outcome]()
    try:
        with working(lambda: "; ".join(child.status() for child in running.copy())):
            while waiting or running:
                while waiting and len(running) < width:
                    running.append(waiting.pop(0)())
                time.sleep(0.1)
                for child in [child for child in running if child.process.poll() is not None]:
                    outcomes.append(outcome := child.outcome())
                    running.remove(child)
                    child.close()
                    verdict = "failed" if outcome.summary is None else "done"
                    announce(f"seed {child.seed}: {verdict}\n{outcome.messages}".strip())
    finally:
        with ExitStack() as stack:
            for child in running:
                child.ask_to_stop()
                stack.callback(child.close)
    return sorted(outcomes, key=lambda outcome: outcome.seed)


def serve() -> None:
    """The life of a child process."""
    settings, options = pickle.load(sys.stdin.buffer)
    # Windows makes all other uses of a pipe wait for a read, and some libraries look at stdin as they load.
    line = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    end_with_parent(partial(os.read, line, 1), _SECONDS_TO_SAVE)
    # Between updates, where the trainer has no handler of its own, this leaves through `close`, which saves.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with importing(for_good=True):
            from rollick.training.trainer import Trainer

        with Trainer.from_settings(settings, **options) as trainer:
            trainer.train()
            trainer.verdict()
    except RollickError as error:
        print(error, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit("It was interrupted.")
