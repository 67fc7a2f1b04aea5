"""The collector's compiled loop: take in a tick's outcome, let every seat that must act decide, and step."""

from typing import Any

import numpy as np

from rollick.experience import rows
from rollick.native import Kernel, at, call, copy_bytes, helper, record, record_at
from rollick.spaces import TERMINATED

# Why the loop returned.
STEP = 0  # the worlds are Python's to step
PAUSED = 1  # a learner has its quota, or a limit was reached
INTERRUPTED = 2
NEEDS_PROGRAM = 3  # the actor `culprit` has none for its `count`
NEEDS_ROOM = 4
BAD_INPUT = 5  # a value that cannot be read, or a mask that allows nothing
ACTOR_FAILED = 6
BAD_COMMAND = 7
WORLD_FAILED = 8

LARGEST_REWARD = 1e30

#: The first columns of the episode log. After them come the actor, the return and the decisions of each seat.
WORLD, BEGAN, TICKS, SUCCESS, PER_SEAT = range(5)

SEAT = record(
    "observation final_observation checks column_count commands command_size mask mask_size ends choices team"
)
#: What is asked of a column: to be finite if it has floats, and to hold whole numbers from `low` to `high` if given.
CHECK = record("count itemsize signed low high")
# A seat's columns in an actor's order. An order that is 0 moves nothing. `mask` is room for the rearranged masks.
VIEW = record("observation final_observation sizes column_count command_order mask_order mask final_mask")
ACTOR = record("lanes views members count calls carried carried_count")
#: Where a carried column lies among a lane's bytes, and its index in the actor's lanes, or -1 if they do not keep it.
CARRIED = record("offset size column")
CALL = record("address context inputs carried_in carried_out command decided decided_count")
COLLECTOR = record(
    "world_count seat_count seats actor_count actors acting reward ending over success elapsed step_address "
    "step_context seated lineups lineup_count lineup_cursor carried carried_size returns lengths began lingering "
    "log log_count log_capacity unread steps ticks episodes log_limit tick_limit interrupted culprit "
    "linger pays_late",
    "team_spirit",
)


@helper
def _finite(address: int, count: int) -> bool:
    values, total = at(address, np.float32), np.float32(0)
    for index in range(count):
        total += values[index] * np.float32(0)
    return bool(total == 0)


@helper
def _number(check: Any, row: int, index: int) -> float:
    if check.itemsize == 8:
        return at(row, np.float64)[index]
    if check.itemsize == 4:
        return np.float64(at(row, np.float32)[index])
    return np.float64(at(row, np.int8)[index] if check.signed else at(row, np.uint8)[index])


@helper
def _sound(seat: Any, columns: int, world: int, is_read: bool) -> bool:
    """What follows a true ending is not read, so any category will do there."""
    for column in range(seat.column_count):
        check = record_at(seat.checks, CHECK, column)
        row = at(columns, np.int64)[column] + world * check.count * check.itemsize
        if check.itemsize == 4 and not _finite(row, check.count):
            return False
        for index in range(check.count if check.itemsize == 8 else 0):
            if not np.isfinite(np.float32(_number(check, row, index))):
                return False
        for index in range(check.count if check.low and is_read else 0):
            value = _number(check, row, index)
            if value < at(check.low, np.float64)[index] or value > at(check.high, np.float64)[index] or value % 1:
                return False
    return True


@helper
def _can_act(seat: Any, world: int) -> bool:
    mask, start = at(seat.mask + world * seat.mask_size, np.uint8), 0
    for choice in range(seat.choices):
        end = at(seat.ends, np.int64)[choice]
        while start < end and not mask[start]:
            start += 1
        if start == end:
            return False
        start = end
    return True


@helper
def _inspect(self: Any) -> int:
    """Whether the tick can be taken in. Nothing has changed if not."""
    for world in range(self.world_count):
        for index in range(self.seat_count):
            lane, seat = world * self.seat_count + index, record_at(self.seats, SEAT, index)
            if not abs(at(self.reward, np.float64)[lane]) < LARGEST_REWARD:
                return BAD_INPUT
            ending, acting = at(self.ending, np.uint8)[lane], at(self.acting, np.uint8)[lane]
            if ending and not _sound(seat, seat.final_observation, world, ending != TERMINATED):
                return BAD_INPUT
            if acting and not (_sound(seat, seat.observation, world, np.bool_(acting)) and _can_act(seat, world)):
                return BAD_INPUT
    for index in range(self.actor_count):
        address = record_at(self.actors, ACTOR, index).lanes
        if address:
            lanes = record_at(address, rows.LANES, 0)
            if not lanes.ring and lanes.head + 2 * self.world_count * self.seat_count > lanes.capacity:
                return NEEDS_ROOM
    return NEEDS_ROOM if self.log_count + self.world_count > self.log_capacity else 0


