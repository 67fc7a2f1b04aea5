import json

import gymnasium
import numpy as np
import pytest
import scipy.stats
from support.market import Market, follow, oppose
from support.runs import command
from support.tools import quick_run, read_csv

import rollick
from rollick.tools.compare.comparison import Comparison

MARKET, FOLLOW = "support.market:Market", "support.market:follow"
PLAIN = {"algo": "ppo", "engine": "eager"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for seed in (1, 2, 3):
        quick_run(folder / f"plain/seed-{seed}", MARKET, seed=seed, **PLAIN)
    quick_run(folder / "stacked", MARKET, frame_stack=3, gamma=0.5, **PLAIN)
    return folder


def test_pairing_finds_a_lead_that_the_separate_intervals_hide():
    found = rollick.compare({"rule": follow, "coin": "random", "contrary": oppose}, Market)
    rule, coin = found.scores["rule"], found.scores["coin"]
    assert rule.low < coin.value < rule.value < coin.high
    over_coin, over_contrary = found.differences
    paired = scipy.stats.ttest_rel(found.returns["rule"][0], found.returns["coin"][0]).confidence_interval()
    assert (over_coin.lead.low, over_coin.lead.high) == pytest.approx(tuple(paired))
    assert over_coin.lead.low < 0.5 < over_coin.lead.high
    assert str(over_contrary) == "rule is better than contrary, by 1 (1 to 1)."
    assert str(found.difference("contrary", "rule")) == "contrary is worse than rule, by 1 (1 to 1)."


def test_every_kind_of_player_meets_the_same_days_with_its_own_preprocessing(runs):
    class Model:
        def predict(self, observation, deterministic):
            return follow(observation), None

    checkpoint = runs / "plain/seed-1/checkpoints/16"
    players = [runs / "stacked", runs / "plain", checkpoint, rollick.load(checkpoint), FOLLOW, Model(), "random"]
    found = rollick.compare(players, episodes=8)
    assert [len(each) for each in found.returns.values()] == [1, 3, 1, 1, 1, 1, 1]
    days = np.concatenate(list(found.returns.values())) // 1000
    assert (days == rollick.evaluate("random", Market, 8).returns // 1000).all()
    assert (
        found.returns[str(runs / "plain")][1].tolist()
        == rollick.evaluate(runs / "plain/seed-2", None, 8).returns.tolist()
    )


def test_a_folder_of_runs_is_listed_in_order_with_the_settings_that_differ(runs, tmp_path):
    pytest.importorskip("matplotlib")
    files = [word for suffix in ("csv", "json", "png", "svg") for word in ("--out", tmp_path / f"all.{suffix}")]
    code, out, err = command("compare", runs, "--episodes", 20, *files)
    assert code == 0, err
    rows = read_csv(tmp_path / "all.csv")
    assert float(rows[0]["score"]) >= float(rows[1]["score"])
    assert {(row["player"], row["seeds"], row["settings.gamma"]) for row in rows} == {
        (str(runs / "plain"), "3", "0.99"),
        (str(runs / "stacked"), "1", "0.5"),
    }
    assert json.loads((tmp_path / "all.json").read_text())["sentences"][0] in out
    assert (tmp_path / "all.png").read_bytes().startswith(b"\x89PNG")


def test_evaluate_takes_a_rule_and_a_folder_of_seeds(runs):
    code, out, _ = command("evaluate", FOLLOW, "--env", MARKET, "cases={day: [1, 2]}", "--json")
    assert (code, json.loads(out)["mean_return"]) == (0, 1501)
    each = [rollick.evaluate(runs / f"plain/seed-{seed}").mean_return for seed in (1, 2, 3)]
    assert json.loads(command("evaluate", runs / "plain", "--json")[1])["mean_return"] == pytest.approx(np.mean(each))


def test_in_a_game_each_takes_the_learners_place_against_the_runs_opponents(tmp_path):
    run = quick_run(tmp_path, "rollick/TicTacToe-v0", self_play={"eval_opponents": ["minimax:9"]}, **PLAIN)
    found = rollick.compare(["minimax:9", run], episodes=10)
    assert not found.returns["minimax:9"].any()  # perfect play draws
    assert found.differences[0].verdict == "better"


def doubled(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward)


def test_all_are_paid_through_the_first_runs_wrappers(runs, tmp_path):
    run = quick_run(tmp_path, MARKET, wrappers=[f"{__name__}:doubled"], **PLAIN)
    found = rollick.compare([run, runs / "stacked", follow], cases={"day": [1]})
    assert [each.item() // 1000 for each in found.returns.values()] == [2, 2, 2]


def test_what_is_too_close_says_whether_episodes_or_seeds_would_tell():
    rng = np.random.default_rng(0)
    noise = np.tile([1.0, -1.5, 0.5], 10)
    by_episodes = Comparison("task", {"a": noise[None] + 0.1, "b": np.zeros((1, 30))}).differences[0]
    assert (by_episodes.verdict, by_episodes.seeds_needed) == ("too close to tell", None)
    assert by_episodes.episodes_needed == pytest.approx((2.8 * noise.std(ddof=1) / 0.1) ** 2, rel=0.02)
    days = rng.normal(size=30)
    by_seeds = Comparison("task", {"a": days + np.array([[-0.5], [0.5], [1.5]]), "b": days[None]}).differences[0]
    assert "About 32 seeds in all would tell" in str(by_seeds)  # (2.8 * 1 / 0.5) ** 2


def test_the_best_of_many_equals_is_seldom_called_better_than_any():
    rng = np.random.default_rng(0)
    tables = [
        Comparison("task", dict(zip("abcdef", rng.normal(size=(6, 1, 20)), strict=True)), ranked=True)
        for _ in range(300)
    ]
    assert np.mean([any(each.verdict == "better" for each in table.differences) for table in tables]) < 0.07


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["random", FOLLOW], "with --env"),
        (["RUN", "no/such/run"], "no/such/run"),
        (["RUN", "--out", "x.txt"], ".csv or .json or .png"),
        (["RUN", "trust=true"], "trust"),
        (["RUN", "--eval-set", "test"], "evaluation set"),
        (["RUN", "cases=1-3", "--episodes", "4"], "3 cases"),
    ],
)
def test_bad_input_gets_one_line(runs, arguments, message):
    code, _, err = command("compare", *(runs / "stacked" if each == "RUN" else each for each in arguments))
    assert (code, err.count("\n")) == (2, 1)
    assert message in err


