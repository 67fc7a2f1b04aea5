"""Families of continuous distributions: modules that turn `parameter_size` outputs of a head into a distribution."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rollick.errors import UsageError
from rollick.policies.commands import require_bounds
from rollick.policies.distributions.continuous import QUADRATURE, Beta, Continuous, FromTorch, Gaussian, Squashed
from rollick.policies.networks.parts import TRIAL_ROWS, build, check_options, dry_run, shape_of
from rollick.policies.preprocessing.preprocessors import constant
from rollick.policies.settings import ActorCriticSettings
from rollick.spaces import ActionLayout

LOG_STD_RANGE = (-20.0, 2.0)


class Family(nn.Module):
    parameter_size: int

    def forward(self, parameters: Tensor) -> Continuous:
        raise NotImplementedError


class GaussianFamily(Family):
    """The head gives the means. The log standard deviations are parameters, or follow them if `state_dependent`."""

    def __init__(self, size: int, log_std_init: float = 0.0, *, state_dependent: bool = False) -> None:
        super().__init__()
        self.log_std_init = log_std_init
        self.parameter_size = 2 * size if state_dependent else size
        self.log_std = None if state_dependent else nn.Parameter(torch.full((size,), float(log_std_init)))

    def forward(self, parameters: Tensor) -> Gaussian:
        if self.log_std is not None:
            return Gaussian(parameters, self.log_std)
        mean, log_std = parameters.chunk(2, 1)
        return Gaussian(mean, (log_std + self.log_std_init if self.log_std_init else log_std).clamp(*LOG_STD_RANGE))


class SymexpFamily(GaussianFamily):
    """A Gaussian over the symlog (Hafner et al. 2023) of actions that lack a bound, which `Commands` undoes."""


class SquashedFamily(GaussianFamily):
    quadrature: Tensor

    def __init__(self, size: int, log_std_init: float = 0.0, *, state_dependent: bool = False) -> None:
        super().__init__(size, log_std_init, state_dependent=state_dependent)
        constant(self, "quadrature", QUADRATURE)

    def forward(self, parameters: Tensor) -> Squashed:
        plain = super().forward(parameters)
        return Squashed(plain.mean, plain.log_std, self.quadrature)


class BetaFamily(Family):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.parameter_size = 2 * size

    def forward(self, parameters: Tensor) -> Beta:
        return Beta(*(functional.softplus(parameters) + 1).chunk(2, 1))


class OwnFamily(Family):
    """The user's module, built from the number of continuous actions. It returns a `torch.distributions` object."""

    def __init__(self, size: int, target: Any, options: dict[str, Any]) -> None:
        super().__init__()
        self.module = build("distribution", target, options, size)
        self.parameter_size = getattr(self.module, "parameter_size", size)
        name = type(self.module).__name__
        made = dry_run("distribution", self.module, torch.zeros(TRIAL_ROWS, self.parameter_size))
        if not isinstance(made, torch.distributions.Distribution):
            raise UsageError(f"The distribution {name} returned {shape_of(made)}, not a torch.distributions object.")
        if (shape := [*made.batch_shape, *made.event_shape]) != [TRIAL_ROWS, size]:
            raise UsageError(
                f"The distribution {name} draws values of shape {shape} for {TRIAL_ROWS} observations, "
                f"but {[TRIAL_ROWS, size]} is needed."
            )
        try:
            FromTorch(made).mode()
        except NotImplementedError:
            raise UsageError(f"The distribution {name} needs a mean or a mode, to act without exploring.") from None

    def forward(self, parameters: Tensor) -> FromTorch:
        return FromTorch(self.module(parameters))


FAMILIES = {"gaussian": GaussianFamily, "symexp": SymexpFamily, "squashed": SquashedFamily, "beta": BetaFamily}


def make_family(layout: ActionLayout, settings: ActorCriticSettings) -> Family | None:
    """The family that the settings name, or None where no action is continuous."""
    part, size = settings.distribution, layout.continuous_size
    target = part.resolve(FAMILIES, "distribution")
    if settings.noise_correlation and not (size and target in (GaussianFamily, SymexpFamily, SquashedFamily)):
        raise UsageError("noise_correlation needs continuous actions with a gaussian, symexp or squashed distribution.")
    if not size:
        if target is not GaussianFamily:
            raise UsageError(f"The distribution {part.name} is for continuous actions, and {layout.space} has none.")
        return None
    if target not in FAMILIES.values():
        return OwnFamily(size, target, part.options)
    check_options("distribution", target, part.options)
    if target in (SquashedFamily, BetaFamily):
        require_bounds(layout, f"The {part.name} distribution", "Give its Box finite bounds, or use gaussian.")
    return BetaFamily(size) if target is BetaFamily else target(size, settings.log_std_init, **part.options)
