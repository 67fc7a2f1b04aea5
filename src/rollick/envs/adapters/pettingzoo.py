"""PettingZoo environments as worlds with a seat for each agent."""

import math
from collections.abc import Mapping
from typing import Any

from rollick.envs.adapters.base import EnvAdapter
from rollick.envs.adapters.masks import MaskPlace, asker, find_mask
from rollick.envs.adapters.promises import SameActions
from rollick.envs.adapters.seat_spec import describe_seat, describe_state
from rollick.envs.layers import layers
from rollick.envs.values import as_reward, count_numbers
from rollick.errors import UsageError
from rollick.spaces import TERMINATED, TRUNCATED, Seat


class PettingZooAdapter(EnvAdapter):
    """What PettingZoo's two interfaces share."""

    def _describe_agents(self, infos: Mapping[Any, Any], first: Any) -> dict[str, tuple[Seat, MaskPlace | None]]:
        """`first` is an agent that is about to act."""
        env, factory = self.env, self.factory
        self._agents = list(getattr(env, "possible_agents", None) or env.agents)
        self._seat_of = {agent: seat for seat, agent in enumerate(self._agents)}
        state = describe_state(env, factory.name) if factory.state else None
        # Only the agent on turn need have a mask yet, so one agent's speaks for all.
        info = {key: value for agent in (*env.agents, first) for key, value in (infos.get(agent) or {}).items()}
        seats, self._same_actions = {}, [SameActions(env.action_space(agent)) for agent in self._agents]
        for agent in self._agents:
            observations, actions = env.observation_space(agent), env.action_space(agent)
            place = self._find_mask(agent, infos.get(agent) or {})
            place = place or self._find_mask(first, info, observations)
            seats[str(agent)] = describe_seat(factory.settings, observations, actions, place, state), place
        return seats

    def _find_mask(self, agent: Any, info: Mapping[str, Any], observations: Any = None) -> MaskPlace | None:
        env = self.env
        observations = env.observation_space(agent) if observations is None else observations
        return find_mask(observations, env.action_space(agent), info, lambda name: asker(env, name, agent)())

    def _connect(self) -> None:
        super()._connect()
        for agent, rows in zip(self._agents, self._rows, strict=True):
            if rows.place and rows.place.where == "attribute":
                rows.mask_method = asker(self.env, rows.place.name, agent)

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
        self._reward[seat] += (reward := as_reward(reward))
        self._earned += reward * (seat + 1)

    def _ask(self, agent: Any, observation: Any, info: Mapping[str, Any]) -> None:
        seat = self._seat(agent)
        self._same_actions[seat].check(self.env.action_space(agent))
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


class ParallelAdapter(PettingZooAdapter):
    """All agents in play act in every tick, but for those that are given no observation, and wait."""

    def _seats(self, start: Any) -> dict[str, tuple[Seat, MaskPlace | None]]:
        if not (isinstance(start, tuple) and len(start) == 2):
            raise UsageError(f"`reset` of {self.factory.name} must return (observations, infos).")
        return self._describe_agents(start[1] or {}, next(iter(start[0]), None))

    def _open(self, start: Any) -> None:
        self._clear_acting()
        self._playing = sorted(self.env.agents, key=self._seat)
        for agent in self._playing:
            if (observation := start[0].get(agent)) is not None:
                self._ask(agent, observation, (start[1] or {}).get(agent) or {})
        if not any(self._acting):
            raise UsageError(f"`reset` gives no observation to any of {self._playing}, so nobody can act.")

    def _play(self) -> None:
        self._begin_tick()
        actions = {agent: self._take_action(agent) for agent in self._playing if self._acting[self._seat_of[agent]]}
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        listed, out_of_time = set(self.env.agents), self._elapsed >= self._limit
        # Some games go on listing an agent that has ended, which must not pass for a newcomer.
        joined = [agent for agent in listed if not (terminations.get(agent) or truncations.get(agent))]
        present, self._playing = sorted({*self._playing, *joined}, key=self._seat), []
        for agent in self._agents:
            self._pay(agent, rewards.get(agent, 0.0))
        for agent in present:
            info = infos.get(agent) or {}
            count_numbers(self.numbers, info, self._info_keys)
            self._keep_info(self._seat(agent), info)
            if terminations.get(agent) or (agent not in listed and not truncations.get(agent)):
                self._dismiss(agent, TERMINATED, observations.get(agent), info)
            elif truncations.get(agent) or out_of_time:
                self._dismiss(agent, TRUNCATED, observations.get(agent), info)
            else:
                self._playing.append(agent)
                if (observation := observations.get(agent)) is not None:
                    self._ask(agent, observation, info)
        if not self._playing:
            self._end_episode([infos.get(agent) or {} for agent in present])


