"""The algorithms, each a settings class and a learner in one file."""

import importlib

from rollick.algorithms.base import Algorithm, Learner, Meter, Setup
from rollick.errors import UsageError
from rollick.settings import Part

__all__ = ["BUILT_IN", "Algorithm", "Learner", "Meter", "Setup", "algorithm_class", "algorithm_name"]

#: The module of each built-in algorithm. Its class is its name, in capitals or capitalised.
BUILT_IN = {
    "ppo": "ppo", "a2c": "a2c", "trpo": "trpo", "dqn": "dqn", "rainbow": "dqn",
    "ddpg": "td3", "td3": "td3", "sac": "sac", "bc": "marwil", "marwil": "marwil", "iql": "iql",
    "mmd": "mmd", "klent": "klent", "alphazero": "alphazero",
}  # fmt: skip


def algorithm_class(part: Part) -> type[Algorithm]:
    """The settings class that a name, a `module:Name` or a class stands for."""
    found = part.resolve({name: name for name in BUILT_IN}, "algorithm")
    if isinstance(found, str) and found in BUILT_IN:
        module = importlib.import_module(f"{__name__}.{BUILT_IN[found]}")
        found = next(each for name, each in vars(module).items() if name.lower() == found and name[0].isupper())
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise UsageError(f"{part.name} is not an algorithm. Make it a subclass of rollick.Algorithm.")
    return found


def algorithm_name(settings_class: type[Algorithm]) -> str | None:
    """The name of a built-in algorithm, or None for a user's own."""
    name = settings_class.__name__.lower()
    return name if settings_class.__module__ == f"{__name__}.{BUILT_IN.get(name)}" else None
