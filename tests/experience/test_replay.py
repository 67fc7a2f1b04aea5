import re

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.worlds import SEAT, Bazaar, Counter

import rollick
from rollick.capacity import in_units
from rollick.collector.collector import Collector
from rollick.errors import UsageError
from rollick.experience import ACTION, FIRST, MEMORY, NEXT, REWARD, WEIGHT, LaneSpec
from rollick.experience import replay as replay_module
from rollick.experience.columns import AHEAD, DISCOUNT
from rollick.experience.replay import ReplayBuffer
from rollick.experience.sampling import BatchShape, Sampler
from rollick.runs import Segments
from rollick.spaces import MASK, TERMINATED

GAMMA = 0.9
SEEN = "observation"


class Market:
    """A Bazaar played into a replay buffer through the collector."""

    def __init__(self, size, shape, *, seed=0, quota=3, alpha=None, remembers=False, by_tick=False, in_order=False):
        self.worlds, self.by_tick = Bazaar(2, 3, seed), by_tick
        self.replay = ReplayBuffer(LaneSpec(SEAT, 6, int(remembers), by_tick=by_tick), size, quota, seed, alpha)
        self.replay.set_gamma(GAMMA)
        self.collector = Collector(self.worlds, [Counter(lanes=self.replay)], [[0, 0, 0]])
        self.collector.reset()
        self.batch = shape.example(self.replay, [SEEN])
        self.sampler = Sampler(self.replay, shape, [self.batch], in_order)

    def play(self, rounds=1):
        for _ in range(rounds):
            self.replay.release()
            self.collector.collect()
            if self.replay.priorities is not None:
                self.replay.priorities.admit()

    def numbers(self, name=SEEN):
        return self.batch[name][:, 0].astype(int).tolist()

    def known(self):
        return self.worlds.transitions(GAMMA if self.by_tick else 1.0)

    def kept(self):
        """The transitions whose first observation the buffer still holds."""
        return set(self.replay.columns[SEEN][:, 0].astype(int).tolist()) & self.known().keys()

    def n_step(self, known, number, n):
        """By brute force: the reward, the discount and the observation that a return ends on."""
        total, weight = 0.0, 1.0
        for _ in range(n):
            if number not in known:
                break
            reward, number, ending, ticks = known[number]
            total += weight * reward
            weight *= 0 if ending == TERMINATED else GAMMA ** (ticks if self.by_tick else 1)
        return total, weight, number


@pytest.mark.parametrize("alpha", [None, 0.5])
@pytest.mark.parametrize(("size", "n", "by_tick"), [(0, 1, False), (41, 3, False), (64, 5, True), (5000, 4, False)])
def test_n_step_transitions_equal_those_worked_out_from_a_log(size, n, by_tick, alpha):
    market = Market(size, BatchShape(16, n), seed=size, alpha=alpha, by_tick=by_tick)
    for _ in range(40):
        market.play()
        assert market.sampler.run() == 0
        known, batch = market.known(), market.batch
        assert set(market.numbers()) <= market.kept()
        expected = [market.n_step(known, number, n) for number in market.numbers()]
        found = np.stack([batch[REWARD], batch[DISCOUNT], batch[NEXT + SEEN][:, 0]], 1)
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
        np.testing.assert_array_equal(batch[ACTION], batch[SEEN] % 5)
        np.testing.assert_allclose(batch[WEIGHT], 1 / 16)
    assert size > 1000 or market.replay.written > 2 * market.replay.capacity


def test_the_buffer_holds_the_latest_rows_and_draws_their_transitions_equally_often():
    market = Market(50, BatchShape(40_000))
    market.play(40)
    shown = [event[1] for world in market.worlds.log for seat in world for event in seat if event[0] != "paid"]
    assert market.kept() >= set(sorted(shown)[-35:]) & market.known().keys()
    market.sampler.run()
    numbers, counts = np.unique(market.numbers(), return_counts=True)
    assert set(numbers.tolist()) == market.kept()
    np.testing.assert_allclose(counts / 40_000, 1 / len(numbers), rtol=0.15)


