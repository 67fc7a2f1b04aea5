"""Lists the operations that reach torch's dispatcher."""

import sys
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from rollick.engine.memory import Buffer, Kind, View, leaves, views_in
from rollick.engine.primitives import Primitive
from rollick.engine.recording.journal import Journal
from rollick.engine.recording.private import DispatchMode, Schema, schema_of
from rollick.engine.recording.trace import Node, Trace

#: Runs an operation on its arguments and options.
Runner = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]

_UNINITIALISED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_SHAPE_ONLY = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full", "is_same_size"}
_SHAPE_ONLY |= _UNINITIALISED
READS_A_VALUE = "it reads a tensor's value in Python ({}), and a tape would repeat that value for good"


def run_plainly(operation: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return operation(*args, **options)


class Tracer(DispatchMode):
    """The function runs for real and to its end, refused or not. `journal` is told of all that it overwrites."""

    def __init__(self, journal: Journal, runner: Runner = run_plainly) -> None:
        super().__init__()
        self.trace = Trace()
        self.paused = False
        self.outside: list[Buffer] = []
        self._journal = journal
        self._runner = runner
        self._buffers: weakref.WeakKeyDictionary[Any, Buffer] = weakref.WeakKeyDictionary()

    def __torch_dispatch__(self, operation: Any, _: Any, args: tuple[Any, ...] = (), options: Any = None) -> Any:
        options = options or {}
        if self.paused:
            return operation(*args, **options)
        return _untraced(self._record, operation, args, options)

    def observe(self, primitive: Primitive, arguments: dict[str, Any]) -> Any:
        """Record a primitive as one node, and none of the operations within it."""
        self.paused = True
        try:
            return _untraced(self._record_primitive, primitive, arguments)
        finally:
            self.paused = False

    def _record(self, operation: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        schema = schema_of(operation)
        if schema.family == "_efficientzerotensor":  # zeros with no memory, as in the second derivative of abs
            return self._record(torch.ops.aten.zeros.default, args, options)
        if schema.is_view:
            self._note_view(schema, args[0])
            return operation(*args, **options)
        named = dict(zip(schema.arguments, args, strict=False)) | options
        if named.get("generator") is not None:
            self._journal.keep_generator(named["generator"])
        writes = schema.written and named.get("training") is not False
        written = _tensors([named.get(name) for name in schema.written]) if writes else []
        is_constant = not schema.is_random and (
            schema.family in _SHAPE_ONLY or all(map(self.is_constant, _tensors([*named.values()])))
        )
        for tensor in written:
            self._before_write(tensor, is_constant)
        viewed, viewed_options = self._viewed(args), {key: self._viewed(value) for key, value in options.items()}
        targets = self._viewed(written)
        result = self._runner(operation, args, options)
        if schema.family in _UNINITIALISED:
            result.zero_()
        results, is_new = self._results(result, is_constant)
        if written and targets != self._viewed(written):
            self.trace.refuse(f"{schema.family} changes a tensor's size or memory")
        if not is_constant:
            self._check(schema, viewed, result)
            if is_new or targets or result is None:
                has_effect = schema.is_random or not (is_new or targets)
                node = Node(schema.name, operation, viewed, viewed_options, results, views_in(targets), has_effect)
                self.trace.nodes.append(node)
        return result

    def _record_primitive(self, primitive: Primitive, arguments: dict[str, Any]) -> Any:
        written = _tensors([arguments[name] for name in primitive.writes])
        for tensor in written:
            self._before_write(tensor, False)
        options = {key: self._viewed(value) for key, value in arguments.items()}
        result = primitive.function(**arguments)
        results, targets = self._results(result, False)[0], views_in(self._viewed(written))
        self.trace.nodes.append(Node(f"rollick.{primitive.name}", None, (), options, results, targets, True))
        return result

    def is_constant(self, tensor: Tensor) -> bool:
        buffer = self._buffers.get(tensor.untyped_storage()) if _is_ordinary(tensor) else None
        return buffer is not None and buffer.kind is Kind.CONSTANT

    def view(self, tensor: Tensor) -> View | None:
        if not _is_ordinary(tensor):
            self.trace.refuse("it uses a tensor that is sparse, complex or of a subclass")
            return None
        storage = tensor.untyped_storage()
        buffer = self._buffers.get(storage)
        if buffer is None:
            buffer = self._register(storage, Kind.OUTSIDE)
            self.outside.append(buffer)
            # A view made in this run would keep its autograd nodes alive, and with them their CUDA stream.
            if tensor.grad_fn is None:
                self.trace.tensors[id(tensor)] = tensor
        elif isinstance(tensor, nn.Parameter):
            self.trace.tensors[id(tensor)] = tensor
        if not tensor.is_cpu:
            self.trace.device = tensor.device
        return View.of(tensor, buffer)

    def _viewed(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self.view(value)
        return type(value)(map(self._viewed, value)) if type(value) in (list, tuple) else value

    def _register(self, storage: Any, kind: Kind) -> Buffer:
        buffer = self._buffers[storage] = Buffer(storage.nbytes(), kind, None if kind is Kind.SCRATCH else storage)
        return buffer

    def _note_view(self, schema: Schema, tensor: Tensor) -> None:
        if schema.family == "lift_fresh":
            self.trace.makes_tensors = True
            # `torch.tensor` owns its memory. A tensor over a NumPy array does not, and is read live.
            if tensor.untyped_storage().resizable() and tensor.untyped_storage() not in self._buffers:
                self._register(tensor.untyped_storage(), Kind.CONSTANT)
        elif isinstance(tensor, nn.Parameter):
            self.trace.tensors[id(tensor)] = tensor

    def _before_write(self, tensor: Tensor, stays_constant: bool) -> None:
        view = self.view(tensor)
        if view is None:
            return
        buffer, storage = view.buffer, tensor.untyped_storage()
        if buffer.kind is Kind.OUTSIDE:
            self._journal.keep(storage)
        elif buffer.kind is Kind.CONSTANT:
            # Earlier readers keep the constant. From here on, the tensor is a copy of it.
            buffer.storage = storage.clone()
            before = View.new([buffer.size // view.dtype.itemsize], view.dtype)._replace(buffer=buffer)
            buffer = self._register(storage, Kind.CONSTANT if stays_constant else Kind.SCRATCH)
            if stays_constant:
                return
            copy = before._replace(buffer=buffer)
            self.trace.nodes.append(Node("clone", torch.ops.aten.clone.default, (before,), {}, [copy], []))
        buffer.rewritten = True

    def _results(self, result: Any, is_constant: bool) -> tuple[list[View | None], bool]:
        """Their views, and whether any has memory of its own."""
        is_new = False
        for tensor in _tensors(result):
            if _is_ordinary(tensor) and tensor.untyped_storage() not in self._buffers:
                self._register(tensor.untyped_storage(), Kind.CONSTANT if is_constant else Kind.SCRATCH)
                is_new = True
        return [self.view(leaf) if isinstance(leaf, Tensor) else None for leaf in leaves(result)], is_new

    def _check(self, schema: Schema, args: tuple[Any, ...], result: Any) -> None:
        if isinstance(result, int | float):
            self.trace.refuse(READS_A_VALUE.format(schema.family.replace("_local_scalar_dense", "item")))
        if not schema.has_dynamic_shape:
            return
        selectors = views_in(args[1] if schema.family == "index" else args)
        if schema.family == "index":
            selectors = [view for view in selectors if view.dtype in (torch.bool, torch.uint8)]
        if any(view.buffer.kind is not Kind.CONSTANT for view in selectors):
            self.trace.refuse(f"the shape of {schema.family}'s result depends on the data; use torch.where instead")


def _untraced(function: Callable[..., Any], *args: Any) -> Any:
    """The tracer's own work is hidden from whoever watches the function's Python calls."""
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        return function(*args)
    finally:
        sys.settrace(tracer)


def _tensors(values: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(values) if isinstance(leaf, Tensor)]


def _is_ordinary(tensor: Tensor) -> bool:
    return type(tensor) in (Tensor, nn.Parameter) and tensor.layout is torch.strided and not tensor.is_complex()
