import numpy as np
import pytest
import scipy.stats

from rollick.evaluation.statistics import interquartile_mean, over_seeds


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    values = np.random.default_rng(0).normal(size=12)
    assert interquartile_mean(values) == pytest.approx(scipy.stats.trim_mean(values, 0.25))
    assert interquartile_mean(np.array([1000.0, 0, 10, 20, 70])) == pytest.approx((7.5 + 20 + 52.5) / 2.5)


def test_one_seed_has_no_interval_and_two_have_students():
    assert np.isnan(over_seeds(np.array([3.0]))[1:]).all()
    assert over_seeds(np.array([1.0, 3])) == pytest.approx((2, 2 - 12.7062, 2 + 12.7062), abs=1e-3)


@pytest.mark.parametrize("seeds", [3, 4, 5, 7, 10, 20])
@pytest.mark.parametrize(("scores", "least"), [("even", 0.935), ("skewed", 0.9), ("some fail", 0.92)])
def test_the_interval_covers_the_truth(seeds, scores, least):
    rng, shape = np.random.default_rng(0), (10_000, seeds)
    draws = {
        "even": rng.normal(size=shape),
        "skewed": -rng.exponential(size=shape),
        "some fail": rng.normal(size=shape) - 20 * (rng.random(shape) < 0.1),
    }[scores]
    truth = scipy.stats.trim_mean(draws.ravel(), 0.25)
    _, low, high = np.array([over_seeds(each) for each in draws]).T
    assert least < np.mean((low <= truth) & (truth <= high)) < 0.99
