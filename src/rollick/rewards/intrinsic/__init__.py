"""Intrinsic rewards: bonuses for what is new, surprising, familiar or being learned."""

from collections.abc import Sequence

import torch

from rollick.errors import UsageError
from rollick.policies import Policy
from rollick.rewards.intrinsic.bonus import Bonus, BonusOptions, NetworkOptions, Random
from rollick.rewards.intrinsic.embeddings import ICM, RND
from rollick.rewards.intrinsic.episodic import E3B, Counts
from rollick.rewards.intrinsic.intrinsic_reward import IntrinsicReward
from rollick.rewards.intrinsic.prediction import Familiarity, IntermediateNovelty, Novelty, Progress, Surprise
from rollick.rewards.intrinsic.senses import Senses, Step
from rollick.seeds import derive
from rollick.settings import Part
from rollick.settings.messages import SettingError

__all__ = ["BUILT_IN", "Bonus", "BonusOptions", "IntrinsicReward", "NetworkOptions", "Senses", "Step", "make_bonuses"]

BUILT_IN: dict[str, type[Bonus]] = {
    "random": Random,
    "novelty": Novelty,
    "intermediate-novelty": IntermediateNovelty,
    "surprise": Surprise,
    "familiarity": Familiarity,
    "progress": Progress,
    "icm": ICM,
    "rnd": RND,
    "e3b": E3B,
    "counts": Counts,
}


def make_bonuses(parts: Sequence[Part], policy: Policy, n_lanes: int, seed: int) -> dict[str, Bonus]:
    """The bonuses that parts name, under the names that reports give them. Their weights depend on the seed alone."""
    bonuses: dict[str, Bonus] = {}
    for index, part in enumerate(parts):
        found = part.resolve(BUILT_IN, "motivation")
        if not (isinstance(found, type) and issubclass(found, Bonus)):
            raise UsageError(f"{part.name} is not a bonus. Name a subclass of rollick.Bonus, or use shaping.")
        name = next((name for name, built_in in BUILT_IN.items() if built_in is found), found.__name__)
        try:
            options = found.Options(**part.options)
        except SettingError as error:
            raise error.under(f"motivation.{name}") from None
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive(seed, "bonus", index))
            bonus = found(Senses(policy, n_lanes, options.keys), options)
        bonuses[f"{name}.{index}" if name in bonuses else name] = bonus.eval()
    return bonuses
