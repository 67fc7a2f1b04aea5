"""Who plays in a run: its policies, their seats and their learners."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from gymnasium import ActionWrapper, ObservationWrapper
from gymnasium.wrappers import NormalizeObservation

from rollick.algorithms import Algorithm, Learner, Setup
from rollick.collector.actor import Actor
from rollick.collector.collector import Collector
from rollick.config.config import Config, PlayerConfig
from rollick.engine import Engine
from rollick.envs.base import Worlds
from rollick.envs.settings import ADAPTING
from rollick.errors import UsageError
from rollick.loading.policies import build_policy, policy_from_state, policy_to_state
from rollick.loading.run import LEARNER, POLICY, REWARDER, SCRIPTED
from rollick.loading.transfer import load_source, starting_seat, take_weights
from rollick.players.assignment import Assignment, assign_seats, by_seat, find_sides
from rollick.players.make import PLAYS, GameSpec, actor_state, label, make_actor, restore_actor
from rollick.players.network import NetworkActor
from rollick.players.scripted import PythonActor
from rollick.policies import Policy, restoring
from rollick.policies.preprocessing.inputs import short_name
from rollick.rewards.limits import Lagrangian, control_period
from rollick.rewards.pipeline import RewardPipeline
from rollick.seeds import derive
from rollick.selfplay.matchmaking import Matchmaker
from rollick.selfplay.matchup import Matchup
from rollick.settings import untrusted
from rollick.spaces import Seat
from rollick.training.devices import place


@dataclass
class Player:
    name: str
    index: int  # of its actor in the collector, and so in `Episodes.actors`
    seats: list[int]
    actor: Actor
    policy: Policy | None = None
    learner: Learner | None = None
    rewarder: RewardPipeline | None = None


def _translates(wrapper: Any, running_statistics: bool) -> bool:
    if wrapper is NormalizeObservation:
        return running_statistics
    return isinstance(wrapper, type) and issubclass(wrapper, ObservationWrapper | ActionWrapper)


class Roster:
    """The players of a run in `count` worlds. `saved` holds the parts of the checkpoint that it resumes from.

    `worlds`, if they are at hand, tell scripted players the rules that the spaces do not. `policies` take their
    saved weights in place of new ones.
    """

    #: The collector that seats them, once `make_collector` has made it.
    collector: Collector

    def __init__(
        self,
        config: Config,
        seats: Mapping[str, Seat],
        count: int,
        engine: Engine,
        saved: Mapping[str, Any] | None = None,
        worlds: Worlds | None = None,
        policies: Mapping[str, Policy] | None = None,
    ) -> None:
        self.config, self.seats, self.count, self.engine = config, seats, count, engine
        run = config.run
        name = "the environment" if run.env is None else run.env.name
        self._game_spec = (
            GameSpec.of(worlds, run.env_kwargs) if worlds else GameSpec(name, seats, run.env_kwargs.get("connect"))
        )
        self.resumed, self._given = saved is not None, policies or {}
        self._judge = worlds.judge_goals if worlds and worlds.has_goals() else None
        #: Lines for the header about where weights came from.
        self.notes: list[str] = []
        assigned = assign_seats(config, seats)
        matchup = Matchup(config, self._game_spec, engine) if run.self_play or run.ladder else None
        self.teams = self._find_teams(assigned, matchup)
        self.players: dict[str, Player] = {}
        for name, (player, taken) in assigned.items():
            make = self._make_learner if player.settings.learns else self._make_fixed
            self.players[name] = make(name, player, taken, saved)
        learners = {player.index: player.policy for player in self.learning if player.policy is not None}
        #: What chooses the opponents, in self-play or on a ladder.
        self.matchmaker = Matchmaker(run, matchup, learners, derive(run.seed, "matches")) if matchup else None

    @property
    def policies(self) -> dict[str, Policy]:
        return {name: player.policy for name, player in self.players.items() if player.policy is not None}

    @property
    def learning(self) -> list[Player]:
        return [player for player in self.players.values() if player.learner is not None]

    def lost_state(self) -> list[str]:
        """The scripted players and shaping functions that did not come back from a checkpoint just as they were."""
        opponents = self.matchmaker.opponents if self.matchmaker else []
        actors = [player.actor for player in self.players.values()]
        actors += [actor for opponent in opponents for actor in opponent.actors.values()]
        lost = [f"the player {each.name}" for each in actors if isinstance(each, PythonActor) and each.rule.lost_state]
        return lost + [name for player in self.learning if player.rewarder for name in player.rewarder.lost_state()]

    def make_collector(self, worlds: Any, make: Callable[..., Any] = Collector) -> Any:
        """`make` takes the arguments of a Collector. Remote collectors pass their stand-in."""
        run, players = self.config.run, self.players.values()
        self.collector = make(
            worlds,
            [player.actor for player in players],
            [by_seat(player.seats for player in players)],
            teams=by_seat(self.teams),
            team_spirit=run.team_spirit.at(0, 0.0),
            linger=run.linger,
        )
        if self.matchmaker is not None:
            self.matchmaker.seat(self.collector)
        return self.collector

    def policy_parts(self) -> dict[str, Any]:
        names = list(self.seats)
        return {
            POLICY + name: policy_to_state(player.policy) | {PLAYS: [names[seat] for seat in player.seats]}
            for name, player in self.players.items()
            if player.policy is not None
        }

    def parts(self) -> dict[str, Any]:
        """The players' share of a checkpoint."""
        parts = self.policy_parts()
        for name, player in self.players.items():
            if player.policy is None:
                parts[SCRIPTED + name] = actor_state(player.actor)
            if player.learner is not None:
                parts[LEARNER + name] = player.learner.state_dict()
            if player.rewarder is not None:
                parts[REWARDER + name] = player.rewarder.state_dict()
        return parts

    def _find_teams(self, assigned: Assignment, matchup: Matchup | None) -> list[list[int]]:
        run = self.config.run
        teams = [seats for _, seats in assigned.values()]
        if run.teams or matchup is not None:
            teams = find_sides(run.teams, list(self.seats), teams)
        if len(teams) == len(self.seats) and (run.team_spirit.at(0, 0.0) or not run.team_spirit.is_constant):
            raise UsageError("team_spirit has no effect, as every seat is a team of its own. Name the `teams`.")
        return teams

    def _make_learner(
        self, name: str, config: PlayerConfig, taken: list[int], saved: Mapping[str, Any] | None
    ) -> Player:
        run, algorithm = self.config.run, config.algorithm
        policy, optimizers = self._make_policy(name, config, taken, saved)
        # An outside loop asks about one episode at a time, however many are open.
        width = len(taken) * (1 if run.outside else self.count)
        setup = Setup(self.engine, derive(run.seed, "learner", name), self.count * len(self.seats), width)
        setup = replace(setup, engine=self.engine.on(policy.device), symmetries=self._game_spec.symmetries)
        judge = None if config.settings.changes_rewards else self._judge
        learner = algorithm.make_learner(policy, replace(setup, judge=judge))
        rewarder = None
        if config.settings.changes_rewards or run.cost_limit:
            limits = self._make_limits(algorithm, taken) if run.cost_limit else None
            rewarder = RewardPipeline(config.settings, learner.lanes, policy, self.engine, setup.seed, limits)
        if optimizers is not None:
            try:
                learner.load_optimizers(optimizers)
            except (KeyError, ValueError) as error:
                raise UsageError(
                    f"The optimiser in {config.settings.init_from} does not fit {name}. Leave init_optimizer out."
                ) from error
        if saved is not None:
            learner.load_state_dict(saved[LEARNER + name])
            # A change of extrinsic_scale can give a resumed run its first rewarder.
            if rewarder is not None and REWARDER + name in saved:
                rewarder.load_state_dict(saved[REWARDER + name])
        actor = NetworkActor(name, policy, policy.seat, self.engine, True, learner.lanes)
        return Player(name, len(self.players), taken, actor, policy, learner, rewarder)

    def _make_limits(self, algorithm: Algorithm, taken: list[int]) -> Lagrangian:
        if len(taken) < len(self.seats):
            raise UsageError("cost_limit does not combine with several policies. Let one policy play every seat.")
        run = self.config.run
        return Lagrangian(run.cost_limit, control_period(run.steps, getattr(algorithm, "updates_per_step", None)))

    def _make_policy(
        self, name: str, config: PlayerConfig, taken: list[int], saved: Mapping[str, Any] | None
    ) -> tuple[Policy, dict[str, Any] | None]:
        """A policy of the run's own making, and the state of any optimiser that it takes over."""
        run, seat, start = self.config.run, list(self.seats.values())[taken[0]], config.settings
        seed, optimizers = derive(run.seed, "policy", name), None
        if saved is not None:
            began = Seat.from_data(saved[POLICY + name]["seat"])
            seat = replace(seat.ordered_like(began), hold=began.hold, pooled=began.pooled)
            with restoring(saved[POLICY + name]["weights"]):
                policy = self._given.get(name) or build_policy(config.algorithm, seat, seed, len(self.seats))
            policy.load_state_dict(saved[POLICY + name]["weights"])
            policy.value_scale.fill_(saved[POLICY + name]["value_scale"])
        else:
            seat = starting_seat(name, seat, start) if start.init_from else seat
            policy = build_policy(config.algorithm, seat, seed, len(self.seats))
            if start.init_from:
                transfer, optimizers = take_weights(name, policy, start)
                self.notes.append(f"{name} starts from {start.init_from}: {transfer}")
        place(policy, run)
        policy.adapted_by = {key: value for key, value in run.to_data().items() if key in ADAPTING}
        if seat.capacities and run.picks is None:
            policy.adapted_by["picks"] = {action: short_name(key) for action, key in seat.picks.items()} or False
        if run.env is None and (seat.hold or 1) > 1:
            policy.adapted_by["frame_skip"] = seat.hold
        policy.wrapped_in = [
            label(part) for part in run.wrappers if _translates(part.resolve(kind="wrapper"), run.running_statistics)
        ]
        policy.needs_mask = seat.masked if saved is None else saved[POLICY + name]["needs_mask"]
        return policy, optimizers

    def _make_fixed(self, name: str, config: PlayerConfig, taken: list[int], saved: Mapping[str, Any] | None) -> Player:
        """A frozen or scripted player. One from another run comes whole, whatever algorithm made it."""
        settings, seat = config.settings, list(self.seats.values())[taken[0]]
        actor: Actor
        if settings.scripted is None and (settings.init_only or not settings.init_from):
            policy, _ = self._make_policy(name, config, taken, saved)
        elif saved is not None and POLICY + name in saved:
            with untrusted(self.config.stored_by):
                policy = policy_from_state(saved[POLICY + name])
        else:
            actor = self._make_actor(name, config, taken[0])
            if saved is not None:
                restore_actor(actor, saved[SCRIPTED + name])
            return Player(name, len(self.players), taken, actor, getattr(actor, "policy", None))
        actor = NetworkActor(name, policy, seat, self.engine, not settings.deterministic)
        return Player(name, len(self.players), taken, actor, policy)

    def _make_actor(self, name: str, config: PlayerConfig, seat: int) -> Actor:
        settings = config.settings
        if settings.scripted is not None:
            source: Any = settings.scripted
            self.notes.append(f"{name} is played by {label(source)}")
        else:
            source = load_source(settings, name, self.config.trust)
            self.notes.append(f"{name} is frozen, with all the weights of {settings.init_from}")
        seed = derive(self.config.run.seed, "policy", name)
        deterministic, trust = settings.deterministic, self.config.trust
        return make_actor(
            source,
            self._game_spec,
            seat,
            name=name,
            seed=seed,
            deterministic=deterministic,
            engine=self.engine,
            trust=trust,
        )
