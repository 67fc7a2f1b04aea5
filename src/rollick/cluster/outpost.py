"""A remote collector: the one collector, with its share of the worlds and copies of the players."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rollick.cluster.casting import Briefing
from rollick.cluster.outbox import Outbox, Parcel
from rollick.engine import Engine, compile_kernels, set_threads
from rollick.envs.values import Numbers
from rollick.seeds import derive
from rollick.spaces import Seat
from rollick.training.actors import Actor, NetworkActor
from rollick.training.collector import Collector
from rollick.training.config import Config
from rollick.training.devices import use_precision
from rollick.training.evaluation.evaluator import Examiner
from rollick.training.evaluation.results import Evaluation
from rollick.training.roster import open_worlds
from rollick.training.scripted_actors import ScriptedActor
from rollick.training.ticks import BEGAN

#: The arguments of `Worlds.control`.
Control = tuple[str, Any, Sequence[int] | None]


@dataclass(frozen=True)
class Haul:
    """What came of one round."""

    parcels: dict[int, Parcel]
    #: The table of `Episodes`, on the run's clock.
    episodes: np.ndarray | None
    steps: int
    ticks: int
    seated: np.ndarray
    numbers: Numbers


class Outpost:
    """It knows nothing of Ray. After `open`, everything goes through `serve`."""

    _collector: Collector

    def open(self, config: Config, index: int, generation: int) -> tuple[str, dict[str, Seat], int]:
        """Make the worlds, and say what they are. Each replacement of a collector is of a new `generation`."""
        run, share = config.run, config.run.n_envs // config.run.collectors
        self._config, self._index = config, index
        self._seed = derive(run.seed, "collector", index, generation)
        set_threads(max(int(run.collector_cpus), 1))
        torch.manual_seed(derive(self._seed, "torch"))
        if run.engine != "eager":
            compile_kernels(None)
        self._engine = Engine(run.engine)
        worlds = open_worlds(
            config, derive(self._seed, "worlds"), count=share, first_index=index * share, announce=print
        )
        self._worlds, self._actors = worlds, list[Actor]()
        self._examiner: Examiner | None = None
        #: When each world's episode began, on the run's clock. A collector's own ticks run apart from it.
        self._began = np.zeros(worlds.count)
        return worlds.name, dict(zip(worlds.seat_names, worlds.seats, strict=True)), worlds.count

    def serve(self, briefing: bytes, controls: Sequence[Control], task: str, arguments: Sequence[Any]) -> Any:
        """Catch up with the run, then call the method `task`."""
        with self._config.guard():
            self._hear(pickle.loads(briefing))
        for control in controls:
            self._worlds.control(*control)
        return getattr(self, task)(*arguments)

    def listen(self) -> None:
        """Only catch up."""

    def begin(self, state: Mapping[str, Any] | None, clock: int) -> list[int]:
        """Start, or carry on from a `state_dict`. Returns the worlds that begin new episodes."""
        if state is None:
            restarted = list(range(self._worlds.count))
            # A run that is resumed after a failure must not play its first episodes again.
            self._worlds.reseed(derive(self._seed, "worlds", clock))
            self._collector.reset()
        else:
            for actor, saved in zip(self._actors, state["actors"], strict=True):
                _stream_of(actor).load_state_dict(saved)
            for outbox, saved in zip(self._outboxes().values(), state["outboxes"], strict=True):
                outbox.load_state_dict(saved)
            torch.set_rng_state(torch.tensor(state["torch"]))
            self._began[:] = state["began"]
            restarted = self._worlds.load_state_dict(state["worlds"])
            self._worlds.take_numbers()
            self._collector.load_state_dict(state["collector"], restarted)
        self._began[restarted] = clock
        return restarted

    def collect(self, quotas: Mapping[int, int], clock: int, prompt: bool) -> Haul:
        """Play until an actor has its quota of rows or, if `prompt`, until an episode ends."""
        collector, outboxes = self._collector, self._outboxes()
        steps, ticks = collector.steps, collector.ticks
        for index, outbox in outboxes.items():
            outbox.set_quota(quotas[index])
        collector.pause_after(1 if prompt else None)
        collector.collect()
        if episodes := collector.take_episodes():
            began = episodes.began
            episodes.table[:, BEGAN] = np.where(began > ticks, began - ticks + clock, self._began[episodes.worlds])
        self._began = np.where(collector.began > ticks, collector.began - ticks + clock, self._began).astype(float)
        return Haul(
            {index: outbox.pack() for index, outbox in outboxes.items()},
            None if episodes is None else episodes.table,
            collector.steps - steps,
            collector.ticks - ticks,
            collector.seated.copy(),
            self._worlds.take_numbers(),
        )

    def evaluate(self, players: Mapping[str, int], seed: int, episodes: int | None) -> Evaluation:
        if self._examiner is None:
            networks = {index: each for index, each in enumerate(self._actors) if isinstance(each, NetworkActor)}
            policies, run = {name: networks[index].policy for name, index in players.items()}, self._config.run
            self._examiner = Examiner(
                self._config, policies, run.eval_deterministic, Engine(run.engine), in_training=True
            )
        return self._examiner.run(seed, episodes)

    def state_dict(self) -> dict[str, Any]:
        return {
            "worlds": self._worlds.state_dict(),
            "collector": self._collector.state_dict(),
            "actors": [_stream_of(actor).state_dict() for actor in self._actors],
            "outboxes": [outbox.state_dict() for outbox in self._outboxes().values()],
            "torch": torch.get_rng_state().numpy(),
            "began": self._began,
        }

    def close(self) -> None:
        self._worlds.close()
        if self._examiner is not None:
            self._examiner.close()

    def _hear(self, briefing: Briefing) -> None:
        known = len(self._actors)
        for index, role in enumerate(briefing.roles, known):
            if isinstance(role, bytes):
                actor = pickle.loads(role)
            else:
                actor = role.make(briefing.weights[index], self._engine, self._worlds.acting.size)
                use_precision(actor.policy, self._config.run.precision)
            _stream_of(actor).reseed(derive(self._seed, "actor", index))
            self._actors.append(actor)
            if known:
                self._collector.add(actor)
        for index, weights in briefing.weights.items():
            network: Any = self._actors[index]
            network.policy.load_state_dict(weights, strict=False)
        self._engine.check()
        for index, outbox in self._outboxes().items():
            outbox.set_gamma(briefing.gammas[index])
        if briefing.lineups is not None:
            # Each starts at another place in the table, or all would meet the same opponents at the same time.
            lineups = np.roll(briefing.lineups, self._index * len(briefing.lineups) // self._config.run.collectors, 0)
            if known:
                self._collector.set_lineups(lineups)
            else:
                self._collector = Collector(self._worlds, self._actors, lineups, **briefing.options)
                self._collector.rehearse()
        self._collector.set_team_spirit(briefing.options["team_spirit"])

    def _outboxes(self) -> dict[int, Outbox]:
        return {index: actor.lanes for index, actor in enumerate(self._actors) if isinstance(actor.lanes, Outbox)}


def _stream_of(actor: Actor) -> Any:
    """The part of an actor's state that differs from collector to collector."""
    assert isinstance(actor, NetworkActor | ScriptedActor)
    return actor.policy.noise if isinstance(actor, NetworkActor) else actor
