"""Choose a tool and a place on a map, among two thousand actions, with the spatial head.

Each of four tools solves one kind of trouble in a garden. The head is convolutional, so what it learns about one cell
holds for all. Run it with `python examples/spatial_actions.py`.
"""

from typing import Any

import gymnasium
import numpy as np

import rollick

TOOLS, SIDE = 4, 24
STEPS = 10


class Garden(gymnasium.Env):
    """Action 0 rests; action 1 + (tool * SIDE + row) * SIDE + column uses a tool. The right one earns 1."""

    observation_space = gymnasium.spaces.MultiBinary((TOOLS, SIDE, SIDE))  # a plane for each kind of trouble
    action_space = gymnasium.spaces.Discrete(1 + TOOLS * SIDE * SIDE)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.paved = self.np_random.random((SIDE, SIDE)) < 0.5
        kinds = self.np_random.integers(3 * TOOLS, size=(SIDE, SIDE))
        self.troubles = (kinds == np.arange(TOOLS)[:, None, None]) & ~self.paved
        self.time = 0
        return self.troubles.astype(np.int8), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward = 0.0
        if action > 0:
            place = np.unravel_index(action - 1, self.troubles.shape)
            reward, self.troubles[place] = float(self.troubles[place]), False
        self.time += 1
        return self.troubles.astype(np.int8), reward, False, self.time == STEPS, {}

    def action_masks(self) -> np.ndarray:
        """No tool may be used on a paved cell."""
        return np.concatenate([[True], np.tile(~self.paved.ravel(), TOOLS)])


def main() -> float:
    ppo = rollick.PPO(
        head={"name": "spatial", "start": 1, "channels": 8},
        encoder={"name": "cnn", "channels": [8, 8], "features": 32},
        gamma=0.5,
        learning_rate=5e-3,
        n_steps=32,
        batch_size=64,
        n_epochs=2,
    )
    with rollick.Trainer(Garden, ppo, n_envs=8, seed=0, out=None) as trainer:
        trainer.train(steps=4_096)
    return rollick.evaluate(trainer.policy, Garden, episodes=20).mean_return


if __name__ == "__main__":
    print(f"The gardener solves {main():.1f} troubles in {STEPS} steps.")
