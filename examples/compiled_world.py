"""Write an environment as two functions, and train on it at compiled speed.

A basket moves along the ground to catch an apple that drifts in the wind. Run: python examples/compiled_world.py
"""

import numpy as np
from gymnasium import spaces

import rollick
from rollick.envs.compiled import Canvas, CompiledEnv, Parameter, World, normal, uniform

REACH = 0.15  # from the middle of the basket to its rim


def observe(world: World) -> None:
    world.observation[0] = world.basket
    world.observation[1] = world.apple
    world.observation[2] = world.height


def reset(world: World) -> None:
    world.apple = uniform(world, -1.0, 1.0)
    world.height = 1.0
    observe(world)


def step(world: World, action: int) -> tuple[float, bool]:
    world.basket = min(max(world.basket + 0.1 * (action - 1), -1.0), 1.0)
    world.apple = min(max(world.apple + world.wind * normal(world), -1.0), 1.0)
    world.height -= 1 / 16
    observe(world)
    if world.height > 0:
        return 0.0, False
    world.success = abs(world.apple - world.basket) < REACH
    return world.success, True


def render(world: World) -> np.ndarray:
    canvas = Canvas(left=-1.2, right=1.2, bottom=-0.2, top=1.2)
    canvas.disc((world.apple, world.height), 0.05, (220, 70, 60))
    canvas.box((world.basket, -0.06), (2 * REACH, 0.12), (150, 110, 70), rounding=0.03)
    return canvas.pixels


orchard = CompiledEnv(
    name="Orchard",
    observation_space=spaces.Box(-1, 1, (3,)),
    action_space=spaces.Discrete(3),
    variables={"basket": float, "apple": float, "height": float},
    parameters={"wind": Parameter(0.02, low=0)},
    reset=reset,
    step=step,
    render=render,
)

if __name__ == "__main__":
    with rollick.Trainer(orchard, rollick.PPO(), n_envs=8) as trainer:
        trainer.train(steps=100_000)
