"""Inference by hand: raw observations in, the environment's actions out, and the recurrent state in between."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rollick.engine import Engine, Noise, Program
from rollick.engine.devices import on_device
from rollick.errors import UsageError
from rollick.experience.columns import COMMAND
from rollick.policies.commands import DIVERGED
from rollick.policies.decision import Batch, Decision
from rollick.policies.scans import any_empty_choice, first_not_finite, first_stray_category
from rollick.seeds import derive
from rollick.spaces import MASK, ActionLayout, Columns, Leaf, Reader, Seat


def check(leaf: Leaf, column: np.ndarray) -> None:
    """Refuse NaN, infinity and categories that the leaf does not have."""
    values = column.ravel()
    if leaf.kind != "box":
        index = first_stray_category(values, leaf.low.ravel(), leaf.high.ravel())
    else:
        index = first_not_finite(values) if values.itemsize > 1 else -1
    if index >= 0:
        place = "".join(f"[{each}]" for each in np.unravel_index(index, column.shape))
        need = "a finite number" if leaf.kind == "box" else f"a value of {leaf.space}"
        raise UsageError(f"{leaf.name}{place} is {values[index]:g}. The policy needs {need}.")


class _Shortcut:
    """Acts on one array of numbers. Reading and unpacking in general take several times as long as a small network."""

    def __init__(self, program: Program, layout: ActionLayout) -> None:
        (rows,) = program.inputs.values()
        self.observation, self.values = rows[0, ...], rows.reshape(-1)
        self.shape = self.observation.shape
        self.run = program.run
        self.command = program.outputs[COMMAND][0]
        self.unpack: Callable[[np.ndarray], Any] = layout.unpack
        space = layout.space
        self.category = np.dtype(space.dtype).type if isinstance(space, spaces.Discrete) else None
        if isinstance(space, spaces.Box) and space.dtype == np.float32 and space.shape == self.command.shape:
            self.unpack = np.ndarray.copy

    def takes(self, observation: Any) -> bool:
        """Hand the observation to the program, unless it needs a closer look."""
        if type(observation) is not np.ndarray or observation.shape != self.shape or observation.dtype.kind != "f":
            return False
        self.observation[...] = observation
        return first_not_finite(self.values) < 0

    def act(self) -> Any:
        self.run()
        if first_not_finite(self.command) >= 0:
            raise UsageError(DIVERGED)
        return self.unpack(self.command) if self.category is None else self.category(self.command.item())


@dataclass(eq=False)
class Inference:
    """The state of one episode, or of one per row of a batch, and the programs that act on it.

    `decide` is the policy's, and draws from `noise`. `carried_sizes` are those of what it carries between decisions.
    """

    seat: Seat
    decide: Callable[[Batch, bool], Decision]
    noise: Noise
    device: torch.device
    actor_keys: Sequence[str]
    critic_keys: Sequence[str]
    carried_sizes: Mapping[str, int]
    needs_mask: bool

    def __post_init__(self) -> None:
        seat = self.seat
        self.reader = Reader(seat)
        self.leaves = [leaf for leaf in seat.observation.leaves if leaf.key in self.actor_keys]
        self.ends = seat.action.ends
        self.carried: Columns = {}
        self.stand_ins: dict[str, Any] = {}
        if self.critic_keys:
            blank = seat.raw.unpack({key: column[0] for key, column in seat.raw.columns(1).items()})
            self.stand_ins = {key: blank[key] for key in self.critic_keys}
        self.engine = Engine().on(self.device)
        self.programs: dict[tuple[int, bool, bool], Program] = {}
        self.shortcuts: dict[bool, _Shortcut] = {}
        floats = isinstance(seat.observation.space, spaces.Box) and self.leaves[0].stored.kind == "f"
        self.plain = floats and seat.preprocessing is None and not self.carried_sizes

    def reset(self, seed: int | None) -> None:
        self.reader.reset()
        self.carried = {}
        self.engine.check()
        if seed is not None:
            self.noise.reseed(derive(seed, "act"))

    def act(self, observation: Any, mask: Any, explore: bool) -> Any:
        shortcut = self.shortcuts.get(explore)
        if shortcut is not None and mask is None and shortcut.takes(observation):
            return shortcut.act()
        columns, leading = self.read(observation, mask, advance=True)
        rows = math.prod(leading)
        # Programs come in sizes that are powers of two, so that batches of any size need only a few.
        kind = (1 << (rows - 1).bit_length(), MASK in columns, explore)
        program = self.programs.get(kind)
        if program is None:
            program = self.programs[kind] = self._record(columns, kind[0], explore)
            if self.plain and kind[:2] == (1, False):
                self.shortcuts[explore] = _Shortcut(program, self.seat.action)
        for key, target in program.inputs.items():
            target[:rows] = columns[key]
        program.run()
        outputs = program.outputs
        command = outputs[COMMAND]
        command = command[:rows].reshape(*leading, -1) if leading else command[0]
        if first_not_finite(command.ravel()) >= 0:
            raise UsageError(DIVERGED)
        for name in self.carried_sizes:
            self.carried[name] = outputs[name][:rows].copy()
        return self.seat.action.unpack(command)

    def read(
        self, observation: Any, mask: Any, *, advance: bool, whole: bool = False
    ) -> tuple[Columns, tuple[int, ...]]:
        """Checked rows of what the actor sees, or of the `whole` observation, and its leading axes: () for just one."""
        if self.stand_ins and not whole and isinstance(observation, Mapping):
            observation = {**self.stand_ins, **observation}
        given = self.reader.read(observation, mask, advance=advance)
        first = given[self.leaves[0].key]
        leading = first.shape[: first.ndim - len(self.leaves[0].shape)]
        if not first.size:
            raise UsageError("The batch of observations is empty. Give at least one.")
        leaves = self.seat.observation.leaves if whole else self.leaves
        columns = {leaf.key: as_rows(leaf, given[leaf.key], leading) for leaf in leaves}
        rows = math.prod(leading)
        if MASK in given:
            columns[MASK] = self._mask(given[MASK], rows, may_be_final=whole)
        elif advance and self.needs_mask:
            raise UsageError(
                "This policy was trained and scored with a mask of legal actions, and has not learned to avoid the "
                'others. Pass the mask, as in act(observation, info["action_mask"]), or ones to allow every action.'
            )
        for name, size in self.carried_sizes.items():
            columns[name] = self.carried[name] if name in self.carried else np.zeros((rows, size), np.float32)
            if len(columns[name]) != rows:
                raise UsageError(
                    f"The policy remembers {len(columns[name])} episodes, but was given {rows} observations. "
                    "Call reset() first."
                )
        return columns, leading

    def tensors(self, columns: Columns) -> Batch:
        return {key: on_device(torch.as_tensor(column), self.device) for key, column in columns.items()}

    def _mask(self, mask: np.ndarray, rows: int, may_be_final: bool) -> np.ndarray:
        mask = mask.reshape(-1, mask.shape[-1])
        if len(mask) not in (1, rows):
            raise UsageError(f"There are {len(mask)} masks for {rows} observations. Give one for each, or one for all.")
        if may_be_final:  # a final observation has a value, but no legal action
            mask = mask | ~mask.any(1, keepdims=True)
        elif any_empty_choice(mask, self.ends):
            raise UsageError("The mask allows no action. Ask for one only while the episode goes on.")
        return mask if len(mask) == rows else mask.repeat(rows, 0)

    def _record(self, columns: Columns, rows: int, explore: bool) -> Program:
        decide, carried = self.decide, list(self.carried_sizes)

        def act(batch: Batch) -> dict[str, Tensor]:
            decision = decide(batch, explore)
            return {COMMAND: decision.command} | {name: getattr(decision, name) for name in carried}

        return self.engine.record(act, {key: column[:1].repeat(rows, 0) for key, column in columns.items()})


def as_rows(leaf: Leaf, column: np.ndarray, leading: tuple[int, ...]) -> np.ndarray:
    """A leaf's checked values as [N, *leaf.shape]."""
    shape = leaf.shape
    if column.shape != leading + shape:
        raise UsageError(f"{leaf.name} has shape {column.shape}, but {leading + shape} is needed.")
    check(leaf, column)
    return column.reshape(-1, *shape)
