"""Trust region policy optimisation (Schulman et al. 2015), with generalised advantage estimation."""

import math
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from rollick.algorithms.base import Positive, Setup, inherited
from rollick.algorithms.maths import mean, standardized
from rollick.algorithms.minibatch_loop import MinibatchLoop
from rollick.algorithms.on_policy import OnPolicy, OnPolicyLearner
from rollick.engine import FlatParameters, NotFinite, Target, stop_if
from rollick.experience import ACTION, ADVANTAGE, LOG_PROB, RETURN, WEIGHT
from rollick.policies import ActionDistribution, ActorCritic, Batch
from rollick.policies.distributions.continuous import FromTorch
from rollick.settings import Count, Field, NonNegativeScheduled

_SOLVED = 1e-10  # the squared residual, as a share of the first, at which float32 has nothing more to give
_SIGNIFICANT = 3.84  # noise alone passes this one time in twenty, even in a policy of a single weight


class TRPO(OnPolicy):
    """One natural-gradient step on each rollout, as long as a limit on the KL divergence allows."""

    learning_rate: NonNegativeScheduled = Field(1e-3, description="The critic's step size.")
    max_grad_norm: Positive | None = Field(None, description="The critic's gradient is scaled down to this norm.")
    normalize_advantage: bool = Field(True, description="Standardise the advantages of each rollout.")
    share: Literal["auto", "none", "encoder", "trunk"] = inherited(OnPolicy, "share", "none")
    batch_size: Count = Field(128, gt=0, description="Rows in a minibatch of the critic. The actor takes all at once.")
    n_critic_updates: Count = Field(10, gt=0, description="The critic's passes over each rollout.")
    target_kl: NonNegativeScheduled = Field(
        0.01, description="The most that an update may move the policy, in mean KL."
    )
    shrink_weak_steps: bool = Field(
        True, description="Shorten the step where the gradient is weaker than sampling noise, as on a solved task."
    )
    cg_max_steps: Count = Field(15, gt=0, description="The most iterations of conjugate gradient.")
    cg_damping: float = Field(0.1, ge=0, description="What is added to the diagonal of the Fisher matrix.")
    line_search_max_iter: Count = Field(10, gt=0, description="Steps that are tried before an update is skipped.")
    line_search_shrinking_factor: float = Field(0.8, gt=0, lt=1, description="What shortens a step that failed.")

    def make_learner(self, policy: ActorCritic, setup: Setup) -> "TRPOLearner":
        return TRPOLearner(self, policy, setup)


def dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum()


def fisher_product(kl: Tensor, weights: FlatParameters, vector: Tensor) -> Tensor:
    """The Hessian of a KL divergence times a vector, without the matrix (appendix C.1). [P] in, [P] out."""
    return weights.gradient(dot(weights.gradient(kl, create_graph=True), vector))


def sampled_fisher_product(log_prob: Tensor, weight: Tensor, weights: FlatParameters, vector: Tensor) -> Tensor:
    """The mean of g (g . vector), where g is the gradient of a drawn action's `log_prob` [N]. [P] in, [P] out."""
    # The weighted sum of the g is linear in its weights, so its derivative by them gives each g . vector.
    probe = torch.zeros_like(log_prob, requires_grad=True)
    (slopes,) = torch.autograd.grad(dot(weights.gradient(dot(probe, log_prob), create_graph=True), vector), probe)
    return weights.gradient(mean(slopes * log_prob, weight))


class ConjugateGradient:
    """Solves A x = b for a positive definite A that is known only by its products. Its steps can be recorded."""

    def __init__(self, like: Tensor) -> None:
        self.b, self.x, self.residual, self.direction = (torch.zeros_like(like) for _ in range(4))

    def begin(self, b: Tensor) -> None:
        self.x.zero_()
        for vector in (self.b, self.residual, self.direction):
            vector.copy_(b)

    def step(self, times_a: Callable[[Tensor], Tensor]) -> None:
        """One iteration. It stops the program once x is found, or where rounding has left A indefinite."""
        error = dot(self.residual, self.residual)
        stop_if(error <= _SOLVED * dot(self.b, self.b))
        product = times_a(self.direction)
        length = error / dot(self.direction, product)
        stop_if(~((length > 0) & (length < math.inf)))
        self.x.add_(length * self.direction)
        self.residual.sub_(length * product)
        self.direction.copy_(self.residual + dot(self.residual, self.residual) / error * self.direction)

    def curvature(self) -> Tensor:
        """x A x, which needs no further product because A x is b less the residual."""
        return dot(self.x, self.b - self.residual)


