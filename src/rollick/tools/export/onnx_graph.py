"""A policy as an ONNX graph, from the environment's own observation to its own action."""

import copy
import json
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rollick.engine import Noise
from rollick.errors import RollickError
from rollick.policies import DRIFT, MEMORY, Policy
from rollick.spaces import MASK, Leaf, Preprocessing, Seat
from rollick.spaces.layout import MASK_KEY
from rollick.spaces.preprocessing import area_weights, grey

NEXT_MEMORY = "next_memory"
#: Fixed, so that a newer PyTorch does not write files that a deployed runtime cannot read.
OPSET = 20
_EXAMPLE_ROWS = 3  # the exporter would take a batch of 1 for a constant


def mask_size(seat: Seat) -> int:
    """The entries of a mask as the environment gives it, even if only some of its actions are allowed."""
    own = sum(int(leaf.categories.sum()) for leaf in seat.action.commands.leaves if leaf.kind != "box")
    return (own or seat.action.mask_size) if seat.masked else 0


class _RuntimeNoise(Noise):
    """Draws that become the runtime's own random operators."""

    def normal(self, shape: Sequence[int]) -> Tensor:
        return torch.randn(shape)

    def uniform(self, shape: Sequence[int]) -> Tensor:
        return torch.rand(shape).clamp(1e-7, 1 - 1e-7)


