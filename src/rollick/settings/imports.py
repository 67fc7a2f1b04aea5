"""The one place where a name that a user wrote becomes code, and the rules for names that a stranger wrote."""

import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

import rollick
from rollick.errors import UsageError, nearest

_untrusted_source: ContextVar[str | None] = ContextVar("untrusted_source", default=None)
_FILE_MODULE = "_rollick_file_"

# Importing these only registers environments.
_ENVIRONMENT_PACKAGES = (
    "ale_py", "envpool", "gymnasium.envs", "minatar", "minigrid", "mpe2", "pettingzoo", "popgym", "shimmy", "vizdoom",
    "lbforaging", "rware",
)  # fmt: skip
_SCRIPT_WORDS = {"baselines", "benchmark", "examples", "scripts", "setup", "test", "tests"}
# Environments and wrappers from these may also be called, with a stranger's options.
_CALLABLE_PACKAGES = ("gymnasium.wrappers", "minigrid.wrappers", "mpe2", "pettingzoo", "popgym")
_FACTORIES = ("env", "parallel_env", "raw_env")
_ENVIRONMENT_BASES = {"gymnasium.core.Env", "pettingzoo.utils.env.AECEnv", "pettingzoo.utils.env.ParallelEnv"}
# Gymnasium also has wrappers that write files or call a function given to them, so its harmless ones are listed.
_GYMNASIUM_WRAPPERS = {
    "AddRenderObservation", "AddWhiteNoise", "AtariPreprocessing", "ClipAction", "ClipReward", "DelayObservation",
    "DiscretizeAction", "DiscretizeObservation", "DtypeObservation", "FilterObservation", "FlattenObservation",
    "FrameStackObservation", "GrayscaleObservation", "MaxAndSkipObservation", "NormalizeObservation",
    "NormalizeReward", "ObstructView", "OrderEnforcing", "RecordEpisodeStatistics", "RepeatAction", "RescaleAction",
    "RescaleObservation", "ReshapeObservation", "ResizeObservation", "StickyAction", "TimeAwareObservation",
    "TimeLimit",
}  # fmt: skip


@contextmanager
def untrusted(source: str | None) -> Iterator[None]:
    """Inside, names come from `source`, such as a stranger's run, and may not import code. None changes nothing."""
    token = _untrusted_source.set(untrusted_source() if source is None else str(source))
    try:
        yield
    finally:
        _untrusted_source.reset(token)


def untrusted_source() -> str | None:
    return _untrusted_source.get()


def is_trusted_context() -> bool:
    """False inside `untrusted`, where options that name paths should be refused too."""
    return untrusted_source() is None


def import_module(name: str) -> ModuleType:
    """Import a module by its name, from the installed packages or the current directory, or by its `file.py` path."""
    if not is_trusted_context() and not _is_within(name, _ENVIRONMENT_PACKAGES):
        raise _refusal(name)
    return _import(name)


def import_object(reference: Any) -> Any:
    """The object that `module:Name` or `file.py:Name` names. Anything but text is returned as it is."""
    if not isinstance(reference, str):
        return reference
    module_name, _, name = reference.rpartition(":")
    if not module_name or not _is_dotted_name(name):
        raise UsageError(f"Expected module:Name or file.py:Name, not {reference!r}.")
    restricted = not is_trusted_context()
    if restricted and not (_is_within(module_name, _CALLABLE_PACKAGES) and name.isidentifier() and name[0] != "_"):
        raise _refusal(reference)
    module = _import(module_name)
    try:
        found = reduce(getattr, name.split("."), module)
    except AttributeError:
        match = nearest(name, (other for other in dir(module) if not other.startswith("_")))
        raise UsageError(f"{module_name} has no {name!r}." + (f" Did you mean {match!r}?" if match else "")) from None
    if restricted and not _is_harmless(name, found):
        raise _refusal(reference)
    return found


def absolute_reference(reference: str) -> str:
    """`reference` with the path of a `file.py:Name` made absolute, so that it holds from any directory."""
    file, _, name = reference.rpartition(":")
    return f"{_absolute(file)}:{name}" if file.endswith(".py") else reference