class TRPOLearner(OnPolicyLearner):
    settings: TRPO

    def __init__(self, settings: TRPO, policy: ActorCritic, setup: Setup) -> None:
        self.weights = FlatParameters(policy.actor_parameters())
        super().__init__(settings, policy, setup)
        self.ent_coef = self.coefficient("ent_coef")
        self.target_kl = self.coefficient("target_kl")
        self.old = Target(policy)
        self.solver = ConjugateGradient(self.weights.data)
        self.old_weights, self.full_step = (torch.zeros_like(self.weights.data) for _ in range(2))
        self.old_objective, self.fraction, self.kl, self.improvement = (
            torch.zeros((), device=policy.device) for _ in range(4)
        )
        self.starts = self.meter("entropy", "grad_norm")
        self.taken = self.meter("kl", "improvement", "step_fraction")
        self.skipped = self.meter("skipped_updates")
        self.losses = self.meter("value_loss")
        self.gradient, self.solving, self.searching = map(self._as_it_acts, (self.begin, self.solve, self.try_step))
        self.critic_passes = self.descent(self.fit_critic, settings.batch_size)

    def improve(self) -> None:
        if not self.warming_up:
            self.skipped.add(skipped_updates=self.kl.new_tensor(not self.improve_actor()))
        self.critic_passes.run(self.settings.n_critic_updates)

    def improve_actor(self) -> bool:
        """Take the longest step along the natural gradient that passes (appendix C). Returns whether one did."""
        self.gradient.run()
        if not self.solver.b.isfinite().all():
            raise NotFinite
        self.solving.run(self.settings.cg_max_steps)
        curvature = self.solver.curvature()
        if not 0 < curvature < math.inf:
            return False
        self.full_step.copy_(self.solver.x * (2 * self.target_kl / curvature).sqrt() * self.evidence(curvature))
        self.old_weights.copy_(self.weights.data)
        self.fraction.fill_(1)
        self.searching.run(self.settings.line_search_max_iter)
        if not self.passed():
            self.weights.data.copy_(self.old_weights)
            return False
        self.taken.add(kl=self.kl, improvement=self.improvement, step_fraction=self.fraction)
        return True

    def evidence(self, curvature: Tensor) -> float:
        """The share of the step to take: all of it, unless the gradient's score statistic is below significance.

        Where the policy is sure and right, advantages are only the critic's errors. Their gradient is tiny, but a step
        that stretched it to the limit would undo what was learned.
        """
        if not self.settings.shrink_weak_steps:
            return 1.0
        advantages = self.lanes.columns[ADVANTAGE][self.lanes.rows]
        power = 1.0 if self.settings.normalize_advantage else float((advantages**2).mean())
        statistic, needed = len(advantages) * float(curvature), _SIGNIFICANT * power
        return 1.0 if statistic >= needed else (statistic / needed) ** 2

    def objective(self, batch: Batch, distribution: ActionDistribution) -> Tensor:
        """The surrogate of the return (eq. 14), with any entropy bonus."""
        weight = batch[WEIGHT]
        advantage = standardized(batch[ADVANTAGE], weight) if self.settings.normalize_advantage else batch[ADVANTAGE]
        ratio = (distribution.log_prob(batch[ACTION]) - batch[LOG_PROB]).exp()
        return mean(ratio * advantage + self.ent_coef * distribution.entropy(), weight)

    def divergence(self, batch: Batch, distribution: ActionDistribution) -> Tensor:
        """The mean KL divergence from the policy as it was before this update."""
        return mean(self.old.module.action_distribution(batch).kl(distribution), batch[WEIGHT])

    def begin(self, batch: Batch) -> None:
        self.old.follow()
        distribution = self.policy.action_distribution(batch)
        objective = self.objective(batch, distribution)
        gradient = self.weights.gradient(objective)
        self.old_objective.copy_(objective.detach())
        self.solver.begin(gradient)
        self.starts.add(entropy=mean(distribution.entropy(), batch[WEIGHT]), grad_norm=dot(gradient, gradient).sqrt())

    def solve(self, batch: Batch) -> None:
        """One iteration towards the natural gradient: the x for which (Fisher + damping) x is the plain one."""

        def damped_fisher(vector: Tensor) -> Tensor:
            distribution = self.policy.action_distribution(batch)
            if isinstance(distribution.continuous, FromTorch):
                # Its divergence may be written with a kink, as Laplace's is, where autograd finds no curvature.
                log_prob = distribution.log_prob(batch[ACTION])
                product = sampled_fisher_product(log_prob, batch[WEIGHT], self.weights, vector)
            else:
                product = fisher_product(self.divergence(batch, distribution), self.weights, vector)
            return product + self.settings.cg_damping * vector

        self.solver.step(damped_fisher)

    @torch.no_grad()
    def try_step(self, batch: Batch) -> None:
        """One trial of the line search."""
        self.weights.data.copy_(self.old_weights + self.fraction * self.full_step)
        distribution = self.policy.action_distribution(batch)
        self.kl.copy_(self.divergence(batch, distribution))
        self.improvement.copy_(self.objective(batch, distribution) - self.old_objective)
        stop_if(self.passed())
        self.fraction.mul_(self.settings.line_search_shrinking_factor)

    def passed(self) -> Tensor:
        """Whether the latest trial improved the objective within the limit. One that gave NaN did not."""
        return (self.kl <= self.target_kl) & (self.improvement > 0)

    def fit_critic(self, batch: Batch) -> None:
        """One gradient step. It leaves shared layers alone, since moving them would escape the trust region."""
        self.policy.actor.eval()
        loss = mean((self.policy.values(batch) - batch[RETURN]).square(), batch[WEIGHT])
        self.optimizer.minimize(loss)
        self.losses.add(value_loss=loss)

    def optimized(self) -> dict[str, list[Any]]:
        return {"critic": self.policy.critic_parameters()}

    def describe(self) -> list[str]:
        settings = self.settings
        step = f"a natural-gradient step within a KL divergence of {self.current('target_kl'):g}"
        batch_size = min(settings.batch_size, self.lanes.quota)
        critic = f"{settings.n_critic_updates} epochs of the critic in minibatches of {batch_size:,}"
        shared = ["shared layers learn from the actor's step alone"] if self.policy.shares_parameters else []
        return [*super().describe(), step, critic, *shared]

    def _as_it_acts(self, step: Callable[[Batch], None]) -> MinibatchLoop:
        """Record a pass over the whole rollout without Dropout, so that the limit holds for the policy that acts."""

        def in_eval_mode(batch: Batch) -> None:
            self.policy.eval()
            step(batch)

        return self.descent(in_eval_mode)
