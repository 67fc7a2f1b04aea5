"""Is an environment sound? It is played at random, and what it does is compared with what it promises."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple
from zlib import crc32

import numpy as np

from rollick import seeds
from rollick.envs.base import Worlds
from rollick.envs.make import make_worlds
from rollick.envs.random_play import play_at_random
from rollick.envs.settings import EnvSettings
from rollick.errors import EnvError
from rollick.spaces import MASK, Columns, Seat
from rollick.spaces.strays import category_bounds

_COPIES = 2  # the fewest that show whether copies disturb each other
_TICKS_AFTER_RESUME = 50


class Finding(NamedTuple):
    """An "error" stops training, and a "warning" costs something that the message names."""

    level: Literal["ok", "warning", "error"]
    message: str


def check_worlds(settings: EnvSettings, seed: int = 0, *, ticks: int = 2000, seconds: float = 10) -> list[Finding]:
    """What was found in `ticks` ticks, or in as many as fit into `seconds`. Bad settings raise, as in training."""
    findings: list[Finding] = []
    try:
        findings.extend(_check(settings.model_copy(update={"restarts": 0}), seed, ticks, seconds))
    except EnvError as error:
        findings.append(Finding("error", str(error)))
    return findings


@dataclass
class _Trace:
    """What a stretch of random play looked like."""

    checksums: list[int] = field(default_factory=list)
    problems: dict[str, Finding] = field(default_factory=dict)  # the first of each kind
    episodes: int = 0
    steps: int = 0
    seconds: float = 0.0
    rewarded: bool = False

    @property
    def failed(self) -> bool:
        return any(finding.level == "error" for finding in self.problems.values())


def _check(settings: EnvSettings, seed: int, ticks: int, seconds: float) -> Iterator[Finding]:
    def make() -> closing[Worlds]:
        return closing(make_worlds(settings, seed, count=_COPIES))

    def play(worlds: Worlds, stream: str, ticks: int, seconds: float = np.inf) -> _Trace:
        return _play(worlds, seeds.generator(seed, "check", stream), ticks, seconds)

    # One set of copies at a time, since each may hold a port or a licence.
    with make() as worlds:
        worlds.reset()
        first = play(worlds, "first", ticks, seconds)
        saved = worlds.state_dict()
        later = play(worlds, "later", min(ticks, _TICKS_AFTER_RESUME))
    yield from _judge(worlds, first)
    if first.failed:
        return
    with make() as worlds:
        worlds.reset()
        again = play(worlds, "first", len(first.checksums))
    if again.checksums == first.checksums:
        yield Finding("ok", "The same seed and actions give the same episodes.")
    else:
        advice = "Draw all randomness from `self.np_random`, after `super().reset(seed=seed)`."
        yield Finding(
            "warning", f"The same seed and actions give different episodes, so runs will not repeat. {advice}"
        )
    with make() as worlds:
        exact = not worlds.load_state_dict(saved)
        exact = exact and play(worlds, "later", len(later.checksums)).checksums == later.checksums
    if exact:
        yield Finding("ok", "An episode can be restored exactly, so a resumed run goes on as if it had never stopped.")
    else:
        advice = "A seeded `reset` must start afresh, whatever came before, in wrappers too."
        yield Finding("warning", f"An episode cannot be restored exactly, so a resumed run will differ. {advice}")


def _judge(worlds: Worlds, trace: _Trace) -> Iterator[Finding]:
    yield from trace.problems.values()
    if not trace.problems:
        yield Finding("ok", "Observations are finite and inside their spaces, and rewards are finite.")
    if any(seat.masked for seat in worlds.seats) and "mask" not in trace.problems:
        yield Finding("ok", "Masks were found, and each leaves a legal action.")
    if trace.failed:
        return
    ticks = len(trace.checksums)
    if trace.episodes:
        yield Finding("ok", f"{trace.episodes:,} episodes ended in {ticks * worlds.count:,} steps of random play.")
    else:
        yield Finding("warning", f"No episode ended in {ticks:,} steps. If none ever does, set max_episode_steps.")
    if not trace.rewarded:
        yield Finding("warning", "Random play earned no reward at all, so there may be little to learn from.")
    if trace.seconds:
        yield Finding(
            "ok", f"It plays about {trace.steps / trace.seconds:,.0f} steps a second in {worlds.count} copies."
        )


def _play(worlds: Worlds, random: np.random.Generator, ticks: int, seconds: float) -> _Trace:
    trace, deadline = _Trace(), time.perf_counter() + seconds
    _inspect(worlds, trace, 0)
    while len(trace.checksums) < ticks and time.perf_counter() < deadline and not trace.failed:
        play_at_random(worlds, random)
        trace.steps += int(worlds.acting.sum())
        start = time.perf_counter()
        worlds.step()
        trace.seconds += time.perf_counter() - start
        trace.episodes += int(worlds.over.sum())
        trace.rewarded = trace.rewarded or bool(worlds.reward.any())
        trace.checksums.append(_inspect(worlds, trace, len(trace.checksums) + 1))
    return trace


def _inspect(worlds: Worlds, trace: _Trace, tick: int) -> int:
    """Note what is wrong at this moment, and return a checksum of it all."""
    checksum = crc32(worlds.reward.tobytes() + worlds.ending.tobytes() + worlds.acting.tobytes())
    for number, (name, seat) in enumerate(zip(worlds.seat_names, worlds.seats, strict=True)):
        acting, ended = worlds.acting[:, number] != 0, worlds.ending[:, number] != 0
        rows = {
            key: np.concatenate([column[acting], worlds.final_observation[number][key][ended]])
            for key, column in worlds.observation[number].items()
        }
        for column in rows.values():
            checksum = crc32(column.tobytes(), checksum)
        where = f"at step {tick:,}" + (f" for {name}" if len(worlds.seats) > 1 else "")
        for kind, finding in _faults(seat, rows, int(acting.sum()), worlds.reward[:, number], where):
            trace.problems.setdefault(kind, finding)
    return checksum


def _faults(seat: Seat, rows: Columns, acting: int, rewards: np.ndarray, where: str) -> Iterator[tuple[str, Finding]]:
    if not np.isfinite(rewards).all():
        yield "reward", Finding("error", f"The reward is {rewards[~np.isfinite(rewards)][0]} {where}.")
    for leaf in seat.observation.leaves:
        values, categorical = rows[leaf.key], leaf.key in category_bounds(seat)
        with np.errstate(over="ignore"):
            low, high = (bound if leaf.is_wide else bound.astype(np.float32) for bound in (leaf.low, leaf.high))
        if not (finite := np.isfinite(values)).all():
            yield f"NaN {leaf.key}", Finding("error", f"{_element(leaf.name, values, ~finite)} {where}.")
        elif (outside := (values < low) | (values > high)).any():
            message = f"{_element(leaf.name, values, outside)} {where}, outside its space {leaf.space}."
            yield leaf.key, Finding("error" if categorical else "warning", " ".join(message.split()))
    if seat.masked and not seat.action.allows_any(rows[MASK][:acting]).all():
        yield "mask", Finding("error", f"The mask leaves no legal action {where}. End the episode, or allow a pass.")


def _element(name: str, values: np.ndarray, chosen: np.ndarray) -> str:
    index: Any = tuple(np.argwhere(chosen)[0])
    return name + "".join(f"[{axis}]" for axis in index[1:]) + f" is {values[index]:g}"
