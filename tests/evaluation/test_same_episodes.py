"""An evaluation seed means the same episodes, whoever plays them and by whichever command."""

import gymnasium
import numpy as np
import pytest
from support.runs import command
from support.tools import quick_run, read_csv

import rollick

pytestmark = pytest.mark.heavy

TINY = {"n_steps": 8, "net_arch": [4], "engine": "eager"}


class Lottery(gymnasium.Env):
    """The prize is drawn at the reset. Actions decide only how long it takes, and how many draws are wasted."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.prize, self.left = float(self.np_random.integers(10**6)), 4
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.np_random.random()
        self.left -= 1 + action
        return np.zeros(1, np.float32), self.prize * (self.left <= 0), bool(self.left <= 0), False, {}


def lotteries(copies):
    return lambda: gymnasium.vector.SyncVectorEnv([Lottery] * copies)


def test_runs_commands_and_players_get_the_same_prizes(tmp_path):
    found = []
    for seed, copies in ((1, 1), (2, 3)):
        with rollick.Trainer(Lottery, seed=seed, n_envs=copies, out=tmp_path / str(seed), **TINY) as trainer:
            trainer.train(24)
            found += [trainer.evaluate(5).returns, trainer.evaluate(5).returns]
        found.append(rollick.evaluate(trainer.path, Lottery, 5, deterministic=False).returns)
        found.append(rollick.evaluate(trainer.policy, Lottery, 5, workers=seed - 1).returns)
    assert all(each.tolist() == found[0].tolist() for each in found)
    assert len(set(found[0])) == 5
    assert rollick.record(Lottery, "random", 5, out=tmp_path / "data").mean_returns == {"random": found[0].mean()}
    assert not set(rollick.evaluate(trainer.policy, Lottery, 5, seed=1).returns) & set(found[0])


def test_a_vector_environment_plays_the_same_episodes_at_any_size_and_with_any_actions():
    with rollick.Trainer(Lottery, **TINY) as trainer:
        one = rollick.evaluate(trainer.policy, lotteries(1), 5)
        four = rollick.evaluate(trainer.policy, lotteries(4), 5, deterministic=False)
    assert one.returns.tolist() == four.returns.tolist()
    assert len(set(one.returns)) == 5


@pytest.mark.parametrize("env", ["rollick/CartPole-v1", "CartPole-v1"])
def test_an_episode_begins_alike_however_the_ones_before_were_played(tmp_path, env):
    run, starts = quick_run(tmp_path / "run", env), []
    for options in ((), ("--sample",), ("--max-steps", 2)):
        assert command("evaluate", run, "--episodes", 4, "--trace", tmp_path / "trace.csv", *options)[0] == 0
        starts.append([row["observation[0]"] for row in read_csv(tmp_path / "trace.csv") if row["step"] == "0"])
    assert starts[0] == starts[1] == starts[2]
    assert len(set(starts[0])) == 4


def test_each_opponent_is_met_equally_often_from_each_side():
    rivals = {"eval_opponents": ["random", "minimax:1", "minimax:2"]}
    with rollick.Trainer("rollick/TicTacToe-v0", self_play=rivals, eval_episodes=10, engine="eager") as trainer:
        results = trainer.evaluate().results
    assert [len(each["return"]) for each in results.values()] == [12, 4, 4, 4]
