"""A rule takes a builder and then the operation's own arguments, with views for tensors, and returns its results.

It serves the in-place form too. An argument that it has no parameter for sends the operation back to torch.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Rule = Callable[..., Any]
SomeRule = TypeVar("SomeRule", bound=Rule)

RULES: dict[str, Rule] = {}


def rule(names: str) -> Callable[[SomeRule], SomeRule]:
    """`names` are the operations, each as `family` or `family.overload`."""

    def register(function: SomeRule) -> SomeRule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register
