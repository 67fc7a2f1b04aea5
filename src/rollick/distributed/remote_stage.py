"""Collecting on Ray rollout workers, which play in rounds and whose results are taken in a fixed order."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import cloudpickle

from rollick.collector.episodes import Episodes
from rollick.collector.loop import WORLD
from rollick.config.config import Config
from rollick.distributed.rollout_worker import Control, RolloutResult
from rollick.distributed.send_buffer import deliver
from rollick.distributed.weight_sync import WeightSync, WorkerUpdate
from rollick.distributed.worker_group import WorkerGroup
from rollick.errors import EnvError
from rollick.evaluation.results import Evaluation
from rollick.experience import Lanes
from rollick.means import RunningMeans
from rollick.training.roster import Roster
from rollick.training.stages.stage import Stage, info_metrics, seat_owners

_MOST_LOSSES_IN_A_ROW = 3


class RemoteStage(Stage):
    """While a lost collector's replacement starts, the others do its share."""

    def __init__(self, config: Config, announce: Callable[[str], None] | None = None) -> None:
        self._run = run = config.run
        self._announce = announce or (lambda message: None)
        self._counters = dict.fromkeys(("steps", "episodes", "ticks", "replaced", "generation"), 0)
        self._losses: Counter[int] = Counter()
        self._numbers = RunningMeans()
        self._episodes: list[Episodes] = []
        self._interrupted = False
        #: The latest value of each control, by its name and its world if it is for one, in the order of setting.
        self._controls: dict[tuple[str, int | None], Any] = {}
        self._unsent: list[Control] = []
        self._workers = WorkerGroup(config)
        with ExitStack() as on_failure:
            on_failure.callback(self._workers.close)
            self._workers.require_room()
            self._announce(f"Starting {run.collectors} collectors on Ray.")
            for index in range(run.collectors):
                self._workers.start(index, 0)
            opened = self._workers.opened(at_least=run.collectors)
            if lost := [index for index, answer in opened.items() if answer is None]:
                raise EnvError(f"Collector {lost[0]} died while it made its environments. Ray's logs may say why.")
            on_failure.pop_all()
        self.name, self.seats, self._share = opened[0]
        self.count = self._share * run.collectors
        self._live = set(opened)

    @property
    def steps(self) -> int:
        return self._counters["steps"]

    @property
    def episodes(self) -> int:
        return self._counters["episodes"]

    @property
    def ticks(self) -> int:
        return self._counters["ticks"]

    def seat(self, roster: Roster, prompt: bool) -> None:
        self._weight_sync: WeightSync = roster.make_collector((self.count, len(self.seats)), WeightSync)
        self._lanes = {player.index: player.learner.lanes for player in roster.learning if player.learner}
        self._players = {name: roster.players[name].index for name in roster.policies}
        self._prompt, self._owners = prompt, seat_owners(roster)

    def begin(self, state: dict[str, Any] | None) -> list[int]:
        saved = [None] * self._run.collectors if state is None else state["collectors"]
        answers = self._ask("begin", {index: (saved[index], self.ticks) for index in self._live})
        restarted = [
            index * self._share + world
            for index in range(self._run.collectors)
            for world in answers.get(index, range(self._share))
        ]
        self._abandon(restarted)
        return restarted

    def collect(self) -> bool:
        while not any(lanes.ready >= lanes.quota for lanes in self._lanes.values()):
            # Episodes that nobody has heard of yet would be missing from the checkpoint.
            if self._interrupted and not self._episodes:
                return False
            self._add_replacements()
            quotas = {index: self._quota(lanes) for index, lanes in self._lanes.items()}
            results = self._ask("collect", dict.fromkeys(self._live, (quotas, self.ticks, self._prompt)))
            for index, result in results.items():
                self._take_in(index, result)
            self._counters["ticks"] += max((result.ticks for result in results.values()), default=0)
            if self._prompt and self._episodes:
                break
        return True

    def interrupt(self, wanted: bool = True) -> None:
        self._interrupted = wanted

    def take_episodes(self) -> Episodes | None:
        parts, self._episodes = self._episodes, []
        return Episodes.joined(parts) if parts else None

    def control(self, name: str, value: Any, worlds: Sequence[int] | None = None) -> None:
        is_new = all(name != known for known, _ in self._controls)
        self._unsent.append((name, value, worlds))
        if is_new:
            self._ask("listen", dict.fromkeys(self._live, ()))  # so that a wrong name is an error at once
        for world in (None,) if worlds is None else worlds:
            self._controls.pop((name, world), None)
            self._controls[name, world] = value

    def evaluation_suite(self) -> Any:
        return _RemoteSuite(self._evaluate) if self._run.remote_evaluation else None

    def metrics(self) -> dict[str, float]:
        counts = {"collectors/live": len(self._live), "collectors/replaced": self._counters["replaced"]}
        return info_metrics(self._numbers.take(), self._owners) | counts

    def describe(self) -> list[str]:
        run = self._run
        lines = [f"{self.name}, {self.count} copies on {run.collectors} Ray collectors ({run.ray or 'local'})"]
        if rings := [lanes for lanes in self._lanes.values() if lanes.ring]:
            lines.append(f"they get new weights every {min(map(self._quota, rings)) * run.collectors:,} steps")
        return lines

    def state_dict(self, failed: bool = False) -> dict[str, Any]:
        states = {} if failed else self._ask("state_dict", dict.fromkeys(self._live, ()))
        return {
            "counters": dict(self._counters),
            "numbers": self._numbers.state_dict(),
            "lineups": self._weight_sync.lineups,
            "seated": self._weight_sync.seated.copy(),
            "controls": [[name, world, value] for (name, world), value in self._controls.items()],
            "collectors": [states.get(index) for index in range(self._run.collectors)],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._counters = dict(state["counters"])
        self._numbers.load_state_dict(state["numbers"])
        self._weight_sync.set_lineups(state["lineups"])
        self._weight_sync.seated[:] = state["seated"]
        self._controls = {(name, world): value for name, world, value in state["controls"]}
        if None in state["collectors"]:
            self._unsent = self._every_control()

    def close(self) -> None:
        self._workers.close()

    def _quota(self, lanes: Lanes) -> int:
        """Each collector's rows in the next round. A replay buffer takes more than it needs, to save round trips."""
        collectors = max(len(self._live), 1)
        needed = -((lanes.ready - lanes.quota) // collectors)
        if not lanes.ring:
            return needed
        # A round must not overwrite its own rows, even if each step is a whole episode.
        room = lanes.capacity // (2 + lanes.shared["history"][0]) - 2 * lanes.spec.count - lanes.ready
        return max(needed, min(self._run.sync_every * self._share, room // collectors))

    def _take_in(self, index: int, result: RolloutResult) -> None:
        first = index * self._share
        for actor, row_batch in result.row_batches.items():
            deliver(row_batch, self._lanes[actor], first * len(self.seats))
        if result.episodes is not None:
            self._episodes.append(episodes := Episodes(result.episodes.copy()))
            episodes.table[:, WORLD] += first
            self._counters["episodes"] += len(episodes)
        self._counters["steps"] += result.steps
        self._weight_sync.seated[first : first + self._share] = result.seated
        self._numbers.merge([result.numbers])
        self._losses[index] = 0

    def _evaluate(self, seed: int, episodes: int | None, only: Sequence[str] = ()) -> Evaluation:
        while True:
            self._add_replacements()
            for evaluation in self._ask("evaluate", {min(self._live): (self._players, seed, episodes, only)}).values():
                if evaluation is not None:
                    return evaluation

    def _ask(self, task: str, arguments: Mapping[int, Sequence[Any]]) -> dict[int, Any]:
        """Give some workers a task. All that are live get the update, since each change is sent only once."""
        tasks = {index: (task, arguments[index]) if index in arguments else ("listen", ()) for index in self._live}
        controls, self._unsent = self._unsent, []
        return self._send(self._weight_sync.news(), controls, tasks)

    def _send(
        self, update: WorkerUpdate, controls: list[Control], tasks: Mapping[int, Sequence[Any]]
    ) -> dict[int, Any]:
        orders = {index: (self._controls_of(index, controls), *task) for index, task in tasks.items()}
        answers = self._workers.serve(cloudpickle.dumps(update), orders)
        for index in sorted(tasks.keys() - answers.keys()):
            self._replace(index)
        return answers

    def _replace(self, index: int) -> None:
        # A replacement can itself be lost, on a node whose death Ray has not yet noticed.
        self._counters["replaced"] += index in self._live
        self._live.discard(index)
        self._abandon(range(index * self._share, (index + 1) * self._share))
        self._losses[index] += 1
        if self._losses[index] >= _MOST_LOSSES_IN_A_ROW:
            raise EnvError(
                f"Collector {index} died {self._losses[index]} times in a row, at step {self.steps:,}. "
                f"{self.name} may crash its process or run out of memory: try it with collectors=0."
            )
        self._counters["generation"] += 1
        self._announce(f"Collector {index} was lost at step {self.steps:,}, with its episodes. It is being replaced.")
        self._workers.start(index, self._counters["generation"])

    def _add_replacements(self) -> None:
        """Bring in the replacements that are ready. If no collector is left, wait for one."""
        while opened := self._workers.opened(at_least=0 if self._live else 1):
            for index in [index for index, answer in opened.items() if answer is None]:
                del opened[index]
                self._replace(index)
            self._ask("listen", {})
            tasks = dict.fromkeys(opened, ("begin", (None, self.ticks)))
            self._live |= self._send(self._weight_sync.everything(), self._every_control(), tasks).keys()

    def _abandon(self, worlds: Iterable[int]) -> None:
        n_seats = len(self.seats)
        for world in worlds:
            for lanes in self._lanes.values():
                for lane in range(world * n_seats, (world + 1) * n_seats):
                    lanes.abandon(lane)

    def _every_control(self) -> list[Control]:
        return [(name, value, None if world is None else [world]) for (name, world), value in self._controls.items()]

    def _controls_of(self, index: int, controls: list[Control]) -> list[Control]:
        """Controls with the worlds numbered as one collector knows them."""
        own = range(index * self._share, (index + 1) * self._share)
        return [
            (name, value, None if worlds is None else [world - own.start for world in worlds if world in own])
            for name, value, worlds in controls
        ]


@dataclass(frozen=True)
class _RemoteSuite:
    run: Callable[..., Evaluation]

    def close(self) -> None:
        """Its environments close with their collector."""
