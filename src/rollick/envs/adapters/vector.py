"""A vector environment, such as Gymnasium's, ALE's or EnvPool's, as worlds with one seat."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from zlib import crc32

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate

from rollick.envs.adapters.base import LARGEST_JOURNAL, LONGEST_REPLAY, SEED_RANGE, describe_failure, vector_seed
from rollick.envs.adapters.masks import INFO_KEYS, MaskPlace, find_mask, refuse_late_mask, refuse_lone_mask
from rollick.envs.adapters.promises import SameActions, watch_missions
from rollick.envs.adapters.seat_spec import describe_seat
from rollick.envs.base import SOLO_SEAT, Worlds
from rollick.envs.construction.copies import Copy
from rollick.envs.construction.factory import PICTURE_SETTINGS, EnvFactory
from rollick.envs.construction.global_random import GlobalRandom
from rollick.envs.construction.wrappers import keep_last_observations
from rollick.envs.layers import is_familiar_throughout
from rollick.envs.rendering import draw, tick_rate
from rollick.envs.settings import refuse
from rollick.envs.values import SUCCESS_KEYS, as_number, flat_info
from rollick.errors import EnvError, StorageError, UsageError
from rollick.means import RunningMeans
from rollick.spaces import MASK, TERMINATED, TRUNCATED, Columns, Seat
from rollick.spaces.layout import Packed, digest
from rollick.spaces.seat import Padding

_ALL = slice(None)
_WATCHED_TICKS = 128  # after a reset, in which what should stay the same is looked at


class VectorWorlds(Worlds):
    """Its copies cannot be seeded one by one, so it is restored by replaying every tick since the last `reset`."""

    def __init__(
        self, factory: EnvFactory, made: Copy, indices: range, seed: int, announce: Callable[[str], None]
    ) -> None:
        self._factory, self._first_index = factory, indices.start
        self._numbers = RunningMeans()
        self._info: dict[str, Any] = {}
        self._ticks = 0
        self._adopt(made)
        try:
            self._refuse_what_does_not_fit(len(indices))
            self._seed, self._resets, self._used = seed, 0, False
            self._first = [self._begin()]
            seat = self._describe(*self._first[0])
            if made.stands_in:
                self._first, self._resets = [], 0
        except BaseException:
            made.close()
            raise
        super().__init__(factory.name, {SOLO_SEAT: seat}, self.env.num_envs)
        self.tick_rate = tick_rate(self.env)
        if self.count != len(indices) and not factory.evaluation:
            announce(f"{self.name} is a vector environment of {self.count} copies, so that is n_envs.")

    def _adopt(self, made: Copy) -> None:
        self._made, self.env = made, made.env
        self._bare = bare = getattr(made.env, "unwrapped", made.env)
        self._is_pool = any(kind.__module__.startswith("envpool") for kind in type(bare).__mro__)
        # Gymnasium 1.2 and ALE write the mode into metadata that all instances share, so the attribute comes first.
        mode = getattr(bare, "autoreset_mode", None) or bare.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(mode)
        if self._same_step:
            keep_last_observations(bare)

    def _refuse_what_does_not_fit(self, wanted: int) -> None:
        factory, size = self._factory, self.env.num_envs
        what = f"{factory.name}, a vector environment"
        refuse(factory.settings, ("max_episode_steps", "cases", *PICTURE_SETTINGS), what)
        if factory.state:
            raise UsageError(f"{what}, has no state for a central critic.")
        if getattr(self._bare, "batch_size", size) != size or getattr(self._bare, "is_async", False):
            raise UsageError(f"{what}, must step all its copies together. Leave batch_size out of env_kwargs.")
        if size != wanted and wanted == factory.settings.n_envs > 1 and not factory.evaluation:
            raise UsageError(f"{what}, has {size} copies, but n_envs is {wanted}. Leave n_envs out.")

    def _describe(self, observations: Any, info: Mapping[str, Any]) -> Seat:
        env = self.env
        spaces = env.single_observation_space, env.single_action_space
        first = {key: _own(info, key, 0) for key in INFO_KEYS}
        self._place = find_mask(*spaces, first, lambda name: self._ask(name)[0])
        self._same_actions = [SameActions(space) for space in self._ask("action_space") if space is not None]
        self._missions = watch_missions(spaces[0], self._factory.settings)
        return describe_seat(self._factory.settings, *spaces, self._place, stacked=self._padding(observations))

    def _ask(self, name: str) -> Sequence[Any]:
        """Each copy's attribute, or what its method returns."""
        bare = self._bare
        if isinstance(bare, SyncVectorEnv | AsyncVectorEnv) and all(bare.call("has_wrapper_attr", name)):
            return bare.call(name)
        return [None]

    def _padding(self, observations: Any) -> Padding | None:
        """How the stacks of ALE's and EnvPool's Atari games begin, unless a lost life leaves them running."""
        bare, arguments = self._bare, self._factory.arguments
        is_atari = type(bare).__module__.startswith("ale_py") or (self._is_pool and "stack_num" in bare.config)
        options = bare.config if self._is_pool else arguments
        if self.env is not bare or not is_atari or options.get("episodic_life") or options.get("life_loss_info"):
            return None
        if not isinstance(observations, np.ndarray) or observations.shape[1] < 2:
            return None
        if not self._is_pool and self._factory.target is not type(bare):
            return None  # its options cannot be read back
        return next((padding for padding in ("zeros", "repeat") if _begins(observations, padding)), None)  # type: ignore[misc]

    def _begin(self) -> tuple[Any, Mapping[str, Any]]:
        factory, familiar = self._factory, is_familiar_throughout(self.env)
        seed = vector_seed(self._seed, factory.seed_number(self._first_index), self._resets)
        unknown = not familiar or isinstance(self._bare, AsyncVectorEnv) or self._made.stands_in
        # EnvPool takes a seed only when it is made, and an unknown environment may count its resets.
        if self._used and (self._is_pool or (factory.evaluation and unknown and not self._resets)):
            self._adopt(factory.renew(self._made, self._first_index, self.count, seed))
        self._random = None if familiar else GlobalRandom(always=factory.evaluation)
        self._journal: bytearray | None = bytearray()
        self._used, self._ticks, self._checksum = True, 0, 0
        self._resets += 1
        try:
            return self.env.reset() if self._is_pool else self._shielded(self._seeded_reset, seed)
        except Exception as error:
            raise describe_failure(self._factory.name, "in its reset", error) from error

    def _seeded_reset(self, seed: int) -> Any:
        if self._random:
            self._random.seed(seed + SEED_RANGE // 2)  # beyond the seeds of its copies
            self._made.generators.seed(seed)
        return self.env.reset(seed=seed)

    def _shielded(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._random.call(function, *arguments) if self._random and self._random.needed else function(*arguments)

    def reseed(self, seed: int) -> None:
        if not self._first or seed != self._seed:
            self._seed, self._resets, self._first = seed, 0, []

    def seed_episode(self, seed: int) -> bool:
        return True  # every reset has a seed of its own

    def reset(self) -> None:
        observations, info = self._first.pop() if self._first else self._begin()
        self._write(_ALL, observations, info)
        self.acting.fill(1)
        self._clear()

    def step(self) -> None:
        self._ticks += 1
        if self._journal is not None:
            self._journal += self.commands[0].data
            if self._ticks * self.count > LONGEST_REPLAY or len(self._journal) > LARGEST_JOURNAL:
                self._journal = None
        try:
            self._shielded(self._play)
        except BaseException as error:
            self._journal = None
            if isinstance(error, Exception):
                raise describe_failure(self.name, f"at step {self._ticks:,}", error) from error
            raise

    def _play(self) -> None:
        seat = self.seats[0]
        acted = self.acting[:, 0] != 0
        if not acted.all() and seat.action.categories:
            self.commands[0][~acted] = self._idle_command()
        observations, rewards, terminated, truncated, info = self.env.step(seat.action.unpack(self.commands[0]))
        self.reward[:, 0] = np.where(acted, np.reshape(rewards, self.count), 0)
        self.ending[:, 0] = np.where(terminated, TERMINATED, np.where(truncated, TRUNCATED, 0)) * acted
        self.over[:] = ended = self.ending[:, 0] != 0
        if seat.stacks:
            self._check_stacks(observations, acted & ~ended, ended if self._same_step else ~acted)
        if self._ticks <= _WATCHED_TICKS:
            self._watch(info, acted & ~ended)
        self._write(_ALL, observations, info)
        if self._factory.evaluation and acted[0]:
            own = info.get("final_info", info) if ended[0] and self._same_step else info
            self._info = flat_info(_first_of(own))
        self._count(info, self._factory.settings.info_keys, acted & ~(ended & self._same_step))
        self.acting[:, 0] = ~ended if self._mode is AutoresetMode.NEXT_STEP else 1
        if ended.any():
            self._end(ended, info)
        if self._journal is not None:
            self._checksum = crc32(self.ending.data, crc32(self.reward.data, self._checksum))

    def _watch(self, info: Mapping[str, Any], going_on: np.ndarray) -> None:
        """Refuse an action space that changes, and a mask that only the reset or only the steps give."""
        seat, place = self.seats[0], self._place
        if isinstance(self._bare, SyncVectorEnv | AsyncVectorEnv):
            for same, space in zip(self._same_actions, self._ask("action_space"), strict=True):
                same.check(space)
        for world in np.flatnonzero(going_on).tolist():
            given = {key: _own(info, key, world) for key in INFO_KEYS}
            if place is None and seat.action.categories and seat.action.table is None:
                refuse_late_mask(given, seat.action)
            elif self._ticks == 1 and seat.masked and place and place.where == "info" and given[place.name] is None:
                refuse_lone_mask(place, self.observation[0][MASK][world])

    @property
    def _same_step(self) -> bool:
        return self._mode is AutoresetMode.SAME_STEP

    def _idle_command(self) -> np.ndarray:
        """A valid action for the copies that spend a tick on their reset."""
        leaves = self.seats[0].action.commands.leaves
        return np.concatenate([np.clip(0, leaf.low, leaf.high).reshape(-1) for leaf in leaves])

    def _end(self, ended: np.ndarray, info: Mapping[str, Any]) -> None:
        final, keys = self.final_observation[0], self._factory.settings.info_keys
        if self._same_step:
            last, info = info["final_obs"], info.get("final_info", info)
            self._count(info, keys, ended)
            for world in np.flatnonzero(ended).tolist():
                for leaf in self.seats[0].observation.leaves:
                    final[leaf.key][world] = leaf.fit(leaf.read(last[world]))
                if (place := self._place) and self.seats[0].masked:
                    mask = last[world][place.name] if place.where == "observation" else _own(info, place.name, world)
                    final[MASK][world] = self._read_mask(place, mask)
            self._forbid_absent(final, ended)
        else:
            for key, column in self.observation[0].items():
                final[key][ended] = column[ended]
        self._count(info, [key for key in info if key not in keys and not str(key).startswith("_")], ended)
        self.success[ended] = np.nan
        for key in reversed(SUCCESS_KEYS):
            rows, values = _numbers_in(info, key, ended)
            self.success[rows] = values != 0
        if self._mode is AutoresetMode.DISABLED:
            self._write(ended, *self.env.reset(options={"reset_mask": ended.copy()}))

    def _write(self, rows: slice | np.ndarray, observations: Any, info: Mapping[str, Any]) -> None:
        seat, columns = self.seats[0], self.observation[0]
        for leaf in seat.observation.leaves:
            column = columns[leaf.key]
            values = leaf.pick(observations)
            if isinstance(leaf.space, Packed):
                each_copy = iterate(self.env.observation_space, observations)
                values = np.stack([leaf.read(observation) for observation in each_copy])
            column[rows] = np.reshape(values, column.shape)[rows]
        for mission in self._missions:
            mission.check(observations[mission.key])
        if (place := self._place) and seat.masked:
            asked = self._bare.call(place.name) if place.where == "attribute" else None
            holder = observations if place.where == "observation" else info
            for world in np.arange(self.count)[rows].tolist():
                columns[MASK][world] = self._read_mask(
                    place, asked[world] if asked else _own(holder, place.name, world)
                )
        self._forbid_absent(columns, rows)

    def _forbid_absent(self, columns: Columns, rows: slice | np.ndarray) -> None:
        if self.seats[0].only_picks:
            columns[MASK][rows] = 1
        self.seats[0].forbid_absent(columns)

    def _read_mask(self, place: MaskPlace, mask: Any) -> np.ndarray | int:
        return 1 if mask is None else place.read(mask, self.seats[0].action)

    def _check_stacks(self, observations: np.ndarray, going_on: np.ndarray, new: np.ndarray) -> None:
        """Replay keeps each frame once, and would put wrong stacks together if these did not hold."""
        ((key, padding),) = self.seats[0].stacks.items()
        shifted = np.array_equal(observations[going_on, :-1], self.observation[0][key][going_on, 1:])
        if not shifted or not _begins(observations[new], padding):
            raise EnvError("Its frame stack does not move by one frame a step. Use the game's ALE/ id instead.")

    def _count(self, info: Mapping[str, Any], keys: Sequence[str], among: np.ndarray) -> None:
        for key in keys:
            _, values = _numbers_in(info, key, among)
            if len(values):
                self._numbers.add(key, float(values.sum()), len(values))

    def latest_infos(self) -> dict[int, dict[str, Any]]:
        return {0: self._info}

    def take_numbers(self) -> RunningMeans:
        return self._numbers.take()

    def _fingerprint(self) -> int:
        checksum = self._checksum
        for column in self.observation[0].values():
            checksum = digest(column, checksum)
        return checksum

    def state_dict(self) -> dict[str, Any]:
        replay = None
        if self._journal is not None and not self._first:
            commands = np.frombuffer(bytes(self._journal), np.float32).reshape(-1, *self.commands[0].shape)
            replay = {"commands": commands.copy(), "fingerprint": self._fingerprint()}
        numbers = self._numbers.state_dict()
        return {"count": self.count, "seed": self._seed, "resets": self._resets, "numbers": numbers, "replay": replay}

    def load_state_dict(self, state: dict[str, Any]) -> list[int]:
        if state.get("count") != self.count:
            raise StorageError(f"The saved state is not that of a vector of {self.count} copies of {self.name}.")
        self._seed, self._first = state["seed"], []
        exact = state["replay"] is not None and self._replay(state["resets"] - 1, state["replay"])
        if not exact:
            self._resets = state["resets"]
            self.reset()
        self._clear()
        self._numbers.load_state_dict(state["numbers"])
        return [] if exact else list(range(self.count))

    def _replay(self, resets: int, replay: dict[str, Any]) -> bool:
        self._resets = resets
        self.reset()
        try:
            for commands in replay["commands"]:
                self.commands[0][...] = commands
                self.step()
        except EnvError:
            return False
        return self._fingerprint() == replay["fingerprint"]

    def control(self, name: str, value: Any, worlds: Sequence[int] | None = None) -> None:
        raise UsageError(
            f"{name} cannot be set on {self.name}: a vector environment resets its copies itself. "
            "Name the single environment, and set n_envs and workers."
        )

    def render(self, world: int = 0) -> np.ndarray | str:
        return draw(self.env, self.name, world)

    def close(self) -> None:
        self._made.close()


def _begins(stacks: np.ndarray, padding: str) -> bool:
    return bool((stacks[:, :-1] == (stacks[:, -1:] if padding == "repeat" else 0)).all())


def _own(batch: Mapping[str, Any], key: str, world: int) -> Any:
    """One copy's entry in a batch of observations or infos, or None if it gave none."""
    if key not in batch or (f"_{key}" in batch and not batch[f"_{key}"][world]):
        return None
    return _take(batch[key], world)


def _first_of(info: Mapping[str, Any]) -> dict[str, Any]:
    """The first copy's part of a batched `info`."""
    given = {key: value for key, value in info.items() if not str(key).startswith(("_", "final_"))}
    nested = {key: _first_of(value) for key, value in given.items() if isinstance(value, Mapping)}
    return {key: _own(info, key, 0) for key, value in given.items() if np.ndim(value)} | nested


def _take(values: Any, world: int) -> Any:
    if isinstance(values, Mapping):
        return {key: _take(part, world) for key, part in values.items()}
    return tuple(_take(part, world) for part in values) if isinstance(values, tuple) else values[world]


def _numbers_in(info: Mapping[str, Any], key: str, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of these copies gave a finite number under a key, and those numbers."""
    values = info.get(key)
    numbers = np.full(len(among), np.nan)
    if isinstance(values, np.ndarray) and values.shape == among.shape:
        rows = among & info.get(f"_{key}", True)
        # Gymnasium gathers NumPy's booleans as objects.
        numbers[rows] = [as_number(value) for value in values[rows]]
    rows = np.isfinite(numbers)
    return rows, numbers[rows]
