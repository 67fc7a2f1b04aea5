"""Gives constants and scratch buffers their places in one block of memory."""

from collections import defaultdict

from rollick.engine.kernels.cpu import cpu
from rollick.engine.memory import Buffer, Kind, same_layout, shared_axes
from rollick.engine.tape.steps import Map, Step

LINE = 64  # bytes in a cache line


def last_uses(steps: list[Step]) -> dict[Buffer, int]:
    return {view.buffer: place for place, step in enumerate(steps) for view in step.operands}


def _rounded(size: int, unit: int = LINE) -> int:
    return -(-size // unit) * unit


def layout(steps: list[Step]) -> tuple[dict[Buffer, int], int]:
    """Each buffer's offset, and the size of the block. The memory that was freed last is reused first: it is cached."""
    last = last_uses(steps)
    offsets: dict[Buffer, int] = {}
    end = 0
    for buffer in sorted((each for each in last if each.kind is Kind.CONSTANT), key=lambda each: each.size):
        offsets[buffer] = _rounded(end, 8 if buffer.size < LINE else LINE)
        end = offsets[buffer] + buffer.size
    end = _rounded(end)
    free: defaultdict[int, list[int]] = defaultdict(list)
    for place, step in enumerate(steps):
        scratch = dict.fromkeys(view.buffer for view in step.operands if view.buffer.kind is Kind.SCRATCH)
        dying = [buffer for buffer in scratch if last[buffer] == place]
        for buffer in (buffer for buffer in scratch if buffer not in offsets):
            size = _rounded(buffer.size)
            donor = next((each for each in dying if each in offsets and _can_overwrite(step, each)), None)
            if donor is not None:
                dying.remove(donor)
                offsets[buffer] = offsets[donor]
            elif free[size]:
                offsets[buffer] = free[size].pop()
            else:
                offsets[buffer], end = end, end + size
        for buffer in dying:
            free[_rounded(buffer.size)].append(offsets[buffer])
    return offsets, end


def _has_whole_rows(step: Step) -> bool:
    """If not, each row's first load would have to wait for the masked store that ends the row before."""
    axes = shared_axes(step.operands)
    return len(axes) < 2 or axes[-1][0] % cpu().lanes == 0


def _can_overwrite(step: Step, buffer: Buffer) -> bool:
    """Whether the step can write its result over an input: each element is read before it is written."""
    out = step.operands[0]
    return (
        isinstance(step, Map)
        and buffer.size == out.buffer.size
        and _has_whole_rows(step)
        and all(
            (view.offset, view.dtype) == (out.offset, out.dtype) and same_layout(view, out)
            for view in step.operands
            if view.buffer is buffer
        )
    )
