"""Record a clumsy controller, clone it, and let PPO carry on from the clone.

Run it with `python examples/clone_then_improve.py`.
"""

import tempfile
from pathlib import Path

import numpy as np

import rollick

ENV = "rollick/CartPole-v1"


def lean(observation: np.ndarray) -> int:
    """Keeps the pole up for a while, but pays no heed to the end of the track."""
    return int(observation[2] + observation[3] > 0.1)


def main() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        demos = rollick.record(ENV, lean, episodes=20, noise=0.2, out=Path(scratch) / "demos")
        returns = {"recorded": demos.mean_returns.popitem()[1]}

        clone = Path(scratch) / "clone"
        with rollick.Trainer(ENV, rollick.MARWIL(), dataset=demos, out=clone) as trainer:
            trainer.train(steps=50_000)
            returns["cloned"] = trainer.evaluate().mean_return

        # The preset for CartPole looks too few steps ahead to see the clone's slow drift off the track.
        with rollick.Trainer(ENV, rollick.PPO(critic_warmup=2_000), init_from=str(clone), preset=False) as trainer:
            trainer.train(steps=100_000)
            returns["improved"] = trainer.evaluate().mean_return
    return returns


if __name__ == "__main__":
    for name, value in main().items():
        print(f"{name}: {value:.0f}")
