"""One compiled world with seats behind PettingZoo's two interfaces."""

import copy
from typing import Any

import numpy as np
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec

from rollick.envs.compiled import registry
from rollick.envs.compiled.env import CompiledEnv
from rollick.envs.compiled.one_world import OneWorld
from rollick.errors import UsageError


def as_game(definition: CompiledEnv, render_mode: str | None) -> Any:
    return (TurnBasedEnv if definition.turn_based else SimultaneousEnv)(definition, render_mode)


def built_in(name: str, render_mode: str | None = None, **env_kwargs: Any) -> Any:
    """What `pettingzoo.make` builds."""
    return as_game(registry.definition(name, **env_kwargs), render_mode)


def built_in_aec(name: str, render_mode: str | None = None, **env_kwargs: Any) -> Any:
    env = built_in(name, render_mode, **env_kwargs)
    return parallel_to_aec(env) if isinstance(env, ParallelEnv) else env


class _Seated(OneWorld):
    def __init__(self, definition: CompiledEnv, render_mode: str | None = None) -> None:
        super().__init__(definition, render_mode)
        self.possible_agents = list(definition.seats)
        self.agents: list[str] = []
        self.observation_spaces = {agent: copy.deepcopy(definition.observation_space) for agent in definition.seats}
        self.action_spaces = {agent: copy.deepcopy(definition.action_space) for agent in definition.seats}
        if definition.state_space is not None:
            self.state_space = copy.deepcopy(definition.state_space)
        self._seats = {agent: seat for seat, agent in enumerate(definition.seats)}
        self._random = np.random.default_rng()

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def observe(self, agent: str) -> Any:
        return self._observation(self._seats[agent])

    def state(self) -> Any:
        layout = self.definition.seat.state
        if layout is None:
            raise NotImplementedError(f"{self.definition.name} has no state: its CompiledEnv has no `state_space`.")
        return layout.unpack({leaf.key: self.world[self.definition.fields[leaf.key]] for leaf in layout.leaves})

    def close(self) -> None:
        """There is nothing to release, but PettingZoo requires this of whatever can render."""

    def _restart(self, seed: int | None) -> None:
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self._begin(self._random)
        self.agents = list(self.possible_agents)

    def _outcome(self) -> tuple[dict[str, float], dict[str, bool], dict[str, bool], dict[str, dict[str, Any]]]:
        """The latest rewards, terminations, truncations and infos of the agents in play."""
        endings = {agent: self._ending(self._seats[agent]) for agent in self.agents}
        return (
            {agent: float(self.world["reward"][self._seats[agent]]) for agent in self.agents},
            {agent: terminated for agent, (terminated, _) in endings.items()},
            {agent: truncated for agent, (_, truncated) in endings.items()},
            {agent: self._info() for agent in self.agents},
        )

    def _require_episode(self) -> None:
        if not self.agents:
            raise UsageError(f"No episode of {self.definition.name} is under way. Call reset() before step().")


class TurnBasedEnv(_Seated, AECEnv):
    """A turn-based definition as a PettingZoo AEC environment."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._restart(seed)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self._skip_agent_selection = None
        self._hand_over()

    def step(self, action: Any) -> None:
        self._require_episode()
        agent = self.agent_selection
        if self._has_ended(agent):
            self._was_dead_step(action)
            return
        self._advance({self._seats[agent]: action})
        self._cumulative_rewards[agent] = 0.0
        self._hand_over()

    def _hand_over(self) -> None:
        self.rewards, self.terminations, self.truncations, self.infos = self._outcome()
        self._accumulate_rewards()
        self.agent_selection = self.possible_agents[self.world["turn"]]
        if self.agent_selection not in self.agents or not self._has_ended(self.agent_selection):
            self._deads_step_first()

    def _has_ended(self, agent: str) -> bool:
        return self.terminations[agent] or self.truncations[agent]


class SimultaneousEnv(_Seated, ParallelEnv):
    """A definition whose seats all act at once as a PettingZoo parallel environment."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        self._restart(seed)
        return self._observations(), {agent: self._info() for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        self._require_episode()
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise UsageError(f"{self.definition.name} got no action for {', '.join(missing)}. All in play must act.")
        self._advance({self._seats[agent]: actions[agent] for agent in self.agents})
        observations = self._observations()
        rewards, terminations, truncations, infos = self._outcome()
        self.agents = [agent for agent in self.agents if not (terminations[agent] or truncations[agent])]
        return observations, rewards, terminations, truncations, infos

    def _observations(self) -> dict[str, Any]:
        return {agent: self.observe(agent) for agent in self.agents}
