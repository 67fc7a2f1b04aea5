"""What every bonus is, and the options that all of them take."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from rollick.engine import Noise
from rollick.errors import UsageError
from rollick.experience import ACTION, NEXT
from rollick.policies import mlp
from rollick.policies.networks.encoders import Encoder, make_encoder
from rollick.rewards.intrinsic.senses import Senses, Step
from rollick.settings import Count, Field, Part, Scheduled, Settings

BONUS = "bonus"

Arrays = Mapping[str, np.ndarray]


class BonusOptions(Settings):
    """How a bonus becomes a reward: it is normalised, squashed and scaled, in that order."""

    scale: Scheduled = Field(0.01, description="What the bonus is multiplied by: a number or a schedule.")
    normalize: Literal["rms", "standard", "none"] = Field(
        "rms", description="Divide by the running root mean square, or standardise to mean 0 and deviation 1."
    )
    normalize_window: Count = Field(100_000, gt=0, description="About how many steps those statistics remember.")
    squash: Literal["clamp", "tanh", "none"] = Field("clamp", description="How the bonus is held within the limit.")
    limit: float = Field(5.0, gt=0, description="The largest size of the bonus before scaling.")
    start: Count = Field(0, description="Steps during which the bonus only learns, and pays nothing.")
    floor: float = Field(1e-8, gt=0, description="The least that any divisor can be.")
    keys: list[str] = Field([], description="The keys of a Dict observation that it sees, if not the actor's.")


class NetworkOptions(BonusOptions):
    """Options of a bonus that has networks."""

    encoder: Part = Field("auto", description="What reads the observation: auto, flatten, cnn or your own module.")
    net_arch: list[Annotated[int, Field(gt=0)]] = Field([64, 64], description="The hidden layers of each network.")
    learning_rate: float = Field(1e-3, ge=0, description="Adam's step size.")
    batch_size: Count = Field(64, gt=0, description="Transitions in a minibatch.")
    passes: float = Field(1.0, gt=0, le=1000, description="How often each transition is learned from, on average.")
    buffer_size: Count | None = Field(
        None, gt=0, description="The latest transitions that minibatches come from. The default is 2,048, or 32 MB."
    )


class Bonus(nn.Module):
    """An intrinsic reward. A subclass defines `measure`, and `loss` if it learns; both are recorded on the tape.

    One that remembers earlier transitions also defines `reward`, and keeps what it remembers in `arrays`.
    """

    Options: ClassVar[type[BonusOptions]] = NetworkOptions

    def __init__(self, senses: Senses, options: Any) -> None:
        super().__init__()
        self.senses = senses
        self.options = options
        #: NumPy arrays that are saved with the run, and restored in place.
        self.arrays: dict[str, np.ndarray] = {}

    def measure(self, step: Step) -> dict[str, Tensor]:
        """Tensors with a row per transition. Unless `reward` is defined too, "bonus" [N] is what is paid."""
        return {}

    def loss(self, step: Step) -> Tensor:
        """What the trainable parameters minimise, per transition. [N]"""
        raise UsageError(f"{type(self).__name__} has trainable parameters but no loss. Define one, or freeze them.")

    def reward(self, measured: Arrays, rows: Arrays) -> np.ndarray:
        """The bonuses of new rows, before normalising. Each row comes once, and each "lane"'s in order. [N]"""
        if BONUS not in measured:
            raise UsageError(f'{type(self).__name__}.measure must return a dict with a tensor under "{BONUS}".')
        return measured[BONUS]

    def metrics(self) -> dict[str, float]:
        """Numbers to add to each report."""
        return {}

    def encoder(self) -> Encoder:
        """A new module from a step's observation to [N, size]: a CNN for images, and vectors as they are."""
        senses = self.senses
        return make_encoder(senses.inputs, senses.settings.model_copy(update={"encoder": self.options.encoder}))

    def network(self, inputs: int, outputs: int) -> nn.Sequential:
        """A new network with the hidden layers of `net_arch`."""
        return mlp(inputs, self.options.net_arch, self.senses.settings, outputs)

    def embedding(self, features: int) -> nn.Sequential:
        """A new encoder followed by a new network: from a step's observation to [N, features]."""
        encoder = self.encoder()
        return nn.Sequential(encoder, self.network(encoder.size, features))

    @torch.no_grad()
    def inspect(self, observation: Any, action: Any, next_observation: Any) -> dict[str, np.ndarray]:
        """What `measure` gives for a transition or a batch of them, with actions as the environment takes them."""
        senses = self.senses
        columns = {ACTION: senses.commands.inverse(senses.seat.action.pack(action))}
        leading = columns[ACTION].shape[:-1]
        for prefix, value in (("", observation), (NEXT, next_observation)):
            packed = senses.seat.observation.pack(value)
            for leaf in senses.leaves:
                if packed[leaf.key].shape != leading + leaf.shape:
                    raise UsageError(
                        f"{leaf.name} has shape {packed[leaf.key].shape}, but these actions need "
                        f"{leading + leaf.shape}. Give as many observations as actions, resized and stacked as in "
                        "training."
                    )
                columns[prefix + leaf.key] = packed[leaf.key]
        batch = {name: torch.tensor(array.reshape(-1, *array.shape[len(leading) :])) for name, array in columns.items()}
        measured = self.measure(senses(batch))
        return {name: value.numpy().reshape(leading + value.shape[1:]) for name, value in measured.items()}

    def to_state(self) -> dict[str, Any]:
        """Copies of the weights and of `arrays`."""
        weights = {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}
        return {"weights": weights, "arrays": {name: array.copy() for name, array in self.arrays.items()}}

    def load_state(self, state: Mapping[str, Any]) -> None:
        self.load_state_dict({name: torch.from_numpy(np.array(value)) for name, value in state["weights"].items()})
        for name, array in self.arrays.items():
            array[...] = state["arrays"][name]


class Random(Bonus):
    """A uniform draw from 0 to 1: the control, which shows what merely being paid does."""

    Options = BonusOptions

    def __init__(self, senses: Senses, options: BonusOptions) -> None:
        super().__init__(senses, options)
        self.noise = Noise(int(torch.randint(2**62, ())))

    def measure(self, step: Step) -> dict[str, Tensor]:
        return {BONUS: self.noise.uniform([len(step.action)])}


def squared_error(prediction: Tensor, target: Tensor) -> Tensor:
    """The mean over features. [N, F] in, [N] out."""
    return (prediction - target).square().mean(1)
