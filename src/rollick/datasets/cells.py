"""The cells of a log as numbers, however a spreadsheet has spelled them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

_TRUE = ("true", "t", "yes", "y", "wahr", "vrai", "verdadero")
_FALSE = ("false", "f", "no", "n", "falsch", "faux", "falso")
_WORDS = dict.fromkeys(_TRUE, 1.0) | dict.fromkeys(_FALSE, 0.0)
_COMMA_NUMBER = re.compile(r"[+-]?\d*,\d+(e[+-]?\d+)?")
# With thousands separators and a decimal mark that leave no doubt which is which.
_SEPARATED = re.compile(r"([+-]?\d{1,3}(?:(?P<mark>[,.'\s])\d{3})+)((?!(?P=mark))[.,]\d+)")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class BadCell(ValueError):
    """Its message completes "column ... in line ..."."""


class Cells:
    """Reads the cells of one file, which must keep to one decimal mark."""

    def __init__(self) -> None:
        #: The first line with a decimal point, and the first line and cell with a comma.
        self._point: int | None = None
        self._comma: tuple[int, str] | None = None
        self._comma_is_decimal = False

    def plain(self, rows: Sequence[tuple[int, Sequence[Any]]]) -> np.ndarray | None:
        """The quick way, for lines whose cells are all finite numbers as Python writes them."""
        try:
            values = np.array([cells for _, cells in rows], np.float64)
        except (TypeError, ValueError, OverflowError):
            return None
        if self._point is None:
            pointed = (line for line, cells in rows for cell in cells if isinstance(cell, str) and "." in cell)
            self._point = next(pointed, None)
        return values if np.isfinite(values).all() else None

    def numbers(self, cell: Any, line: int) -> list[float]:
        """What a cell holds: a number, a truth value, or a list of them, also as text such as "[0.5, 1]"."""
        if isinstance(cell, list):
            if (values := self.plain([(line, cell)])) is not None:
                return values.ravel().tolist()
            return [value for item in cell for value in self.numbers(item, line)]
        text = "" if cell is None else str(cell).strip().lower().replace("\N{MINUS SIGN}", "-")
        if not text:
            raise BadCell("is empty. Fill it in, or remove the episode.")
        # Accountants put a negative number in round brackets, so those make a list only of several.
        if text[0] == "[" or (text[0] == "(" and ", " in text):
            return self.numbers(re.findall(r"[^][(),\s]+", text), line)
        if text in _WORDS:
            return [_WORDS[text]]
        if separated := _SEPARATED.fullmatch(text):
            text = separated[1].replace(separated["mark"], "") + separated[3]
        if _COMMA_NUMBER.fullmatch(text):
            self._comma = self._comma or (line, text)
            self._comma_is_decimal |= not _GROUPED.fullmatch(text)
            return [float(text.replace(",", "."))]
        if (values := self.plain([(line, [text])])) is None:
            raise BadCell(f"is {cell!r}, which is not a plain finite number. Correct it, or remove the episode.")
        return values[0].tolist()

    def flag(self, cell: Any, line: int) -> float:
        """0 or 1. People leave the cell empty where nothing happened."""
        if cell is None or not str(cell).strip():
            return 0.0
        if (values := self.numbers(cell, line)) not in ([0.0], [1.0]):
            raise BadCell(f"is {cell!r}. Write 0 or 1, or true or false.")
        return values[0]

    def doubt(self) -> str | None:
        """After the last cell: why the file's commas cannot be trusted to be decimal marks."""
        if self._comma is None or (self._point is None and self._comma_is_decimal):
            return None
        line, text = self._comma
        other = "could group thousands" if self._point is None else f"does not go with the point in line {self._point}"
        return f"the comma of {text!r} in line {line} {other}. Use one decimal mark, and no thousands separator."
