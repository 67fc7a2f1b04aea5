"""The exact exploitability of policies in an OpenSpiel game that is small enough to walk through."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rollick.policies import Policy
from rollick.spaces.layout import MASK_KEY

_MOST_STATES = 30_000


def exact_exploitability(game: Any, policies: Sequence[Policy], samples: Sequence[bool]) -> float | None:
    """NashConv over the number of players, or None if the game is too large. Each player has a policy, which `samples`
    its actions or else takes its best. The policies must decide by the observation alone.
    """
    import pyspiel

    kind = game.get_type()
    if not kind.provides_information_state_string or kind.chance_mode == kind.ChanceMode.SAMPLED_STOCHASTIC:
        return None
    in_turns = game if kind.dynamics == kind.Dynamics.SEQUENTIAL else pyspiel.convert_to_turn_based(game)
    if (decisions := _decisions(in_turns, game)) is None:
        return None
    table = {}
    for policy, draws, seen in zip(policies, samples, decisions, strict=True):
        if seen:
            batch = {key: np.stack([each[key] for each in seen.values()]) for key in ("observation", MASK_KEY)}
            if draws:
                chances = policy.probabilities(batch).astype(np.float64)
            else:
                chances = np.eye(game.num_distinct_actions())[policy.act(batch, deterministic=True)]
            for name, row, mask in zip(seen, chances / chances.sum(1, keepdims=True), batch[MASK_KEY], strict=True):
                table[name] = [(int(action), float(row[action])) for action in np.flatnonzero(mask)]
    return float(pyspiel.nash_conv(in_turns, table)) / game.num_players()


def _decisions(in_turns: Any, game: Any) -> list[dict[str, dict[str, np.ndarray]]] | None:
    """Each player's observation in each of its information states, by the name that the turn-based game gives it."""
    from rollick.envs.construction.openspiel import Observer

    observe = Observer(game)
    found: list[dict[str, dict[str, np.ndarray]]] = [{} for _ in range(game.num_players())]
    waiting, names = [in_turns.new_initial_state()], dict[str, int]()
    for _ in range(_MOST_STATES):
        if not waiting:
            return found
        state = waiting.pop()
        if state.is_player_node():
            player, name = state.current_player(), state.information_state_string()
            # OpenSpiel's table has one entry for a name, whoever it belongs to.
            if names.setdefault(name, player) != player:
                return None
            if name not in found[player]:
                found[player][name] = observe(state if in_turns is game else state.simultaneous_game_state(), player)
        waiting += [state.child(action) for action in state.legal_actions()]
    return None
