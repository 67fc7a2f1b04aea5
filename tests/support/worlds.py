"""Worlds and players for testing the collector, with a plain log of everything that happened."""

import ctypes
from types import SimpleNamespace

import numpy as np
from gymnasium import spaces

from rollick.collector.actor import Actor, Binding
from rollick.envs import Worlds
from rollick.experience.columns import carried_columns
from rollick.spaces import TERMINATED, TRUNCATED, ActionLayout, Layout, Seat

SEAT = Seat(Layout(spaces.Box(0, 1e6, (1,))), ActionLayout(spaces.Discrete(5)))


class Bazaar(Worlds):
    """Seats act in a random order, some together, are paid out of turn, and die at random. No observation repeats.

    `log[world][seat]` lists ("see", number), ("paid", reward) and ("end", number, ending) in order.
    """

    def __init__(self, count, seats, seed):
        super().__init__("Bazaar", {f"trader_{index}": SEAT for index in range(seats)}, count)
        self.log = [[[] for _ in range(seats)] for _ in range(count)]
        self.finished = []
        self.reseed(seed)

    def reseed(self, seed):
        self.random, self.number = np.random.default_rng(seed), 0

    def reset(self):
        self.alive, self.totals = np.ones(self.acting.shape, bool), np.zeros(self.acting.shape)
        for array in (self.reward, self.ending, self.over):
            array[:] = 0
        for world in range(self.count):
            self._call_on(world)

    def step(self):
        self.ending[:] = 0
        for world, (alive, log) in enumerate(zip(self.alive, self.log, strict=True)):
            self.reward[world] = self.random.integers(-3, 4, len(alive)) * alive
            self.totals[world] += self.reward[world]
            everyone = self.random.random() < 0.08
            for seat in np.flatnonzero(alive):
                log[seat].append(("paid", self.reward[world, seat]))
                if everyone or self.random.random() < 0.04:
                    alive[seat], self.ending[world, seat] = False, self.random.choice([TERMINATED, TRUNCATED])
                    log[seat].append(("end", self._show(self.final_observation, world, seat), self.ending[world, seat]))
            self.over[world] = not alive.any()
            if self.over[world]:
                self.finished.append((world, *self.totals[world]))
                alive[:], self.totals[world] = True, 0
            self._call_on(world)

    def _call_on(self, world):
        self.acting[world] = self.alive[world] & (self.random.random(len(self.seats)) < 0.45)
        for seat in np.flatnonzero(self.acting[world]):
            self.log[world][seat].append(("see", self._show(self.observation, world, seat)))

    def _show(self, columns, world, seat):
        self.number += 1
        columns[seat]["observation"][world] = self.number
        return self.number

    def transitions(self, gamma=1.0):
        """By brute force: each observation's (reward, next observation, ending, ticks), once these are known."""
        found = {}
        for events in (seat for world in self.log for seat in world):
            for start, event in enumerate(events):
                if event[0] == "see":
                    rewards = []
                    for later in events[start + 1 :]:
                        if later[0] != "paid":
                            total = sum(reward * gamma**tick for tick, reward in enumerate(rewards))
                            found[event[1]] = (total, later[1], later[2] if later[0] == "end" else 0, len(rewards))
                            break
                        rewards.append(later[1])
        return found

    def state_dict(self):
        raise NotImplementedError

    load_state_dict = control = render = state_dict


class Counter(Actor):
    """Its action is its observation modulo 5, and its memory counts its decisions in the episode."""

    seat, carried = SEAT, carried_columns(memory_size=1)

    def __init__(self, name="counter", lanes=None):
        self.name, self.lanes = name, lanes

    def bind(self, worlds, rows, members, count):
        inputs = {name: np.zeros((rows, 1), np.float32) for name in ("observation", "memory")}
        outputs = {name: np.zeros((rows, 1), np.float32) for name in ("action", "command", "memory", "log_prob")}

        def act(_):
            outputs["action"][:] = outputs["command"][:] = inputs["observation"] % 5
            outputs["log_prob"][:], outputs["memory"][:] = -inputs["observation"], inputs["memory"] + 1
            return 0

        entry = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(act)
        function = SimpleNamespace(entry=entry, address=ctypes.cast(entry, ctypes.c_void_p).value, context=0)
        return Binding(function, inputs, outputs)
