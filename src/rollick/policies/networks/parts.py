"""Building the user's own modules, and finding out what they return."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from rollick.errors import RollickError, UsageError, unknown

TRIAL_ROWS = 3

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def required_arguments(function: Callable[..., Any]) -> list[str]:
    """The names of a function's positional arguments that have no default."""
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind in _POSITIONAL and each.default is each.empty]


def check_options(kind: str, function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Refuse an option that is not among a built-in part's keyword-only arguments."""
    known = [each.name for each in inspect.signature(function).parameters.values() if each.kind is each.KEYWORD_ONLY]
    for name in options:
        if name not in known:
            raise unknown(f"{kind} option", name, known)


def positive(kind: str, name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise UsageError(f"The {kind} option {name} must be a whole number above 0, not {value!r}.")
    return value


def build(kind: str, target: Any, options: dict[str, Any], *offered: Any) -> nn.Module:
    """The user's module. A class or factory gets as many of `offered` as it requires, and then the options.

    A module that is already built is copied, so that no two policies made from the same settings share weights.
    """
    if isinstance(target, nn.Module):
        if options:
            raise UsageError(f"The {kind} is already built, so it cannot take the options {', '.join(options)}.")
        return copy.deepcopy(target)
    name = getattr(target, "__name__", repr(target))
    try:
        wanted = [argument for argument in required_arguments(target) if argument not in options]
        module = target(*offered[: len(wanted)], **options)
    except RollickError:
        raise
    except Exception as error:
        raise UsageError(f"The {kind} {name} could not be built from {offered} and {options}: {error}") from error
    if not isinstance(module, nn.Module):
        raise UsageError(f"The {kind} {name} gave a {type(module).__name__}. It must be a torch.nn.Module.")
    return module


def dry_run(kind: str, module: nn.Module, *arguments: Any) -> Any:
    """What a module returns for some examples. It leaves the module in eval mode, with its statistics unmoved."""
    try:
        with torch.no_grad():
            return module.eval()(*arguments)
    except Exception as error:
        given = ", ".join(shape_of(argument) for argument in arguments)
        raise UsageError(f"The {kind} {type(module).__name__} failed on a trial input of {given}: {error}") from error


def shape_of(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {shape_of(item)}" for key, item in value.items()) + "}"
    return f"shape {list(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
