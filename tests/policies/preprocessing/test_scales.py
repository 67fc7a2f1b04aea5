"""Observations that rounding to float32, or a picture's scale, would blur."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rollick
from rollick.policies import ActorCritic
from rollick.policies.settings import ActorCriticSettings
from rollick.spaces import ActionLayout, Layout, Seat


def policy_for(space, rows=None, **settings):
    seat = Seat(Layout(space), ActionLayout(spaces.Box(-1, 1, (1,))))
    policy = ActorCritic(seat, ActorCriticSettings(**settings), 0)
    if rows is not None:
        policy.inputs.update(seat.observation.pack(rows))
    return policy


@pytest.mark.parametrize(("dtype", "start"), [(np.float64, 1.7e9), (np.int64, 1_700_000_000_000), (np.int32, 2**30)])
def test_neighbouring_large_numbers_are_told_apart_also_after_loading(dtype, start):
    space, rows = spaces.Box(0, 1.5 * start, (1,), dtype), np.array([[start + 1], [start + 3]], dtype)
    policy, loaded = policy_for(space, rows), policy_for(space)
    loaded.load_state_dict(policy.state_dict())
    assert policy.preprocess(rows).tolist() == loaded.preprocess(rows).tolist() == [[-1], [1]]
    assert [loaded.act(row).item() for row in rows] == pytest.approx(policy.act(rows).ravel(), abs=1e-7)
    assert policy.act(rows[0]) != policy.act(rows[1])


def test_weights_learned_in_one_precision_serve_in_the_other():
    rows = np.array([[1e6], [1e6 + 2]])
    for first, second in ((np.float32, np.float64), (np.float64, np.float32)):
        policy = policy_for(spaces.Box(0, np.inf, (1,), second))
        policy.load_state_dict(policy_for(spaces.Box(0, np.inf, (1,), first), rows).state_dict())
        assert policy.preprocess(rows).tolist() == [[-1], [1]]


class Clock(gymnasium.Env):
    observation_space = spaces.Box(0, np.inf, (1,), np.float64)
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[::4]

    def step(self, action):
        return 1.7e9 + self.np_random.uniform(0, 60, 1), 0.0, False, False, {}


@pytest.mark.heavy
@pytest.mark.parametrize("algo", [rollick.PPO(n_steps=64), rollick.SAC(learning_starts=64, net_arch=[8])])
def test_doubles_reach_training_unrounded_and_an_export_agrees(algo, tmp_path):
    pytest.importorskip("onnxruntime")
    with rollick.Trainer(Clock, algo, frame_stack=2, max_episode_steps=9, engine="tape") as trainer:
        trainer.train(steps=128)
    # Uniform over a minute has a deviation of 17.3 s.
    early, late = (trainer.policy.preprocess(np.full((2, 1), 1.7e9 + second)) for second in (10, 27.3))
    assert late - early == pytest.approx(np.ones((2, 1)), abs=0.2)
    rollick.export(trainer.policy, tmp_path / "clock.onnx")


def test_each_cell_of_a_table_of_small_numbers_is_stretched_alone():
    rows = np.full((2, 6, 6), 0.03, np.float32)
    rows[1, 0, :2] = 0.031, 1
    seen = policy_for(spaces.Box(0, 1, (6, 6)), rows).preprocess(rows)[:, 0, 0, :3]
    assert seen == pytest.approx(np.array([[-1, 0.03, 0.03], [1, 1, 0.03]]), abs=1e-4)


@pytest.mark.parametrize(("largest", "scale"), [(3, 3), (200, 255)])
def test_large_planes_of_small_codes_are_stretched_but_a_photograph_is_not(largest, scale):
    rows = np.random.default_rng(0).integers(0, largest + 1, (2, 3, 40, 40), np.uint8)
    assert policy_for(spaces.Box(0, 255, (3, 40, 40), np.uint8), rows).preprocess(rows) == pytest.approx(rows / scale)


@pytest.mark.parametrize(("wall", "seen"), [(255, [-1, 1]), (128, [1 / 255, 2 / 255])])
def test_a_large_map_is_told_from_a_grey_picture_by_its_lack_of_shades(wall, seen):
    rows = np.zeros((2, 40, 40), np.uint8)
    rows[:, 0], rows[:, 5, 5] = wall, (1, 2)
    assert policy_for(spaces.Box(0, 255, (40, 40), np.uint8), rows).preprocess(rows)[:, 0, 5, 5] == pytest.approx(seen)


def test_a_picture_far_outside_its_bounds_is_scaled_from_what_it_holds():
    rows = np.stack([np.zeros((40, 40)), np.full((40, 40), 255)])
    assert np.unique(policy_for(spaces.Box(0, 1, (40, 40)), rows).preprocess(rows)) == pytest.approx([-1, 1])


@pytest.mark.parametrize("take", ["load_state_dict", "take_weights"])
def test_weights_that_come_without_a_range_keep_to_the_bounds(take):
    space, rows = spaces.Box(0, 1, (6, 6)), np.stack([np.full((6, 6), 0.03), np.full((6, 6), 0.04)])
    policy = policy_for(space)
    getattr(policy, take)(policy_for(space, normalize_observations=False).state_dict())
    policy.inputs.update({"observation": rows})
    assert policy.preprocess(rows)[:, 0] == pytest.approx(rows)


def test_one_wide_column_does_not_make_a_large_table_a_picture():
    rows = np.full((2, 30, 30), 0.03, np.float32)
    rows[:, :, 0], rows[1, 0, 1] = [[0.11], [0.87]], 0.031
    assert policy_for(spaces.Box(0, 1, (30, 30)), rows).preprocess(rows)[:, 0, 0, 1] == pytest.approx([-1, 1], abs=1e-3)


def test_nanofarads_are_standardised_like_any_other_unit():
    rows = np.float32([[1e-9], [3e-9]])
    assert policy_for(spaces.Box(0, 1, (1,)), rows).preprocess(rows).ravel() == pytest.approx([-1, 1])
