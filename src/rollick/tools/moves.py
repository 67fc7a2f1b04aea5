"""A game as a person takes part in it, in a terminal or a browser: their seat, their moves and the board."""

from contextlib import closing, suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from rollick.config.config import Config
from rollick.config.environments import open_worlds
from rollick.envs.adapters.local import LocalWorlds
from rollick.envs.base import Worlds
from rollick.envs.compiled import CompiledEnv, CompiledWorlds, definition
from rollick.envs.layers import find_method
from rollick.errors import RollickError, UsageError, unknown
from rollick.players.assignment import Assignment
from rollick.spaces import MASK, Columns


class Moves:
    """The first world's moves by name. `board` is the compiled game that can draw it, if there is one."""

    def __init__(self, worlds: Worlds, long_names: bool = False) -> None:
        """`long_names` are those that a game's `action_name` gives, which are good on a button but hard to type."""
        self._worlds, self._long_names = worlds, long_names
        self.board = worlds.definition if isinstance(worlds, CompiledWorlds) else _built_in_twin(worlds)

    def of(self, seat: int) -> dict[str, Any]:
        """The seat's actions by name, in the order of its mask. Empty if they are not one choice."""
        layout, mask = self._worlds.seats[seat].action, self.mask(seat)
        if layout.table is not None:
            actions = [layout.unpack(command) for command in layout.table]
        elif isinstance(layout.space, spaces.Discrete):
            actions = [int(layout.space.start) + index for index in range(layout.space.n)]
        else:
            return {}
        names = [self.name(seat, layout.pack(each), mask is None or mask[i]) for i, each in enumerate(actions)]
        return dict(zip(names if len(set(names)) == len(names) else map(str, actions), actions, strict=True))

    def require_choice(self, seat: int) -> None:
        if not self.of(seat):
            space = self._worlds.seats[seat].action.space
            raise UsageError(f"A person can play only Discrete actions, not {space}. Name a player with --opponent.")

    def name(self, seat: int, command: np.ndarray, is_legal: Any = False) -> str:
        """A game may have names of its own for the moves that are legal now."""
        worlds = self._worlds
        leaf = worlds.seats[seat].action.commands.leaves[0]
        if choices := worlds.names.choices(leaf):
            return choices[int(command[0])]
        if self.board is not None and self.board.action_names:
            return self.board.action_names[int(command[0] - leaf.low)]
        env = worlds.worlds[0].env if is_legal and self._long_names and isinstance(worlds, LocalWorlds) else None
        if env is not None and (long_name := find_method(env, "action_name")):
            return str(long_name(seat, int(command[0])))
        return " ".join(f"{value:.4g}" if value % 1 else str(int(value)) for value in command)

    def mask(self, seat: int) -> np.ndarray | None:
        masks = self._worlds.observation[seat].get(MASK)
        return None if masks is None else masks[0]

    def observation(self, seat: int) -> Any:
        columns = {key: rows[0] for key, rows in self._worlds.observation[seat].items()}
        return self._worlds.seats[seat].observation.unpack(columns)

    def position(self, seat: int, ended: bool) -> np.void:
        """The record of `board` now, or as the game ended. A twin's is made from what `seat` sees."""
        worlds = self._worlds
        if isinstance(worlds, CompiledWorlds):
            return (worlds.endings if ended else worlds.records)[0]
        assert self.board is not None
        columns: Columns = (worlds.final_observation if ended else worlds.observation)[seat]
        record, planes = self.board.blank(1), next(iter(columns.values()))[0]
        record["observation"][0, 0] = planes[..., ::-1] if seat else planes
        return record[0]


def _built_in_twin(worlds: Worlds) -> CompiledEnv | None:
    """The built-in game with the same spaces, if there is one. PettingZoo's own cannot draw themselves as text."""
    seat = worlds.seats[0]
    shape = seat.observation.leaves[0].shape
    if len(worlds.seats) != 2 or len(shape) != 3 or min(shape[:2]) < 2 or max(shape[:2]) > 99:
        return None
    games = [
        definition("rollick/TicTacToe-v0"),
        definition("rollick/ConnectFour-v0", rows=shape[0], columns=shape[1], connect=2),
    ]
    own = (seat.observation.space, seat.action.space)
    return next((game for game in games if (game.observation_space, game.action_space) == own), None)


def open_game(config: Config, seed: int, frames: Any) -> Worlds:
    """One world of a game. It renders only if that gives the type `frames`, since an ending is then drawn."""
    render = False
    with suppress(RollickError), closing(open_worlds(config, seed, count=1, evaluation=True, render=True)) as trial:
        trial.reset()
        render = isinstance(trial.render(), frames)
    worlds = open_worlds(config, seed, count=1, evaluation=True, render=render)
    if len(worlds.seats) < 2 or config.run.hierarchy:
        worlds.close()
        raise UsageError(f"{worlds.name} has no seat for a second player. To see the agent, use `rollick watch`.")
    return worlds


def guest_seat(wanted: str | None, worlds: Worlds, assigned: Assignment) -> int:
    """By default the first seat that did not learn, so that the guest meets the agent, or else the first."""
    names = worlds.seat_names
    if wanted is None:
        return next((seats[0] for player, seats in assigned.values() if not player.settings.learns), 0)
    if wanted in names:
        return names.index(wanted)
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise unknown("seat", str(wanted), names)
