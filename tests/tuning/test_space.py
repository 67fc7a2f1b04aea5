import numpy as np
import pytest

from rollick.algorithms import BUILT_IN, algorithm_class
from rollick.errors import UsageError
from rollick.settings import Part
from rollick.tuning.plan import make_plan
from rollick.tuning.space import Dimension, Space, with_values

POLE = {"env": "CartPole-v1"}


def test_names_may_be_dotted_or_nested():
    nested = Space.parse({"env_kwargs": {"wind": {"grid": [0, 1]}}, "gamma": {"grid": [0.9, 0.99]}})
    assert nested == Space.parse({"env_kwargs.wind": {"grid": [0, 1]}, "gamma": {"grid": [0.9, 0.99]}})
    assert [tuple(point.values()) for point in nested.grid()] == [(0, 0.9), (0, 0.99), (1, 0.9), (1, 0.99)]
    settings = with_values({"env_kwargs": {"wind": 5, "gravity": 9}}, nested.grid()[2])
    assert settings == {"env_kwargs": {"wind": 1, "gravity": 9}, "gamma": 0.9}


def test_halfway_along_a_log_range_is_the_geometric_mean():
    assert Dimension("log_uniform", [1e-5, 1e-3]).at(0.5) == 1e-4
    assert Dimension("uniform", [0.999, 0.9999]).at(0.5) == 0.99945


@pytest.mark.parametrize(
    "dimension",
    [
        Dimension("uniform", [0.9, 1.0]),
        Dimension("log_uniform", [1e-5, 1e-2]),
        Dimension("integer", [1, 4]),
        Dimension("choice", [2, 4, 8]),
    ],
)
def test_perturbing_roams_the_whole_dimension_and_never_leaves_it(dimension):
    rng, walk = np.random.default_rng(0), [dimension.at(0.5)]
    for _ in range(2000):
        walk.append(dimension.perturbed(walk[-1], rng))
    assert (min(walk), max(walk)) == (dimension.values[0], dimension.values[-1])
    assert {type(value) for value in walk} == {type(dimension.values[0])}


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_algorithm_takes_all_of_its_default_space(name):
    algorithm = algorithm_class(Part(name))
    space = Space.default(algorithm, {})
    assert "learning_rate" in space
    for setting, dimension in space.items():
        for value in dimension.examples():
            algorithm(**{setting: value})


def test_the_default_space_leaves_out_what_the_config_sets():
    assert {"gamma", "n_steps"} & make_plan(POLE | {"gamma": 0.9}).space.keys() == {"n_steps"}


def test_values_that_need_each_other_are_accepted():
    space = {"memory": {"choice": ["lstm", "gru"]}, "sequence_length": {"choice": [4, 8]}}
    assert list(make_plan(POLE | {"search": {"space": space}}).space) == list(space)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"gamma": [0.9, 0.99]}, r"search.space.gamma: Expected one of choice, grid"),
        ({"gamma": {"loguniform": [0.9, 1]}}, "Expected log_uniform, not 'loguniform'"),
        ({"gamma": {"choice": [0.9], "grid": [1]}}, "just one of"),
        ({"gamma": {"choice": []}}, "a list of different values"),
        ({"gamma": {"uniform": [0.9]}}, "two numbers"),
        ({"gamma": {"uniform": [0, float("inf")]}}, "two numbers"),
        ({"gamma": {"uniform": [1, 0.9]}}, "low end must come first"),
        ({"gamma": {"log_uniform": [0, 1]}}, "above 0"),
        ({"gamma": {"uniform": [0.9, 1.1]}}, "gamma cannot be 1.1"),
        ({"gama": {"choice": [0.9]}}, "Did you mean 'gamma'"),
        ({"n_epochs": {"uniform": [1, 10]}}, "n_epochs cannot be 3.865"),
        ({"n_epochs": {"integer": [1.5, 10]}}, "whole numbers"),
        ({"seed": {"choice": [1, 2]}}, "seed: This cannot be searched"),
        ({}, "nothing to search"),
    ],
)
def test_a_malformed_space_is_refused_with_the_cause(space, message):
    with pytest.raises(UsageError, match=message):
        make_plan(POLE | {"search": {"space": space}})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"search": {"trails": 3}}, "'search.trails'.*'trials'"),
        ({"search": {"scheduler": "pbt"}}, "Give --ray local"),
        ({"search": {"trials": 2, "space": {"n_epochs": {"grid": [1, 2, 3]}}}}, "The grid has 3 points"),
        ({"time": "1m"}, "give search.time"),
        ({"collectors": 2}, "collectors does not combine with a search"),
        ({"env": None}, "Name one"),
    ],
)
def test_a_search_that_cannot_work_is_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        make_plan(POLE | settings)


def test_the_default_space_leaves_out_what_the_algorithm_sets():
    assert "gamma" in make_plan(POLE).space
    assert "gamma" not in make_plan(POLE | {"algo": {"name": "ppo", "gamma": 0.9}}).space
