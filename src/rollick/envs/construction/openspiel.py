"""OpenSpiel's games (Lanctot et al. 2019) behind PettingZoo's interfaces, with chance played between the turns."""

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


def observation_of(position: Any, player: int) -> dict[str, np.ndarray]:
    """What a policy takes for one of OpenSpiel's states: the player's tensor, then which player it is, and the mask.

    Where a game hides anything the tensor is the information state, which holds all that the player has seen.
    Planes become the last axis.
    """
    game = position.get_game()
    kind, mask = game.get_type(), np.zeros(game.num_distinct_actions(), np.int8)
    if kind.provides_information_state_tensor and not (_hides_nothing(kind) and kind.provides_observation_tensor):
        values, shape = position.information_state_tensor(player), game.information_state_tensor_shape()
    else:
        values, shape = position.observation_tensor(player), game.observation_tensor_shape()
    tensor = np.array(values, np.float32)
    tensor = np.moveaxis(tensor.reshape(shape), 0, -1) if len(shape) == 3 else tensor
    who = np.zeros((*tensor.shape[:-1], game.num_players()), np.float32)
    who[..., player] = 1
    mask[position.legal_actions(player)] = 1
    return {"observation": np.concatenate([tensor, who], -1), MASK_KEY: mask}


def play_chance(position: Any, random: np.random.Generator) -> None:
    while position.is_chance_node():
        outcomes, chances = zip(*position.chance_outcomes(), strict=True)
        index = np.searchsorted(np.cumsum(chances), random.random() * sum(chances), side="right")
        position.apply_action(outcomes[min(int(index), len(outcomes) - 1)])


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
        self.game, self.position = game, game.new_initial_state()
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
        return observation_of(self.position, self.possible_agents.index(agent))

    def render(self) -> str:
        """Where the game hides something, only what the player on turn knows."""
        position, kind = self.position, self.game.get_type()
        if not self.perfect_information and position.current_player() >= 0 and kind.provides_information_state_string:
            return str(position.information_state_string())
        return str(position)

    def action_name(self, player: int, action: int) -> str:
        return str(self.position.action_to_string(player, action))

    def close(self) -> None:
        """There is nothing to release, but PettingZoo requires this of whatever can render."""

    def _sampled_space(self) -> spaces.Box:
        """OpenSpiel gives no bounds. Most tensors hold only 0 and 1, which a random game shows."""
        position, tensors = self.position, []
        for _ in range(_SAMPLED_MOVES):
            play_chance(position, self._random)
            if position.is_terminal():
                break
            tensors.append(observation_of(position, max(position.current_player(), 0))["observation"])
            position.apply_action(self._random.choice(position.legal_actions()))
        low, high = (0, 1) if 0 <= np.min(tensors) <= np.max(tensors) <= 1 else (-np.inf, np.inf)
        return spaces.Box(low, high, tensors[0].shape)

    def _begin(self, seed: int | None, options: dict[str, Any] | None) -> None:
        if options:
            raise UsageError("An OpenSpiel game takes no options at a reset. Give seeds as cases.")
        if seed is not None:
            self._random, parameters = np.random.default_rng(seed), self.game.get_parameters()
            if self.draws_itself and (own := dict.fromkeys({"seed", "rng_seed"} & parameters.keys(), seed)):
                self.game = pyspiel.load_game(self.game.get_type().short_name, parameters | own)
        self.position, self.agents = self.game.new_initial_state(), list(self.possible_agents)
        self._paid = np.zeros(len(self.agents))
        play_chance(self.position, self._random)

    def _outcome(self) -> tuple[dict[str, float], dict[str, bool], dict[str, bool], dict[str, dict[str, Any]]]:
        """Rewards, terminations, truncations and infos, after any chance that is due."""
        play_chance(self.position, self._random)
        paid, self._paid = self._paid, np.array(self.position.returns())
        return (
            dict(zip(self.agents, (self._paid - paid).tolist(), strict=True)),
            dict.fromkeys(self.agents, self.position.is_terminal()),
            dict.fromkeys(self.agents, False),
            {agent: {} for agent in self.agents},
        )


class SpielTurns(SpielGame, AECEnv):
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._begin(seed, options)
        self._cumulative_rewards, self._skip_agent_selection = dict.fromkeys(self.agents, 0.0), None
        self._hand_over()

    def step(self, action: Any) -> None:
        if self.position.is_terminal():
            self._was_dead_step(action)
            return
        self.position.apply_action_with_legality_check(int(action))
        self._cumulative_rewards[self.agent_selection] = 0.0
        self._hand_over()

    def _hand_over(self) -> None:
        self.rewards, self.terminations, self.truncations, self.infos = self._outcome()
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
        outcome, shown = self._outcome(), self._shown()
        self.agents = [] if self.position.is_terminal() else self.agents
        return shown, *outcome

    def _shown(self) -> dict[str, Any]:
        shown = {agent: self.observe(agent) for agent in self.agents}
        return {agent: each for agent, each in shown.items() if each[MASK_KEY].any() or self.position.is_terminal()}
