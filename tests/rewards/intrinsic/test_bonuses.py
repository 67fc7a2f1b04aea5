import math

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.models import make_policy
from support.rewards import TINY

import rollick
from rollick.engine import Engine
from rollick.experience import ACTION, FIRST, NEXT, Lanes, LaneSpec
from rollick.rewards.intrinsic import BUILT_IN, IntrinsicReward, make_bonuses
from rollick.settings import Part

pytestmark = pytest.mark.heavy

RAW = {"scale": 1, "normalize": "none", "squash": "none"}
NOISE, LEARNABLE = 0, 1


def make_reward(name, observation, action, engine="tape", **options):
    policy = make_policy(observation, action)
    (bonus,) = make_bonuses([Part(name, **RAW | options)], policy, n_lanes=1, seed=0).values()
    lanes = Lanes(LaneSpec(policy.seat, 1), 1, quota=256)
    return IntrinsicReward(name, bonus, lanes, Engine(engine), seed=0)


def pay(intrinsic, before, action, after):
    count = len(action)
    rows = {"observation": before, ACTION: action.reshape(count, -1), NEXT + "observation": after}
    rows = {name: np.float32(column) for name, column in rows.items()}
    return intrinsic.pay(rows | {"lane": np.zeros(count, np.int32), FIRST: np.zeros(count, np.uint8)}, count, 1, 0.0)


def two_zones(name, rounds=20, **options):
    """The reward, and each round's mean bonus for an action whose outcome is noise and one that flips the sign."""
    intrinsic, rng = make_reward(name, spaces.Box(-1, 1, (1,)), spaces.Discrete(2), **options), np.random.default_rng(0)
    means = []
    for _ in range(rounds):
        before, action = rng.uniform(-1, 1, (512, 1)), rng.integers(2, size=512)
        bonus = pay(
            intrinsic, before, action, np.where(action[:, None] == NOISE, rng.uniform(-1, 1, (512, 1)), -before)
        )
        means.append([bonus[action == zone].mean() for zone in (NOISE, LEARNABLE)])
    return intrinsic, np.array(means)


def test_novelty_fades_to_the_error_that_cannot_be_learned():
    _, means = two_zones("novelty")
    # The best guess of a uniform draw misses by sqrt(3) / 2 standard deviations on average.
    assert means[-5:, NOISE].mean() == pytest.approx(math.sqrt(3) / 2, abs=0.06)
    assert means[-1, LEARNABLE] < 0.15 < means[0, LEARNABLE]


def test_intermediate_novelty_peaks_at_the_preferred_error():
    intrinsic, _ = two_zones("intermediate-novelty", rounds=1, preferred=0.5, tolerance=2)
    measured = intrinsic.bonus.inspect(np.zeros((9, 1)), np.ones(9, int), np.linspace(-1, 1, 9)[:, None])
    np.testing.assert_allclose(measured["bonus"], np.exp(-((measured["error"] - 0.5) ** 2) / 4), rtol=1e-5)


def test_noise_is_no_surprise_but_a_broken_rule_is():
    intrinsic, means = two_zones("surprise", rounds=40)
    assert means[-5:, NOISE].mean() == pytest.approx(1, abs=0.15)
    assert intrinsic.bonus.inspect([0.5], LEARNABLE, [0.5])["bonus"] > 8


def test_familiarity_is_the_inverse_error_and_stops_at_the_floor():
    _, means = two_zones("familiarity", floor=0.25)
    assert means[-1, LEARNABLE] == pytest.approx(4, abs=0.1)
    assert means[-1, NOISE] < 1.5


def test_progress_is_paid_only_where_the_error_falls():
    intrinsic, means = two_zones("progress", learning_rate=3e-4)
    noise, learnable = means[2:].mean(0)
    assert learnable > 0.01
    assert abs(noise) < learnable / 2
    assert intrinsic.metrics()["bonus/progress/regions"] > 2


