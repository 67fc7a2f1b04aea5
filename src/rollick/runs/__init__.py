"""The run folder: checkpoints, metrics and the files beside them."""

from rollick.runs.checkpoints import Checkpoint, Checkpoints, Which
from rollick.runs.folder import RunFolder, locate
from rollick.runs.metrics import read_metrics, strict_json
from rollick.runs.outputs import atomic_write, check_output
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
    "check_output",
    "locate",
    "read_metrics",
    "strict_json",
]
