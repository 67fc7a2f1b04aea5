"""PettingZoo environments as worlds with a seat for each agent."""

from collections.abc import Mapping
from functools import partial
from inspect import signature
from typing import Any

from rollick.envs.layers import find_method
from rollick.envs.seating import MASK_METHOD, MaskPlace, describe_seat, describe_state, find_mask
from rollick.envs.values import as_reward, count_numbers
from rollick.envs.world import World
from rollick.errors import UsageError
from rollick.spaces import TERMINATED, TRUNCATED, Seat


class Game(World):
    """What PettingZoo's two interfaces share."""

    def _describe_agents(self, infos: Mapping[Any, Any]) -> dict[str, tuple[Seat, MaskPlace]]:
        env, recipe = self.env, self.recipe
        self._agents = list(getattr(env, "possible_agents", None) or env.agents)
        self._seat_of = {agent: seat for seat, agent in enumerate(self._agents)}
        state = describe_state(env, recipe.name) if recipe.state else None
        # Only the agent on turn need have a mask yet, so one agent's speaks for all.
        info = {key: value for agent in env.agents for key, value in (infos.get(agent) or {}).items()}
        has_method = find_method(env, MASK_METHOD) is not None
        seats = {}
        for agent in self._agents:
            observations = env.observation_space(agent)
            place = find_mask(observations, info, has_method)
            seats[str(agent)] = (
                describe_seat(recipe.settings, observations, env.action_space(agent), place, state),
                place,
            )
        return seats

    def _connect(self) -> None:
        super()._connect()
        if method := find_method(self.env, MASK_METHOD):
            for agent, rows in zip(self._agents, self._rows, strict=True):
                rows.mask_method = (
                    partial(method, agent) if signature(method).parameters else partial(_own, method, agent)
                )

    def _seat(self, agent: Any) -> int:
        if agent not in self._seat_of:
            raise UsageError(f"The agent {agent!r} has joined, but is not in `possible_agents`. List it there.")
        return self._seat_of[agent]

    def _begin_tick(self) -> None:
        self._elapsed += 1
        self._clear()

    def _take_action(self, agent: Any) -> Any:
        seat = self._seat_of[agent]
        self._acting[seat] = 0
        self._journal += self._rows[seat].command.data
        return self._rows[seat].action()

    def _pay(self, agent: Any, reward: Any) -> None:
        seat = self._seat(agent)
        self._reward[seat] = reward = as_reward(reward)
        self._earned += reward * (seat + 1)

    def _ask(self, agent: Any, observation: Any, info: Mapping[str, Any]) -> None:
        seat = self._seat(agent)
        self._acting[seat] = 1
        self._checksum = self._rows[seat].show(observation, info, self._checksum)

    def _dismiss(self, agent: Any, ending: int, observation: Any, info: Mapping[str, Any]) -> None:
        seat = self._seat(agent)
        self._ending[seat] = ending
        self._checksum = self._rows[seat].finish(observation, info, self._checksum)
        self._note_last_info(info)
        own = {f"{agent}/{key}": value for key, value in info.items()}
        count_numbers(self.numbers, own, own)

    def _clear_acting(self) -> None:
        for seat in range(len(self._agents)):
            self._acting[seat] = 0
        if not self.env.agents:
            raise UsageError("`agents` is empty after `reset`, so nobody can act.")


class ParallelGame(Game):
    """All agents in play act in every tick."""

    def _seats(self, start: Any) -> dict[str, tuple[Seat, MaskPlace]]:
        if not (isinstance(start, tuple) and len(start) == 2):
            raise UsageError(f"`reset` of {self.recipe.name} must return (observations, infos).")
        return self._describe_agents(start[1] or {})

    def _open(self, start: Any) -> None:
        self._clear_acting()
        self._playing = sorted(self.env.agents, key=self._seat)
        for agent in self._playing:
            self._ask(agent, start[0][agent], (start[1] or {}).get(agent) or {})

    def _play(self) -> None:
        self._begin_tick()
        actions = {agent: self._take_action(agent) for agent in self._playing}
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        listed, out_of_time = set(self.env.agents), self._elapsed >= self._limit
        # Some games go on listing an agent that has ended, which must not pass for a newcomer.
        joined = [agent for agent in listed if not (terminations.get(agent) or truncations.get(agent))]
        present, self._playing = sorted({*self._playing, *joined}, key=self._seat), []
        for agent in present:
            info = infos.get(agent) or {}
            self._pay(agent, rewards.get(agent, 0.0))
            count_numbers(self.numbers, info, self._info_keys)
            if terminations.get(agent) or (agent not in listed and not truncations.get(agent)):
                self._dismiss(agent, TERMINATED, observations.get(agent), info)
            elif truncations.get(agent) or out_of_time:
                self._dismiss(agent, TRUNCATED, observations.get(agent), info)
            else:
                self._playing.append(agent)
                self._ask(agent, observations[agent], info)
        if not self._playing:
            self._end_episode([infos.get(agent) or {} for agent in present])


class TurnBasedGame(Game):
    """One agent acts in a tick. The extra turn on which PettingZoo tells an agent of its end takes none."""

    def _seats(self, start: Any) -> dict[str, tuple[Seat, MaskPlace]]:
        return self._describe_agents(self.env.infos)

    def _open(self, start: Any) -> None:
        self._clear_acting()
        self._playing = list(self.env.agents)
        self._ask_next()

    def _play(self) -> None:
        env = self.env
        self._begin_tick()
        env.step(self._take_action(self._on_turn))
        rewards, terminations, truncations, infos = env.rewards, env.terminations, env.truncations, env.infos
        listed, out_of_time = env.agents, self._elapsed >= self._limit
        count_numbers(self.numbers, infos.get(self._on_turn) or {}, self._info_keys)
        joined = [
            agent for agent in listed if not (agent in self._playing or terminations[agent] or truncations[agent])
        ]
        present, self._playing = self._playing + joined, []
        for agent in present:
            # `last()` would hold a reward back until the agent's next turn; this is what it earned in this tick.
            self._pay(agent, rewards.get(agent, 0.0))
            if agent not in listed:
                self._dismiss(agent, TRUNCATED if truncations.get(agent) else TERMINATED, None, {})
            elif terminations[agent] or truncations[agent] or out_of_time:
                # An illegal move is both terminated and truncated; bootstrapping from it would reward cheating.
                ending = TERMINATED if terminations[agent] else TRUNCATED
                self._dismiss(agent, ending, env.observe(agent), infos.get(agent) or {})
            else:
                self._playing.append(agent)
        if self._playing:
            self._ask_next()
        else:
            self._end_episode([infos.get(agent) or {} for agent in present])

    def _ask_next(self) -> None:
        env = self.env
        for _ in range(len(self._agents) + 1):
            agent = self._on_turn = env.agent_selection
            if agent in self._playing:
                self._ask(agent, env.observe(agent), env.infos.get(agent) or {})
                return
            env.step(None)
        raise UsageError(f"The turn stays with {agent!r}, whose episode has ended. `step(None)` must remove it.")


def _own(method: Any, agent: Any) -> Any:
    """An agent's mask from a method that gives the masks of all agents, or only that of the one on turn."""
    masks = method()
    return masks[agent] if isinstance(masks, Mapping) and agent in masks else masks
