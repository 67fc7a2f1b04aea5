"""Policies, and the parts that they are built from."""

from rollick.experience.columns import DRIFT, FIRST, MEMORY, SEAT
from rollick.policies.actor_critic import ActorCritic
from rollick.policies.commands import Commands, require_bounds
from rollick.policies.decision import Batch, Decision
from rollick.policies.distributions.actions import ActionDistribution, Distributions, masked
from rollick.policies.distributions.continuous import Gaussian, correlated
from rollick.policies.distributions.families import GaussianFamily
from rollick.policies.networks.heads import make_head
from rollick.policies.networks.layers import initialised, mlp
from rollick.policies.networks.pretrained import restoring
from rollick.policies.networks.trunk import Trunk
from rollick.policies.policy import Policy
from rollick.policies.policy_distribution import PolicyDistribution
from rollick.policies.preprocessing.inputs import Inputs
from rollick.policies.settings import ActorCriticSettings, ModelSettings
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
    "Commands",
    "Decision",
    "Distributions",
    "Gaussian",
    "GaussianFamily",
    "Inputs",
    "ModelSettings",
    "Policy",
    "PolicyDistribution",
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
