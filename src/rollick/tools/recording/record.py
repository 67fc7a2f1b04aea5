"""Recording episodes as Minari data sets: of any players, or of a run as it trains."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rollick.collector.actor import Actor
from rollick.collector.collector import Collector, StepObserver
from rollick.config.environments import open_worlds
from rollick.config.evaluation import LONGEST_EPISODE
from rollick.config.variants import saved_config
from rollick.datasets.minari_reader import plain_path
from rollick.engine import Engine
from rollick.envs import EnvSettings, Worlds, make_worlds
from rollick.envs.settings import ADAPTING
from rollick.errors import UsageError
from rollick.evaluation.actors import evaluation_actors
from rollick.evaluation.play import play_episodes, worlds_seed
from rollick.loading.policies import env_settings_for, load_all, refuse_unwrapped
from rollick.loading.run import PathLike, is_run, open_run
from rollick.players.assignment import matching
from rollick.players.make import GameSpec, label, make_actor
from rollick.policies import Policy
from rollick.policies.scripted import Random
from rollick.runs import Which, check_output
from rollick.runs.disk import contents
from rollick.seeds import derive, generator
from rollick.settings import Count, Field, Settings
from rollick.spaces import MASK
from rollick.spaces.layout import UNBOUNDED
from rollick.tools.recording.recorder import Recorder, acting
from rollick.tools.sources import refuse_without_run
from rollick.training.callbacks import Callback, TrainerView
from rollick.training.stages.stage import EnvStage


class _Options(Settings):
    episodes: Count = Field(gt=0)
    seed: int = Field(ge=0)
    noise: float = Field(ge=0, le=1)
    jitter: float = Field(ge=0, lt=1e6)
    max_steps: Count = Field(gt=0)
    deterministic: bool | None
    checkpoint: Any
    trust: bool


@dataclass(frozen=True)
class Recording:
    """What `record` wrote. It can be given as a run's `dataset`."""

    path: Path
    episodes: int
    steps: int
    #: Of each player, by name.
    mean_returns: dict[str, float]
    #: How many episodes were cut off because they did not end.
    capped: int

    def __fspath__(self) -> str:
        return os.fspath(self.path)


def record(
    env: Any,
    policy: Any = None,
    episodes: int | str = 10,
    *,
    out: PathLike,
    opponents: Sequence[Any] = (),
    noise: float = 0.0,
    jitter: float = 0.0,
    deterministic: bool | None = None,
    seed: int = 0,
    max_steps: int | str | None = None,
    checkpoint: Which | None = None,
    trust: bool = False,
    **settings: Any,
) -> Recording:
    """Play episodes in `env`, which may also be a run folder, and write them to the new folder `out`.

    `policy` is a player for every seat, or a mapping from patterns of seats to players. The default is the run's own
    policies, or else random. With `opponents` it takes each seat in turn against each of them, who fill the others.
    `noise` is the chance that one of its actions is replaced by a random one, and `jitter` the deviation of Gaussian
    noise on continuous ones, in half ranges. What is written is the action that the environment got.
    `settings` are those of the environment, such as `env_kwargs`.
    """
    if isinstance(env, Policy):
        raise UsageError("The environment comes first: record(env, policy).")
    options = _Options(
        episodes=episodes,
        seed=seed,
        noise=noise,
        jitter=jitter,
        max_steps=LONGEST_EPISODE if max_steps is None else max_steps,
        deterministic=deterministic,
        checkpoint=checkpoint,
        trust=trust,
    )
    opponents = [opponents] if isinstance(opponents, str | os.PathLike) else opponents
    folder = _new_folder(out)
    with _open_collector(env, policy, opponents, options, settings) as (collector, own):
        observers: list[StepObserver] = [_Noise(collector, own, options)] if noise or jitter else []
        observers.append(recorder := Recorder(collector, folder))
        try:
            played, capped = play_episodes(
                collector,
                options.episodes,
                options.seed,
                options.max_steps,
                observers,
                every_world=True,
                on_cut=recorder.cut,
            )
        except BaseException as error:
            if recorder.steps:
                error.add_note(f"The finished episodes are kept in {folder}.")
            else:
                shutil.rmtree(folder)
            raise
    names = np.array([actor.name for actor in collector.actors])[played.actors]
    means = {str(name): float(played.returns[names == name].mean()) for name in dict.fromkeys(names.flat)}
    return Recording(folder, len(played), recorder.steps, means, capped)


