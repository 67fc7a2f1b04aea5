"""How much of a policy's saliency lies on the one part of a picture that matters, before and after training.

python benchmarks/saliency.py [--seeds 1-5] [--steps 12000]
"""

import argparse
from typing import Any

import gymnasium
import numpy as np

import rollick
from rollick.tools.video.saliency import Saliency
from rollick.tuning.seeds import parse_seeds

STEPS = 12_000
SIDE = 30
CUE = (slice(7, 12), slice(15, 20))
NEAR = (slice(2, 17), slice(10, 25))  # the cue and 5 pixels around it: a quarter of the picture


class Signal(gymnasium.Env):
    """Among grey clutter, a lamp in a fixed place is red, green or blue. Naming its colour pays 1."""

    observation_space = gymnasium.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)
    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        blocks = self.np_random.integers(0, 128, (SIDE // 3, SIDE // 3, 1), np.uint8)
        self.picture = blocks.repeat(3, 0).repeat(3, 1).repeat(3, 2)
        self.colour = int(self.np_random.integers(3))
        self.picture[CUE] = 255 * np.eye(3, dtype=np.uint8)[self.colour]
        return self.picture, {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        return self.picture, float(action == self.colour), True, False, {}

    def render(self) -> np.ndarray:
        return self.picture


def share_near_cue(policy: rollick.Policy, pictures: int = 100) -> float:
    env, saliency = Signal(), Saliency(policy)
    maps = [saliency.look({"observation": env.reset(seed=seed)[0]})["observation"] for seed in range(pictures)]
    return float(np.mean([each[NEAR].sum() / each.sum() for each in maps]))


def measure(seed: int, steps: int) -> tuple[float, float, float]:
    """The share near the cue before and after training, and the trained policy's mean return."""
    # The entropy bonus keeps gradients flowing once the answers are right, and it is these that silence the clutter.
    algorithm = rollick.PPO(n_steps=32, n_epochs=4, learning_rate=3e-3, ent_coef=0.1)
    with rollick.Trainer(Signal, algorithm, n_envs=8, seed=seed) as trainer:
        before = share_near_cue(trainer.policy)
        trainer.train(steps)
        return before, share_near_cue(trainer.policy), trainer.evaluate(100).mean_return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=parse_seeds, default="1-5")
    parser.add_argument("--steps", type=int, default=STEPS)
    arguments = parser.parse_args()
    print("seed  untrained  trained  return")
    for seed in arguments.seeds:
        before, after, score = measure(seed, arguments.steps)
        print(f"{seed:4}  {before:9.0%}  {after:7.0%}  {score:6.2f}", flush=True)


if __name__ == "__main__":
    main()
