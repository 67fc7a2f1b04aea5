"""The run folder: checkpoints, metrics and the files beside them."""

from rollick.runs.checkpoints import Checkpoint, Checkpoints, Which
from rollick.runs.disk import atomic_write
from rollick.runs.folder import RunFolder, locate
from rollick.runs.metrics import read_metrics, strict_json
from rollick.runs.segments import Segments, StoredSegments
from rollick.runs.state import State

__all__ = [
    "Checkpoint",
    "Checkpoints",
    "RunFolder",
    "Segments",
    "State",
    "StoredSegments",
    "Which",
    "atomic_write",
    "locate",
    "read_metrics",
    "strict_json",
]
