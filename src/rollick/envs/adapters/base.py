"""One copy of a Python environment: its seeds, its controls, and the way back to a saved point."""

import copy
import math
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np

from rollick import seeds
from rollick.envs.adapters.masks import MaskPlace
from rollick.envs.adapters.seat_io import SeatRows
from rollick.envs.adapters.seeding_quirks import seeding_quirks_of
from rollick.envs.base import Worlds
from rollick.envs.construction.copies import Copy
from rollick.envs.construction.factory import EnvFactory
from rollick.envs.construction.global_random import GlobalRandom
from rollick.envs.layers import apply_control, find_method, is_familiar_throughout, layers
from rollick.envs.rendering import draw
from rollick.envs.values import count_numbers, flat_info, success_in
from rollick.errors import EnvError, RollickError
from rollick.means import RunningMeans
from rollick.spaces import Seat

# Beyond these, replaying takes too long or saving too much room, and the episode is given up at a resume.
LONGEST_REPLAY = 250_000  # steps
LARGEST_JOURNAL = 2**25  # bytes

SEED_RANGE = 2**31  # what every kind of generator accepts


def vector_seed(seed: int, first_index: int, resets: int = 0) -> int:
    """The seed of a whole vector environment, with room for its copies to count up from it."""
    return seeds.derive(seed, "vector", first_index, resets) % (SEED_RANGE // 2)


def blank_state(seed: int, controls: Mapping[str, Any]) -> dict[str, Any]:
    """The state of a world about which nothing is known, and which therefore begins a new episode."""
    return {"seed": seed, "episode": 0, "controls": {}, "pending": dict(controls), "numbers": {}, "replay": None}


class EnvAdapter(ABC):
    """A subclass speaks one interface of environments. It notes each command in `_journal` before playing it.

    A world is restored by playing the journal again from its latest seeded reset. The first reset happens at once,
    since only it shows where masks are; the first call of `reset` takes its result.
    """

    def __init__(self, factory: EnvFactory, made: Copy, index: int, seed: int) -> None:
        self.factory, self.index = factory, index
        self._quirks = seeding_quirks_of(made.env, factory)
        self._random = GlobalRandom(always=factory.evaluation) if self._quirks.global_random else None
        self._info_keys = factory.settings.info_keys
        self._controls: dict[str, Any] = {}
        self.pending: dict[str, Any] = {}
        self.numbers = RunningMeans()
        self.infos: dict[int, dict[str, Any]] = {}
        self._keeps_infos = factory.evaluation
        self._rows: list[SeatRows] = []
        self._journal = bytearray()
        self._adopt(made)
        self._used = self._outworn = False
        self._first: list[Any] = []
        self._seed = seed
        self.last_frame: np.ndarray | str | None = None
        self.reseed(seed)

    def describe(self) -> dict[str, Seat]:
        """Begin the first episode, and tell the seats from it."""
        self._first = [self._shielded(self._start)]
        seats = self._seats(self._first[0])
        self._places = [place for _, place in seats.values()]
        if self.factory.evaluation and self._made.stands_in:
            self.discard_first()
        return {name: seat for name, (seat, _) in seats.items()}

    def bind(self, worlds: Worlds, row: int) -> None:
        """Take a row of the worlds' arrays."""
        self._rows = [SeatRows(worlds, row, seat, place) for seat, place in enumerate(self._places)]
        # Writing one number to a memoryview takes a third of the time that NumPy needs.
        self._acting, self._ending = worlds.acting[row].data, worlds.ending[row].data
        self._reward: Any = worlds.reward[row].data
        self._over, self._success = worlds.over[row:].data, worlds.success[row:]
        self._connect()

    @abstractmethod
    def _seats(self, start: Any) -> dict[str, tuple[Seat, MaskPlace | None]]:
        """The seats, given what the environment's `reset` returned."""

    @abstractmethod
    def _open(self, start: Any) -> None:
        """Fill `acting` and `observation` from what the environment's `reset` returned."""

    @abstractmethod
    def _play(self) -> None:
        """One tick."""

    @property
    def time_limit(self) -> int | None:
        """Its own, or that of a TimeLimit which other wrappers keep it from taking over."""
        wrappers = [each for each in layers(self.env) if isinstance(each, gymnasium.wrappers.TimeLimit)]
        limit = min([self._limit, *(each._max_episode_steps for each in wrappers)])
        return None if limit == math.inf else max(int(limit), 1)

    def _adopt(self, made: Copy) -> None:
        self._made, self.env = made, made.env
        self._limit = self.factory.settings.max_episode_steps or math.inf

    def _connect(self) -> None:
        """Look up the methods of a new environment."""
        for rows in self._rows:
            rows.state_method = find_method(self.env, "state") if self.factory.state else None

    def reseed(self, seed: int) -> None:
        if self._first and seed == self._seed:
            return
        self._seed, self._episode, self._elapsed = seed, -1, 0
        self._first = []
        self._unseeded_steps = math.inf
        # An environment may count its resets, as one does that goes through the days of a log.
        self._outworn = self.factory.evaluation and (self._made.stands_in or not is_familiar_throughout(self.env))

    def discard_first(self) -> None:
        """Play the reset that described the seats again, if it is still waiting."""
        if self._first:
            self._first = []
            self.reseed(self._seed)

    def reset(self) -> None:
        self._clear()
        if self.pending:
            self.discard_first()
        if self._first:
            self._shielded(self._open, self._first.pop())
            return
        self._unseeded_steps = math.inf
        self._shielded(self._next_episode)

    def step(self) -> None:
        """Play one tick, and begin the next episode if this one ends."""
        self._shielded(self._play)

    def _clear(self) -> None:
        self._over[0] = 0
        for seat in range(len(self._rows)):
            self._reward[seat], self._ending[seat] = 0.0, 0

    def _end_episode(self, infos: list[Mapping[str, Any]]) -> None:
        self._over[0] = 1
        known = [success for info in infos if info and not math.isnan(success := success_in(info))]
        self._success[0] = max(known) if known else math.nan
        if self.factory.render:
            self.last_frame = draw(self.env, self.factory.name)
        self._next_episode()

    def _keep_info(self, seat: int, info: Mapping[str, Any] | None) -> None:
        if self._keeps_infos:
            self.infos[seat] = flat_info(info) if info else {}

    def _note_last_info(self, info: Mapping[str, Any]) -> None:
        if info:
            count_numbers(self.numbers, info, (key for key in info if key not in self._info_keys))

    def _next_episode(self) -> None:
        start = self._start()
        for rows in self._rows:
            rows.fresh = True
        self._open(start)

    def _start(self) -> Any:
        self._unseeded_steps += self._elapsed
        self._episode, self._elapsed = self._episode + 1, 0
        if self._unseeded_steps < self._quirks.steps_per_seed and not self.pending:
            return self.env.reset()
        seed = seeds.derive(self._seed, "world", self.factory.seed_number(self.index), self._episode) % SEED_RANGE
        options: dict[str, Any] = {}
        if cases := self.factory.settings.cases:
            case = cases[(self._episode if self.factory.evaluation else seed) % len(cases)]
            seed, options = (case, {}) if isinstance(case, int) else (seed, {"options": copy.deepcopy(case)})
        self._unseeded_steps, self._seeded_episode = 0, self._episode
        self._journal.clear()
        self._replayable, self._checksum, self._earned = True, 0, 0.0
        changes = self._take_controls()
        if self._random:
            self._random.seed(seed + 1)  # not the stream of a generator that the environment seeds itself
            self._made.generators.seed(seed)
        for name, value in changes.items():
            apply_control(self.env, name, value)
        self._used = True
        return self.env.reset(seed=seed, **options)

    def _take_controls(self) -> dict[str, Any]:
        """Those to apply: all of them, if the environment has to be made anew."""
        changes, self.pending = self.pending, {}
        self._controls = {name: value for name, value in self._controls.items() if name not in changes} | changes
        renew, self._outworn = self._used and (self._quirks.remake or self._outworn), False
        if not renew:
            return changes
        self._adopt(self.factory.renew(self._made, self.index))
        self._connect()
        return self._controls

    @property
    def _has_shield(self) -> bool:
        return self._random is not None and self._random.needed

    def _shielded(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._random.call(function, *arguments) if self._random and self._has_shield else function(*arguments)

    def trim(self) -> None:
        """Keep an endless episode from filling the memory."""
        if self._elapsed > LONGEST_REPLAY or len(self._journal) > LARGEST_JOURNAL:
            self.forget()

    def forget(self) -> None:
        """Give up restoring the current episode."""
        self._journal.clear()
        self._replayable = False

    def failure(self, error: Exception) -> EnvError:
        where = f"{self.factory.name} (copy {self.index})"
        moment = f"at step {self._elapsed:,}" if self._elapsed else "in the reset"
        return describe_failure(where, f"{moment} of its episode {self._episode + 1:,}", error)

    def close(self) -> None:
        self._made.close()

    def _fingerprint(self) -> str:
        checksum = self._checksum
        for rows, acting in zip(self._rows, self._acting, strict=True):
            checksum = rows.checksum(checksum) if acting else checksum
        generator = getattr(getattr(self.env, "unwrapped", self.env), "_np_random", None)
        # Gymnasium makes an unseeded generator for an environment that ignores its seed, used or not.
        hidden = generator.bit_generator.state if self._quirks.steps_per_seed and generator is not None else None
        return str(seeds.derive(checksum, self._episode, self._elapsed, repr(self._earned), repr(hidden)))

    def state_dict(self) -> dict[str, Any]:
        self.trim()
        replay = None
        if self._replayable and not self._first:
            replay = {
                "episode": self._seeded_episode,
                "commands": np.frombuffer(bytes(self._journal), np.float32).copy(),
                "fingerprint": self._fingerprint(),
                "global_random": self._random and self._random.state_dict(),
            }
        return {
            "seed": self._seed,
            "episode": self._episode,
            "controls": dict(self._controls),
            "pending": dict(self.pending),
            "numbers": self.numbers.state_dict(),
            "replay": replay,
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Returns whether the world is back exactly where it was. If not, it has begun a new episode."""
        self._first = []
        self.reseed(state["seed"])
        self.pending = dict(state["controls"])
        exact = state["replay"] is not None and self._replay(state["replay"])
        self.pending |= state["pending"]
        if not exact:
            self._episode = state["episode"]
            self.reset()
        self._clear()
        self.numbers.load_state_dict(state["numbers"])
        return exact

    def _replay(self, replay: dict[str, Any]) -> bool:
        commands, done = np.asarray(replay["commands"], np.float32), 0
        if self._random and replay["global_random"]:
            # The trial may have ended within the episode. Prolonging it changes nothing that the environment sees.
            self._random.load_state_dict(replay["global_random"] | {"trial": len(commands) + 2})
        self._episode = replay["episode"] - 1
        try:
            self.reset()
            while done < len(commands):
                for rows, acting in zip(self._rows, self._acting, strict=True):
                    if acting:
                        rows.command[:] = commands[done : done + len(rows.command)]
                        done += len(rows.command)
                self.step()
        except Exception:
            # An environment that took another course may well refuse the old actions.
            return False
        finally:
            if self._random and replay["global_random"]:
                self._random.load_state_dict(replay["global_random"])
        return self._fingerprint() == replay["fingerprint"]


def describe_failure(where: str, moment: str, error: Exception) -> EnvError:
    text = " ".join(str(error).split())
    if isinstance(error, RollickError):
        return EnvError(f"{where}, {moment}: {text}")
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"({frame.filename}, line {frame.lineno})"
    return EnvError(f"{where} raised {type(error).__name__} {moment}{': ' if text else ''}{text} {place}")
