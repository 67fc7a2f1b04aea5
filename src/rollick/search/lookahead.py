"""How far a trained policy searches when it plays."""

import math
import time
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from rollick.engine import Engine
from rollick.envs.adapters.simulators import simulator_of
from rollick.errors import UsageError
from rollick.policies import Policy
from rollick.search.searches import GumbelSearch
from rollick.settings import Count, Duration, Field, Settings

#: The most simulations that a time per move leads to.
MOST_IN_TIME = 2**15 - 1
_PROBE = 16


class SearchBudget(Settings):
    """The effort of a search for each move."""

    simulations: Count = Field(0, le=1_000_000, description="Simulations of tree search for each move; 0 is no search.")
    move_time: Duration | None = Field(None, gt=0, description="Or the time that each move may take, such as 0.5s.")

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if self.simulations and self.move_time:
            raise UsageError("A search takes either simulations or a move_time. Leave one out.")
        return self

    @property
    def most(self) -> int:
        return self.simulations or (MOST_IN_TIME if self.move_time else 0)

    def run(self, search: GumbelSearch, worlds: np.ndarray, seed: int, explore: bool) -> np.ndarray:
        """Sequential halving must know its simulations in advance, so a short search first measures their cost."""
        simulations = self.most
        if self.move_time:
            started = time.perf_counter()
            search.run(worlds, _PROBE, seed)
            spent = time.perf_counter() - started
            simulations = min(max(math.floor(_PROBE * (self.move_time - spent) / spent), _PROBE), simulations)
        return search.run(worlds, simulations, seed, explore)


def require_searchable(policy: Policy) -> None:
    """Refuse a policy whose network cannot judge a position that it is shown alone."""
    settings = policy.settings
    obstacles = {
        "memory": policy.memory_size,
        "frame_stack": policy.seat.stacks,
        "central_critic or critic_keys": settings.central_critic or settings.critic_keys,
        "clip_rewards": getattr(settings, "clip_rewards", None),
    }
    for obstacle in (name for name, present in obstacles.items() if present):
        raise UsageError(f"Tree search does not combine with {obstacle}. Leave it out, or play without a search.")
    if policy.value_scale.isnan():
        raise UsageError(
            "This policy was saved without the unit of its values, which a search needs. "
            "Resume its run for a few more steps."
        )


def next_seed(policy: Policy) -> int:
    """A seed from the policy's own stream, which is saved with it and restarted for each episode of an evaluation."""
    return int.from_bytes(policy.noise.uniform((2,)).cpu().numpy().tobytes())


class Lookahead:
    """What `Policy.search` holds: a budget, and the search of the one game that `Policy.act` is shown."""

    def __init__(self, budget: SearchBudget) -> None:
        self.budget = budget
        self._latest: tuple[Any, GumbelSearch] | None = None

    def act(self, policy: Policy, game: Any, explore: bool) -> Any:
        if game is None:
            raise UsageError("This policy searches, so it needs the game itself: act(observation, game=env).")
        if self._latest is None or self._latest[0] is not game:
            simulator = simulator_of(game, policy.seat, 1, self.budget.most + 1)
            self._latest = game, GumbelSearch(simulator, policy, Engine())
        search = self._latest[1]
        search.program.prepare()
        (move,) = self.budget.run(search, np.zeros(1, np.int64), next_seed(policy), explore)
        return policy.seat.action.unpack(np.ravel(move + policy.seat.action.leaves[0].low))

    def __getstate__(self) -> dict[str, Any]:
        return {"budget": self.budget, "_latest": None}


def with_search(policy: Policy, simulations: Any = 0, move_time: Any = None) -> Policy:
    """The same policy, which from now on searches before each move if either budget is given."""
    budget = SearchBudget(simulations=simulations or 0, move_time=move_time)
    if budget.most:
        require_searchable(policy)
        policy.search = Lookahead(budget)
    return policy
