"""How torch's operations become steps."""

from rollick.engine.tape.rules import (  # noqa: F401
    attention,
    convolutions,
    indexing,
    layers,
    normalization,
    pointwise,
    pooling,
    primitives,
    reductions,
    shapes,
)
from rollick.engine.tape.rules.registry import RULES

__all__ = ["RULES"]
