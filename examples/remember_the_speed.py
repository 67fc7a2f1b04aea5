"""Bring a sliding puck to rest on a mark, seeing only where it is. SAC's memory works out how fast it moves."""

import gymnasium
import numpy as np
from gymnasium import spaces

import rollick


class Puck(gymnasium.Env):
    """Thirty pushes on ice. Each step costs the distance from the mark, up to 2."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.steps, (self.place, self.speed) = 0, self.np_random.uniform(-1, 1, 2) * [1, 0.5]
        return np.array([self.place], np.float32), {}

    def step(self, action: np.ndarray) -> tuple:
        self.speed += 0.3 * float(action[0])
        self.steps, self.place = self.steps + 1, self.place + self.speed
        return np.array([self.place], np.float32), -min(abs(self.place), 2), False, self.steps == 30, {}


def main(memory: str = "gru") -> float:
    with rollick.Trainer(Puck, "sac", memory=memory) as trainer:
        trainer.train(12_000)
        return trainer.evaluate(50).mean_return


if __name__ == "__main__":
    print(f"Return {main():.1f} with a memory, and {main('none'):.1f} without")
