import numpy as np
import pytest
from gymnasium import spaces

from rollick.errors import UsageError
from rollick.spaces import ActionLayout, Layout, Preprocessing, Reader, Seat
from rollick.spaces.pictures import find_pictures


def picture(*shape):
    return Layout(spaces.Box(0, 255, shape, np.uint8))


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((96, 96, 3), "HWC"),
        ((3, 96, 96), "CHW"),
        ((210, 160), "HW"),
        ((4, 84, 84), "CHW"),
        ((4, 84, 84, 3), "SHWC"),
        ((4, 3, 84, 84), "SCHW"),
        ((6, 7, 2), "HWC"),
        ((8, 8, 111), "HWC"),
        ((128,), None),
        ((2, 9), None),
    ],
)
def test_the_axes_of_a_picture_are_guessed(shape, axes):
    assert find_pictures(picture(*shape).leaves).get("observation") == axes


def test_resizing_and_grey_agree_with_opencv():
    cv2 = pytest.importorskip("cv2")
    frame = np.random.default_rng(0).integers(256, size=(210, 160, 3), dtype=np.uint8)
    steps = Preprocessing(picture(210, 160, 3), {"observation": "HWC"}, (10, 200, 0, 150), True, (84, 64))
    expected = cv2.resize(cv2.cvtColor(frame[10:200, :150], cv2.COLOR_RGB2GRAY), (64, 84), interpolation=cv2.INTER_AREA)
    assert np.abs(steps.frame("observation", frame).astype(int) - expected).max() <= 1


@pytest.mark.parametrize(("old", "new"), [((15, 8), (6, 6)), ((7, 5), (3, 4)), ((4, 6), (6, 9))])
def test_each_resized_pixel_is_the_mean_of_its_area(old, new):
    frames = np.random.default_rng(0).random((2, *old, 3), np.float32)
    steps = Preprocessing(Layout(spaces.Box(0, 1, (*old, 3))), {"observation": "HWC"}, resize=new)
    fine = frames.repeat(new[0], 1).repeat(new[1], 2).reshape(2, new[0], old[0], new[1], old[1], 3)
    np.testing.assert_allclose(steps.frame("observation", frames), fine.mean((2, 4)), rtol=1e-5)


def test_a_reader_stacks_frames_within_an_episode():
    steps = Preprocessing(Layout(spaces.Discrete(9)), {}, frame_stack=3)
    seat = Seat.from_data(Seat(steps.layout, ActionLayout(spaces.Discrete(2)), preprocessing=steps).to_data())
    reader = Reader(seat)
    assert [reader.read(value)["observation"].tolist() for value in (1, 2, 3)] == [[1, 1, 1], [1, 1, 2], [1, 2, 3]]
    reader.reset()
    assert reader.read(5)["observation"].tolist() == [5, 5, 5]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"grayscale": True}, [[0, 0], [76, 76]]),
        ({"grayscale": True, "frame_stack": 3}, [[[0, 0], [76, 76]]] * 3),
        ({"crop": (1, 2, 0, 2), "resize": (2, 2)}, [[[255, 255]] * 2, [[0, 0]] * 2, [[0, 0]] * 2]),
    ],
)
def test_a_raw_picture_is_not_taken_for_a_processed_one_whose_shape_it_ends_with(options, expected):
    steps = Preprocessing(picture(3, 2, 2), {"observation": "CHW"}, **options)
    red_below = np.zeros((3, 2, 2), np.uint8)
    red_below[0, 1] = 255
    reader = Reader(Seat(steps.layout, ActionLayout(spaces.Discrete(2)), preprocessing=steps))
    assert reader.read(red_below)["observation"].tolist() == expected


def test_a_crop_must_lie_inside_the_picture():
    with pytest.raises(UsageError, match="does not lie inside"):
        Preprocessing(picture(8, 8), {"observation": "HW"}, crop=(0, 9, 0, 8))
