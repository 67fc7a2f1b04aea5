"""Policies, and the parts that they are built from."""

from rollick.policies.actor_critic import ActorCritic
from rollick.policies.choices import Choices
from rollick.policies.commands import Commands, require_bounds
from rollick.policies.continuous import Gaussian, correlated
from rollick.policies.decision import DRIFT, FIRST, MEMORY, SEAT, Batch, Decision
from rollick.policies.distributions import ActionDistribution, Distributions, masked
from rollick.policies.families import GaussianFamily
from rollick.policies.heads import make_head
from rollick.policies.inputs import Inputs
from rollick.policies.layers import initialised, mlp
from rollick.policies.policy import Policy
from rollick.policies.pretrained import restoring
from rollick.policies.settings import ActorCriticSettings, ModelSettings
from rollick.policies.trunk import Trunk
from rollick.policies.weights import Transfer

__all__ = [
    "DRIFT",
    "FIRST",
    "MEMORY",
    "SEAT",
    "ActionDistribution",
    "ActorCritic",
    "ActorCriticSettings",
    "Batch",
    "Choices",
    "Commands",
    "Decision",
    "Distributions",
    "Gaussian",
    "GaussianFamily",
    "Inputs",
    "ModelSettings",
    "Policy",
    "Transfer",
    "Trunk",
    "correlated",
    "initialised",
    "make_head",
    "masked",
    "mlp",
    "require_bounds",
    "restoring",
]
