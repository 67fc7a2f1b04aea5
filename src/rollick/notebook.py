"""Showing things in a Jupyter notebook. Nothing here imports IPython unless a kernel has."""

import base64
import sys
from typing import Any


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def show(markup: str, text: str, output: Any = None) -> Any:
    """Show HTML below the cell, or in place of an earlier `output`, which it returns."""
    from IPython.display import display

    data = {"text/html": markup, "text/plain": text}
    if output is None:
        return display(data, raw=True, display_id=True)
    output.update(data, raw=True)
    return output


def show_image(content: bytes, kind: str, title: str) -> None:
    """A "png" or a "gif", kept in the notebook itself."""
    show(f'<img src="data:image/{kind};base64,{base64.b64encode(content).decode()}">', title)
