"""Magnetic mirror descent (Sokota et al. 2023), for games with hidden information or simultaneous moves.

Plain self-play circles around an equilibrium that needs chance, such as a bluff at the right rate. Here PPO's loss also
pulls the policy toward a magnet, which damps the circling. The magnet trails the policy, so unlike a large entropy
bonus it leaves no bias behind (Perolat et al. 2021). It is also the policy that is evaluated, loaded and exported.
"""

import torch
from torch import Tensor

from rollick.algorithms.base import Setup, inherited
from rollick.algorithms.maths import mean, standardized
from rollick.algorithms.on_policy import OnPolicy, OnPolicyLearner
from rollick.algorithms.ppo import clipped_surrogate
from rollick.experience import ACTION, ADVANTAGE, LOG_PROB, RETURN, WEIGHT
from rollick.policies import Batch
from rollick.policies.averaged import AveragedPolicy
from rollick.policies.distributions.actions import ILLEGAL, ActionDistribution
from rollick.settings import Count, Field, NonNegativeScheduled
from rollick.spaces import Seat


class MMD(OnPolicy):
    """PPO with a pull toward a slowly moving copy of the policy. In self-play it approaches an equilibrium."""

    ent_coef: NonNegativeScheduled = inherited(OnPolicy, "ent_coef", 0.02)
    batch_size: Count = Field(256, gt=1, description="Rows in a minibatch.")
    n_epochs: Count = Field(2, gt=0, description="Passes over each rollout.")
    clip_range: NonNegativeScheduled = Field(0.2, description="How far the probability ratio may move in one update.")
    vf_coef: NonNegativeScheduled = Field(0.5, description="The weight of the value loss.")
    barrier_coef: NonNegativeScheduled = Field(
        0.03, description="The weight of a log barrier, which keeps every legal action from dying out."
    )
    magnet_coef: NonNegativeScheduled = Field(0.1, description="The weight of the KL divergence from the magnet.")
    magnet_lag: float = Field(
        0.2, gt=0, le=1, description="The magnet is the mean of the policy over about this share of the steps so far."
    )

    def make_policy(self, seat: Seat, seed: int, seats: int = 1) -> AveragedPolicy:
        return AveragedPolicy(seat, self, seed, seats)

    def make_learner(self, policy: AveragedPolicy, setup: Setup) -> "MMDLearner":
        return MMDLearner(self, policy, setup)


def log_barrier(distribution: ActionDistribution) -> Tensor:
    """The mean of -log p over each row's legal actions. [N]

    The entropy's gradient vanishes with an action's probability. This one does not, so a line of play that was given
    up is still tried, and can come back when the opponent has stopped expecting it.
    """
    if distribution.discrete is None:
        return torch.zeros_like(distribution.entropy())
    legal = (distribution.discrete.logits > ILLEGAL / 2).float()
    return -((distribution.discrete.log_probs * legal).sum(2) / legal.sum(2).clamp(min=1)).sum(1)


class MMDLearner(OnPolicyLearner):
    settings: MMD

    def __init__(self, settings: MMD, policy: AveragedPolicy, setup: Setup) -> None:
        super().__init__(settings, policy.latest, setup)
        self.magnet = policy
        self.ent_coef = self.coefficient("ent_coef")
        self.vf_coef = self.coefficient("vf_coef")
        self.clip_range = self.coefficient("clip_range")
        self.barrier_coef = self.coefficient("barrier_coef")
        self.magnet_coef = self.coefficient("magnet_coef")
        self.losses = self.meter("policy_loss", "value_loss", "entropy", "magnet_kl", "grad_norm")
        self.passes = self.descent(self.step, settings.batch_size)

    def improve(self) -> None:
        self.passes.run(self.settings.n_epochs)

    def update(self) -> None:
        super().update()
        window = self.settings.magnet_lag * self.steps
        self.magnet.follow(self.lanes.quota / max(window, self.lanes.quota))

    def step(self, batch: Batch) -> None:
        """One gradient step on a minibatch."""
        weight = batch[WEIGHT]
        distribution, value = self.policy.evaluate(batch)
        with torch.no_grad():
            magnet = self.magnet.action_distribution(batch)
        ratio = (distribution.log_prob(batch[ACTION]) - batch[LOG_PROB]).exp()
        advantage = standardized(batch[ADVANTAGE], weight) if self.settings.normalize_advantage else batch[ADVANTAGE]
        policy_loss = mean(clipped_surrogate(ratio, advantage, self.clip_range), weight)
        value_loss = mean((value - batch[RETURN]).square(), weight)
        entropy, magnet_kl = mean(distribution.entropy(), weight), mean(distribution.kl(magnet), weight)

        loss = policy_loss + self.vf_coef * value_loss - self.ent_coef * entropy + self.magnet_coef * magnet_kl
        grad_norm = self.optimizer.minimize(loss + self.barrier_coef * mean(log_barrier(distribution), weight))
        self.losses.add(
            policy_loss=policy_loss, value_loss=value_loss, entropy=entropy, magnet_kl=magnet_kl, grad_norm=grad_norm
        )

    def describe(self) -> list[str]:
        return [*super().describe(), "the policy is an average of its past, and plays by chance wherever it is used"]
