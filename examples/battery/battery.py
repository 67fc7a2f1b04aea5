"""A battery that trades through one day of hourly prices, and the timer that it is meant to replace."""

from pathlib import Path

import gymnasium as gym
import numpy as np

SELL, HOLD, BUY = range(3)
CAPACITY, EFFICIENCY = 4, 0.9  # MWh, of which it moves 1 in an hour


class Battery(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,))
    action_space = gym.spaces.Discrete(3)

    def __init__(self) -> None:
        file = Path(__file__).with_name("prices.csv")
        self.prices = np.loadtxt(file, delimiter=",", skiprows=1, usecols=1)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.day = options["day"] if options else int(self.np_random.integers(1, len(self.prices) // 24 - 1))
        self.hour = self.charge = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple:
        price, profit = self.prices[24 * self.day + self.hour], 0.0
        if action == BUY and self.charge < CAPACITY:
            self.charge, profit = self.charge + 1, -price
        elif action == SELL and self.charge > 0:
            self.charge, profit = self.charge - 1, EFFICIENCY * price
        self.hour += 1
        return self._observe(), profit, self.hour == 24, False, {"date": self._date()}

    def _observe(self) -> np.ndarray:
        now = 24 * self.day + self.hour
        return np.array([self.hour, self.prices[now], self.prices[now - 24 : now].mean(), self.charge], np.float32)

    def _date(self) -> str:
        return str(np.datetime64("2025-01-01") + self.day)


def timer(observation: np.ndarray) -> int:
    """Charge at night, and sell into the evening peak."""
    hour = observation[0]
    return BUY if 2 <= hour <= 5 else SELL if 17 <= hour <= 20 else HOLD
