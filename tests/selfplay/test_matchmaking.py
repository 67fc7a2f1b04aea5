from collections import Counter

import numpy as np
import pytest
from support.games import SMALL, TIC_TAC_TOE, Log, auction, bid
from support.runs import assert_resumes_exactly

import rollick
from rollick.runs import read_metrics

pytestmark = pytest.mark.heavy

OFTEN = {"snapshot_every": 100, "swap_every": 50, "window": 2}
LOW, HIGH = ({"name": bid, "amount": amount} for amount in (0, 2))


def test_opponents_get_their_shares_and_the_learner_takes_each_seat_in_turn():
    log = Log()
    self_play = {"mirror": 0.2, "opponents": ["random", "minimax:1"], "opponent_share": 0.5, "swap_every": 10**6}
    with rollick.Trainer(TIC_TAC_TOE, self_play=self_play, callbacks=[log], **SMALL) as trainer:
        trainer.train(episodes=220)
    counts = Counter(map(tuple, log.actors[:200]))
    expected = {(0, 0): 40, (0, 1): 25, (1, 0): 25, (0, 2): 25, (2, 0): 25, (0, 3): 30, (3, 0): 30}
    assert counts == pytest.approx(expected, abs=2)


def test_a_snapshot_shares_nothing_with_the_learner():
    with auction(self_play={"snapshot_every": 10**6}) as trainer:
        before = trainer.policy.state_dict()
        trainer.train(200)
        snapshot = trainer.roster.matchmaker.pool.members[0].actors[0].policy
        assert rollick.compare_weights(snapshot, before) == {}
        assert any(name.startswith("inputs.") for name in rollick.compare_weights(snapshot, trainer.policy))


def test_no_game_sees_its_opponent_change_and_memory_stays_level():
    class Watch(rollick.Callback):
        every, seen = 1, {}

        def on_interval(self, trainer):
            collector = trainer.stage.collector
            for world, actor in enumerate(collector.seated.max(1)):
                weights = collector.actors[actor].policy.state_dict()
                assert not rollick.compare_weights(
                    self.seen.setdefault((world, collector.began[world]), weights), weights
                )

    self_play = {"mirror": 0, "snapshot_every": 4, "window": 1}
    with auction(self_play=self_play, callbacks=[Watch()], n_steps=1, env_kwargs={"rounds": 7}) as trainer:
        assert trainer.train(300).metrics["self_play/snapshots"] > 50
        assert len(trainer.roster.matchmaker.pool.places) == 2


def test_snapshots_wait_for_a_rising_win_rate_and_the_least_gap():
    self_play = {"mirror": 0, "opponent_share": 1, "snapshot_every": 0, "swap_every": 50, "games": 10, "min_gap": 300}
    self_play |= {"win_rate": 0.5, "win_rate_rise": 0.1, "win_rate_limit": 0.65}
    with auction(self_play=self_play | {"opponents": [LOW]}) as trainer:
        metrics = trainer.train(1100).metrics
        steps = [int(member.name.split()[1]) for member in trainer.roster.matchmaker.pool.members]
    assert (len(steps), metrics["self_play/bar"]) == (4, 0.65)
    assert np.diff(steps).min() >= 300
    with auction(self_play=self_play | {"opponents": [HIGH]}) as trainer:
        metrics = trainer.train(400).metrics
    assert (metrics["self_play/snapshots"], metrics["self_play/win_rate"]) == (1, 0)


def test_wins_are_judged_by_the_environments_reward():
    # With clipped rewards, bids of 1 and 2 are worth the same to the learner.
    self_play = {"mirror": 0, "opponent_share": 1, "opponents": [bid], "swap_every": 10**6}
    log = Log()
    with auction(self_play=self_play, clip_rewards="sign", callbacks=[log]) as trainer:
        trainer.train(300)
        results = trainer.roster.matchmaker.state_dict()["fixed"][0]["results"]
    own = np.array(log.returns)[np.array(log.actors) == 0]
    assert results.tolist() == [(own > 3).sum(), (own == 3).sum(), (own < 3).sum()]
    assert results.all()


