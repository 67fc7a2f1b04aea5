"""Kernels that read or write a table at checked indices, over two axes.

A row is laid out as a pointwise kernel's, for the operands (table, values, indices). After it come the length of the
table's indexed axis and its stride. The `vector` form moves adjacent floats that share one index.
"""

import functools
import operator
from collections.abc import Iterator

from rollick.engine.kernels import BAD_INDEX
from rollick.engine.kernels.code import Code, Span, Value, Writer
from rollick.engine.kernels.cpu import cpu
from rollick.engine.kernels.elementary import maximum, minimum

_COMBINED = {"scatter_add": operator.add, "scatter_max": maximum, "scatter_min": minimum}
INDEXED_TYPES = {
    "gather": ("float32", "int64", "bool"),
    "scatter": ("float32", "int64", "bool"),
    **dict.fromkeys(_COMBINED, ("float32",)),
}


def _write(action: str, dtype: str, lanes: int, code: Code) -> None:
    bases = code.words(3)
    rows, columns = code.words(2)
    row_strides, strides = zip(*(code.words(2) for _ in bases), strict=True)
    length, step = code.words(2)

    def offset(address: Value) -> Value:
        index = code.load(address, "int64")
        with code.when((index < 0) | (index >= length)):
            code.leave(BAD_INDEX)
        return index * step

    def move(entry: Value, value: Value, span: Span) -> None:
        if action == "gather":
            code.store(value, code.load(entry, dtype, span), dtype, span)
        else:
            given = code.load(value, dtype, span)
            if action in _COMBINED:
                given = _COMBINED[action](code.load(entry, dtype, span), given)
            code.store(entry, given, dtype, span)

    for row in code.range(rows):
        starts = [base + row * stride for base, stride in zip(bases, row_strides, strict=True)]
        shared = offset(starts[2]) if lanes > 1 else None
        for span in code.sweep(columns, lanes):
            table, value, index = (start + span.start * stride for start, stride in zip(starts, strides, strict=True))
            move(table + (offset(index) if shared is None else shared), value, span)


def kernels() -> Iterator[tuple[str, Writer]]:
    for action, dtypes in INDEXED_TYPES.items():
        yield f"{action}.float32.vector", functools.partial(_write, action, "float32", cpu().lanes)
        for dtype in dtypes:
            yield f"{action}.{dtype}.scalar", functools.partial(_write, action, dtype, 1)
