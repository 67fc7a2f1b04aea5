import numpy as np
import pytest

from rollick.rewards.intrinsic import BonusOptions
from rollick.rewards.intrinsic.scaling import Scaling


def scaled(*batches, **options):
    scaling = Scaling(BonusOptions(**options))
    return [scaling(np.array(batch, float)) for batch in batches][-1]


@pytest.mark.parametrize(
    "options, expected",
    [
        ({}, 7 / 5),
        ({"normalize": "standard"}, 1),
        ({"normalize": "none"}, 5),
        ({"normalize": "none", "squash": "none"}, 7),
        ({"normalize": "none", "squash": "tanh", "limit": 7}, 7 * 0.761594),
        ({"floor": 14}, 0.5),
        ({"normalize_window": 1}, 1),
    ],
)
def test_a_seven_after_a_one(options, expected):
    assert scaled([1], [7], **options) == pytest.approx([expected])


@pytest.mark.parametrize("normalize, value", [("rms", 0), ("standard", 3)])
def test_a_bonus_that_never_varies_is_not_divided_by_zero(normalize, value):
    assert scaled([value] * 4, normalize=normalize).tolist() == [0] * 4
