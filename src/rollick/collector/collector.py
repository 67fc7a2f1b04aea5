"""The one collector: it seats actors in worlds, plays, and fills the lanes of those that learn."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rollick.collector import loop
from rollick.collector.actor import Actor
from rollick.collector.episodes import Episodes
from rollick.collector.faults import explain_bad_input
from rollick.collector.tables import ActorTable, seat_record
from rollick.envs.base import Worlds
from rollick.errors import RollickError
from rollick.experience.lanes import resized
from rollick.native import Records
from rollick.spaces import Columns

_NEVER = 2**62
_COUNTERS = ("steps", "ticks", "episodes", "lineup_cursor")


class StepObserver:
    """Follows the ticks of a collector. Override what you need."""

    def before_tick(self, collector: "Collector") -> None:
        """The acting seats have observed and decided."""

    def after_tick(self, collector: "Collector") -> None:
        """The worlds have moved on. One that is `over`, and its `collector.seated`, belong to different episodes."""

    def after_episode(self) -> None:
        """An episode that was played by itself, as in an evaluation, has ended or was cut off."""


class Collector:
    """Plays until a learner's lanes have their quota. It pauses after seats have observed and before they act.

    `lineups` [any number, seats] holds indices into `actors`. Each new episode takes the next line-up, round and round.
    A seat learns from its own reward mixed with the mean of its team's, by `team_spirit`. With `linger`, a seat that
    dies still has its team's share until its world's episode ends.
    """

    def __init__(
        self,
        worlds: Worlds,
        actors: Sequence[Actor],
        lineups: Any,
        *,
        teams: Sequence[int] | None = None,
        team_spirit: float = 0.0,
        linger: bool = False,
    ) -> None:
        self.worlds = worlds
        #: They are called around each tick, which then returns to Python even in compiled worlds.
        self.observers: list[StepObserver] = []
        self.actors: list[Actor] = []
        shape = (worlds.count, len(worlds.seats))
        #: The actor in each seat of each world.
        self.seated = np.zeros(shape, np.int64)
        #: The return and the number of decisions of each seat, so far in its episode.
        self.returns, self.lengths = np.zeros(shape), np.zeros(shape, np.int64)
        #: The tick count when each world's episode began.
        self.began = np.zeros(worlds.count, np.int64)
        self._lingering = np.zeros(shape, np.uint8)
        self._carried = np.zeros((*shape, 0), np.float32)
        self._log = np.zeros((4 * worlds.count + 64, loop.PER_SEAT + 3 * shape[1]))
        self._tables: list[ActorTable] = []
        self._records = Records(loop.COLLECTOR, [{"world_count": shape[0], "seat_count": shape[1]}])
        self._records.set(
            0,
            seats=Records(loop.SEAT, [seat_record(worlds, *pair) for pair in enumerate(teams or range(shape[1]))]),
            **{name: getattr(worlds, name) for name in ("acting", "reward", "ending", "over", "success")},
            elapsed=0 if worlds.elapsed is None else worlds.elapsed,
            seated=self.seated,
            returns=self.returns,
            lengths=self.lengths,
            began=self.began,
            lingering=self._lingering,
            log=self._log,
            log_capacity=len(self._log),
            log_limit=_NEVER,
            tick_limit=_NEVER,
            team_spirit=team_spirit,
            linger=linger,
            pays_late=worlds.pays_late,
        )
        self._step_address = 0 if worlds.routine is None else worlds.routine.address
        self._records.set(0, step_context=0 if worlds.routine is None else worlds.routine.context)
        self._shared = self._records.fields()
        self._advance = loop.advance.bind(self._records)
        for actor in actors:
            self.add(actor)
        self.set_lineups(lineups)

    @property
    def steps(self) -> int:
        """Decisions so far of the actors that have lanes."""
        return self._shared["steps"][0]

    @property
    def ticks(self) -> int:
        return self._shared["ticks"][0]

    @property
    def episodes(self) -> int:
        return self._shared["episodes"][0]

    def add(self, actor: Actor) -> int:
        """Let line-ups name another actor. Returns its index."""
        self.actors.append(actor)
        self._tables.append(ActorTable(actor, self.worlds))
        if (missing := self._tables[-1].carried_size // 4 - self._carried.shape[2]) > 0:
            self._carried = np.pad(self._carried, [(0, 0), (0, 0), (0, missing)])
        self._records.set(
            0,
            actors=Records(loop.ACTOR, [table.fields for table in self._tables]),
            actor_count=len(self.actors),
            carried=self._carried,
            carried_size=4 * self._carried.shape[2],
        )
        return len(self.actors) - 1

    def set_lineups(self, lineups: Any) -> None:
        """Who plays the episodes that begin from now on."""
        self.lineups = np.array(lineups, np.int64).reshape(-1, self.seated.shape[1])
        if not self.lineups.size or self.lineups.min() < 0 or self.lineups.max() >= len(self.actors):
            raise ValueError(f"A line-up must give each seat one of the {len(self.actors)} actors.")
        self._records.set(0, lineups=self.lineups, lineup_count=len(self.lineups), lineup_cursor=0)

    def set_team_spirit(self, team_spirit: float) -> None:
        self._shared["team_spirit"][0] = team_spirit

    def pause_after(self, episodes: int | None) -> None:
        """Also pause whenever this many finished episodes wait to be taken."""
        self._shared["log_limit"][0] = _NEVER if episodes is None else episodes

    def interrupt(self, wanted: bool = True) -> None:
        """Make `collect` return at the next tick. A signal handler may call this."""
        self._shared["interrupted"][0] = wanted

    def reset(self) -> None:
        """Begin a new episode in every world. Episodes under way are dropped, and their lanes cut off."""
        self.worlds.reset()
        self._restart(range(self.worlds.count))

    def rehearse(self) -> None:
        """Bind the line-ups' actors now, so that a policy that cannot act fails at the start."""
        for actor in dict.fromkeys(self.lineups.flat):
            self._tables[actor].provide(self.worlds.count)

    def collect(self, max_ticks: int | None = None) -> bool:
        """Play on. Returns False if it was interrupted."""
        self._shared["tick_limit"][0] = _NEVER if max_ticks is None else self.ticks + max_ticks
        self._shared["step_address"][0] = 0 if self.observers else self._step_address
        advance, step = self._advance.run, self._observed_step if self.observers else self.worlds.step
        while True:
            while not (status := advance()):
                step()
            if status in (loop.PAUSED, loop.INTERRUPTED):
                return status == loop.PAUSED
            self._attend(status)

    def advance(self) -> bool:
        """For worlds that the caller steps: take in what they hold, and let the acting seats decide.

        Returns False if it paused before they had, as a learner has its quota. Call it again after the update.
        """
        self._shared["tick_limit"][0] = _NEVER
        while status := self._advance.run():
            if status in (loop.PAUSED, loop.INTERRUPTED):
                return False
            self._attend(status)
        for observer in self.observers:
            observer.before_tick(self)
        return True

    def take_episodes(self) -> Episodes | None:
        """The episodes that have ended since the last call, if any."""
        count = self._shared["log_count"][0]
        if not count:
            return None
        self._shared["log_count"][0] = 0
        return Episodes(self._log[:count].copy())

    def unfinished(self) -> Episodes:
        """The episodes under way, as they stand."""
        count = self.worlds.count
        head = np.stack([np.arange(count), self.began, self.ticks - self.began, np.full(count, np.nan)], 1)
        return Episodes(np.concatenate([head, self.seated, self.returns, self.lengths], 1))

    def state_dict(self) -> dict[str, Any]:
        """Everything but the actors, their lanes and the worlds."""
        return {
            "counters": {name: self._shared[name][0] for name in _COUNTERS},
            "lineups": self.lineups.copy(),
            "log": self._log[: self._shared["log_count"][0]].copy(),
            **{name: array.copy() for name, array in self._arrays().items()},
        }

    def load_state_dict(self, state: dict[str, Any], restarted: Sequence[int] = ()) -> None:
        """Carry on, with the same actors and with worlds that are back where they were, but for those `restarted`."""
        self.set_lineups(state["lineups"])
        for name in _COUNTERS:
            self._shared[name][0] = state["counters"][name]
        for name, array in self._arrays().items():
            array[:] = state[name]
        self._log = resized(state["log"], len(state["log"]) + len(self._log))
        self._records.set(0, log=self._log, log_capacity=len(self._log), log_count=len(state["log"]), unread=0)
        if restarted:
            self._restart(restarted)

    def _observed_step(self) -> None:
        for observer in self.observers:
            observer.before_tick(self)
        self.worlds.step()
        for observer in self.observers:
            observer.after_tick(self)

    def _arrays(self) -> Columns:
        return {
            "seated": self.seated,
            "returns": self.returns,
            "lengths": self.lengths,
            "began": self.began,
            "lingering": self._lingering,
            "carried": self._carried,
        }

    def _restart(self, restarted: Sequence[int]) -> None:
        """Forget the episodes of worlds that have been reset, and take in their new ones."""
        worlds, n_seats = self.worlds, self.seated.shape[1]
        for world in restarted:
            for lanes in (actor.lanes for actor in self.actors if actor.lanes is not None):
                for lane in range(world * n_seats, (world + 1) * n_seats):
                    lanes.abandon(lane)
            for array in self._arrays().values():
                array[world] = 0
            cursor = self._shared["lineup_cursor"]
            self.seated[world], self.began[world] = self.lineups[cursor[0]], self.ticks
            cursor[0] = (cursor[0] + 1) % len(self.lineups)
        # The other worlds' seats have their rows already, so they sit out this intake.
        acting = worlds.acting.copy()
        worlds.acting[np.setdiff1d(np.arange(worlds.count), restarted)] = 0
        worlds.reward[:], worlds.ending[:], worlds.over[:] = 0, 0, 0
        self._records.set(0, unread=1, elapsed=np.zeros(worlds.count, np.uint8))
        try:
            self.collect(max_ticks=0)
        finally:
            worlds.acting[:] = acting
            self._records.set(0, elapsed=0 if worlds.elapsed is None else worlds.elapsed)

    def _attend(self, status: int) -> None:
        """Give the compiled loop what it asked for, or raise what went wrong in it."""
        culprit = self._shared["culprit"][0]
        if status == loop.WORLD_FAILED:
            self.worlds.raise_failure(culprit)
        table = self._tables[culprit]
        if status == loop.NEEDS_PROGRAM:
            table.provide(int(table.count[0]))
        elif status == loop.NEEDS_ROOM:
            for lanes in (actor.lanes for actor in self.actors if actor.lanes is not None):
                lanes.grow(2 * self.seated.size)
            if self._shared["log_count"][0] + self.worlds.count > len(self._log):
                self._log = resized(self._log, 2 * len(self._log))
                self._records.set(0, log=self._log, log_capacity=len(self._log))
        elif status == loop.BAD_INPUT:
            raise explain_bad_input(self.worlds, self.steps)
        elif status == loop.ACTOR_FAILED:
            table.raise_failure()
        else:
            raise RollickError(
                f"The policy {table.actor.name!r} chose an action that is not finite at step {self.steps:,}. "
                "Its weights have diverged: go back to an earlier checkpoint and lower the learning rate."
            )
