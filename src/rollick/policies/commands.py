"""From actions, as a policy learns them, to commands, as an environment takes them."""

import numpy as np
import torch
from torch import Tensor, nn

from rollick.errors import UsageError
from rollick.policies.preprocessing.preprocessors import constant
from rollick.spaces import ActionLayout
from rollick.spaces.layout import UNBOUNDED, bounds_of

#: The largest magnitude that still lies inside (-1, 1), where squashed and Beta densities are finite.
INSIDE = 1 - 1e-6
_LARGEST_EXPONENT = 30.0
DIVERGED = "The policy's action is not finite. Its weights have diverged: load an earlier checkpoint."


def continuous_columns(layout: ActionLayout) -> np.ndarray:
    """Which of an action's `width` numbers are continuous."""
    return np.concatenate([np.full(leaf.size, leaf.kind == "box") for leaf in layout.leaves])


def require_bounds(layout: ActionLayout, who: str, advice: str = "Give its Box finite bounds.") -> None:
    """Refuse continuous actions that lack a bound, for something that can only draw from [-1, 1]."""
    for leaf in layout.leaves:
        if leaf.kind == "box" and max(-leaf.low.min(), leaf.high.max()) >= UNBOUNDED:
            raise UsageError(f"{who} needs bounded actions, but {leaf.name} is {leaf.space}. {advice}")


def vouched_for(chosen: Tensor, scores: Tensor | None) -> Tensor:
    """What was `chosen` [N, width] by any discrete `scores` [N, ...], or NaN in a row whose scores hold one.

    The best of NaN scores is an ordinary category, so a network that has diverged would otherwise act unnoticed.
    """
    if scores is None:
        return chosen
    best = scores.detach().flatten(1).amax(1, keepdim=True)
    return chosen + (best - best)


class Commands(nn.Module):
    """Maps actions [N, width] to commands [N, command_width].

    Categories get their offset, or are looked up among the allowed actions. A continuous value with two bounds goes
    from [-1, 1] to them, after a tanh if `squashed`; any other keeps its units, or with `symexp` grows exponentially
    away from its legal value nearest to 0. All are clipped to their bounds.
    """

    table: Tensor | None
    squashed: Tensor | None
    symexp: Tensor | None
    scale: Tensor | None
    offset: Tensor | None
    low: Tensor | None
    high: Tensor | None

    def __init__(self, layout: ActionLayout, squashed: bool = False, symexp: bool = False) -> None:
        super().__init__()
        self.layout = layout
        continuous = continuous_columns(layout)
        low, high = bounds_of(layout.leaves)
        low, high = np.where(low > -UNBOUNDED, low, -np.inf), np.where(high < UNBOUNDED, high, np.inf)
        bounded = continuous & np.isfinite(low) & np.isfinite(high)
        start, end = np.where(bounded, low, -1), np.where(bounded, high, 1)
        self._scale = (end - start) / 2
        self._symexp = continuous & ~bounded & symexp
        self._offset = np.select([self._symexp, continuous], [np.clip(0, low, high), (end + start) / 2], low)
        self._squashed = continuous & squashed
        self._all_squashed = bool(self._squashed.all())
        constant(self, "table", layout.table)
        constant(self, "squashed", self._squashed if self._squashed.any() else None, torch.bool)
        constant(self, "symexp", self._symexp if self._symexp.any() else None, torch.bool)
        constant(self, "scale", self._scale if (self._scale != 1).any() else None)
        constant(self, "offset", self._offset if self._offset.any() else None)
        constant(self, "low", low if np.isfinite(low[continuous]).any() else None)
        constant(self, "high", high if np.isfinite(high[continuous]).any() else None)

    def forward(self, action: Tensor) -> Tensor:
        if self.table is not None:
            return self.table.index_select(0, action[:, 0].long())
        if self.squashed is not None:
            action = action.tanh() if self._all_squashed else torch.where(self.squashed, action.tanh(), action)
        if self.symexp is not None:
            grown = action.clamp(0.0, _LARGEST_EXPONENT).exp() - (-action).clamp(0.0, _LARGEST_EXPONENT).exp()
            action = torch.where(self.symexp, grown, action)
        if self.scale is not None:
            action = action * self.scale
        if self.offset is not None:
            action = action + self.offset
        if self.low is not None:
            action = torch.maximum(action, self.low)
        if self.high is not None:
            action = torch.minimum(action, self.high)
        return action

    def inverse(self, command: np.ndarray) -> np.ndarray:
        """The actions [..., width] that give recorded commands [..., command_width]."""
        if self.layout.table is not None:
            matches = np.isclose(command[..., None, :], self.layout.table, rtol=1e-5, atol=1e-6).all(-1)
            if not matches.any(-1).all():
                stray = command[~matches.any(-1)].reshape(-1, command.shape[-1])[0]
                raise UsageError(f"The action {stray.tolist()} is not among the allowed actions. Add it to their list.")
            return matches.argmax(-1)[..., None].astype(np.float32)
        action = (command - self._offset) / np.where(self._scale > 0, self._scale, 1)
        action = np.where(self._symexp, np.sign(action) * np.log1p(np.abs(action)), action)
        return np.where(self._squashed, np.arctanh(action.clip(-INSIDE, INSIDE)), action).astype(np.float32)
