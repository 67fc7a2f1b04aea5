"""Gives the first learner a head start from the user's baseline, during the run's first steps."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rollick.algorithms import Learner
from rollick.algorithms.off_policy import OffPolicyLearner
from rollick.algorithms.on_policy import OnPolicyLearner
from rollick.collector.actor import Actor
from rollick.collector.collector import Collector, StepObserver
from rollick.config.config import Config
from rollick.engine import Adam, Engine
from rollick.experience.columns import ACTION, COMMAND, MEMORY
from rollick.native import run_callee
from rollick.players.make import GameSpec, MisfitError, actor_state, make_actor, restore_actor
from rollick.policies import ActorCritic, Batch
from rollick.policies.commands import continuous_columns
from rollick.policies.distributions.actions import ILLEGAL
from rollick.seeds import derive, generator
from rollick.spaces import MASK, Columns
from rollick.training.callbacks import Callback, TrainerView
from rollick.training.roster import Player
from rollick.training.stages.stage import EnvStage, Stage

_STRAY = 0.3  # of the way from the baseline's action to a random one, or the chance of a random choice
_ROUNDS = 3
_UPDATES, _BATCH, _RATE = 200, 128, 3e-3
_DOUBT = 0.6  # the share of a cloned choice's probability that is spread evenly, so that the learner still explores


def head_start(config: Config, stage: Stage, player: Player, notes: list[str]) -> list[Callback]:
    """The callback for it, if the run can have one. Otherwise `notes` gets the reason."""
    run, learner = config.run, player.learner
    if run.baseline is None:
        return []
    assert learner is not None
    assert player.policy is not None
    # Made in any case, so that a mistake in it shows now and not in the verdict.
    seed = derive(run.seed, "baseline")
    game_spec = GameSpec.of(stage.worlds, run.env_kwargs) if stage.worlds else GameSpec(stage.name, stage.seats)
    try:
        actor = make_actor(run.baseline, game_spec, player.seats[0], seed=seed, trust=config.trust)
    except MisfitError:
        actor = None
    if not run.head_start or config.inherits_weights or config.offline:
        return []
    if not isinstance(stage, EnvStage):
        reason = "the copies are played on other machines"
    elif not (isinstance(learner, OffPolicyLearner) or _can_clone(learner)):
        reason = "this algorithm takes none"
    elif player.policy.wrapped_in or player.policy.seat.preprocessing or run.allowed_actions or run.hierarchy:
        reason = "the agent's observations or actions are not the environment's own"
    elif actor is None:
        reason = "its observations or actions are not the agent's"
    else:
        return [(_Filling if isinstance(learner, OffPolicyLearner) else _Cloning)(stage, player, actor, seed)]
    notes.append(f"the baseline gives no head start, as {reason}")
    return []


def _can_clone(learner: Learner) -> bool:
    return isinstance(learner, OnPolicyLearner) and isinstance(learner.policy, ActorCritic)


class _HeadStart(Callback, StepObserver, ABC):
    """Until the run's step `until`, asks the baseline what it would do wherever the learner decides."""

    until: int

    def __init__(self, stage: EnvStage, player: Player, baseline: Actor, seed: int) -> None:
        assert player.learner is not None
        self._stage, self._index, self._learner = stage, player.index, player.learner
        self._baseline, self._seed = baseline, seed
        self._lane = np.zeros(1, np.int64)
        self._binding = baseline.bind(stage.worlds, 1, self._lane, np.ones(1, np.int64))
        self._carried = {column.name: column.zeros(stage.worlds.acting.size) for column in baseline.carried}

    @abstractmethod
    def take(self, world: int, seat: int, row: int, wanted: np.ndarray) -> None:
        """Make use of the baseline's action [1, width] for a row of the learner's buffer."""

    def on_start(self, trainer: TrainerView) -> None:
        self._stage.collector.observers.append(self)
        self._leave_if_done()

    def on_interval(self, trainer: TrainerView) -> None:
        self._leave_if_done()

    def before_tick(self, collector: Collector) -> None:
        if collector.steps > self.until:
            return
        n_seats, lanes = len(collector.worlds.seats), self._learner.lanes
        for world, seat in np.argwhere((collector.worlds.acting != 0) & (collector.seated == self._index)).tolist():
            lane = world * n_seats + seat
            row = lanes.latest[lane]
            self.take(world, seat, row, self._ask(lane, lanes.take(row[None]), collector.lengths[world, seat] == 1))

    def state_dict(self) -> dict[str, Any]:
        return {"baseline": actor_state(self._baseline), "carried": copy.deepcopy(self._carried)} if self.every else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state:
            restore_actor(self._baseline, state["baseline"])
            self._carried = {name: column.copy() for name, column in state["carried"].items()}

    def _leave_if_done(self) -> None:
        """So that compiled worlds run at their own speed again."""
        if self._stage.steps >= self.until:
            self._stage.collector.observers.remove(self)
            self.every = 0

    def _ask(self, lane: int, seen: Mapping[str, np.ndarray], first: bool) -> np.ndarray:
        binding, policy, self._lane[0] = self._binding, self._learner.policy, lane
        for name, column in binding.inputs.items():
            column[0] = self._carried[name][lane] * (not first) if name in self._carried else seen[name][0]
        run_callee(binding.function)
        for name, column in self._carried.items():
            column[lane] = binding.outputs[name][0]
        action = self._baseline.seat.action.unpack(binding.outputs[COMMAND][0])
        return policy.commands.inverse(policy.seat.action.pack(action)[None])


