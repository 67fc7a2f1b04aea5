"""Rewards that the user designs: a function of the transition, a potential, and a penalty for failing early."""

import functools
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch

from rollick.errors import RollickError, UsageError
from rollick.experience import ACTION, FIRST, NEXT, REWARD, SEAT, WON, Lanes
from rollick.experience.rows import CUT, TERMINAL
from rollick.native import jit
from rollick.policies import Policy, script_state
from rollick.settings import Part


class Transitions:
    """A batch of new transitions. Every attribute has a first axis with a row for each, inside any Dict or Tuple.

    `step` is how many decisions the seat had made earlier in its episode. `lengths` keeps that count for each lane.
    """

    def __init__(self, rows: Mapping[str, np.ndarray], policy: Policy, buffer: Lanes, lengths: np.ndarray) -> None:
        self._rows, self._policy, self._buffer = rows, policy, buffer
        self.step = number_steps(rows["lane"], rows[FIRST], lengths)

    def __len__(self) -> int:
        return len(self.step)

    @cached_property
    def observation(self) -> Any:
        """As the policy gets it: after any resizing and stacking, but not normalised."""
        return self._observed("")

    @cached_property
    def next_observation(self) -> Any:
        """At an episode's end, its real last observation."""
        return self._observed(NEXT)

    @cached_property
    def action(self) -> Any:
        """As the environment got it."""
        commands = self._policy.commands(torch.from_numpy(self._rows[ACTION]).to(self._policy.device))
        return self._policy.seat.action.unpack(commands.cpu().numpy())

    @property
    def reward(self) -> np.ndarray:
        """The environment's own, after any `clip_rewards`."""
        return self._rows[REWARD]

    @property
    def terminated(self) -> np.ndarray:
        """Whether the episode had a true ending here."""
        return self._rows[NEXT + "kind"] == TERMINAL

    @property
    def truncated(self) -> np.ndarray:
        """Whether it was cut short here, as by a time limit."""
        return self._rows[NEXT + "kind"] == CUT

    @property
    def success(self) -> np.ndarray:
        """Whether the episode ended here, and the environment called it a success."""
        return (self.terminated | self.truncated) & (self._rows[NEXT + WON] == 1)

    @property
    def seat(self) -> np.ndarray:
        """The index of the seat among the environment's agents."""
        return self._rows[SEAT].astype(np.int64)

    @property
    def discount(self) -> np.ndarray:
        """The learner's weight of the next state's value: gamma, or 0 after a true ending."""
        span = self._rows["span"] if self._buffer.spec.by_tick else 1
        return np.where(self.terminated, 0.0, self._buffer.shared["gamma"][0] ** span)

    def _observed(self, prefix: str) -> Any:
        layout = self._policy.seat.observation
        return layout.unpack({leaf.key: self._rows[prefix + leaf.key] for leaf in layout.leaves})


@jit
def number_steps(lanes: np.ndarray, first: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each row's place in its episode. `lengths` holds how many rows each lane's episode has had. [N]"""
    steps = np.zeros(len(lanes), np.int64)
    for row in range(len(lanes)):
        steps[row] = 0 if first[row] else lengths[lanes[row]]
        lengths[lanes[row]] = steps[row] + 1
    return steps


class UserFunction:
    """The user's function of a batch, whose failures say what it is and what it should have given.

    A class is made from the part's options, and a function gets them as keywords.
    """

    def __init__(self, setting: str, part: Part) -> None:
        found = part.resolve(kind=setting)
        self.label = f"{setting} {getattr(found, '__name__', type(found).__name__)}"
        self.target = part.build(kind=setting)
        if not callable(self.target):
            raise UsageError(f"The {self.label} cannot be called. Name a function, as module:name or file.py:name.")
        self._call: Callable[..., Any] = functools.partial(
            self.target, **{} if self.target is not found else part.options
        )
        self._at_first = {} if hasattr(self.target, "state_dict") else script_state.attribute_digests(self.target)
        #: Whether `load_state_dict` may have left it other than it was saved.
        self.lost_state = False

    def __call__(self, argument: Any, count: int) -> np.ndarray:
        advice = f"It gets a batch of {count}, and must return an array with a number for each."
        try:
            values = np.asarray(self._call(argument), np.float64)
        except Exception as error:
            raise RollickError(f"The {self.label} raised {type(error).__name__}: {error}. {advice}") from error
        if values.shape != (count,):
            raise UsageError(f"The {self.label} returned shape {list(values.shape)}. {advice}")
        if not math.isfinite(values.sum()):
            raise UsageError(f"The {self.label} returned a number that is not finite. Nothing was learned from it.")
        return values

    def state_dict(self) -> Any:
        if hasattr(self.target, "state_dict"):
            return self.target.state_dict()
        attributes = script_state.changed_attributes(self.target, self._at_first)
        return {"attributes": attributes, "digest": script_state.digest(self.target)}

    def load_state_dict(self, state: Any) -> None:
        if state is None:
            self.lost_state = True
        elif hasattr(self.target, "state_dict"):
            self.target.load_state_dict(state)
        else:
            script_state.restore_attributes(self.target, state["attributes"])
            self.lost_state = state["digest"] is None or state["digest"] != script_state.digest(self.target)


def potential_difference(potential: UserFunction, batch: Transitions) -> np.ndarray:
    """Ng, Harada and Russell's (1999) shaping, which leaves the best policy as it is. A true ending has potential 0."""
    after, before = (potential(observation, len(batch)) for observation in (batch.next_observation, batch.observation))
    return batch.discount * after - before


def early_failures(batch: Transitions, within: float) -> np.ndarray:
    """Which transitions truly end an episode of at most this many decisions, without a success."""
    return batch.terminated & ~batch.success & (batch.step < within)
