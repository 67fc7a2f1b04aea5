"""Bonuses for what is new within the current episode."""

from typing import Literal

import numpy as np
from torch import Tensor

from rollick.experience import FIRST, NEXT
from rollick.native import jit
from rollick.rewards.intrinsic.bonus import Arrays, Bonus, BonusOptions
from rollick.rewards.intrinsic.embeddings import EmbeddingOptions, InverseModel
from rollick.rewards.intrinsic.senses import Senses, Step
from rollick.settings import Count, Field

_PROBES = 16


@jit
def elliptical(
    features: np.ndarray, lanes: np.ndarray, first: np.ndarray, inverses: np.ndarray, ridge: float
) -> np.ndarray:
    """f' C^-1 f, where C is `ridge` times I plus the sum of f f' over the episode's earlier rows. [N, F] to [N].

    Each lane's inverse of C is kept up to date by Sherman and Morrison's formula.
    """
    count, width = features.shape
    bonuses, image = np.zeros(count), np.zeros(width)
    for row in range(count):
        inverse = inverses[lanes[row]]
        if first[row]:
            inverse[:] = 0
            for index in range(width):
                inverse[index, index] = 1 / ridge
        image[:] = 0
        for index in range(width):
            for other in range(width):
                image[other] += inverse[index, other] * features[row, index]
        for index in range(width):
            bonuses[row] += image[index] * features[row, index]
        for index in range(width):
            share = image[index] / (1 + bonuses[row])
            for other in range(width):
                inverse[index, other] -= share * image[other]
    return bonuses


class EllipseOptions(EmbeddingOptions):
    ridge: float = Field(0.1, gt=0, description="What each episode's covariance starts with on its diagonal.")


class E3B(Bonus):
    """Elliptical episodic bonuses (Henaff et al. 2022): counts, generalised to an inverse model's features."""

    Options = EllipseOptions

    def __init__(self, senses: Senses, options: EllipseOptions) -> None:
        super().__init__(senses, options)
        self.features = self.embedding(options.features)
        self.inverse_model = InverseModel(self, options.features)
        self.arrays["inverses"] = np.tile(np.eye(options.features) / options.ridge, (senses.lanes, 1, 1))

    def measure(self, step: Step) -> dict[str, Tensor]:
        return {"features": self.features(step.next_observation)}

    def loss(self, step: Step) -> Tensor:
        return self.inverse_model(self.features(step.observation), self.features(step.next_observation), step.action)

    def reward(self, measured: Arrays, rows: Arrays) -> np.ndarray:
        return elliptical(measured["features"], rows["lane"], rows[FIRST], self.arrays["inverses"], self.options.ridge)


@jit
def _fold_into(codes: np.ndarray, values: np.ndarray, resolution: float) -> None:
    """Mix the cell that each of a row's values [N, width] falls in into the row's 64-bit hash."""
    for row in range(len(values)):
        code = codes[row]
        for value in values[row]:
            cell = np.int64(min(max(np.floor(value / resolution + 0.5), -9e18), 9e18))
            code = (code ^ np.uint64(cell)) * np.uint64(0x9E3779B97F4A7C15)
            code ^= code >> np.uint64(32)
        codes[row] = code


@jit
def count_visits(
    codes: np.ndarray, lanes: np.ndarray, first: np.ndarray, known: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """How often each row's code has come in its lane's episode, this time included. [N]

    `known` and `counts` [lanes, slots] are hash tables. One with no room near a code forgets its rarest there.
    """
    visits, slots = np.zeros(len(codes)), known.shape[1]
    for row in range(len(codes)):
        lane, code = lanes[row], codes[row]
        if first[row]:
            counts[lane] = 0
        home = chosen = np.int64(code % np.uint64(slots))
        for probe in range(_PROBES):
            slot = (home + probe) % slots
            if counts[lane, slot] == 0 or known[lane, slot] == code:
                chosen = slot
                break
            if counts[lane, slot] < counts[lane, chosen]:
                chosen = slot
        counts[lane, chosen] = counts[lane, chosen] + 1 if known[lane, chosen] == code else 1
        known[lane, chosen], visits[row] = code, counts[lane, chosen]
    return visits


class CountOptions(BonusOptions):
    form: Literal["first", "sqrt"] = Field(
        "first", description="Pay 1 for an episode's first arrival at an observation, or 1/sqrt(n) for its nth."
    )
    resolution: float = Field(0.1, gt=0, description="Floats are rounded to multiples of this, in their own units.")
    slots: Count = Field(2048, gt=0, description="How many observations of an episode can be remembered.")


class Counts(Bonus):
    """Counts of the observations reached in an episode. It has no networks."""

    Options = CountOptions

    def __init__(self, senses: Senses, options: CountOptions) -> None:
        super().__init__(senses, options)
        shape = (senses.lanes, options.slots)
        self.arrays |= {"known": np.zeros(shape, np.uint64), "counts": np.zeros(shape, np.int32)}
        self._resolutions = {
            NEXT + leaf.key: options.resolution if leaf.dtype.kind == "f" else 1.0 for leaf in senses.leaves
        }

    def reward(self, measured: Arrays, rows: Arrays) -> np.ndarray:
        lanes = rows["lane"]
        codes = np.full(len(lanes), 0x243F6A8885A308D3, np.uint64)
        for name, resolution in self._resolutions.items():
            _fold_into(codes, rows[name].reshape(len(lanes), -1), resolution)
        visits = count_visits(codes, lanes, rows[FIRST], self.arrays["known"], self.arrays["counts"])
        return visits**-0.5 if self.options.form == "sqrt" else visits == 1
