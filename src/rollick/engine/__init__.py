"""Records a PyTorch function once, gradient and optimiser step included, and replays it at native speed."""

from rollick.engine.core import Engine
from rollick.engine.errors import NotFinite, RecordingRefused
from rollick.engine.kernels.library import compile_kernels
from rollick.engine.noise import Noise
from rollick.engine.optimizers import Adam, Optimizer, RMSprop
from rollick.engine.parameters import FlatParameters, Target
from rollick.engine.primitives import stop_if
from rollick.engine.program import Program
from rollick.engine.routines import Every, Loop
from rollick.engine.threads import set_threads

__all__ = [
    "Adam",
    "Engine",
    "Every",
    "FlatParameters",
    "Loop",
    "Noise",
    "NotFinite",
    "Optimizer",
    "Program",
    "RMSprop",
    "RecordingRefused",
    "Target",
    "compile_kernels",
    "set_threads",
    "stop_if",
]
