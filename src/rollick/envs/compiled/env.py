"""The definition of a compiled environment, and the record that holds one of its worlds."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import Space, spaces

from rollick.errors import UsageError, unknown
from rollick.spaces import MASK, STATE, ActionLayout, Layout, Leaf, Seat
from rollick.spaces.layout import MASK_KEY

#: What `reset`, `step` and `render` are given: a record whose fields are listed in `CompiledEnv`.
World: TypeAlias = Any

#: How every world's record begins, so that one kernel can run them all.
HEADER = np.dtype(
    [
        ("_stream", np.int64),
        ("_fresh", np.int64),  # set while the world waits for its `reset`
        ("_terminated", np.int64),
        ("elapsed", np.int64),
        ("time_limit", np.int64),
        ("turn", np.int64),
        ("success", np.float64),
    ]
)


@dataclass(frozen=True)
class Parameter:
    """A value that can differ between worlds and between episodes. It has the type of its default.

    With `choices` it is one of those names, and compiled code sees the name's index.
    """

    default: float | str
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()

    @property
    def whole(self) -> bool:
        return isinstance(self.default, str | numbers.Integral)

    def number(self, name: str, value: Any) -> float:
        """The number that compiled code sees for a value, which is checked."""
        if self.choices:
            if value not in self.choices:
                raise unknown(name, str(value), self.choices)
            return self.choices.index(value)
        if not isinstance(value, numbers.Real | np.bool_) or not math.isfinite(value):
            raise UsageError(f"{name} must be a finite number, not {value!r}.")
        if self.whole and not float(value).is_integer():
            raise UsageError(f"{name} must be a whole number, not {value!r}.")
        if self.whole and abs(float(value)) >= 2**63:
            raise UsageError(f"{name} must fit in 63 bits, which {value!r} does not.")
        if not self.low <= float(value) <= self.high:
            raise UsageError(f"{name} must be from {self.low} to {self.high}, not {value!r}.")
        return int(value) if self.whole else float(value)  # type: ignore[arg-type]


class Grid(NamedTuple):
    """A game's board, for a page that draws it and takes clicks."""

    #: From a world's record: 0 for an empty square, above 0 for the first player's piece, below 0 for the second's.
    cells: Callable[[World], np.ndarray]
    #: The move that a click on each square makes, if moves belong to squares. [rows, columns]
    moves: np.ndarray | None
    #: Whether each row lies half a square to the right of the one above.
    hexagonal: bool = False


def checked_size(name: str, value: Any, low: int, high: int) -> int:
    """An argument that shapes a world's arrays, and so cannot be a parameter."""
    return int(Parameter(low, low, high).number(name, value))