@helper
def _mixed_reward(self: Any, world: int, index: int) -> float:
    reward, team = at(self.reward + 8 * world * self.seat_count, np.float64), record_at(self.seats, SEAT, index).team
    total, members = 0.0, 0
    for other in range(self.seat_count):
        if record_at(self.seats, SEAT, other).team == team:
            total, members = total + reward[other], members + 1
    return (1 - self.team_spirit) * reward[index] + self.team_spirit * total / members


@helper
def _lanes_of(self: Any, lane: int) -> int:
    return record_at(self.actors, ACTOR, at(self.seated, np.int64)[lane]).lanes


@helper
def _show(self: Any, world: int, index: int, final: int) -> int:
    """The addresses of the columns that a seat sees, or saw last, as its actor takes them."""
    actor = record_at(self.actors, ACTOR, at(self.seated, np.int64)[world * self.seat_count + index])
    view = record_at(actor.views, VIEW, index)
    if view.mask_order:
        seat = record_at(self.seats, SEAT, index)
        start = world * seat.mask_size
        given = at((view.final_mask if final else seat.mask) + start, np.uint8)
        for entry in range(seat.mask_size):
            at(view.mask + start, np.uint8)[entry] = given[at(view.mask_order, np.int64)[entry]]
    return view.final_observation if final else view.observation


@helper
def _append(self: Any, world: int, index: int, kind: int) -> int:
    """Add a row to a learning seat's lane, with its observation and what it carries."""
    lane = world * self.seat_count + index
    actor = record_at(self.actors, ACTOR, at(self.seated, np.int64)[lane])
    lanes = record_at(actor.lanes, rows.LANES, 0)
    row = rows.append(lanes, lane, index, kind, _show(self, world, index, np.int64(kind != rows.OPEN)), world)
    for number in range(actor.carried_count):
        part = record_at(actor.carried, CARRIED, number)
        if part.column >= 0:
            target = record_at(lanes.columns, rows.COLUMN, part.column).address + row * part.size
            copy_bytes(target, self.carried + lane * self.carried_size + part.offset, part.size)
    return row


