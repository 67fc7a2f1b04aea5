import pickle
import random
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pytest

from rollick.errors import UsageError
from rollick.settings import (
    Count,
    Duration,
    Field,
    NonNegativeScheduled,
    Part,
    Settings,
    dump_yaml,
    parse_overrides,
    reference_table,
    supplied_in_python,
)
from rollick.settings.files import parse_config


class Net(Settings):
    width: int = Field(64, ge=1, description="Units in | a layer.")
    memory: Literal["off", "LSTM"] = "off"


class Toy(Settings):
    steps: Count = 1000
    time: Duration | None = None
    n_envs: int = 1
    gamma: float = 0.99
    learning_rate: NonNegativeScheduled = Field(3e-4)
    net_arch: list[int] = [64]
    shared: bool = False
    label: str = "toy"
    encoder: Part | None = None
    net: Net = Net()
    policies: dict[str, Net] = {}
    env_kwargs: dict[str, Any] = {}


def typed(*arguments):
    return Toy(**parse_overrides(arguments))


@pytest.mark.parametrize("text", ["100000", "100_000", "1e5", "100k", "0.1M", "100,000", "100000.0", "'1e5'"])
def test_a_whole_number_may_be_spelled_many_ways(text):
    toy = typed(f"steps={text}", f"n_envs={text}", f"net_arch=[{text if ',' not in text else repr(text)}]")
    assert repr([toy.steps, toy.n_envs, *toy.net_arch]) == "[100000, 100000, 100000]"


def test_choices_take_any_letter_case_and_words_that_yaml_reserves():
    assert [typed(f"net.memory={word}").net.memory for word in ("lstm", "OFF", "no")] == ["LSTM", "off", "off"]
    assert typed("encoder=none").encoder is None
    assert typed("label=none").label == "none"
    assert typed("env_kwargs.size=5k").env_kwargs == {"size": "5k"}


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("gama=1", "Unknown setting 'gama'. Did you mean 'gamma'?"),
        ("lr=1", "Unknown setting 'lr'. Did you mean 'learning_rate'?"),
        ("total-timesteps=1", "Unknown setting 'total-timesteps'. Did you mean 'steps'?"),
        ("policies.a.Width=1", "Unknown setting 'policies.a.Width'. Did you mean 'width'?"),
        ("net.width=0", "Setting 'net.width': Expected a value greater than or equal to 1, not 0."),
        ("net.memory=gru", "Setting 'net.memory': Expected 'off' or 'LSTM', not 'gru'."),
        ("net_arch=[1, x]", "Setting 'net_arch.1': Expected a whole number, not 'x'."),
        ("n_envs=1.5", "Setting 'n_envs': Expected a whole number, not 1.5."),
        ("n_envs=yes", "Setting 'n_envs': Expected a number, not True."),
        ("gamma=0,99", "Setting 'gamma': Expected a number, not '0,99'."),
        ("gamma=nan", "Setting 'gamma': Expected a number, not NaN."),
        ("label=2024", "Setting 'label': Expected text (put it in quotes), not 2024."),
        ("learning_rate=linear(1, -1)", "Setting 'learning_rate': Expected a value of at least 0, not -1."),
    ],
)
def test_a_bad_setting_gets_one_line(argument, message):
    with pytest.raises(UsageError) as raised:
        typed(argument)
    assert str(raised.value) == str(pickle.loads(pickle.dumps(raised.value))) == message


def test_saving_and_loading_five_times_changes_nothing():
    toy = original = typed(
        *["steps=2M", "time=1h30m", "learning_rate=piecewise(0: 1e-3, 50k: 1e-5)", "label='1e3'", "gamma=1e-7"],
        *["encoder={name: 'nets:Big', depth: 3}", "policies.on.memory=lstm", "env_kwargs.limits=[.inf, null]"],
    )
    for _ in range(5):
        toy = Toy(**parse_config(dump_yaml(toy).encode(), Path("config.yaml")))
    assert toy == original == pickle.loads(pickle.dumps(original)) != Toy()
    assert (toy.steps, toy.time, toy.label, toy.gamma) == (2_000_000, 5400, "1e3", 1e-7)


def test_python_objects_are_saved_as_markers():
    toy = Toy(n_envs=np.int64(2), learning_rate=lambda done: 1 - done, env_kwargs={"map": np.eye(2), "at": Path("a")})
    data = toy.to_data()
    assert (repr(data["n_envs"]), data["env_kwargs"]["at"]) == ("2", "a")
    assert supplied_in_python(data) == ["learning_rate", "env_kwargs.map"]
    with pytest.raises(UsageError, match="Pass learning_rate again from Python"):
        Toy(**data).learning_rate.at(0, 0)


def test_the_reference_comes_from_the_declarations():
    assert reference_table(Net).splitlines()[2:] == [
        r"| `width` | `64` | Units in \| a layer. |",
        "| `memory` | `off` | Choices: `off`, `LSTM`. |",
    ]


def test_any_override_is_accepted_or_refused_in_one_line():
    names = [*Toy.model_fields, "net.width", "encoder.name", "learning_rate.0", "policies.a", "env_kwargs.a", "", "a."]
    pieces = [*"[]{}(),:'\"=.-#&*!\\ \n", "1", "0", "e9", "k", "h", "inf", "null", "no", "name: ", "linear(", "é", "<<"]
    rng, accepted = random.Random(0), 0
    for _ in range(3000):
        arguments = [f"{rng.choice(names)}={''.join(rng.choices(pieces, k=rng.randint(1, 4)))}" for _ in range(2)]
        try:
            toy = typed(*arguments[: rng.randint(1, 2)])
        except UsageError as error:
            assert len(str(error).splitlines()) == 1
        else:
            assert Toy(**parse_config(dump_yaml(toy).encode(), Path("config.yaml"))) == toy
            accepted += 1
    assert accepted > 100
