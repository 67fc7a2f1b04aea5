"""What long work is going on. The command line shows it whenever it has had nothing else to say for a while."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Activity = str | Callable[[], str] | None

_stack: list[Activity] = []


@contextmanager
def working(activity: Activity) -> Iterator[None]:
    """Inside, this is what goes on. A function is asked from another thread. None is work that shows itself."""
    _stack.append(activity)
    try:
        yield
    finally:
        _stack.remove(activity)


def current() -> str | None:
    """The innermost activity, as text."""
    activity = next(iter(_stack[-1:]), None)
    return activity() if callable(activity) else activity
