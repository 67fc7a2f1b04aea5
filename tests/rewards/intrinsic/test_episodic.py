from collections import Counter

import numpy as np
import pytest
from support.rewards import paid
from support.toy_envs import Counter as Counting
from support.toys import Constant

from rollick.rewards.intrinsic.episodic import count_visits, elliptical

RAW = {"scale": 1, "normalize": "none"}


def interleaved_episodes(rng, rows=200):
    lanes = rng.integers(3, size=rows).astype(np.int32)
    first = (rng.random(rows) < 0.05).astype(np.uint8)
    first[np.unique(lanes, return_index=True)[1]] = 1
    return lanes, first


def test_the_elliptical_bonus_equals_that_from_inverting_each_episodes_covariance():
    rng = np.random.default_rng(0)
    (lanes, first), features = interleaved_episodes(rng), rng.normal(size=(200, 4)).astype(np.float32)
    covariances, expected = {}, []
    for lane, begins, row in zip(lanes, first, features.astype(float), strict=True):
        covariance = 0.1 * np.eye(4) if begins else covariances[lane]
        expected.append(row @ np.linalg.solve(covariance, row))
        covariances[lane] = covariance + np.outer(row, row)
    np.testing.assert_allclose(elliptical(features, lanes, first, np.zeros((3, 4, 4)), 0.1), expected, rtol=1e-6)


def test_visits_equal_those_that_a_dictionary_counts():
    rng = np.random.default_rng(0)
    (lanes, first), codes = interleaved_episodes(rng), (16 * rng.integers(12, size=200)).astype(np.uint64)
    counters, expected = {}, []
    for lane, begins, code in zip(lanes, first, codes, strict=True):
        counters[lane] = Counter() if begins else counters[lane]
        counters[lane][code] += 1
        expected.append(counters[lane][code])
    tables = np.zeros((3, 16), np.uint64), np.zeros((3, 16), np.int32)
    assert count_visits(codes, lanes, first, *tables).tolist() == expected


def test_a_full_table_forgets_its_rarest_observation():
    codes, tables = np.uint64([1, 1, 2, 3, 1, 2]), (np.zeros((1, 2), np.uint64), np.zeros((1, 2), np.int32))
    assert count_visits(codes, np.zeros(6, np.int32), np.zeros(6, np.uint8), *tables).tolist() == [1, 2, 1, 1, 3, 1]


@pytest.mark.parametrize("form, episode", [("first", [1, 0, 0, 0]), ("sqrt", [1, 2**-0.5, 3**-0.5, 0.5])])
def test_counts_span_rollouts_and_start_again_with_each_episode(form, episode):
    motivation = {"name": "counts", "form": form, **RAW}
    rewards, _ = paid(Constant, 12, env_kwargs={"length": 4, "reward": 0}, motivation=motivation)
    assert rewards == pytest.approx(episode * 3)


@pytest.mark.parametrize("resolution, expected", [(0.1, [1, 1, 1, 1, 1, 1]), (3, [1, 1, 0, 0, 1, 0])])
def test_floats_count_as_the_same_within_the_resolution(resolution, expected):
    motivation = {"name": "counts", "resolution": resolution, **RAW}
    rewards, _ = paid(Counting, 6, env_kwargs={"length": 6}, extrinsic_scale=0, motivation=motivation)
    assert rewards.tolist() == expected