@pytest.mark.parametrize("alpha", [None, 0.5])
def test_a_buffer_without_a_whole_transition_stops_the_loop(alpha):
    assert Market(100, BatchShape(4), alpha=alpha).sampler.run() == 1


def test_without_replay_every_transition_is_dealt_out_once():
    market, dealt = Market(0, BatchShape(2), in_order=True), []
    for _ in range(30):
        market.play()
        while market.sampler.run() == 0:
            assert market.batch[WEIGHT].sum() == pytest.approx(1)
            dealt += [number for number, weight in zip(market.numbers(), market.batch[WEIGHT], strict=True) if weight]
    assert sorted(dealt) == sorted(market.known())


def rated_market():
    """Each transition's error is 1 + its number modulo 4."""
    market, errors = Market(50, BatchShape(4000), alpha=0.5), np.zeros(4000, np.float32)
    market.play(40)
    market.sampler.run()
    errors[:] = -1 - market.batch[SEEN][:, 0] % 4
    market.sampler.feedback(errors).run()
    return market


def test_prioritised_frequencies_and_importance_weights_follow_the_errors():
    market = rated_market()
    market.replay.priorities.set_beta(0.7)
    market.sampler.run()
    numbers, counts = np.unique(market.numbers(), return_counts=True)
    assert set(numbers.tolist()) == market.kept()
    chances = np.sqrt(1 + numbers % 4) / np.sqrt(1 + numbers % 4).sum()
    np.testing.assert_allclose(counts, 4000 * chances, atol=2)
    weights = (len(numbers) * chances[np.searchsorted(numbers, market.numbers())]) ** -0.7
    np.testing.assert_allclose(market.batch[WEIGHT], weights / weights.max() / 4000, rtol=1e-4)


def test_a_new_transition_gets_the_highest_priority_and_an_overwritten_one_loses_its_own():
    market = rated_market()
    market.play()
    replay = market.replay
    np.testing.assert_allclose(replay.priorities.values[replay.fresh], 2, rtol=1e-5)
    assert set(replay.columns[SEEN][replay.priorities.values > 0, 0].tolist()) == market.kept()


@pytest.mark.parametrize("segmented", [False, True])
def test_a_restored_buffer_draws_the_same_batches(segmented, monkeypatch):
    monkeypatch.setattr(replay_module, "_LARGEST_UNSEGMENTED", 0 if segmented else 1 << 20)
    market, twin = rated_market(), Market(50, BatchShape(4000), seed=1, alpha=0.5)
    twin.play(5)
    state = market.replay.state_dict()
    assert isinstance(state["columns"][SEEN], Segments) == segmented
    twin.replay.load_state_dict(state)
    assert market.sampler.run() == twin.sampler.run() == 0
    for name, column in market.batch.items():
        np.testing.assert_array_equal(column, twin.batch[name])


def test_every_program_gets_the_same_batch():
    market, shape = Market(100, BatchShape(8)), BatchShape(8)
    market.play(5)
    other = shape.example(market.replay, [SEEN])
    Sampler(market.replay, shape, [market.batch, other]).run()
    assert other[SEEN].all()
    for name, column in market.batch.items():
        np.testing.assert_array_equal(column, other[name])


@pytest.mark.parametrize(("size", "burn_in", "n", "alpha"), [(5000, 2, 1, None), (5000, 0, 3, 0.5), (45, 3, 2, 0.5)])
def test_sequences_follow_one_episode_from_its_stored_memory(size, burn_in, n, alpha):
    width, length = 8, 4
    market = Market(size, BatchShape(width, n, length, burn_in), alpha=alpha, remembers=True)
    for _ in range(30):
        market.play()
        market.sampler.run()
        known, batch, seen = market.known(), market.batch, np.reshape(market.numbers(), (-1, width))
        earlier = {later: number for number, (_, later, _, _) in known.items()}
        assert batch[WEIGHT].sum() == pytest.approx(1)
        for slot in range(width):
            # The memory counts the decisions of the episode, as a network that is run along the sequence would.
            memory, path = batch[MEMORY][slot, 0], seen[burn_in:, slot].tolist()
            for first in batch[FIRST][slot::width][: burn_in + 1]:
                memory = 1 if first else memory + 1
            past = [path[0]]
            while past[-1] in earlier:
                past.append(earlier[past[-1]])
            assert memory == len(past) or not market.kept() >= set(past[: burn_in + 1])
            for step, number in enumerate(path[:length]):
                position = step * width + slot
                assert (batch[WEIGHT][position] > 0) == (number in known)
                if number in known:
                    assert path[step + 1] == known[number][1]
                    assert batch[ACTION][position] == number % 5
                    ahead = seen[burn_in:].ravel()[int(batch[AHEAD][position])]
                    found = batch[REWARD][position], batch[DISCOUNT][position], ahead
                    assert found == pytest.approx(market.n_step(known, number, n), abs=1e-5)


