from dataclasses import replace

import numpy as np
import pytest
from support.worlds import SEAT, Bazaar, Counter

from rollick.collector.collector import Collector
from rollick.collector.episodes import Episodes
from rollick.experience import LaneSpec, RolloutBuffer, rows
from rollick.experience.columns import Column
from rollick.spaces import TERMINATED, TRUNCATED

ENDINGS = {rows.TERMINAL: TERMINATED, rows.CUT: TRUNCATED}


def make(count, seats, seed, quota=23, spec=None, collector=None, **options):
    worlds = Bazaar(count, seats, seed)
    rollout = RolloutBuffer(LaneSpec(SEAT, count * seats, 1, **spec or {}), quota, seed, **options)
    rollout.set_gamma(0.5)
    collector = Collector(worlds, [Counter(lanes=rollout)], [[0] * seats], **collector or {})
    collector.reset()
    return worlds, rollout, collector


def learn(rollout, collector, times):
    """Every row that a learner would be given, by its observation."""
    learned = {}
    for _ in range(times):
        assert collector.collect()
        rollout.select_complete_rows()
        assert len(rollout.rows) == rollout.ready >= rollout.quota
        for row in rollout.rows:
            one = {name: values.item() for name, values in rollout.take(np.array([row])).items()}
            assert one["observation"] not in learned
            following = rollout.take(np.array([one["next"]]))
            one |= {"then": following["observation"].item(), "ending": ENDINGS.get(following["kind"].item(), 0)}
            learned[one["observation"]] = one | {"then_memory": following["memory"].item()}
        rollout.release()
    return learned


@pytest.mark.parametrize(("count", "seats", "seed"), [(1, 1, 0), (1, 2, 1), (3, 4, 2), (7, 3, 3), (16, 2, 4)])
def test_lanes_equal_a_brute_force_twin_across_rollouts(count, seats, seed):
    worlds, rollout, collector = make(count, seats, seed)
    learned = learn(rollout, collector, 20)
    expected = {number: transition[:3] for number, transition in worlds.transitions().items()}
    assert {number: (row["reward"], row["then"], row["ending"]) for number, row in learned.items()} == expected
    assert all(row["action"] == number % 5 and row["log_prob"] == -number for number, row in learned.items())


def test_memory_advances_only_on_a_seats_own_rows_and_starts_at_zero():
    _, rollout, collector = make(3, 3, 5)
    for row in learn(rollout, collector, 20).values():
        assert row["then_memory"] == row["memory"] + 1
        assert row["first"] == (row["memory"] == 0)
        assert row["seat"] == row["lane"] % 3


def test_a_step_is_one_decision_of_a_learning_seat():
    worlds = Bazaar(2, 3, 0)
    rollout = RolloutBuffer(LaneSpec(SEAT, 6, 1), 50, 0)
    collector = Collector(worlds, [Counter(lanes=rollout), Counter("idle")], [[1, 0, 1]])
    collector.reset()
    collector.collect()
    seen = sum(event[0] == "see" for world in worlds.log for event in world[1])
    assert collector.steps == seen - worlds.acting[:, 1].sum()
    assert set(rollout.columns["seat"][rollout.fresh]) == {1}


def test_whole_episodes_hold_back_the_unfinished_and_lose_nothing():
    worlds, rollout, collector = make(6, 2, 6, quota=3, whole_episodes=True)
    learned, expected = learn(rollout, collector, 60), worlds.transitions()

    def ends(number):
        return number in expected and (expected[number][2] or ends(expected[number][1]))

    assert learned.keys() == set(filter(ends, expected))
    assert all((row["reward"], row["then"], row["ending"]) == expected[number][:3] for number, row in learned.items())


def test_discounting_by_tick_gives_the_semi_markov_return():
    worlds, rollout, collector = make(3, 3, 7, spec={"by_tick": True})
    learned = learn(rollout, collector, 10)
    for number, (reward, _, _, ticks) in worlds.transitions(gamma=0.5).items():
        assert learned[number]["reward"] == pytest.approx(reward, abs=1e-6)
        assert learned[number]["span"] == ticks


@pytest.mark.parametrize(("clip", "clipped"), [("sign", np.sign), (2.0, lambda reward: np.clip(reward, -2, 2))])
def test_rewards_are_clipped_for_learning_and_true_in_reports(clip, clipped):
    worlds, rollout, collector = make(2, 2, 8, spec={"clip_rewards": clip})
    learned = learn(rollout, collector, 10)
    episodes = collector.take_episodes()
    assert [
        (world, *returns) for world, returns in zip(episodes.worlds, episodes.returns, strict=True)
    ] == worlds.finished
    for events in (seat for world in worlds.log for seat in world):
        events[:] = [("paid", clipped(event[1])) if event[0] == "paid" else event for event in events]
    assert {number: row["reward"] for number, row in learned.items()} == {
        number: transition[0] for number, transition in worlds.transitions().items()
    }


