"""Who plays in a run: its policies, their seats and their learners."""

import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rollick.algorithms import Learner, Setup
from rollick.engine import Engine
from rollick.envs import make_worlds
from rollick.envs.worlds import Worlds
from rollick.errors import UsageError
from rollick.policies import Policy, restoring
from rollick.runs import locate
from rollick.seeds import derive
from rollick.spaces import Seat
from rollick.training.actors import Actor, NetworkActor
from rollick.training.callbacks import Callback
from rollick.training.collector import Collector
from rollick.training.config import Config, PlayerConfig
from rollick.training.rewards import Rewarder, make_rewarder
from rollick.training.saved import LEARNER, POLICY, build_policy, choose_policy, policy_to_state

DEFAULT_NAME = "agent"
#: The settings that turn an environment's own spaces into a policy's, and so travel with the policy.
ADAPTING = (
    "crop", "resize", "grayscale", "frame_skip", "frame_stack", "picture_layout", "allowed_actions", "atari_preprocessing",
)  # fmt: skip


@dataclass
class Player:
    name: str
    index: int  # of its actor in the collector, and so in `Episodes.actors`
    seats: list[int]
    actor: Actor
    policy: Policy | None = None
    learner: Learner | None = None
    rewarder: Rewarder | None = None


def open_worlds(config: Config, seed: int, **options: Any) -> Worlds:
    """The run's environments. The options are those of `make_worlds`."""
    central = any(player.algorithm.central_critic for player in config.players.values() or [config.default_player])
    with config.guard():
        return make_worlds(config.run, seed, state=central and not options.get("evaluation"), **options)


def assign_seats(config: Config, seats: Mapping[str, Seat]) -> dict[str, tuple[PlayerConfig, list[int]]]:
    """Each policy's settings and seats."""
    names = list(seats)
    if not config.players:
        return {DEFAULT_NAME: (config.default_player, list(range(len(names))))}
    assigned = {}
    for name, player in config.players.items():
        patterns = [player.settings.seats] if isinstance(player.settings.seats, str) else player.settings.seats
        taken = [index for index, seat in enumerate(names) if any(fnmatch.fnmatchcase(seat, p) for p in patterns)]
        assigned[name] = player, taken
    return assigned


def cast(
    config: Config, worlds: Worlds, policies: Mapping[str, Policy], engine: Engine, explore: bool, seed: int
) -> tuple[list[Actor], list[list[int]]]:
    """Actors and line-ups in which a run's policies play without learning."""
    assigned = assign_seats(config, dict(zip(worlds.seat_names, worlds.seats, strict=True)))
    actors: list[Actor] = [
        NetworkActor(name, policies[name], worlds.seats[seats[0]], engine, explore)
        for name, (_, seats) in assigned.items()
    ]
    return actors, [_lineup([seats for _, seats in assigned.values()], len(worlds.seats))]


def _lineup(seats_of_players: Sequence[Sequence[int]], count: int) -> list[int]:
    return [next(index for index, seats in enumerate(seats_of_players) if seat in seats) for seat in range(count)]


class Roster:
    """The players of a run in `count` worlds. `saved` holds the parts of the checkpoint that it resumes from."""

    def __init__(
        self,
        config: Config,
        seats: Mapping[str, Seat],
        count: int,
        engine: Engine,
        saved: Mapping[str, Any] | None = None,
        trust: bool = False,
    ) -> None:
        self.config, self.seats, self.count, self.engine = config, seats, count, engine
        #: Lines for the header about where weights came from.
        self.notes: list[str] = []
        #: What the line-ups need done during the run.
        self.callbacks: list[Callback] = []
        self.players: dict[str, Player] = {}
        for name, (settings, taken) in assign_seats(config, seats).items():
            self.players[name] = self._make_player(name, settings, taken, saved)

    @property
    def policies(self) -> dict[str, Policy]:
        return {name: player.policy for name, player in self.players.items() if player.policy is not None}

    @property
    def learning(self) -> list[Player]:
        return [player for player in self.players.values() if player.learner is not None]

    def make_collector(self, worlds: Worlds) -> Collector:
        players = self.players.values()
        lineup = _lineup([player.seats for player in players], len(self.seats))
        return Collector(worlds, [player.actor for player in players], [lineup])

    def policy_parts(self) -> dict[str, Any]:
        return {POLICY + name: policy_to_state(policy) for name, policy in self.policies.items()}

    def parts(self) -> dict[str, Any]:
        """The players' share of a checkpoint."""
        parts = self.policy_parts()
        for player in self.learning:
            assert player.learner is not None
            parts[LEARNER + player.name] = player.learner.state_dict()
            if player.rewarder is not None:
                parts[f"rewarder.{player.name}"] = player.rewarder.state_dict()
        return parts

    def _make_player(
        self, name: str, config: PlayerConfig, taken: list[int], saved: Mapping[str, Any] | None
    ) -> Player:
        run, seat = self.config.run, list(self.seats.values())[taken[0]]
        seed = derive(run.seed, "policy", name)
        if saved is None:
            policy = build_policy(config.algorithm, seat, seed, len(self.seats))
        else:
            with restoring(saved[POLICY + name]["weights"]):
                policy = build_policy(config.algorithm, seat, seed, len(self.seats))
            policy.load_state_dict(saved[POLICY + name]["weights"])
        policy.adapted_by = {key: value for key, value in run.to_data().items() if key in ADAPTING}
        optimizers = self._take_weights(name, config, policy) if saved is None and config.settings.init_from else None
        setup = Setup(
            self.engine, derive(run.seed, "learner", name), self.count * len(self.seats), self.count * len(taken)
        )
        learner = config.algorithm.make_learner(policy, setup)
        rewarder = make_rewarder(config.settings, learner, setup)
        if optimizers is not None:
            learner.load_optimizers(optimizers)
        if saved is not None:
            learner.load_state_dict(saved[LEARNER + name])
            if rewarder is not None:
                rewarder.load_state_dict(saved[f"rewarder.{name}"])
        actor = NetworkActor(name, policy, seat, self.engine, True, learner.lanes)
        return Player(name, len(self.players), taken, actor, policy, learner, rewarder)

    def _take_weights(self, name: str, config: PlayerConfig, policy: Policy) -> dict[str, Any] | None:
        """Start from another run. Returns that learner's state if its optimiser is wanted too."""
        start = config.settings
        assert start.init_from is not None
        folder, which = locate(start.init_from)
        source = choose_policy(folder, which, start.init_policy)
        parts = folder.checkpoints.load(which, [POLICY + source, *([LEARNER + source] * start.init_optimizer)]).parts
        try:
            transfer = policy.take_weights(parts[POLICY + source]["weights"], start.init_only)
        except UsageError as error:
            raise UsageError(f"{name} cannot start from {start.init_from}. {error}") from error
        self.notes.append(f"{name} starts from {start.init_from}: {transfer}")
        return parts.get(LEARNER + source)