class _Filling(_HeadStart):
    """The baseline plays a replay buffer's warm-up in place of random actions, from which it takes some noise."""

    state_key = "HeadStart"

    def __init__(self, stage: EnvStage, player: Player, baseline: Actor, seed: int) -> None:
        super().__init__(stage, player, baseline, seed)
        assert isinstance(player.learner, OffPolicyLearner)
        self.until = self.every = player.learner.settings.learning_starts
        self._continuous = continuous_columns(player.learner.policy.seat.action)

    def take(self, world: int, seat: int, row: int, wanted: np.ndarray) -> None:
        worlds, policy, actions = self._stage.worlds, self._learner.policy, self._learner.lanes.columns[ACTION]
        strays = generator(self._seed, self._stage.steps, world, seat).random() < _STRAY
        own = actions[row]
        actions[row] = np.where(self._continuous, wanted + _STRAY * (own - wanted), own if strays else wanted)[0]
        command = policy.commands(torch.tensor(actions[row][None], device=policy.device))[0].cpu().numpy()
        worlds.commands[seat][world] = worlds.seats[seat].action.pack(policy.seat.action.unpack(command))

    def describe(self) -> list[str]:
        return [f"the baseline plays the first {self.until:,} steps, with noise, in place of random actions"]


class _Cloning(_HeadStart):
    """After each of its first rollouts, the actor is fitted to the baseline in all states so far (Ross et al. 2011)."""

    state_key = "HeadStart"

    def __init__(self, stage: EnvStage, player: Player, baseline: Actor, seed: int) -> None:
        super().__init__(stage, player, baseline, seed)
        self.every = self._learner.lanes.quota
        self.until = _ROUNDS * self.every
        self._examples: list[Columns] = []

    def take(self, world: int, seat: int, row: int, wanted: np.ndarray) -> None:
        seen, names = self._learner.lanes.take(np.array([row])), [*self._learner.policy.inputs.actor_keys, MASK, MEMORY]
        self._examples.append({name: seen[name] for name in names if name in seen} | {ACTION: wanted})

    def on_interval(self, trainer: TrainerView) -> None:
        if self._examples:
            assert isinstance(self._learner.policy, ActorCritic)
            engine = Engine(trainer.config.run.engine, derive(self._seed, "dropout", trainer.steps))
            clone(self._learner.policy, self._joined()[0], engine, derive(self._seed, trainer.steps))
        super().on_interval(trainer)
        self._examples = self._joined() if self.every else []

    def describe(self) -> list[str]:
        return [f"the actor copies the baseline during the first {self.until:,} steps"]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"examples": self._joined()} if self.every else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._examples = list(state.get("examples", ()))

    def _joined(self) -> list[Columns]:
        parts = self._examples
        return [{name: np.concatenate([each[name] for each in parts]) for name in parts[0]}] if parts else []


def clone(policy: ActorCritic, examples: Columns, engine: Engine, seed: int) -> None:
    """Move the actor's likeliest actions to the examples'. Its spread stays, as learning still needs that."""
    twin = copy.deepcopy(policy)  # since a second optimiser would take the parameters away from the learner's
    optimizer = Adam(twin.actor_parameters(), _RATE)

    def step(batch: Batch) -> dict[str, Tensor]:
        distribution, parts = twin.action_distribution(batch), twin.distributions.split(batch[ACTION])
        losses = []
        if (choices := distribution.discrete) is not None:
            legal = (choices.logits > ILLEGAL / 2).float()
            even = legal / legal.sum(2, keepdim=True)
            losses.append(-(1 - _DOUBT) * choices.log_prob(parts[0]) - _DOUBT * (even * choices.log_probs).sum((1, 2)))
        if distribution.continuous is not None:
            losses.append((distribution.continuous.mode() - parts[-1]).square().sum(1))
        optimizer.minimize(torch.stack(losses).sum(0).mean())
        return {}

    example = {name: column[:1].repeat(_BATCH, 0) for name, column in examples.items()}
    program = engine.on(policy.device).record(step, example, "clone")
    for rows in generator(seed).integers(len(examples[ACTION]), size=(_UPDATES, _BATCH)):
        program({name: column[rows] for name, column in examples.items()})
    with torch.no_grad():
        for own, learned in zip(policy.actor_parameters(), twin.actor_parameters(), strict=True):
            own.copy_(learned)
