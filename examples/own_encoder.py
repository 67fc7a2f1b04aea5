"""Train with an encoder of your own, and with Beta-distributed actions.

A bee sees where five flowers are, in no particular order, and should fly to the nearest. The encoder reads them as a
set. Run it with `python examples/own_encoder.py`.
"""

from typing import Any

import gymnasium
import numpy as np
from torch import Tensor, nn

import rollick

FLOWERS = 5
TOP_SPEED = 5.0  # metres a step, along each axis
STEPS = 8


class Meadow(gymnasium.Env):
    """The reward is the number of metres by which the nearest flower came closer."""

    observation_space = gymnasium.spaces.Box(-200, 200, (FLOWERS, 2))
    action_space = gymnasium.spaces.Box(-TOP_SPEED, TOP_SPEED, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.flowers = self.np_random.uniform(-100, 100, (FLOWERS, 2)).astype(np.float32)
        self.time = 0
        return self.flowers, {}

    def step(self, velocity: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        before = self.distance()
        self.flowers = self.flowers - velocity
        self.time += 1
        return self.flowers, before - self.distance(), False, self.time == STEPS, {}

    def distance(self) -> float:
        return float(np.hypot(*self.flowers.T).min())


class SetEncoder(nn.Module):
    """Embeds each item alike, and averages them by how much attention each draws."""

    def __init__(self, shape: tuple[int, int], width: int = 32) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(shape[1], width), nn.ReLU(), nn.Linear(width, width), nn.LayerNorm(width))
        self.attention = nn.Linear(width, 1)

    def forward(self, items: Tensor) -> Tensor:
        embedded = self.embed(items)  # [batch, items, width]
        return (self.attention(embedded).softmax(1) * embedded).sum(1)


def main() -> float:
    ppo = rollick.PPO(
        encoder={"name": SetEncoder, "width": 32},
        distribution="beta",
        net_arch=[32],
        gamma=0.5,
        learning_rate=3e-3,
        n_steps=64,
        batch_size=128,
        n_epochs=4,
    )
    with rollick.Trainer(Meadow, ppo, n_envs=8, seed=0, out=None) as trainer:
        trainer.train(steps=20_000)
    return rollick.evaluate(trainer.policy, Meadow, episodes=50).mean_return


if __name__ == "__main__":
    print(f"The bee gets {main():.1f} metres closer in an episode.")
