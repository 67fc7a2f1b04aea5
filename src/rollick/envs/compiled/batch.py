"""Many worlds of one definition, stepped by a routine that never returns to Python."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from rollick import native, seeds
from rollick.envs.base import SOLO_SEAT, Worlds
from rollick.envs.compiled.compiler import compile_env, failure
from rollick.envs.compiled.env import HEADER, CompiledEnv
from rollick.envs.compiled.simulator import CompiledSimulator
from rollick.envs.simulator import Simulator
from rollick.errors import StorageError, UsageError
from rollick.native import at, call, copy_bytes, record_at
from rollick.spaces import TERMINATED, TRUNCATED

_STEP, _RESET, _SHOW = range(3)

_BATCH = native.record(
    "task play records blanks record_size count n_seats columns column_count commands command_size turn_based limit "
    "commands_offset reward_offset alive_offset playing_offset acting reward ending over success endings"
)
# One column of one seat: where it lies in a world's record, and the arrays that it is copied to.
_COLUMN = native.record("offset size observation final_observation")


@native.helper
def _publish(batch: Any, world: int, seat: int, final: bool) -> None:
    record = batch.records + world * batch.record_size
    for index in range(seat * batch.column_count, (seat + 1) * batch.column_count):
        column = record_at(batch.columns, _COLUMN, index)
        target = column.final_observation if final else column.observation
        copy_bytes(target + world * column.size, record + column.offset, column.size)


@native.helper
def _settle(batch: Any, world: int) -> bool:
    """Report the rewards and endings of the step just played. Returns whether the episode is over."""
    record = batch.records + world * batch.record_size
    header = record_at(record, HEADER, 0)
    playing = at(record + batch.playing_offset, np.uint8)
    over = True
    for seat in range(batch.n_seats):
        reward, ending = 0.0, 0
        if playing[seat]:
            reward = at(record + batch.reward_offset, np.float64)[seat]
            if header._terminated or not at(record + batch.alive_offset, np.uint8)[seat]:
                ending = TERMINATED
            elif header.elapsed == batch.limit or 0 < header.time_limit <= header.elapsed:
                ending = TRUNCATED
            if ending:
                playing[seat] = 0
                _publish(batch, world, seat, np.bool_(True))
            else:
                over = False
        at(batch.reward, np.float64)[world * batch.n_seats + seat] = reward
        at(batch.ending, np.uint8)[world * batch.n_seats + seat] = ending
    at(batch.over, np.uint8)[world] = over
    if over:
        at(batch.success, np.float32)[world] = header.success
    return over


@native.Kernel
def _tick(context: int) -> int:
    """Step, reset or only show every world. Returns 0, or 1 plus the number of the world whose own code raised."""
    batch = record_at(context, _BATCH, 0)
    for world in range(batch.count):
        record = batch.records + world * batch.record_size
        header = record_at(record, HEADER, 0)
        restart = batch.task == _RESET
        if batch.task == _STEP:
            size = batch.command_size
            for seat in range(batch.n_seats):
                source = at(batch.commands, np.int64)[seat] + world * size
                copy_bytes(record + batch.commands_offset + seat * size, source, size)
            if not call(batch.play, record):
                return world + 1
            restart = _settle(batch, world)
            if restart:
                copy_bytes(batch.endings + world * batch.record_size, record, batch.record_size)
        if restart:
            stream = header._stream
            copy_bytes(record, batch.blanks + world * batch.record_size, batch.record_size)
            header._stream = stream
            if not call(batch.play, record):
                return world + 1
        for seat in range(batch.n_seats):
            playing = at(record + batch.playing_offset, np.uint8)[seat] != 0
            acting = playing and (not batch.turn_based or seat == header.turn)
            at(batch.acting, np.uint8)[world * batch.n_seats + seat] = acting
            if acting:
                _publish(batch, world, seat, np.bool_(False))
    return 0


class CompiledWorlds(Worlds):
    """`count` worlds of a definition. With `state`, the seats' columns include the state of the whole world."""

    def __init__(
        self,
        definition: CompiledEnv,
        name: str,
        count: int,
        seed: int,
        state: bool = False,
        max_episode_steps: int | None = None,
    ) -> None:
        if state and definition.state_space is None:
            raise UsageError(f"{name} has no state for a central critic. Give its CompiledEnv a `state_space`.")
        seat = definition.seat if state else dataclasses.replace(definition.seat, state=None)
        super().__init__(name, dict.fromkeys(definition.seats or (SOLO_SEAT,), seat), count)
        limit = definition.max_episode_steps if max_episode_steps is None else max_episode_steps
        self.definition = dataclasses.replace(definition, name=name, max_episode_steps=limit)
        #: One record per world, with the fields that `reset` and `step` see.
        self.records = definition.blank(count)
        self._blanks = definition.blank(count)  # what each world's next reset starts from, parameters included
        self.endings = definition.blank(count)  # each world's last episode, as it ended
        self.tick_rate, self.perfect_information = definition.render_fps, definition.perfect_information
        self.time_limit = limit
        self._play = compile_env(self.definition)
        self._routines = [_tick.bind(self._context(task)) for task in (_STEP, _RESET, _SHOW)]
        self.routine = self._routines[_STEP]
        self.reseed(seed)

    def _context(self, task: int) -> native.Records:
        definition = self.definition
        offsets = {name: field[1] for name, field in (definition.dtype.fields or {}).items()}
        columns = []
        for seat, final in enumerate(self.final_observation):
            for key, column in self.observation[seat].items():
                size = column.nbytes // self.count
                offset = offsets[definition.fields[key]] + (0 if key in definition.state_keys else seat * size)
                columns.append({"offset": offset, "size": size, "observation": column, "final_observation": final[key]})
        batch = {
            "task": task,
            "play": self._play.address,
            "records": self.records,
            "blanks": self._blanks,
            "endings": self.endings,
            "record_size": definition.dtype.itemsize,
            "count": self.count,
            "n_seats": len(self.seats),
            "columns": native.Records(_COLUMN, columns),
            "column_count": len(self.observation[0]),
            "commands": native.Records(native.record("array"), [{"array": array} for array in self.commands]),
            "command_size": self.commands[0][0].nbytes,
            "turn_based": definition.turn_based,
            "limit": definition.max_episode_steps or 0,
            "commands_offset": offsets["_commands"],
            "reward_offset": offsets["reward"],
            "alive_offset": offsets["alive"],
            "playing_offset": offsets["_playing"],
        }
        outputs = {name: getattr(self, name) for name in ("acting", "reward", "ending", "over", "success")}
        return native.Records(_BATCH, [batch | outputs])

    def _run(self, task: int) -> None:
        if failed := self._routines[task].run():
            self.raise_failure(failed)

    def raise_failure(self, status: int) -> None:
        raise failure(f"{self.name} (copy {status - 1})")

    def _begin(self, task: int) -> None:
        self._clear()
        self._run(task)

    def reseed(self, seed: int) -> None:
        self.records["_stream"] = [seeds.derive(seed, "world", world) for world in range(self.count)]

    def seed_episode(self, seed: int) -> bool:
        self.reseed(seed)
        return True

    def reset(self) -> None:
        self._begin(_RESET)

    def step(self) -> None:
        self._run(_STEP)

    def state_dict(self) -> dict[str, Any]:
        return {
            "records": {name: self.records[name].copy() for name in self.records.dtype.names or ()},
            "parameters": {name: self._blanks[name].copy() for name in self.definition.parameters},
        }

    def load_state_dict(self, state: dict[str, Any]) -> list[int]:
        expected = {name: self.records[name].shape for name in self.records.dtype.names or ()}
        if {name: array.shape for name, array in state["records"].items()} != expected:
            raise StorageError(
                f"The saved worlds do not fit {self.name}: its variables, parameters, sizes or number of copies have "
                "changed. Resume with the definition that the run began with."
            )
        for name in expected:
            self.records[name] = state["records"][name]
        for name in self.definition.parameters:
            self._blanks[name] = state["parameters"][name]
        self._begin(_SHOW)
        return []

    def control(self, name: str, value: Any, worlds: Sequence[int] | None = None) -> None:
        number = self.definition.parameter(name).number(name, value)
        self._blanks[name][slice(None) if worlds is None else list(worlds)] = number

    def _simulator(self, n_rows: int, n_slots: int) -> Simulator:
        return CompiledSimulator(self.definition, self.records, n_rows, n_slots)

    def render(self, world: int = 0) -> np.ndarray | str:
        return self._draw(self.records[world])

    def render_ending(self, world: int = 0) -> np.ndarray | str:
        return self._draw(self.endings[world])

    def _draw(self, record: Any) -> np.ndarray | str:
        only_text = self.definition.render is None and self.definition.text is not None
        return self.definition.describe(record) if only_text else self.definition.picture(record)

    def text(self, world: int = 0) -> str:
        """One world as text, for a person who plays in a terminal."""
        return self.definition.describe(self.records[world])

    @property
    def action_names(self) -> tuple[str, ...]:
        """What that person types for each action, in order. Empty if the definition names none."""
        return tuple(self.definition.action_names)