@helper
def _close(self: Any, world: int, index: int, kind: int) -> None:
    lane = world * self.seat_count + index
    carried = self.carried + lane * self.carried_size
    if _lanes_of(self, lane):
        lanes = record_at(_lanes_of(self, lane), rows.LANES, 0)
        if at(lanes.length, np.int64)[lane]:
            won = at(self.over, np.uint8)[world] and at(self.success, np.float32)[world] == 1
            at(lanes.won, np.uint8)[_append(self, world, index, kind)] = won
    for offset in range(self.carried_size // 4):
        at(carried, np.float32)[offset] = 0
    at(self.lingering, np.uint8)[lane] = 0


@helper
def _log_episode(self: Any, world: int) -> None:
    """Write the world's episode down, and seat the next line-up."""
    n_seats, began = self.seat_count, at(self.began, np.int64)
    entry = at(self.log + 8 * self.log_count * (PER_SEAT + 3 * n_seats), np.float64)
    entry[WORLD], entry[BEGAN], entry[TICKS] = world, began[world], self.ticks - began[world]
    entry[SUCCESS] = at(self.success, np.float32)[world]
    seated, returns, lengths = at(self.seated, np.int64), at(self.returns, np.float64), at(self.lengths, np.int64)
    for index in range(n_seats):
        lane = world * n_seats + index
        entry[PER_SEAT + index] = seated[lane]
        entry[PER_SEAT + n_seats + index] = returns[lane]
        entry[PER_SEAT + 2 * n_seats + index] = lengths[lane]
        seated[lane] = at(self.lineups, np.int64)[self.lineup_cursor * n_seats + index]
        returns[lane], lengths[lane] = 0, 0
    self.lineup_cursor = (self.lineup_cursor + 1) % self.lineup_count
    began[world] = self.ticks
    self.log_count += 1
    self.episodes += 1


@helper
def _take_in(self: Any, world: int) -> None:
    """Pay and close the world's lanes, then add a row for each of its seats that must act."""
    over, acting, lingering = at(self.over, np.uint8)[world], at(self.acting, np.uint8), at(self.lingering, np.uint8)
    elapsed = at(self.elapsed, np.uint8)[world] if self.elapsed else 1
    for index in range(self.seat_count):
        lane = world * self.seat_count + index
        reward, ending = at(self.reward, np.float64)[lane], at(self.ending, np.uint8)[lane]
        at(self.returns, np.float64)[lane] += reward
        if _lanes_of(self, lane):
            shares = self.team_spirit and (self.linger or not lingering[lane])
            learned = _mixed_reward(self, world, index) if shares else reward
            rows.pay(record_at(_lanes_of(self, lane), rows.LANES, 0), lane, learned, np.int64(elapsed))
        if ending and (self.pays_late or (self.linger and ending == TERMINATED)):
            lingering[lane], ending = ending, 0
        if ending or (lingering[lane] and (over or acting[lane])):
            _close(self, world, index, rows.TERMINAL if (ending or lingering[lane]) == TERMINATED else rows.CUT)
    if over:
        _log_episode(self, world)
    for index in range(self.seat_count):
        lane = world * self.seat_count + index
        if acting[lane] and _lanes_of(self, lane):
            _append(self, world, index, np.int64(rows.OPEN))


@helper
def _should_pause(self: Any) -> bool:
    for index in range(self.actor_count):
        address = record_at(self.actors, ACTOR, index).lanes
        if address and record_at(address, rows.LANES, 0).ready >= record_at(address, rows.LANES, 0).quota:
            return True
    return bool(self.log_count >= self.log_limit or self.ticks >= self.tick_limit)


@helper
def _group(self: Any) -> bool:
    """List each actor's acting lanes. Returns whether all have a program for that many."""
    for index in range(self.actor_count):
        at(record_at(self.actors, ACTOR, index).count, np.int64)[0] = 0
    for lane in range(self.world_count * self.seat_count):
        if at(self.acting, np.uint8)[lane]:
            actor = record_at(self.actors, ACTOR, at(self.seated, np.int64)[lane])
            count = at(actor.count, np.int64)
            at(actor.members, np.int64)[count[0]] = lane
            count[0] += 1
    for index in range(self.actor_count):
        actor = record_at(self.actors, ACTOR, index)
        if at(actor.count, np.int64)[0] and not at(actor.calls, np.int64)[at(actor.count, np.int64)[0]]:
            self.culprit = index
            return False
    return True


@helper
def _decide(self: Any, actor: Any, count: int) -> int:
    program, members = record_at(at(actor.calls, np.int64)[count], CALL, 0), at(actor.members, np.int64)
    for row in range(count):
        world, index = divmod(members[row], self.seat_count)
        view, carried = record_at(actor.views, VIEW, index), self.carried + members[row] * self.carried_size
        observation = at(_show(self, world, index, np.int64(0)), np.int64)
        for column in range(view.column_count):
            target, size = at(program.inputs, np.int64)[column], at(view.sizes, np.int64)[column]
            if target and observation[column]:
                copy_bytes(target + row * size, observation[column] + world * size, size)
        for number in range(actor.carried_count):
            part = record_at(actor.carried, CARRIED, number)
            copy_bytes(at(program.carried_in, np.int64)[number] + row * part.size, carried + part.offset, part.size)
    if call(program.address, program.context) < 0:
        return ACTOR_FAILED
    for row in range(count):
        lane = members[row]
        world, index = divmod(lane, self.seat_count)
        seat, carried = record_at(self.seats, SEAT, index), self.carried + lane * self.carried_size
        size = seat.command_size
        if not _finite(program.command + row * size, size // 4):
            return BAD_COMMAND
        order = record_at(actor.views, VIEW, index).command_order
        if order:
            command = at(program.command + row * size, np.float32)
            for place in range(size // 4):
                at(seat.commands + world * size, np.float32)[place] = command[at(order, np.int64)[place]]
        else:
            copy_bytes(seat.commands + world * size, program.command + row * size, size)
        for number in range(actor.carried_count):
            part = record_at(actor.carried, CARRIED, number)
            copy_bytes(carried + part.offset, at(program.carried_out, np.int64)[number] + row * part.size, part.size)
        at(self.lengths, np.int64)[lane] += 1
        if actor.lanes:
            rows.amend(record_at(actor.lanes, rows.LANES, 0), lane, program.decided, program.decided_count, row)
            self.steps += 1
    return 0


@Kernel
def advance(context: int) -> int:
    self = record_at(context, COLLECTOR, 0)
    while True:
        if self.unread:
            status = _inspect(self)
            if status:
                return status
            for world in range(self.world_count):
                _take_in(self, world)
            self.unread = 0
        if _should_pause(self):
            return PAUSED
        if self.interrupted:
            return INTERRUPTED
        if not _group(self):
            return NEEDS_PROGRAM
        for index in range(self.actor_count):
            actor = record_at(self.actors, ACTOR, index)
            count = at(actor.count, np.int64)[0]
            status = _decide(self, actor, count) if count else 0
            if status:
                self.culprit = index
                return status
        self.ticks += 1
        self.unread = 1
        if not self.step_address:
            return STEP
        status = call(self.step_address, self.step_context)
        if status:
            self.culprit = status
            return WORLD_FAILED
