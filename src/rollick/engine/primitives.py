"""Functions that a recording keeps whole, because the tape has a kernel of its own for each."""

import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from rollick.engine.errors import Stopped


class _Watching(threading.local):
    #: While a function is being tried out, what is told of each primitive in place of running it.
    observer: Callable[["Primitive", dict[str, Any]], Any] | None = None

    @contextmanager
    def through(self, observer: Callable[["Primitive", dict[str, Any]], Any]) -> Iterator[None]:
        outer, self.observer = self.observer, observer
        try:
            yield
        finally:
            self.observer = outer


watching = _Watching()


class Primitive:
    """A function in plain PyTorch. `writes` names the arguments that it changes in place."""

    def __init__(self, function: Callable[..., Any], writes: tuple[str, ...]) -> None:
        self.function = function
        self.name = function.__name__.lstrip("_")
        self.writes = writes
        self._names = list(inspect.signature(function).parameters)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if watching.observer is None:
            return self.function(*args, **options)
        return watching.observer(self, dict(zip(self._names, args, strict=False)) | options)


def primitive(*writes: str) -> Callable[[Callable[..., Any]], Primitive]:
    return functools.partial(Primitive, writes=writes)


def on_trial() -> bool:
    """Whether the function is only being tried out. It must then run to its end, whatever its numbers are."""
    return watching.observer is not None


@primitive()
def narrowed(values: Tensor, origin: Tensor | None) -> Tensor:
    """Doubles as float32, after a float32 `origin` has been subtracted in their own precision. It has no gradient."""
    return (values if origin is None else values - origin).float()


@primitive()
def _stop(condition: Tensor) -> None:
    if not on_trial() and condition:
        raise Stopped


def stop_if(condition: Tensor) -> None:
    """End this run of the program here, with status 1, if the one value of `condition` is true.

    What was changed in place before this point stays changed. The outputs keep the values of the last whole run.
    """
    if condition.numel() != 1:
        raise ValueError(f"stop_if needs one value, not a tensor of shape {tuple(condition.shape)}.")
    _stop(condition.detach())
