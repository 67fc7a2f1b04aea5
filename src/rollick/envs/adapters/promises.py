"""What must stay as it was at the start, because a policy is built on it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollick.envs.adapters.packing import unread_missions
from rollick.envs.settings import EnvSettings
from rollick.errors import UsageError
from rollick.spaces import Leaf

_SAMPLES = 100
_COARSE = 2**20  # from here on, float32 has steps of an eighth or more


class SameActions:
    """An environment may replace its action space or change it in place, so its contents are compared."""

    def __init__(self, space: Space[Any]) -> None:
        self._contents, self._words = _contents(space), str(space)

    def check(self, space: Space[Any]) -> None:
        if _contents(space) != self._contents:
            raise UsageError(
                f"The action space has changed from {self._words} to {space}. Declare one that holds every action. "
                'Say which choices are legal in info["action_mask"], and scale or clip continuous actions in `step`.'
            )


def _contents(space: Any) -> Any:
    if isinstance(space, spaces.Discrete):
        return int(space.n), int(space.start)
    if isinstance(space, spaces.Box):
        return space.low.tobytes(), space.high.tobytes()
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.tobytes(), space.start.tobytes()
    if isinstance(space, spaces.Dict):
        return {key: _contents(child) for key, child in space.spaces.items()}
    return [_contents(child) for child in space.spaces] if isinstance(space, spaces.Tuple) else space.shape


class KeptDigits:
    """A Box that is declared as float32 is rounded to it, which must leave something of how its values differ."""

    def __init__(self, leaf: Leaf) -> None:
        self.leaf, self._seen = leaf, list[np.ndarray]()

    @property
    def is_done(self) -> bool:
        return len(self._seen) >= _SAMPLES

    def check(self, observation: Any) -> None:
        values = np.array(self.leaf.pick(observation)).ravel()
        if not self._seen and (values.dtype == np.float32 or not (np.abs(values) >= _COARSE).any()):
            self._seen = [values] * _SAMPLES
            return
        self._seen.append(values)
        if self.is_done:
            spread, step = np.ptp(np.array(self._seen, np.float64), axis=0), np.spacing(np.abs(np.float32(values)))
            for index in np.flatnonzero((np.abs(values) >= _COARSE) & (spread > 1e-4 * step) & (spread < 8 * step)):
                raise UsageError(
                    f"{self.leaf.name} holds numbers near {values[index]:.6g} that differ by {spread[index]:.3g}, "
                    f"but its space is float32, which has steps of {step[index]:g} there. Declare the Box as float64."
                )


class SameMission:
    """A mission whose space holds one sentence is left out of the observation, so it must keep to that."""

    def __init__(self, key: str) -> None:
        self.key = key
        self._first: str | None = None

    def check(self, sentences: Iterable[str]) -> None:
        for sentence in sentences:
            self._first = sentence if self._first is None else self._first
            if sentence != self._first:
                raise UsageError(
                    f'observation["{self.key}"] varies: it was {self._first!r} and is {sentence!r}. Its space holds '
                    "only one sentence. Give that its ordered_placeholders, or make it a gymnasium.spaces.Text."
                )


def watch_missions(space: Space[Any], settings: EnvSettings) -> list[SameMission]:
    return [] if settings.ignore_mission else [SameMission(key) for key in unread_missions(space, settings)]
