"""Everything between the prepared inputs and a head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rollick.policies.decision import Batch
from rollick.policies.networks.encoders import Joined, make_encoder
from rollick.policies.networks.layers import LinearClass, mlp
from rollick.policies.networks.recurrent import MEMORIES
from rollick.policies.preprocessing.inputs import Inputs
from rollick.policies.settings import ModelSettings

_USUAL_LAYERS = (64, 64)


class Trunk(nn.Module):
    """Encoder, then memory if the settings have any, then hidden layers: prepared inputs to [N, size].

    A `critic` has the layers of `critic_arch` and also reads `inputs.critic_keys`. Those join after the memory, which
    can therefore be advanced in acting, without them; so do `extra_size` further numbers, such as an action.
    With `encoded_size` the trunk has no encoder, and is called with the features of another's. `hidden` replaces the
    settings' layers, and `remembers=False` leaves out their memory.
    """

    def __init__(
        self,
        inputs: Inputs,
        settings: ModelSettings,
        *,
        critic: bool = False,
        extra_size: int = 0,
        encoded_size: int | None = None,
        hidden: Sequence[int] | None = None,
        remembers: bool = True,
        linear: LinearClass = nn.Linear,
    ) -> None:
        super().__init__()
        self.encoder = make_encoder(inputs, settings) if encoded_size is None else None
        self.encoded_size = size = self.encoder.size if self.encoder is not None else encoded_size or 0
        self.memory = None
        if remembers and settings.memory != "none":
            self.memory = MEMORIES[settings.memory](size, settings.memory_size)
            size = self.memory.size
        self.memory_size = 0 if self.memory is None else self.memory.state_size
        #: Where `prepared` holds the memory's outputs, if whoever calls this has run the memory already.
        self.recalled = "recalled.critic" if critic else "recalled.actor"
        self.privileged = None
        if critic and inputs.critic_keys:
            self.privileged = Joined(inputs, inputs.critic_keys, settings, "auto", {})
            size += self.privileged.size
        if hidden is None:
            hidden = settings.critic_arch if critic and settings.critic_arch is not None else settings.net_arch
        if hidden is None:
            plain_cnn = self.encoder is not None and self.encoder.is_cnn and self.privileged is None and not extra_size
            hidden = () if plain_cnn else _USUAL_LAYERS
        self.sizes = [size + extra_size, *hidden]
        self.size = self.sizes[-1]
        self.layers = mlp(self.sizes[0], hidden, settings, linear=linear)
        self._activation = settings.activation.name

    def forward(
        self,
        prepared: Batch,
        memory: Tensor | None = None,
        first: Tensor | None = None,
        *,
        encoded: Tensor | None = None,
        extra: Tensor | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """Features [T * B, size] and the next memory, from memory [B, memory_size] and first [T * B]."""
        features = prepared.get(self.recalled)
        if features is None:
            features, memory = self.remember(self.encode(prepared) if encoded is None else encoded, memory, first)
        beside = [] if self.privileged is None else [self.privileged(prepared)]
        if extra is not None:
            beside.append(extra)
        return self.layers(torch.cat([features, *beside], 1) if beside else features), memory

    def encode(self, prepared: Batch) -> Tensor:
        if self.encoder is None:
            raise TypeError("This trunk has no encoder of its own. Call it with `encoded`.")
        return self.encoder(prepared)

    def remember(
        self, encoded: Tensor, memory: Tensor | None, first: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        return (encoded, None) if self.memory is None else self.memory(encoded, memory, first)

    def describe(self, outputs: int | None = None) -> str:
        """Such as "4-64-64-2 tanh", where the head gives `outputs` numbers."""
        stages = ["shared"] if self.encoder is None else [self.encoder.label] if self.encoder.label else []
        if self.memory is not None:
            stages.append(f"{type(self.memory).__name__.upper()} {self.encoded_size}-{self.memory.size}")
        sizes = "-".join(map(str, self.sizes if outputs is None else [*self.sizes, outputs]))
        return ", ".join([*stages, f"{sizes} {self._activation}" if len(self.sizes) > 1 else sizes])
