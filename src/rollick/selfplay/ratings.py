"""Who won, and how strong that makes each player."""

import math
from typing import NamedTuple

import numpy as np

AVERAGE = 1000.0
_POINTS = 400 / math.log(10)  # Elo points per unit of log-odds
_Z_95 = 1.959964
_PRIOR_GAMES = 0.5


class Ratings(NamedTuple):
    """Elo ratings that average 1000, and the ends of their 95% intervals. Each is [players]."""

    elo: np.ndarray
    low: np.ndarray
    high: np.ndarray


def score_of(results: np.ndarray) -> float:
    """The mean score of [wins, draws, losses], with a draw as half a win."""
    return float((results[0] + results[1] / 2) / results.sum())


def expected_score(lead: float | np.ndarray) -> np.ndarray:
    """The score of a player whose rating is this far above its opponent's."""
    return (1 + np.tanh(lead / _POINTS / 2)) / 2


def updated(rating: float, opponents: np.ndarray, results: np.ndarray) -> float:
    """A rating after some games: [opponents] ratings, and [opponents, 3] wins, draws and losses against them.

    For a few games this is Elo's rule with K = 16. For many, which that rule would overshoot, it tends to a Newton step
    toward the rating that explains them.
    """
    games, expected = results.sum(1), expected_score(rating - opponents)
    surprise = (results[:, 0] + results[:, 1] / 2 - games * expected).sum()
    # Next to a sure result the slope is tiny, and one upset would throw the rating far.
    slope = (games * np.maximum(expected * (1 - expected), 0.1)).sum()
    return rating + float(_POINTS * surprise / (slope + _POINTS / 16))


def rate(results: np.ndarray) -> Ratings:
    """The likeliest ratings (Bradley and Terry 1952) for each pair's wins, draws and losses. [players, players, 3]

    Each pair that met gets half a drawn game more, which keeps an unbeaten player's rating finite. The intervals use
    the variance of the scores as played, so that draws narrow them. Games that share an episode share its luck: with
    the results of each episode, [episodes, players, players, 3], the intervals allow for that (Liang and Zeger 1986).
    """
    by_episode = results.reshape(-1, *results.shape[-3:]).astype(np.float64)
    results = by_episode.sum(0)
    wins, draws, losses = np.moveaxis(results, 2, 0)
    prior = _PRIOR_GAMES * (wins + draws + losses > 0)
    games, points = wins + draws + losses + prior, wins + (draws + prior) / 2
    strength = np.zeros(len(results))
    for _ in range(200):
        expected = expected_score(_POINTS * (strength[:, None] - strength))
        inverse = np.linalg.pinv(_laplacian(games * expected * (1 - expected)), hermitian=True, rcond=1e-12)
        step = inverse @ (points - games * expected).sum(1)
        strength += step / max(1.0, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    squares = (wins + prior) * (1 - expected) ** 2 + draws * (0.5 - expected) ** 2 + (losses + prior) * expected**2
    variance = np.diag(inverse @ _laplacian(squares) @ inverse).clip(0)
    surprises = (by_episode @ [1, 0.5, 0] - by_episode.sum(3) * expected).sum(2)
    # From a few episodes the second estimate is too small by itself.
    shared = np.square((surprises - surprises.mean(0)) @ inverse).sum(0)
    margin = _Z_95 * _POINTS * np.sqrt(np.maximum(variance, shared))
    elo = AVERAGE + _POINTS * strength
    return Ratings(elo, elo - margin, elo + margin)


def _laplacian(weights: np.ndarray) -> np.ndarray:
    return np.diag(weights.sum(1)) - weights
