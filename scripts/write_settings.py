"""Writes docs/settings.md from the declarations of the settings."""

from pathlib import Path
from typing import Any, get_args

from rollick.algorithms import BUILT_IN, Algorithm, algorithm_class
from rollick.algorithms.off_policy import OffPolicy
from rollick.algorithms.on_policy import OnPolicy
from rollick.algorithms.policy_iteration import PolicyIteration
from rollick.config.players import SeatSettings
from rollick.config.run import RunSettings
from rollick.policies import ModelSettings
from rollick.settings import Part, Settings, reference_table

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
OPENING = """# Settings

Each setting has one name: as an argument of `Trainer`, as a key in a [config file](config-files.md), and as
`NAME=VALUE` on the command line. An environment's preset replaces some of these defaults, unless `preset: false`.
`scripts/write_settings.py` writes this page.
"""


def _nested(annotation: Any) -> list[type[Settings]]:
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        return [annotation]
    return [found for argument in get_args(annotation) for found in _nested(argument)]


def _section(title: str, settings: type[Settings], parent: type[Settings] = Settings, shown: Any = None) -> str:
    """A table of what a class adds to its parent or changes in it, then those of its nested settings."""
    shown = set() if shown is None else shown
    inherited = parent.model_fields
    same = [
        name
        for name, field in settings.model_fields.items()
        if name in inherited and field.default == inherited[name].default
    ]
    summary = (settings.__doc__ or "").strip().split("\n\n")[0]
    text = f"\n## {title}\n\n{' '.join(summary.split())}\n\n{reference_table(settings, same)}"
    for name, field in settings.model_fields.items():
        for inner in _nested(field.annotation) if name not in same else ():
            if inner not in shown:
                shown.add(inner)
                text += _section(f"Inside `{name}`", inner, shown=shown)
    return text


def page() -> str:
    groups = [each for each in reversed(RunSettings.__mro__) if Settings in each.__bases__]
    titles = {"Env": "Environment", "Loop": "Run", "Start": "Starting weights", "Seat": "Named policies"}
    text, shown = OPENING, set()
    for group in [*groups, SeatSettings]:
        name = group.__name__.removesuffix("Settings")
        text += _section(titles.get(name, name), group, shown=shown)
    text += _section("Model", ModelSettings) + _section("Every algorithm", Algorithm, ModelSettings)
    text += _section("PPO, A2C and TRPO", OnPolicy, Algorithm) + _section(
        "DQN, DDPG, TD3 and SAC", OffPolicy, Algorithm
    )
    text += _section("KLENT and AlphaZero", PolicyIteration, Algorithm)
    bases = (OnPolicy, OffPolicy, PolicyIteration, Algorithm)
    classes = [algorithm_class(Part(name)) for name in BUILT_IN]
    for settings in classes:
        parent = next(each for each in settings.__mro__[1:] if each in (*classes, *bases))
        text += _section(settings.__name__, settings, parent)
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
