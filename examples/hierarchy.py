"""A manager steers a boat to a buoy by giving compass headings to a helmsman that was trained beforehand.

The environment pays only at the buoy. Run: python examples/hierarchy.py
"""

import numpy as np
from gymnasium import spaces

import rollick
from rollick.envs.compiled import CompiledEnv, World, uniform

HEADINGS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]], np.float32)


def reset(world: World) -> None:
    """The observation is where the boat is, seen from the buoy, and then its velocity."""
    angle = uniform(world, 0.0, 2 * np.pi)
    world.observation[0], world.observation[1] = np.cos(angle), np.sin(angle)
    world.success = 0


def step(world: World, thrust: np.ndarray) -> tuple[float, bool]:
    boat = world.observation
    for axis in range(2):
        boat[2 + axis] = 0.5 * boat[2 + axis] + 0.04 * thrust[axis]
        boat[axis] = min(max(boat[axis] + boat[2 + axis], -1.5), 1.5)
    world.success = np.hypot(boat[0], boat[1]) < 0.3
    return world.success, world.success > 0


regatta = CompiledEnv(
    name="Regatta",
    observation_space=spaces.Box(-1.5, 1.5, (4,)),
    action_space=spaces.Box(-1, 1, (2,)),
    max_episode_steps=60,
    reset=reset,
    step=step,
)


class Headings(rollick.Goals):
    """The helmsman sees only its velocity and heading. It is paid for speed along that, less any drift across it."""

    space = spaces.Discrete(4)
    observation_space = spaces.Box(-1, 1, (4,))

    def aim(self, observation: np.ndarray, action: int) -> np.ndarray:
        return HEADINGS[action]

    def observe(self, observation: np.ndarray, goal: np.ndarray) -> np.ndarray:
        return np.concatenate([observation[2:], goal])

    def reward(self, before: np.ndarray, after: np.ndarray, goal: np.ndarray) -> float:
        return float(after[2:] @ goal - abs(after[2] * goal[1] - after[3] * goal[0]))


def main(steps: int = 20_000) -> float:
    algorithm = rollick.PPO(n_steps=16, batch_size=128, learning_rate=3e-3, gamma=0.95)
    shared = {"hierarchy": {"goals": Headings, "every": 5}, "n_envs": 16}

    lessons = {"manager": {"scripted": "random"}, "worker": {"gamma": 0.5}}
    with rollick.Trainer(regatta, algorithm, policies=lessons, out=True, **shared) as helmsman:
        helmsman.train(steps)

    race = {"manager": {}, "worker": {"init_from": str(helmsman.path), "frozen": True, "deterministic": True}}
    with rollick.Trainer(regatta, algorithm, policies=race, **shared) as trainer:
        trainer.train(steps // 2)
        reached = trainer.evaluate(50).mean_return
    print(f"The boat reaches the buoy in {reached:.0%} of its races.")
    return reached


if __name__ == "__main__":
    main()
