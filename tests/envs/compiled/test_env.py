import copy
import os
import pickle
import subprocess
import sys
from random import random
from types import ModuleType

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.test import api_test
from support.toy_envs import play

from rollick.envs.compiled import IDS, CompiledEnv, CompiledWorlds, as_python, definition, register
from rollick.errors import EnvError, UsageError
from rollick.spaces import TERMINATED

pytestmark = pytest.mark.heavy

register()


def do_nothing(world):
    pass


def solo(step, **changes):
    arguments = {"observation_space": spaces.Box(0, 9, (1,)), "action_space": spaces.Discrete(2), "reset": do_nothing}
    return CompiledEnv(step=step, **arguments | changes)


def first_step(env, action=0):
    env = as_python(env)
    env.reset()
    return env.step(action)


def test_an_edit_to_a_constant_that_a_helper_uses_is_compiled():
    def edited(prize):
        helpers = ModuleType("helpers")
        exec(f"PRIZE = {prize}\ndef prize(): return PRIZE", vars(helpers))
        return solo(lambda world, action: (helpers.prize(), True))

    assert [first_step(edited(prize))[1] for prize in (1.0, 2.0, 1.0)] == [1, 2, 1]


def test_a_cached_world_opens_without_the_module_that_first_compiled_it(tmp_path):
    (tmp_path / "first.py").write_text("""
from gymnasium import spaces
from rollick.envs.compiled import CompiledEnv, as_python
def reset(world): pass
def step(world, action): return float(len(world.observation.copy())), True
sizes = {"observation_space": spaces.Box(0, 9, (7,)), "action_space": spaces.Discrete(2)}
env = as_python(CompiledEnv(**sizes, reset=reset, step=step))
env.reset()
print(env.step(0)[1])
""")

    def output(code):
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=variables, text=True)

    assert output("import first") == "7.0\n"
    (tmp_path / "first.py").rename(tmp_path / "second.py")
    assert output("import second") == "7.0\n"


def test_nested_spaces_arrive_as_fields_and_as_a_flat_command():
    def step(world, action):
        world.arm_0[1], world.arm_1, world.action_mask[0] = action[2], action[0], 0
        return 0.0, False

    observation_space = spaces.Dict(
        arm=spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(3, start=4)]), action_mask=spaces.MultiBinary(3)
    )
    action_space = spaces.Tuple([spaces.Discrete(3, start=4), spaces.Box(-1, 1, (2,))])
    observation = first_step(solo(step, observation_space=observation_space, action_space=action_space), (6, [0, 0.5]))[
        0
    ]
    assert observation in observation_space
    assert (list(observation["arm"][0]), observation["arm"][1]) == ([0, 0.5], 6)
    assert list(observation["action_mask"]) == [0, 1, 1]


def pass_or_leave(world, action):
    """Action 0 passes the turn on, 1 leaves the game first, and 2 leaves it and forgets to pass."""
    world.reward[world.turn] = 1.0
    world.alive[world.turn] = action == 0
    for _ in range(3 if action < 2 else 0):
        world.turn = (world.turn + 1) % 3
        if world.alive[world.turn]:
            break
    return False


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_seats_may_leave_a_turn_based_game_one_by_one():
    game = solo(pass_or_leave, seats=["seat_0", "seat_1", "seat_2"], turn_based=True)
    api_test(as_python(game), num_cycles=20)
    worlds = CompiledWorlds(game, "game", 1, seed=0)
    worlds.reset()
    for seat, action in [(0, 0), (1, 1), (2, 0), (0, 1), (2, 0), (2, 1)]:
        assert not worlds.over[0]
        assert list(worlds.acting[0]) == list(np.arange(3) == seat)
        worlds.commands[seat][0] = action
        worlds.step()
        assert list(worlds.ending[0]) == list(action * TERMINATED * worlds.reward[0])
    assert worlds.over[0]
    worlds.commands[0][0] = 2
    worlds.step()
    with pytest.raises(EnvError):
        worlds.step()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda world, action: (world.elapsd, False), "Did you mean 'elapsed'"),
        (lambda world, action: (world.elapsed + "1", False), r"(?s)Numba cannot compile.*test_env\.py"),
        (lambda world, action: 1.0, "returning `reward, terminated`"),
    ],
)
def test_code_that_cannot_be_compiled_is_explained(step, message):
    with pytest.raises(UsageError, match=message):
        as_python(solo(step))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variables": {"reward": float}}, "already have a field called 'reward'"),
        ({"variables": {"name": str}}, "Give a type or a type and shape"),
        ({"turn_based": True}, "has no seats"),
        ({"seats": ["twin", "twin"]}, "different names"),
        ({"action_names": ["only"]}, "one different name"),
    ],
)
def test_a_bad_definition_is_refused(changes, message):
    with pytest.raises(UsageError, match=message):
        solo(do_nothing, **changes)


