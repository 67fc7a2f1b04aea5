"""Deep Q-learning (Mnih et al. 2015), and by its settings everything up to Rainbow (Hessel et al. 2018)."""

from typing import Literal, Self

import torch
from pydantic import model_validator
from torch import Tensor

from rollick.algorithms.base import Positive, Setup, Stateful, inherited
from rollick.algorithms.maths import mean
from rollick.algorithms.off_policy import OffPolicy, OffPolicyLearner, following
from rollick.capacity import require_memory
from rollick.engine import Adam, Loop, Noise, Target
from rollick.errors import UsageError
from rollick.experience import ACTION, REWARD, WEIGHT
from rollick.experience.sampling import AHEAD, DISCOUNT
from rollick.policies import FIRST, MEMORY, Batch
from rollick.policies.noisy import perturbed
from rollick.policies.q_network import QNetwork, QPolicy, QSettings, averaged
from rollick.seeds import derive
from rollick.settings import Count, Field, NonNegativeScheduled, Schedule, exponential, linear
from rollick.spaces import MASK, Seat


class DQN(OffPolicy, QSettings):
    """Learns the value of each discrete action from a replay buffer, and explores at random now and then."""

    learning_rate: NonNegativeScheduled = inherited(OffPolicy, "learning_rate", 5e-4)
    batch_size: Count = inherited(OffPolicy, "batch_size", 32)
    train_freq: Count = inherited(OffPolicy, "train_freq", 4)
    tau: float = inherited(OffPolicy, "tau", 1.0)
    max_grad_norm: Positive | None = inherited(OffPolicy, "max_grad_norm", 10.0)
    target_network: bool = Field(True, description="Bootstrap from a network that lags behind the one that learns.")
    target_update_interval: Count = Field(1000, gt=0, description="Steps between moves of the target network, by tau.")
    double_q: bool = Field(False, description="The learning network picks the next action, and the target values it.")
    loss: Literal["huber", "mse"] = Field(
        "huber", description="huber is linear in a TD error above 1. Quantiles always have their own Huber loss."
    )
    optimizer_eps: Positive = Field(1e-8, description="What Adam adds to its divisor.")
    exploration_initial_eps: float = Field(1.0, ge=0, le=1, description="Epsilon, the chance of a random action.")
    exploration_final_eps: float = Field(0.05, ge=0, le=1, description="The floor that epsilon falls to.")
    exploration_fraction: float = Field(0.1, gt=0, le=1, description="The share of the budget that the fall takes.")
    exploration_steps: Count | None = Field(None, gt=1, description="The steps that it takes, in place of a share.")
    exploration_decay: Literal["linear", "exponential"] = Field("linear", description="The shape of the fall.")

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        for name in ("critic_arch", "critic_keys", "central_critic"):
            if getattr(self, name):
                raise UsageError(f"DQN acts on its values, so it has no critic for {name}. Leave it out, or use ppo.")
        if not self.target_network and (self.double_q or self.tau < 1):
            name = "double_q" if self.double_q else "tau below 1"
            raise UsageError(f"{name} needs a target network, and target_network is off. Change one of the two.")
        if self.exploration_decay == "exponential" and not (
            self.exploration_initial_eps and self.exploration_final_eps
        ):
            raise UsageError("exploration_decay=exponential never reaches 0. Give both epsilons a value above 0.")
        return self

    def schedules(self) -> dict[str, Schedule]:
        fall = linear if self.exploration_decay == "linear" else exponential
        over = self.exploration_steps or self.exploration_fraction
        return super().schedules() | {"epsilon": fall(self.exploration_initial_eps, self.exploration_final_eps, over)}

    def make_policy(self, seat: Seat, seed: int, seats: int = 1) -> QPolicy:
        if seat.action.continuous_size:
            others = "ppo" if seat.action.mask_size else "sac, td3 or ppo"
            raise UsageError(
                f"{type(self).__name__} needs discrete actions, but the action space is {seat.action.space}. "
                f"Use {others}, or list some of the actions in allowed_actions."
            )
        return QPolicy(seat, self, seed, seats)

    def make_learner(self, policy: QPolicy, setup: Setup) -> "DQNLearner":
        return DQNLearner(self, policy, setup)


class Rainbow(DQN):
    """DQN with all six extensions switched on. Its return distribution is in quantiles (Dabney et al. 2018)."""

    double_q: bool = inherited(DQN, "double_q", True)
    dueling: bool = inherited(DQN, "dueling", True)
    n_steps: Count = inherited(DQN, "n_steps", 3)
    prioritized_replay: bool = inherited(DQN, "prioritized_replay", True)
    prioritized_replay_alpha: float = inherited(DQN, "prioritized_replay_alpha", 0.5)
    n_quantiles: int = inherited(DQN, "n_quantiles", 16)
    noisy: bool = inherited(DQN, "noisy", True)
    exploration_initial_eps: float = inherited(DQN, "exploration_initial_eps", 0.0)
    exploration_final_eps: float = inherited(DQN, "exploration_final_eps", 0.0)


def huber(error: Tensor) -> Tensor:
    """Half the square of each error up to 1, and linear beyond."""
    slope = error.detach().clamp(-1, 1)
    return slope * (error - 0.5 * slope)


