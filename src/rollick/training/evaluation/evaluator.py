"""Playing episodes to measure policies, apart from training and with random streams of its own."""

import copy
import dataclasses
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import torch

from rollick.engine import Engine
from rollick.envs import EnvSettings, make_worlds
from rollick.envs.worlds import Worlds
from rollick.errors import RollickError, UsageError, unknown
from rollick.policies import Policy
from rollick.runs import Which, locate
from rollick.seeds import derive
from rollick.settings import merge, parse_count, unknown_setting, untrusted
from rollick.training.actors import Actor, NetworkActor
from rollick.training.collector import Collector
from rollick.training.config import Config, make_config
from rollick.training.episodes import Episodes
from rollick.training.evaluation.results import Evaluation
from rollick.training.players import check_fit
from rollick.training.roster import cast, open_worlds
from rollick.training.saving.policies import PathLike, load_all, stranger
from rollick.training.settings.evaluation import LONGEST_EPISODE, EvaluationSet

#: What stands for the run's own environment among the names of its evaluation sets.
OWN = "default"
_CHANGEABLE = (*EnvSettings.model_fields, "eval_sets")


class Onlooker:
    """Follows the episodes of an evaluation in a collector's one world. Override what you need."""

    def before_tick(self, collector: Collector) -> None:
        """The acting seats have observed and decided."""

    def after_tick(self, collector: Collector) -> None:
        """The world has moved on. If it is `over`, it and `collector.seated` belong to different episodes."""

    def after_episode(self) -> None:
        """An episode has ended or was cut off."""


@contextmanager
def own_randomness(policies: Iterable[Policy], seed: int) -> Iterator[None]:
    """Inside, policies and torch draw from this seed. Afterwards their streams go on as if nothing had happened."""
    states = [(policy.noise, copy.deepcopy(policy.noise.state_dict())) for policy in policies]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive(seed, "torch"))
        for index, (noise, _) in enumerate(states):
            noise.reseed(derive(seed, "noise", index))
        try:
            yield
        finally:
            for noise, state in states:
                noise.load_state_dict(state)


def play_episodes(
    collector: Collector, episodes: int, seed: int, max_steps: int, onlookers: Sequence[Onlooker] = ()
) -> tuple[Episodes, int]:
    """Play exactly this many episodes in a collector's one world. Also returns how many were cut off at the cap."""
    episodes, max_steps = parse_count(episodes), parse_count(max_steps)
    if not (episodes and max_steps):
        raise UsageError("It takes at least one episode, of at least one step.")

    def tick() -> None:
        for onlooker in onlookers:
            onlooker.before_tick(collector)
        collector.worlds.step()
        for onlooker in onlookers:
            onlooker.after_tick(collector)

    if onlookers:
        collector.step_through(tick)
    collector.worlds.reseed(derive(seed, "worlds"))
    collector.set_lineups(collector.lineups)
    collector.pause_after(1)
    played: list[Episodes] = []
    capped = 0
    for index, actor in enumerate(collector.actors):
        actor.prepare()
        actor.reseed(derive(seed, "actor", index))
    with own_randomness([actor.policy for actor in collector.actors if isinstance(actor, NetworkActor)], seed):
        collector.reset()
        while len(played) < episodes:
            collector.collect(max_ticks=max_steps)
            ended = collector.take_episodes()
            played.append(ended or collector.unfinished())
            for onlooker in onlookers:
                onlooker.after_episode()
            if ended is None:
                capped += 1
                collector.reset()
    return Episodes.joined(played), capped


class Evaluator:
    """Evaluates the same actors in one world, again and again."""

    def __init__(self, worlds: Worlds, actors: Sequence[Actor], lineups: Any) -> None:
        self.collector = Collector(worlds, actors, lineups)

    @classmethod
    def of_run(
        cls,
        config: Config,
        policies: Mapping[str, Policy],
        deterministic: bool,
        engine: Engine | None = None,
        render: bool = False,
    ) -> "Evaluator":
        seed = derive(config.run.seed, "evaluation")
        alone = _changed(config, workers=0, restarts=0) if render else config
        worlds = open_worlds(alone, seed, count=1, evaluation=True, render=render, first_index=config.run.n_envs)
        try:
            with config.guard():
                return cls(worlds, *cast(config, worlds, policies, engine or Engine(), not deterministic, seed))
        except BaseException:
            worlds.close()
            raise

    def run(
        self, episodes: int, seed: int, max_steps: int = LONGEST_EPISODE, onlookers: Sequence[Onlooker] = ()
    ) -> Evaluation:
        played, capped = play_episodes(self.collector, episodes, seed, max_steps, onlookers)
        if capped:
            warnings.warn(
                f"{capped} of {len(played)} episodes had not ended after {max_steps:,} steps, and were cut off.",
                stacklevel=2,
            )
        results = {actor.name: played.of(index) for index, actor in enumerate(self.collector.actors)}
        return Evaluation({name: each for name, each in results.items() if len(each["return"])}, capped)

    def close(self) -> None:
        self.collector.worlds.close()


