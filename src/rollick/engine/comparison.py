"""Holds a tape to the numbers that torch gave for the same inputs."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rollick.engine.recording.journal import Journal
from rollick.engine.recording.private import schema_of
from rollick.engine.recording.tracer import Runner
from rollick.engine.recording.trial import Trial, contents
from rollick.engine.tape.table import Tape

_SHAKES = 24  # each tips a near tie half the time, and they end as soon as all is explained
_SHAKE = {torch.float32: 2e-6, torch.bfloat16: 4e-3}  # a generous rounding error
#: The operations whose last bits depend on who computes them.
_INEXACT = {
    *("mm", "addmm", "bmm", "baddbmm", "mv", "dot", "sum", "mean", "var", "std", "var_mean", "std_mean", "cumsum"),
    *("linalg_vector_norm", "logsumexp", "_softmax", "_log_softmax", "native_layer_norm", "lerp", "addcmul", "pow"),
    *("exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "lgamma", "digamma", "polygamma", "softplus", "elu"),
    *("gelu", "silu", "tanh_backward", "_softmax_backward_data", "_log_softmax_backward_data"),
    *("convolution", "convolution_backward", "native_batch_norm", "native_batch_norm_backward", "native_group_norm"),
    *("native_group_norm_backward", "native_layer_norm_backward", "_safe_softmax", "scatter_reduce"),
    *("_scaled_dot_product_flash_attention_for_cpu", "_scaled_dot_product_flash_attention_for_cpu_backward"),
    *(f"{kind}avg_pool{axes}d{way}" for kind in ("", "_adaptive_") for axes in (2, 3) for way in ("", "_backward")),
}


def disagreement(
    tape: Tape, outputs: Mapping[str, np.ndarray], trial: Trial, again: Callable[[Runner], Trial]
) -> str | None:
    """What the tape gets wrong. A difference is excused if torch's own result moves as far when its rounding is shaken.

    That is so at a tie, or where an example of equal values divides one rounding error by another.
    """
    expected = _values(trial)
    names = [*(f"the output {key!r}" for key in trial.outputs), *["a tensor that it changes"] * len(trial.changes)]
    with Journal() as journal:
        tape.protect(journal)
        if not tape.rehearse():
            return "the tape fails where torch does not"
        found = [*(outputs[key] for key in trial.outputs), *map(contents, trial.changes)]
        errors = list(map(_error, found, expected))
    for seed in range(_SHAKES):
        if not any(errors):
            return None
        shaken = _values(again(_shaker(seed)))
        errors = [
            0 if error <= 10 * _gaps(a, b).max(initial=0) else error
            for error, a, b in zip(errors, shaken, expected, strict=True)
        ]
    return next((f"{name} is off by {error:.3g}" for name, error in zip(names, errors, strict=True) if error), None)


def _values(trial: Trial) -> list[np.ndarray]:
    return [*trial.outputs.values(), *trial.changes.values()]


def _gaps(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """0 where torch's own value is not finite, for how an infinity or a NaN spreads depends on the order of a sum."""
    with np.errstate(all="ignore"):
        gaps = np.abs(found - expected)
    return np.where(np.isfinite(expected), np.where(np.isnan(gaps), np.inf, gaps), 0)


def _error(found: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference that is beyond ordinary rounding, or 0."""
    sizes = np.where(np.isfinite(expected), np.abs(expected), 0)
    gaps = _gaps(found, expected)
    typical = float(sizes.sum(dtype=np.float64)) / max(sizes.size, 1)
    return float(gaps.max(initial=0, where=gaps > 1e-3 * sizes + (1e-4 * typical + 1e-6)))


def _shaker(seed: int) -> Runner:
    generator = torch.Generator().manual_seed(seed)

    def shaken(values: Any) -> Iterator[Any]:
        for value in values:
            if isinstance(value, Tensor) and value.dtype in _SHAKE:
                factors = 1 + _SHAKE[value.dtype] * torch.randn(value.shape, generator=generator)
                yield (value * factors).to(value.dtype)
            else:
                yield value

    def run(operation: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        schema = schema_of(operation)
        if schema.family not in _INEXACT:
            return operation(*args, **options)
        pairs = zip(schema.arguments, args, shaken(args), strict=False)
        result = operation(*(given if name in schema.written else other for name, given, other in pairs), **options)
        return tuple(shaken(result)) if isinstance(result, tuple) else next(shaken([result]))

    return run
