import numpy as np
import pytest
from gymnasium import spaces
from support.models import VECTOR, make_policy, make_seat, pixels, samples


def test_observations_near_a_thousand_are_standardised_by_all_rows_so_far():
    rows = np.random.default_rng(0).normal(1000, [0.01, 1, 100, 0], (500, 4)).astype(np.float32)
    policy = make_policy(clip_observations=3)
    for part in np.split(rows, [1, 1, 8, 200]):
        policy.inputs.update({"observation": part})
    exact = rows.astype(np.float64)
    deviation = np.where(exact.std(0) > 0, exact.std(0), 1)
    np.testing.assert_allclose(policy.preprocess(rows), ((exact - exact.mean(0)) / deviation).clip(-3, 3), atol=0.01)


@pytest.mark.parametrize(("unit", "rest"), [(1, 0), (100, 50)])
def test_a_reading_that_mostly_rests_is_damped_in_any_units(unit, rest):
    rows = np.zeros((1000, 4))
    rows[:, 0] = np.random.default_rng(0).normal(size=1000)
    rows[1::100, 1] = rows[1::2, 2] = 1
    rows = (unit * rows + rest).astype(np.float32)
    plain, damped = make_policy(), make_policy(damp_spikes=True)
    for part in np.split(rows, [1, 8, 200]):
        plain.inputs.update({"observation": part})
        damped.inputs.update({"observation": part})
    np.testing.assert_allclose(damped.preprocess(rows)[:, 0], plain.preprocess(rows)[:, 0], rtol=0.002)
    # A leap is max(p, 0.3) / sqrt(1 - p), for a share p of the rows.
    leaps = np.ptp(np.asarray(damped.preprocess(rows))[:, 1:], axis=0)
    np.testing.assert_allclose(leaps, [0.3 / 0.99**0.5, 0.5 / 0.5**0.5, 0], rtol=1e-5)


def test_bits_and_categories_have_no_statistics():
    space = spaces.Tuple([spaces.MultiBinary(3), spaces.Box(0, 1, (2,), bool), spaces.Discrete(4)])
    assert not make_policy(space).inputs.adapts
    assert not make_policy(VECTOR, normalize_observations=False).inputs.adapts
    assert make_policy(VECTOR).inputs.adapts


def test_categories_are_one_hot_from_their_offsets():
    policy = make_policy(spaces.MultiDiscrete([2, 3], start=[-1, 10]))
    assert policy.preprocess([[-1, 12], [0, 10]]).tolist() == [[1, 0, 0, 0, 1], [0, 1, 1, 0, 0]]


def test_a_million_categories_are_told_apart_by_a_few_hundred_inputs():
    values = np.array([5, 6, 5 + 256, 5 + 256**2, 1_000_004])
    seen = make_policy(spaces.Discrete(1_000_000, start=5)).preprocess(values)
    digits = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [63, 66, 15]])
    assert seen.shape == (5, 256 + 256 + 16)
    assert np.nonzero(seen)[1].reshape(5, 3).tolist() == (digits + np.array([0, 256, 512])).tolist()


@pytest.mark.parametrize(
    ("axes", "planes", "arrange"),
    [
        ("HWC", 3, lambda planes: planes.transpose(1, 2, 0)),
        ("CHW", 3, lambda planes: planes),
        ("HW", 1, lambda planes: planes[0]),
        ("CHW", 4, lambda planes: planes),
        ("SHWC", 6, lambda planes: planes.reshape(2, 3, 40, 50).transpose(0, 2, 3, 1)),
        ("SCHW", 6, lambda planes: planes.reshape(2, 3, 40, 50)),
    ],
)
def test_one_picture_looks_the_same_in_every_layout(axes, planes, arrange):
    picture = samples(pixels(planes, 40, 50), 1)[0]
    policy = make_policy(pixels(*arrange(picture).shape), init="torch")
    np.testing.assert_allclose(policy.preprocess(arrange(picture)), picture / 255, rtol=1e-6)
    assert policy.describe()[-1] == f"observation is {axes}, read as values from 0 to 255: {planes}x40x50"


def test_the_layout_can_be_overridden():
    policy = make_policy(seat=make_seat(pixels(30, 30, 40), pictures={"observation": "CHW"}), init="torch")
    assert policy.inputs.shapes["observation"] == (30, 30, 40)


def test_a_small_grid_of_codes_is_not_a_photograph():
    grid = np.array([[1, 2, 3], [4, 1, 1], [2, 2, 4]], np.uint8)
    seen = make_policy(spaces.Box(1, 4, (3, 3), np.uint8)).preprocess(grid)
    np.testing.assert_array_equal(seen, [grid == code for code in (1, 2, 3, 4)])
    board = make_policy(spaces.MultiDiscrete(np.full((3, 3), 4), start=np.ones((3, 3))))
    np.testing.assert_array_equal(board.preprocess(grid), seen)


def test_a_small_grid_of_bytes_is_read_both_as_codes_and_as_brightness():
    grid = np.array([[0, 2, 10], [200, 1, 1], [2, 2, 4]], np.uint8)
    seen = make_policy(pixels(3, 3)).preprocess(grid)
    np.testing.assert_allclose(seen, [*(grid == code for code in range(12)), grid / 255], rtol=1e-6)
    np.testing.assert_allclose(make_policy(pixels(3, 3), picture_codes=0).preprocess(grid), [grid / 255], rtol=1e-6)


def test_a_table_of_measurements_is_standardised_and_gets_no_cnn():
    space = spaces.Box(-np.inf, np.inf, (20, 5))
    policy, rows = make_policy(space), 1000 + np.stack(samples(space, 50))
    policy.inputs.update({"observation": rows})
    assert policy.describe()[0] == "actor 100-64-64-2 tanh"
    np.testing.assert_allclose(policy.preprocess(rows)[:, 0], (rows - rows.mean(0)) / rows.std(0), atol=1e-3)
