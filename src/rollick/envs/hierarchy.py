"""A hierarchy as a game: a manager and its workers are seats around an environment that has one."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from gymnasium import spaces
from pydantic import BeforeValidator, model_validator

from rollick.envs.base import Worlds
from rollick.envs.settings import as_list
from rollick.errors import EnvError, UsageError
from rollick.means import RunningMeans
from rollick.settings import Count, Field, Part, Settings
from rollick.spaces import MASK, TERMINATED, TRUNCATED, ActionLayout, Columns, Layout, Seat
from rollick.spaces.names import Names

MANAGER, WORKER = "manager", "worker"


class HierarchySettings(Settings):
    """A manager above the environment's one seat."""

    every: Count = Field(10, gt=0, description="Steps of the environment between the manager's decisions.")
    skills: Annotated[list[str], BeforeValidator(as_list)] = Field(
        [], description="Names for the seats that the manager picks among."
    )
    goals: Part | None = Field(None, description="Or a class that says what goals it can set, and what they pay.")

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if bool(self.skills) == (self.goals is not None):
            raise UsageError("A hierarchy needs either skills or goals. Give one of the two.")
        if len({"manager", *self.skills}) <= len(self.skills):
            raise UsageError("Each skill needs a name of its own, other than 'manager'.")
        return self


class Goals:
    """What a manager can ask of its worker. Subclass it, set `space` and define `reward`. It must keep no state."""

    #: The manager's actions.
    space: spaces.Space[Any]
    #: What `observe` returns, if it is overridden.
    observation_space: spaces.Space[Any] | None = None

    def aim(self, observation: Any, action: Any) -> Any:
        """The goal that the manager sets by an action, given what it sees."""
        return action

    def observe(self, observation: Any, goal: Any) -> Any:
        """What the worker sees."""
        return {"observation": observation, "goal": goal}

    def reward(self, before: Any, after: Any, goal: Any) -> float:
        """The worker's pay for a step between two observations."""
        raise UsageError(f"{type(self).__name__} must define reward(before, after, goal).")

    def reached(self, observation: Any, goal: Any) -> bool:
        """Whether the worker is done early, so that the manager decides again."""
        return False


