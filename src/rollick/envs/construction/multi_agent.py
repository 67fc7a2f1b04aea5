"""Games of several agents in other interfaces than PettingZoo's, behind its parallel one, and their objectives."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from rollick.envs.construction.objectives import Tally
from rollick.errors import UsageError

_ALL = "__all__"


class _Foreign(ParallelEnv):
    def __init__(self, env: Any, observations: Mapping[Any, Any], actions: Mapping[Any, Any]) -> None:
        self.env, self.observation_spaces, self.action_spaces = env, dict(observations), dict(actions)
        self.possible_agents = list(actions)
        self.agents: list[Any] = []
        self.metadata = getattr(env, "metadata", None) or {}

    def observation_space(self, agent: Any) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: Any) -> Any:
        return self.action_spaces[agent]

    def render(self) -> Any:
        return self.env.render() if hasattr(self.env, "render") else None

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


class GameObjectives(BaseParallelWrapper):
    """Weighs each agent's vector reward, and keeps its totals of objectives and costs in its `info`."""

    def __init__(self, env: ParallelEnv, costs: Iterable[str], weights: Sequence[float]) -> None:
        super().__init__(env)
        self._tallies: defaultdict[Any, Tally] = defaultdict(partial(Tally, list(costs), weights))

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        self._tallies.clear()
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: dict[Any, Any]) -> tuple[Any, Any, Any, Any, Any]:
        observations, given, terminated, truncated, infos = self.env.step(actions)
        rewards, infos = dict(given), dict(infos)
        for agent in dict.fromkeys([*actions, *observations, *given]):
            tally = self._tallies[agent]
            rewards[agent], infos[agent] = tally.add(given.get(agent, tally.no_reward), infos.get(agent) or {})
            if terminated.get(agent) or truncated.get(agent):
                del self._tallies[agent]
        return observations, rewards, terminated, truncated, infos


class DictGame(_Foreign):
    """RLlib's `MultiAgentEnv`: those that get an observation act next, and `__all__` ends the episode."""

    def __init__(self, env: Any) -> None:
        core = getattr(env, "unwrapped", env)
        agents = _declared_agents(core)
        if not agents:
            raise UsageError(f"{type(core).__name__} does not list its agents. Give it `possible_agents`.")
        super().__init__(
            env, *({agent: _space(core, kind, agent) for agent in agents} for kind in ("observation", "action"))
        )

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        observations, infos = self.env.reset(seed=seed, options=options)
        self.agents, self._gone = list(observations), set[Any]()
        return observations, infos

    def step(self, actions: dict[Any, Any]) -> tuple[Any, ...]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        truncated = truncated if isinstance(truncated, Mapping) else {_ALL: truncated}  # from Gymnasium's TimeLimit
        for agent in rewards.keys() - set(self.possible_agents):
            raise UsageError(f"{agent!r} is given a reward, but is not in `possible_agents`. List it there.")
        present = [agent for agent in {**dict.fromkeys(self.agents), **observations} if agent not in self._gone]
        cut_off = {agent: bool(truncated.get(agent) or truncated.get(_ALL)) for agent in present}
        # Many games set `__all__` in both at a time limit, and say who was cut off in `truncated`.
        everyone = terminated.get(_ALL) and not truncated.get(_ALL)
        ended = {agent: bool(terminated.get(agent) or (everyone and not truncated.get(agent))) for agent in present}
        self._gone |= {agent for agent in present if ended[agent] or cut_off[agent]}
        self.agents = [agent for agent in present if agent not in self._gone]
        if self.agents and not observations.keys() & set(self.agents):
            raise UsageError(f"`step` gives no observation to any of {self.agents}, nor ends with `__all__`.")
        return observations, rewards, ended, cut_off, infos


class TupleGame(_Foreign):
    """A Gymnasium environment with a `Tuple` of spaces and a reward for each agent."""

    def __init__(self, env: Any) -> None:
        names = [f"agent_{index}" for index in range(len(env.action_space))]
        super().__init__(
            env, *(dict(zip(names, each, strict=True)) for each in (env.observation_space, env.action_space))
        )

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        observations, info = self.env.reset(seed=seed, **{"options": options} if options else {})
        self._latest = observations
        self.agents = list(self.possible_agents)
        self._actions: dict[Any, Any] = {}
        return self._each(observations), self._infos(info)

    def step(self, actions: dict[str, Any]) -> tuple[Any, ...]:
        self._actions |= actions  # one that has ended still needs an entry
        observations, rewards, terminated, truncated, info = self.env.step(tuple(self._actions.values()))
        self._latest, count = observations, len(self.possible_agents)
        paid, ended, cut_off = (
            self._each(np.broadcast_to(np.ravel(each), count)) for each in (rewards, terminated, truncated)
        )
        self.agents = [agent for agent in self.agents if not (ended[agent] or cut_off[agent])]
        return self._each(observations), paid, ended, cut_off, self._infos(info)

    def state(self) -> np.ndarray:
        """All observations together, for a central critic."""
        return np.asarray(spaces.flatten(self.env.observation_space, tuple(self._latest)), np.float32)

    def _each(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))

    def _infos(self, info: Any) -> dict[str, Any]:
        """An entry with a row for each agent, such as a mask, is shared out."""
        if isinstance(info, list | tuple):
            return self._each(info)
        infos = {agent: dict(info or {}) for agent in self.possible_agents}
        for key, value in (info or {}).items():
            if isinstance(value, list | tuple | np.ndarray) and np.iterable(value) and len(value) == len(infos):
                for agent, own in self._each(value).items():
                    infos[agent][key] = own
        return infos


def _declared_agents(env: Any) -> list[Any]:
    listed = getattr(env, "possible_agents", None) or getattr(env, "agents", None)
    by_space = getattr(env, "action_spaces", None) or ()
    return list(listed or by_space or sorted(getattr(env, "_agent_ids", ()), key=str))


def _space(env: Any, kind: str, agent: Any) -> spaces.Space[Any]:
    """From the spaces by agent, or from one that all share or that has a key for each."""
    if by_agent := getattr(env, f"{kind}_spaces", None):
        return by_agent[agent]
    space = getattr(env, f"{kind}_space", None)
    if not isinstance(space, spaces.Space):
        raise UsageError(f"{type(env).__name__} has no space for {agent!r}. Give it `{kind}_spaces`, by agent.")
    return space[agent] if isinstance(space, spaces.Dict) and agent in space.spaces else space
