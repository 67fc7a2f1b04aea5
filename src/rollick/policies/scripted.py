"""Players that follow a rule: the random one, and a user's own function or class."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import Space

from rollick import native, seeds
from rollick.errors import UsageError
from rollick.native import at, next_below, next_uniform, record_at
from rollick.policies import script_state
from rollick.spaces import MASK, ActionLayout, Columns, Seat
from rollick.spaces.layout import MASK_KEY, UNBOUNDED, bounds_of

_DRAW = native.record("masks commands count stream elements width mask_size table command_width")
# One number of an action. A continuous one has no categories.
_ELEMENT = native.record("categories", "low high")
_WATCHED_CALLS = 64


@native.helper
def _legal_category(stream: int, mask: int, categories: int) -> int:
    if not mask:
        return next_below(stream, categories)
    legal, count = at(mask, np.uint8), 0
    for category in range(categories):
        count += legal[category] != 0
    skip = next_below(stream, count)
    for category in range(categories):
        if legal[category]:
            if not skip:
                return category
            skip -= 1
    return 0


@native.helper
def _magnitude(stream: int, low: float, high: float) -> float:
    """As Gymnasium samples a Box: evenly between two bounds, exponentially from one, and normally with none."""
    if low > -UNBOUNDED and high < UNBOUNDED:
        return low + (high - low) * next_uniform(stream)
    exponential = -math.log(1 - next_uniform(stream))
    if low > -UNBOUNDED or high < UNBOUNDED:
        return low + exponential if low > -UNBOUNDED else high - exponential
    return math.sqrt(2 * exponential) * math.cos(2 * math.pi * next_uniform(stream))


@native.Kernel
def _draw(context: int) -> int:
    draw = record_at(context, _DRAW, 0)
    for row in range(at(draw.count, np.int64)[0]):
        command, offset = at(draw.commands + 4 * row * draw.command_width, np.float32), row * draw.mask_size
        for index in range(draw.width):
            element = record_at(draw.elements, _ELEMENT, index)
            if element.categories:
                mask = draw.masks + offset if draw.masks else 0
                command[index] = element.low + _legal_category(draw.stream, mask, element.categories)
                offset += element.categories
            else:
                command[index] = _magnitude(draw.stream, element.low, element.high)
        if draw.table:
            allowed = at(draw.table + 4 * int(command[0]) * draw.command_width, np.float32)
            for index in range(draw.command_width):
                command[index] = allowed[index]
    return 0


class Random:
    """Draws evenly from the legal actions, in compiled code."""

    def __init__(self, layout: ActionLayout, seed: int) -> None:
        self.layout = layout
        self._stream = np.zeros(1, np.uint64)
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        self._stream[0] = seeds.derive(seed, "random")

    def bind(self, masks: np.ndarray | None, commands: np.ndarray, count: np.ndarray) -> native.Routine:
        """A routine that fills the first `count[0]` rows of `commands`."""
        layout = self.layout
        elements = [
            {"categories": 0 if leaf.kind == "box" else high - low + 1, "low": low, "high": high}
            for leaf in layout.leaves
            for low, high in zip(leaf.low.flat, leaf.high.flat, strict=True)
        ]
        draw = {
            "masks": 0 if masks is None else masks,
            "commands": commands,
            "count": count,
            "stream": self._stream,
            "elements": native.Records(_ELEMENT, elements),
            "width": layout.width,
            "mask_size": layout.mask_size,
            "table": 0 if layout.table is None else layout.table,
            "command_width": layout.command_width,
        }
        return _draw.bind(native.Records(_DRAW, [draw]))

    def state_dict(self) -> dict[str, Any]:
        return {"stream": self._stream.copy()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._stream[:] = state["stream"]


class Script:
    """A user's function, class or object as a player of any number of lanes, each with its own state.

    A function, or the method `act`, takes the observation and returns the action. It, and a class's constructor, also
    get whichever of `mask`, `rng`, `seat`, `observation_space` and `action_space` they name.
    """

    def __init__(self, name: str, source: Any, options: Mapping[str, Any], seat: Seat, seed: int) -> None:
        self.name, self.seat = name, seat
        self._source, self._options = source, dict(options)
        self._rng = seeds.generator(seed, "script")
        self._offered = {
            "rng": self._rng,
            "observation_space": seat.observation.space,
            "action_space": _sampling_from(self._rng, copy.deepcopy(seat.action.space)),
        }
        self._players: dict[int, tuple[str, Any]] = {}
        self._at_first: dict[int, dict[str, str | None]] = {}
        self._calls, self._draws_globally = 0, False
        #: Whether `load_state_dict` may have left it other than it was saved.
        self.lost_state = False
        self._is_class = inspect.isclass(source)
        act = getattr(source, "act", source)
        if not callable(act) or (self._is_class and act is source):
            raise UsageError(f"The player {name} must be a function of the observation, or have a method `act`.")
        self._wanted = _named_by(act) & {"mask", "seat", *self._offered}
        self._check_options(source if self._is_class else act)
        leaves = seat.action.commands.leaves
        self._low, self._high = (end.astype(np.float32) for end in bounds_of(leaves))
        self._whole = np.concatenate([np.full(leaf.size, leaf.kind != "box") for leaf in leaves])
        self._firsts = np.cumsum([0, *seat.action.categories])[:-1]

    def command(self, columns: Columns, lane: int, seat_name: str, first: bool) -> np.ndarray:
        """The checked command for one row of the seat's columns. `first` says that an episode begins."""
        player, mask = self._player(lane, seat_name), columns.get(MASK)
        if first and hasattr(player, "reset"):
            player.reset()
        observation = self.seat.observation.unpack(columns)
        if mask is not None and MASK_KEY in self.seat.observation.skip:
            observation[MASK_KEY] = mask.astype(np.int8)
        offered = self._offered | {"mask": None if mask is None else mask.astype(np.int8), "seat": seat_name}
        arguments = {name: offered[name] for name in self._wanted} | ({} if self._is_class else self._options)
        # Looking at the global generators costs more than most decisions.
        self._calls += 1
        before = script_state.global_generators() if self._calls <= _WATCHED_CALLS else None
        action = getattr(player, "act", player)(observation, **arguments)
        self._draws_globally |= before is not None and before != script_state.global_generators()
        try:
            return self._checked(action, mask)
        except UsageError as error:
            raise UsageError(f"The player {self.name} chose {action!r} for {seat_name}. {error}") from None

    def reseed(self, seed: int) -> None:
        self._rng.bit_generator.state = seeds.generator(seed, "script").bit_generator.state
        if hasattr(self._source, "reseed") and not self._is_class:
            self._source.reseed(seed)
        self._players, self._at_first = {}, {}

    def state_dict(self) -> dict[str, Any]:
        players = [
            {"lane": lane, "seat": seat, "state": self._state_of(lane)} for lane, (seat, _) in self._players.items()
        ]
        return {"rng": self._rng.bit_generator.state, "players": players, "digest": self._digest()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for saved in state["players"]:
            player = self._player(saved["lane"], saved["seat"])
            if hasattr(player, "state_dict") and saved["state"] is not None:
                player.load_state_dict(saved["state"])
                continue
            if hasattr(player, "reset"):
                player.reset()
            script_state.restore_attributes(player, saved["state"] or {})
        self._rng.bit_generator.state = state["rng"]
        self.lost_state = state.get("digest") is None or state["digest"] != self._digest()

    def _state_of(self, lane: int) -> Any:
        player = self._players[lane][1]
        if hasattr(player, "state_dict"):
            return player.state_dict()
        return script_state.changed_attributes(player, self._at_first[id(player)])

    def _digest(self) -> str | None:
        """Equal for equal states, or None if the state is not all in sight. A `state_dict` is taken at its word."""
        players = {id(player): player for _, player in self._players.values() if not hasattr(player, "state_dict")}
        digests = [script_state.digest(player) for player in players.values()]
        return None if self._draws_globally or None in digests else script_state.digest(digests)

    def _player(self, lane: int, seat_name: str) -> Any:
        if lane not in self._players:
            player = self._source
            if self._is_class:
                offered = self._offered | {"seat": seat_name}
                player = player(**{name: offered[name] for name in _named_by(player) & offered.keys()} | self._options)
            elif hasattr(player, "reset"):
                player = copy.deepcopy(player)
            self._players[lane] = seat_name, player
            if id(player) not in self._at_first and not hasattr(player, "state_dict"):
                self._at_first[id(player)] = script_state.attribute_digests(player)
        return self._players[lane][1]

    def _check_options(self, taker: Callable[..., Any]) -> None:
        offered = _named_by(taker) & {"seat", *self._offered, *(() if self._is_class else ("mask",))}
        try:
            inspect.signature(taker).bind(*[None][self._is_class :], **dict.fromkeys(offered) | self._options)
        except TypeError as error:
            raise UsageError(f"The player {self.name} cannot take the options {self._options}: {error}.") from None

    def _checked(self, action: Any, mask: np.ndarray | None) -> np.ndarray:
        layout, whole = self.seat.action, self._whole
        command = layout.pack(action).reshape(-1)
        inside = command.shape == self._low.shape and ((self._low <= command) & (command <= self._high)).all()
        if not inside or (command[whole] % 1).any():
            raise UsageError(f"That is not in the action space, {layout.space}.")
        if layout.table is not None:
            entries = np.flatnonzero(np.isclose(layout.table, command).all(1))[:1]
            if not len(entries):
                raise UsageError("That is not among the allowed_actions.")
        else:
            entries = self._firsts + (command - self._low)[whole].astype(np.int64)
        if mask is not None and not mask[entries].all():
            raise UsageError(f"That move is illegal: the mask is {mask.tolist()}.")
        return command


def _sampling_from(rng: np.random.Generator, space: Space[Any]) -> Space[Any]:
    parts = getattr(space, "spaces", ())
    for part in parts.values() if isinstance(parts, Mapping) else parts:
        _sampling_from(rng, part)
    space._np_random = rng
    return space


def _named_by(function: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(function).parameters)
