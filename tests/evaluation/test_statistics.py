import numpy as np
import pytest
import scipy.stats

from rollick.evaluation.statistics import estimate, interquartile_mean, over_seeds, probability_of_improvement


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


def coverage(truth, draw, repeats=1000, **options):
    rng = np.random.default_rng(0)
    found = [estimate(*draw(rng), **options) for _ in range(repeats)]
    return np.mean([each.low <= truth <= each.high for each in found])


def test_over_episodes_the_interval_is_students_and_a_lead_is_paired():
    values, rival = np.array([1.0, 4, 4, 9, 12]), np.array([0.0, 2, 5, 6, 10])
    for found, test in (
        (estimate(values), scipy.stats.ttest_1samp(values, 0)),
        (estimate(values, rival), scipy.stats.ttest_rel(values, rival)),
    ):
        assert (found.low, found.high) == pytest.approx(tuple(test.confidence_interval()))
    assert np.isnan(estimate(values[:1]).low)


def test_seeds_that_differ_alike_in_every_episode_give_welchs_interval():
    one, other = np.array([1.5, 4, 9]), np.array([0.5, 2, 2.5, 3])
    found = estimate(one[:, None] + np.arange(6), other[:, None] + np.arange(6), trim=False)
    expected = scipy.stats.ttest_ind(one, other, equal_var=False).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("loss", "is_game"), [(0, False), (-1, True)])
@pytest.mark.parametrize("games", [10, 40])
def test_the_interval_holds_at_every_win_rate(loss, is_game, games):
    wins = np.arange(games + 1)
    found = [estimate(np.where(np.arange(games) < each, 1.0, loss), is_game=is_game) for each in wins]
    for rate in np.linspace(0.01, 0.99, 99):
        covered = [each.low <= loss + rate * (1 - loss) <= each.high for each in found]
        assert scipy.stats.binom.pmf(wins, games, rate) @ covered > 0.94


@pytest.mark.parametrize(("seeds", "rivals"), [(1, 1), (3, 1), (3, 3), (10, 5)])
@pytest.mark.parametrize("luck", ["episodes", "seeds", "both"])
def test_a_leads_interval_covers_the_truth_so_equals_are_seldom_called_different(seeds, rivals, luck):
    def draw(rng):
        days = 50 * rng.normal(size=30)
        return [
            days
            + rng.normal(size=30) * (luck != "seeds")
            + rng.normal(size=(count, 1)) * (luck != "episodes" and count > 1) / 3
            + rng.normal(size=(count, 30))
            for count in (seeds, rivals)
        ]

    assert 0.925 < coverage(0, draw) < 0.985


def test_equal_players_who_mostly_win_are_seldom_called_different():
    assert coverage(0, lambda rng: (rng.random((2, 12)) < 0.8).astype(float)) > 0.95


def test_the_probability_of_improvement_counts_pairs_of_seeds():
    assert probability_of_improvement(np.array([1, 3, 5]), np.array([3, 4])) == pytest.approx(2.5 / 6)
