"""Playing seeded episodes apart from training, as evaluating, watching, recording and the arena all do."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch

from rollick.activity import working
from rollick.collector.actor import Actor
from rollick.collector.collector import Collector, StepObserver
from rollick.collector.episodes import Episodes
from rollick.errors import UsageError
from rollick.players.network import NetworkActor
from rollick.seeds import derive
from rollick.settings import parse_count

#: The evaluation seed of every run's own evaluations, and of every command that is given no other.
USUAL_SEED = 0


@contextmanager
def own_randomness(actors: Sequence[Actor]) -> Iterator[None]:
    """Afterwards the streams of torch and of these actors' policies go on as if nothing had happened inside."""
    streams = [actor.policy.noise for actor in actors if isinstance(actor, NetworkActor)]
    states = [copy.deepcopy(stream.state_dict()) for stream in streams]
    with torch.random.fork_rng(devices=[]):
        try:
            yield
        finally:
            for stream, state in zip(streams, states, strict=True):
                stream.load_state_dict(state)


def begin_episode(collector: Collector, seed: int, number: int) -> None:
    """Set up an episode of an evaluation seed in the first world. They come in order from 0, within `own_randomness`.

    Whatever plays episodes outside training begins them here. Neither the world nor any player draws from a stream
    that an earlier episode has used, so each episode is the same whoever played the ones before, and however.
    """
    worlds, own = collector.worlds, derive(seed, "episode", number)
    torch.default_generator.manual_seed(own)
    for index, actor in enumerate(collector.actors):
        if not number:
            actor.prepare()
        actor.reseed(derive(own, "actor", index))
        if isinstance(actor, NetworkActor):
            actor.policy.noise.reseed(derive(own, "noise", index))
    if not number:
        worlds.reseed(worlds_seed(seed))
    if not number or worlds.seed_episode(own):
        collector.reset()
    collector.seated[0] = collector.lineups[number % len(collector.lineups)]


def worlds_seed(seed: int = USUAL_SEED) -> int:
    """What an evaluation seed starts its worlds from. Worlds that are made with it need not be made again."""
    return derive(seed, "worlds")


def play_on(collector: Collector, ticks: int, n_worlds: int = 1) -> Episodes | None:
    """Play for up to this many ticks, until episodes end in the first `n_worlds`. Returns those episodes.

    To count every copy of a vector environment favours short episodes, which end first.
    """
    limit = collector.ticks + ticks
    collector.pause_after(1)
    while collector.ticks < limit:
        collector.collect(max_ticks=limit - collector.ticks)
        if (ended := collector.take_episodes()) and ended.worlds.min() < n_worlds:
            return Episodes(ended.table[ended.worlds < n_worlds])
    return None


def play_episodes(
    collector: Collector,
    episodes: int,
    seed: int,
    max_steps: int,
    observers: Sequence[StepObserver] = (),
    *,
    every_world: bool = False,
    on_cut: Callable[[], None] = lambda: None,
) -> tuple[Episodes, int]:
    """Play this many episodes in a collector's first world. Also returns how many were cut off at `max_steps`.

    With `every_world`, all copies of a vector environment count, each at its own pace, so there may be a few more.
    """
    episodes, max_steps = parse_count(episodes), parse_count(max_steps)
    if not (episodes and max_steps):
        raise UsageError("It takes at least one episode, of at least one step.")

    def status() -> str:
        step = collector.ticks - collector.began[0]
        return f"Playing episode {min(count + 1, episodes):,} of {episodes:,}, at its step {step:,}."

    collector.observers = list(observers)
    played: list[Episodes] = []
    count = capped = 0
    n_worlds = collector.worlds.count if every_world else 1
    with own_randomness(collector.actors), working(status):
        while count < episodes:
            if n_worlds == 1 or not count:
                begin_episode(collector, seed, count)
            ended = play_on(collector, max_steps, n_worlds)
            played.append(ended or Episodes(collector.unfinished().table[:n_worlds]))
            count += len(played[-1])
            for observer in observers:
                observer.after_episode()
            if ended is None:
                capped += n_worlds
                on_cut()
                collector.reset()
    return Episodes.joined(played), capped
