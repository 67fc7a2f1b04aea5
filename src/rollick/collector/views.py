"""A seat of the worlds as one actor sees it: with the parts of its spaces in that actor's own order."""

import numpy as np

from rollick.collector import loop
from rollick.envs.base import Worlds
from rollick.native import Records
from rollick.spaces import MASK, Seat
from rollick.spaces.order import command_order, mask_order


def views(worlds: Worlds, own: Seat) -> Records:
    """A view of each seat, for an actor whose columns and commands are those of `own`. Parts are matched by name."""
    blank, table = own.columns(1), []
    sizes = np.array([column.nbytes for column in blank.values()], np.int64)
    for seat, seen, final in zip(worlds.seats, worlds.observation, worlds.final_observation, strict=True):
        commands = command_order(seat.action, own.action)
        masks = mask_order(own.action, seat.action) if own.masked and seat.masked else None
        view = {"sizes": sizes, "column_count": len(blank), "command_order": 0 if commands is None else commands}
        if masks is not None:
            mask = np.ones_like(seen[MASK])
            view |= {"mask_order": masks, "mask": mask, "final_mask": final[MASK]}
            seen, final = seen | {MASK: mask}, final | {MASK: mask}
        for name, columns in (("seen", seen), ("final", final)):
            view[name] = np.array([columns[key].ctypes.data if key in columns else 0 for key in blank], np.int64)
        table.append(view)
    return Records(loop.VIEW, table)
