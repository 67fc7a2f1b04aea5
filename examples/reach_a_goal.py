"""Flip bits until they match a goal. Random play all but never succeeds, so Rollick learns by hindsight replay."""

import gymnasium
import numpy as np
from gymnasium import spaces

import rollick


class BitFlipping(gymnasium.Env):
    """The task of Andrychowicz et al. (2017), on Gymnasium-Robotics' goal interface."""

    def __init__(self, bits: int = 20) -> None:
        row = spaces.MultiBinary(bits)
        self.observation_space = spaces.Dict(achieved_goal=row, desired_goal=row)
        self.action_space = spaces.Discrete(bits)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.action_space.n), dtype=np.int8)
        self.steps = 0
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}, {}

    def step(self, action: int) -> tuple:
        self.bits[action] ^= 1
        self.steps += 1
        reward = self.compute_reward(self.bits, self.goal, {})
        observation, reached = {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}, bool(reward == 0)
        return observation, reward, reached, self.steps >= len(self.bits), {"is_success": reached}

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: dict) -> np.ndarray:
        return self.compute_terminated(achieved, desired, info) - 1.0

    def compute_terminated(self, achieved: np.ndarray, desired: np.ndarray, info: dict) -> np.ndarray:
        return (achieved == desired).all(-1)


def main() -> float | None:
    with rollick.Trainer(BitFlipping) as trainer:
        trainer.train(10_000)
        return trainer.evaluate(100).success_rate


if __name__ == "__main__":
    print("Success rate:", main())
