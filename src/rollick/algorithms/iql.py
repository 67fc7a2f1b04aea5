"""Implicit Q-learning (Kostrikov et al. 2022): the best of what a log shows, with no action ever tried outside it."""

from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import model_validator
from torch import Tensor

from rollick.algorithms.base import Setup, Stateful, inherited
from rollick.algorithms.marwil import AdvantageScale, imitation_weights
from rollick.algorithms.maths import mean
from rollick.algorithms.off_policy import following
from rollick.algorithms.offline import Offline, OfflineLearner
from rollick.engine import Adam, Target
from rollick.errors import UsageError
from rollick.experience import ACTION, NEXT, RETURN, REWARD, WEIGHT
from rollick.experience.batches import BatchedInference
from rollick.experience.rows import TERMINAL
from rollick.policies import ActorCritic, Batch
from rollick.policies.critics import Critics, as_move
from rollick.settings import Field, NonNegativeScheduled, Part
from rollick.spaces import Seat


class IQL(Offline):
    """Learns the value of the better recorded actions in each state, and clones those. It can outdo its whole log."""

    needs_rewards: ClassVar[bool] = True

    expectile: float = Field(
        0.8, gt=0, lt=1, description="Which recorded actions a state is valued by: 0.5 is their mean, and 1 the best."
    )
    beta: NonNegativeScheduled = Field(3.0, description="How much advantages matter; 0 is cloning.")
    max_weight: float = Field(100.0, ge=1, lt=1e30, description="The most that one action can count for.")
    tau: float = Field(0.02, gt=0, le=1, description="How far the target critics move after each gradient step.")
    normalize_rewards: bool = Field(True, description="Divide rewards by the deviation of the return, as PPO does.")
    normalize_advantage: bool = Field(
        True, description="Divide advantages by their root mean square, so that beta has no units."
    )
    activation: Part = inherited(Offline, "activation", "relu")
    share: Literal["auto", "none", "encoder", "trunk"] = inherited(Offline, "share", "none")

    @model_validator(mode="after")
    def _refuse_what_it_cannot_train(self) -> Self:
        if self.memory != "none":
            raise UsageError("iql cannot train a memory. Use marwil, or show it a few observations with frame_stack.")
        return self

    def make_policy(self, seat: Seat, seed: int, seats: int = 1) -> "IQLPolicy":
        return IQLPolicy(seat, self, seed, seats)

    def make_learner(self, policy: "IQLPolicy", setup: Setup) -> "IQLLearner":
        return IQLLearner(self, policy, setup)


class IQLPolicy(ActorCritic):
    """PPO's actor and state value, so that PPO can carry on from it, beside two critics of actions."""

    def __init__(self, seat: Seat, settings: IQL, seed: int, seats: int) -> None:
        super().__init__(seat, settings, seed, seats)
        self.action_critics = Critics(self.inputs, settings, 2)

    def describe(self) -> list[str]:
        return [*super().describe(), f"action critics {self.action_critics.describe()}"]


def expectile_loss(error: Tensor, expectile: float) -> Tensor:
    """A square in which positive errors weigh `expectile`, and the others the rest (eq. 5). [N] in and out."""
    return (expectile - (error < 0).float()).abs() * error.square()


class IQLLearner(OfflineLearner):
    settings: IQL
    policy: IQLPolicy

    def __init__(self, settings: IQL, policy: IQLPolicy, setup: Setup) -> None:
        super().__init__(settings, policy, setup, settings.normalize_rewards)
        self.critic_optimizer = Adam(policy.action_critics.parameters(), 0.0, max_grad_norm=settings.max_grad_norm)
        self.follow("learning_rate", self.critic_optimizer.set_learning_rate)
        self.target_critics = Target(policy.action_critics)
        self.beta, self.gamma = self.coefficient("beta"), self.coefficient("gamma")
        self.reward_scale = torch.ones((), device=policy.device)
        self.advantage_scale = AdvantageScale(policy.device)
        self.losses = self.meter("policy_loss", "value_loss", "critic_loss", "mean_q", "mean_weight")
        self.record()
        names = [REWARD, *(NEXT + name for name in ("kind", *policy.inputs.preprocessors))]
        self._returns = self.engine.record(self.returns, self.lanes.example(names, settings.batch_size), "returns")
        self._fill_returns = BatchedInference(self.lanes, self._returns, self._returns.inputs, self._returns.outputs)

    @torch.no_grad()
    def returns(self, batch: Batch) -> dict[str, Tensor]:
        """What the critics learn (eq. 6). It takes the next state's value, and so needs no next action."""
        after = following(batch)
        later = self.gamma * (after["kind"] != TERMINAL) * self.policy.values(after)
        return {RETURN: self.reward_scale * batch[REWARD] + later}

    def step(self, batch: Batch) -> None:
        settings, policy, share = self.settings, self.policy, batch[WEIGHT]
        prepared, move = policy.inputs(batch), as_move(policy.distributions, batch[ACTION])
        q_values = torch.stack(policy.action_critics(prepared, move))
        critic_loss = mean((q_values - batch[RETURN]).square().mean(0), share)
        self.critic_optimizer.minimize(critic_loss)
        self.target_critics.follow(settings.tau)

        with torch.no_grad():
            q_value = self.target_critics.module.lowest(prepared, move)
        distribution, value = policy.evaluate(batch)
        value_loss = mean(expectile_loss(q_value - value, settings.expectile), share)
        advantage = q_value - value.detach()
        scale = self.advantage_scale(mean(advantage.square(), share)) if settings.normalize_advantage else 1.0
        weights = imitation_weights(advantage, scale, self.beta, settings.max_weight)
        policy_loss = -mean(weights * distribution.log_prob(batch[ACTION]), share)  # eq. 7
        self.optimizer.minimize(policy_loss + value_loss)
        self.losses.add(
            policy_loss=policy_loss,
            value_loss=value_loss,
            critic_loss=critic_loss,
            mean_q=mean(q_value, share),
            mean_weight=mean(weights, share),
        )

    def begin_pass(self) -> None:
        self.lanes.select_complete_rows()
        self.reward_scale.fill_(self.lanes.reward_scale)

    def begin_slice(self) -> None:
        if not self._fill_returns.run(self.lanes.rows):
            self._returns.raise_failure()

    def parts(self) -> dict[str, Stateful]:
        own: dict[str, Stateful] = {"optimizer_critics": self.critic_optimizer, "target_critics": self.target_critics}
        return super().parts() | own | {"advantage_scale": self.advantage_scale}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"reward_scale": self.reward_scale.item()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.reward_scale.fill_(state["reward_scale"])
