"""Tuned settings for well-known environments, in YAML files named after their algorithm."""

import copy
import fnmatch
import functools
from pathlib import Path
from typing import Any

from rollick.settings import merge, read_config

_read = functools.cache(read_config)


def find(env: str, algorithm: str) -> dict[str, Any]:
    """The preset of an algorithm for an environment's name, or an empty one.

    A file's keys are patterns, with commas between alternatives. All that match apply, later ones over earlier ones.
    """
    folder = Path(__file__).parent
    files = [*folder.glob(f"{algorithm}.yaml"), *sorted(folder.glob(f"{algorithm}-*.yaml"))]
    return merge(
        *(
            copy.deepcopy(settings)
            for file in files
            for patterns, settings in _read(file).items()
            if any(fnmatch.fnmatchcase(env, pattern.strip()) for pattern in patterns.split(","))
        )
    )