def quantile_loss(quantiles: Tensor, targets: Tensor, levels: Tensor) -> Tensor:
    """Dabney et al. 2018, eq. 10. quantiles [..., Q] at `levels` [Q] and samples of the target [..., Q] to [...]."""
    error = targets.unsqueeze(-2) - quantiles.unsqueeze(-1)
    side = torch.where(error.detach() < 0, 1 - levels.unsqueeze(1), levels.unsqueeze(1))
    return (side * huber(error)).flatten(-2).sum(-1) / targets.shape[-1]


class DQNLearner(OffPolicyLearner):
    settings: DQN
    policy: QPolicy

    def __init__(self, settings: DQN, policy: QPolicy, setup: Setup) -> None:
        super().__init__(settings, policy, setup)
        self.optimizer = Adam(
            policy.network.parameters(), 0.0, eps=settings.optimizer_eps, max_grad_norm=settings.max_grad_norm
        )
        self.follow("learning_rate", self.optimizer.set_learning_rate)
        self.follow("epsilon", self.set_epsilon)
        self.target = Target(policy.network) if settings.target_network else None
        self.noise = Noise(derive(setup.seed, "weight noise")).to(policy.device)
        require_memory(4 * 4 * settings.batch_size * settings.n_quantiles**2, "A batch's pairs of quantiles")
        self.levels = (torch.arange(settings.n_quantiles, device=policy.device) + 0.5) / settings.n_quantiles
        self.losses = self.meter("loss", "td_error", "mean_q", "grad_norm")
        self.record(self.step)
        if self.target is not None:
            self.moves = Loop([self.engine.record(self._move_target, {}, "target")])

    def improve(self, before: int) -> None:
        interval = self.settings.target_update_interval
        due = self.collected // interval - before // interval
        if due and self.target is not None:
            self.moves.run(due if self.settings.tau < 1 else 1)
        super().improve(before)

    def step(self, batch: Batch) -> Tensor:
        """One gradient step on a batch. Returns the size of each row's TD error."""
        settings, policy, weight = self.settings, self.policy, batch[WEIGHT]
        returns, later, judge, mask = self._along_sequences(batch) if policy.memory_size else self._at_both_ends(batch)
        with torch.no_grad():
            # Every branch learns towards the mean of them all (Tavakoli et al. 2018, eq. 6).
            best = averaged(policy.taken(later, policy.greedy(judge, mask)), 1)
            target = (batch[REWARD].unsqueeze(1) + batch[DISCOUNT].unsqueeze(1) * best).unsqueeze(1)
        taken = policy.taken(returns, batch[ACTION])
        q = averaged(taken, 2)
        error = averaged(target, 2) - q
        if settings.n_quantiles > 1:
            losses = quantile_loss(taken, target, self.levels)
        else:
            losses = huber(error) if settings.loss == "huber" else error.square()
        loss = mean(averaged(losses, 1), weight)
        grad_norm = self.optimizer.minimize(loss)
        with torch.no_grad():
            size, share = averaged(error.abs(), 1), self.shares(weight)
            self.losses.add(
                loss=loss, td_error=mean(size, share), mean_q=mean(averaged(q, 1), share), grad_norm=grad_norm
            )
        return size

    def _at_both_ends(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        """Returns now; and where the transitions end, those to bootstrap from, those that pick, and the mask."""
        network, after = self.policy.network, following(batch)
        with torch.no_grad():
            prepared = self.policy.inputs(after)
            network.eval()  # a target is not to be blurred by Dropout, nor to move BatchNorm
            later = self._returns(network if self.target is None else self.target.module, prepared)
            judge = self._returns(network, prepared) if self.settings.double_q else later
            network.train()
        return self._returns(network, self.policy.inputs(batch)), later, judge, after.get(MASK)

    def _along_sequences(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        """The same from stored memory and a burn-in (Kapturowski et al. 2019)."""
        prepared, ahead = self.policy.inputs(batch), batch[AHEAD].long()
        cut = self.settings.burn_in * self.settings.batch_size

        def unroll(network: QNetwork) -> Tensor:
            return self._returns(network, *self.burn_in(network.trunk, prepared, batch[MEMORY], batch[FIRST]))

        returns = unroll(self.policy.network)
        with torch.no_grad():
            later = (returns if self.target is None else unroll(self.target.module)).index_select(0, ahead)
            judge = returns.index_select(0, ahead) if self.settings.double_q else later
        mask = batch[MASK][cut:].index_select(0, ahead) if MASK in batch else None
        return returns[: ahead.shape[0]], later, judge, mask

    def _returns(self, network: QNetwork, prepared: Batch, *remembered: Tensor | None) -> Tensor:
        with perturbed(network, self.noise):
            return network(prepared, *remembered)[0]

    def _move_target(self, _: Batch) -> Batch:
        assert self.target is not None
        self.target.follow(self.settings.tau)
        return {}

    def parts(self) -> dict[str, Stateful]:
        own: dict[str, Stateful] = {"optimizer": self.optimizer, "noise": self.noise}
        return super().parts() | own | ({} if self.target is None else {"target": self.target})

    def describe(self) -> list[str]:
        settings = self.settings
        move = "copied" if settings.tau == 1 else f"moved by {settings.tau:g}"
        target = f"target network {move} every {settings.target_update_interval:,} steps"
        target = ("double Q, " * settings.double_q + target) if settings.target_network else "no target network"
        return [*super().describe(), target]

    def metrics(self) -> dict[str, float]:
        return super().metrics() | {"epsilon": self.policy.randomness.item()}
