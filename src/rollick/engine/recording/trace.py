"""What one run of a function did."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from rollick.engine.memory import Buffer, Kind, View


class Node(NamedTuple):
    """An operation, with views in place of its tensors."""

    name: str
    operation: Any
    args: tuple[Any, ...]
    options: dict[str, Any]
    results: list[View | None]
    written: list[View]
    #: Whether it matters even if nothing reads its results.
    has_effect: bool = False
    #: Whether float32 views stand here for torch's bfloat16 ones.
    was_bfloat16: bool = False


class Trace:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.outputs: dict[str, View] = {}
        #: The tensors from outside, by identity.
        self.tensors: dict[int, Tensor] = {}
        #: The first reason why a tape of this run could be wrong.
        self.refusal: str | None = None
        #: Any device besides the CPU that its tensors were on.
        self.device: torch.device | None = None
        #: Whether it made a tensor from Python's or NumPy's numbers, which on a GPU is a copy from the host.
        self.makes_tensors = False

    def refuse(self, reason: str) -> None:
        self.refusal = self.refusal or reason

    def difference(self, other: "Trace") -> str | None:
        """The first operation at which two runs part."""
        pairs: dict[Buffer, Buffer] = {}
        for mine, theirs in zip(self.nodes, other.nodes, strict=False):
            if not _same(mine, theirs, pairs):
                return mine.name
        same_end = len(self.nodes) == len(other.nodes) and _same(self.outputs, other.outputs, pairs)
        return None if same_end else "the end"


def _same(a: Any, b: Any, pairs: dict[Buffer, Buffer]) -> bool:
    if type(a) is not type(b):
        return False
    if isinstance(a, View):
        if a.buffer not in pairs and _alike(a.buffer, b.buffer):
            pairs[a.buffer] = b.buffer
        return pairs.get(a.buffer) is b.buffer and a[1:] == b[1:]
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(x is y or _same(x, y, pairs) for x, y in zip(a, b, strict=True))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_same(value, b[key], pairs) for key, value in a.items())
    if isinstance(a, torch.Generator):
        return torch.equal(a.get_state(), b.get_state())
    return bool(a == b or (a != a and b != b))


def _alike(a: Buffer, b: Buffer) -> bool:
    if a.size != b.size or (a.storage is None) != (b.storage is None):
        return False
    if a.storage is None or a.storage.data_ptr() == b.storage.data_ptr():
        return True
    # A tensor over a NumPy array that the function makes anew in each call is a constant in all but name.
    if a.kind is Kind.OUTSIDE and a.rewritten:
        return False
    return torch.equal(*(torch.empty(0, dtype=torch.uint8).set_(each.storage) for each in (a, b)))
