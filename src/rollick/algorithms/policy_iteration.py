"""What KLENT and AlphaZero share: play by an improved policy, then fit the network to it and to the returns."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from rollick.algorithms.base import Algorithm, Learner, Positive, Setup, Stateful, inherited
from rollick.algorithms.maths import mean
from rollick.algorithms.minibatch_loop import MinibatchLoop, rounded
from rollick.engine import Adam
from rollick.errors import UsageError
from rollick.experience import ACTION, RETURN, REWARD, VALUE, WEIGHT, BatchedInference, RolloutBuffer
from rollick.experience.columns import IMPROVED, Column
from rollick.policies import Batch, Decision, Policy
from rollick.policies.commands import vouched_for
from rollick.policies.distributions.actions import ActionDistribution, Distributions, masked
from rollick.policies.networks.heads import make_head
from rollick.policies.networks.trunk import Trunk
from rollick.seeds import derive, generator
from rollick.settings import Count, Field, NonNegativeScheduled, Part, UnitScheduled
from rollick.spaces import MASK, Seat

_LARGEST_SWEEP = 256


class PolicyIteration(Algorithm):
    """Settings of learning a game from an improved policy."""

    learning_rate: NonNegativeScheduled = inherited(Algorithm, "learning_rate", 2e-3)
    # Below 1, a seat that expects to lose still puts it off, and so finds out when it need not lose.
    gamma: UnitScheduled = inherited(Algorithm, "gamma", 0.98)
    activation: Part = inherited(Algorithm, "activation", "relu")
    n_steps: Count = Field(16, gt=0, description="Decisions per seat and environment in a rollout.")
    batch_size: Count = Field(256, gt=0, description="Rows in a minibatch.")
    n_epochs: Count = Field(1, gt=0, description="Passes over each rollout.")
    gae_lambda: UnitScheduled = Field(0.8, description="From one-step returns (0) to the result of the game (1).")
    max_grad_norm: Positive | None = Field(None, description="The gradient is scaled down to this norm.")
    random_moves: float = Field(0.05, ge=0, le=1, description="The share of its moves in training that are random.")
    symmetries: bool = Field(True, description="Turn and mirror each row at random, where the game says how.")


class GamePolicy(Policy):
    """One trunk, under a logit for each move and a `critic` head."""

    settings: PolicyIteration
    critic: nn.Module

    def __init__(self, seat: Seat, settings: PolicyIteration, seed: int, seats: int = 1) -> None:
        name = type(settings).__name__
        if len(seat.action.categories) != 1 or seat.action.continuous_size:
            raise UsageError(f"{name} needs one Discrete action, not {seat.action.space}. Use ppo.")
        for setting in ("central_critic", "critic_keys", "critic_arch"):
            if getattr(settings, setting):
                raise UsageError(f"{name} has one network, so it does not combine with {setting}. Use ppo.")
        if settings.memory != "none":
            raise UsageError(f"{name} is for games that hide nothing, and does not combine with memory. Use ppo.")
        super().__init__(seat, settings, seed, seats)
        self.trunk = Trunk(self.inputs, settings)
        self.head = make_head(self.inputs, settings, self.trunk.size)
        self.distributions = Distributions(seat.action)

    @abstractmethod
    def outputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The masked logits [N, moves], and the critic's outputs [N, moves or 1]."""

    def features(self, batch: Batch) -> tuple[Tensor, Batch]:
        prepared = self.inputs(batch, self.inputs.actor_keys)
        return self.trunk(prepared)[0], prepared

    def action_distribution(self, batch: Batch) -> ActionDistribution:
        return self.distributions(self.prior_and_value(batch)[0], batch.get(MASK))

    def values(self, batch: Batch) -> Tensor:
        return self.prior_and_value(batch)[1]

    def decide(self, batch: Batch, explore: bool) -> Decision:
        distribution = self.action_distribution(batch)
        action = self.exploring(distribution, batch).sample(self.noise) if explore else distribution.mode()
        return Decision(action, vouched_for(self.commands(action), distribution.logits), distribution.log_prob(action))

    def exploring(self, distribution: ActionDistribution, batch: Batch) -> ActionDistribution:
        """With a share of random moves, which keep rare moves and unusual positions from being forgotten."""
        even = masked(torch.zeros_like(distribution.outputs), batch.get(MASK)).softmax(1)
        mixed = torch.lerp(distribution.outputs.softmax(1), even, self.settings.random_moves)
        return self.distributions((mixed + 1e-30).log(), batch.get(MASK))

    def describe(self) -> list[str]:
        return [f"actor and critic {self.trunk.describe(self.distributions.size)}", *super().describe()]


