import functools
import time

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv
from gymnasium.envs.registration import EnvSpec
from support.toy_envs import Counter, as_saved, play

from rollick.envs.workers import process, spreading

pytestmark = pytest.mark.heavy


@pytest.fixture(autouse=True)
def _anything_pays(monkeypatch):
    for name, value in {"_TO_START": 1e-9, "_LEAST_SHARE": 1e-9, "_LEAST_PART": 0, "_ROOM_PER_WORKER": 1}.items():
        monkeypatch.setattr(spreading, name, value)
    monkeypatch.setattr(spreading, "_TO_JUDGE", np.inf)


class Heavier(PendulumEnv):
    pass


def workers():
    return [each for each in psutil.Process().children() if "workers.child" in " ".join(each.cmdline())]


def spread(worlds, cores=3):
    """Offer cores, with some ticks between, until the answer is final. Returns what was played."""
    worlds.use_cores(cores)
    played = play(worlds, 30)
    worlds.use_cores(cores)
    while getattr(worlds, "_starting", None):
        time.sleep(0.02)
        worlds.use_cores(cores)
    return played


@pytest.mark.parametrize("env", ["CartPole-v1", "Hopper-v5", "BipedalWalker-v3", "ALE/Breakout-v5"])
def test_copies_move_to_workers_and_back_and_nothing_shows_it(make, monkeypatch, env):
    if env.startswith("Bipedal"):
        pytest.importorskip("Box2D")
    alone, moving = make(env, n_envs=3, workers=0), make(env, n_envs=3)
    assert spread(moving, 2) == play(alone, 30)
    assert len(workers()) == 1
    assert play(moving, 150) == play(alone, 150)
    np.testing.assert_equal(as_saved(moving.state_dict()), as_saved(alone.state_dict()))
    assert moving.take_numbers() == alone.take_numbers()
    monkeypatch.setattr(spreading, "_TO_JUDGE", 0)
    moving._timing.seconds += 1000  # as on a machine that has become busy
    moving.use_cores(1)
    assert not workers()
    assert play(moving, 50) == play(alone, 50)


def test_whoever_reaches_for_the_environments_finds_the_ones_that_play(make):
    alone, moving = make("CartPole-v1", n_envs=5, workers=0), make("CartPole-v1", n_envs=5)
    assert spread(moving) == play(alone, 30)
    assert len(workers()) == 2
    for worlds in (alone, moving):
        worlds.worlds[4].env.unwrapped.gravity = 1.0
        worlds.control("length", 2.0)
    assert spread(moving) == play(alone, 30)
    assert not workers()


def test_a_checkpoint_is_loaded_wherever_the_copies_are(make):
    worlds = make("CartPole-v1", n_envs=2)
    spread(worlds)
    saved, expected = as_saved(worlds.state_dict()), play(worlds, 40)
    assert worlds.load_state_dict(saved) == []
    assert play(worlds, 40) == expected


def test_a_run_goes_on_here_if_no_worker_can_start_or_plays_differently(make, monkeypatch):
    alone, moving = make("CartPole-v1", n_envs=2, workers=0), make("CartPole-v1", n_envs=2)
    for worlds in (alone, moving):
        worlds._adapters[1].env.unwrapped.gravity = 5.0  # which a worker knows nothing of
        worlds.reset()
    assert spread(moving) == play(alone, 30)
    monkeypatch.setattr(process, "_LAUNCH", "exit(1)")
    stranded = make("CartPole-v1", n_envs=2)
    spread(stranded)
    assert not workers()
    assert play(moving, 30) == play(alone, 30)
    assert len(play(stranded, 30)) == 30


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (Counter, {}),
        (lambda: gymnasium.make("CartPole-v1"), {}),
        ("CartPole-v1", {"wrappers": [functools.partial(gymnasium.wrappers.TransformReward, func=abs)]}),
        (gymnasium.make("CartPole-v1"), {}),
        ("CartPole-v1", {"workers": 0}),
        ("Pendulum-v1", {"env_kwargs": {"g": np.ones(())}}),
    ],
)
def test_what_holds_code_or_objects_of_the_users_stays_here(make, env, settings):
    spread(make(env, n_envs=2, **settings))
    assert not workers()


@pytest.mark.parametrize(
    ("entry_point", "moves"), [("gymnasium.envs.classic_control:PendulumEnv", True), (f"{__name__}:Heavier", False)]
)
def test_an_id_of_the_users_moves_only_if_it_names_a_librarys_class(make, monkeypatch, entry_point, moves):
    monkeypatch.setitem(gymnasium.registry, "Own-v0", EnvSpec("Own-v0", entry_point, 0, False, 40, kwargs={"g": 3.0}))
    alone, moving = make("Own-v0", n_envs=2, workers=0), make("Own-v0", n_envs=2)
    assert spread(moving) == play(alone, 30)
    assert len(workers()) == moves
    assert play(moving, 30) == play(alone, 30)


def test_an_environment_that_the_user_has_patched_stays_here(make, monkeypatch):
    calls, step = [], CartPoleEnv.step
    monkeypatch.setattr(CartPoleEnv, "step", functools.wraps(step)(lambda *given: calls.append(1) or step(*given)))
    worlds = make("CartPole-v1", n_envs=2)
    spread(worlds)
    play(worlds, 10)
    assert len(calls) == 2 * 40


def test_a_cheap_tick_is_not_worth_a_worker(make, monkeypatch):
    monkeypatch.setattr(spreading, "_LEAST_SHARE", 1000)
    spread(make("CartPole-v1", n_envs=2))
    assert not workers()
