"""OpenSpiel's games (Lanctot et al. 2019) behind PettingZoo's interfaces, with chance played between the turns."""

import bisect
import itertools
import math
import operator
import struct
from typing import Any

import numpy as np
import pyspiel
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from rollick.errors import UsageError, unknown
from rollick.spaces.layout import MASK_KEY

_TYPE = pyspiel.GameType
_SAMPLED_MOVES = 200


def load(text: str, /, render_mode: str | None = None, **parameters: Any) -> "SpielGame":
    """The game that a text such as `hex(board_size=7)` names, with further parameters."""
    name = text.partition("(")[0]
    if name not in pyspiel.registered_names():
        raise unknown("OpenSpiel game", name, pyspiel.registered_names())
    try:
        given = pyspiel.game_parameters_from_string(text) | parameters
        game = pyspiel.load_game(given.pop("name"), given)
    except pyspiel.SpielError as error:
        raise UsageError(f"OpenSpiel cannot make {text}: {' '.join(str(error).split())}") from error
    return wrap(game)


def wrap(game: Any) -> "SpielGame":
    return (SpielTurns if game.get_type().dynamics == _TYPE.Dynamics.SEQUENTIAL else SpielRounds)(game)


class Observer:
    """What a policy takes for a game's states: the player's tensor, then which player it is, and the mask.

    Where a game hides anything the tensor is the information state, which holds all that the player has seen.
    Planes become the last axis.
    """

    def __init__(self, game: Any) -> None:
        kind, self._players = game.get_type(), game.num_players()
        recalls = kind.provides_information_state_tensor and not (
            _hides_nothing(kind) and kind.provides_observation_tensor
        )
        self._method = "information_state_tensor" if recalls else "observation_tensor"
        shape = getattr(game, f"{self._method}_shape")()
        places = np.arange(math.prod(shape))
        places = np.moveaxis(places.reshape(shape), 0, -1) if len(shape) == 3 else places
        who = np.broadcast_to(places.size + np.arange(self._players), (*places.shape[:-1], self._players))
        self._places = np.concatenate([places, who], -1)
        self._format = f"{places.size + self._players}f"
        self._who = np.eye(self._players).tolist()
        self._moves = game.num_distinct_actions()

    def __call__(self, position: Any, player: int) -> dict[str, np.ndarray]:
        # This is several times as quick as NumPy's reading of a list.
        values = struct.pack(self._format, *getattr(position, self._method)(player), *self._who[player])
        mask = bytearray(self._moves)
        for move in position.legal_actions(player):
            mask[move] = 1
        return {"observation": np.frombuffer(values, np.float32)[self._places], MASK_KEY: np.frombuffer(mask, np.int8)}


def observation_of(position: Any, player: int) -> dict[str, np.ndarray]:
    """What a policy takes for one of OpenSpiel's states."""
    return Observer(position.get_game())(position, player)


def play_chance(position: Any, random: np.random.Generator) -> None:
    while position.is_chance_node():
        outcomes, chances = zip(*position.chance_outcomes(), strict=True)
        totals = list(itertools.accumulate(chances))
        position.apply_action(outcomes[bisect.bisect(totals, random.random() * totals[-1], hi=len(totals) - 1)])


def _hides_nothing(kind: Any) -> bool:
    return kind.information == _TYPE.Information.PERFECT_INFORMATION and kind.dynamics == _TYPE.Dynamics.SEQUENTIAL


