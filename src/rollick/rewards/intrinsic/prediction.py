"""The bonuses of Oudeyer and Kaplan (2007) that stand on a model which predicts the next observation."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from rollick.policies.preprocessing.normalizer import as_floats
from rollick.rewards.intrinsic.bonus import BONUS, Arrays, Bonus, NetworkOptions, squared_error
from rollick.rewards.intrinsic.regions import RegionTree
from rollick.rewards.intrinsic.senses import Senses, Step
from rollick.settings import Count, Field

_WIDEST_EXEMPLAR = 32


class Novelty(Bonus):
    """The forward model's error (eq. 9): the root mean square over the features of the next observation.

    A vector's features are its standardised values, and an image's those of a fixed random CNN.
    """

    def __init__(self, senses: Senses, options: NetworkOptions) -> None:
        super().__init__(senses, options)
        self.features = self.encoder()
        self.features.freeze()
        self.forward_model = self.network(self.features.size + senses.action_size, self.features.size)

    def measure(self, step: Step) -> dict[str, Tensor]:
        situation, outcome = self.situation(step), self.features(step.next_observation)
        prediction = self.forward_model(situation)
        error = squared_error(prediction, outcome).sqrt()
        return {"error": error, **self.judge(step, situation, outcome, error)}

    def loss(self, step: Step) -> Tensor:
        return squared_error(self.forward_model(self.situation(step)), self.features(step.next_observation))

    def situation(self, step: Step) -> Tensor:
        """What the forward model is given. [N, features + action_size]"""
        return torch.cat([self.features(step.observation), step.action], 1)

    def judge(self, step: Step, situation: Tensor, outcome: Tensor, error: Tensor) -> dict[str, Tensor]:
        """What `measure` gives besides the error."""
        return {BONUS: error}


class IntermediateOptions(NetworkOptions):
    preferred: float = Field(0.3, ge=0, description="The error that pays most, in standard deviations of a vector.")
    tolerance: float = Field(0.2, gt=0, description="How far from it the bonus has fallen to 1/e.")


class IntermediateNovelty(Novelty):
    """Most for an error of a preferred size (eq. 10)."""

    Options = IntermediateOptions

    def judge(self, step: Step, situation: Tensor, outcome: Tensor, error: Tensor) -> dict[str, Tensor]:
        return {BONUS: (-((error - self.options.preferred) / self.options.tolerance).square()).exp()}


class RatioOptions(NetworkOptions):
    floor: float = Field(0.01, gt=0, description="The least that any divisor can be.")


class Surprise(Novelty):
    """The error over the error that a second model expected (eq. 14 and 15)."""

    Options = RatioOptions

    def __init__(self, senses: Senses, options: RatioOptions) -> None:
        super().__init__(senses, options)
        self.meta_model = self.network(self.features.size + senses.action_size, 1)

    def judge(self, step: Step, situation: Tensor, outcome: Tensor, error: Tensor) -> dict[str, Tensor]:
        expected = self.meta_model(situation)[:, 0].exp()
        return {"expected": expected, BONUS: error / expected.clamp(min=self.options.floor)}

    def loss(self, step: Step) -> Tensor:
        situation = self.situation(step)
        squared = squared_error(self.forward_model(situation), self.features(step.next_observation))
        # Poisson regression: its optimum is the mean error, and the expectation cannot turn negative.
        log_expected = self.meta_model(situation)[:, 0]
        return squared + log_expected.exp() - squared.detach().sqrt() * log_expected


class RegionOptions(NetworkOptions):
    regions: Count = Field(128, gt=0, description="The most regions that the tree can have.")
    split_after: Count = Field(250, gt=0, description="A region is split when it holds more exemplars than this.")
    window: Count = Field(25, gt=0, description="How many of a region's errors are averaged.")


class Regional(Novelty):
    """Files each error in the region of its context: the observation in its own units, and the action."""

    def __init__(self, senses: Senses, options: RegionOptions, lag: int = 0) -> None:
        super().__init__(senses, options)
        observed, predicted = sum(leaf.size for leaf in senses.leaves), self.features.size
        self.narrow_context, self.narrow_outcome = _narrowing(observed), _narrowing(predicted)
        sizes = min(observed, _WIDEST_EXEMPLAR) + senses.action_size, min(predicted, _WIDEST_EXEMPLAR)
        self.tree = RegionTree(*sizes, options.regions, options.split_after, options.window, lag)
        self.arrays |= self.tree.arrays()

    def judge(self, step: Step, situation: Tensor, outcome: Tensor, error: Tensor) -> dict[str, Tensor]:
        # Not standardised, because cuts would then drift with the running statistics.
        observed = torch.cat([as_floats(step.stored[key]).reshape(len(error), -1) for key in self.senses.keys], 1)
        context = torch.cat([self.narrow_context(observed), step.action], 1)
        return {"context": context, "outcome": self.narrow_outcome(outcome)}

    def mean_errors(self, measured: Arrays) -> np.ndarray:
        """The past and the present mean error of each row's region. [2, N]"""
        return self.tree.visit(measured["context"], measured["outcome"], measured["error"])

    def metrics(self) -> dict[str, float]:
        return {"regions": len(self.tree)}


class FamiliarityOptions(RatioOptions, RegionOptions):
    pass


class Familiarity(Regional):
    """The inverse of the region's mean error (eq. 17)."""

    Options = FamiliarityOptions

    def reward(self, measured: Arrays, rows: Arrays) -> np.ndarray:
        return 1 / np.maximum(self.mean_errors(measured)[1], self.options.floor)


class ProgressOptions(RegionOptions):
    lag: Count = Field(15, gt=0, description="How many of the region's visits ago its past error was.")


class Progress(Regional):
    """The region's past mean error minus its present one (eq. 11). It is negative where the model gets worse."""

    Options = ProgressOptions

    def __init__(self, senses: Senses, options: ProgressOptions) -> None:
        super().__init__(senses, options, options.lag)

    def reward(self, measured: Arrays, rows: Arrays) -> np.ndarray:
        past, present = self.mean_errors(measured)
        return past - present


def _narrowing(width: int) -> nn.Module:
    """A fixed random projection for values that are too many to keep as exemplars."""
    if width <= _WIDEST_EXEMPLAR:
        return nn.Identity()
    projection = nn.Linear(width, _WIDEST_EXEMPLAR, bias=False).requires_grad_(False)
    nn.init.normal_(projection.weight, std=1 / math.sqrt(width))
    return projection
