"""OpenSpiel's games of turns, without the dictionaries of PettingZoo's interface, which cost more than a move."""

import sys
from typing import Any

from rollick.envs.adapters.pettingzoo import AECAdapter
from rollick.spaces import TERMINATED, TRUNCATED


def is_bare_spiel_game(env: Any) -> bool:
    spiel = sys.modules.get("rollick.envs.construction.openspiel")
    return spiel is not None and type(env) is spiel.SpielTurns


class SpielAdapter(AECAdapter):
    """Gives what `AECAdapter` would, since all players of such a game begin and end together and have no infos."""

    def _connect(self) -> None:
        super()._connect()
        seat = self._rows[0].seat
        self._is_changed = bool(seat.preprocessing or seat.state or seat.costs or seat.action.table is not None)

    def _open(self, start: Any) -> None:
        self._clear_acting()
        self._owed = list(self.env.rewards.values())
        self._ask_on_turn()

    def _play(self) -> None:
        self._begin_tick()
        rewards = self.env.advance(int(self._take_action(self._on_turn)))
        if self._elapsed == 1:
            rewards = [reward + owed for reward, owed in zip(rewards, self._owed, strict=True)]
        for agent, reward in zip(self._agents, rewards, strict=True) if any(rewards) else ():
            self._pay(agent, reward)
        if not (is_over := self.env.position.is_terminal()) and self._elapsed < self._limit:
            self._ask_on_turn()
            return
        for seat, rows in enumerate(self._rows):
            self._show(seat, last=True)
            self._ending[seat] = TERMINATED if is_over else TRUNCATED
            rows.finish(None, {}, 0)
        self._end_episode([])

    def _ask_on_turn(self) -> None:
        seat = self.env.position.current_player()
        self._on_turn, self._acting[seat] = self._agents[seat], 1
        self._show(seat)

    def _show(self, seat: int, last: bool = False) -> None:
        observation, rows = self.env.observer(self.env.position, seat), self._rows[seat]
        if self._is_changed:
            self._checksum = rows.show(observation, {}, self._checksum, last)
        else:
            self._checksum = rows.show_columns(observation.values(), self._checksum)