class PolicyIterationLearner(Learner):
    """Rewards are measured in the largest that has been paid, so that a win is worth 1 in any game."""

    settings: PolicyIteration
    policy: GamePolicy
    lanes: RolloutBuffer
    #: Whether the actor's search gives each row's IMPROVED policy. If not, the network does.
    searches: ClassVar[bool] = False

    def __init__(self, settings: PolicyIteration, policy: GamePolicy, setup: Setup) -> None:
        improved, spec = Column(IMPROVED, (policy.seat.action.mask_size,)), settings.lane_spec(policy, setup)
        spec = replace(spec, extra=(improved,)) if self.searches else spec
        rollout = RolloutBuffer(spec, settings.n_steps * setup.width, derive(setup.seed, "minibatches"))
        if not self.searches:
            rollout.add_column(IMPROVED, improved.shape)
        super().__init__(settings, policy, setup, rollout)
        self._seed, self._symmetries = setup.seed, setup.symmetries if settings.symmetries else ()
        self._largest_reward = 0.0
        trainable = [each for each in policy.parameters() if each.requires_grad]
        self.optimizer = Adam({"all": trainable}, 0.0, max_grad_norm=settings.max_grad_norm)
        self.follow("learning_rate", self.optimizer.set_learning_rate)
        self.losses = self.meter("policy_loss", "value_loss", "entropy")
        read = [*policy.inputs.actor_keys, *([MASK] if policy.seat.masked else [])]
        example = rollout.example(read, min(rounded(rollout.quota + 2 * setup.width), _LARGEST_SWEEP))
        self._judge = self.engine.record(self._judged, example, "values")
        self._sweep = BatchedInference(rollout, self._judge, self._judge.inputs, self._judge.outputs)
        self.passes = MinibatchLoop(self.engine, policy, rollout, self.step, settings.batch_size, extra=[IMPROVED])

    @abstractmethod
    def estimate(self, outputs: Tensor, action: Tensor) -> Tensor:
        """What is fitted to the return: [N], from the critic's outputs and the action [N, 1]."""

    def update(self) -> None:
        rollout = self.lanes
        if not self._sweep.run():
            self._judge.raise_failure()
        rollout.select_complete_rows()
        rows, rewards = rollout.rows, rollout.columns[REWARD]
        self._largest_reward = max(self._largest_reward, float(np.abs(rewards[rows]).max()))
        rewards[rows] /= self._largest_reward or 1
        self.policy.value_scale.fill_(1 / (self._largest_reward or 1))
        rollout.compute_advantages(self.current("gae_lambda"))
        for epoch in range(self.settings.n_epochs):
            self._turn(rows, generator(self._seed, "symmetries", self.steps, epoch))
            self.passes.run()
        if self.policy.inputs.adapts:
            self.policy.inputs.update(rollout.take(rows))

    def step(self, batch: Batch) -> None:
        """One gradient step on a minibatch."""
        logits, outputs = self.policy.outputs(batch)
        log_probs, improved, weight = logits.log_softmax(1), batch[IMPROVED], batch[WEIGHT]
        policy_loss = mean(-(improved * log_probs).sum(1), weight)
        value_loss = mean((self.estimate(outputs, batch[ACTION]) - batch[RETURN]).square(), weight)
        self.optimizer.minimize(policy_loss + value_loss)
        entropy = mean(-(log_probs.exp() * log_probs).sum(1), weight)
        self.losses.add(policy_loss=policy_loss, value_loss=value_loss, entropy=entropy)

    def parts(self) -> dict[str, Stateful]:
        return super().parts() | {"optimizer": self.optimizer}

    def describe(self) -> list[str]:
        turned = f", each in one of {len(self._symmetries) + 1} symmetries" if self._symmetries else ""
        return [f"rollouts of {self.lanes.quota:,} moves{turned}"]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"largest_reward": self._largest_reward}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._largest_reward = state["largest_reward"]

    @torch.no_grad()
    def _judged(self, batch: Batch) -> dict[str, Tensor]:
        prior, value = self.policy.prior_and_value(batch)
        return {VALUE: value} | ({} if self.searches else {IMPROVED: prior.softmax(1)})

    def _turn(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        """Give each row one of the game's symmetries, or leave it. Place i of a turned row has place `order[i]`."""
        columns, board = self.lanes.columns, self.policy.seat.observation.leaves[0].key
        chosen = rng.integers(len(self._symmetries) + 1, size=len(rows))
        for index, (cells, moves) in enumerate(self._symmetries):
            some = rows[chosen == index]
            for name, order in ((board, cells), (MASK, moves), (IMPROVED, moves)):
                if name in columns:
                    flat = columns[name].reshape(len(columns[name]), -1)
                    flat[some] = flat[some][:, order]
            columns[ACTION][some] = np.argsort(moves)[columns[ACTION][some].astype(np.intp)]
