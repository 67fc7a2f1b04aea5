import gymnasium
import numpy as np
import pytest
from support.toy_envs import act, as_saved, play

from rollick.errors import UsageError
from rollick.spaces import TERMINATED

pytestmark = pytest.mark.heavy

TAXI = next(id for id in gymnasium.registry if id.startswith("Taxi"))


@pytest.mark.parametrize(
    ("env", "package", "settings", "ticks", "key", "shape"),
    [
        (TAXI, "gymnasium", {}, 450, "mask", (6,)),
        ("Blackjack-v1", "gymnasium", {}, 50, "observation.2", ()),
        ("LunarLander-v3", "Box2D", {}, 300, "observation", (8,)),
        ("BipedalWalker-v3", "Box2D", {"max_episode_steps": 40}, 100, "observation", (24,)),
        (
            "CarRacing-v3",
            "Box2D",
            {"resize": 32, "grayscale": True, "max_episode_steps": 7},
            9,
            "observation",
            (32, 32),
        ),
        ("Hopper-v5", "mujoco", {}, 100, "observation", (11,)),
        ("ALE/Breakout-v5", "ale_py", {}, 330, "observation", (4, 84, 84)),
        ("ALE/MsPacman-v5", "ale_py", {"max_episode_steps": 90}, 170, "observation", (4, 84, 84)),
        ("PongNoFrameskip-v4", "ale_py", {"grayscale": False, "frame_stack": 1}, 9, "observation", (84, 84, 3)),
        (
            "ALE/Pong-v5",
            "ale_py",
            {"atari_preprocessing": False, "max_episode_steps": 25},
            60,
            "observation",
            (210, 160, 3),
        ),
        (
            "VizdoomBasic-v1",
            "vizdoom",
            {"resize": [30, 40], "max_episode_steps": 20},
            30,
            "observation.screen",
            (30, 40, 3),
        ),
        ("MiniGrid-DoorKey-5x5-v0", "minigrid", {"max_episode_steps": 30}, 50, "observation.image", (7, 7, 3)),
        ("MinAtar/Breakout-v1", "minatar", {}, 100, "observation", (10, 10, 4)),
        ("popgym-RepeatPreviousEasy-v0", "popgym", {}, 70, "observation", ()),
    ],
)
def test_it_is_played_by_its_id_and_restored(make, monkeypatch, tmp_path, env, package, settings, ticks, key, shape):
    pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)  # ViZDoom writes its settings there
    worlds, restored = make(env, **settings), make(env, seed=5, reset=False, **settings)
    assert worlds.observation[0][key].shape[1:] == shape
    play(worlds, ticks)
    assert restored.load_state_dict(as_saved(worlds.state_dict())) == []
    assert play(worlds, min(ticks, 40), seed=1) == play(restored, min(ticks, 40), seed=1)
    worlds.close()
    restored.close()


@pytest.mark.parametrize(("evaluation", "lives"), [(False, 5), (True, 1)])
def test_a_lost_life_ends_an_episode_only_for_learning(make, evaluation, lives):
    pytest.importorskip("ale_py")
    worlds, endings = make("ALE/Breakout-v5", evaluation=evaluation), 0
    assert worlds.seats[0].stacks == {"observation": "repeat"}
    stack = worlds.observation[0]["observation"][0]
    while not worlds.over[0]:
        before = stack.copy()
        act(worlds, 1)
        if worlds.ending[0, 0]:
            assert worlds.ending[0, 0] == TERMINATED
            assert (stack == stack[-1]).all()
            endings += 1
        after = worlds.final_observation[0]["observation"][0] if worlds.ending[0, 0] else stack
        assert (after[:-1] == before[1:]).all()
    assert endings == lives


def test_atari_gives_the_frames_and_scores_of_gymnasiums_preprocessing(make, monkeypatch):
    pytest.importorskip("cv2")
    pytest.importorskip("ale_py")
    monkeypatch.setattr("rollick.envs.construction.atari._MOST_NO_OPS", 1)
    worlds, scores = make("AsterixNoFrameskip-v4"), []
    twin = gymnasium.wrappers.AtariPreprocessing(gymnasium.make("AsterixNoFrameskip-v4"), noop_max=1)
    twin.reset(seed=0)
    for action in np.random.default_rng(0).integers(9, size=150):
        act(worlds, action)
        frame, score, *_ = twin.step(action)
        assert np.abs(worlds.observation[0]["observation"][0, -1].astype(int) - frame).max() <= 1
        assert worlds.reward[0, 0] == score
        scores.append(score)
    assert max(scores) >= 50


def test_atari_is_not_preprocessed_twice(make):
    pytest.importorskip("cv2")
    pytest.importorskip("ale_py")
    with pytest.raises(UsageError, match="atari_preprocessing=false"):
        make("ALE/Pong-v5", wrappers=["gymnasium.wrappers:AtariPreprocessing"])


def test_ataris_own_frame_skip_is_not_silently_replaced(make):
    pytest.importorskip("ale_py")
    with pytest.raises(UsageError, match=r"env_kwargs\.frameskip.*frame_skip"):
        make("ALE/Pong-v5", env_kwargs={"frameskip": 2})
