"""What a bonus sees of a transition."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from rollick.errors import UsageError, unknown
from rollick.experience import ACTION, NEXT
from rollick.policies import Batch, Inputs, ModelSettings, Policy
from rollick.policies.commands import continuous_columns
from rollick.policies.preprocessing.inputs import dict_keys
from rollick.policies.preprocessing.preprocessors import constant
from rollick.spaces.layout import UNBOUNDED, bounds_of

_CLIP = 5.0  # standard deviations, as in Burda et al. 2019


@dataclass(frozen=True)
class Step:
    """A batch of transitions as tensors. Observations have a tensor per key, standardised or one-hot."""

    observation: Batch
    #: One-hot choices, then continuous values, from -1 to 1 where they have bounds. [N, action_size]
    action: Tensor
    next_observation: Batch
    #: The columns that these were made from, as the buffer stores them.
    stored: Batch


class Senses(nn.Module):
    """A bonus's preprocessor. It keeps running statistics of its own, whether or not the policy has any.

    It sees the named `keys` of a Dict observation, or else all that the actor sees. `lanes` is the number of seats in
    all worlds, each of which has an episode under way.
    """

    chooser: Tensor
    choice: Tensor
    continuous: Tensor
    centre: Tensor
    reach: Tensor

    def __init__(self, policy: Policy, n_lanes: int, keys: Sequence[str] = ()) -> None:
        super().__init__()
        self.seat, self.lanes, self.commands = policy.seat, n_lanes, copy.deepcopy(policy.commands).cpu()
        hidden = _all_but(policy, keys) if keys else policy.settings.critic_keys
        self.settings = ModelSettings(
            activation="relu", clip_observations=_CLIP, picture_codes=policy.settings.picture_codes, critic_keys=hidden
        )
        self.inputs = Inputs(self.seat, self.settings)
        self.keys = self.inputs.actor_keys
        self.leaves = [leaf for leaf in self.seat.observation.leaves if leaf.key in self.keys]
        #: The columns of the buffer that a step is made from.
        self.columns = [*self.keys, ACTION, *(NEXT + key for key in self.keys)]

        layout = self.seat.action
        self.action_size = layout.mask_size + layout.continuous_size
        continuous = continuous_columns(layout)
        low, high = bounds_of(layout.leaves)
        bounded = (low > -UNBOUNDED) & (high < UNBOUNDED) & (low < high)
        low, high = np.where(bounded, low, -1)[continuous], np.where(bounded, high, 1)[continuous]
        constant(self, "chooser", np.flatnonzero(~continuous).repeat(np.array(layout.categories, int)), torch.int64)
        constant(self, "choice", [choice for count in layout.categories for choice in range(count)])
        constant(self, "continuous", np.flatnonzero(continuous), torch.int64)
        constant(self, "centre", (high + low) / 2)
        constant(self, "reach", (high - low) / 2)

    def forward(self, batch: Batch) -> Step:
        following = {key: batch[NEXT + key] for key in self.keys}
        return Step(self.inputs(batch, self.keys), self._action(batch[ACTION]), self.inputs(following), batch)

    def _action(self, action: Tensor) -> Tensor:
        parts = [(action.index_select(1, self.chooser) == self.choice).float()] if len(self.choice) else []
        if len(self.continuous):
            # The command, because a world reacts alike to all the draws that are clipped to the same bound.
            parts.append((self.commands(action).index_select(1, self.continuous) - self.centre) / self.reach)
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


def _all_but(policy: Policy, keys: Sequence[str]) -> list[str]:
    layout = policy.seat.observation
    if not (names := dict_keys(layout)):
        raise UsageError(f"A bonus's keys need a Dict observation, but this one is {layout.space}. Leave them out.")
    for key in keys:
        if key not in names:
            raise unknown("observation key in a bonus's keys", key, names)
    return [name for name in names if name not in keys]
