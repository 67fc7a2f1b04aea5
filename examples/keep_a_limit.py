"""Deliver as much as possible on a budget of fuel. The limit is stated, and the weight of its penalty is learned."""

import gymnasium
import numpy as np
from gymnasium import spaces

import rollick


class Courier(gymnasium.Env):
    """Twenty legs, each with its own pay per distance. Fuel goes with the square of the speed."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Box(0, 1, (1,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.legs, self.pay = 0, self.np_random.random(1, np.float32)
        return self.pay, {}

    def step(self, action: np.ndarray) -> tuple:
        speed = float(action[0])
        earned = speed * float(self.pay[0])
        self.legs, self.pay = self.legs + 1, self.np_random.random(1, np.float32)
        return self.pay, earned, False, self.legs == 20, {"fuel": speed**2}


def main() -> tuple[float, float]:
    with rollick.Trainer(Courier, cost_limit={"fuel": 3}) as trainer:
        trainer.train(150_000)
        evaluation = trainer.evaluate(200)
    return evaluation.mean_return, evaluation.costs["fuel"]


if __name__ == "__main__":
    print("Return {:.2f} on {:.2f} of fuel".format(*main()))