@pytest.mark.parametrize(
    ("draw", "shares"),
    [("latest", [0, 0, 1]), ("uniform", [1 / 3] * 3), ("hard", [1.01 / 1.28, 0.26 / 1.28, 0.01 / 1.28])],
)
def test_snapshots_are_drawn_from_the_window(draw, shares):
    with auction(self_play={"draw": draw, "window": 3, "at_once": 3000}, engine="eager") as trainer:
        pool = trainer.roster.matchmaker.pool
        for steps in range(1, 5):
            pool.snapshot(steps)
        for member, score in zip(pool.members, [0, 0.5, 1], strict=True):
            member.score = score
        names = [member.name for member in pool.draw(np.random.default_rng(0))]
    assert [names.count(f"step {steps}") / len(names) for steps in (2, 3, 4)] == pytest.approx(shares, abs=0.03)


def test_unequal_teams_each_meet_the_others_snapshots_and_the_rating_rises():
    log, self_play = Log(), {"mirror": 0, "snapshot_every": 10**6, "swap_every": 200}
    settings = {"self_play": self_play, "callbacks": [log], "learning_rate": 2e-2, "gamma": 0}
    with auction(agents=["big_0", "small_0", "small_1"], **settings) as trainer:
        assert trainer.train(1500).metrics["self_play/elo"] > 1100
    assert set(map(tuple, log.actors)) == {(0, 3, 3), (2, 1, 1)}


@pytest.mark.parametrize(
    "settings",
    [
        {**SMALL, "memory": "gru", "memory_size": 4, "ladder": {"games": 5, "score": 0.3, "check_every": 50}},
        {"algo": "dqn", "n_envs": 2, "net_arch": [8], "learning_starts": 50, "buffer_size": 500, "preset": False},
    ],
)
def test_self_play_resumes_exactly(tmp_path, settings):
    self_play = OFTEN | {"draw": "hard", "opponents": "random", "games": 5}
    assert_resumes_exactly(tmp_path, TIC_TAC_TOE, steps=700, self_play=self_play, eval_every=200, **settings)


def test_an_evaluation_plays_the_fixed_opponents_from_both_seats(tmp_path):
    with rollick.Trainer(TIC_TAC_TOE, self_play={"opponents": "minimax:9"}, out=tmp_path / "run", **SMALL) as trainer:
        trainer.train(10)
    results = rollick.evaluate(tmp_path / "run", episodes=20).results
    assert results["agent"]["return"].max() <= 0
    assert (results["minimax:9"]["length"] == results["agent"]["length"]).sum() in range(1, 11)


def test_the_ladder_climbs_as_far_as_the_learner_can_and_keeps_a_milestone_at_each_rung(tmp_path):
    log, ladder = Log(), {"rungs": [LOW, bid, HIGH, LOW], "score": 0.8, "games": 30, "check_every": 100}
    settings = {"learning_rate": 5e-2, "gamma": 0, "keep_checkpoints": 1, "callbacks": [log]}
    with auction(ladder=ladder, out=tmp_path / "run", **settings) as trainer:
        assert trainer.train(1500).metrics["ladder/beaten"] == 2
        beaten = trainer.roster.matchmaker.ladder.beaten
        assert trainer.folder.checkpoints.steps() == [*beaten, trainer.steps]
    assert {max(actors) for actors in log.actors} == {1, 2, 3}
    assert [row["ladder/beaten"] for row in read_metrics(tmp_path / "run") if row["steps"] in beaten] == [1, 2]


def test_the_presets_self_play_gives_way_to_named_opponents():
    small = {key: value for key, value in SMALL.items() if key != "preset"}
    small |= {"algo": "ppo", "engine": "eager", "eval_every": 0}
    with rollick.Trainer("classic/connect_four-v3", **small) as trainer:
        assert trainer.roster.matchmaker.pool is not None
    with rollick.Trainer(TIC_TAC_TOE, policies={"player_1": {}, "bot": {"scripted": "random"}}, **small) as trainer:
        assert trainer.roster.matchmaker is None


def test_the_first_learner_plays_in_an_evaluation_of_one_episode():
    settings = {"policies": {"right": {}, "left": {}}, "teams": ["left", "right"], "self_play": True}
    with auction(eval_every=10, eval_episodes=1, engine="eager", **settings) as trainer:
        assert "eval/right/mean_return" in trainer.train(10).metrics