def test_runs_of_different_environments_are_refused(runs, tmp_path):
    with pytest.raises(rollick.UsageError, match=r"trained on Market, and .* on CartPole-v1"):
        rollick.compare([runs / "stacked", quick_run(tmp_path, "CartPole-v1", **PLAIN)])


class Dear(Market):
    def step(self, action):
        return *super().step(action)[:4], {"cost": float(action == self.signal)}


def test_a_player_that_gains_by_breaking_the_runs_cost_limit_is_named(tmp_path):
    run = quick_run(tmp_path, f"{__name__}:Dear", cost_limit=0.9, **PLAIN)
    notes = rollick.compare([run, follow, oppose], episodes=20).notes
    assert any("follow breaks the cost_limit" in note for note in notes)
    assert not any("oppose" in note for note in notes)


class Crowd(gymnasium.Env):
    observation_space = gymnasium.spaces.Sequence(gymnasium.spaces.Box(0, 1, (1,)))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return (np.zeros(1, np.float32),) * 40, {}

    def step(self, action):
        return self.reset()[0], float(action), True, False, {}


def test_a_rule_gets_as_many_items_as_the_run_made_room_for(tmp_path):
    run = quick_run(tmp_path, f"{__name__}:Crowd", max_items=40, picks=False, **PLAIN)
    found = rollick.compare({"rule": lambda items: int(len(items) == 40), "run": run}, episodes=2)
    assert found.scores["rule"].value == 1
