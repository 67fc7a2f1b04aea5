"""Every algorithm with every kind of space, masks and memory: each learns a known answer, or is refused by name."""

import functools
import itertools
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.random_spaces import assert_same, random_space

import rollick

pytestmark = pytest.mark.heavy

ON_POLICY = {"n_envs": 16, "n_steps": 8, "gamma": 0.9}
OFF_POLICY = {
    "n_envs": 8,
    "train_freq": 8,
    "batch_size": 32,
    "buffer_size": 10_000,
    "learning_starts": 200,
    "gamma": 0.9,
}
SETTINGS = {
    "ppo": ON_POLICY | {"learning_rate": 5e-3, "n_epochs": 4, "ent_coef": 0.01},
    "a2c": ON_POLICY | {"learning_rate": 5e-3, "optimizer": "adam", "n_steps": 2, "ent_coef": 0.01},
    "trpo": ON_POLICY | {"learning_rate": 5e-3, "target_kl": 0.03},
    "dqn": OFF_POLICY | {"learning_rate": 5e-3, "target_update_interval": 100, "exploration_final_eps": 0.3},
    "ddpg": OFF_POLICY | {"tau": 0.05, "learning_starts": 1000},
    "td3": OFF_POLICY | {"tau": 0.05, "learning_starts": 1000},
    "sac": OFF_POLICY | {"learning_rate": 5e-3, "tau": 0.05, "ent_coef": 0.05},
}

