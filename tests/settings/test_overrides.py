import pytest

from rollick.errors import UsageError
from rollick.settings import merge, parse_overrides


def test_dots_nest_and_values_are_read_as_in_a_file():
    arguments = ["a.b=1e-4", "a.c = (64, 64)", "d={e: [no]}", "seats=*_0", "out=runs/a: #1=é", "text='7'", "empty=''"]
    assert parse_overrides(arguments) == {
        "a": {"b": 0.0001, "c": [64, 64]},
        "d": {"e": [False]},
        "seats": "*_0",
        "out": "runs/a: #1=é",
        "text": "7",
        "empty": "",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gamma"], "Expected name=value"),
        (["gamma="], "Expected name=value"),
        (["a..b=1"], "Expected name=value"),
        (["a." * 5000 + "a=1"], "Expected name=value"),
        (["a=1", "a=2"], "'a' is given twice"),
        (["a.b=1", "a=2"], "'a' is given twice"),
        (["a=1", "a.b=2"], "'a.b' cannot be set"),
        (["a=[64,"], "Cannot read the value of 'a'"),
    ],
)
def test_a_malformed_override_is_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        parse_overrides(arguments)


def test_later_layers_win_key_by_key_and_no_layer_changes():
    preset = {"net": {"arch": [64, 64], "shared": True}, "seed": 1}
    merged = merge(preset, {"net": {"arch": [8]}}, {"seed": None})
    assert merged == {"net": {"arch": [8], "shared": True}, "seed": None}
    merge(preset)["net"].clear()
    assert preset == {"net": {"arch": [64, 64], "shared": True}, "seed": 1}


def test_the_points_of_two_schedules_are_not_mixed():
    assert merge({"rate": {0: 1, 0.5: 9, 1: 0}}, {"rate": {0: 2, 1: 1}}) == {"rate": {0: 2, 1: 1}}