class Graph(nn.Module):
    """Named tensors in, and the action's leaves out. It is the best action, or the draw of a mixed policy.

    `memory` holds all that an episode carries, and is zeros at its start: the networks' own; for a frame stack a 1
    once the episode has begun, and the earlier frames; for `frame_skip` the steps left to hold a command, that command
    and, in Atari, the last screen. A double takes two floats, whose sum it is.
    """

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy, seat = copy.deepcopy(policy).cpu().requires_grad_(False), policy.seat
        self.policy.noise = _RuntimeNoise(0)
        # The exporter writes the names of modules into Python code, and these ones hold the user's keys.
        inputs = self.policy.inputs
        inputs._modules = {f"input_{index}": module for index, module in enumerate(inputs.children())}
        self.steps, self.hold, self.pooled = seat.preprocessing, seat.hold or 1, seat.pooled
        pairs = zip(seat.raw.leaves, seat.observation.leaves, strict=True)
        self.leaves = [(raw, leaf) for raw, leaf in pairs if leaf.key in policy.inputs.actor_keys]
        self.depth = 1 if self.steps is None else self.steps.frame_stack
        sizes = [(leaf.size - leaf.size // self.depth) * (1 + leaf.is_wide) for _, leaf in self.leaves]
        frames = [1, *sizes] if self.depth > 1 else []
        self.decision_sizes = [policy.memory_size, *frames]
        held = [1, seat.action.command_width, self.pooled * self.leaves[0][0].size] if self.hold > 1 else []
        self.memory_sizes = [sum(self.decision_sizes), *held]
        #: The shape of one row, and the type, of each input.
        self.signature: dict[str, tuple[tuple[int, ...], Any]] = {
            raw.key: (raw.shape, raw.dtype) for raw, _ in self.leaves
        }
        if seat.masked and not seat.only_picks:
            space = seat.observation.space
            declared = space.get(MASK_KEY) if isinstance(space, spaces.Dict) else None
            self.signature[MASK] = ((mask_size(seat),), np.dtype(getattr(declared, "dtype", None) or np.int8))
        if sum(self.memory_sizes):
            self.signature[MEMORY] = ((sum(self.memory_sizes),), np.dtype(np.float32))
        self.outputs = [leaf.key for leaf in seat.action.commands.leaves] + [NEXT_MEMORY] * (MEMORY in self.signature)
        self.needs = None
        if seat.masked and (seat.action.table is not None or seat.declared):
            # [the environment's entries, the policy's]: which of the former each of the latter cannot do without.
            self.needs = torch.tensor(1 - seat.read_mask(1 - np.eye(mask_size(seat))), dtype=torch.float32)
        self.frames = nn.ModuleList(_Frame(raw, self.steps) for raw, _ in self.leaves)
        self.actions = nn.ModuleList(_Action(leaf) for leaf in seat.action.commands.leaves)
        self.eval()

    def forward(self, values: list[Tensor]) -> list[Tensor]:
        given = dict(zip(self.signature, values, strict=True))
        command, remembered = self._hold(given) if self.hold > 1 else self._decide(given)
        commands = command.split([leaf.size for leaf in self.policy.seat.action.commands.leaves], 1)
        outputs = [action(command) for action, command in zip(self.actions, commands, strict=True)]
        return [*outputs, torch.cat(remembered, 1)] if remembered else outputs

    def _hold(self, given: dict[str, Tensor]) -> tuple[Tensor, list[Tensor]]:
        """`Holding.act`. Each row counts for itself, so the episodes of a batch may begin at different steps."""
        memory, left, held, before = given[MEMORY].split(self.memory_sizes, 1)
        screens, due = [], left == 0
        if self.pooled:
            key = self.leaves[0][0].key
            screens = [given[key].float().flatten(1)]
            given = given | {key: screens[0].maximum(before).reshape(given[key].shape)}
        command, remembered = self._decide(given | {MEMORY: memory})
        command = torch.where(due, command, held)
        remembered = [torch.where(due, torch.cat(remembered, 1), memory)] if remembered else []
        return command, [*remembered, torch.where(due, self.hold, left) - 1, command, *screens]

    def _decide(self, given: dict[str, Tensor]) -> tuple[Tensor, list[Tensor]]:
        """The command, and the parts of the next memory."""
        memories = given[MEMORY].split(self.decision_sizes, 1) if sum(self.decision_sizes) else list[Tensor]()
        batch, carried = {}, []
        for index, (raw, leaf) in enumerate(self.leaves):
            column = self.frames[index](given[raw.key])
            if self.depth > 1:
                latest = column.reshape(column.shape[0], -1)
                kept = _joined(memories[2 + index]) if leaf.is_wide else memories[2 + index]
                earlier = torch.where(memories[1] > 0, kept, latest.repeat(1, self.depth - 1))
                stack = torch.cat([earlier, latest], 1)
                kept = stack[:, leaf.size // self.depth :]
                carried.append(_halved(kept) if leaf.is_wide else kept)
                column = stack.reshape(-1, *leaf.shape)
            batch[leaf.key] = column.to(_torch_type(leaf.stored))
        if MASK in given:
            illegal = given[MASK].float() == 0
            batch[MASK] = (~illegal if self.needs is None else illegal.float() @ self.needs == 0).to(torch.uint8)
        for key, entries in self.policy.seat.picked:
            after = self.policy.seat.action.mask_size - entries.stop
            present = nn.functional.pad(batch[key][..., 0].float(), (entries.start, after), value=1.0)
            batch[MASK] = (present * batch[MASK] if MASK in batch else present).to(torch.uint8)
        if self.policy.memory_size:
            batch[MEMORY] = memories[0]
        if self.policy.drift_size:
            batch[DRIFT] = torch.zeros(batch[self.leaves[0][1].key].shape[0], self.policy.drift_size)
        decision = self.policy.decide(batch, explore=self.policy.is_mixed)
        remembered = [] if decision.memory is None else [decision.memory]
        return decision.command, remembered + ([torch.ones_like(memories[1]), *carried] if carried else [])


def _halved(doubles: Tensor) -> Tensor:
    return torch.cat([doubles.float(), (doubles - doubles.float().double()).float()], 1)


def _joined(floats: Tensor) -> Tensor:
    return floats.double().unflatten(1, (2, -1)).sum(1)


class _Frame(nn.Module):
    """`Preprocessing.frame` for a batch, in floats."""

    def __init__(self, raw: Leaf, steps: Preprocessing | None) -> None:
        super().__init__()
        self.axes = axes = steps.raw_pictures.get(raw.key, "") if steps else ""
        self.whole = raw.dtype.kind != "f"
        self.dtype = torch.float64 if raw.is_wide else torch.float32
        self.window: Any = ...
        self.luma: Tensor | None = None
        self.scales: dict[str, Tensor] = {}
        if steps is None or not axes:
            return
        size = dict(zip(axes, raw.shape, strict=True))
        top, bottom, left, right = steps.crop or (0, size["H"], 0, size["W"])
        sides = {"H": slice(top, bottom), "W": slice(left, right)}
        self.window = (..., *(sides.get(axis, slice(None)) for axis in axes))
        if steps.grayscale and "C" in axes:
            self.luma = torch.tensor(grey(np.eye(size["C"], dtype=np.float32)), dtype=self.dtype).unsqueeze(1)
        for (axis, side), new in zip(sides.items(), steps.resize or (), strict=False):
            self.scales[axis] = torch.tensor(area_weights(side.stop - side.start, new).T.copy(), dtype=self.dtype)

    def forward(self, values: Tensor) -> Tensor:
        values, axes = values.to(self.dtype)[self.window], self.axes
        if self.luma is not None:
            values, axes = (values.movedim(axes.index("C") + 1, -1) @ self.luma).squeeze(-1), axes.replace("C", "")
        for axis, weights in self.scales.items():
            values = (values.movedim(axes.index(axis) + 1, -1) @ weights).movedim(-1, axes.index(axis) + 1)
        return values.round() if self.whole and axes else values


class _Action(nn.Module):
    """One leaf of `ActionLayout.unpack`."""

    def __init__(self, leaf: Leaf) -> None:
        super().__init__()
        self.shape, self.dtype = leaf.shape, _torch_type(leaf.dtype)
        # A float32 bound can lie just outside the float64 bound that it stands for.
        self.bounds = (torch.tensor(leaf.low), torch.tensor(leaf.high)) if leaf.dtype == np.float64 else None

    def forward(self, command: Tensor) -> Tensor:
        values = command.reshape(-1, *self.shape)
        values = (values if self.dtype.is_floating_point else values.round()).to(self.dtype)
        return values if self.bounds is None else values.maximum(self.bounds[0]).minimum(self.bounds[1])


def _torch_type(dtype: np.dtype[Any]) -> torch.dtype:
    return torch.from_numpy(np.zeros(0, dtype)).dtype


def serialize(graph: Graph, notes: Mapping[str, Any]) -> bytes:
    """The bytes of one ONNX file, with `notes` as JSON in its metadata."""
    example = [torch.from_numpy(np.ones((_EXAMPLE_ROWS, *shape), dtype)) for shape, dtype in graph.signature.values()]
    rows = torch.export.Dim("batch")
    try:
        with _quiet(), torch.random.fork_rng(devices=[]):
            program = torch.onnx.export(
                graph,
                (example,),
                input_names=list(graph.signature),
                output_names=graph.outputs,
                dynamic_shapes=([{0: rows} for _ in example],),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise RollickError(
            f"PyTorch cannot turn this policy into ONNX: {reason}. Export its weights as .safetensors instead."
        ) from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    model.metadata_props.add(key="rollick", value=json.dumps(notes))
    return bytes(model.SerializeToString())


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns about its own internals, and about packages that are not in use."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
