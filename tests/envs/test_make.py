import functools
import importlib.util
import subprocess
import sys
import threading
from types import SimpleNamespace

import gymnasium
import pytest
from gymnasium.wrappers import TimeAwareObservation
from support.toy_envs import Counter, Dice, act, play

from rollick.envs import EnvSettings, env_name, make_worlds
from rollick.errors import EnvError, UsageError
from rollick.settings import untrusted
from rollick.spaces import TRUNCATED, Seat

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
    assert asked[-3:] == [4, 5, (0, "a default")]
    assert set(asked[:-3]) <= {4, 5}


def test_copies_that_were_made_are_closed_when_a_later_one_fails(make):
    made, closed = [], []

    class Licensed(Counter):
        def __init__(self, env_index):
            super().__init__()
            if env_index == 2:
                raise OSError("no licence left")
            made.append(self)

        def close(self):
            closed.append(self)

    with pytest.raises(EnvError, match=r"copy 2\) raised OSError: no licence left"):
        make(Licensed, n_envs=3)
    assert len(closed) >= 2
    assert sorted(map(id, closed)) == sorted(map(id, made))


def test_an_environment_is_closed_when_its_wrapper_fails(make):
    closed = []

    class Closing(Counter):
        def close(self):
            closed.append(True)

    with pytest.raises(EnvError, match="ZeroDivisionError"):
        make(Closing, wrappers=lambda _: 1 / 0)
    assert closed == [True]


def test_an_instance_is_never_played_by_two_worlds(make):
    env = Counter(length=9)
    training, evaluation = make(env, n_envs=2), make(lambda: env, evaluation=True)
    play(training, 2)
    play(evaluation, 5)
    assert training.observation[0]["observation"][:, 0].tolist() == [2, 2]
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
    assert len({row.tobytes() for row in worlds.observation[0]["observation"]}) == 2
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
    assert list(worlds.observation[0]) == ["observation.direction", "observation.image"]
    assert Seat.from_data(worlds.seats[0].to_data()).to_data() == worlds.seats[0].to_data()


@pytest.mark.heavy
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("rules", ["orchard.trees.rules", ".rules", "rules"])
def test_a_file_in_a_package_finds_its_neighbours(shop, make, rules, workers):
    folder = shop / "src" / "orchard" / "trees"
    folder.mkdir(parents=True)
    for package in (folder, folder.parent):
        (package / "__init__.py").touch()
    (folder / "rules.py").write_text("LENGTH = 1")
    (folder / "pear.py").write_text(f"from {rules} import LENGTH\nfrom shop import Shop\nmake = lambda: Shop(LENGTH)")
    try:
        worlds = make("src/orchard/trees/pear.py:make", workers=workers)
    finally:
        for name in [name for name in sys.modules if name.startswith("orchard") or name == "rules"]:
            del sys.modules[name]
    act(worlds, 0)
    assert worlds.over[0]


class Tap:
    """Of the old interface, with a number where that has a method."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, flow=1, leak=0, seed=0):
        self.reward, self.seed = flow - leak, seed

    def reset(self):
        return 0

    def step(self, action):
        return 0, self.reward, False, {}


def test_an_id_of_the_old_gym_keeps_its_arguments_and_its_limit(shop, make, monkeypatch):
    spec = SimpleNamespace(entry_point=Tap, kwargs={"flow": 5}, max_episode_steps=1)
    monkeypatch.setitem(sys.modules, "gym.envs.registration", SimpleNamespace(registry={"Tap-v0": spec}))
    worlds = make("shop:Tap-v0", env_kwargs={"leak": 2})
    act(worlds, 0)
    assert (worlds.reward[0, 0], worlds.ending[0, 0]) == (3, TRUNCATED)


def test_a_vector_of_stable_baselines_is_refused_by_name(make):
    class DummyVecEnv(Tap):
        def step_wait(self): ...

    with pytest.raises(UsageError, match=r"VecEnv.*set n_envs"):
        make(DummyVecEnv())


def test_an_environment_that_only_opens_a_window_cannot_be_drawn(make):
    class Windowed(Counter):
        def __init__(self, render_mode=None):
            assert render_mode in (None, "human")

    with pytest.raises(UsageError, match="Windowed cannot be drawn"):
        make(Windowed, render=True)


@pytest.mark.parametrize(("env", "skip"), [("Pendulum-v1", 1), ("Pendulum-v1", 2), (lambda: Counter(99), 1)])
def test_a_wrapper_that_tells_the_time_knows_of_max_episode_steps(make, env, skip):
    wrapper = {"name": TimeAwareObservation, "normalize_time": True}
    worlds, times = make(env, wrappers=wrapper, max_episode_steps=4, frame_skip=skip), []
    for _ in range(4):
        times.append(worlds.observation[0]["observation"][0, -1])
        act(worlds, 0)
    assert times == [0, 0.25, 0.5, 0.75]
    assert (worlds.final_observation[0]["observation"][0, -1], worlds.ending[0, 0]) == (1, TRUNCATED)
