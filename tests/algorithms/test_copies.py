"""The docs tell people to copy an algorithm's file. These copies stand for theirs, and are never edited."""

from pathlib import Path

import pytest
from support.runs import assert_resumes_exactly

COPIES = Path(__file__).parents[1] / "stored" / "algorithms"
REPLAY = {"learning_starts": 50, "batch_size": 16, "buffer_size": 1000}


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        ("my_ppo.py:PPO", "rollick/CartPole-v1", {"n_steps": 16, "n_envs": 2}),
        ("my_ppo.py:PPO", "rollick/TicTacToe-v0", {"n_steps": 16, "n_envs": 2, "memory": "gru", "memory_size": 4}),
        ("my_td3.py:TD3", "rollick/Pendulum-v1", REPLAY),
        ("my_dqn.py:DQN", "rollick/CartPole-v1", REPLAY),
        ("my_dqn.py:Rainbow", "rollick/CartPole-v1", REPLAY),
    ],
)
def test_a_users_copy_of_an_algorithm_trains_on_the_tape_and_resumes(tmp_path, algo, env, settings):
    assert_resumes_exactly(tmp_path, env, f"{COPIES}/{algo}", steps=420, engine="tape", net_arch=[8], **settings)
