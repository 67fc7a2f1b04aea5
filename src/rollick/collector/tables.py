"""Seats and actors as the tables of addresses that the compiled loop reads."""

from typing import Any

import numpy as np

from rollick.collector import loop
from rollick.collector.actor import Actor, Binding
from rollick.envs.base import Worlds
from rollick.experience.columns import COMMAND
from rollick.native import Records, addresses
from rollick.spaces import MASK, Seat
from rollick.spaces.order import command_order, mask_order
from rollick.spaces.strays import category_bounds


class ActorTable:
    """An actor's functions, by the number of seats that act at once."""

    def __init__(self, actor: Actor, worlds: Worlds) -> None:
        self.actor, self._worlds, n_lanes = actor, worlds, worlds.acting.size
        self.members, self.count = np.zeros(n_lanes, np.int64), np.zeros(1, np.int64)
        self._calls = np.zeros(n_lanes + 1, np.int64)
        self._bound: dict[int, tuple[Binding, Records]] = {}
        kept, carried = [] if actor.lanes is None else list(actor.lanes.columns), []
        #: The bytes that it carries for each lane.
        self.carried_size = 0
        for column in actor.carried:
            size, index = column.zeros(1).nbytes, kept.index(column.name) if column.name in kept else -1
            carried.append({"offset": self.carried_size, "size": size, "column": index})
            self.carried_size += size
        self.fields = {
            "lanes": 0 if actor.lanes is None else actor.lanes.records,
            "views": _views(worlds, actor.seat),
            "members": self.members,
            "count": self.count,
            "calls": self._calls,
            "carried": Records(loop.CARRIED, carried),
            "carried_count": len(carried),
        }

    def provide(self, count: int) -> None:
        """Make sure of a function for this many seats."""
        actor, rows = self.actor, self._rows(count)
        if rows not in self._bound:
            binding = actor.bind(self._worlds, rows, self.members, self.count)
            inputs, outputs, carried = binding.inputs, binding.outputs, [column.name for column in actor.carried]
            fields = {
                "address": binding.function.address,
                "context": binding.function.context,
                "inputs": addresses(inputs, actor.seat.columns(0)),
                "carried_in": addresses(inputs, carried),
                "carried_out": addresses(outputs, carried),
                "command": outputs[COMMAND],
            }
            if actor.lanes is not None:
                decided = actor.lanes.targets({name: outputs[name] for name in actor.lanes.spec.names("decided")})
                fields |= {"decided": decided, "decided_count": len(decided)}
            self._bound[rows] = binding, Records(loop.CALL, [fields])
        self._calls[count] = self._bound[rows][1].array.ctypes.data

    def raise_failure(self) -> None:
        function: Any = self._bound[self._rows(int(self.count[0]))][0].function
        function.raise_failure()

    def _rows(self, count: int) -> int:
        """A seat in every world is the usual case and gets its exact size. Other counts share powers of two."""
        return count if count % self._worlds.count == 0 else 1 << (count - 1).bit_length()


def _views(worlds: Worlds, own: Seat) -> Records:
    """A view of each seat, for an actor whose columns and commands are those of `own`. Parts are matched by name."""
    blank, table = own.columns(1), []
    sizes = np.array([column.nbytes for column in blank.values()], np.int64)
    for seat, observation, final in zip(worlds.seats, worlds.observation, worlds.final_observation, strict=True):
        commands = command_order(seat.action, own.action)
        masks = mask_order(own.action, seat.action) if own.masked and seat.masked else None
        view = {"sizes": sizes, "column_count": len(blank), "command_order": 0 if commands is None else commands}
        if masks is not None:
            mask = np.ones_like(observation[MASK])
            view |= {"mask_order": masks, "mask": mask, "final_mask": final[MASK]}
            observation, final = observation | {MASK: mask}, final | {MASK: mask}
        view |= {"observation": addresses(observation, blank), "final_observation": addresses(final, blank)}
        table.append(view)
    return Records(loop.VIEW, table)


def seat_record(worlds: Worlds, index: int, team: int) -> dict[str, Any]:
    seat, observation, commands = worlds.seats[index], worlds.observation[index], worlds.commands[index]
    bounds, checks = category_bounds(seat), []
    for key, column in observation.items():
        low, high = bounds.get(key, (0, 0))
        form = {"count": column[0].size, "itemsize": column.itemsize, "signed": column.dtype == np.int8}
        checks.append(form | {"low": low, "high": high})
    return {
        "observation": addresses(observation, observation),
        "final_observation": addresses(worlds.final_observation[index], observation),
        "checks": Records(loop.CHECK, checks),
        "column_count": len(observation),
        "commands": commands,
        "command_size": commands[0].nbytes,
        "mask": observation.get(MASK, 0),
        "mask_size": seat.action.mask_size,
        "ends": seat.action.ends,
        "choices": len(seat.action.categories) if seat.masked else 0,
        "team": team,
    }
