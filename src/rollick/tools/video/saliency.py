"""What a policy's network looks at."""

import copy
import itertools
from collections.abc import Callable, Mapping
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_input

from rollick.policies import DRIFT, MEMORY, Policy, Trunk
from rollick.policies.networks.cnn import Cnn
from rollick.policies.networks.encoders import Joined, Own
from rollick.policies.preprocessing.preprocessors import OneHot
from rollick.spaces import MASK

_MOST_OUTPUTS = 16

#: A convolution with its input and its output.
Layer = tuple[nn.Conv2d, Tensor, Tensor]


def visual_backprop(layers: list[Layer]) -> Tensor:
    """Bojarski et al. 2016: each layer's mean activation, masked by the next one's scaled up. [height, width]"""
    mask = torch.ones(())
    for convolution, seen, output in reversed(layers):
        active = output.relu().mean(1, keepdim=True) * mask
        # The gradient of a convolution with weights of 1 is the transposed one, padded to the size below.
        mask = conv2d_input(
            (1, 1, *seen.shape[2:]),
            torch.ones(1, 1, *convolution.kernel_size),
            active / active.max().clamp(min=1e-30),
            convolution.stride,
            convolution.padding,
            convolution.dilation,
        )
    return mask[0, 0]


class Saliency:
    """Follows one seat through its episodes, with a memory of its own."""

    def __init__(self, policy: Policy) -> None:
        self.policy = copy.deepcopy(policy).cpu().requires_grad_(False)
        self._keys = self.policy.inputs.actor_keys
        self._networks = _picture_networks(self.policy)
        # The actor's is the first in every built-in policy.
        self._head = next((part for name, part in self.policy.named_modules() if name.endswith("head")), None)
        self.reset()

    def reset(self) -> None:
        self._memory = torch.zeros(1, self.policy.memory_size)

    def look(self, seen: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """For one row of a seat's columns, values from 0 to 1: [height, width] for a picture, else one per feature.

        A picture that a plain stack of convolutions reads gets VisualBackProp. All else gets the size of the gradient
        of the head's outputs, for a change of one standard deviation where observations are normalised.
        """
        prepared, layers, outputs = self._decide(seen)
        maps = {key: visual_backprop(layers[key]) for key in layers if _is_chain(layers[key], prepared[key])}
        others = {key: prepared[key] for key in self._keys if key not in maps and key in prepared}
        pictures, features = self.policy.inputs.pictures, {}
        for key, gradient in _gradients(outputs, others).items():
            if key in pictures:
                maps[key] = gradient.sum(0)
            elif isinstance(self.policy.inputs.preprocessors[key], OneHot):
                features[key] = gradient[others[key][0] != 0]
            else:
                features[key] = gradient
        largest = max((float(values.max()) for values in features.values()), default=0) or 1
        scaled = {key: (each - each.min()) / (each.max() - each.min()).clamp(min=1e-30) for key, each in maps.items()}
        scaled |= {key: values / largest for key, values in features.items()}
        return {key: values.detach().numpy() for key, values in scaled.items()}

    def _decide(self, seen: Mapping[str, np.ndarray]) -> tuple[dict[str, Tensor], dict[str, list[Layer]], Tensor]:
        """One forward pass: the prepared inputs, each picture's convolutions, and the numbers that make the action."""
        policy = self.policy
        prepared: dict[str, Tensor] = {}
        layers: dict[str, list[Layer]] = {key: [] for key in self._networks}
        scores: list[Tensor] = []

        def note_input(key: str) -> Callable[..., Tensor]:
            return lambda module, given, output: prepared.setdefault(key, output.detach().requires_grad_())

        def note_layer(key: str) -> Callable[..., None]:
            return lambda module, given, output: layers[key].append((module, given[0], output.detach().clone()))

        with ExitStack() as hooks, torch.enable_grad():
            for key in self._keys:
                hooks.enter_context(policy.inputs.preprocessors[key].register_forward_hook(note_input(key)))
            for key, network in self._networks.items():
                for part in network.modules():
                    if isinstance(part, nn.Conv2d):
                        hooks.enter_context(part.register_forward_hook(note_layer(key)))
            if self._head is not None:
                hooks.enter_context(self._head.register_forward_hook(lambda *call: scores.append(call[-1])))
            batch = {key: torch.tensor(seen[key]).unsqueeze(0) for key in (*self._keys, MASK) if key in seen}
            batch |= {MEMORY: self._memory} if policy.memory_size else {}
            batch |= {DRIFT: torch.zeros(1, policy.drift_size)} if policy.drift_size else {}
            decision = policy.decide(batch, explore=False)
            if decision.memory is not None:
                self._memory = decision.memory.detach()
            if not scores:
                return prepared, layers, torch.cat([decision.command[0], decision.log_prob])
            outputs, categories = scores[0][0].flatten(), policy.seat.action.categories
            # Raising all logits, or all action values, by the same amount changes no choice.
            only_choice = len(categories) == 1 and not policy.seat.action.continuous_size
            return prepared, layers, outputs - outputs.mean() if only_choice else outputs


def _picture_networks(policy: Policy) -> dict[str, nn.Module]:
    """The actor's module for each picture, where it has one that may be convolutional."""
    encoder = next((part.encoder for part in policy.modules() if isinstance(part, Trunk)), None)
    if isinstance(encoder, Joined):
        pairs = zip(encoder.pictures, encoder.networks, strict=True)
        return {key: network for key, network in pairs if isinstance(network, Cnn)}
    pictures = [key for key in policy.inputs.actor_keys if key in policy.inputs.pictures]
    return {pictures[0]: encoder} if isinstance(encoder, Own) and len(pictures) == 1 else {}


def _is_chain(layers: list[Layer], picture: Tensor) -> bool:
    """Whether each convolution reads the one before through nothing but a ReLU, which is what VisualBackProp needs."""
    if not layers or layers[0][1].shape != picture.shape or any(isinstance(each[0].padding, str) for each in layers):
        return False
    links = itertools.pairwise(layers)
    return all(torch.equal(functional.relu(output), seen) for (_, _, output), (_, seen, _) in links)


def _gradients(outputs: Tensor, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """For each input, the summed size of the gradients of the largest outputs."""
    totals = {key: torch.zeros_like(values[0]) for key, values in inputs.items()}
    if inputs and outputs.requires_grad:
        for index in outputs.topk(min(len(outputs), _MOST_OUTPUTS)).indices:
            chosen = functional.one_hot(index, len(outputs)).float()
            found = torch.autograd.grad(outputs, [*inputs.values()], chosen, retain_graph=True, materialize_grads=True)
            for key, gradient in zip(inputs, found, strict=True):
                totals[key] += gradient[0].abs()
    return totals