class Hierarchy(Worlds):
    """The manager decides in ticks that take no time, and is paid all of the environment's reward.

    Each of its decisions begins an episode for a worker: the skill that it picked, or the one worker with a new goal.
    """

    def __init__(self, inner: Worlds, settings: HierarchySettings) -> None:
        if len(inner.seats) != 1:
            raise UsageError(f"A hierarchy needs an environment with one seat, and {inner.name} has several.")
        self.inner, self._every, (own,) = inner, settings.every, inner.seats
        self._goals = None if settings.goals is None else _make_goals(settings.goals)
        choices = spaces.Discrete(len(settings.skills)) if self._goals is None else self._goals.space
        hold = own.hold and 1  # the manager is asked only when control comes back to it
        manager = dataclasses.replace(
            own, action=ActionLayout(choices), masked=False, hold=hold, pooled=False, picks={}, only_picks=False
        )
        workers = dict.fromkeys(settings.skills, own) if self._goals is None else {WORKER: _worker(own, self._goals)}
        super().__init__(inner.name, {MANAGER: manager, **workers}, inner.count)
        self.tick_rate = inner.tick_rate
        # The manager's action has the same key as the workers', and would take their names.
        self.names = Names({key: each for key, each in inner.names.by_leaf.items() if not key.startswith("action")})
        self.elapsed: np.ndarray = np.zeros(self.count, np.uint8)
        #: The seat at work in each world, or 0 while the manager is to decide, and the steps that it has left.
        self._working, self._left = np.zeros(self.count, np.int64), np.zeros(self.count, np.int64)
        #: What the manager saw and did when it last decided, which is all that it takes to aim again.
        self._started, self._orders = own.observation.columns(self.count), np.zeros_like(self.commands[0])
        self._aims: list[Any] = [None] * self.count

    def reset(self) -> None:
        self.inner.reset()
        self._working[:] = 0
        self._clear()
        self._ask()

    def reseed(self, seed: int) -> None:
        self.inner.reseed(seed)

    def seed_episode(self, seed: int) -> bool:
        return self.inner.seed_episode(seed)

    def step(self) -> None:
        deciding = np.flatnonzero(self.acting[:, 0])
        self._clear()
        if len(deciding):
            self._give_orders(deciding)
        else:
            self._work()
        self._ask()

    def state_dict(self) -> dict[str, Any]:
        return {"inner": self.inner.state_dict(), **{name: array.copy() for name, array in self._arrays().items()}}

    def load_state_dict(self, state: dict[str, Any]) -> list[int]:
        if self.inner.load_state_dict(state["inner"]):
            # One manager's new start would make workers wait who have been asked to act already.
            self.reset()
            return list(range(self.count))
        for name, array in self._arrays().items():
            array[:] = state[name]
        self._aim(np.flatnonzero(self._working))
        self._clear()
        self._ask()
        return []

    def control(self, name: str, value: Any, worlds: Sequence[int] | None = None) -> None:
        self.inner.control(name, value, worlds)

    def latest_infos(self) -> dict[int, dict[str, Any]]:
        return dict.fromkeys(range(len(self.seats)), self.inner.latest_infos().get(0, {}))

    def take_numbers(self) -> RunningMeans:
        return self.inner.take_numbers()

    def render(self, world: int = 0) -> np.ndarray | str:
        return self.inner.render(world)

    def render_ending(self, world: int = 0) -> np.ndarray | str | None:
        return self.inner.render_ending(world)

    def close(self) -> None:
        self.inner.close()

    def _arrays(self) -> Columns:
        return {"working": self._working, "left": self._left, "orders": self._orders, **self._started}

    def _clear(self) -> None:
        super()._clear()
        self.elapsed.fill(0)

    def _give_orders(self, worlds: np.ndarray) -> None:
        self._orders[worlds], self._left[worlds] = self.commands[0][worlds], self._every
        self._working[worlds] = 1 + (self._orders[worlds, 0].astype(np.int64) if self._goals is None else 0)
        _copy(self.inner.observation[0], self._started, worlds)
        self._aim(worlds)

    def _aim(self, worlds: np.ndarray) -> None:
        if self._goals is not None:
            for world in worlds:
                order = self.seats[0].action.unpack(self._orders[world])
                self._aims[world] = self._goals.aim(self._observation(self._started, world), order)

    def _work(self) -> None:
        inner, goals = self.inner, self._goals
        busy = np.flatnonzero(self.acting.any(1))
        working = self._working[busy]
        for seat in range(1, len(self.seats)):
            inner.commands[0][busy[working == seat]] = self.commands[seat][busy[working == seat]]
        before = [] if goals is None else [self._observation(inner.observation[0], world) for world in busy]
        inner.step()
        self.elapsed[busy], self.over[:], self.success[:] = 1, inner.over, inner.success
        self.reward[:, 0], self.ending[:, 0] = inner.reward[:, 0], inner.ending[:, 0]
        _copy(inner.final_observation[0], self.final_observation[0], np.flatnonzero(inner.ending))
        self._left[busy] -= 1
        self.reward[busy, working] = inner.reward[busy, 0]
        endings = np.where(inner.ending[busy, 0], inner.ending[busy, 0], TRUNCATED * (self._left[busy] == 0))
        for row, world in enumerate(busy if goals is not None else ()):
            assert goals is not None
            after = self._observation(
                inner.final_observation[0] if inner.ending[world, 0] else inner.observation[0], world
            )
            self.reward[world, 1] = goals.reward(before[row], after, self._aims[world])
            if goals.reached(after, self._aims[world]):
                endings[row] = TERMINATED
        self.ending[busy, working] = endings
        done = busy[endings != 0]
        self._show(inner.final_observation[0], self.final_observation, done[inner.ending[done, 0] != 0])
        self._show(inner.observation[0], self.final_observation, done[inner.ending[done, 0] == 0])
        self._working[done] = 0

    def _ask(self) -> None:
        """The copies of the environment step together, so every worker waits while any manager decides."""
        live = self.inner.acting[:, 0] != 0
        deciding = live & (self._working == 0)
        self.acting[:] = 0
        if deciding.any():
            self.acting[:, 0] = deciding
            _copy(self.inner.observation[0], self.observation[0], np.flatnonzero(deciding))
        else:
            self.acting[live, self._working[live]] = 1
            self._show(self.inner.observation[0], self.observation, np.flatnonzero(live))

    def _show(self, source: Columns, targets: Sequence[Columns], worlds: np.ndarray) -> None:
        """Write what the workers of these worlds see."""
        if self._goals is None:
            for seat in range(1, len(self.seats)):
                _copy(source, targets[seat], worlds[self._working[worlds] == seat])
            return
        for world in worlds:
            seen = self._goals.observe(self._observation(source, world), self._aims[world])
            try:
                for leaf in self.seats[1].observation.leaves:
                    targets[1][leaf.key][world] = leaf.fit(leaf.read(seen))
            except UsageError as error:
                raise EnvError(f"What {type(self._goals).__name__} shows the worker does not fit: {error}") from error
        if MASK in source:
            targets[1][MASK][worlds] = source[MASK][worlds]

    def _observation(self, columns: Columns, world: int | np.integer) -> Any:
        layout = self.inner.seats[0].observation
        return layout.unpack({leaf.key: columns[leaf.key][world] for leaf in layout.leaves})


def _copy(source: Columns, target: Columns, worlds: np.ndarray) -> None:
    for key, column in target.items():
        column[worlds] = source[key][worlds]


def _make_goals(part: Part) -> Goals:
    goals = part.build(kind="goals", base=Goals)
    if not isinstance(getattr(goals, "space", None), spaces.Space):
        raise UsageError(f"The goals {part.name} need the manager's actions as their `space`.")
    return goals


def _worker(own: Seat, goals: Goals) -> Seat:
    space: Any = own.observation.space
    if own.observation.skip:
        space = spaces.Dict({key: child for key, child in space.items() if key not in own.observation.skip})
    if goals.observation_space is not None:
        return Seat(Layout(goals.observation_space), own.action, own.masked, hold=own.hold)
    return Seat(Layout(spaces.Dict({"observation": space, "goal": goals.space})), own.action, own.masked, hold=own.hold)
