"""Cuts large steps that treat each element alone into parts for threads. Products are cut up as they are planned."""

from rollick.engine.memory import View, shared_axes
from rollick.engine.tape.steps import Fixed, Map, Parallel, Step
from rollick.engine.threads import team

# The fewest elements of a part, which take some tens of microseconds
_OF_A_MAP, _OF_AN_OPTIMISER = 1 << 16, 1 << 14
_OPTIMISERS = ("adam", "rmsprop")  # whose first four operands are runs of floats
# Parts have whole multiples of so many elements or rows, so that the same instructions compute each as without them.
_GRAIN, _ROWS = 64, 16


def split(step: Step) -> Step:
    """It touches the same memory, so it may take the step's place in a finished layout."""
    if (threads := team()) is None:
        return step
    most, size = 2 * threads.size, step.operands[0].size if step.operands else 0
    parts: list[Step] = []
    if isinstance(step, Map) and size >= 2 * _OF_A_MAP:
        shape, strides = zip(*shared_axes(step.operands), strict=True)
        views = [view.strided(shape, own) for view, own in zip(step.operands, zip(*strides, strict=True), strict=True)]
        axis = next((axis for axis, length in enumerate(shape) if length >= 2 * _ROWS), 0)
        grain = _GRAIN if axis == len(shape) - 1 else _ROWS
        for start, length in _ranges(shape[axis], min(most, size // _OF_A_MAP), grain):
            parts.append(Map(step.name, [view.narrowed(axis, start, length) for view in views]))
    elif step.name in _OPTIMISERS and size >= 2 * _OF_AN_OPTIMISER:
        for start, length in _ranges(size, min(most, size // _OF_AN_OPTIMISER), _GRAIN):
            runs: list[View] = [view.strided([length], [4], 4 * start) for view in step.operands[:4]]
            parts.append(Fixed(step.name, [*runs, *step.operands[4:]], length, writes=step.writes))
    return Parallel([[part] for part in parts], threads.crew) if len(parts) > 1 else step


def _ranges(total: int, count: int, grain: int) -> list[tuple[int, int]]:
    """The starts and lengths of up to `count` parts, each at least a grain long."""
    grains = total // grain
    starts = sorted({grains * part // count * grain for part in range(count)})
    return [(start, end - start) for start, end in zip(starts, [*starts[1:], total], strict=True)]
