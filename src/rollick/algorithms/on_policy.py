"""What PPO, A2C and TRPO share: a rollout, its advantages, and passes over it in minibatches."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self

import torch
from pydantic import model_validator
from torch import Tensor

from rollick.algorithms.base import Algorithm, Learner, Positive, Setup, Stateful
from rollick.algorithms.minibatch_loop import MinibatchLoop, rounded
from rollick.engine import Adam, Optimizer, RMSprop
from rollick.errors import UsageError
from rollick.experience import VALUE, BatchedInference, RolloutBuffer
from rollick.policies import MEMORY, ActorCritic, ActorCriticSettings, Batch
from rollick.seeds import derive
from rollick.settings import Count, Field, NonNegativeScheduled, UnitScheduled
from rollick.spaces import Seat

_LARGEST_SWEEP = 256
_LONGEST_SEQUENCE = 32


class OnPolicy(ActorCriticSettings, Algorithm):
    """Settings of learning from rollouts."""

    n_steps: Count = Field(2048, gt=0, description="Decisions per seat and environment in a rollout.")
    whole_episodes: bool = Field(
        False, description="Learn only from finished episodes; a rollout then has at least its usual size."
    )
    gae_lambda: UnitScheduled = Field(0.95, description="From one-step advantages (0) to n-step ones (1).")
    normalize_advantage: bool = Field(True, description="Standardise the advantages of each minibatch.")
    normalize_rewards: bool = Field(True, description="Divide rewards by the running deviation of the return.")
    ent_coef: NonNegativeScheduled = Field(0.0, description="The weight of the entropy bonus.")
    critic_learning_rate: NonNegativeScheduled | None = Field(
        None, description="The step size of the critic's own layers, if not learning_rate."
    )
    critic_warmup: Count = Field(0, description="Steps during which only the critic learns, as after cloning.")
    sequence_length: Count | None = Field(
        None, gt=0, description="Rows that a memory is trained through. The default is n_steps, but at most 32."
    )
    optimizer: Literal["adam", "rmsprop", "rmsprop_tf"] = Field(
        "adam", description="rmsprop_tf is TensorFlow's form, with epsilon inside the root."
    )
    optimizer_eps: Positive = Field(1e-5, description="What the optimiser adds to its divisor.")
    rmsprop_alpha: float = Field(0.99, ge=0, lt=1, description="RMSprop's decay of the mean square.")
    rmsprop_momentum: float = Field(0.0, ge=0, lt=1, description="RMSprop's momentum.")
    max_grad_norm: Positive | None = Field(0.5, description="The gradient is scaled down to this norm.")

    @model_validator(mode="after")
    def _sequences_need_memory(self) -> Self:
        if self.sequence_length and self.memory == "none":
            raise UsageError("sequence_length has no effect without a memory. Add memory=lstm, or leave it out.")
        return self

    def make_policy(self, seat: Seat, seed: int, seats: int = 1) -> ActorCritic:
        return ActorCritic(seat, self, seed, seats)


class OnPolicyLearner(Learner):
    """Works out a rollout's advantages, then lets `improve` learn from it."""

    settings: OnPolicy
    policy: ActorCritic
    lanes: RolloutBuffer

    def __init__(self, settings: OnPolicy, policy: ActorCritic, setup: Setup) -> None:
        if settings.normalize_advantage and settings.n_steps * setup.width == 1 and not settings.whole_episodes:
            raise UsageError("A lone advantage is standardised to 0. Raise n_steps, or set normalize_advantage=false.")
        length = (settings.sequence_length or min(settings.n_steps, _LONGEST_SEQUENCE)) if policy.memory_size else 1
        rollout = RolloutBuffer(
            settings.lane_spec(policy, setup),
            settings.n_steps * setup.width,
            derive(setup.seed, "minibatches"),
            sequence_length=length,
            whole_episodes=settings.whole_episodes,
            normalize_rewards=settings.normalize_rewards,
        )
        super().__init__(settings, policy, setup, rollout)
        self.width = setup.width
        self.explained = [0.0, 0]
        self.optimizer = self._make_optimizer()
        seen = [*policy.inputs.preprocessors, *([MEMORY] if policy.memory_size else [])]
        example = rollout.example(seen, min(rounded(rollout.quota + 2 * setup.width), _LARGEST_SWEEP))
        self._values = self.engine.record(self._value_of, example, "values")
        self._sweep = BatchedInference(rollout, self._values, self._values.inputs, self._values.outputs)

    @abstractmethod
    def improve(self) -> None:
        """Learn from the rollout, whose advantages and returns are ready."""

    @property
    def warming_up(self) -> bool:
        """Whether the actor must stay as it is."""
        return self.steps <= self.settings.critic_warmup > 0

    def update(self) -> None:
        rollout = self.lanes
        if self.settings.critic_warmup and "actor" in self.optimizer.groups:
            self.optimizer.set_learning_rate(0.0 if self.warming_up else self.current("learning_rate"), "actor")
        if not self._sweep.run():
            self._values.raise_failure()
        rollout.select_complete_rows()
        self.policy.value_scale.fill_(rollout.reward_scale)
        rollout.compute_advantages(self.current("gae_lambda"))
        self.explained = [self.explained[0] + rollout.explained_variance, self.explained[1] + 1]
        self.improve()
        # Only now, because a normaliser that moved between acting and learning would change the probability ratios.
        if self.policy.inputs.adapts and not self.warming_up:
            self.policy.inputs.update(rollout.take(rollout.rows))

    def descent(self, step: Callable[[Batch], None], batch_size: int | None = None) -> MinibatchLoop:
        """Record a gradient step, to be run over the minibatches of each rollout."""
        return MinibatchLoop(self.engine, self.policy, self.lanes, step, batch_size)

    def optimized(self) -> dict[str, list[Any]]:
        """The groups of parameters that the optimiser moves."""
        return {"actor": self.policy.actor_parameters(), "critic": self.policy.critic_parameters()}

    def parts(self) -> dict[str, Stateful]:
        return super().parts() | {"optimizer": self.optimizer}

    def describe(self) -> list[str]:
        settings, length = self.settings, self.lanes.sequence_length
        line = f"rollouts of {self.width} x {settings.n_steps:,} steps"
        line += ", in whole episodes" if settings.whole_episodes else ""
        return [line + (f", in sequences of {length}" if self.policy.memory_size else "")]

    def metrics(self) -> dict[str, float]:
        (total, count), self.explained = self.explained, [0.0, 0]
        return super().metrics() | ({"explained_variance": total / count} if count else {})

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"explained": self.explained}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.explained = state["explained"]

    @torch.no_grad()
    def _value_of(self, batch: Batch) -> dict[str, Tensor]:
        return {VALUE: self.policy.values(batch)}

    def _make_optimizer(self) -> Optimizer:
        settings, groups = self.settings, self.optimized()
        common: dict[str, Any] = {"eps": settings.optimizer_eps, "max_grad_norm": settings.max_grad_norm}
        optimizer: Optimizer
        if settings.optimizer == "adam":
            optimizer = Adam(groups, 0.0, **common)
        else:
            common |= {"alpha": settings.rmsprop_alpha, "momentum": settings.rmsprop_momentum}
            optimizer = RMSprop(groups, 0.0, tensorflow_style=settings.optimizer == "rmsprop_tf", **common)
        for group in groups:
            own = group == "critic" and settings.critic_learning_rate is not None
            self.follow(
                "critic_learning_rate" if own else "learning_rate", partial(optimizer.set_learning_rate, group=group)
            )
        return optimizer