class Film(gymnasium.Env):
    """Shows a new number in every frame, in one array that it reuses. Its last observation allows no action."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0, 1e6, (2,))

    def __init__(self, env_index=0):
        self.frame = np.float32([env_index, 0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.frame[1] += 1
        return self.frame, {"action_mask": np.int8([0, 1])}

    def step(self, action):
        self.frame[1] += 1
        over = self.np_random.random() < 0.2
        return self.frame, 0.0, False, over, {"action_mask": np.int8([0, not over])}


def stacks_match_what_was_seen(env, rounds, **settings):
    """Every stack that a batch holds was shown by the worlds, and is followed by the one that they showed next."""
    with rollick.Trainer(env, "dqn", preset=False, train_freq=1, learning_starts=10**6, **settings) as trainer:
        replay, worlds = trainer.roster.learning[0].learner.lanes, trainer.stage.worlds
        shape, pairs, endings = BatchShape(8), set(), 0
        batch = shape.example(replay, list(worlds.observation[0]))
        sampler = Sampler(replay, shape, [batch])
        for _ in range(rounds):
            before = worlds.observation[0][SEEN].copy()
            trainer.stage.collect()
            replay.release()
            endings += (worlds.ending[:, 0] > worlds.over).sum()
            for world, stack in enumerate(before):
                after = worlds.final_observation if worlds.ending[world, 0] else worlds.observation
                pairs.add((stack.tobytes(), after[0][SEEN][world].tobytes()))
            assert sampler.run() == 0
            assert {(a.tobytes(), b.tobytes()) for a, b in zip(batch[SEEN], batch[NEXT + SEEN], strict=True)} <= pairs
            assert MASK not in batch or batch[NEXT + MASK].any(1).all()
        assert replay.written > replay.capacity
        return replay, endings


@pytest.mark.parametrize(("size", "n_envs"), [(1, 1), (1, 3), (60, 2)])
def test_stacks_are_put_together_again_from_frames_that_are_kept_once(size, n_envs):
    replay, _ = stacks_match_what_was_seen(Film, 150, buffer_size=size, n_envs=n_envs, frame_stack=4)
    assert replay.columns[SEEN].shape == (replay.capacity, 2)


def test_an_atari_step_takes_7_kb_and_its_stacks_survive_a_lost_life():
    pytest.importorskip("ale_py")
    small = {"encoder": {"name": "cnn", "channels": [2], "features": 2}, "batch_size": 1}
    replay, lives_lost = stacks_match_what_was_seen("ALE/Breakout-v5", 120, buffer_size=40, **small)
    assert lives_lost
    assert 84 * 84 < replay.row_bytes < 7100


def test_a_buffer_that_cannot_fit_is_refused_with_the_largest_that_can(monkeypatch):
    monkeypatch.setattr(replay_module, "free_memory", lambda: 1_000_000)
    with pytest.raises(UsageError, match="1,000,000 steps needs 43 MB, and 1 MB of memory is free") as refusal:
        ReplayBuffer(LaneSpec(SEAT, 1), 1_000_000, 4, 0)
    largest = int(re.search(r"buffer_size=(\d+)", str(refusal.value))[1])
    assert ReplayBuffer(LaneSpec(SEAT, 1), largest, 4, 0).capacity * 43 > 900_000


def test_sizes_are_written_in_round_units():
    assert [in_units(size) for size in (12, 999_700, 7.09e9, 2.8e15)] == ["12 bytes", "1 MB", "7.09 GB", "2,800.0 TB"]
