from collections import Counter as Tally

import numpy as np
import pytest
from support.worlds import SEAT, Bazaar, Counter

from rollick.collector.collector import Collector
from rollick.experience import ADVANTAGE, RETURN, VALUE, WEIGHT, LaneSpec, Minibatches, RolloutBuffer
from rollick.spaces import TERMINATED

GAMMA, LAMBDA = 0.9, 0.7


def filled(count=3, seats=3, quota=150, by_tick=False, **options):
    worlds = Bazaar(count, seats, seed=quota)
    rollout = RolloutBuffer(LaneSpec(SEAT, count * seats, 1, by_tick=by_tick), quota, 0, **options)
    rollout.set_gamma(GAMMA)
    collector = Collector(worlds, [Counter(lanes=rollout)], [[0] * seats])
    collector.reset()
    collector.collect()
    rollout.columns[VALUE][:] = np.sin(rollout.columns["observation"][:, 0])
    rollout.select_complete_rows()
    rollout.compute_advantages(LAMBDA)
    return worlds, rollout


@pytest.mark.parametrize("by_tick", [False, True])
def test_advantages_equal_the_papers_sum_over_later_errors(by_tick):
    worlds, rollout = filled(by_tick=by_tick)
    transitions = worlds.transitions(GAMMA if by_tick else 1.0)
    batch = rollout.take(rollout.rows)
    for start, advantage, target in zip(batch["observation"][:, 0], batch[ADVANTAGE], batch[RETURN], strict=True):
        expected, weight, number = 0.0, 1.0, start
        while number in transitions:
            reward, following, ending, ticks = transitions[number]
            discount = 0 if ending == TERMINATED else GAMMA ** (ticks if by_tick else 1)
            expected += weight * (reward + discount * np.sin(following) - np.sin(number))
            weight, number = weight * discount * LAMBDA, following
        assert advantage == pytest.approx(expected, abs=1e-4)
        assert target == pytest.approx(expected + np.sin(start), abs=1e-4)
    assert rollout.explained_variance == pytest.approx(1 - batch[ADVANTAGE].var() / batch[RETURN].var(), abs=1e-4)


def test_rewards_are_divided_by_the_deviation_of_their_discounted_sum():
    worlds, rollout = filled(normalize_rewards=True)
    transitions, sums = worlds.transitions(), {}
    before = {transition[1]: number for number, transition in transitions.items()}
    for number in sorted(transitions):
        sums[number] = GAMMA * sums.get(before.get(number), 0) + transitions[number][0]
    assert rollout.reward_scale == pytest.approx(1 / np.std(list(sums.values())))


def test_an_epoch_deals_every_row_once_in_equally_full_minibatches():
    _, rollout = filled(1, 1, quota=65)
    batch = rollout.example(["observation", WEIGHT], 64)
    minibatches, orders = Minibatches(rollout, batch), []
    assert minibatches.begin() == 2
    for _ in range(2):
        dealt = []
        for size in (32, 33):
            minibatches.run()
            assert (batch[WEIGHT] > 0).sum() == size
            assert batch[WEIGHT].sum() == pytest.approx(1)
            dealt += batch["observation"][batch[WEIGHT] > 0, 0].tolist()
        assert sorted(dealt) == sorted(rollout.take(rollout.rows)["observation"][:, 0])
        orders.append(dealt)
    assert orders[0] != orders[1]


def test_shuffling_favours_no_order():
    _, rollout = filled(1, 1, quota=3)
    batch = rollout.example(["observation", WEIGHT], 3)
    minibatches, orders = Minibatches(rollout, batch), Tally()
    minibatches.begin()
    for _ in range(6000):
        minibatches.run()
        orders[batch["observation"].tobytes()] += 1
    assert len(orders) == 6
    assert all(abs(count - 1000) < 150 for count in orders.values())  # five standard deviations


def test_sequences_replay_each_lanes_memory_from_their_first_row():
    _, rollout = filled(sequence_length=5)
    batch = rollout.example(["observation", "first", "lane", WEIGHT], 20) | rollout.example(["memory"], 4)
    stored = rollout.take(rollout.rows)
    expected = dict(zip(stored["observation"][:, 0], stored["memory"][:, 0], strict=True))
    minibatches, replayed = Minibatches(rollout, batch), {}
    for _ in range(minibatches.begin()):
        minibatches.run()
        memory = batch["memory"][:, 0].copy()
        assert (batch["lane"].reshape(5, 4) == batch["lane"][:4]).all()
        for numbers, first, weight in zip(
            *(batch[name].reshape(5, 4) for name in ("observation", "first", WEIGHT)), strict=True
        ):
            memory *= 1 - first
            replayed |= dict(zip(numbers[weight > 0], memory[weight > 0], strict=True))
            memory += 1
    assert replayed == expected
