"""Reaching an environment under its wrappers."""

import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from rollick.errors import unknown

_ABSENT = object()
# The environments and wrappers of these keep nothing in globals, and carry no task from one episode to the next.
_FAMILIAR = {"ale_py", "envpool", "gymnasium", "minatar", "minigrid", "mpe2", "pettingzoo", "popgym", "rollick"}
_PUBLISHED = {*_FAMILIAR, "numpy", "typing_extensions", *sys.stdlib_module_names} - {"unittest"}
_WIDEST, _MOST = 1000, 10_000  # objects; what is larger is data


def is_environment(value: Any) -> bool:
    return hasattr(type(value), "step") and hasattr(type(value), "reset")


def is_familiar(layer: Any) -> bool:
    package = type(layer).__module__.partition(".")[0]
    return package in _FAMILIAR and all(map(is_familiar_throughout, _members(layer)))


def is_familiar_throughout(env: Any) -> bool:
    return all(map(is_familiar, layers(env)))


def is_as_published(env: Any) -> bool:
    """Whether it is familiar throughout, and no function from elsewhere has been patched into it or its modules."""
    kinds = [kind for layer in layers(env) for kind in type(layer).__mro__]
    holders = [*layers(env), *kinds, *(sys.modules.get(kind.__module__) for kind in kinds)]
    members = [member for holder in holders for member in getattr(holder, "__dict__", {}).values()]
    # A function's own name for its module is copied by `functools.wraps`.
    homes = [each.__globals__.get("__name__", "") for each in members if isinstance(each, FunctionType)]
    return is_familiar_throughout(env) and all(home.partition(".")[0] in _PUBLISHED for home in homes)


def _members(layer: Any) -> list[Any]:
    """The copies inside a vector environment, if it plays them in this process."""
    return getattr(layer, "__dict__", {}).get("envs") or []


def core_of(env: Any) -> Any:
    """What is under all wrappers."""
    return [env, *layers(env)][-1]


def held_by(*roots: Any) -> Iterator[Any]:
    """Objects and all that they hold, nearest first, through attributes, containers and closures."""
    queue, visited = list(roots), set(map(id, roots))
    for value in queue:
        yield value
        if isinstance(value, type | ModuleType | MethodType) or len(queue) > _MOST:
            continue
        inner = (value.__closure__ or ()) if isinstance(value, FunctionType) else gc.get_referents(value)
        for each in inner if len(inner) <= _WIDEST else ():
            if not isinstance(each, str | int | float | None) and id(each) not in visited:
                visited.add(id(each))
                queue.append(each)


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
