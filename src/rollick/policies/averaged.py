"""A mixed policy that is a running average of the one that learns."""

from collections.abc import Mapping
from typing import Any

import torch

from rollick.policies.actor_critic import ActorCritic
from rollick.policies.settings import ActorCriticSettings
from rollick.policies.weights import Transfer
from rollick.spaces import Seat

_LEARNING = "latest"


class AveragedPolicy(ActorCritic):
    """Its own weights trail those of `latest`, which collects experience and takes the gradient steps.

    In a game, the latest weights wander around an equilibrium with the noise of each update. Their mean is nearer.
    """

    def __init__(self, seat: Seat, settings: ActorCriticSettings, seed: int, seats: int = 1) -> None:
        super().__init__(seat, settings, seed, seats)
        self.is_mixed = True
        self.latest = ActorCritic(seat, settings, seed, seats)
        self.latest.noise = self.noise
        self._restart_latest()

    @property
    def behaviour(self) -> ActorCritic:
        return self.latest

    @torch.no_grad()
    def follow(self, rate: float) -> None:
        """Move this share of the way to the latest weights. Statistics, such as the normaliser's, are copied."""
        for name, weights in self.latest.named_parameters():
            self.get_parameter(name).lerp_(weights, rate)
        for name, buffer in self.latest.named_buffers():
            self.get_buffer(name).copy_(buffer)

    def take_weights(self, state: Mapping[str, Any], only: str | None = None) -> Transfer:
        latest = self._modules.pop(_LEARNING)
        try:
            given = {name: value for name, value in state.items() if not name.startswith(f"{_LEARNING}.")}
            return super().take_weights(given, only)
        finally:
            self._modules[_LEARNING] = latest
            self._restart_latest()

    def _restart_latest(self) -> None:
        own = self.state_dict()
        self.latest.load_state_dict({name: own[name] for name in self.latest.state_dict()})
