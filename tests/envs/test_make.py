import functools
import importlib.util
import subprocess
import sys
import threading

import gymnasium
import pytest
from support.toy_envs import Counter, Dice, act, play

from rollick.envs import EnvSettings, env_name, make_worlds
from rollick.errors import EnvError, UsageError
from rollick.settings import untrusted
from rollick.spaces import Seat

MODULE = """
import pathlib, gymnasium
from support.toy_envs import Counter
pathlib.Path("imported").touch()
class Shop(Counter): pass
def factory(length): return Shop(length)
gymnasium.register("Shop-v0", Shop)
"""


@pytest.fixture
def shop(tmp_path, monkeypatch):
    (tmp_path / "shop.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("shop", None)
    gymnasium.registry.pop("Shop-v0", None)


@pytest.mark.parametrize("text", ["shop:Shop-v0", "shop:Shop", "shop:factory", "shop.py:Shop", "shop.py:Shop-v0"])
def test_own_code_is_named_in_any_way_but_needs_trust(shop, make, text):
    with untrusted("runs/theirs"):
        theirs = EnvSettings(env=text)
    with pytest.raises(UsageError, match="--trust"):
        make_worlds(theirs, 0)
    assert not (shop / "imported").exists()
    worlds = make(text, env_kwargs={"length": 1})
    act(worlds, 0)
    assert worlds.over[0]


def test_a_strangers_run_may_use_known_environments_but_no_code_or_files(shop):
    with untrusted("runs/theirs"):
        known = EnvSettings(env="CartPole-v1", wrappers=["gymnasium.wrappers:FlattenObservation"])
        wrapper = EnvSettings(env="CartPole-v1", wrappers=["shop:factory"])
        file = EnvSettings(env="Ant-v5", env_kwargs={"xml_file": "theirs.xml"})
    make_worlds(known, 0).close()
    for settings in (wrapper, file):
        with pytest.raises(UsageError, match="--trust"):
            make_worlds(settings, 0)
    assert not (shop / "imported").exists()


@pytest.mark.parametrize(
    ("env", "name", "saved"),
    [
        ("ALE/Pong-v5", "ALE/Pong-v5", "ALE/Pong-v5"),
        ("not_installed:Shop-v0", "Shop-v0", "not_installed:Shop-v0"),
        (Counter, "Counter", "support.toy_envs:Counter"),
        (Counter(), "Counter", "<supplied in Python: Counter>"),
        (functools.partial(Counter, 2), "Counter", "<supplied in Python: partial>"),
        (lambda: Counter(), "lambda", "<supplied in Python: lambda>"),
    ],
)
def test_an_environment_has_a_name_and_a_saved_form(env, name, saved):
    settings = EnvSettings(env=env, resize=8, allowed_actions=range(2), wrappers={"name": "a:B", "size": 1})
    assert (env_name(settings), settings.to_data()["env"]) == (name, saved)
    assert EnvSettings(**settings.to_data()) == settings


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("cartpol", {}, "Did you mean 'CartPole-v1'"),
        ("CartPole-v7", {}, "Did you mean 'CartPole-v1'"),
        ("rollick/Pendulum", {}, "Did you mean 'rollick/Pendulum-v1'"),
        ("connect_four_v3", {}, "Did you mean 'classic/connect_four-v3'"),
        ("nowhere:Shop-v0", {}, "no module 'nowhere'"),
        (None, {}, "No environment is named"),
        ("<supplied in Python: lambda>", {}, "Pass env again"),
        ("CartPole-v1", {"env_kwargs": {"gravty": 1}}, "unexpected keyword argument 'gravty'"),
        ("CartPole-v1", {"resize": 8}, "resize needs a picture"),
        ("CartPole-v1", {"n_envs": 0}, "n_envs"),
        (Counter(), {"env_kwargs": {"length": 1}}, "made already"),
        (dict, {}, "not an environment"),
    ],
)
def test_bad_input_gets_one_line(make, env, settings, message):
    with pytest.raises(UsageError, match=message) as caught:
        make(env, **settings)
    assert "\n" not in str(caught.value)


def test_a_missing_extra_names_its_install_line(make, monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    monkeypatch.setitem(sys.modules, "gymnasium.envs.box2d.lunar_lander", None)
    monkeypatch.delitem(gymnasium.registry, "ALE/Pong-v5", raising=False)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    for env, extra in (("envpool:Pong-v5", "envpool"), ("LunarLander-v3", "box2d"), ("ALE/Pong-v5", "atari")):
        with pytest.raises(UsageError, match=rf'pip install "\.\[{extra}\]"'):
            make(env)


def test_a_factory_may_ask_for_its_index(make):
    asked = []
    make(lambda env_index: asked.append(env_index) or Counter(), n_envs=9, count=2, first_index=4)
    make(lambda rank, index="a default": asked.append((rank, index)) or Counter())
    assert asked == [4, 5, (0, "a default")]


def test_copies_that_were_made_are_closed_when_a_later_one_fails(make):
    closed = []

    class Licensed(Counter):
        def __init__(self, env_index):
            super().__init__()
            if env_index == 2:
                raise OSError("no licence left")

        def close(self):
            closed.append(self)

    with pytest.raises(EnvError, match=r"copy 2\) raised OSError: no licence left"):
        make(Licensed, n_envs=3)
    assert len(closed) == 2


def test_an_environment_is_closed_when_its_wrapper_fails(make):
    env, closed = Counter(), []
    env.close = lambda: closed.append(True)
    with pytest.raises(EnvError, match="ZeroDivisionError"):
        make(lambda: env, wrappers=lambda _: 1 / 0)
    assert closed == [True]


def test_an_instance_is_never_played_by_two_worlds(make):
    env = Counter(length=9)
    training, evaluation = make(env, n_envs=2), make(lambda: env, evaluation=True)
    play(training, 2)
    play(evaluation, 5)
    assert training.seen[0]["observation"][:, 0].tolist() == [2, 2]
    assert env.steps == 2


def test_an_instance_that_cannot_be_copied_serves_one_world(make):
    env = Counter()
    env.lock = threading.Lock()
    make(env).close()
    with pytest.raises(UsageError, match="cannot be copied"):
        make(env, n_envs=2)


@pytest.mark.parametrize("env", [Dice, "CartPole-v1"])
def test_a_seed_fixes_the_episodes_and_each_world_has_its_own(make, env):
    worlds = make(env, seed=1, n_envs=2)
    assert len({row.tobytes() for row in worlds.seen[0]["observation"]}) == 2
    assert play(worlds, 40) != (expected := play(make(env, seed=2, n_envs=2), 40))
    worlds.reseed(2)
    worlds.reset()
    assert play(worlds, 40) == expected


def test_a_compiled_id_stays_compiled(make):
    assert make("rollick/CartPole-v1", n_envs=3).routine is not None


def test_gymnasium_is_played_without_loading_torch_or_numba():
    script = (
        "import sys; from rollick.envs import *; make_worlds(EnvSettings(env='CartPole-v1'), 0).reset(); "
        "assert not {'torch', 'numba', 'pettingzoo'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_constant_mission_is_left_out(make):
    pytest.importorskip("minigrid")
    worlds = make("MiniGrid-Empty-5x5-v0", frame_stack=2)
    assert list(worlds.seen[0]) == ["observation.direction", "observation.image"]
    assert Seat.from_data(worlds.seats[0].to_data()).to_data() == worlds.seats[0].to_data()
