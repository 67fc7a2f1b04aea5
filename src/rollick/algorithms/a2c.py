"""Advantage actor-critic: the synchronous form of Mnih et al. 2016."""

from typing import Literal

from rollick.algorithms.base import Setup, inherited
from rollick.algorithms.maths import mean, standardized
from rollick.algorithms.on_policy import OnPolicy, OnPolicyLearner
from rollick.experience import ACTION, ADVANTAGE, LOG_PROB, RETURN, WEIGHT
from rollick.policies import ActorCritic, Batch
from rollick.settings import Count, Field, NonNegativeScheduled, UnitScheduled


class A2C(OnPolicy):
    """One gradient step on each short rollout. With n_steps=1 it is the classic one-step actor-critic."""

    learning_rate: NonNegativeScheduled = inherited(OnPolicy, "learning_rate", 7e-4)
    n_steps: Count = inherited(OnPolicy, "n_steps", 5)
    gae_lambda: UnitScheduled = inherited(OnPolicy, "gae_lambda", 1.0)
    normalize_advantage: bool = inherited(OnPolicy, "normalize_advantage", False)
    optimizer: Literal["adam", "rmsprop", "rmsprop_tf"] = inherited(OnPolicy, "optimizer", "rmsprop")
    vf_coef: NonNegativeScheduled = Field(0.5, description="The weight of the value loss.")

    def make_learner(self, policy: ActorCritic, setup: Setup) -> "A2CLearner":
        return A2CLearner(self, policy, setup)


class A2CLearner(OnPolicyLearner):
    def __init__(self, settings: A2C, policy: ActorCritic, setup: Setup) -> None:
        super().__init__(settings, policy, setup)
        self.ent_coef = self.coefficient("ent_coef")
        self.vf_coef = self.coefficient("vf_coef")
        self.losses = self.meter("policy_loss", "value_loss", "entropy", "grad_norm")
        self.passes = self.descent(self.step)

    def improve(self) -> None:
        self.passes.run()

    def step(self, batch: Batch) -> None:
        weight = batch[WEIGHT]
        distribution, value = self.policy.evaluate(batch)
        log_prob = distribution.log_prob(batch[ACTION])
        # The ratio is 1, except for a decision that waited for its outcome through an update.
        ratio = (log_prob.detach() - batch[LOG_PROB]).exp().clamp(max=2)
        advantage = standardized(batch[ADVANTAGE], weight) if self.settings.normalize_advantage else batch[ADVANTAGE]
        policy_loss = mean(-log_prob * (ratio * advantage), weight)
        value_loss = mean((value - batch[RETURN]).square(), weight)
        entropy = mean(distribution.entropy(), weight)
        grad_norm = self.optimizer.minimize(policy_loss + self.vf_coef * value_loss - self.ent_coef * entropy)
        self.losses.add(policy_loss=policy_loss, value_loss=value_loss, entropy=entropy, grad_norm=grad_norm)
