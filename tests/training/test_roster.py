import numpy as np
import pytest
from support.games import SMALL, TIC_TAC_TOE, Auction, Cycler, Log, auction, bid
from support.runs import assert_resumes_exactly

import rollick
from rollick.errors import UsageError
from rollick.experience import REWARD

FOUR = ["big_0", "small_0", "big_1", "small_1"]


def is_big(seat):
    return seat.startswith("big")


def seats_of(trainer):
    return {name: player.seats for name, player in trainer.roster.players.items()}


def test_seats_with_equal_spaces_share_a_policy():
    with auction(agents=FOUR) as trainer:
        assert seats_of(trainer) == {"big": [0, 2], "small": [1, 3]}


def test_seats_go_by_function_pattern_name_or_to_the_one_that_is_left(tmp_path):
    policies = {
        "a": {"seats": is_big},
        "small_1": {"scripted": bid},
        "b": {"seats": ["x*", "y"]},
        "rest": {"frozen": True},
    }
    with auction(agents=[*FOUR, "x1", "y"], policies=policies) as trainer:
        assert seats_of(trainer) == {"a": [0, 2], "b": [4, 5], "small_1": [3], "rest": [1]}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policies": {"a": {"seats": "big*"}}}, "seat small_0 has no policy"),
        ({"policies": {"a": {"seats": ["big*", "huge*"]}}}, r"policies.a.seats: 'huge\*' matches no seat.*big_0"),
        ({"policies": {"a": {"seats": "*_0"}, "b": {"seats": "*_1"}}}, "a cannot play both big_0 and small_0"),
        ({"policies": {"a": {"seats": "big*"}, "b": {"seats": "*"}}}, "big_0 belongs to both a and b"),
        ({"policies": {"a": {}, "b": {}}}, "a and b name no seats"),
        ({"policies": {"a": {"seats": "big*", "frozen": True}, "b": {"scripted": "random"}}}, "No policy learns"),
        ({"policies": {"a": {"seats": "big*"}, "b": {"scripted": "randon"}}}, "no player or folder 'randon'"),
        ({"policies": {"a": {"seats": "big*"}, "b": {"scripted": "minimax:2"}}}, "minimax knows"),
        ({"policies": {"a": {"deterministic": True}}}, "must explore"),
        ({"teams": ["big*"]}, "small_0 has no team"),
        ({"teams": FOUR, "team_spirit": 0.5}, "team_spirit has no effect"),
        ({"teams": ["*"], "self_play": True}, "self_play needs .* two sides"),
    ],
)
def test_bad_seating_is_named(settings, message):
    with pytest.raises(UsageError, match=message):
        auction(agents=FOUR, **settings)


def test_ppo_and_dqn_learn_side_by_side_and_are_reported_apart():
    dqn = {
        "algo": "dqn",
        "net_arch": [8],
        "learning_starts": 50,
        "learning_rate": 1e-2,
        "gamma": 0,
        "buffer_size": 1000,
    }
    policies = {"left": {"learning_rate": 3e-2, "gamma": 0}, "right": dqn, "bot": {"scripted": bid}}
    with auction(agents=["left", "right", "bot"], policies=policies) as trainer:
        metrics = trainer.train(1500).metrics
        results = trainer.evaluate(2).metrics()
    assert [results[f"{name}/mean_return"] for name in policies] == [6, 6, 3]
    assert metrics["bot/win_rate"] < 0.1 < metrics["left/draw_rate"] + metrics["left/win_rate"]
    assert metrics["bot/info/last_bid"] == 1 < metrics["left/info/last_bid"]


def test_a_scripts_own_failure_and_its_illegal_move_reach_the_user():
    for rule, error, message in [
        (lambda _: 1 / 0, ZeroDivisionError, "zero"),
        (lambda _: 4, UsageError, "bot chose 4"),
    ]:
        policies = {"bot": {"seats": "player_1", "scripted": rule}, "agent": {}}
        with rollick.Trainer(TIC_TAC_TOE, policies=policies, **SMALL) as trainer, pytest.raises(error, match=message):
            trainer.train(10)