def test_team_spirit_mixes_in_the_mean_of_the_own_team_only():
    worlds, rollout, collector = make(1, 3, 9, quota=1000, collector={"teams": [0, 0, 1], "team_spirit": 0.5})
    for _ in range(60):
        open_rows, before = rollout.latest.copy(), rollout.columns["reward"].copy()
        collector.collect(max_ticks=1)
        first, second, third = worlds.reward[0]
        for row, share in zip(
            open_rows, [0.75 * first + 0.25 * second, 0.75 * second + 0.25 * first, third], strict=True
        ):
            assert row < 0 or rollout.columns["reward"][row] - before[row] == share


def test_a_lingering_seat_is_paid_its_teams_reward_after_it_dies():
    worlds, rollout, collector = make(
        1, 3, 10, quota=10**4, collector={"teams": [0] * 3, "team_spirit": 1, "linger": True}
    )
    expected, playing = np.zeros(3), worlds.acting[0].astype(bool)
    for _ in range(400):
        collector.collect(max_ticks=1)
        expected += playing * worlds.reward[0].mean()
        playing &= (worlds.ending[0] != TRUNCATED) & (not worlds.over[0])
        playing |= worlds.acting[0].astype(bool)
    stored = np.bincount(rollout.columns["lane"], rollout.columns["reward"])
    np.testing.assert_allclose(stored, expected, atol=1e-3)


def test_line_ups_rotate_by_episode_and_never_change_within_one():
    worlds = Bazaar(1, 2, 11)
    collector = Collector(worlds, [Counter("a"), Counter("b"), Counter("c")], [[0, 1], [2, 0]])
    collector.reset()
    for _ in range(300):
        before = collector.seated.copy()
        collector.collect(max_ticks=1)
        assert worlds.over[0] or (collector.seated == before).all()
    assert collector.take_episodes().actors[:4].tolist() == [[0, 1], [2, 0], [0, 1], [2, 0]]


def test_the_episode_log_grows_rather_than_losing_episodes():
    worlds = Bazaar(2, 1, 12)
    collector = Collector(worlds, [Counter()], [[0]])
    collector.reset()
    collector.collect(max_ticks=2000)
    assert len(collector.take_episodes()) == len(worlds.finished) == collector.episodes > 300


def test_a_restart_bootstraps_from_the_last_observation_and_links_no_episodes():
    _, rollout, collector = make(2, 2, 13, quota=1000)
    collector.collect(max_ticks=30)
    waiting = rollout.latest[rollout.latest >= 0]
    collector.reset()
    collector.collect(max_ticks=30)
    assert (rollout.columns["kind"][waiting] == rows.CUT).all()
    assert (rollout.columns["next"][waiting] == rows.NONE).all()


def test_an_actors_results_are_the_means_of_its_seats():
    table = [[0, 0, 9, np.nan, *actors, *returns, 1, 2, 3] for actors, returns in [
        ((0, 0, 1), (4, 0, 1)), ((0, 1, 1), (2, 2, -9)), ((1, 0, 2), (0, 3, 4)), ((0, 0, 0), (1, 2, 3)),
        ((1, 1, 1), (0, 0, 0)),
    ]]  # fmt: skip
    results = Episodes(np.array(table)).of(0)
    np.testing.assert_array_equal(results["return"], [2, 2, 3, 2])
    np.testing.assert_array_equal(results["length"], [1.5, 1, 2, 2])


def test_an_extra_output_of_an_actor_is_kept_with_its_row():
    class Searcher(Counter):
        def bind(self, worlds, rows, members, count):
            binding = super().bind(worlds, rows, members, count)
            return replace(binding, outputs={**binding.outputs, "visits": np.tile(np.float32([3, 4]), (rows, 1))})

    rollout = RolloutBuffer(LaneSpec(SEAT, 2, 1, extra=(Column("visits", (2,)),)), 10, 0)
    collector = Collector(Bazaar(2, 1, 0), [Searcher(lanes=rollout)], [0])
    collector.reset()
    collector.collect()
    rollout.select_complete_rows()
    assert rollout.take(rollout.rows)["visits"].tolist() == [[3, 4]] * len(rollout.rows) != []
