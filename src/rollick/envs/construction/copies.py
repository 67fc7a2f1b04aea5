"""One copy of an environment, and where it comes from if the user made the environment already."""

import functools
import gc
import inspect
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from rollick.envs.construction.chance import Generators
from rollick.envs.construction.snapshot import Snapshot
from rollick.envs.layers import core_of, is_environment
from rollick.errors import UsageError

_MOST_NAMED = 2000  # objects; what is larger is data


class Copy:
    """One environment. An instance that the user passed is lent to one copy at a time, and is not closed."""

    _holders: ClassVar["weakref.WeakValueDictionary[int, Copy]"] = weakref.WeakValueDictionary()

    #: Set once it has its wrappers.
    generators: Generators
    #: How many times this copy was made anew.
    renewals = 0
    #: It was made in place of the user's instance, which was free.
    stands_in = False

    def __init__(self, env: Any, lent: bool = False) -> None:
        self.env, self.lent, self._core = env, lent, core_of(env)
        if is_environment(env):
            self._holders[id(self._core)] = self

    @classmethod
    def is_in_use(cls, env: Any) -> bool:
        return id(core_of(env)) in cls._holders

    def close(self) -> None:
        if self._holders.get(id(self._core)) is self:
            del self._holders[id(self._core)]
            if not self.lent:
                self.env.close()


class Original:
    """An instance that the user made. Every copy of it starts as it was when the first was asked for."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._snapshot: Snapshot | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Original, (self._name,)  # a snapshot holds only in its own process

    def copy(self, env: Any, lend: bool) -> Copy:
        """The instance itself if it is free and that is wanted, or if there is no other way."""
        free = not Copy.is_in_use(env)
        if free and lend:
            return Copy(env, lent=True)
        try:
            self._snapshot = self._snapshot or Snapshot(env)
            made = Copy(self._snapshot.copy())
        except Exception as error:
            if free:
                return Copy(env, lent=True)
            raise UsageError(
                f"More than one copy of {self._name} is needed, but the instance cannot be copied ({error}). "
                "Pass its class, or a function that makes a new one each time."
            ) from error
        made.stands_in = free
        return made


def named_by(maker: Any) -> list[Any]:
    """The objects that a factory or a constructor uses without being given them: globals, closures and defaults."""
    if isinstance(maker, functools.partial):
        return named_by(maker.func)
    function = maker.__init__ if inspect.isclass(maker) else getattr(maker, "__func__", maker)
    if not inspect.isfunction(function):
        return []
    found: list[Any] = [function.__globals__.get(name) for name in function.__code__.co_names]
    found += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    found += gc.get_referents(*function.__closure__ or ())
    for value in found:  # and, as the list grows, what is in their lists and dictionaries
        if type(value) in (dict, list, tuple) and len(found) + len(value) <= _MOST_NAMED:
            found += value.values() if type(value) is dict else value
    return found


@contextmanager
def keys_kept(values: list[Any]) -> Iterator[None]:
    """Put back what is popped from these dictionaries, or the next copy would be made with its defaults."""
    before = [(each, dict(each)) for each in values if type(each) is dict and len(each) <= _MOST_NAMED]
    try:
        yield
    finally:
        for now, then in before:
            now.update({key: value for key, value in then.items() if key not in now})
