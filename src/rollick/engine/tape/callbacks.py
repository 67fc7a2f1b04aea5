"""Steps that torch carries out. Nothing is copied: torch reads the tape's memory, and the tape its results."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rollick.engine.memory import Buffer, Kind, View, leaves, same_layout, views_in
from rollick.engine.recording.trace import Node
from rollick.engine.tape.steps import Step


class Callback(Step):
    is_flexible = False

    def __init__(self, node: Node) -> None:
        given = views_in([node.args, *node.options.values()])
        old = {view.buffer for view in given}
        self.node = node
        #: Each result that has memory of its own, by its place among the results.
        self.returned = {place: view for place, view in enumerate(node.results) if view and view.buffer not in old}
        for view in self.returned.values():
            view.buffer.kind = Kind.RETURNED
        super().__init__(node.name.partition(".")[0], [*self.returned.values(), *node.written, *given])
        self.writes = len(self.returned) + len(node.written)
        self.has_effect = node.has_effect


class Returned:
    """The tensors that torch has returned in this run, and the words of the table that point into each."""

    def __init__(self, table: np.ndarray, pointers: dict[Buffer, list[int]]) -> None:
        self.tensors: dict[Buffer, Tensor] = {}
        self._table = table
        self._pointers = {buffer: (np.array(words), table[words]) for buffer, words in pointers.items()}

    def hold(self, view: View, layout: tuple[int, ...], tensor: Tensor) -> None:
        if tensor.stride() != layout or tensor.shape != view.shape or view.offset or tensor.storage_offset():
            found = View.of(tensor, view.buffer)
            if found.shape != view.shape:
                raise RuntimeError(f"An operation gave shape {found.shape}, but {view.shape} when it was recorded.")
            if found.offset != view.offset or not same_layout(found, view):
                tensor = view.tensor(torch.UntypedStorage(view.buffer.size)).copy_(tensor)
        self.tensors[view.buffer] = tensor
        if view.buffer in self._pointers:
            words, offsets = self._pointers[view.buffer]
            self._table[words] = offsets + (tensor.data_ptr() - view.offset)

    def fetch(self, view: View, layout: tuple[int, ...]) -> Tensor:
        tensor = self.tensors[view.buffer]
        if tensor.dtype != view.dtype:
            return view.tensor(tensor.untyped_storage())
        return tensor.as_strided(view.shape, layout, view.offset // view.dtype.itemsize)


def _layout(view: View) -> tuple[int, ...]:
    return tuple(stride // view.dtype.itemsize for stride in view.strides)


def performer(
    step: Callback, placed: Callable[[View], Tensor], returned: Returned, spent: list[Buffer]
) -> Callable[[], None]:
    """A function that carries out the step, and then frees the `spent` tensors, as torch would have by then."""
    operands = iter(step.operands[step.writes :])

    def prepared(value: Any) -> Any:
        """The argument, or a function that gives it."""
        if isinstance(value, View):
            view = next(operands)
            is_late = view.buffer.kind is Kind.RETURNED
            return functools.partial(returned.fetch, view, _layout(view)) if is_late else placed(view)
        if type(value) in (list, tuple):
            items = [prepared(each) for each in value]
            return functools.partial(_resolved, items) if functools.partial in map(type, items) else items
        return value

    operation, names = step.node.operation, list(step.node.options)
    args, options = [prepared(each) for each in step.node.args], [prepared(each) for each in step.node.options.values()]
    kept = [(place, view, _layout(view)) for place, view in step.returned.items()]

    def perform() -> None:
        result = operation(*_resolved(args), **dict(zip(names, _resolved(options), strict=True)))
        results = leaves(result)
        for place, view, layout in kept:
            returned.hold(view, layout, results[place])
        for buffer in spent:
            del returned.tensors[buffer]

    return perform


def _resolved(values: list[Any]) -> list[Any]:
    return [value() if type(value) is functools.partial else value for value in values]
