"""What DQN, TD3 and SAC share: a replay buffer, a warm-up, and many gradient steps in one call."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor

from rollick.algorithms.base import Algorithm, Learner, Positive, Setup, Stateful, inherited, require_batch
from rollick.capacity import in_units
from rollick.engine import Every, Loop, Program
from rollick.engine.routines import InPython, Routine
from rollick.errors import UsageError
from rollick.experience import NEXT, WEIGHT
from rollick.experience.hindsight import Hindsight
from rollick.experience.replay import ReplayBuffer
from rollick.experience.return_scale import ReturnScale
from rollick.experience.sampling import BatchShape, Sampler
from rollick.policies import Batch
from rollick.policies.exploring import ExploringPolicy
from rollick.policies.networks.trunk import Trunk
from rollick.seeds import derive
from rollick.settings import Count, Field, Part, Schedule, UnitScheduled, linear
from rollick.spaces import MASK
from rollick.spaces.goals import goal_leaves

#: A gradient step on a batch. The first of a learner's steps returns each row's TD error, which becomes its priority.
Step = Callable[[Batch], Tensor | None]

_TD_ERROR = "td_error"
_LONGEST_UNCOUNTED = 1024  # rows that the normaliser may lag by


class OffPolicy(Algorithm):
    """Settings of learning from a replay buffer."""

    buffer_size: Count = Field(
        1_000_000, description="Steps that the replay buffer holds. With 0, each is learned from once, as it comes."
    )
    learning_starts: Count = Field(100, description="Steps of uniformly random, legal actions before the first update.")
    random_actions: Literal["independent", "held", "reactive"] = Field(
        "independent",
        description="Random actions are new at each step, or are held for up to 100 steps. "
        "reactive also lets a random linear controller steer them in half of the episodes, to find a rare reward.",
    )
    batch_size: Count = Field(256, gt=0, description="Transitions in a batch or, with a memory, sequences.")
    train_freq: Count = Field(
        1,
        gt=0,
        description="Steps between updates, counted over all environments and seats together, "
        "so that more environments do not mean less learning per step.",
    )
    gradient_steps: int = Field(1, ge=-1, description="Gradient steps per train_freq steps; -1 is one per step.")
    n_steps: Count = Field(1, gt=0, description="Rewards that a target adds up before it bootstraps.")
    prioritized_replay: bool = Field(False, description="Draw transitions with a large TD error more often.")
    prioritized_replay_alpha: float = Field(
        0.6, ge=0, le=1, description="The power of the TD error that a transition's chance is proportional to."
    )
    prioritized_replay_beta: UnitScheduled | None = Field(
        None, description="How fully importance weights undo the bias of priorities. The default is linear(0.4, 1)."
    )
    hindsight: Literal["auto"] | bool = Field(
        "auto", description="Also learn from goals that an episode reached later. auto does so wherever it can."
    )
    hindsight_share: float = Field(0.8, gt=0, le=1, description="The share of a batch that gets such a goal.")
    normalize_rewards: bool = Field(False, description="Divide rewards by the running deviation of the return.")
    tau: float = Field(0.005, gt=0, le=1, description="How far a target network moves at a time; 1 is a copy.")
    max_grad_norm: Positive | None = Field(None, description="The gradient is scaled down to this norm.")
    sequence_length: Count = Field(
        16, gt=0, description="With a memory: the steps of a sequence that are learned from."
    )
    burn_in: Count = Field(4, description="With a memory: the steps before those, which only refresh the stored state.")
    memory_size: int = inherited(Algorithm, "memory_size", 64)
    activation: Part = inherited(Algorithm, "activation", "relu")
    init: Literal["orthogonal", "xavier", "torch"] = inherited(Algorithm, "init", "torch")

    @model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.gradient_steps == 0:
            raise UsageError("With gradient_steps=0 nothing would be learned. Give 1 or more, or -1 for one per step.")
        wanted = {
            "prioritized_replay": self.prioritized_replay,
            "n_steps above 1": self.n_steps > 1,
            "gradient_steps above 1": self.gradient_steps > 1,
            "memory": self.memory != "none",
        }
        for name, is_wanted in wanted.items():
            if is_wanted and not self.buffer_size:
                raise UsageError(f"{name} needs a replay buffer, and buffer_size is 0. Change one of the two.")
        return self

    @property
    def updates_per_step(self) -> float:
        return 1 if self.gradient_steps < 0 else self.gradient_steps / self.train_freq

    def schedules(self) -> dict[str, Schedule]:
        schedules = super().schedules()
        beta = schedules.pop("prioritized_replay_beta", linear(0.4, 1))
        return schedules | ({"prioritized_replay_beta": beta} if self.prioritized_replay else {})


def following(batch: Batch) -> Batch:
    """What was seen at the end of each of a batch's transitions, under the plain names."""
    return {name.removeprefix(NEXT): column for name, column in batch.items() if name.startswith(NEXT)}


