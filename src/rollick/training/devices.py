"""Where a policy computes, and in what precision. Neither is part of what is saved."""

import copy
from functools import partial

import torch
from torch import Tensor, nn

from rollick.config.run import RunSettings
from rollick.errors import UsageError
from rollick.policies import Batch, Policy
from rollick.policies.networks.encoders import Encoder

# Below this, launching a GPU's kernels should cost more than the tape's whole step. It is an estimate.
_FEWEST_PARAMETERS_FOR_GPU = 500_000


def place(policy: Policy, run: RunSettings) -> None:
    """Give a new policy the run's device and precision, before anything is recorded with it."""
    if (device := choose_device(policy, run)) != "cpu":
        policy.to(device)
    if run.precision == "bf16" and not _convolutional(policy):
        raise UsageError("precision=bf16 has no effect, as the policy has no convolutional encoder. Leave it out.")
    use_precision(policy, run.precision)


def choose_device(policy: Policy, run: RunSettings) -> str:
    if run.device == "auto":
        is_large = sum(parameter.numel() for parameter in policy.parameters()) >= _FEWEST_PARAMETERS_FOR_GPU
        return "cuda" if is_large and run.engine != "tape" and torch.cuda.is_available() else "cpu"
    if run.device != "cpu" and not getattr(torch, run.device).is_available():
        built = getattr(torch.backends, run.device).is_built()
        cause = "finds no such GPU" if built else f"was built without {run.device.upper()}"
        raise UsageError(f"device={run.device} is not possible: PyTorch {torch.__version__} {cause}. Use device=cpu.")
    return run.device


def use_precision(policy: Policy, precision: str) -> None:
    for encoder in _convolutional(policy) if precision == "bf16" else ():
        # A partial, unlike a closure, follows its encoder into a copy such as a target network.
        encoder.forward = partial(_in_bf16, encoder)


def portable(policy: Policy) -> Policy:
    """A copy as it would be loaded from a checkpoint: on the CPU, and in float32 throughout."""
    plain = copy.deepcopy(policy).cpu()
    for encoder in _convolutional(plain):
        vars(encoder).pop("forward", None)
    return plain


def _convolutional(policy: Policy) -> list[Encoder]:
    encoders = [module for module in policy.modules() if isinstance(module, Encoder)]
    return [
        each for each in encoders if any(isinstance(part, nn.Conv1d | nn.Conv2d | nn.Conv3d) for part in each.modules())
    ]


def _in_bf16(encoder: Encoder, prepared: Batch) -> Tensor:
    # A cached copy of the weights would outlive the optimiser's step.
    with torch.autocast(next(encoder.parameters()).device.type, torch.bfloat16, cache_enabled=False):
        return type(encoder).forward(encoder, prepared).float()
