"""A rollout worker: a remote collector, with its share of the worlds and its own copies of the players."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rollick.collector.actor import Actor
from rollick.collector.collector import Collector
from rollick.collector.loop import BEGAN
from rollick.config.config import Config
from rollick.config.environments import open_worlds
from rollick.distributed.send_buffer import RowBatch, SendBuffer
from rollick.distributed.weight_sync import WorkerUpdate
from rollick.engine import Engine, compile_kernels, set_threads
from rollick.evaluation.evaluator import EvaluationSuite
from rollick.evaluation.results import Evaluation
from rollick.means import RunningMeans
from rollick.players.network import NetworkActor
from rollick.players.scripted import ScriptedActor
from rollick.seeds import derive
from rollick.spaces import Seat
from rollick.training.devices import use_precision

#: The arguments of `Worlds.control`.
Control = tuple[str, Any, Sequence[int] | None]


@dataclass(frozen=True)
class RolloutResult:
    """What came of one round."""

    row_batches: dict[int, RowBatch]
    #: The table of `Episodes`, on the run's clock.
    episodes: np.ndarray | None
    steps: int
    ticks: int
    seated: np.ndarray
    numbers: RunningMeans


class RolloutWorker:
    """Plays rounds for the learner, and knows nothing of Ray. After `open`, everything goes through `serve`."""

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
        self._suite: EvaluationSuite | None = None
        #: When each world's episode began, on the run's clock. A collector's own ticks run apart from it.
        self._began = np.zeros(worlds.count)
        return worlds.name, dict(zip(worlds.seat_names, worlds.seats, strict=True)), worlds.count

    def serve(self, update: bytes, controls: Sequence[Control], task: str, arguments: Sequence[Any]) -> Any:
        """Catch up with the run, then call the method `task`."""
        with self._config.guard():
            self._apply(pickle.loads(update))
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
            for send_buffer, saved in zip(self._send_buffers().values(), state["outboxes"], strict=True):
                send_buffer.load_state_dict(saved)
            torch.set_rng_state(torch.tensor(state["torch"]))
            self._began[:] = state["began"]
            restarted = self._worlds.load_state_dict(state["worlds"])
            self._worlds.take_numbers()
            self._collector.load_state_dict(state["collector"], restarted)
        self._began[restarted] = clock
        return restarted

    def collect(self, quotas: Mapping[int, int], clock: int, prompt: bool) -> RolloutResult:
        """Play until an actor has its quota of rows or, if `prompt`, until an episode ends."""
        collector, send_buffers = self._collector, self._send_buffers()
        steps, ticks = collector.steps, collector.ticks
        for index, send_buffer in send_buffers.items():
            send_buffer.set_quota(quotas[index])
        collector.pause_after(1 if prompt else None)
        collector.collect()
        if episodes := collector.take_episodes():
            began = episodes.began
            episodes.table[:, BEGAN] = np.where(began > ticks, began - ticks + clock, self._began[episodes.worlds])
        self._began = np.where(collector.began > ticks, collector.began - ticks + clock, self._began).astype(float)
        return RolloutResult(
            {index: send_buffer.pack() for index, send_buffer in send_buffers.items()},
            None if episodes is None else episodes.table,
            collector.steps - steps,
            collector.ticks - ticks,
            collector.seated.copy(),
            self._worlds.take_numbers(),
        )

    def evaluate(self, players: Mapping[str, int], seed: int, episodes: int | None, only: Sequence[str]) -> Evaluation:
        if self._suite is None:
            networks = {index: each for index, each in enumerate(self._actors) if isinstance(each, NetworkActor)}
            policies, run = {name: networks[index].policy for name, index in players.items()}, self._config.run
            self._suite = EvaluationSuite(
                self._config, policies, run.eval_deterministic, Engine(run.engine), in_training=True
            )
        return self._suite.run(seed, episodes, only=only)

    def state_dict(self) -> dict[str, Any]:
        return {
            "worlds": self._worlds.state_dict(),
            "collector": self._collector.state_dict(),
            "actors": [_stream_of(actor).state_dict() for actor in self._actors],
            "outboxes": [send_buffer.state_dict() for send_buffer in self._send_buffers().values()],
            "torch": torch.get_rng_state().numpy(),
            "began": self._began,
        }

    def close(self) -> None:
        self._worlds.close()
        if self._suite is not None:
            self._suite.close()

    def _apply(self, update: WorkerUpdate) -> None:
        known = len(self._actors)
        for index, role in enumerate(update.roles, known):
            if isinstance(role, bytes):
                actor = pickle.loads(role)
            else:
                actor = role.make(update.weights[index], self._engine, self._worlds.acting.size)
                use_precision(actor.policy, self._config.run.precision)
            _stream_of(actor).reseed(derive(self._seed, "actor", index))
            self._actors.append(actor)
            if known:
                self._collector.add(actor)
        for index, weights in update.weights.items():
            network: Any = self._actors[index]
            network.policy.load_state_dict(weights, strict=False)
        self._engine.check()
        for index, send_buffer in self._send_buffers().items():
            send_buffer.set_gamma(update.gammas[index])
        if update.lineups is not None:
            # Each starts at another place in the table, or all would meet the same opponents at the same time.
            lineups = np.roll(update.lineups, self._index * len(update.lineups) // self._config.run.collectors, 0)
            if known:
                self._collector.set_lineups(lineups)
            else:
                self._collector = Collector(self._worlds, self._actors, lineups, **update.options)
                self._collector.rehearse()
        self._collector.set_team_spirit(update.options["team_spirit"])

    def _send_buffers(self) -> dict[int, SendBuffer]:
        return {index: actor.lanes for index, actor in enumerate(self._actors) if isinstance(actor.lanes, SendBuffer)}


def _stream_of(actor: Actor) -> Any:
    """The part of an actor's state that differs from collector to collector."""
    assert isinstance(actor, NetworkActor | ScriptedActor)
    return actor.policy.noise if isinstance(actor, NetworkActor) else actor