def _new_folder(out: PathLike) -> Path:
    folder = Path(out).expanduser()
    check_output(folder)
    if folder.exists() and (not folder.is_dir() or contents(folder)):
        raise UsageError(f"{folder} exists already. Record to a new folder; `dataset` can list several.")
    return folder


@contextmanager
def _open_collector(
    env: Any, policy: Any, opponents: Sequence[Any], options: _Options, changes: dict[str, Any]
) -> Iterator[tuple[Collector, set[int]]]:
    """A collector with everyone seated, and the indices of its actors that are not opponents."""
    seed, deterministic, trust, engine = options.seed, options.deterministic, options.trust, Engine()
    settings = EnvSettings(**changes)
    if from_run := is_run(env):
        config = saved_config(env, trust, changes)
        settings, worlds = config.run, open_worlds(config, worlds_seed(seed), count=1, evaluation=True)
    else:
        settings = EnvSettings(**_adapted(policy, changes | {"env": env}))
        worlds = make_worlds(settings, worlds_seed(seed), count=1, evaluation=True)
    with closing(worlds):
        if from_run and policy is None and not opponents:
            policies = load_all(env, options.checkpoint, trust=trust)
            with config.guard():
                actors, lineups = evaluation_actors(config, worlds, policies, engine, deterministic)
            yield Collector(worlds, actors, lineups), set(range(len(actors)))
            return
        if policy is None:
            policy = env if from_run else "random"
        if options.checkpoint is not None:
            refuse_without_run(checkpoint=None if _run_of(policy) else options.checkpoint)
            policy = {"name": os.fspath(policy), "checkpoint": options.checkpoint}
        game_spec = GameSpec.of(worlds, settings.env_kwargs)

        def actor_for(player: Any, seat: int, number: int) -> Actor:
            own = derive(seed, "player", number, seat)
            return make_actor(
                player, game_spec, seat, seed=own, deterministic=deterministic, engine=engine, trust=trust
            )

        yield Collector(worlds, *_lineups(worlds, policy, opponents, actor_for)), set(range(len(worlds.seats)))


def _by_seats(policy: Any) -> Mapping[str, Any]:
    """A mapping with a `name` is one player and its options."""
    return policy if isinstance(policy, Mapping) and "name" not in policy else {"*": policy}


def _run_of(player: Any) -> str | None:
    """The run that a player such as runs/tag or runs/tag:hunters comes from."""
    text = os.fspath(player) if isinstance(player, str | os.PathLike) else ""
    return next(filter(is_run, (text, text.rpartition(":")[0])), None)


def _adapted(policy: Any, given: dict[str, Any]) -> dict[str, Any]:
    """The given settings, over those by which the run of the first trained player changed the environment."""
    for player in _by_seats(policy).values():
        if isinstance(player, Policy):
            return env_settings_for(player, given)
        if run := _run_of(player):
            saved = open_run(run)
            refuse_unwrapped(saved.policy_state(saved.policy_names[0])["wrapped_in"], given)
            return {name: value for name, value in saved.folder.config().items() if name in ADAPTING} | given
    return given


