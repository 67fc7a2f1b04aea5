"""Scripted players in the form that the collector calls."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rollick.collector.actor import Actor, Binding
from rollick.engine.routines import InPython
from rollick.envs.base import Worlds
from rollick.errors import UsageError
from rollick.experience.columns import COMMAND, carried_columns
from rollick.native import Routine
from rollick.policies import MEMORY
from rollick.policies.minimax import Minimax
from rollick.policies.scripted import Random, Script
from rollick.spaces import MASK, Columns, Seat


class ScriptedActor(Actor):
    """An actor with no weights. Its `rule` holds all its state."""

    def __init__(self, name: str, seat: Seat, rule: Any) -> None:
        self.name, self.seat, self.rule = name, seat, rule

    def reseed(self, seed: int) -> None:
        self.rule.reseed(seed)

    def state_dict(self) -> dict[str, Any]:
        return self.rule.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.rule.load_state_dict(state)


class _ObservingActor(ScriptedActor):
    """A rule that reads what its seats observe."""

    def bind(self, worlds: Worlds, rows: int, members: np.ndarray, count: np.ndarray) -> Binding:
        commands = np.zeros((rows, self.seat.action.command_width), np.float32)
        return self._bind(self.seat.columns(rows), commands, members, count)

    @abstractmethod
    def _bind(self, columns: Columns, commands: np.ndarray, members: np.ndarray, count: np.ndarray) -> Binding: ...


class RandomActor(_ObservingActor):
    rule: Random

    def _bind(self, columns: Columns, commands: np.ndarray, members: np.ndarray, count: np.ndarray) -> Binding:
        inputs = {key: column for key, column in columns.items() if key == MASK}
        return Binding(self.rule.bind(inputs.get(MASK), commands, count), inputs, {COMMAND: commands})


class MinimaxActor(_ObservingActor):
    rule: Minimax

    def _bind(self, columns: Columns, commands: np.ndarray, members: np.ndarray, count: np.ndarray) -> Binding:
        boards = columns[self.seat.observation.leaves[0].key]
        routine = self.rule.bind(boards, columns[MASK], commands, count)
        return Binding(_Search(routine.address, routine.records), columns, {COMMAND: commands})


class _Search(Routine):
    def raise_failure(self) -> None:
        raise UsageError("minimax found no move that both its rules and the mask allow. This is not a game it knows.")


class PythonActor(_ObservingActor):
    rule: Script
    # The collector clears it when a seat's episode ends, which is how a script hears of the next.
    carried = carried_columns(memory_size=1)

    def __init__(self, name: str, seat: Seat, rule: Script, seat_names: Sequence[str]) -> None:
        super().__init__(name, seat, rule)
        self._seat_names = seat_names

    def _bind(self, columns: Columns, commands: np.ndarray, members: np.ndarray, count: np.ndarray) -> Binding:
        begun, names = np.zeros((len(commands), 1), np.float32), self._seat_names

        def decide() -> None:
            for row, lane in enumerate(members[: count[0]].tolist()):
                observation = {key: column[row] for key, column in columns.items()}
                commands[row] = self.rule.command(observation, lane, names[lane % len(names)], not begun[row, 0])

        outputs = {COMMAND: commands, MEMORY: np.ones_like(begun)}
        return Binding(InPython(decide), columns | {MEMORY: begun}, outputs)
