import itertools

import numpy as np
import pytest

from rollick.selfplay.ratings import rate, updated

STRENGTHS = np.array([750.0, 950, 1050, 1250])


def simulate(rng, games, drawn):
    """Draws take a share of each player's chances, and leave the expected score as Elo's formula has it."""
    results = np.zeros((4, 4, 3), np.int64)
    for one, other in itertools.combinations(range(4), 2):
        score = 1 / (1 + 10 ** ((STRENGTHS[other] - STRENGTHS[one]) / 400))
        half = drawn * min(score, 1 - score)
        results[one, other] = rng.multinomial(games, [score - half, 2 * half, 1 - score - half])
        results[other, one] = results[one, other, ::-1]
    return results


@pytest.mark.parametrize(("games", "drawn"), [(30, 0), (200, 0), (200, 0.7)])
def test_elo_recovers_known_strengths_and_its_intervals_cover_them_as_claimed(games, drawn):
    rng = np.random.default_rng(0)
    elo, low, high = np.stack([rate(simulate(rng, games, drawn)) for _ in range(400)], 1)
    assert elo.mean(0) == pytest.approx(STRENGTHS, abs=7)
    assert ((low <= STRENGTHS) & (high >= STRENGTHS)).mean() == pytest.approx(0.95, abs=0.025)


def test_three_wins_to_one_is_191_points():
    elo = rate(np.array([[[0, 0, 0], [30_000, 0, 10_000]], [[10_000, 0, 30_000], [0, 0, 0]]])).elo
    assert elo == pytest.approx([1095.4, 904.6], abs=0.1)


def test_an_unbeaten_player_has_a_finite_rating_and_a_wide_interval():
    elo, low, high = rate(np.array([[[0, 0, 0], [100, 0, 0]], [[0, 0, 100], [0, 0, 0]]]))
    assert 1300 < elo[0] < 1600
    assert 400 < high[0] - low[0] < 2000


def test_one_game_moves_a_rating_by_elos_rule_and_a_million_do_not_overshoot():
    assert updated(1000, np.array([1000]), np.array([[1, 0, 0]])) == pytest.approx(1008, abs=0.2)
    assert 1150 < updated(1000, np.array([1000]), np.array([[750_000, 0, 250_000]])) < 1191


def test_intervals_hold_when_the_games_of_an_episode_share_its_luck():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        # Three equal players. Each episode puts them in an order, which decides the games from both sides.
        skill = rng.random((50, 3))
        wins = 2 * (skill[:, :, None] > skill[:, None])
        _, low, high = rate(np.stack([wins, 0 * wins, wins.transpose(0, 2, 1)], 3))
        covered.append((low < 1000) & (high > 1000))
    assert 0.925 < np.mean(covered) < 0.975
