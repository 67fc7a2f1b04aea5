"""What all of Rollick's charts share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from rollick.errors import require

_STYLE: Any = {
    "text.parse_math": False,  # a $ in a user's name is a $
    "svg.hashsalt": "rollick",  # the same curves give the same file
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}


@contextmanager
def styled() -> Iterator[None]:
    """Inside, Matplotlib can be imported, and draws in our style."""
    matplotlib = require("matplotlib", extra="media", purpose="Plotting")
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@contextmanager
def figure(file: IO[bytes], format: str, inches: tuple[float, float]) -> Iterator[Any]:
    """A figure in that style, which is written to `file` when the block succeeds."""
    with styled():
        from matplotlib.figure import Figure

        picture = Figure(inches, dpi=130, layout="constrained")
        yield picture
        picture.savefig(file, format=format, metadata={"Date": None} if format == "svg" else None)


def printable(text: str) -> str:
    """XML has no place for control characters."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
