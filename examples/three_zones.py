"""Where does each kind of curiosity lead, when there is no other reward?

After the experiment of Oudeyer, Kaplan and Hafner (2007). A robot sets two wheels, sounds one of three tones, and
senses how far away a toy is. The first tone sends the toy anywhere, the second leaves its distance to the wheels, and
the third makes it jump onto the robot. Run: python examples/three_zones.py [--plot three_zones.png]
"""

import argparse
import math

import numpy as np
from gymnasium import spaces

import rollick
from rollick.envs.compiled import CompiledEnv, World, uniform
from rollick.errors import require

ZONES = ("noise", "learnable", "trivial")
MOTIVATIONS = ("random", "novelty", "familiarity", "progress")
STEPS = 60_000


def reset(world: World) -> None:
    world.observation[0] = uniform(world, 0.0, 1.0)


def step(world: World, action: np.ndarray) -> tuple[float, bool]:
    tone, left, right = action[0], action[1], action[2]
    if tone == 0:
        world.observation[0] = uniform(world, 0.0, 1.0)
    elif tone == 1:
        world.observation[0] = 0.5 + 0.24 * (math.sin(5 * (left + right)) + math.cos(4 * (left - right)))
    else:
        world.observation[0] = 0.0
    return 0.0, False


playroom = CompiledEnv(
    name="Playroom",
    observation_space=spaces.Box(0, 1, (1,)),
    action_space=spaces.Tuple([spaces.Discrete(len(ZONES)), spaces.Box(-1, 1, (2,))]),
    max_episode_steps=100,
    reset=reset,
    step=step,
)


class Diary:
    """A shaping function that adds nothing, and notes the tone of every step."""

    def __init__(self) -> None:
        self.tones: list[int] = []

    def __call__(self, batch: rollick.Transitions) -> np.ndarray:
        self.tones += batch.action[0].tolist()
        return np.zeros(len(batch))


def visits(motivation: str, seed: int, steps: int = STEPS) -> np.ndarray:
    """Which zone each step of a run was in, as one-hot rows. [steps, zones]"""
    diary = Diary()
    algorithm = rollick.PPO(
        gamma=0,  # the robot seeks the most rewarding next step, as in the paper
        distribution="beta",  # a clipped Gaussian can pin the wheels at a limit, which is a second trivial zone
        n_steps=64,
        batch_size=256,
        n_epochs=4,
        learning_rate=1e-3,
        ent_coef=0.1,  # for the paper's random actions: a zone that is never tried shows no progress
    )
    with rollick.Trainer(playroom, algorithm, n_envs=8, seed=seed, motivation=motivation, shaping=diary) as trainer:
        trainer.train(steps)
    return np.eye(len(ZONES))[diary.tones[:steps]]


def plot(runs: dict[str, np.ndarray], path: str) -> None:
    figure = require("matplotlib.figure", extra="media", purpose="The plot").Figure((12, 3), layout="constrained")
    for axes, (motivation, visited) in zip(figure.subplots(1, len(runs), sharey=True), runs.items(), strict=True):
        shares = visited.reshape(len(visited), -1, 1000, len(ZONES)).mean(2)
        thousands = np.arange(shares.shape[1]) + 0.5
        for zone, name in enumerate(ZONES):
            axes.plot(thousands, shares[:, :, zone].T, f"C{zone}", alpha=0.25, linewidth=0.8)
            axes.plot(thousands, shares[:, :, zone].mean(0), f"C{zone}", label=name, linewidth=2)
        axes.set(title=motivation, xlabel="thousands of steps")
    figure.axes[0].set(ylabel="share of time")
    figure.axes[0].legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--plot", help="a picture file to draw the runs in")
    arguments = parser.parse_args()
    runs = {}
    print(f"Shares of the second half of each run: {' / '.join(ZONES)}")
    for motivation in MOTIVATIONS:
        runs[motivation] = np.stack([visits(motivation, seed) for seed in arguments.seeds])
        later = runs[motivation][:, STEPS // 2 :].mean(1)
        print(f"{motivation:12}", *("/".join(f"{100 * share:.0f}" for share in seed).rjust(10) for seed in later))
    if arguments.plot:
        plot(runs, arguments.plot)


if __name__ == "__main__":
    main()