def _lineups(
    worlds: Worlds, policy: Any, opponents: Sequence[Any], actor_for: Callable[[Any, int, int], Actor]
) -> tuple[list[Actor], list[list[int]]]:
    names, seats = worlds.seat_names, range(len(worlds.seats))
    own = {seat: each for pattern, each in _by_seats(policy).items() for seat in matching(pattern, names, "policy")}
    if missing := [names[seat] for seat in seats if seat not in own]:
        raise UsageError(f"The seat {missing[0]} has no player. Give it one, or begin with the pattern '*'.")
    if opponents and len(seats) == 1:
        raise UsageError(f"{worlds.name} has only one seat, so {label(opponents[0])} has none to play in.")
    actors = [actor_for(own[seat], seat, 0) for seat in seats]
    actors += [actor_for(opponent, seat, number) for number, opponent in enumerate(opponents, 1) for seat in seats]
    lineups = [
        [seat + (seat != turn) * number * len(seats) for seat in seats]
        for turn in seats
        for number in range(1, len(opponents) + 1)
    ]
    return actors, lineups or [list(seats)]


class _Noise(StepObserver):
    """Disturbs the commands of some actors, just before the worlds get them."""

    def __init__(self, collector: Collector, actors: set[int], options: _Options) -> None:
        self._worlds, self._actors, self._options = collector.worlds, actors, options
        self._generator, worlds = generator(options.seed, "noise"), collector.worlds
        if options.jitter and not any(seat.action.continuous_size for seat in worlds.seats):
            raise UsageError(f"jitter is for continuous actions, and {worlds.name} has none. Use noise.")
        self._drawn = [np.zeros_like(commands) for commands in worlds.commands]
        self._draw = [
            Random(seat.action, derive(options.seed, "noise", index)).bind(
                worlds.observation[index].get(MASK), self._drawn[index], np.array([worlds.count])
            )
            for index, seat in enumerate(worlds.seats)
        ]

    def before_tick(self, collector: Collector) -> None:
        worlds = self._worlds
        for world, seat in acting(worlds):
            if collector.seated[world, seat] not in self._actors:
                continue
            if self._generator.random() < self._options.noise:
                self._draw[seat].run()
                worlds.commands[seat][world] = self._drawn[seat][world]
            elif self._options.jitter:
                self._jitter(seat, worlds.commands[seat][world])

    def _jitter(self, seat: int, command: np.ndarray) -> None:
        start = 0
        for leaf in self._worlds.seats[seat].action.leaves:
            values, start = command[start : start + leaf.size], start + leaf.size
            if leaf.kind == "box":
                low, high = leaf.low.ravel(), leaf.high.ravel()
                unit = np.where(high - low < UNBOUNDED, (high - low) / 2, 1)
                noise = self._options.jitter * unit * self._generator.normal(size=leaf.size)
                values[:] = (values + noise).clip(low, high)


class _LogOptions(Settings):
    out: Path | None = None
    one_in: Count = Field(1, gt=0)


class LogEpisodes(Callback):
    """Writes one in every so many training episodes to `out`, or to the run's folder `episodes`."""

    state_key = "LogEpisodes"

    def __init__(self, **options: Any) -> None:
        self._options = _LogOptions(**options)
        self._state: dict[str, Any] | None = None

    def on_start(self, trainer: TrainerView) -> None:
        out = self._options.out
        if not isinstance(trainer.stage, EnvStage):
            raise UsageError("log_episodes needs environments that are played on this machine. Leave it out.")
        if out is not None and (source := trainer.config.untrusted_source):
            raise UsageError(f"{source} logs episodes to {out}. If you trust it, pass --trust.")
        if out is not None:
            self._folder = out.expanduser() if self._state else _new_folder(out)
        elif trainer.path is not None:
            self._folder = plain_path(trainer.path, "episodes")
        else:
            raise UsageError("log_episodes has nowhere to write. Give it an `out`, or give the run a folder.")
        self._recorder = Recorder(trainer.stage.collector, self._folder, self._options.one_in, self._state)
        trainer.stage.collector.observers.append(self._recorder)

    def describe(self) -> list[str]:
        one_in = self._options.one_in
        return [f"{'every episode' if one_in == 1 else f'one episode in {one_in:,}'} is written to {self._folder}"]

    def state_dict(self) -> dict[str, Any]:
        return self._recorder.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._state = state