@pytest.mark.parametrize(
    ("name", "env_kwargs", "message"),
    [
        ("Maze-v1", {}, "Did you mean 'rollick/Maze-v0'"),
        ("Maze-v0", {"dificulty": 1}, "Did you mean 'difficulty'"),
        ("Maze-v0", {"difficulty": 1.5}, "difficulty must be from 0 to 1"),
        ("Maze-v0", {"difficulty": "hard"}, "difficulty must be a finite number"),
        ("Maze-v0", {"family": "room"}, "Did you mean 'rooms'"),
        ("Maze-v0", {"levels": 0}, "levels must be from 1"),
        ("Maze-v0", {"size": 7.5}, "size must be a whole number"),
        ("ConnectFour-v0", {"colums": 9}, "Did you mean 'columns'"),
        ("ConnectFour-v0", {"connect": 8}, "connect must be from 2 to 7"),
        ("LightCycles-v0", {"players": 5}, "players must be from 2 to 4"),
        ("CartPole-v1", {"max_episode_steps": 0}, "positive whole number"),
    ],
)
def test_bad_env_kwargs_are_named(name, env_kwargs, message):
    with pytest.raises(UsageError, match=message):
        definition(f"rollick/{name}", **env_kwargs)


def test_misuse_of_the_gymnasium_interface_is_refused():
    env = as_python(definition("rollick/CartPole-v1"))
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset()
    with pytest.raises(UsageError, match="not in the action space"):
        env.step(2)
    with pytest.raises(UsageError, match="render mode"):
        as_python(definition("rollick/CartPole-v1"), "ansi")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_of_a_gymnasium_environment_goes_on_alone(duplicate):
    env = gymnasium.make("rollick/Maze-v0")
    env.reset(seed=0)
    twin = duplicate(env)
    expected = [env.step(side)[0] for side in range(4)]
    np.testing.assert_array_equal([twin.step(side)[0] for side in range(4)], expected)


@pytest.mark.parametrize("id", IDS)
def test_every_world_is_drawn_at_one_even_size_and_moves(id):
    worlds = CompiledWorlds(definition(id), id, 1, seed=0)
    worlds.reset()
    before = worlds.render()
    play(worlds, 3)
    after = worlds.render()
    assert (after.dtype, after.shape) == (np.uint8, before.shape)
    assert (after.shape[0] % 2, after.shape[1] % 2, after.shape[2]) == (0, 0, 3)
    assert (before != after).any()


@pytest.mark.parametrize(
    "step", [lambda world, action: (np.random.random(), False), lambda world, action: (random(), False)]
)
def test_draws_from_numbas_own_generators_follow_the_seed(step):
    def rewards(seed):
        env = as_python(solo(step))
        env.reset(seed=seed)
        return [env.step(0)[1] for _ in range(3)]

    assert rewards(1) == rewards(1) != rewards(2)
    assert len(set(rewards(1))) == 3