class AECAdapter(PettingZooAdapter):
    """One agent acts in a tick. The extra turn on which PettingZoo tells an agent of its end takes none.

    Agents get what `last()` pays. That holds a reward back until the agent's next turn, so what it has gathered so far
    is paid in advance, in the tick that earned it.
    """

    def _seats(self, start: Any) -> dict[str, tuple[Seat, MaskPlace | None]]:
        return self._describe_agents(self.env.infos, self.env.agent_selection)

    def _open(self, start: Any) -> None:
        self._clear_acting()
        self._playing = list(self.env.agents)
        self._advanced = dict.fromkeys(self._agents, 0.0)
        self._anyone_paid = self._anyone_promised = False
        self._has_own_last = not type(self.env).last.__module__.startswith("pettingzoo.")
        for layer in layers(self.env):
            if type(layer).__name__ == "OpenSpielCompatibilityV0":
                # Shimmy counts chance events against a limit on moves. OpenSpiel's games all end by themselves.
                layer.game_length = -math.inf
        self._ask_next(opening=True)

    def _play(self) -> None:
        env = self.env
        self._begin_tick()
        env.step(self._take_action(self._on_turn))
        self._advance()
        terminations, truncations, infos = env.terminations, env.truncations, env.infos
        listed, out_of_time = env.agents, self._elapsed >= self._limit
        count_numbers(self.numbers, infos.get(self._on_turn) or {}, self._info_keys)
        for agent in self._playing if self._keeps_infos else ():
            self._keep_info(self._seat(agent), infos.get(agent))
        joined = [
            agent for agent in listed if not (agent in self._playing or terminations[agent] or truncations[agent])
        ]
        present, self._playing = self._playing + sorted(joined, key=self._seat), []
        for agent in present:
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
            return
        last_infos = [infos.get(agent) or {} for agent in present]
        # Only a `last` of the game's own can still pay what has not been gathered.
        while self._has_own_last and env.agents and any(env.last()[2:4]):
            self._settle()
            if not self._pass_turn():
                break
        if self._anyone_promised and not self._anyone_paid:
            raise UsageError(
                "The game has `rewards`, but `last()` paid none of them. End `step` with `self._accumulate_rewards()`."
            )
        self._end_episode(last_infos)

    def _advance(self) -> None:
        rewards = self.env.rewards
        for agent, advanced in self._advanced.items():
            reward = as_reward(rewards.get(agent, 0.0))
            total = self._gathered(agent, advanced + reward)
            self._anyone_promised = self._anyone_promised or reward != 0
            if total != advanced:
                # The difference of two sums can be a rounding away from the reward that was added.
                self._pay(agent, reward if advanced + reward == total else total - advanced)
                self._advanced[agent], self._anyone_paid = total, True

    def _gathered(self, agent: Any, otherwise: float) -> float:
        return as_reward(getattr(self.env, "_cumulative_rewards", {}).get(agent, otherwise))

    def _settle(self, opening: bool = False) -> None:
        """Pay the agent on turn the rest of what `last()` says. Before the first tick, that is left for it."""
        agent = self.env.agent_selection
        self._seat(agent)
        advanced = self._advanced[agent]
        owed = (as_reward(self.env.last()[1]) if self._has_own_last else self._gathered(agent, advanced)) - advanced
        self._advanced[agent] = -owed if opening else 0.0
        if owed and not opening:
            self._pay(agent, owed)
            self._anyone_paid = True

    def _pass_turn(self) -> bool:
        """Play the extra turn of an agent that has ended. Returns whether that removed it."""
        env, agent = self.env, self.env.agent_selection
        env.step(None)
        self._advanced[agent] = self._gathered(agent, 0.0)
        return agent not in env.agents

    def _ask_next(self, opening: bool = False) -> None:
        for _ in range(len(self._agents) + 1):
            agent = self._on_turn = self.env.agent_selection
            self._settle(opening)
            if agent in self._playing:
                self._ask(agent, self.env.observe(agent), self.env.infos.get(agent) or {})
                return
            self._pass_turn()
        raise UsageError(f"The turn stays with {agent!r}, whose episode has ended. `step(None)` must remove it.")
