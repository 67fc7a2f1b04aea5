"""From the text that names an environment to something that makes it."""

import dataclasses
import functools
import importlib.util
import re
import sys
import warnings
from types import ModuleType
from typing import Any, NamedTuple

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rollick.envs import compiled
from rollick.envs.construction.wrappers import modernise
from rollick.errors import UsageError, missing_extra, nearest, require
from rollick.settings import import_module, import_object, is_trusted_context


class _Package(NamedTuple):
    ids: str  # a pattern that finds its ids
    module: str  # importing it registers them
    distribution: str
    extra: str | None = None


_PACKAGES = (
    _Package(r"^ALE/|NoFrameskip-v\d", "ale_py", "ale-py", "atari"),
    _Package(r"^(MiniGrid|BabyAI)-", "minigrid", "minigrid"),
    _Package(r"^MinAtar/", "minatar.gym", "minatar"),
    _Package(r"^popgym-", "popgym", "popgym"),
    _Package(r"^Vizdoom", "vizdoom.gymnasium_wrapper", "vizdoom"),
    _Package(r"^Foraging-", "lbforaging", "lbforaging"),
    _Package(r"^rware-", "rware", "rware"),
    _Package(r"^mpe/", "mpe2", "mpe2"),
)
_VERSION = re.compile(r"[-_]v\d+$")


def find(text: str) -> Any:
    """A Gymnasium spec, or a class, factory or instance."""
    if text in compiled.IDS:
        return functools.partial(compiled.definition, text)
    if text.startswith("openspiel:"):
        return _find_spiel(text.removeprefix("openspiel:"))
    prefix, _, name = text.rpartition(":")
    if prefix == "envpool":
        return _find_pool(name)
    if not prefix:
        return _find_id(name) or _find_module(name)
    if package := next((package for package in _PACKAGES if package.module.split(".")[0] == prefix), None):
        _load(package, text)
    module = import_module(prefix)
    if all(part.isidentifier() for part in name.split(".")) and not (name in gymnasium.registry or _find_old_id(name)):
        held = vars(module).get(name)
        if isinstance(held, ModuleType | None) and name.isidentifier() and _has_submodule(module, name):
            return _factory_in(f"{prefix}.{name}")
        return import_object(text)
    if found := _find_id(name):
        return found
    raise _unknown(name)


def portable(spec: EnvSpec) -> EnvSpec:
    """A spec that also holds in another process, whose `__main__` is not this one's."""
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        return dataclasses.replace(spec, entry_point=getattr(sys.modules["__main__"], spec.entry_point.split(":")[1]))
    return spec


def _find_id(name: str) -> Any:
    if name not in gymnasium.registry:
        for package in _PACKAGES:
            if re.search(package.ids, name, re.IGNORECASE):
                _load(package, name)
    if name in gymnasium.registry:
        return portable(gymnasium.registry[name])
    if found := _find_old_id(name):
        return found
    import pettingzoo

    dashed = re.sub(r"_(v\d+)$", r"-\1", name)
    # A simultaneous game takes one tick for all its seats through the parallel interface.
    for registry, api in ((pettingzoo.parallel_registry, "parallel"), (pettingzoo.aec_registry, "aec")):
        if dashed in registry:
            return functools.partial(pettingzoo.make, api, registry[dashed])
    if _VERSION.search(name) and importlib.util.find_spec("ale_py"):
        import_module("ale_py")  # its oldest ids, such as Pong-v4, have no mark of their own
    return gymnasium.registry.get(name)


def _find_old_id(name: str) -> EnvSpec | None:
    """An id that was registered with the old Gym, as a spec of Gymnasium's."""
    registry = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
    old = getattr(registry, "env_specs", registry).get(name)  # a plain dictionary from Gym 0.24 on
    if old is None:
        return None
    arguments = getattr(old, "kwargs", None) or getattr(old, "_kwargs", None) or {}
    creator = load_env_creator(old.entry_point) if isinstance(old.entry_point, str) else old.entry_point

    @functools.wraps(creator, updated=())
    def make(**given: Any) -> Any:
        return modernise(creator(**given))

    return EnvSpec(name, make, max_episode_steps=old.max_episode_steps, kwargs=dict(arguments))


def _find_module(name: str) -> Any:
    if "." in name and (name.endswith(".py") or all(part.isidentifier() for part in name.split("."))):
        return _factory_in(name)
    raise _unknown(name)


def _load(package: _Package, name: str) -> None:
    if importlib.util.find_spec(package.module.split(".")[0]) is None:
        if package.extra:
            raise missing_extra(name, package.distribution, package.extra)
        raise UsageError(f"{name} needs {package.distribution}. Run: pip install {package.distribution}")
    module = import_module(package.module)
    # MinAtar leaves this call to a plugin mechanism that Gymnasium no longer has.
    if hasattr(module, "register_envs") and not any(re.search(package.ids, id) for id in gymnasium.registry):
        module.register_envs()


def _has_submodule(module: ModuleType, name: str) -> bool:
    return hasattr(module, "__path__") and importlib.util.find_spec(f"{module.__name__}.{name}") is not None


def _factory_in(module_name: str) -> Any:
    """The factory of a module that follows PettingZoo's convention."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        module = import_module(module_name)
    for factory in ("parallel_env", "env"):
        if hasattr(module, factory):
            return import_object(f"{module_name}:{factory}")
    raise UsageError(f"{module_name} has no `env` or `parallel_env`. Name what is in it, as in {module_name}:MyEnv.")


def _find_spiel(name: str) -> Any:
    require("pyspiel", extra="openspiel", purpose=f"openspiel:{name}")
    from rollick.envs.construction import openspiel

    if not is_trusted_context() and re.search(r"file|path|[/\\]", name):
        raise UsageError(f"openspiel:{name} may name a file. If you trust the run that it comes from, pass --trust.")
    return functools.partial(openspiel.load, name)


def _find_pool(name: str) -> Any:
    envpool = require("envpool", extra="envpool", purpose=f"envpool:{name}")
    if name not in envpool.list_all_envs():
        raise _unknown(name, envpool.list_all_envs())
    return functools.partial(envpool.make, name, env_type="gymnasium")


def _unknown(name: str, ids: list[str] | None = None) -> UsageError:
    if ids is None:
        import pettingzoo

        ids = [*compiled.IDS, *pettingzoo.aec_registry, *pettingzoo.parallel_registry, *gymnasium.registry]

    def stem(id: str) -> str:
        return _VERSION.sub("", id).lower()

    # Among ids that differ only in their version, the newest is wanted. A namespace is easily left out.
    newest = sorted(ids, key=lambda id: ("/" not in id, len(id), id))
    by_stem = {stem(id).rpartition("/")[2]: id for id in newest} | {stem(id): id for id in newest}
    if match := nearest(stem(name), by_stem):
        return UsageError(f"Unknown environment {name!r}. Did you mean {by_stem[match]!r}?")
    return UsageError(f"Unknown environment {name!r}. Name your own as module:id, module:factory or file.py:Class.")
