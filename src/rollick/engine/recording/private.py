"""Every use of what torch does not promise to keep. Where it has changed, `trial.tracer_fault` says so."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch.distributions import Distribution

try:
    from torch.utils._python_dispatch import TorchDispatchMode
except ImportError:
    TorchDispatchMode = object  # type: ignore[assignment, misc]


class DispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first operation imports dynamo, which takes over a second."""
        return False


class Schema(NamedTuple):
    #: Such as "add_.Tensor", and without its overload "add_".
    name: str
    family: str
    arguments: tuple[str, ...]
    written: tuple[str, ...]
    is_view: bool
    is_random: bool
    has_dynamic_shape: bool


@functools.cache
def schema_of(operation: Any) -> Schema:
    schema, tags = operation._schema, operation.tags
    family = schema.name.removeprefix("aten::")
    written = tuple(each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write)
    if family in ("native_batch_norm", "cudnn_batch_norm", "batch_norm_update_stats"):  # their schemas do not say so
        written = ("running_mean", "running_var")
    reshapes = torch.Tag.inplace_view in tags and not family.startswith(("resize", "set_"))
    return Schema(
        name=f"{family}.{schema.overload_name}" if schema.overload_name else family,
        family=family,
        arguments=tuple(each.name for each in schema.arguments),
        written=written,
        is_view=reshapes or operation.is_view,
        is_random=torch.Tag.nondeterministic_seeded in tags,
        has_dynamic_shape=torch.Tag.dynamic_output_shape in tags,
    )


@contextmanager
def unvalidated_distributions() -> Iterator[None]:
    """They check their arguments by reading values, which a tape cannot."""
    before, Distribution._validate_args = getattr(Distribution, "_validate_args", True), False
    try:
        yield
    finally:
        Distribution._validate_args = before


def members_of(module: torch.nn.Module) -> list[dict[str, Any]]:
    """Where a module keeps the attributes that are not in its `__dict__`."""
    return [vars(module).get(name, {}) for name in ("_parameters", "_buffers", "_modules")]
