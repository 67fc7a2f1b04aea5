import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.runs import assert_resumes_exactly, assert_same, command

import rollick
from rollick.config.config import make_config, with_task
from rollick.errors import UsageError
from rollick.runs import RunFolder


class Aim(gymnasium.Env):
    """Answer a reading with itself, 20 times. Rewards are in units of `scale`."""

    observation_space = spaces.Box(0, 1000, (1,))
    action_space = spaces.Box(0, 1000, (1,))

    def __init__(self, scale=1.0):
        self.scale = scale

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def observe(self):
        self.reading = self.np_random.uniform(100, 900, 1).astype(np.float32)
        return self.reading

    def step(self, action):
        self.time += 1
        reward = -self.scale * abs(float(action[0] - self.reading[0]))
        return self.observe(), reward, False, self.time == 20, {}


def chosen(**given):
    return make_config(with_task({"env": Aim, "steps": 4000, **given}))


@pytest.mark.parametrize(
    ("given", "algo"),
    [
        ({}, "sac"),
        ({"gamma": 0.5}, "sac"),
        ({"n_epochs": 3}, "ppo"),
        ({"n_steps": 2048}, "ppo"),
        ({"n_steps": 3, "buffer_size": 500}, "sac"),
        ({"ent_coef": 0.01}, "ppo"),
        ({"ent_coef": "auto"}, "sac"),
        ({"noise_std": 0.3}, "td3"),
        ({"memory": "gru"}, "ppo"),
    ],
)
def test_what_is_given_is_kept_and_narrows_the_choice(given, algo):
    data = chosen(**given).to_data()
    assert data["algo"] == algo
    assert {name: data[name] for name in given} == given


def test_settings_that_no_algorithm_has_together_are_named():
    with pytest.raises(UsageError, match=r"n_epochs \(ppo, mmd, klent, alphazero\), tau \(sac, dqn"):
        chosen(n_epochs=3, tau=0.1)


def test_auto_takes_no_preset_and_a_named_algorithm_takes_nothing_else():
    auto, named = (make_config(with_task({"env": "CartPole-v1", "algo": algo})) for algo in ("auto", "ppo"))
    assert (auto.preset, auto.run.task.limit) == (False, 500)
    assert (named.preset, named.run.task, named.algorithm.n_epochs) == (True, None, 20)


def test_without_adapt_the_defaults_are_the_plain_ones():
    assert chosen(algo="sac", adapt=False).algorithm == rollick.SAC()


def test_a_budget_that_only_train_hears_of_shortens_the_warm_up_and_replays_more(tmp_path):
    with rollick.Trainer(Aim, "sac", out=tmp_path / "run", net_arch=[8]) as trainer:
        trainer.train(steps=200)
        trainer.train(steps=240)
        updates = trainer.roster.learning[0].learner.state_dict()["optimizer_critics"]["steps"]
    saved = RunFolder.open(tmp_path / "run").config()
    assert (saved["learning_starts"], saved["train_freq"], saved["gradient_steps"]) == (50, 4, 8)
    assert updates == (240 - 48) * 2


def test_a_budget_that_only_train_hears_of_chooses_the_algorithm(tmp_path):
    task = chosen().run.task.to_data()
    with rollick.Trainer(Aim, task=task, out=tmp_path / "late") as late:
        assert late.config.run.algo.name == "ppo"
        late.train(300)
    with rollick.Trainer(Aim, task=task, steps=300) as early:
        early.train()
    assert RunFolder.open(tmp_path / "late").config()["algo"] == "sac"
    assert_same(rollick.load(tmp_path / "late").state_dict(), early.policy.state_dict())


def test_a_policy_that_was_taken_before_training_is_the_one_that_learns():
    with rollick.Trainer(Aim, task=chosen().run.task.to_data()) as trainer:
        policy = trainer.policy
        trainer.train(300)
        assert trainer.policy is policy


