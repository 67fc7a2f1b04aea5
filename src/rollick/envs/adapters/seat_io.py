"""One seat's rows in the arrays of its worlds: observations go in, and actions come out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import call
from typing import Any

import numpy as np
from gymnasium import spaces

from rollick.envs.adapters.masks import MaskPlace, refuse_late_mask, refuse_lone_mask
from rollick.envs.adapters.promises import KeptDigits
from rollick.envs.base import Worlds
from rollick.spaces import MASK, ActionLayout
from rollick.spaces.layout import digest
from rollick.spaces.seat import COSTS, total_key

_SMALL = 1024  # bytes, as float32 at most; a checksum of anything larger at every step would be felt


class SeatRows:
    """Everything is copied, since environments may reuse their arrays.

    `show` carries a running checksum, so that a replayed episode is compared all along its way and not only at its end.
    """

    def __init__(self, worlds: Worlds, world: int, seat: int, place: MaskPlace | None) -> None:
        self.seat = worlds.seats[seat]
        self._observation = {key: column[world, ...] for key, column in worlds.observation[seat].items()}
        self._final_observation = {key: column[world, ...] for key, column in worlds.final_observation[seat].items()}
        self._small = [row for row in self._observation.values() if row.size * min(row.itemsize, 4) <= _SMALL]
        self.place = place if self.seat.masked else None
        self._steps_give_masks = False
        rounded = (
            leaf for leaf in self.seat.raw.leaves if leaf.dtype == np.float32 and leaf.key not in self.seat.capacities
        )
        self._digits = [KeptDigits(leaf) for leaf in rounded]
        self._maskable = place is None and bool(self.seat.action.categories) and self.seat.action.table is None
        #: Set while the seat has seen nothing in its episode, so that its stacks start anew.
        self.fresh = True
        self.command = worlds.commands[seat][world]
        self.action = _action_reader(self.seat.action, self.command)
        #: What asks the environment for its mask and its `state`, where the seat needs them.
        self.mask_method: Callable[[], Any] | None = None
        self.state_method: Callable[[], Any] | None = None
        root = self._observation.get(self.seat.observation.root)
        #: Whether the seat sees one small array, which has only to be copied.
        self.plain = (
            root is not None
            and len(self._observation) == 1 == len(self._small)
            and not (self.seat.preprocessing or self.seat.capacities)
        )
        self._plain_form = (root.shape, root.dtype) if root is not None and self.plain else None

    def finish(self, observation: Any, info: Mapping[str, Any], checksum: int) -> int:
        """Write the last observation of the seat's episode. None keeps the one before."""
        if observation is not None:
            checksum = self.show(observation, info, checksum, last=True)
        elif self.seat.costs:
            self._note_costs(info)
        for key, row in self._final_observation.items():
            row[...] = self._observation[key]
        self.fresh = True
        return checksum

    def checksum(self, checksum: int) -> int:
        """The checksum continued over all that the seat sees now."""
        for row in self._observation.values():
            checksum = digest(row, checksum)
        return checksum

    def show(self, observation: Any, info: Mapping[str, Any], checksum: int, last: bool = False) -> int:
        steps = self.seat.preprocessing
        for leaf in (steps.raw if steps else self.seat.observation).leaves:
            row = self._observation[leaf.key]
            is_ready = type(observation) is np.ndarray and (observation.shape, observation.dtype) == self._plain_form
            value = observation if is_ready else leaf.fit(leaf.read(observation))
            if steps:
                value = steps.frame(leaf.key, value)
                if steps.frame_stack > 1 and not self.fresh:
                    row[:-1] = row[1:]
                    row = row[-1, ...]
            row[...] = value
        if self._digits:
            for digits in self._digits:
                digits.check(observation)
            self._digits = [digits for digits in self._digits if not digits.is_done]
        if self.place:
            self._observation[MASK][...] = self._mask(self.place, observation, info, last)
        elif self._maskable and info:
            refuse_late_mask(info, self.seat.action)
        if self.seat.picks:
            if not self.place:
                self._observation[MASK][...] = 1
            self.seat.forbid_absent(self._observation)
        if self.seat.costs:
            self._note_costs(info)
        self.fresh = False
        if self.seat.state and self.state_method:
            state = self.state_method()
            for leaf in self.seat.state.leaves:
                self._observation[leaf.key][...] = leaf.fit(leaf.read(state))
        for row in self._small:
            checksum = digest(row, checksum)
        return checksum

    def show_columns(self, values: Iterable[np.ndarray], checksum: int) -> int:
        """`show` for a caller that has each column's value just as it is stored, and in their order."""
        for row, value in zip(self._observation.values(), values, strict=True):
            row[...] = value
        for row in self._small:
            checksum = digest(row, checksum)
        return checksum

    def _note_costs(self, info: Mapping[str, Any]) -> None:
        for index, key in enumerate(self.seat.costs):
            total = 0.0 if self.fresh else info.get(total_key(key), 0.0)
            self._observation[COSTS][:, index] = total, not self.fresh and (key in info or total != 0)

    def _mask(self, place: MaskPlace, observation: Any, info: Mapping[str, Any], last: bool) -> np.ndarray | int:
        try:
            holder = (observation if place.where == "observation" else info) or {}
            mask = self.mask_method() if self.mask_method else holder.get(place.name)
            if mask is not None:
                self._steps_give_masks = self._steps_give_masks or not self.fresh
                return place.read(mask, self.seat.action)
            if place.where == "info" and not (self.fresh or self._steps_give_masks):
                refuse_lone_mask(place, self._observation[MASK])
            return 1
        except Exception:
            # Nobody acts after the end, so environments are rarely written to be asked then.
            if last:
                return 1
            raise


class _Converted(dict[float, Any]):
    """Numbers as NumPy scalars, which take five times as long to make as to look up."""

    def __init__(self, space: spaces.Discrete) -> None:
        self._kind = np.dtype(space.dtype).type

    def __missing__(self, number: float) -> Any:
        self[number] = self._kind(int(number))
        return self[number]


def _action_reader(layout: ActionLayout, command: np.ndarray) -> Callable[[], Any]:
    """A function that gives the current command as a new action of the environment's own type."""
    space = layout.space
    if isinstance(space, spaces.Discrete):
        number, actions = command.data, _Converted(space)
        return lambda: actions[number[0]]
    if isinstance(space, spaces.Box) and space.dtype == np.float32:
        return command.reshape(space.shape).copy
    return lambda: layout.unpack(command)


def action_readers(layout: ActionLayout, commands: np.ndarray) -> tuple[Callable[[Any], Any], Sequence[Any]]:
    """The same for many worlds, as `read` and `sources`: a world's action is `read(sources[world])`."""
    if isinstance(layout.space, spaces.Discrete):
        return _Converted(layout.space).__getitem__, commands[:, 0].data
    return call, [_action_reader(layout, command) for command in commands]
