"""How torch's operations become steps."""

from rollick.engine.tape.rules import convolutions, indexing, layers, pointwise, primitives, reductions, shapes
from rollick.engine.tape.rules.registry import RULES

__all__ = ["RULES", "convolutions", "indexing", "layers", "pointwise", "primitives", "reductions", "shapes"]