# A space, and how it shows a cue from 0 to 2, or 3 for none.
OBSERVATIONS = {
    "vector": (spaces.Box(-np.inf, np.inf, (4,), np.float64), lambda cue: np.eye(4)[cue] * 20 + 500),
    "category": (spaces.Discrete(4, start=-2), lambda cue: cue - 2),
    "nested": (
        spaces.Dict(bits=spaces.MultiBinary(2), rest=spaces.Tuple([spaces.MultiDiscrete([2, 2])])),
        lambda cue: {"bits": np.array([cue % 2, 1], np.int8), "rest": (np.array([cue // 2, 0]),)},
    ),
    "picture": (
        spaces.Box(0, 255, (4, 4, 1), np.uint8),
        lambda cue: np.tile(np.eye(4, dtype=np.uint8)[cue] * 255, (4, 1))[..., None],
    ),
}
# A space, the category in an action, and its distance from the right answer.
DIAL = spaces.Box(10, 50, (1,))
ACTIONS = {
    "Discrete": (spaces.Discrete(3, start=5), lambda a: a - 5, lambda a, cue: float(a - 5 != cue)),
    "MultiDiscrete": (spaces.MultiDiscrete([3, 2]), lambda a: a[0], lambda a, cue: np.mean(a != [cue, cue % 2])),
    "Box": (DIAL, None, lambda a, cue: abs(a[0] - 20 - 10 * cue) / 20),
    "Mixed": (
        spaces.Dict(dial=DIAL, pick=spaces.Discrete(3)),
        lambda a: a["pick"],
        lambda a, cue: (a["pick"] != cue) / 2 + abs(a["dial"][0] - 20 - 10 * cue) / 40,
    ),
}


class Answer(gymnasium.Env):
    """Costs the distance of the answer from a cue. Not knowing the cue costs at least 1/3 on average.

    With `delayed`, the answer is due one step after the cue has gone. A mask forbids one of the wrong categories.
    """

    def __init__(self, observation, action, masked, delayed):
        self.observation_space, self.show = OBSERVATIONS[observation]
        self.action_space, self.category, self.distance = ACTIONS[action]
        self.masked, self.delayed = masked, delayed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.waiting = int(self.np_random.integers(3)), self.delayed
        return self.show(self.cue), self._info()

    def step(self, action):
        assert not self.masked or self.category(action) != self.forbidden
        waiting, self.waiting = self.waiting, False
        return self.show(3), 0.0 if waiting else -self.distance(action, self.cue), not waiting, False, self._info()

    def _info(self):
        self.forbidden = (self.cue + self.np_random.integers(1, 3)) % 3
        size = 5 if isinstance(self.action_space, spaces.MultiDiscrete) else 3
        return {"action_mask": np.arange(size) != self.forbidden} if self.masked else {}


@functools.cache
def documented():
    """The table of what combines, as the set of features of each algorithm."""
    text = (Path(__file__).parents[1] / "docs" / "training.md").read_text()
    lines = text.split("## What combines")[1].split("\n## ")[0].splitlines()
    head, _, *rows = (
        [cell.strip(" `") for cell in line.strip("|").split("|")] for line in lines if line.startswith("|")
    )
    return {row[0]: {name for name, cell in zip(head, row, strict=True) if cell == "yes"} for row in rows}


def is_supported(algo, action, masked, memory):
    return {action, *["Masks"] * masked, *["Memory"] * memory} <= documented()[algo]


def cells():
    """All combinations. Each algorithm always runs a third of its own, with observations in turn; the rest are slow."""
    features = [each for each in itertools.product(ACTIONS, (False, True), (False, True)) if each[:2] != ("Box", True)]
    for offset, algo in enumerate(SETTINGS):
        for index, (action, masked, memory) in enumerate(features):
            turn = list(OBSERVATIONS)[(index // 3 + offset) % 3]
            always = (index + offset) % 3 == 0 or not is_supported(algo, action, masked, memory)
            for observation in OBSERVATIONS:
                name = "-".join([algo, observation, action, *["mask"] * masked, *["memory"] * memory])
                marks = [] if always and observation == turn else [pytest.mark.slow]
                yield pytest.param(algo, observation, action, masked, memory, id=name, marks=marks)


@pytest.mark.parametrize(("algo", "observation", "action", "masked", "memory"), list(cells()))
def test_a_combination_learns_or_is_refused_as_documented(algo, observation, action, masked, memory):
    options = {"observation": observation, "action": action, "masked": masked, "delayed": memory}
    settings = SETTINGS[algo] | {"env_kwargs": options, "net_arch": [32], "engine": "tape", "report_every": 1000}
    if memory:
        settings |= {"memory": "gru" if masked else "lstm", "memory_size": 16}
        settings |= {"sequence_length": 2, "burn_in": 1} if algo in ("dqn", "ddpg", "td3", "sac") else {}
    if observation == "picture":
        settings["encoder"] = {"name": "cnn", "channels": [4], "features": 32}
    if not is_supported(algo, action, masked, memory):
        with pytest.raises(rollick.UsageError, match=f"(?i){algo}.*(ppo|sac|dqn)"):
            rollick.Trainer(Answer, algo, **settings)
        return
    with rollick.Trainer(Answer, algo, eval_every=1000, eval_episodes=40, **settings) as trainer:
        assert trainer.train(40_000, target_return=-0.08).metrics["eval/mean_return"] >= -0.08


class Anything(gymnasium.Env):
    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self.observation_space, self.action_space = random_space(random), random_space(random)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return (
            self.observation_space.sample(),
            np.float16(self.np_random.random()),
            self.np_random.random() < 0.2,
            False,
            {},
        )


@pytest.mark.parametrize("seed", range(12))
def test_random_nested_spaces_train_save_and_load(tmp_path, seed):
    algo, memory = ("ppo", "a2c", "trpo")[seed % 3], {"memory": "gru", "memory_size": 4} if seed % 4 == 0 else {}
    settings = {"env_kwargs": {"seed": seed}, "n_steps": 8, "n_envs": 2, "net_arch": [8], "engine": "tape", **memory}
    with rollick.Trainer(Anything, algo, out=tmp_path, **settings) as trainer:
        trainer.train(48)
    loaded, env = rollick.load(tmp_path), Anything(seed)
    for _ in range(3):
        observation = env.observation_space.sample()
        action = loaded.act(observation)
        assert env.action_space.contains(action)
        assert_same(action, trainer.policy.act(observation))
