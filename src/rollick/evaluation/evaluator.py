"""Evaluating a run or a policy, in its own environment and in its evaluation sets."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

from rollick.collector.actor import Actor
from rollick.collector.collector import Collector, StepObserver
from rollick.collector.episodes import Sides
from rollick.config.config import Config
from rollick.config.environments import open_worlds
from rollick.config.evaluation import LONGEST_EPISODE
from rollick.config.variants import OWN, config_of_set, count_episodes, with_fewer_cases, with_run_settings
from rollick.engine import Engine
from rollick.envs.base import Worlds
from rollick.errors import RollickError, UsageError
from rollick.evaluation.actors import evaluation_actors
from rollick.evaluation.entrants import Entrant, seed_folders
from rollick.evaluation.play import USUAL_SEED, play_episodes, worlds_seed
from rollick.evaluation.results import Evaluation
from rollick.evaluation.traces import LastInfos
from rollick.policies import Policy
from rollick.runs import Which
from rollick.search.lookahead import SearchBudget, with_search
from rollick.selfplay.matchup import rival_sides
from rollick.settings import parse_count


class Evaluator:
    """Evaluates the same actors in one world, again and again. Games are won and lost between the `sides`."""

    def __init__(
        self, worlds: Worlds, actors: Sequence[Actor], lineups: Any, sides: Sides = (), n_cases: int = 0
    ) -> None:
        self.collector, self._sides, self._n_cases = Collector(worlds, actors, lineups), sides, n_cases

    @classmethod
    def of_run(
        cls,
        config: Config,
        policies: Mapping[str, Policy],
        deterministic: bool | None,
        engine: Engine | None = None,
        render: bool = False,
        in_training: bool = False,
        stand_in: Any = None,
    ) -> "Evaluator":
        """`in_training`, its copy is numbered after the run's own, which may have taken ports by their numbers."""
        alone = with_run_settings(config, workers=0, restarts=0) if render else config
        index = config.run.n_envs if in_training else 0
        worlds = open_worlds(alone, worlds_seed(), count=1, evaluation=True, render=render, first_index=index)
        try:
            with config.guard():
                actors, lineups = evaluation_actors(
                    config, worlds, policies, engine or Engine(), deterministic, stand_in
                )
                seats = dict(zip(worlds.seat_names, worlds.seats, strict=True))
                return cls(worlds, actors, lineups, rival_sides(config, seats), len(config.run.cases or ()))
        except BaseException:
            worlds.close()
            raise

    def run(
        self, episodes: int, seed: int, max_steps: int = LONGEST_EPISODE, observers: Sequence[StepObserver] = ()
    ) -> Evaluation:
        if parse_count(episodes) > self._n_cases > 0:
            raise UsageError(f"There are {self._n_cases:,} cases, and each is played once. Ask for no more episodes.")
        last = LastInfos(self.collector.worlds)
        # Compiled worlds have no `info`, and an observer would make them return to Python at every step.
        observers = [*observers, last] if self.collector.worlds.routine is None else observers
        played, capped = play_episodes(self.collector, episodes, seed, max_steps, observers)
        if capped:
            warnings.warn(
                f"{capped} of {len(played)} episodes had not ended after {max_steps:,} steps, and were cut off.",
                stacklevel=2,
            )
        results = {actor.name: played.of(index, self._sides) for index, actor in enumerate(self.collector.actors)}
        return Evaluation(
            {name: each for name, each in results.items() if len(each["return"])}, capped, infos=last.infos
        )

    def close(self) -> None:
        self.collector.worlds.close()


