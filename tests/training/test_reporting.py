"""Which policy is the best, when there is no evaluation to tell."""

import gymnasium
import numpy as np

import rollick

SETTINGS = {"n_steps": 5, "report_every": 5, "net_arch": [4], "n_epochs": 1, "engine": "eager"}


class Scripted(gymnasium.Env):
    """Episodes of one step, which pay the `returns` in order, times the `ease`."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    ease = 1.0

    def __init__(self, returns):
        self.returns, self.count = returns, 0

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        return np.zeros(1, np.float32), self.ease * self.returns[self.count - 1], True, False, {}


def trained(folder, returns, **settings):
    """The step of the best checkpoint, and the step at which training ended."""
    with rollick.Trainer(Scripted, env_kwargs={"returns": returns}, out=folder, **SETTINGS | settings) as trainer:
        trainer.train(len(returns), target_return=settings.get("target_return"))
    return max(int(path.name) for path in (folder / "checkpoints/best").iterdir()), trainer.steps


def test_one_lucky_episode_does_not_make_the_best(tmp_path):
    returns = np.linspace(0, 1, 250).tolist()
    returns[0] = 1000.0
    assert trained(tmp_path, returns)[0] == 250


def test_the_best_is_from_before_a_collapse(tmp_path):
    assert trained(tmp_path, [*np.linspace(0, 1, 40).tolist(), *[-1.0] * 40])[0] == 40


def test_an_easy_phase_neither_makes_the_best_nor_reaches_the_target(tmp_path):
    phases = [{"env": {"ease": 10.0}, "promote": 1}, {"env": {"ease": 1.0}}]
    curriculum = {"phases": phases, "episodes": 120}
    assert trained(tmp_path, np.linspace(1, 2, 250).tolist(), curriculum=curriculum, target_return=5) == (250, 250)
