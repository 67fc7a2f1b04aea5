import gymnasium
import numpy as np
from gymnasium import spaces

ITEM = spaces.Box(-np.inf, np.inf, (2,))


class Largest(gymnasium.Env):
    """Two picks from 2 to `most` items near 100, given as a `form`. The largest first number is paid."""

    def __init__(self, form="set", most=5, choices=None, forgiving=False):
        self.form, self.most, self.forgiving = form, most, forgiving
        self.action_space = spaces.Discrete(choices or most)
        forms = {
            "set": {"items": spaces.Sequence(ITEM, stack=True)},
            "graph": {"items": spaces.Graph(ITEM, spaces.Box(0, 1, (1,)))},
            "table": {"items": spaces.Box(-np.inf, np.inf, (most, 2)), "real": spaces.MultiBinary(most)},
        }
        self.observation_space = spaces.Dict(forms[form], time=spaces.Discrete(3), note=spaces.Text(6))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.deal(), {}

    def deal(self):
        self.items = 100 + self.np_random.normal(size=(self.np_random.integers(2, self.most + 1), 2))
        return self.show(np.arange(len(self.items)))

    def show(self, order):
        """The observation with its items in another order. A graph is a chain of them as they were dealt."""
        items, count = self.items[order].astype(np.float32), len(order)
        shown = {"items": items}
        if self.form == "graph":
            place = np.argsort(order)
            lengths = np.linspace(0, 1, count - 1, dtype=np.float32)[:, None]
            shown = {"items": spaces.GraphInstance(items, lengths, np.stack([place[:-1], place[1:]], 1))}
        if self.form == "table":
            padding = np.full((self.most - count, 2), np.nan, np.float32)
            shown = {"items": np.vstack([items, padding]), "real": np.int8(np.arange(self.most) < count)}
        return shown | {"time": self.time, "note": "pick"}

    def step(self, action):
        numbers = self.items[:, 0]
        paid = action == numbers.argmax() if self.forgiving else numbers[action] == numbers.max()
        self.time += 1
        return self.deal(), float(paid), self.time == 2, False, {}


def largest(form="set", **kwargs):
    """The settings that train on it."""
    return {
        "env": Largest,
        "env_kwargs": {"form": form, **kwargs},
        "sets": {"items": "real"} if form == "table" else {},
    }
