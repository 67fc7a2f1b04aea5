import math
import random

import pytest

from rollick.errors import UsageError
from rollick.settings import Schedule, exponential, linear, piecewise


@pytest.mark.parametrize(
    ("written", "values", "needs_horizon"),
    [
        ("1e-3", [0.001] * 4, False),
        ("linear(8, 0)", [8, 6, 4, 0], True),
        ("lin_8", [8, 6, 4, 0], True),
        ("LINEAR(8, 0, over=0.5)", [8, 4, 0, 0], True),
        ("linear(start=0, end=8, over=2k)", [0, 1, 2, 4], False),
        ({"name": "linear", "start": 8, "end": 0}, [8, 6, 4, 0], True),
        ("exponential(16, 1)", [16, 8, 4, 1], True),
        ("piecewise(0: 0, 0.25: 3, 1: 0)", [0, 3, 2, 0], True),
        ({"250": 1, "750": 3}, [1, 1, 2, 3], False),
        ([[0, 0], [500, 2]], [0, 1, 2, 2], False),
        (lambda progress: progress**2, [0, 0.0625, 0.25, 1], True),
        ("math:sqrt", [0, 0.5, 0.5**0.5, 1], True),
    ],
)
def test_values_along_a_run_of_1000_steps(written, values, needs_horizon):
    schedule = Schedule.of(written)
    assert [schedule.at(steps, steps / 1000) for steps in (0, 250, 500, 1000)] == pytest.approx(values)
    assert schedule.needs_horizon == needs_horizon


def test_python_and_text_make_the_same_schedule():
    assert linear(1, 0, over="50k") == Schedule.of("linear(1.0, 0, over=5e4)") != exponential(1, 0.1)
    assert piecewise({0: 1, 1: 0}).to_data() == "piecewise(0: 1, 1: 0)"


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("linaer(1, 0)", "Did you mean 'linear'"),
        ("linear(1)", "takes start, end and optionally over"),
        ("linear(1, 0, over=0)", "must be above 0"),
        ("linear(1, 0, over=1, over=2)", "given twice"),
        ("linear(1, inf)", "Expected a finite number"),
        ("exponential(1, 0)", "To reach 0, use linear"),
        ("piecewise(1: 0, 0: 1)", "must rise"),
        ("piecewise(0.5: 1, 5k: 0)", "all shares .* or all steps"),
        ("piecewise(1, 2)", "position: value pairs"),
        ("1 + 1", "Expected a number or a schedule"),
        (True, "Expected a number or a schedule"),
    ],
)
def test_a_bad_schedule_is_refused(written, message):
    with pytest.raises(UsageError, match=message):
        Schedule.of(written)


def test_a_function_is_held_to_the_range_of_its_setting():
    with pytest.raises(UsageError, match=r"epsilon failed at progress 0\.51: Expected a value from 0 to 1"):
        Schedule.of(lambda progress: 2 * progress, "epsilon").within(0, 1)
    with pytest.raises(UsageError, match="Expected a finite number"):
        Schedule.of(lambda progress: math.nan).at(0, 0)


def test_any_text_is_refused_or_stays_between_its_ends_and_reads_back():
    rng, accepted = random.Random(0), 0
    numbers = ["0", "1", "0.1", "0.3", "-2", "5k", "1e308", "-1e308", "5e-324", "1e999", "nan", "", "("]
    for _ in range(4000):
        a, b, c, d = rng.choices(numbers, k=4)
        name = rng.choice(["linear", "exponential", "piecewise"])
        text = f"{name}({rng.choice([f'{a}, {b}', f'{a}, {b}, over={c}', f'{a}: {b}, {c}: {d}'])})"
        if rng.random() < 0.3:
            cut = rng.randrange(len(text))
            text = text[:cut] + rng.choice("(){},:= \n") + text[cut + 1 :]
        try:
            schedule = Schedule.of(text)
        except UsageError:
            continue
        accepted += 1
        (low, high), again = schedule.bounds, Schedule.of(schedule.to_data())
        for progress in (0, rng.random(), 1, 1.5):
            steps = int(progress * 5000)
            assert low <= schedule.at(steps, progress) == again.at(steps, progress) <= high
    assert accepted > 200


def test_a_function_of_the_progress_that_remains_is_given_that():
    assert Schedule.of(lambda progress_remaining: 8 * progress_remaining).at(0, 0.25) == 6
    assert Schedule.of(lambda progress: 8 * progress).at(0, 0.25) == 2