def _quick_to_set(buffer: Tensor) -> Any:
    return buffer.numpy().data if buffer.is_cpu else buffer


class OffPolicyLearner(Learner):
    """A subclass makes its optimisers and target networks, lists them in `parts`, and then calls `record`."""

    settings: OffPolicy
    policy: ExploringPolicy
    lanes: ReplayBuffer

    def __init__(self, settings: OffPolicy, policy: ExploringPolicy, setup: Setup) -> None:
        alpha = settings.prioritized_replay_alpha if settings.prioritized_replay else None
        spec, seed = settings.lane_spec(policy, setup), derive(setup.seed, "replay")
        super().__init__(
            settings, policy, setup, ReplayBuffer(spec, settings.buffer_size, settings.train_freq, seed, alpha)
        )
        self.width = setup.width
        #: The transitions that this learner has been given, and the rows that its normaliser has counted.
        self.collected = self._counted = 0
        self._periodic: dict[str, Stateful] = {}
        self._scale = ReturnScale(self.lanes) if settings.normalize_rewards else None
        self._hindsight, self._goal_notes = self._make_hindsight(setup)
        self._epsilon = 0.0
        self._randomness = _quick_to_set(policy.randomness)
        self._value_scale = _quick_to_set(policy.value_scale.view(1))
        self.set_epsilon(0.0)
        if self.lanes.priorities is not None:
            self.follow("prioritized_replay_beta", self.lanes.priorities.set_beta)

    def record(self, step: Step, *later: tuple[int, Step]) -> None:
        """Record the gradient step. Each of `later` is (n, step), and follows it on every n-th batch.

        `BatchShape` says what a batch holds. Its WEIGHT includes the importance weights.
        """
        policy, replay, shape = self.policy, self.lanes, self.batch_shape()
        require_batch(policy, shape.width * (shape.burn_in + shape.length))
        example = shape.example(replay, [*policy.inputs.preprocessors, *([MASK] if policy.seat.masked else [])])

        def program(function: Step, name: str, rates: bool = False) -> Program:
            def learn(batch: Batch) -> dict[str, Tensor]:
                with policy.learning():
                    errors = function(batch)
                return {_TD_ERROR: errors.detach()} if rates and errors is not None else {}

            return self.engine.record(learn, example, name)

        first = program(step, "update", rates=replay.priorities is not None)
        others = [program(function, f"update {index}") for index, (_, function) in enumerate(later, 2)]
        batches = [each.inputs for each in (first, *others)]
        sampler, relabel = Sampler(replay, shape, batches, not self.settings.buffer_size), []
        if self._hindsight is not None:
            self._hindsight.bind(sampler.rows, shape.n_steps, batches)
            relabel.append(InPython(self._hindsight.relabel))
        feedback = [] if replay.priorities is None else [sampler.feedback(first.outputs[_TD_ERROR])]
        periodic = [Every(period, other) for (period, _), other in zip(later, others, strict=True)]
        self._periodic = {f"every{index}": each for index, each in enumerate(periodic)}
        self._programs = [first, *others]
        self._routines: list[Routine] = [sampler, *relabel, first, *feedback, *periodic]
        self._loop = Loop(self._routines)

    def mix_in(self, recorded: ReplayBuffer) -> None:
        """Draw the second half of every batch from recorded transitions (Ball et al. 2023)."""
        shape = self.batch_shape()
        half = replace(shape, width=shape.width // 2)
        batches = [
            {name: rows[-half.width :] for name, rows in program.inputs.items() if name != WEIGHT}
            for program in self._programs
        ]
        batches[0][WEIGHT] = np.zeros(half.width, np.float32)  # the rows keep the even weights that they have
        routines, place = self._routines, self._routines.index(self._programs[0])
        self._loop = Loop([*routines[:place], Sampler(recorded, half, batches), *routines[place:]])
        self.follow("gamma", recorded.set_gamma)

    def batch_shape(self) -> BatchShape:
        settings = self.settings
        if not settings.buffer_size:
            return BatchShape(min(settings.batch_size, max(settings.train_freq, self.width)))
        sequence = (settings.sequence_length, settings.burn_in) if self.policy.memory_size else ()
        return BatchShape(settings.batch_size, settings.n_steps, *sequence)

    def burn_in(self, trunk: Trunk, prepared: Batch, memory: Tensor, first: Tensor) -> tuple[Batch, Any, Tensor]:
        """Refresh a stored memory (Kapturowski et al. 2019). Returns the arguments as they are after the burn-in."""
        cut = self.settings.burn_in * self.settings.batch_size
        early, late = ({key: rows[part] for key, rows in prepared.items()} for part in (slice(cut), slice(cut, None)))
        with torch.no_grad():
            fresh = trunk.remember(trunk.encode(early), memory, first[:cut])[1] if cut else memory
        return late, fresh, first[cut:]

    def shares(self, weight: Tensor) -> Tensor:
        """A batch's WEIGHT, scaled to sum to 1 for the means in a report. Importance weights sum to less."""
        return weight / weight.sum() if self.settings.prioritized_replay else weight

    @property
    def warming_up(self) -> bool:
        return self.collected < self.settings.learning_starts

    def set_epsilon(self, epsilon: float) -> None:
        """The chance of a random action once the warm-up is over."""
        self._epsilon = epsilon
        self._randomness[0] = 1.0 if self.warming_up else epsilon

    def update(self) -> None:
        replay, before = self.lanes, self.collected
        self.collected += replay.ready
        if replay.priorities is not None:
            replay.priorities.admit()
        if self._scale is not None:
            self._value_scale[0] = self._scale.update()
        if self._hindsight is not None:
            self._hindsight.check()
        if self.policy.inputs.adapts:
            self._move_normalizer()
        if before < self.settings.learning_starts:
            self.set_epsilon(self._epsilon)
        if not self.warming_up:
            self.improve(before)

    def improve(self, before: int) -> None:
        """Take the gradient steps that are due, now that `collected` has risen from `before`."""
        settings = self.settings
        if not settings.buffer_size:
            # The sampler stops the loop once it has dealt out the fresh rows.
            self._loop.run(self.collected - before + 1)
        elif settings.gradient_steps < 0:
            self._loop.run(self.collected - before)
        else:
            updates = self.collected // settings.train_freq - before // settings.train_freq
            self._loop.run(updates * settings.gradient_steps)

    def parts(self) -> dict[str, Stateful]:
        optional = {"return_scale": self._scale, "hindsight": self._hindsight}
        return super().parts() | self._periodic | {name: part for name, part in optional.items() if part is not None}

    def describe(self) -> list[str]:
        settings, replay, width = self.settings, self.lanes, self.batch_shape().width
        if not settings.buffer_size:
            return [f"no replay: each step is learned from once, in batches of {width:,}"]
        kind = "prioritised replay" if settings.prioritized_replay else "replay"
        size = in_units(replay.capacity * replay.row_bytes)
        count = settings.train_freq if settings.gradient_steps < 0 else settings.gradient_steps
        pace = f"{count:,} x {width:,} {'sequences' if self.policy.memory_size else 'transitions'} every "
        pace += "step" if settings.train_freq == 1 else f"{settings.train_freq:,} steps"
        sequences = f"sequences of {settings.sequence_length} steps after a burn-in of {settings.burn_in}"
        return [
            f"{kind} of {replay.capacity:,} steps ({size}), after {settings.learning_starts:,} at random",
            pace + (f", with {settings.n_steps}-step returns" if settings.n_steps > 1 else ""),
            *([sequences] if self.policy.memory_size else []),
            *self._goal_notes,
        ]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"collected": self.collected, "counted": self._counted}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.collected, self._counted = state["collected"], state["counted"]
        super().load_state_dict(state)
        self.set_epsilon(self._epsilon)

    def _make_hindsight(self, setup: Setup) -> tuple[Hindsight | None, list[str]]:
        """Hindsight replay, if it is wanted and can be had, and lines for the header."""
        settings, seat = self.settings, self.policy.seat
        leaves = goal_leaves(seat.observation)
        if settings.hindsight is False or (settings.hindsight == "auto" and not leaves):
            return None, []
        obstacles = {
            "an observation without an achieved_goal and a desired_goal of one shape and type": not leaves,
            "an environment without compute_reward, a vector one, collectors, or added rewards": not setup.judge,
            "memory": self.policy.memory_size,
            "buffer_size=0": not settings.buffer_size,
            "clip_rewards": settings.clip_rewards,
            "frame_skip": (seat.hold or 1) > 1,
            "frame_stack": seat.stacks,
        }
        obstacle = next((name for name, applies in obstacles.items() if applies), None)
        if leaves and setup.judge and not obstacle:
            line = f"hindsight replay: {settings.hindsight_share:.0%} of a batch gets a goal that was reached later"
            return Hindsight(self.lanes, leaves, setup.judge, settings.hindsight_share), [line]
        if settings.hindsight is True:
            raise UsageError(f"hindsight does not combine with {obstacle}. Leave one of them out.")
        return None, [f"no hindsight replay, which does not combine with {obstacle}"]

    def _move_normalizer(self) -> None:
        """Count new observations, often at first and then in bulk.

        The buffer holds raw ones and target networks read through the same statistics, so nothing stored goes stale.
        """
        replay = self.lanes
        if replay.written - self._counted > min(self._counted // 16, _LONGEST_UNCOUNTED):
            rows = replay.take(replay.observed_since(self._counted))
            self.policy.inputs.update(rows if self._hindsight is None else self._hindsight.as_relabelled(rows))
            self._counted = replay.written