@dataclass(frozen=True, eq=False, kw_only=True)
class CompiledEnv:
    """An environment as two functions about one world, which Numba compiles along with the functions that they call.

    `reset(world)` begins an episode, and `step(world, action)` returns `reward, terminated`. Both leave what the agent
    sees in `world.observation`, or for a Dict space in one field per key; the key "action_mask" is the mask, all legal
    at first. An action is an int for a Discrete space and a flat float32 array for any other.

    `world` also has a field for each of the `variables` (a NumPy type, or a pair of type and shape), which are zero
    when `reset` begins, and for each of the `parameters`. `world.elapsed` counts the episode's earlier steps.
    `world.success` may be set to 0 or 1, and `world.time_limit` to cut this episode off before `max_episode_steps`.

    With `seats`, which share the two spaces, observations and masks gain a first axis for the seat. `step` then writes
    `world.reward[seat]`, may clear `world.alive[seat]`, and returns only `terminated`. It gets an action per seat, or,
    if the game is `turn_based`, that of seat `world.turn`, which it then moves on. With a `state_space`, both functions
    also keep `world.state` up to date, for a central critic.

    `render(world)` returns an RGB picture and `text(world)` a string. They are ordinary Python. `action_names` are
    what a person types for each action of a Discrete space.

    Search needs a game of turns with `perfect_information`. Each of its `symmetries` is a permutation of the flat
    observation and one of the moves, which together give an equal position.
    """

    observation_space: Space[Any]
    action_space: Space[Any]
    reset: Callable[..., Any]
    step: Callable[..., Any]
    variables: Mapping[str, Any] = field(default_factory=dict)
    parameters: Mapping[str, float | Parameter] = field(default_factory=dict)
    max_episode_steps: int | None = None
    seats: Sequence[str] = ()
    turn_based: bool = False
    state_space: Space[Any] | None = None
    render: Callable[[World], np.ndarray] | None = None
    text: Callable[[World], str] | None = None
    action_names: Sequence[str] = ()
    perfect_information: bool | None = None
    symmetries: Sequence[tuple[np.ndarray, np.ndarray]] = ()
    grid: Grid | None = None
    render_fps: int = 30
    name: str = "CompiledEnv"

    def __post_init__(self) -> None:
        if isinstance(self.seats, str) or len(set(self.seats)) < len(self.seats):
            raise UsageError(f"The seats of {self.name} must be a list of different names, not {self.seats!r}.")
        if self.turn_based and not self.seats:
            raise UsageError(f"{self.name} is turn-based but has no seats. Name them, as in seats=['white', 'black'].")
        limit = self.max_episode_steps
        if limit is not None and not (isinstance(limit, numbers.Integral) and limit > 0):
            raise UsageError(f"max_episode_steps must be a positive whole number, not {limit!r}.")
        choices = self.action_space.n if isinstance(self.action_space, spaces.Discrete) else 0
        if self.action_names and not len(self.action_names) == len(set(self.action_names)) == choices:
            raise UsageError(f"{self.name} needs one different name in action_names for each of its Discrete actions.")
        self.blank(1)

    @cached_property
    def seat(self) -> Seat:
        """The spaces that all seats share."""
        space = self.observation_space
        masked = isinstance(space, spaces.Dict) and MASK_KEY in space.spaces
        state = None if self.state_space is None else Layout(self.state_space, STATE)
        return Seat(Layout(space, skip=(MASK_KEY,) if masked else ()), ActionLayout(self.action_space), masked, state)

    @cached_property
    def fields(self) -> dict[str, str]:
        """The name in the record of each of the seat's columns."""
        fields = {leaf.key: _field_name(leaf) for leaf in self.seat.observation.leaves}
        if self.seat.masked:
            fields[MASK] = MASK_KEY
        if self.seat.state:
            fields |= {leaf.key: leaf.key.replace(".", "_") for leaf in self.seat.state.leaves}
        return fields

    @cached_property
    def state_keys(self) -> tuple[str, ...]:
        """The columns that describe the whole world, and so are stored once for all seats."""
        return tuple(leaf.key for leaf in self.seat.state.leaves) if self.seat.state else ()

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The record of one world."""
        seats = max(len(self.seats), 1)
        fields: list[Any] = [*HEADER.descr, ("_commands", (np.float32, (seats, self.command_width)))]
        fields += [("reward", (np.float64, (seats,))), ("alive", (np.uint8, (seats,)))]
        fields += [("_playing", (np.uint8, (seats,))), ("_choices", (np.int64, (seats,)))]
        for key, column in self.seat.columns(seats).items():
            per_seat = self.seats and key not in self.state_keys
            fields.append((self.fields[key], (column.dtype, column.shape if per_seat else column.shape[1:])))
        fields += [(name, np.int64 if self.parameter(name).whole else np.float64) for name in self.parameters]
        fields += [(name, _variable_type(name, kind)) for name, kind in self.variables.items()]
        names = [name for name, _ in fields]
        for name in names:
            if names.count(name) > 1:
                raise UsageError(f"The worlds of {self.name} already have a field called {name!r}. Rename yours.")
        return np.dtype(fields, align=True)

    @property
    def command_width(self) -> int:
        return self.seat.action.command_width

    def parameter(self, name: str) -> Parameter:
        if name not in self.parameters:
            raise unknown(f"parameter of {self.name}", name, self.parameters)
        declared = self.parameters[name]
        return declared if isinstance(declared, Parameter) else Parameter(declared)

    def with_parameters(self, **values: Any) -> "CompiledEnv":
        """A copy with other defaults for some parameters. It needs no new compilation."""
        parameters = dict(self.parameters)
        for name, value in values.items():
            parameter = self.parameter(name)
            number = parameter.number(name, value)
            parameters[name] = dataclasses.replace(parameter, default=value if parameter.choices else number)
        return dataclasses.replace(self, parameters=parameters)

    def blank(self, count: int) -> np.ndarray:
        """`count` records as `reset` finds them."""
        records = np.zeros(count, self.dtype)
        records["_fresh"] = records["_playing"] = records["alive"] = 1
        records["success"] = np.nan
        for key, column in self.seat.columns(1).items():
            records[self.fields[key]] = column[0]
        for name in self.parameters:
            parameter = self.parameter(name)
            records[name] = parameter.number(name, parameter.default)
        return records

    def picture(self, record: np.void) -> np.ndarray:
        if self.render is None:
            raise UsageError(f"{self.name} cannot be drawn. Give its CompiledEnv a `render` function.")
        return self.render(_fields_of(record))

    def cells(self, record: np.void) -> np.ndarray | None:
        return None if self.grid is None else self.grid.cells(_fields_of(record))

    def describe(self, record: np.void) -> str:
        if self.text is None:
            raise UsageError(f"{self.name} cannot be shown as text: its CompiledEnv has no `text` function.")
        return self.text(_fields_of(record))


def _field_name(leaf: Leaf) -> str:
    under_a_key = leaf.path and isinstance(leaf.path[0], str)
    return "_".join(map(str, leaf.path if under_a_key else ("observation", *leaf.path)))


def _variable_type(name: str, kind: Any) -> np.dtype[Any]:
    advice = (
        f"The variable {name!r} is declared as {kind!r}. Give a type or a type and shape: float, (np.int8, (6, 7))."
    )
    try:
        dtype = np.dtype(kind)
    except (TypeError, ValueError) as error:
        raise UsageError(advice) from error
    if dtype.base.kind not in "biuf":
        raise UsageError(advice)
    # Numba's records cannot hold an array of bools.
    return np.dtype((np.uint8, dtype.shape)) if dtype.base.kind == "b" and dtype.shape else dtype


def _fields_of(record: np.void) -> SimpleNamespace:
    """A copy, so that drawing a world cannot change it."""
    return SimpleNamespace(**{name: record[name].copy() for name in record.dtype.names or ()})
