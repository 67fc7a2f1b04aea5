"""Runs a search's trials on this machine. Each job is a process, so a trial that crashes takes no other with it."""

import multiprocessing
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

import cloudpickle

from rollick.cores import count_cores, share_of_cores
from rollick.tuning.job import serve
from rollick.tuning.study import Study
from rollick.tuning.trial import Trial


class _Job:
    """A process that plays one trial after another, so that PyTorch is imported only once."""

    def __init__(self, width: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.line, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, share_of_cores(width)), name="rollick-trial")
        self.process.start()
        theirs.close()
        self.number = 0

    def send(self, order: Any) -> None:
        # A process that has died is noticed when its answer is due.
        with suppress(OSError):
            self.line.send_bytes(cloudpickle.dumps(order))

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.line.close()


def run_trials(study: Study, trust: bool) -> None:
    plan = study.plan
    width = plan.search.jobs or max(count_cores() // plan.cores, 1)
    busy: dict[Any, _Job] = {}
    idle: list[_Job] = []
    try:
        while True:
            while len(busy) < width and (started := study.start()):
                job = idle.pop() if idle else _Job(width)
                busy[job.line] = job
                job.number, values = started
                job.send(Trial(study.folder_of(job.number), plan.settings, values, plan.search, trust))
            if not busy:
                return
            for line in wait(list(busy)):
                if not _take_answer(study, busy[line]):
                    job = busy.pop(line)
                    if job.process.is_alive():
                        idle.append(job)
    finally:
        for job in (*busy.values(), *idle):
            job.close()


def _take_answer(study: Study, job: _Job) -> bool:
    """Returns whether the job's trial goes on."""
    try:
        kind, content = job.line.recv()
    except (EOFError, OSError):
        job.process.join()
        job.close()
        kind, content = "ended", f"Its process ended with status {job.process.exitcode}."
    if kind == "checked":
        study.report(job.number, content)
        job.send(not content["done"] and not study.is_hopeless(job.number))
        return True
    study.finish(job.number, content)
    return False
