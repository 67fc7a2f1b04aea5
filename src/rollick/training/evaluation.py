"""Playing episodes to measure policies, apart from training and with random streams of its own."""

import copy
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rollick.engine import Engine
from rollick.envs import EnvSettings, make_worlds
from rollick.envs.worlds import Worlds
from rollick.errors import UsageError
from rollick.policies import Policy
from rollick.runs import Which, locate
from rollick.seeds import derive
from rollick.settings import parse_count, untrusted
from rollick.spaces import Seat
from rollick.training.actors import Actor, NetworkActor
from rollick.training.collector import Collector
from rollick.training.config import Config, make_config
from rollick.training.episodes import Episodes, summarize
from rollick.training.evaluation_settings import LONGEST_EPISODE
from rollick.training.roster import cast, open_worlds
from rollick.training.saved import PathLike, load_all, stranger


@dataclass(frozen=True)
class Evaluation:
    """The results of each policy. The plain attributes are those of the first."""

    results: dict[str, dict[str, np.ndarray]]
    #: How many episodes were cut off because they did not end.
    capped: int = 0

    @property
    def returns(self) -> np.ndarray:
        return next(iter(self.results.values()))["return"]

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    def metrics(self) -> dict[str, float]:
        """The means, each after its policy's name if there are several."""
        return {
            f"{policy}/{name}" if len(self.results) > 1 else name: value
            for policy, results in self.results.items()
            for name, value in summarize(results).items()
        }

    def to_data(self) -> dict[str, Any]:
        first = summarize(next(iter(self.results.values())))
        spread = {"std_return": float(self.returns.std()), "episodes": self.episodes, "capped": self.capped}
        return first | spread | self.metrics()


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


def play_episodes(collector: Collector, episodes: int, seed: int, max_steps: int) -> tuple[Episodes, int]:
    """Play exactly this many episodes in a collector's one world. Also returns how many were cut off at the cap."""
    collector.worlds.reseed(derive(seed, "worlds"))
    collector.set_lineups(collector.lineups)
    collector.pause_after(1)
    played, capped = [], 0
    for actor in collector.actors:
        actor.prepare()
    with own_randomness([actor.policy for actor in collector.actors if isinstance(actor, NetworkActor)], seed):
        collector.reset()
        while len(played) < episodes:
            collector.collect(max_ticks=max_steps)
            ended = collector.take_episodes()
            played.append(ended or collector.unfinished())
            if ended is None:
                capped += 1
                collector.reset()
    if capped:
        warnings.warn(
            f"{capped} of {episodes} episodes had not ended after {max_steps:,} steps, and were cut off.", stacklevel=2
        )
    return Episodes.joined(played), capped


class Evaluator:
    """Evaluates the same actors in one world, again and again."""

    def __init__(self, worlds: Worlds, actors: Sequence[Actor], lineups: Any) -> None:
        self.collector = Collector(worlds, actors, lineups)

    @classmethod
    def of_run(
        cls, config: Config, policies: Mapping[str, Policy], deterministic: bool, engine: Engine | None = None
    ) -> "Evaluator":
        seed = derive(config.run.seed, "evaluation")
        worlds = open_worlds(config, seed, count=1, evaluation=True, first_index=config.run.n_envs)
        try:
            with config.guard():
                return cls(worlds, *cast(config, worlds, policies, engine or Engine(), not deterministic, seed))
        except BaseException:
            worlds.close()
            raise

    def run(self, episodes: int, seed: int, max_steps: int = LONGEST_EPISODE) -> Evaluation:
        if not parse_count(episodes):
            raise UsageError("An evaluation needs at least one episode.")
        played, capped = play_episodes(self.collector, parse_count(episodes), seed, max_steps)
        results = {actor.name: played.of(index) for index, actor in enumerate(self.collector.actors)}
        return Evaluation({name: each for name, each in results.items() if len(each["return"])}, capped)

    def close(self) -> None:
        self.collector.worlds.close()


def check_fit(name: str, policy: Policy, seat: Seat, where: str) -> None:
    """Refuse a seat whose observations or actions are not those that the policy was trained on."""
    theirs = {leaf.key: leaf for leaf in seat.observation.leaves}
    for leaf in policy.seat.observation.leaves:
        other = theirs.get(leaf.key)
        if leaf.key in policy.inputs.actor_keys and (
            other is None or (other.shape, other.stored, other.kind) != (leaf.shape, leaf.stored, leaf.kind)
        ):
            raise UsageError(
                f"{name} observes {policy.seat.observation.space}, but {where} gives {seat.observation.space}."
            )
    own, other_action = policy.seat.action, seat.action
    if (own.command_width, own.categories) != (other_action.command_width, other_action.categories):
        raise UsageError(f"{name} acts in {own.space}, but {where} takes {other_action.space}.")


def evaluate(
    policy: Policy | PathLike,
    env: Any = None,
    episodes: int = 10,
    *,
    deterministic: bool = True,
    seed: int = 0,
    max_steps: int = LONGEST_EPISODE,
    checkpoint: Which | None = None,
    trust: bool = False,
    **env_settings: Any,
) -> Evaluation:
    """Play episodes with a policy in every seat of `env`, or with all the policies of a run folder in theirs.

    A run is evaluated in its own environment unless another is named. `env_settings` are such as `env_kwargs`.
    """
    changes = env_settings | ({} if env is None else {"env": env})
    if isinstance(policy, Policy):
        if env is None:
            raise UsageError("Name the environment to evaluate the policy in.")
        settings = EnvSettings(**getattr(policy, "adapted_by", {}) | changes)
        with closing(make_worlds(settings, seed, count=1, evaluation=True)) as worlds:
            for seat in worlds.seats:
                check_fit("The policy", policy, seat, worlds.name)
            actor = NetworkActor("agent", policy, worlds.seats[0], Engine(), not deterministic)
            return Evaluator(worlds, [actor], [[0] * len(worlds.seats)]).run(episodes, seed, max_steps)
    folder, _ = locate(policy)
    EnvSettings(**changes)
    with untrusted(stranger(folder, trust)):
        config = make_config(folder.config() | changes, fresh=False)
    with closing(Evaluator.of_run(config, load_all(policy, checkpoint, trust=trust), deterministic)) as evaluator:
        return evaluator.run(episodes, seed, max_steps)
