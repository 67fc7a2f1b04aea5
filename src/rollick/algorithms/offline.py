"""What algorithms that learn from recorded episodes share: a window of them, and a loss on those held out."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar, Self

import torch
from pydantic import model_validator
from torch import Tensor

from rollick.algorithms.base import Algorithm, Learner, Positive, Setup, Stateful, inherited
from rollick.algorithms.minibatch_loop import MinibatchLoop
from rollick.datasets import DatasetBuffer
from rollick.engine import Adam, Program
from rollick.errors import UsageError
from rollick.experience import ACTION, LOG_PROB, VALUE
from rollick.policies import FIRST, MEMORY, ActorCritic, ActorCriticSettings, Batch
from rollick.seeds import derive, generator
from rollick.settings import Count, Field, NonNegativeScheduled
from rollick.spaces import MASK, Seat

_MINIBATCHES_PER_UPDATE = 8
_SEQUENCE_LENGTH = 32
_SCAN_WIDTH = 256
_AGREES = "agrees"


class Offline(ActorCriticSettings, Algorithm):
    """Settings of learning from a data set."""

    offline: ClassVar[bool] = True
    #: Whether it needs rewards, and so returns and a critic.
    needs_rewards: ClassVar[bool] = False

    learning_rate: NonNegativeScheduled = inherited(Algorithm, "learning_rate", 1e-3)
    batch_size: Count = Field(256, gt=0, description="Rows in a minibatch. An update is at most 8 minibatches.")
    sequence_length: Count | None = Field(
        None, gt=0, description="Rows that a memory is trained through. The default is 32."
    )
    weight_decay: float = Field(0.0, ge=0, description="Added to each weight's gradient, times that weight.")
    max_grad_norm: Positive | None = Field(1.0, description="The gradient is scaled down to this norm.")

    @model_validator(mode="after")
    def _data_can_serve_it(self) -> Self:
        if self.sequence_length and self.memory == "none":
            raise UsageError("sequence_length has no effect without a memory. Add memory=lstm, or leave it out.")
        if self.central_critic or self.discount_by == "tick":
            setting = "central_critic" if self.central_critic else "discount_by=tick"
            raise UsageError(f"{setting} does not combine with a data set, which holds only one seat's view.")
        return self

    def make_policy(self, seat: Seat, seed: int, seats: int = 1) -> ActorCritic:
        return ActorCritic(seat, self, seed, seats)


class OfflineLearner(Learner):
    """Runs `step` on the minibatches of each slice that its window has ready."""

    settings: Offline
    policy: ActorCritic
    lanes: DatasetBuffer

    def __init__(self, settings: Offline, policy: ActorCritic, setup: Setup, normalize_rewards: bool = False) -> None:
        length = (settings.sequence_length or _SEQUENCE_LENGTH) if policy.memory_size else 1
        width = max(_SCAN_WIDTH // length, 1)
        quota = _MINIBATCHES_PER_UPDATE * max(settings.batch_size // length, 1) * length
        spec, seed = settings.lane_spec(policy, setup), derive(setup.seed, "minibatches")
        super().__init__(settings, policy, setup, DatasetBuffer(spec, quota, seed, length, width, normalize_rewards))
        #: Episodes that are judged at each report and never learned from. Whoever supplies the data fills it.
        self.held_out = DatasetBuffer(spec, 1, seed, length, width)
        self.held_out.add_column(_AGREES)
        trained = policy.actor_parameters() + (policy.critic_parameters() if settings.needs_rewards else [])
        self.optimizer = Adam(trained, 0.0, weight_decay=settings.weight_decay, max_grad_norm=settings.max_grad_norm)
        self.follow("learning_rate", self.optimizer.set_learning_rate)

    @abstractmethod
    def step(self, batch: Batch) -> None:
        """One gradient step on a minibatch."""

    def record(self) -> None:
        """Record `step`. A subclass calls this once it has made all that `step` uses."""
        self._descent = MinibatchLoop(self.engine, self.policy, self.lanes, self.step, self.settings.batch_size)

    def begin_pass(self) -> None:
        """Bring up to date whatever a pass over the window needs of the current weights."""
        if self.policy.memory_size or self.settings.needs_rewards:
            self._scan(self.lanes, self._survey)

    def begin_slice(self) -> None:
        """The same for the few minibatches that are about to be learned from, whose rows are `lanes.rows`."""

    def update(self) -> None:
        if self.lanes.is_new:
            self.begin_pass()
        self.lanes.choose_slice()
        self.begin_slice()
        self._descent.run()

    def parts(self) -> dict[str, Stateful]:
        # The window is saved with the position in the data, since it can be restored only after that.
        return {name: part for name, part in super().parts().items() if name != "lanes"} | {"optimizer": self.optimizer}

    def describe(self) -> list[str]:
        sequences = f", in sequences of {self.lanes.sequence_length}" if self.policy.memory_size else ""
        return [f"minibatches of {self.lanes.quota // _MINIBATCHES_PER_UPDATE:,}{sequences}"]

    def metrics(self) -> dict[str, float]:
        held_out, metrics = self.held_out, super().metrics()
        if len(rows := held_out.decisions()):
            held_out.begin_pass(generator(0))
            self._scan(held_out, self._judge)
            metrics["held_out_loss"] = -float(held_out.columns[LOG_PROB][rows].mean())
            if not self.policy.seat.action.continuous_size:
                metrics["held_out_accuracy"] = float(held_out.columns[_AGREES][rows].mean())
        return metrics

    @cached_property
    def _survey(self) -> Program:
        needs_values = self.settings.needs_rewards
        return self._record_scan(lambda batch: {VALUE: self.policy.values(batch)} if needs_values else {}, "survey")

    @cached_property
    def _judge(self) -> Program:
        def judge(batch: Batch) -> dict[str, Tensor]:
            distribution = self.policy.action_distribution(batch)
            differences = (distribution.mode() - batch[ACTION]).abs().sum(1)
            return {LOG_PROB: distribution.log_prob(batch[ACTION]), _AGREES: (differences == 0).float()}

        return self._record_scan(judge, "judge")

    def _record_scan(self, function: Callable[[Batch], dict[str, Tensor]], name: str) -> Program:
        policy, window = self.policy, self.lanes

        @torch.no_grad()
        def scan(batch: Batch) -> dict[str, Tensor]:
            memory = policy.decide(batch, explore=False).memory if policy.memory_size else None
            return function(batch) | ({} if memory is None else {MEMORY: memory})

        names = [
            *policy.inputs.preprocessors,
            ACTION,
            *[MASK] * policy.seat.masked,
            *[FIRST] * bool(policy.memory_size),
        ]
        example = window.example(names, window.width * window.sequence_length)
        example |= window.example([MEMORY], window.width) if policy.memory_size else {}
        return self.engine.record(scan, example, name)

    def _scan(self, window: DatasetBuffer, program: Program) -> None:
        program.prepare()
        window.scan(program, program.inputs)