def test_a_callback_is_started_and_closed_once_whatever_the_budget():
    events = []

    class Tracker(rollick.Callback):
        def on_close(self, trainer):
            events.append("close")

    with rollick.Trainer(Aim, task=chosen().run.task.to_data(), callbacks=[Tracker()]) as trainer:
        trainer.train(300)
    assert events == ["close"]


@pytest.mark.heavy
def test_a_choice_is_shown_stored_repeated_and_inherited(tmp_path):
    run = tmp_path / "run"
    with rollick.Trainer(Aim, steps=600, out=run) as trainer:
        assert trainer.describe()["Choice"][0].startswith("sac, as the budget is 600 steps")
        trainer.train()
    with rollick.Trainer.from_settings(RunFolder.open(run).config() | {"env": Aim}) as again:
        again.train()
    assert_same(trainer.policy.state_dict(), again.policy.state_dict())
    assert chosen(init_from=run, steps=10**7).run.algo.name == "sac"
    with rollick.Trainer(Aim, "auto", steps=700, out=run, resume=True) as longer:
        assert longer.config.algorithm == trainer.config.algorithm


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("env", "steps"), [("Pendulum-v1", 1500), ("MountainCar-v0", 3000), ("rollick/CartPole-v1", 120_000)]
)
def test_a_chosen_run_resumes_exactly(tmp_path, env, steps):
    assert_resumes_exactly(tmp_path, env, steps=steps)


@pytest.mark.heavy
def test_damped_spikes_resume_exactly_and_go_with_the_weights(tmp_path):
    assert_resumes_exactly(tmp_path, "CartPole-v1", steps=900, damp_spikes=True)
    for only in (None, "encoder"):
        with rollick.Trainer("CartPole-v1", steps=900, init_from=tmp_path / "run", init_only=only) as heir:
            assert heir.config.algorithm.damp_spikes


@pytest.mark.heavy
@pytest.mark.parametrize("dueling", [False, True])
def test_a_q_network_is_taken_over_as_it_was_built(tmp_path, dueling):
    with rollick.Trainer("MountainCar-v0", "dqn", steps=200, dueling=dueling, out=tmp_path) as trainer:
        trainer.train()
    with rollick.Trainer("MountainCar-v0", "dqn", steps=200, init_from=tmp_path) as heir:
        assert_same(heir.policy.act([[-0.5, 0], [0.1, 0.03]]), trainer.policy.act([[-0.5, 0], [0.1, 0.03]]))
        assert heir.config.algorithm.dueling == dueling


@pytest.mark.heavy
def test_the_unit_of_the_rewards_changes_no_action():
    actions = []
    for scale in (2.0**-20, 2.0**20):
        with rollick.Trainer(Aim, steps=1500, env_kwargs={"scale": scale}) as trainer:
            trainer.train()
        actions.append(trainer.policy.act([[300.0], [700.0]]))
    assert_same(*actions)
    np.testing.assert_allclose(actions[0], [[300], [700]], atol=80)


@pytest.mark.heavy
def test_seeds_share_one_probe(tmp_path):
    code, _, _ = command("train", "CartPole-v1", "episodes=3", "--seeds", "1,2", "--out", tmp_path / "runs")
    first, second = (RunFolder.open(tmp_path / "runs" / f"seed-{seed}").config() for seed in (1, 2))
    assert code == 0
    assert first["task"]["limit"] == 500
    assert first | {"seed": 2} == second


def test_a_bandit_is_learned_although_its_observation_says_nothing():
    class Bandit(gymnasium.Env):
        observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(8)

        def reset(self, *, seed=None, options=None):
            return np.ones(1, np.float32), {}

        def step(self, action):
            return np.ones(1, np.float32), float(action), True, False, {}

    with rollick.Trainer(Bandit, "ppo", n_steps=256, learning_rate=3e-3) as trainer:
        assert trainer.train(4096).mean_return > 6.5
