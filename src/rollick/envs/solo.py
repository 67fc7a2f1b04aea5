"""A Gymnasium environment as a world with one seat."""

from typing import Any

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
        (rows,) = self._rows
        rows.mask_method = find_method(self.env, MASK_METHOD)
        self._step, self._action, self._show, self._command = self.env.step, rows.action, rows.show, rows.command.data
        self._reads_info = bool(self._info_keys) or self.recipe.atari

    def _open(self, start: Any) -> None:
        self._acting[0] = 1
        self._checksum = self._show(start[0], start[1], self._checksum)

    def _play(self) -> None:
        self._journal += self._command
        self._elapsed += 1
        result = self._step(self._action())
        try:
            observation, reward, terminated, truncated, info = result
        except (TypeError, ValueError):
            raise UsageError("`step` must return (observation, reward, terminated, truncated, info).") from None
        if type(reward) is not float:
            reward = as_reward(reward)
        self._reward[0] = reward
        self._earned += reward
        self._ending[0] = self._over[0] = 0
        if self._reads_info and info:
            count_numbers(self.numbers, info, self._info_keys)
        if terminated or truncated or self._elapsed >= self._limit:
            self._ending[0] = TERMINATED if terminated else TRUNCATED
            self._checksum = self._rows[0].finish(observation, info, self._checksum)
            self._note_last_info(info)
            self._end_episode([info])
            return
        if self._reads_info and self.recipe.atari and LIFE_LOST in info:
            self._ending[0] = TERMINATED
            self._checksum = self._rows[0].finish(observation, info, self._checksum)
        self._checksum = self._show(observation, info, self._checksum)