def reference_to(target: Any) -> str | None:
    """The `module:Name` that gives `target` in another process, or None if there is none."""
    module_name, name = getattr(target, "__module__", None), getattr(target, "__qualname__", None)
    if not isinstance(module_name, str) or not isinstance(name, str) or module_name in ("__main__", "__mp_main__"):
        return None
    module = sys.modules.get(module_name)
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if module is None or found != target:
        return None
    # A public name outlives any move of the class within the package.
    if module_name.startswith("rollick.") and name in dir(rollick) and getattr(rollick, name) is target:
        module_name = "rollick"
    return f"{module.__file__ if _FILE_MODULE in module_name else module_name}:{name}"


def _refusal(reference: str) -> UsageError:
    return UsageError(
        f"{untrusted_source()} names the code {reference!r}, and is not marked as yours. "
        "If you trust it, pass --trust (in Python, trust=True)."
    )


def _is_dotted_name(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


def _is_within(module_name: str, packages: tuple[str, ...]) -> bool:
    """Whether this is one of `packages` or a public submodule of one that is not a script."""
    if not _is_dotted_name(module_name) or module_name.endswith(".py"):
        return False
    if any(part.startswith("_") or _SCRIPT_WORDS.intersection(part.split("_")) for part in module_name.split(".")):
        return False
    return any(f"{module_name}.".startswith(f"{package}.") for package in packages)


def _is_harmless(name: str, found: Any) -> bool:
    """Whether `found` only makes an environment. It is judged by where it was defined, not where it was imported."""
    home = getattr(found, "__module__", None) or ""
    if not any(f"{home}.".startswith(f"{package}.") for package in _CALLABLE_PACKAGES):
        return False
    if not inspect.isclass(found):
        return inspect.isfunction(found) and name in _FACTORIES
    if home.startswith("gymnasium."):
        return found.__name__ in _GYMNASIUM_WRAPPERS
    bases = {f"{base.__module__}.{base.__name__}" for base in found.__mro__}
    return bool(bases & _ENVIRONMENT_BASES) and not any("Record" in base or "Video" in base for base in bases)


def _absolute(file: str) -> str:
    return os.path.abspath(os.path.expanduser(file))


def _import(name: str) -> ModuleType:
    if not name.endswith(".py") and not _is_dotted_name(name):
        raise UsageError(f"Expected the name of a module or the path of a .py file, not {name!r}.")
    try:
        if name.endswith(".py"):
            return _import_file(Path(_absolute(name)))
        if name not in sys.modules and is_trusted_context():
            _make_importable(Path.cwd())
        return importlib.import_module(name)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise UsageError(
                f"There is no module {error.name!r}. Install it, or run from the directory that holds it."
            ) from error
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if isinstance(error, SyntaxError) else f" ({frame.filename}, line {frame.lineno})"
        raise UsageError(" ".join(f"Importing {name} raised {type(error).__name__}: {error}{place}".split())) from error


def _make_importable(directory: Path) -> None:
    # Last on the path, so that a stray random.py there cannot replace a module that is imported later.
    if str(directory) not in sys.path:
        sys.path.append(str(directory))
    importlib.invalidate_caches()


def _import_file(path: Path) -> ModuleType:
    import cloudpickle

    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents))[::-1]
    own = _FILE_MODULE + hashlib.sha256(os.fsencode(path)).hexdigest()[:12]
    name = ".".join([*(folder.name for folder in packages), own])  # which relative imports go by
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None or not path.is_file():
        raise UsageError(f"There is no file {str(path)!r}.")
    _make_importable(path.parent)
    # Its imports may also start above its package, or at the root of the project.
    if packages:
        _make_importable(packages[0].parent)
    if Path.cwd() in path.parents:
        _make_importable(Path.cwd())
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    # A worker process cannot import the module by this name, so its classes travel whole.
    cloudpickle.register_pickle_by_value(module)
    return module