class Examiner:
    """Evaluates a run's policies in its own environment and in each of its sets, or in the `only` ones named.

    The first of these gives the evaluation's plain attributes.
    """

    def __init__(
        self,
        config: Config,
        policies: Mapping[str, Policy],
        deterministic: bool,
        engine: Engine | None = None,
        only: Sequence[str] = (),
    ) -> None:
        self._settings = config.run
        for name in config.run.eval_sets.keys() & {OWN, *(policies if len(policies) > 1 else ())}:
            raise UsageError(f"The evaluation set {name!r} has a name that other metrics use. Choose another.")
        own = [OWN] if config.run.env is not None or not config.run.eval_sets else []
        self._evaluators: dict[str, Evaluator] = {}
        with ExitStack() as resources:
            for name in dict.fromkeys(only or [*own, *config.run.eval_sets]):
                variant = config_of_set(config, name)
                try:
                    self._evaluators[name] = Evaluator.of_run(variant, policies, deterministic, engine)
                except RollickError as error:
                    if name != OWN:
                        error.args = (f"In the evaluation set {name!r}: {error}",)
                    raise
                resources.callback(self._evaluators[name].close)
            self._resources = resources.pop_all()

    @property
    def worlds(self) -> Worlds:
        """The first environment."""
        return next(iter(self._evaluators.values())).collector.worlds

    def run(
        self, seed: int, episodes: int | None = None, max_steps: int | None = None, onlookers: Sequence[Onlooker] = ()
    ) -> Evaluation:
        """What is not given is as the run's settings say. `onlookers` follow the first environment only."""
        settings, found = self._settings, dict[str, Evaluation]()
        longest = settings.eval_max_steps if max_steps is None else max_steps
        for name, evaluator in self._evaluators.items():
            usual = (name != OWN and settings.eval_sets[name].episodes) or settings.eval_episodes
            found[name] = evaluator.run(
                usual if episodes is None else episodes, seed, longest, () if found else onlookers
            )
        first = next(iter(found.values()))
        return dataclasses.replace(first, sets={name: each for name, each in found.items() if name != OWN})

    def close(self) -> None:
        self._resources.close()


def config_of_set(config: Config, name: str) -> Config:
    """The run as it would be in one of its evaluation sets."""
    if name == OWN:
        return config
    if name not in config.run.eval_sets:
        raise unknown("evaluation set", name, [OWN, *config.run.eval_sets])
    chosen: EvaluationSet = config.run.eval_sets[name]
    changes = {key: value for key, value in chosen if key != "episodes" and value is not None}
    inherited = config.run.env_kwargs if chosen.env is None else {}
    return _changed(config, **changes | {"env_kwargs": merge(inherited, chosen.env_kwargs)})


def _changed(config: Config, **changes: Any) -> Config:
    return dataclasses.replace(config, run=config.run.model_copy(update=changes))


def saved_config(run: PathLike, trust: bool = False, changes: Mapping[str, Any] = {}) -> Config:
    """A run's config, with changes to its environment. Another `env` gets none of the run's `env_kwargs` or sets."""
    folder, _ = locate(run)
    saved = folder.config()
    for name in changes:
        if name in saved and name not in _CHANGEABLE:
            raise UsageError(f"{name} belongs to training. Only the environment's settings and eval_sets change here.")
        if name not in _CHANGEABLE:
            raise unknown_setting(name, _CHANGEABLE)
    # An object is taken for the run's own environment, which a folder cannot store.
    if isinstance(changes.get("env"), str) and changes["env"] != saved.get("env"):
        saved |= {"env_kwargs": {}, "eval_sets": {}}
    # What the caller names is the caller's own, even in a stranger's run.
    named = {name: changes[name] for name in changes.keys() & {"env", "wrappers"}}
    own = EnvSettings(**named)
    with untrusted(stranger(folder, trust)):
        config = make_config(merge(saved, changes), trust=trust, fresh=False)
    return _changed(config, **{name: getattr(own, name) for name in named})


def evaluate(
    source: Policy | PathLike,
    /,
    env: Any = None,
    episodes: int | None = None,
    *,
    deterministic: bool = True,
    seed: int = 0,
    max_steps: int | None = None,
    checkpoint: Which | None = None,
    trust: bool = False,
    **env_settings: Any,
) -> Evaluation:
    """Play episodes with a policy in every seat of `env`, or with all the policies of a run folder in theirs.

    A run is evaluated in its own environment and its sets unless another is named, for its `eval_episodes` unless
    told otherwise. A policy plays 10. `env_settings` are such as `env_kwargs`.
    """
    changes = env_settings | ({} if env is None else {"env": env})
    if not isinstance(source, Policy):
        config, policies = saved_config(source, trust, changes), load_all(source, checkpoint, trust=trust)
        with closing(Examiner(config, policies, deterministic)) as examiner:
            return examiner.run(seed, episodes, max_steps)
    if checkpoint is not None:
        raise UsageError("A checkpoint is chosen from a run folder. Name the run, or leave checkpoint out.")
    if env is None:
        raise UsageError("Name the environment to evaluate the policy in.")
    settings = EnvSettings(**source.adapted_by | changes)
    with closing(make_worlds(settings, seed, count=1, evaluation=True)) as worlds:
        for seat in worlds.seats:
            check_fit("The policy", source, seat, worlds.name)
        actor = NetworkActor("agent", source, worlds.seats[0], Engine(), not deterministic)
        evaluator = Evaluator(worlds, [actor], [[0] * len(worlds.seats)])
        return evaluator.run(
            10 if episodes is None else episodes, seed, LONGEST_EPISODE if max_steps is None else max_steps
        )
