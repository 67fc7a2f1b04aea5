"""Reaching an environment under its wrappers."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from rollick.errors import unknown

_ABSENT = object()


def layers(env: Any) -> Iterator[Any]:
    """An environment and everything that it wraps, outermost first."""
    visited = set()
    while env is not None and id(env) not in visited:
        visited.add(id(env))
        yield env
        held = getattr(env, "__dict__", {})
        env = next((held[name] for name in ("env", "aec_env") if hasattr(held.get(name), "step")), None)


def find_method(env: Any, name: str) -> Callable[..., Any] | None:
    """The method of the outermost layer that has it."""
    found = next((getattr(layer, name) for layer in _owners(env, name)), None)
    return found if callable(found) else None


def find_attribute(env: Any, name: str) -> Any:
    """The attribute of the outermost layer that has it, or None."""
    return next((getattr(layer, name, None) for layer in _owners(env, name)), None)


def check_control(env: Any, env_name: str, name: str) -> None:
    if not _owners(env, name):
        public = {other for layer in layers(env) for other in dir(layer) if not other.startswith("_")}
        raise unknown(f"attribute or method of {env_name}", name, sorted(public))


def apply_control(env: Any, name: str, value: Any) -> None:
    """Call the method `name`, or else set that attribute on the innermost layer that has it."""
    owners = _owners(env, name)
    if inspect.ismethod(method := getattr(owners[0], name, None)):
        method(value)
    else:
        setattr(owners[-1], name, value)


def _owners(env: Any, name: str) -> list[Any]:
    # PettingZoo's wrappers forward reading but not writing, so `hasattr` would point at the wrong layer.
    return [layer for layer in layers(env) if inspect.getattr_static(layer, name, _ABSENT) is not _ABSENT]
