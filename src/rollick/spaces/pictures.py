"""Which leaves are pictures, and how their axes lie.

A layout is a string with a letter for each axis: H and W for the two sides, C for channels and S for a stack of frames.
"""

from collections.abc import Collection, Iterable, Mapping

from rollick.errors import UsageError
from rollick.spaces.layout import Leaf, Packed

LAYOUTS = ("HW", "HWC", "CHW", "SHW", "SHWC", "SCHW")
FLAT = "FLAT"  # overrides the guess for a table of numbers that only has a picture's shape

FEW_CODES = 16  # a grid with at most this many whole values is read as a channel for each

_SMALLEST_SIDE = 3


def find_pictures(
    leaves: Iterable[Leaf], stacked: Collection[str] = (), overrides: Mapping[str, str] | None = None
) -> dict[str, str]:
    """The layout of every leaf that is a picture or a board, by its key."""
    pictures = {}
    for leaf in leaves:
        if isinstance(leaf.space, Packed):
            continue
        if overrides and leaf.key in overrides:
            layout = _checked(leaf, overrides[leaf.key].upper())
        elif leaf.kind != "box":
            layout = None
        elif leaf.key in stacked or len(leaf.shape) == 4:
            frame = _guess_frame(leaf.shape[1:])
            layout = frame and "S" + frame
        else:
            layout = _guess_frame(leaf.shape)
        if layout:
            pictures[leaf.key] = layout
    return pictures


def channel_move(axes: str, shape: tuple[int, ...], given: tuple[int, ...]) -> tuple[int, int] | None:
    """From which axis to which the channels must move, where `given` has them at the other end than `shape`."""
    if axes not in ("HWC", "CHW") or given[-3:] == shape:
        return None
    turned, move = ((shape[2], *shape[:2]), (-3, -1)) if axes == "HWC" else ((*shape[1:], shape[0]), (-1, -3))
    return move if given[-3:] == turned else None


def _guess_frame(shape: tuple[int, ...]) -> str | None:
    if len(shape) == 2:
        return "HW" if min(shape) >= _SMALLEST_SIDE else None
    if len(shape) != 3:
        return None
    first, middle, last = shape
    sides = {"HWC": min(first, middle), "CHW": min(middle, last)}
    possible = [layout for layout, side in sides.items() if side >= _SMALLEST_SIDE]
    if len(possible) < 2:
        return possible[0] if possible else None
    # A square is a better sign than size: chess is (8, 8, 111).
    if middle in (first, last):
        return "HWC" if first == middle else "CHW"
    return "CHW" if first < last else "HWC"


def _checked(leaf: Leaf, layout: str) -> str | None:
    if layout == FLAT:
        return None
    fitting = [known for known in LAYOUTS if len(known) == len(leaf.shape)]
    if layout not in fitting:
        raise UsageError(
            f"picture_layout={layout} does not fit {leaf.name}, whose shape is {leaf.shape}. "
            f"Choose from: {', '.join([*fitting, 'flat'])}."
        )
    return layout
