import json

import numpy as np
import pytest
from support.runs import command

import rollick
from rollick.errors import UsageError

PAYS = np.array([[0.0, 1.0], [3.0, 0.0]])  # by state and action; the action is also the next state


def corridor(episodes, noise=0.0, chance=0.5, seed=0):
    """Episodes of three steps from state 0, cut off by a time limit. `chance` is that of action 1."""
    rng = np.random.default_rng(seed)
    states = np.c_[np.zeros(episodes, int), rng.random((episodes, 3)) < chance]
    rewards = PAYS[states[:, :-1], states[:, 1:]] + noise * rng.normal(size=(episodes, 3))
    return [
        {"obs": row[:, None] * 1.0, "actions": row[1:], "rewards": paid}
        for row, paid in zip(states, rewards, strict=True)
    ]


def clone(actions):
    """The policy that takes `actions[state]`."""
    data = {"obs": np.array([[0.0], [1.0]] * 16), "actions": list(actions) * 16, "mask": np.ones((32, 2))}
    with rollick.Trainer(None, "bc", dataset=data, net_arch=[], learning_rate=0.1, holdout=0) as trainer:
        trainer.train(1000)
        return trainer.policy


@pytest.fixture(scope="module")
def alternating():
    return clone([1, 0])


def test_a_policy_that_never_played_gets_its_exact_value(alternating):
    log = corridor(40)
    found = rollick.estimate(alternating, log, gamma=0.5)
    assert (found.value, found.horizon) == (pytest.approx(1 + 0.5 * 3 + 0.25 * 1), 3)
    assert found.interval == pytest.approx((2.75, 2.75))
    assert found.logged_value == pytest.approx(np.mean([each["rewards"] @ [1, 0.5, 0.25] for each in log]))
    assert rollick.estimate(clone([1, 1]), log, gamma=1).value == pytest.approx(1)


def test_nothing_is_earned_after_a_true_ending(alternating):
    ends = {"obs": [[0.0], [0.0]], "actions": [1], "rewards": [5], "terminated": True}
    other = {"obs": [[0.0], [1.0], [1.0]], "actions": [0, 0], "rewards": [0, 9], "terminated": True}
    assert rollick.estimate(alternating, [ends, other, other] * 7, gamma=1).value == pytest.approx(5)


def test_the_interval_covers_the_truth_as_often_as_it_says(alternating):
    intervals = [rollick.estimate(alternating, corridor(30, 1.0, seed=seed), gamma=1).interval for seed in range(40)]
    assert sum(low < 5 < high for low, high in intervals) >= 35
    assert np.median([high - low for low, high in intervals]) < 3


@pytest.mark.parametrize(
    ("log", "problem"), [(corridor(40, chance=0), "decisions are unlike any in it"), (corridor(5), "has 5 episodes")]
)
def test_a_log_that_cannot_support_an_estimate_gets_none(alternating, log, problem):
    found = rollick.estimate(alternating, log)
    assert (found.value, found.interval) == (None, None)
    assert problem in str(found)


def test_a_run_is_judged_by_the_episodes_that_it_held_out(tmp_path):
    def save(log):
        columns = {name: np.concatenate([each[name][:3] for each in log]) for name in log[0]}
        following = np.concatenate([each["obs"][1:] for each in log])
        np.savez(tmp_path / "log.npz", **columns, next_obs=following, episode=np.repeat(np.arange(len(log)), 3))

    save(corridor(120))
    settings = {"net_arch": [16], "batch_size": 64, "learning_rate": 0.01, "gamma": 0.5, "holdout": 0.25}
    with rollick.Trainer(None, "iql", dataset=tmp_path / "log.npz", out=tmp_path / "run", **settings) as trainer:
        trainer.train(20_000)
    found = json.loads(command("estimate", str(tmp_path / "run"), "--json")[1])
    assert (found["episodes"], found["value"]) == (30, pytest.approx(2.75))
    assert "from 120 recorded episodes" in command("estimate", str(tmp_path / "run"), str(tmp_path / "log.npz"))[1]
    save(corridor(60))
    with pytest.raises(UsageError, match="not what it was"):
        rollick.estimate(tmp_path / "run")
