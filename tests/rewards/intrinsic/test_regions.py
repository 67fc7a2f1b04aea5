import numpy as np
import pytest

from rollick.rewards.intrinsic.regions import RegionTree, best_cut


def visit(tree, contexts, outcomes, errors):
    rows = (np.array(each, np.float32).reshape(len(errors), -1) for each in (contexts, outcomes))
    return tree.visit(*rows, np.array(errors, np.float32))


@pytest.mark.parametrize("seed", range(5))
def test_a_cut_is_the_one_that_trying_them_all_finds(seed):
    rng = np.random.default_rng(seed)
    contexts = rng.integers(8, size=(40, 3)).astype(np.float32)
    outcomes = rng.normal(size=(40, 2)).astype(np.float32)
    costs = {}
    for dimension in range(3):
        values = np.unique(contexts[:, dimension])
        for cut in (values[1:] + values[:-1]) / 2:
            sides = [outcomes[(contexts[:, dimension] > cut) == above] for above in (False, True)]
            if min(map(len, sides)) >= 4:
                costs[dimension, cut] = sum(len(side) * side.var(0).sum() for side in sides)
    assert best_cut(contexts, outcomes, 4) == min(costs, key=costs.get)


def test_a_region_gives_its_mean_error_some_visits_ago_and_now():
    past, present = visit(RegionTree(1, 1, 4, 100, window=2, lag=3), [0] * 7, [0] * 7, [9, 7, 6, 4, 3, 1, 0])
    assert (past[0], present[0]) == (9, 9)
    assert (past[1], present[1]) == (9, 7)
    assert (past[6], present[6]) == ((6 + 4) / 2, (1 + 0) / 2)


def test_halves_inherit_the_history_and_then_keep_their_own():
    tree = RegionTree(1, 1, 4, split_after=3, window=2, lag=0)
    visit(tree, [0, 1, 0], [0, 5, 0], [8, 8, 8])
    assert len(tree) == 1
    visit(tree, [1], [5], [8])
    assert len(tree) == 2
    assert tree.find([0.4]) != tree.find([0.6])
    assert visit(tree, [0, 1, 0], [0, 5, 0], [0, 2, 0])[1].tolist() == [4, 5, 0]


def test_moving_from_noise_to_a_blank_wall_is_no_progress():
    tree = RegionTree(1, 1, 2, split_after=9, window=3, lag=2)
    visit(tree, [0, 1] * 20, [0, 5] * 20, [0, 1] * 20)
    past, present = visit(tree, [1] * 10 + [0] * 10, [5] * 10 + [0] * 10, [1] * 10 + [0] * 10)
    assert (past == present).all()


@pytest.mark.parametrize("contexts, outcomes", [([1] * 50, range(50)), (range(50), [1] * 50)])
def test_nothing_is_split_where_no_cut_helps(contexts, outcomes):
    tree = RegionTree(1, 1, 4, split_after=5, window=2, lag=1)
    visit(tree, contexts, outcomes, [1] * 50)
    assert len(tree) == 1


def test_a_full_tree_gives_idle_regions_to_new_ground_in_the_same_memory():
    rng, tree = np.random.default_rng(0), RegionTree(1, 1, 8, split_after=20, window=2, lag=1)
    arrays = tree.arrays()
    for start in range(0, 100, 10):
        places = start + rng.random(1000)
        visit(tree, places, places, np.ones(1000))
        assert len(tree) == 8
        assert len({tree.find([place]) for place in places}) == 8
        assert sorted(tree.region_of[tree.region_of >= 0]) == list(range(8))
    assert all(array is arrays[name] for name, array in tree.arrays().items())


def test_rows_may_come_one_at_a_time_or_all_at_once():
    rng = np.random.default_rng(1)
    contexts, errors = rng.random((400, 2)) + np.arange(400)[:, None] // 150, rng.random(400)
    whole, single = (RegionTree(2, 2, 4, split_after=10, window=3, lag=2) for _ in range(2))
    pieces = [visit(single, context, context, [error]) for context, error in zip(contexts, errors, strict=True)]
    np.testing.assert_array_equal(visit(whole, contexts, contexts, errors), np.concatenate(pieces, 1))
