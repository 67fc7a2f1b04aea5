"""A Gymnasium environment as a world with one seat."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np
from gymnasium.wrappers import FrameStackObservation

from rollick.envs.adapters.base import EnvAdapter
from rollick.envs.adapters.masks import MaskPlace, asker, find_mask
from rollick.envs.adapters.promises import SameActions, watch_missions
from rollick.envs.adapters.seat_spec import describe_seat, describe_state
from rollick.envs.base import SOLO_SEAT
from rollick.envs.construction.atari import LIFE_LOST, as_shipped
from rollick.envs.construction.copies import Copy
from rollick.envs.construction.wrappers import is_observation_and_info, peel
from rollick.envs.values import as_reward, count_numbers
from rollick.errors import UsageError
from rollick.spaces import TERMINATED, TRUNCATED, Layout, Seat
from rollick.spaces.layout import digest
from rollick.spaces.seat import Padding

_WATCHED_STEPS = 128  # after these, what should stay the same is looked at only where episodes begin and end


class GymnasiumAdapter(EnvAdapter):
    def _adopt(self, made: Copy) -> None:
        super()._adopt(made)
        self.env, limit = peel(made.env)
        self._limit = min(self._limit, limit)

    def _seats(self, start: Any) -> dict[str, tuple[Seat, MaskPlace | None]]:
        env, factory = self.env, self.factory
        if not is_observation_and_info(start, env.observation_space):
            raise UsageError(f"`reset` of {factory.name} takes a seed, so it must return (observation, info).")
        place = find_mask(env.observation_space, env.action_space, start[1] or {}, lambda name: asker(env, name)())
        state = describe_state(env, factory.name) if factory.state else None
        seat = describe_seat(factory.settings, env.observation_space, env.action_space, place, state, self._padding())
        self._same_actions, self._watched = SameActions(env.action_space), 0
        self._missions = watch_missions(env.observation_space, factory.settings)
        if factory.atari:
            seat = as_shipped(seat, factory.target.kwargs | factory.arguments)
        return {SOLO_SEAT: (seat, place)}

    def _padding(self) -> Padding | None:
        """How the environment's own stack begins, if the seat sees that stack unchanged."""
        env = self.env
        if type(env) is not FrameStackObservation or self.factory.atari:
            return None
        if env.padding_type == "reset":
            return "repeat"
        frame = Layout(env.env.observation_space).pack(env.padding_value)
        return None if any(column.any() for column in frame.values()) else "zeros"

    def _connect(self) -> None:
        super()._connect()
        if (place := self._rows[0].place) and place.where == "attribute":
            self._rows[0].mask_method = asker(self.env, place.name)

    def _open(self, start: Any) -> None:
        self._watch(start[0])
        self._acting[0] = 1
        self._checksum = self._rows[0].show(start[0], start[1], self._checksum)

    def _watch(self, observation: Any) -> None:
        self._watched += 1
        self._same_actions.check(self.env.action_space)
        for mission in self._missions:
            mission.check([observation[mission.key]])

    def _play(self) -> None:
        self.note_command()
        self.record(self.env.step(self._rows[0].action()))

    @property
    def is_plain(self) -> bool:
        """Whether a step within an episode needs nothing but its observation and reward copied."""
        needs_more = self._info_keys or self._missions or self.factory.atari or self._has_shield
        return self._rows[0].plain and self._watched >= _WATCHED_STEPS and not needs_more

    @property
    def steps_left(self) -> float:
        return self._limit - self._elapsed

    def catch_up(self, commands: np.ndarray, observations: np.ndarray, rewards: np.ndarray) -> None:
        """Take note of plain steps that were played for this world. [steps, ...]"""
        self._journal += commands.tobytes()
        self._elapsed += len(commands)
        self._checksum = digest(observations, self._checksum)
        # Not `sum`, whose rounding differs from that of adding one step at a time.
        self._earned = reduce(add, rewards[:, 0].tolist(), self._earned)

    def note_command(self) -> None:
        self._journal += self._rows[0].command.data
        self._elapsed += 1

    def record(self, result: Any) -> None:
        """Take in what the environment's `step` returned."""
        try:
            observation, reward, terminated, truncated, info = result
        except (TypeError, ValueError):
            advice = "If it also returns a cost, as in Safety-Gymnasium, set a limit such as cost_limit=25."
            raise UsageError(
                f"`step` must return (observation, reward, terminated, truncated, info). {advice}"
            ) from None
        self._watch(observation)
        rows = self._rows[0]
        self._reward[0] = reward = as_reward(reward)
        self._earned += reward
        self._ending[0] = self._over[0] = 0
        self._keep_info(0, info)
        if self._info_keys and info:
            count_numbers(self.numbers, info, self._info_keys)
        if terminated or truncated or self._elapsed >= self._limit:
            self._ending[0] = TERMINATED if terminated else TRUNCATED
            self._checksum = rows.finish(observation, info, self._checksum)
            self._note_last_info(info)
            self._end_episode([info])
            return
        if self.factory.atari and LIFE_LOST in info:
            self._ending[0] = TERMINATED
            self._checksum = rows.finish(observation, info, self._checksum)
        self._checksum = rows.show(observation, info, self._checksum)
