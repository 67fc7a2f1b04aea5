"""Training, validation and test, on lists of cases."""

import pytest
from support.market import Market, follow
from support.runs import assert_resumes_exactly
from support.tools import QUICK

import rollick
from rollick.runs import read_metrics
from rollick.tuning.trial import score_of

PLAIN = QUICK | {"algo": "ppo", "engine": "eager"}
SPLIT = {
    "cases": {"day": "0-19"},
    "eval_sets": {"summer": {"cases": {"day": [20, 21, 22]}}, "autumn": {"cases": [{"day": 31}, {"day": 30}]}},
    "validation_set": "summer",
    "test_set": "autumn",
}


def days_in(log):
    return [int(line) for line in log.read_text().split()]


def test_validation_chooses_and_each_test_day_is_played_once_at_the_end(tmp_path):
    log = tmp_path / "days"
    with rollick.Trainer(
        Market, env_kwargs={"log": str(log)}, eval_every=64, out=tmp_path / "run", **SPLIT, **PLAIN
    ) as run:
        run.train(256)
        assert score_of(run, "mean_return") // 1000 == 21
        assert set(days_in(log)) == set(range(23))
        assert run.summary()["results"]["best_mean_return"] // 1000 == 21
        assert (run.evaluate().sets["autumn"].returns // 1000).tolist() == [31, 30]
    assert [day for day in days_in(log) if day >= 30] == [31, 30]
    assert not [name for report in read_metrics(tmp_path / "run") for name in report if "autumn" in name]
    assert (rollick.evaluate(tmp_path / "run", Market).returns // 1000).tolist() == list(range(20))


def test_the_evaluations_that_a_run_makes_by_itself_follow_the_validation_set(tmp_path):
    with rollick.Trainer(Market, out=tmp_path, **SPLIT, **PLAIN | {"n_steps": 512, "batch_size": 1024}) as run:
        run.train(2100)
        assert run.summary()["results"]["best_mean_return"] // 1000 == 21


def test_a_case_that_is_a_seed_is_the_episode_of_that_seed():
    env, expected = Market(), []
    for seed in (7, 8, 9):
        env.reset(seed=seed)
        expected.append(1000 * env.day + 1)
    assert rollick.evaluate(follow, Market, cases="7-9").returns.tolist() == expected


def test_a_run_on_cases_resumes_exactly(tmp_path):
    assert_resumes_exactly(tmp_path, "CartPole-v1", steps=96, cases=[3, 5, 8], **PLAIN)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cases": {"day": "0-20"}}, "'day': 20} is in both the set 'summer' and training"),
        ({"test_set": "summer"}, "would choose the policy"),
        ({"test_set": "autum"}, "Did you mean 'autumn'"),
        ({"cases": ["monday"]}, "a seed or a mapping"),
        ({"cases": "0-99999999"}, "100,000 cases"),
        ({"eval_share": 0}, "needs eval_every"),
        ({"env": "rollick/CartPole-v1"}, "takes no options"),
    ],
)
def test_a_split_that_cannot_work_is_refused_at_the_start(changes, message):
    with pytest.raises(rollick.UsageError, match=message):
        rollick.Trainer(**{"env": Market} | SPLIT | PLAIN | changes)