class SpielGame:
    """`position` is OpenSpiel's state. Rewards add up to its own returns."""

    def __init__(self, game: Any) -> None:
        kind = game.get_type()
        if kind.dynamics == _TYPE.Dynamics.MEAN_FIELD:
            raise UsageError(f"{game} is a mean-field game, which has no players to seat.")
        if not (kind.provides_observation_tensor or kind.provides_information_state_tensor):
            raise UsageError(f"OpenSpiel describes {game} only in text. Give it a tensor in a PettingZoo game.")
        self.game, self.position, self.observer = game, game.new_initial_state(), Observer(game)
        self.perfect_information = _hides_nothing(kind)
        #: Whether it draws from a generator of its own, which a copy would share or repeat.
        self.draws_itself = kind.chance_mode == _TYPE.ChanceMode.SAMPLED_STOCHASTIC
        self.metadata = {"name": kind.short_name, "render_modes": ["ansi"], "render_fps": 2}
        self.render_mode = "ansi"
        self.possible_agents = [f"player_{player}" for player in range(game.num_players())]
        self.agents: list[str] = []
        self._random = np.random.default_rng(0)
        self._actions = spaces.Discrete(game.num_distinct_actions())
        mask = spaces.Box(0, 1, (game.num_distinct_actions(),), np.int8)
        self._observations = spaces.Dict({"observation": self._sampled_space(), MASK_KEY: mask})

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self._observations

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self._actions

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        return self.observer(self.position, self.possible_agents.index(agent))

    def render(self) -> str:
        """Where the game hides something, only what the player on turn knows."""
        position, kind = self.position, self.game.get_type()
        if not self.perfect_information and position.current_player() >= 0 and kind.provides_information_state_string:
            return str(position.information_state_string())
        return str(position)

    def action_name(self, player: int, action: int) -> str:
        return str(self.position.action_to_string(player, action))

    def advance(self, move: int) -> list[float]:
        """Make the move of the player on turn, and any chance that is due. Returns each player's reward."""
        self.position.apply_action_with_legality_check(move)
        return self._settle()

    def close(self) -> None:
        """There is nothing to release, but PettingZoo requires this of whatever can render."""

    def _sampled_space(self) -> spaces.Box:
        """OpenSpiel gives no bounds. Most tensors hold only 0 and 1, which a random game shows."""
        position, tensors = self.position, []
        for _ in range(_SAMPLED_MOVES):
            play_chance(position, self._random)
            if position.is_terminal():
                break
            tensors.append(self.observer(position, max(position.current_player(), 0))["observation"])
            position.apply_action(self._random.choice(position.legal_actions()))
        low, high = (0, 1) if 0 <= np.min(tensors) <= np.max(tensors) <= 1 else (-np.inf, np.inf)
        return spaces.Box(low, high, tensors[0].shape)

    def _begin(self, seed: int | None, options: dict[str, Any] | None) -> None:
        if options:
            raise UsageError("An OpenSpiel game takes no options at a reset. Give seeds as cases.")
        if seed is not None:
            self._random = np.random.default_rng(seed)
            parameters = self.game.get_parameters() if self.draws_itself else {}
            if own := dict.fromkeys({"seed", "rng_seed"} & parameters.keys(), seed):
                self.game = pyspiel.load_game(self.game.get_type().short_name, parameters | own)
        self.position, self.agents = self.game.new_initial_state(), list(self.possible_agents)
        self._paid = [0.0] * len(self.agents)
        play_chance(self.position, self._random)

    def _settle(self) -> list[float]:
        play_chance(self.position, self._random)
        paid, self._paid = self._paid, self.position.returns()
        return list(map(operator.sub, self._paid, paid))

    def _outcome(
        self, rewards: list[float]
    ) -> tuple[dict[str, float], dict[str, bool], dict[str, bool], dict[str, dict[str, Any]]]:
        """Rewards, terminations, truncations and infos."""
        return (
            dict(zip(self.agents, rewards, strict=True)),
            dict.fromkeys(self.agents, self.position.is_terminal()),
            dict.fromkeys(self.agents, False),
            {agent: {} for agent in self.agents},
        )


class SpielTurns(SpielGame, AECEnv):
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._begin(seed, options)
        self._cumulative_rewards, self._skip_agent_selection = dict.fromkeys(self.agents, 0.0), None
        self._hand_over(self._settle())

    def step(self, action: Any) -> None:
        if self.position.is_terminal():
            self._was_dead_step(action)
            return
        self._cumulative_rewards[self.agent_selection] = 0.0
        self._hand_over(self.advance(int(action)))

    def _hand_over(self, rewards: list[float]) -> None:
        self.rewards, self.terminations, self.truncations, self.infos = self._outcome(rewards)
        self._accumulate_rewards()
        self.agent_selection = self.agents[max(self.position.current_player(), 0)]


class SpielRounds(SpielGame, ParallelEnv):
    """Players move at once. One that has no legal move is given no observation, and waits."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        self._begin(seed, options)
        return self._shown(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[Any, ...]:
        if self.position.is_simultaneous_node():
            self.position.apply_actions([int(actions.get(agent, pyspiel.INVALID_ACTION)) for agent in self.agents])
        else:
            self.position.apply_action(int(actions[self.agents[self.position.current_player()]]))
        outcome, shown = self._outcome(self._settle()), self._shown()
        self.agents = [] if self.position.is_terminal() else self.agents
        return shown, *outcome

    def _shown(self) -> dict[str, Any]:
        shown = {agent: self.observe(agent) for agent in self.agents}
        return {agent: each for agent, each in shown.items() if each[MASK_KEY].any() or self.position.is_terminal()}
