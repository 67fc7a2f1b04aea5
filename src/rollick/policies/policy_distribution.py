"""A policy's distribution for given observations, in the environment's own terms."""

from typing import Any

import numpy as np
from torch import Tensor

from rollick.engine import Noise
from rollick.errors import UsageError
from rollick.policies.commands import DIVERGED, Commands, vouched_for
from rollick.policies.distributions.actions import ILLEGAL, ActionDistribution
from rollick.policies.distributions.continuous import FromTorch
from rollick.policies.inference import as_rows
from rollick.spaces import Seat


class PolicyDistribution:
    """What `Policy.distribution` returns. Results are NumPy values with the observation's leading axes."""

    def __init__(
        self, distribution: ActionDistribution, seat: Seat, commands: Commands, noise: Noise, leading: tuple[int, ...]
    ) -> None:
        self._seat = seat
        self._distribution = distribution
        self._commands = commands
        self._noise = noise
        self._leading = leading

    @property
    def logits(self) -> np.ndarray:
        """One per category of each discrete choice, as in a mask; minus infinity for an illegal one."""
        logits = self._per_category("logits")
        return np.where(logits > ILLEGAL, logits, -np.inf)

    @property
    def probabilities(self) -> np.ndarray:
        """One per category of each discrete choice, as in a mask."""
        return self._per_category("probabilities")

    @property
    def continuous(self) -> Any:
        """The continuous part, in the policy's own scale and with one row per observation, or None."""
        part = self._distribution.continuous
        return part.distribution if isinstance(part, FromTorch) else part

    def sample(self) -> Any:
        return self._command(self._distribution.sample(self._noise))

    def mode(self) -> Any:
        """The action that `act` takes when it is deterministic."""
        return self._command(self._distribution.mode())

    def log_prob(self, action: Any) -> np.ndarray:
        """Of one of the environment's actions per observation. Densities are in the policy's own scale."""
        layout = self._commands.layout
        for leaf, column in zip(layout.commands.leaves, layout.commands.pack(action).values(), strict=True):
            as_rows(leaf, column, self._leading)
        rows = self._commands.inverse(layout.pack(action)).reshape(-1, layout.width)
        log_prob = self._shaped(self._distribution.log_prob(self._distribution.outputs.new_tensor(rows)))
        return np.where(log_prob > ILLEGAL / 2, log_prob, -np.inf)[()]

    def entropy(self) -> np.ndarray:
        return self._shaped(self._distribution.entropy())

    def _per_category(self, name: str) -> np.ndarray:
        if self._distribution.discrete is None:
            raise UsageError(
                f"Continuous actions have no {name}. Use policy.distribution(observation).log_prob(action)."
            )
        values = self._distribution.maker.ungrouped(getattr(self._distribution.discrete, name))
        return self._seat.as_declared(self._shaped(values))

    def _command(self, action: Tensor) -> Any:
        command = self._shaped(vouched_for(self._commands(action), self._distribution.logits))
        if not np.isfinite(command).all():
            raise UsageError(DIVERGED)
        return self._commands.layout.unpack(command)

    def _shaped(self, rows: Tensor) -> np.ndarray:
        return shaped(rows, self._leading)


def shaped(rows: Tensor, leading: tuple[int, ...]) -> np.ndarray:
    """A copy of [N, ...] with the axes `leading` in place of N."""
    return rows.detach().cpu().numpy().copy().reshape((*leading, *rows.shape[1:]))[()]