def test_rnd_pays_for_what_it_has_not_seen():
    intrinsic, rng = make_reward("rnd", spaces.Discrete(6), spaces.Discrete(2)), np.random.default_rng(0)
    target = {name: value.clone() for name, value in intrinsic.bonus.target.state_dict().items()}
    pay(intrinsic, np.zeros(6000), np.zeros(6000), rng.integers(5, size=6000))
    *seen, unseen = intrinsic.bonus.inspect(np.zeros(6, int), np.zeros(6, int), np.arange(6))["bonus"]
    assert unseen > 20 * max(seen)
    assert all(torch.equal(value, target[name]) for name, value in intrinsic.bonus.target.state_dict().items())


@pytest.mark.parametrize("name", ["icm", "e3b"])
def test_an_inverse_models_features_keep_what_actions_change_and_drop_the_rest(name):
    intrinsic = make_reward(name, spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (1,)), passes=8, learning_rate=3e-3)
    rng = np.random.default_rng(0)
    before, action = rng.normal(size=(4000, 2)), rng.uniform(-1, 1, 4000)
    pay(intrinsic, before, action, np.stack([before[:, 0] + action, rng.normal(size=4000)], 1))
    with torch.no_grad():
        moved, flickered = (
            intrinsic.bonus.features({"observation": torch.stack([-x, x])}).diff(dim=0).norm() for x in torch.eye(2)
        )
    assert moved > 3 * flickered


def test_the_random_bonus_is_uniform_and_new_each_time():
    intrinsic, zeros = make_reward("random", spaces.Discrete(2), spaces.Discrete(2)), np.zeros(2000)
    first, second = pay(intrinsic, zeros, zeros, zeros), pay(intrinsic, zeros, zeros, zeros)
    assert np.quantile(first, [0, 0.25, 0.75, 1]) == pytest.approx([0, 0.25, 0.75, 1], abs=0.04)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1


def test_a_bonus_learns_as_often_from_single_rows_as_from_rollouts():
    rows = np.random.default_rng(0).integers(5, size=(3, 200))
    whole, single = (make_reward("rnd", spaces.Discrete(5), spaces.Discrete(5), buffer_size=48) for _ in range(2))
    pay(whole, *rows)
    for row in rows.T:
        pay(single, *row[:, None])
    states = [intrinsic.state_dict()["practice"] for intrinsic in (whole, single)]
    assert [state["steps"] for state in states] == [3, 3]
    for state in states:
        assert np.roll(state["buffer"]["observation"], -(200 % 48)).tolist() == rows[0, -48:].tolist()


class Clutter(gymnasium.Env):
    observation_space = spaces.Dict(
        {
            "camera": spaces.Box(0, 255, (28, 28, 1), np.uint8),
            "dial": spaces.Discrete(3, start=4),
            "secret": spaces.Box(0, 1, ()),
        }
    )
    action_space = spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(10, 30, (1,))])

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def test_every_bonus_takes_pictures_and_mixed_actions_and_sees_what_the_actor_sees():
    small = {"batch_size": 6, "net_arch": [8], "encoder": {"name": "cnn", "channels": [2], "features": 40}}
    motivation = [{"name": name, **({} if name in ("random", "counts") else small)} for name in BUILT_IN]
    with rollick.Trainer(Clutter, **TINY, encoder="flatten", critic_keys=["secret"], motivation=motivation) as trainer:
        metrics = trainer.train(12).metrics
        bonuses = trainer.roster.learning[0].rewarder.bonuses
    assert all(metrics[f"bonus/{name}/raw"] != 0 for name in BUILT_IN)
    assert bonuses["rnd"].senses.keys == ["observation.camera", "observation.dial"]


@pytest.mark.parametrize("distribution, seen", [("gaussian", -1), ("squashed", math.tanh(-1.5))])
def test_a_bonus_sees_its_keys_and_the_action_that_the_world_got(distribution, seen):
    policy = make_policy(Clutter.observation_space, Clutter.action_space, encoder="flatten", distribution=distribution)
    senses = make_bonuses([Part("rnd", keys=["dial"])], policy, 1, 0)["rnd"].senses
    dial = torch.tensor([5.0])
    step = senses({"observation.dial": dial, "next.observation.dial": dial + 1, ACTION: torch.tensor([[1, 2, -1.5]])})
    assert step.action[0].tolist() == pytest.approx([0, 1, 0, 0, 1, seen])
    assert {key: value.tolist() for key, value in step.next_observation.items()} == {"observation.dial": [[0, 0, 1]]}