class EvaluationSuite:
    """Evaluates a run's policies in its own environment and in each of its sets, or in the `only` ones named.

    The first of these gives the evaluation's plain attributes.
    """

    def __init__(
        self,
        config: Config,
        policies: Mapping[str, Policy],
        deterministic: bool | None,
        engine: Engine | None = None,
        only: Sequence[str] = (),
        in_training: bool = False,
        stand_in: Any = None,
    ) -> None:
        self._settings = config.run
        #: Whether it is a run of self-play whose policies are mixed, and so aim at an equilibrium.
        self.plays_by_chance = bool(
            config.run.self_play and policies and all(each.is_mixed for each in policies.values())
        )
        for name in config.run.eval_sets.keys() & {OWN, *(policies if len(policies) > 1 else ())}:
            raise UsageError(f"The evaluation set {name!r} has a name that other metrics use. Choose another.")
        own = [OWN] if config.run.env is not None or not config.run.eval_sets else []
        self._evaluators: dict[str, Evaluator] = {}
        self._episodes: dict[str, int] = {}
        with ExitStack() as resources:
            for name in dict.fromkeys(only or [*own, *config.run.eval_sets]):
                variant = with_fewer_cases(config, name) if in_training else config_of_set(config, name)
                try:
                    self._evaluators[name] = Evaluator.of_run(
                        variant, policies, deterministic, engine, in_training=in_training, stand_in=stand_in
                    )
                except RollickError as error:
                    if name != OWN:
                        error.args = (f"In the evaluation set {name!r}: {error}",)
                    raise
                resources.callback(self._evaluators[name].close)
                count = count_episodes(variant, name, config.run.eval_episodes)
                # Each opponent is met as often from each side, unless that would repeat a case.
                lineups = 1 if variant.run.cases else len(self._evaluators[name].collector.lineups)
                self._episodes[name] = count + -count % lineups
            self._resources = resources.pop_all()

    @property
    def worlds(self) -> Worlds:
        """The first environment."""
        return next(iter(self._evaluators.values())).collector.worlds

    def run(
        self,
        seed: int,
        episodes: int | None = None,
        max_steps: int | None = None,
        observers: Sequence[StepObserver] = (),
        only: Sequence[str] = (),
    ) -> Evaluation:
        """What is not given is as the run's settings say. `observers` follow the first environment only."""
        settings, found = self._settings, dict[str, Evaluation]()
        longest = settings.eval_max_steps if max_steps is None else max_steps
        for name in only or self._evaluators:
            found[name] = self._evaluators[name].run(
                self._episodes[name] if episodes is None else episodes, seed, longest, () if found else observers
            )
        found = {name: dataclasses.replace(each, limits=settings.cost_limit) for name, each in found.items()}
        first = next(iter(found.values()))
        return dataclasses.replace(first, sets={name: each for name, each in found.items() if name != OWN})

    def close(self) -> None:
        self._resources.close()


def open_suite(
    player: Any,
    changes: Mapping[str, Any],
    checkpoint: Which | None,
    trust: bool,
    deterministic: bool | None,
    only: Sequence[str] = (),
) -> EvaluationSuite:
    """For a run with all its policies, or for any other player in the environment that `changes` name."""
    search = {name: changes[name] for name in changes.keys() & SearchBudget.model_fields}
    changes = {name: value for name, value in changes.items() if name not in search}
    entrant = Entrant.of(player, changes, checkpoint, trust)
    if search and not entrant.policies:
        raise UsageError(f"{min(search)} is for a run folder. A policy gets its search from rollick.load.")
    for policy in entrant.policies.values():
        with_search(policy, **search)
    if entrant.config is None and checkpoint is not None:
        raise UsageError("A checkpoint is chosen from a run folder. Name the run, or leave checkpoint out.")
    stand_in = None if entrant.policies else entrant.player
    return EvaluationSuite(entrant.own_task(changes), entrant.policies, deterministic, only=only, stand_in=stand_in)


def evaluate(
    source: Any,
    /,
    env: Any = None,
    episodes: int | None = None,
    *,
    deterministic: bool | None = None,
    seed: int = USUAL_SEED,
    max_steps: int | None = None,
    checkpoint: Which | None = None,
    trust: bool = False,
    **env_settings: Any,
) -> Evaluation:
    """Play episodes with all the policies of a run folder, or with any other player in every seat of `env`.

    A run, or a folder of seeds, is evaluated in its own environment and its sets unless another is named, for its
    `eval_episodes` unless told otherwise. A `Policy`, "random", a function or a Stable-Baselines3 model plays 10.
    `env_settings` are such as `env_kwargs`, or the `simulations` or `move_time` of a run's search.
    """
    changes, found = env_settings | ({} if env is None else {"env": env}), []
    for player in seed_folders(source) or [source]:
        with closing(open_suite(player, changes, checkpoint, trust, deterministic)) as suite:
            found.append(suite.run(seed, episodes, max_steps))
    return Evaluation.of_seeds(found)
