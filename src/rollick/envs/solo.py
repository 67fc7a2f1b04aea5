"""A Gymnasium environment as a world with one seat."""

from collections.abc import Callable
from typing import Any
from zlib import crc32

import numpy as np
from gymnasium.wrappers import FrameStackObservation

from rollick.envs.atari import LIFE_LOST
from rollick.envs.layers import find_method
from rollick.envs.recipe import Copy
from rollick.envs.seating import MASK_METHOD, SOLO_SEAT, MaskPlace, describe_seat, describe_state, find_mask
from rollick.envs.values import as_reward, count_numbers
from rollick.envs.world import World
from rollick.envs.wrappers import is_observation_and_info, peel
from rollick.errors import UsageError
from rollick.spaces import TERMINATED, TRUNCATED, Layout, Seat
from rollick.spaces.seat import Padding

_PLAIN_NUMBERS = frozenset((float, int, np.float64, np.float32, np.int64))


class SoloWorld(World):
    def _adopt(self, made: Copy) -> None:
        super()._adopt(made)
        self.env, limit = peel(made.env)
        self._limit = min(self._limit, limit)

    def _seats(self, start: Any) -> dict[str, tuple[Seat, MaskPlace]]:
        env, recipe = self.env, self.recipe
        if not is_observation_and_info(start, env.observation_space):
            raise UsageError(f"`reset` of {recipe.name} takes a seed, so it must return (observation, info).")
        place = find_mask(env.observation_space, start[1] or {}, find_method(env, MASK_METHOD) is not None)
        state = describe_state(env, recipe.name) if recipe.state else None
        seat = describe_seat(recipe.settings, env.observation_space, env.action_space, place, state, self._padding())
        return {SOLO_SEAT: (seat, place)}

    def _padding(self) -> Padding | None:
        """How the environment's own stack begins, if the seat sees that stack unchanged."""
        env = self.env
        if type(env) is not FrameStackObservation or self.recipe.atari:
            return None
        if env.padding_type == "reset":
            return "repeat"
        frame = Layout(env.env.observation_space).pack(env.padding_value)
        return None if any(column.any() for column in frame.values()) else "zeros"

    def _connect(self) -> None:
        super()._connect()
        self._rows[0].mask_method = find_method(self.env, MASK_METHOD)
        if self._rows[0].plain_row is not None and not (self._info_keys or self.recipe.atari):
            self._tick = self._swift_play()

    def _open(self, start: Any) -> None:
        self._acting[0] = 1
        self._checksum = self._rows[0].show(start[0], start[1], self._checksum)

    def _play(self) -> None:
        self._journal += self._rows[0].command.data
        self._elapsed += 1
        self._record(self.env.step(self._rows[0].action()))

    def _swift_play(self) -> Callable[[], None]:
        """`_play` with a short cut for the commonest step: one small array, a plain reward, and no ending."""
        (rows,) = self._rows
        row = rows.plain_row
        assert row is not None
        step, action, note, command = self.env.step, rows.action, self._journal.extend, rows.command.data
        rewards, ending, over, limit = self._reward, self._ending, self._over, self._limit
        shape, memory, array = row.shape, row.reshape(-1).data, np.ndarray
        scalars = () if shape else _PLAIN_NUMBERS

        def play() -> None:
            note(command)
            self._elapsed = elapsed = self._elapsed + 1
            result = step(action())
            try:
                observation, reward, terminated, truncated, _ = result
            except (TypeError, ValueError):
                return self._record(result)
            fits = observation.shape == shape if type(observation) is array else type(observation) in scalars
            if not fits or terminated or truncated or elapsed == limit or type(reward) not in _PLAIN_NUMBERS:
                return self._record(result)
            row[...] = observation
            rewards[0] = reward
            if elapsed == 1:
                ending[0] = over[0] = 0
            self._earned += rewards[0]
            self._checksum = crc32(memory, self._checksum)
            return None

        return play

    def _record(self, result: Any) -> None:
        try:
            observation, reward, terminated, truncated, info = result
        except (TypeError, ValueError):
            raise UsageError("`step` must return (observation, reward, terminated, truncated, info).") from None
        rows = self._rows[0]
        self._reward[0] = reward = as_reward(reward)
        self._earned += reward
        self._ending[0] = self._over[0] = 0
        if self._info_keys and info:
            count_numbers(self.numbers, info, self._info_keys)
        if terminated or truncated or self._elapsed >= self._limit:
            self._ending[0] = TERMINATED if terminated else TRUNCATED
            self._checksum = rows.finish(observation, info, self._checksum)
            self._note_last_info(info)
            self._end_episode([info])
            return
        if self.recipe.atari and LIFE_LOST in info:
            self._ending[0] = TERMINATED
            self._checksum = rows.finish(observation, info, self._checksum)
        self._checksum = rows.show(observation, info, self._checksum)
