"""Weight sync: which actors play on the rollout workers, and what those are sent when that changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import numpy as np

from rollick.collector.actor import Actor
from rollick.distributed.send_buffer import SendBuffer
from rollick.engine import Engine
from rollick.errors import UsageError
from rollick.experience import LaneSpec
from rollick.loading.policies import build_policy
from rollick.players.network import NetworkActor
from rollick.policies import restoring
from rollick.spaces import Seat

Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class NetworkRole:
    """What it takes to make a network's actor again, apart from its weights."""

    name: str
    #: The arguments of `build_policy`.
    policy: tuple[Any, Seat, int, int]
    seat: Seat
    explore: bool
    lanes: LaneSpec | None
    whole_episodes: bool

    def make(self, weights: Weights, engine: Engine, n_lanes: int) -> NetworkActor:
        with restoring(weights):
            policy = build_policy(*self.policy)
        send_buffer = (
            None if self.lanes is None else SendBuffer(replace(self.lanes, count=n_lanes), self.whole_episodes)
        )
        return NetworkActor(self.name, policy, self.seat, engine, self.explore, send_buffer)


@dataclass(frozen=True)
class WorkerUpdate:
    """What a worker has yet to hear. Actors are known by their index."""

    #: The actors that join. A scripted one comes whole, as a pickle.
    roles: list[NetworkRole | bytes]
    weights: dict[int, Weights]
    gammas: dict[int, float]
    lineups: np.ndarray | None
    #: The keyword arguments of a `Collector`.
    options: dict[str, Any]


class WeightSync:
    """Takes a `Collector`'s place beside the learners, for whatever seats actors in one. It has no worlds."""

    def __init__(self, shape: tuple[int, int], actors: Sequence[Actor], lineups: Any, **options: Any) -> None:
        self.actors: list[Actor] = []
        self.seated = np.zeros(shape, np.int64)
        self._roles: list[NetworkRole | bytes] = []
        self._options = options
        self._announced = 0
        self._frozen: dict[int, Weights] = {}
        for actor in actors:
            self.add(actor)
        self.set_lineups(lineups)

    def add(self, actor: Actor) -> int:
        self._roles.append(_role(actor))
        self.actors.append(actor)
        return len(self.actors) - 1

    def set_lineups(self, lineups: Any) -> None:
        self.lineups = np.array(lineups, np.int64).reshape(-1, self.seated.shape[1])
        self._new_lineups = True

    def set_team_spirit(self, team_spirit: float) -> None:
        self._options["team_spirit"] = team_spirit

    def everything(self) -> WorkerUpdate:
        """For a worker that has just started."""
        weights = {index: _weights(actor) for index, actor in self._networks().items()}
        return WorkerUpdate(list(self._roles), weights, self._gammas(), self.lineups, self._options)

    def news(self) -> WorkerUpdate:
        """What has changed since the last call. A frozen network changes only when the line-ups do."""
        weights = {}
        for index, actor in self._networks().items():
            if actor.lanes is not None:
                weights[index] = _weights(actor)
            elif self._new_lineups or index not in self._frozen:
                now, sent = _weights(actor), self._frozen.get(index)
                if sent is None or not all(np.array_equal(now[name], sent[name]) for name in now):
                    weights[index] = self._frozen[index] = now
        roles, lineups = self._roles[self._announced :], self.lineups if self._new_lineups else None
        self._announced, self._new_lineups = len(self._roles), False
        return WorkerUpdate(roles, weights, self._gammas(), lineups, self._options)

    def _networks(self) -> dict[int, NetworkActor]:
        return {index: actor for index, actor in enumerate(self.actors) if isinstance(actor, NetworkActor)}

    def _gammas(self) -> dict[int, float]:
        return {index: each.lanes.shared["gamma"][0] for index, each in enumerate(self.actors) if each.lanes}


def _weights(actor: NetworkActor) -> Weights:
    """Each worker keeps a stream of noise of its own."""
    return {name: value for name, value in actor.policy.state_dict().items() if not name.startswith("noise.")}


def _role(actor: Actor) -> NetworkRole | bytes:
    if isinstance(actor, NetworkActor):
        policy, lanes = actor.policy, actor.lanes
        arguments = (policy.settings, policy.seat, policy.seed, policy.seats)
        whole_episodes = lanes is not None and bool(lanes.shared["whole_episodes"][0])
        spec = None if lanes is None else lanes.spec
        return NetworkRole(actor.name, arguments, actor.seat, actor.explore, spec, whole_episodes)
    try:
        return cloudpickle.dumps(actor)
    except Exception as error:
        raise UsageError(
            f"The player {actor.name} does not combine with collectors, as it cannot be sent to them: {error}"
        ) from error
