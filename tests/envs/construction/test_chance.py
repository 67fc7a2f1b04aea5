import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.toy_envs import Counter, act, as_saved, play

DRAWS = {
    "numpy": lambda env: np.random.random(),
    "python": lambda env: random.random(),
    "new generator": lambda env: np.random.default_rng().random(),
    "new legacy generator": lambda env: np.random.RandomState().random(),
    "new python generator": lambda env: random.Random().random(),
    "reseeded python": lambda env: random.seed() or random.random(),
    "own": lambda env: env.np_random.random(),
    "space": lambda env: spaces.Box(0, 1).sample()[0],
}


class Drawn(Counter):
    def __init__(self, source):
        super().__init__()
        self.level = DRAWS[source](self)


def levels(worlds):
    return worlds.observation[0]["observation"][:, -1].tolist()


@pytest.mark.parametrize("source", DRAWS)
def test_a_problem_drawn_in_the_constructor_is_the_same_in_every_copy(make, source):
    given = {"env_kwargs": {"source": source}}
    training, evaluation = make(Drawn, 1, n_envs=3, **given), make(Drawn, 2, evaluation=True, first_index=3, **given)
    assert len({*levels(training), *levels(evaluation)}) == 1


def test_a_problem_drawn_with_torch_is_the_same_in_every_copy(make):
    import torch

    def factory():
        env = Counter()
        env.level = torch.rand(()).item()
        return env

    assert len(set(levels(make(factory, n_envs=3)))) == 1


@pytest.mark.heavy
def test_a_problem_drawn_at_import_is_the_same_in_every_process(make, tmp_path, monkeypatch):
    (tmp_path / "drawn_once.py").write_text(
        "import numpy\nfrom support.toy_envs import Counter\nLEVEL = numpy.random.random()\n"
        "def make():\n    env = Counter()\n    env.level = LEVEL\n    return env"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert levels(make("drawn_once:make", n_envs=2, workers=2)) == levels(make("drawn_once:make")) * 2


class Dart(gymnasium.Env):
    """Ignores its seed, and draws in every step from something that it holds."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, source, given=None):
        self.source, self.nested = source, {"goals": spaces.Dict(goal=spaces.Box(0, 1))}
        makers = {
            "numpy": np.random.default_rng,
            "legacy": np.random.RandomState,
            "python": random.Random,
            "derived": lambda: np.random.default_rng(np.random.randint(1000)),
        }
        self.generator = makers[source]() if source in makers else given

    def draw(self):
        if self.generator is not None:
            return np.float32([self.generator.random()])
        if self.source == "own":
            return np.float32([self.np_random.random()])
        return self.nested["goals"].sample()["goal"] if self.source == "nested" else self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        return self.draw(), {}

    def step(self, action):
        seen = self.draw()
        return seen, 0, seen[0] < 0.2, False, {}


@pytest.mark.parametrize(
    "env",
    [
        *(lambda source=source: Dart(source) for source in ("numpy", "legacy", "python", "derived", "own", "nested")),
        lambda: Dart("space"),
        {"name": Dart, "source": "given", "given": np.random.default_rng(3)},
        Dart("numpy"),
    ],
)
def test_generators_that_an_environment_holds_follow_the_seed(make, env):
    said = []
    worlds, same, other = (make(env, seed, n_envs=2, announce=said.append) for seed in (1, 1, 2))
    assert len({*levels(worlds), *levels(other)}) == 4
    assert play(worlds, 150) == play(same, 150)
    assert other.load_state_dict(as_saved(worlds.state_dict())) == []
    assert play(worlds, 20) == play(other, 20)
    assert not said


def test_a_generator_that_its_author_seeded_keeps_its_stream(make):
    worlds = make(lambda: Dart("given", np.random.default_rng(7)))
    assert levels(worlds) == [np.float32(np.random.default_rng(7).random())]


def test_a_late_first_draw_is_seeded_in_evaluation(make):
    class Late(Counter):
        def step(self, action):
            return super().step(np.random.random() if self.steps == 200 else 0)

    rewards = []
    for _ in range(2):
        worlds = make(lambda: Late(201), evaluation=True)
        for _ in range(201):
            act(worlds, 0)
        rewards.append(worlds.reward[0, 0])
    assert rewards[0] == rewards[1] > 0


def test_the_copies_inside_a_vector_follow_the_seed_too(make):
    def vector():
        return gymnasium.vector.SyncVectorEnv([lambda: Dart("numpy"), lambda: Dart("space")])

    first, same, other = (play(make(vector, seed), 20) for seed in (1, 1, 2))
    assert first == same != other
