"""The names of a run's own files."""

import os
from pathlib import Path

IDENTITY = "run.json"
CONFIG = "config.yaml"
SUMMARY = "summary.json"
ASSESSMENT = "assessment.json"
METRICS = "metrics.jsonl"
TENSORBOARD = "tensorboard"
CHECKPOINTS = "checkpoints"
REWOUND = "rewound"
LOCK = ".lock"
OWN_NAMES = (IDENTITY, CONFIG, SUMMARY, ASSESSMENT, METRICS, TENSORBOARD, CHECKPOINTS, REWOUND, LOCK)


def is_run(path: Path) -> bool:
    return os.path.lexists(path / IDENTITY)