def test_minimax_is_told_the_games_own_length_of_line():
    game = {"rows": 3, "columns": 3, "connect": 3}
    policies = {"bot": {"seats": "player_0", "scripted": "minimax:9"}, "agent": {}}
    with rollick.Trainer("rollick/ConnectFour-v0", env_kwargs=game, policies=policies, **SMALL) as trainer:
        assert trainer.train(300).metrics["agent/win_rate"] == 0


def test_team_spirit_follows_its_schedule_and_leaves_reports_true():
    policies = {"left": {}, "mate": {"scripted": {"name": bid, "amount": 2}}}
    spirit, log = rollick.piecewise({0: 0.0, 500: 0.0, 900: 1.0}), Log()
    with auction(agents=policies, policies=policies, teams=["*"], team_spirit=spirit, callbacks=[log]) as trainer:
        lanes = trainer.roster.players["left"].learner.lanes
        trainer.train(100)
        assert set(lanes.columns[REWARD][: lanes.quota]) == {0, 1, 2}
        assert trainer.train(1200).metrics["team_spirit"] == 1
        assert set(lanes.columns[REWARD][: lanes.quota]) - {0} == {1, 1.5, 2}
    assert {mate for _, mate in log.returns} == {6}


def test_scripted_and_frozen_players_resume_exactly(tmp_path):
    policies = {"agent": {}, "cycler": {"scripted": {"name": Cycler, "start": 1}}, "dice": {"scripted": "random"}}
    policies["statue"] = {"frozen": True}
    more = {"teams": ["*"], "team_spirit": "linear(0, 1)", "eval_every": 100, "eval_episodes": 2}
    assert_resumes_exactly(
        tmp_path, Auction, steps=300, env_kwargs={"agents": list(policies)}, policies=policies, **SMALL, **more
    )


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with auction(policies={"left": {}, "right": {}}, out=tmp_path_factory.mktemp("pair") / "run") as trainer:
        trainer.train(200)
    return trainer


def test_a_run_is_restored_while_one_policy_starts_fresh(pair):
    policies = {"left": {}, "right": {"init_from": None}}
    with auction(policies=policies, init_from=str(pair.path), init_optimizer=True) as trainer:
        assert rollick.compare_weights(trainer.policies["left"], pair.policies["left"]) == {}
        assert rollick.compare_weights(trainer.policies["right"], pair.policies["right"])
        saved, taken = (each.roster.players["left"].learner.optimizer.state_dict() for each in (pair, trainer))
        np.testing.assert_equal(taken, saved)
        assert any(note.startswith("left starts from") and "took" in note for note in trainer.describe()["Notes"])


def test_a_frozen_policy_of_another_name_arrives_and_stays(pair, tmp_path):
    policies = {"left": {}, "old": {"frozen": True, "init_from": str(pair.path), "init_policy": "left"}}
    with auction(policies=policies, out=tmp_path / "run") as trainer:
        trainer.train(100)
    with rollick.Trainer.resume(tmp_path / "run") as trainer:
        trainer.train(200)
    assert rollick.compare_weights(rollick.load(tmp_path / "run", "old"), pair.policies["left"]) == {}


def test_weights_that_do_not_fit_are_named(pair):
    start = {"init_from": str(pair.path), "init_policy": "left"}
    with pytest.raises(UsageError, match=r"agent cannot start from .* has shape"):
        auction(net_arch=[9], **start)
    with pytest.raises(UsageError, match="whose actions differ"):
        auction(allowed_actions=[2, 1, 0], **start)
    with pytest.raises(UsageError, match=r"has the policies left, right. Give agent one"):
        auction(init_from=str(pair.path))
    with pytest.raises(UsageError, match="big observes"):
        auction(agents=["big", "left"], policies={"left": {}, "big": {"frozen": True, **start}})


def test_weights_are_compared_by_their_largest_difference(pair):
    weights = pair.policy.state_dict()
    name = next(name for name in weights if name.endswith("bias"))
    weights[name][0] += 0.5
    assert rollick.compare_weights(pair.policy, weights) == {name: pytest.approx(0.5)}
