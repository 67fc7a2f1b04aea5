"""What every policy has: one definition of how it decides, and the methods that people call."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from rollick.engine import Noise
from rollick.errors import UsageError, unknown
from rollick.experience.columns import DRIFT, MEMORY, SEAT
from rollick.policies.commands import Commands
from rollick.policies.decision import Batch, Decision
from rollick.policies.distributions.actions import ActionDistribution
from rollick.policies.holding import Holding
from rollick.policies.inference import Inference, as_rows
from rollick.policies.networks.pretrained import restoring
from rollick.policies.networks.trunk import Trunk
from rollick.policies.policy_distribution import PolicyDistribution, shaped
from rollick.policies.preprocessing.inputs import Inputs, short_name
from rollick.policies.resizing import share_state
from rollick.policies.settings import ModelSettings
from rollick.policies.weights import Transfer, check_same, match
from rollick.seeds import derive
from rollick.spaces import Columns, Seat


class Search(Protocol):
    """Chooses a move by looking ahead in a game, with a policy as its judge."""

    def act(self, policy: Any, game: Any, explore: bool) -> Any: ...


class Policy(nn.Module, ABC):
    """Maps what a seat observes to an action that its environment accepts.

    A subclass builds its networks, sets `memory_size` and `drift_size` if it carries either between decisions, and
    defines `decide`; also `values` and `action_distribution`, if it has them. `seed` seeds `noise`, its only source of
    chance; the starting weights come from torch's generator. `seats` is how many a central critic must tell apart.

    `adapted_by` holds the settings, such as `frame_stack` and `resize`, by which the policy's run changed its
    environment, so that evaluation, recording and export can do the same. `wrapped_in` names the run's wrappers
    of observations or actions, which are code and so stay outside. With `needs_mask`, `act` refuses to go without one.
    A policy made outside a run has none of these.
    """

    #: What the rewards were multiplied by in the values that the policy gives.
    value_scale: Tensor
    #: With a search, `act` and evaluation look ahead before each move.
    search: Search | None = None

    def __init__(self, seat: Seat, settings: ModelSettings, seed: int, seats: int = 1) -> None:
        super().__init__()
        self.seat = seat
        self.settings = settings
        self.seed = seed
        self.seats = seats
        self.memory_size = 0
        self.drift_size = 0
        self.adapted_by: dict[str, Any] = {}
        self.wrapped_in: list[str] = []
        self.needs_mask = False
        #: Whether chance is part of its strategy, as a bluff is, so that it samples unless it is told not to.
        self.is_mixed = False
        #: The run and the step that it was loaded from.
        self.origin: dict[str, Any] = {}
        self.register_buffer("value_scale", torch.ones(()), persistent=False)
        self.noise = Noise(seed)
        self.inputs = Inputs(seat, settings, seats)
        self.commands = Commands(seat.action)
        self._inference: Inference | None = None
        self.eval()

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, nn.Module):
            self._inference = None  # its programs would go on with the part that this one replaces
            if not self.training:  # a policy rests in eval mode, so its parts must arrive in it
                value.eval()
        super().__setattr__(name, value)

    @abstractmethod
    def decide(self, batch: Batch, explore: bool) -> Decision:
        """Actions for a batch of the seat's columns. Training, evaluation, `act` and export all use this.

        The mask may be absent, and so is all that only a critic sees. MEMORY and DRIFT are there if they have a size.
        """

    def values(self, batch: Batch) -> Tensor:
        """The value of each row's state. [N]"""
        raise UsageError(f"A {type(self).__name__} has no value function.")

    def action_distribution(self, batch: Batch) -> ActionDistribution:
        raise UsageError(f"A {type(self).__name__} has no action distribution. Use act().")

    def prior_and_value(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """What a tree search asks of a position: a logit for each move [N, mask_size], and its value [N]."""
        return self.action_distribution(batch).outputs, self.values(batch)

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Train mode, for Dropout and BatchNorm, while a loss is computed."""
        was_learning = self.training
        self.train()
        try:
            yield
        finally:
            self.train(was_learning)

    def describe(self) -> list[str]:
        """Short lines about the model, for a run's header."""
        return self.inputs.describe()

    @property
    def device(self) -> torch.device:
        return next(self.buffers()).device

    @property
    def behaviour(self) -> "Policy":
        """The policy that collects experience for this one."""
        return self

    def reset(self, seed: int | None = None) -> None:
        """Begin a new episode: forget the memory, the stacked frames, the held action and the noise of the last.

        A `seed` restarts the stream that sampled actions are drawn from.
        """
        self._episode().reset(seed)

    def samples(self, deterministic: bool | None = None) -> bool:
        return self.is_mixed if deterministic is None else not deterministic

    def act(self, observation: Any, mask: Any = None, deterministic: bool | None = None, game: Any = None) -> Any:
        """The environment's action for a raw observation, or a batch of actions for a batch. Memory moves on.

        Call it at every step of the environment: after training with `frame_skip`, it repeats its actions itself.
        By default it takes its best action, unless it was trained to play by chance, as MMD's policies are.
        A policy that was loaded with a search also needs the `game`: the PettingZoo environment or OpenSpiel state.
        """
        if self.search is not None:
            return self.search.act(self, game, self.samples(deterministic))
        return (self._inference or self._episode()).act(observation, mask, self.samples(deterministic))

    @torch.no_grad()
    def value(self, observation: Any, *, state: Any = None, seat: int = 0) -> np.ndarray:
        """The critic's estimate of the return, in the rewards that it learned from: after any normalising and bonus.

        A central critic also needs the world's `state`, and the `seat`.
        """
        inference = self._episode()
        columns, leading = inference.read(observation, None, advance=False, whole=True)
        if self.settings.central_critic:
            columns |= self._central_columns(state, seat, leading)
        return shaped(self.values(inference.tensors(columns)), leading)

    @torch.no_grad()
    def distribution(self, observation: Any, mask: Any = None) -> PolicyDistribution:
        """The distribution that exploration draws from: its logits, samples and log-probabilities."""
        inference = self._episode()
        columns, leading = inference.read(observation, mask, advance=False)
        distribution = self.action_distribution(inference.tensors(columns))
        return PolicyDistribution(distribution, self.seat, self.commands, inference.noise, leading)

    def probabilities(self, observation: Any, mask: Any = None) -> np.ndarray:
        """The probability of each discrete action, laid out as a mask is."""
        return self.distribution(observation, mask).probabilities

    @torch.no_grad()
    def preprocess(self, observation: Any) -> np.ndarray | dict[str, np.ndarray]:
        """What the actor's encoder is given: an array, or a dict of them if the observation has several."""
        inference = self._episode()
        columns, leading = inference.read(observation, None, advance=False)
        prepared = self.inputs(inference.tensors(columns), self.inputs.actor_keys)
        arrays = {short_name(key): shaped(values, leading) for key, values in prepared.items()}
        return arrays if len(arrays) > 1 else arrays.popitem()[1]

    def resized(self, max_items: int | Mapping[str, int]) -> Self:
        """A policy that shares these weights, with room for this many items: in all sets and graphs, or by key."""
        if not isinstance(max_items, Mapping):
            max_items = {key: max_items for key, rows in self.inputs.sets.items() if not rows.is_text}
        by_name = {name: key for key in self.inputs.sets for name in (key, short_name(key))}
        for name in max_items.keys() - by_name.keys():
            raise unknown("set or text", name, map(short_name, self.inputs.sets))
        return self.sized_for(self.seat.resized({by_name[name]: count for name, count in max_items.items()}))

    def sized_for(self, seat: Seat) -> Self:
        """This policy, or one that shares its weights, with as much room in its sets as a seat has."""
        if (own := self.seat.resized(seat.capacities)) is self.seat:
            return self
        with torch.random.fork_rng(devices=[]), restoring(self.state_dict()):
            make = getattr(self.settings, "make_policy", None)
            twin = make(own, self.seed, self.seats) if make else type(self)(own, self.settings, self.seed, self.seats)
        twin.to(self.device).search = self.search
        twin.adapted_by, twin.wrapped_in, twin.needs_mask = self.adapted_by, self.wrapped_in, self.needs_mask
        twin.value_scale = self.value_scale
        return share_state(self, twin)

    def state_dict(self, *args: Any, **options: Any) -> Any:  # type: ignore[override]
        """Copies of the weights, the normaliser and the noise stream, as NumPy arrays."""
        state = super().state_dict(*args, **options)
        if args or options:  # torch is asking, for a parent module or an export
            return state
        return {name: value.cpu().numpy().copy() for name, value in state.items()}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """The inverse of `state_dict`. Tensors are taken too."""
        tensors = {
            name: value if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
            for name, value in state_dict.items()
        }
        if strict:
            check_same(super().state_dict(), tensors, "The saved weights do not fit this policy")
        return super().load_state_dict(tensors, strict, assign)

    def take_weights(self, state: Mapping[str, Any], only: str | None = None) -> Transfer:
        """Start from another policy's `state_dict()`: every module that both have, or only the "encoder" or "actor".

        The normaliser always comes along. A module that does not fit is an error, and then nothing is changed.
        """
        own = {name: value for name, value in super().state_dict().items() if not name.startswith("noise.")}
        given = {name: value for name, value in state.items() if not name.startswith("noise.")}
        trunks = [name for name, module in self.named_modules() if isinstance(module, Trunk)]
        sources = match(own, given, trunks, only)
        self.load_state_dict({name: given[source] for name, source in sources.items()}, strict=False)
        used = set(sources.values())
        return Transfer(
            taken=list(sources),
            fresh=[name for name in own if name not in sources],
            unused=[name for name in given if name not in used],
        )

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts a new episode, and records programs of its own."""
        return {**super().__getstate__(), "_inference": None}

    def _apply(self, *args: Any, **options: Any) -> Any:
        self._inference = None  # its programs point at the tensors that are being moved
        return super()._apply(*args, **options)

    def _episode(self) -> Inference:
        if self._inference is None:
            # A shallow twin reads this policy's weights, but draws from a stream that training does not.
            twin, noise = copy.copy(self), Noise(derive(self.seed, "act")).to(self.device)
            twin._modules = {**self._modules, "noise": noise}
            carried = {name: size for name, size in ((MEMORY, self.memory_size), (DRIFT, self.drift_size)) if size}
            keys = self.inputs.actor_keys, self.settings.critic_keys
            kind = Holding if (self.seat.hold or 1) > 1 else Inference
            self._inference = kind(self.seat, twin.decide, noise, self.device, *keys, carried, self.needs_mask)
        return self._inference

    def _central_columns(self, state: Any, seat: int, leading: tuple[int, ...]) -> Columns:
        layout = self.seat.state
        if state is None or layout is None or not 0 <= seat < self.seats:
            raise UsageError(
                f"This policy has a central critic. Call value(observation, state=env.state(), seat=index), "
                f"with an index below {self.seats}."
            )
        packed = layout.pack(state)
        columns = {leaf.key: as_rows(leaf, packed[leaf.key], leading) for leaf in layout.leaves}
        return columns | {SEAT: np.full(leading, seat, np.float32).reshape(-1)}
