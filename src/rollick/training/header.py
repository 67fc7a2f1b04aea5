"""What a run says about itself: before it starts, and in summary.json."""

import functools
import math
import platform
from datetime import timedelta
from importlib import metadata
from pathlib import Path
from typing import Any

from rollick.engine import Engine
from rollick.settings import supplied_in_python
from rollick.text import shown
from rollick.training.budget import Budget
from rollick.training.session import Session

_PACKAGES = ("rollick", "torch", "numpy", "numba", "gymnasium")


@functools.cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: metadata.version(name) for name in _PACKAGES}}


def backend(engine: Engine) -> str:
    """The back end of the programs, or all of theirs if they differ."""
    return "+".join(sorted({program.backend for program in engine.programs}, reverse=True))


def engine_lines(engine: Engine, threads: int) -> list[str]:
    lines = [f"{backend(engine)}, {'1 thread' if threads == 1 else f'up to {threads} threads'}"]
    if callbacks := sorted({name for program in engine.programs for name in program.callbacks}):
        lines.append(f"calls PyTorch for {', '.join(callbacks)}")
    reasons = {program.name: program.reason for program in engine.programs if program.reason}
    return lines + [f"{name} runs eagerly: {reason}" for name, reason in reasons.items()]


def header(session: Session, path: Path | None, budget: Budget | None) -> dict[str, list[str]]:
    """Lines about the run, under labels."""
    config, roster = session.roster.config, session.roster
    seats = list(session.stage.seats)
    lines = {"Environment": session.stage.describe()}
    lines |= {"Choice": list(config.reasons)} if config.reasons else {}
    for name, player in roster.players.items():
        own = [f"plays {', '.join(seats[index] for index in player.seats)}"] if len(seats) > 1 else []
        if player.policy is not None:
            count = sum(parameter.numel() for parameter in player.policy.parameters())
            kind = type(player.policy.settings).__name__ if player.learner else "frozen"
            preset = ", from the environment's preset" if config.preset and player.learner else ""
            own += [f"{kind}{preset}, {count:,} parameters", *player.policy.describe()]
        for part in (player.learner, player.rewarder):
            own += [] if part is None else part.describe()
        lines["Policy" if len(roster.players) == 1 else f"Policy {name}"] = own
    lines["Engine"] = engine_lines(session.engine, session.cores.threads)
    lines["Run"] = [f"seed {config.run.seed}" + ("" if path is None else f", in {shown(path)}")]
    if budget is not None and budget.patience < math.inf:
        latest = f"{timedelta(seconds=round(budget.time))} of training"
        lines["Run"].append(f"ends {'when it stops improving, or ' * bool(session.validation)}after {latest}")
    notes = [*roster.notes, *(line for callback in session.callbacks for line in callback.describe()), *session.notes]
    notes += session.cores.advice(config.run)
    if path is not None and (objects := supplied_in_python(config.to_data())):
        notes.append(f"supplied in Python, so to be passed again to load or resume: {', '.join(objects)}")
    return lines | ({"Notes": notes} if notes else {})


def summary(session: Session) -> dict[str, Any]:
    reporter, seconds = session.reporter, session.loop.seconds
    stats = reporter.lead_stats()
    return {
        "steps": session.stage.steps,
        "episodes": session.stage.episodes,
        "seconds": seconds,
        "steps_per_second": session.stage.steps / max(seconds, 1e-9),
        "engine": backend(session.engine),
        "threads": session.cores.threads,
        "processor": platform.machine(),
        "exact": session.exact,
        "default_checkpoint": "best" if session.fell_back else "latest",
        "versions": versions(),
        "results": stats.metrics() | {"best_return": stats.best_return, "best_mean_return": reporter.best_score},
        "recent_returns": list(stats.recent["return"]),
        **session.evaluation.summary(),
    }
