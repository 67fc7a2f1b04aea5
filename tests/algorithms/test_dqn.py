import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import AECEnv
from support.bandits import Signal, learner_of
from support.runs import assert_resumes_exactly, assert_same, command
from support.toys import Constant, Cue
from torch import nn

import rollick
from rollick.algorithms.dqn import huber, quantile_loss
from rollick.errors import UsageError
from rollick.experience import replay
from rollick.spaces import MASK

SMALL = {
    "preset": False,
    "adapt": False,
    "net_arch": [32],
    "learning_rate": rollick.linear(1e-2, 0),
    "target_update_interval": 40,
    "buffer_size": 5000,
    "n_envs": 4,
}
TABLE = SMALL | {"net_arch": [], "exploration_initial_eps": 1, "exploration_final_eps": 1, "gamma": 0.9}
FAST = rollick.linear(0.1, 0)
RECURRENT = {"memory_size": 16, "batch_size": 8, "sequence_length": 3, "burn_in": 1}


def trained(env, steps, algo="dqn", base=SMALL, **settings):
    with rollick.Trainer(env, algo, engine="tape", **base | settings) as trainer:
        trainer.train(steps)
    return trainer


def score(trainer, env, **options):
    return rollick.evaluate(trainer.policy, env, episodes=30, **options).mean_return


class Chain(gymnasium.Env):
    """Four states in a row. Leaving on the left pays 0.8, and on the right 1."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)
    P = {
        state: {
            0: [(1, max(state - 1, 0), 0.8 * (state == 0), state == 0)],
            1: [(1, min(state + 1, 3), 1.0 * (state == 3), state == 3)],
        }
        for state in range(4)
    }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(4))
        return self.state, {}

    def step(self, action):
        ((_, self.state, reward, over),) = self.P[self.state][action]
        return self.state, reward, over, False, {}


def value_iteration(model, gamma):
    q = np.zeros((len(model), len(model[0])))
    for _ in range(200):
        for state, action in np.ndindex(q.shape):
            outcomes = model[state][action]
            q[state, action] = sum(p * (paid + gamma * q[to].max() * (not over)) for p, to, paid, over in outcomes)
    return q


def test_huber_is_quadratic_up_to_one_and_linear_beyond():
    error = torch.tensor([0.5, -1, 3, -2], requires_grad=True)
    assert huber(error).tolist() == [0.125, 0.5, 2.5, 1.5]
    assert torch.autograd.grad(huber(error).sum(), error)[0].tolist() == [0.5, -1, 1, -1]


def test_the_quantile_loss_equals_a_hand_calculation():
    # The lower quantile is short by 0.5 and 3; the upper one is over by 1.5 and short by 1.
    expected = (0.25 * 0.125 + 0.25 * 2.5) / 2 + (0.25 * 1 + 0.75 * 0.5) / 2
    assert quantile_loss(torch.tensor([[0.0, 2]]), torch.tensor([[0.5, 3]]), torch.tensor([0.25, 0.75])) == expected


@pytest.mark.parametrize(
    ("settings", "next_value", "loss"),
    [
        ({}, (6 + 4) / 2, lambda error: abs(error) - 0.5),
        ({"loss": "mse"}, (6 + 4) / 2, lambda error: error**2),
        ({"double_q": True}, (2 + 0) / 2, lambda error: 0.5 * error**2 if abs(error) < 1 else abs(error) - 0.5),
        ({"target_network": False}, (3 + 1) / 2, lambda error: abs(error) - 0.5),
    ],
)
def test_the_loss_of_a_masked_branched_transition_equals_a_hand_calculation(settings, next_value, loss):
    class Branched(Constant):
        action_space = spaces.MultiDiscrete([3, 2])

    with rollick.Trainer(Branched, "dqn", net_arch=[], adapt=False, **settings) as trainer:
        learner = learner_of(trainer)
        networks = [trainer.policy.network, *([learner.target.module] if learner.target else [])]
        for network, values in zip(networks, ([1.0, 3, 9, 1, 0], [6.0, 2, 9, 0, 4]), strict=False):
            nn.init.zeros_(network.head.output.weight)
            network.head.output.bias.data.copy_(torch.tensor(values))
        batch = {"action": [[0.0, 1]], "reward": [1.25], "discount": [0.5], "weight": [0.25], "observation": [[1.0]]}
        batch |= {"next.observation": [[1.0]], "next." + MASK: [[1, 1, 0, 1, 1]]}
        errors = np.array([1.25 + 0.5 * next_value - taken for taken in (1, 0)])
        assert learner.step({name: torch.tensor(rows) for name, rows in batch.items()}).item() == errors.mean()
        assert learner.metrics()["loss"] == pytest.approx(0.25 * np.mean([loss(error) for error in errors]))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"buffer_size": 0, "train_freq": 1, "n_envs": 1, "target_network": False, "loss": "mse"},
        {"tau": 0.05, "target_update_interval": 2, "double_q": True, "dueling": True, "net_arch": [32, 32]},
        {"prioritized_replay": True, "n_quantiles": 5},
    ],
    ids=["plain", "online", "polyak-double-duelling", "prioritised-quantile"],
)
def test_q_values_converge_to_those_of_value_iteration_on_a_chain(settings):
    policy = trained(Chain, 6000, base=TABLE, **settings).policy
    np.testing.assert_allclose(policy.q_values(np.arange(4)), value_iteration(Chain.P, 0.9), atol=0.02)


def test_q_values_converge_to_those_of_value_iteration_on_the_slippery_lake():
    class Anywhere(gymnasium.Wrapper):
        def reset(self, **options):
            _, info = self.env.reset(**options)
            self.unwrapped.s = frozen[self.np_random.integers(len(frozen))]
            return self.unwrapped.s, info

    lake = gymnasium.make("FrozenLake-v1").unwrapped
    frozen = np.flatnonzero(np.isin(lake.desc, [b"S", b"F"]))
    settings = {"loss": "mse", "batch_size": 128, "train_freq": 16, "target_update_interval": 400, "buffer_size": "50k"}
    policy = trained("FrozenLake-v1", 40_000, base=TABLE, wrappers=[Anywhere], **settings).policy
    np.testing.assert_allclose(policy.q_values(frozen), value_iteration(lake.P, 0.9)[frozen], atol=0.06)


@pytest.mark.parametrize(("terminated", "n_steps", "value"), [(False, 1, 10), (False, 3, 10), (True, 1, 1 / 0.28)])
def test_a_time_limit_is_bootstrapped_from_and_a_true_ending_is_not(terminated, n_steps, value):
    settings = {"env_kwargs": {"terminated": terminated}, "n_steps": n_steps, "loss": "mse"}
    policy = trained(Constant, 6000, base=TABLE, learning_rate=FAST, **settings).policy
    np.testing.assert_allclose(policy.q_values([1]), value, rtol=0.03)


def test_quantiles_spread_over_a_random_reward():
    class Lottery(Constant):
        def step(self, action):
            return np.ones(1, np.float32), self.np_random.uniform(0, 80), True, False, {}

    policy = trained(Lottery, 8000, base=TABLE, n_quantiles=4, learning_rate=rollick.linear(0.5, 0)).policy
    quantiles, _ = policy.network({"observation": torch.from_numpy(policy.preprocess([[1]]))})
    np.testing.assert_allclose(quantiles[0].detach(), [[10, 30, 50, 70]] * 2, atol=3)


class Tollgate(gymnasium.Env):
    """Two steps, each with one legal action of 2,000. Action 7 pays 1, but is illegal in the second step."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2000)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.legal = 7
        return np.ones(1, np.float32), {}

    def action_masks(self):
        return np.arange(2000) == self.legal

    def step(self, action):
        assert action == self.legal
        self.legal = 3 if action == 7 else -1
        return np.ones(1, np.float32), float(action == 7), action == 3, False, {}


@pytest.mark.parametrize("settings", [{}, {"double_q": True, "memory": "gru"} | RECURRENT], ids=["plain", "gru"])
def test_warm_up_exploration_and_targets_obey_the_mask(settings):
    policy = trained(Tollgate, 1200, base=TABLE, **settings | {"batch_size": 4, "learning_rate": FAST}).policy
    assert policy.q_values([1])[7] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("algo", ["dqn", "rainbow"])
def test_observations_near_1000_are_learned_from_with_the_defaults(algo):
    trainer = trained(Cue, 4000, algo, base={}, env_kwargs={"offset": 1000})
    assert score(trainer, Cue(offset=1000)) == 1


@pytest.mark.parametrize(("algo", "memory"), [("dqn", "lstm"), ("rainbow", "gru")])
def test_a_memory_carries_a_cue_across_blank_steps(algo, memory):
    trainer = trained(Cue, 5000, algo, env_kwargs={"delay": 2}, memory=memory, **RECURRENT)
    assert score(trainer, Cue(delay=2)) == 1


class Match(gymnasium.Env):
    """Pays a half for each of the two shown numbers that the action repeats."""

    observation_space = action_space = spaces.MultiDiscrete([2, 4], start=[5, -1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.integers([5, -1], [7, 3])
        return self.shown, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.shown, float((action == self.shown).mean()), True, False, {}


class Shop(gymnasium.Env):
    """Offers five items in a random order, and pays for the one that is marked."""

    observation_space, action_space = spaces.Box(0, 1, (5, 2)), spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.items = np.float32([self.np_random.permutation(5) == 0, self.np_random.random(5)]).T
        return self.items, {}

    def step(self, action):
        return self.items, float(self.items[action, 0]), True, False, {}


class Flash(Cue):
    """A Cue as a picture."""

    def __init__(self):
        super().__init__(delay=1)
        self.observation_space = spaces.Box(0, 255, (4, 26, 1), np.uint8)

    def _observe(self):
        return np.tile(255 * super()._observe()[:, None, None], (1, 26, 1)).astype(np.uint8)


CNN = {"name": "cnn", "channels": [4], "features": 16}


@pytest.mark.parametrize(
    ("env", "algo", "settings"),
    [
        (Match, "dqn", {}),
        (Match, "rainbow", {}),
        (Shop, "dqn", {"head": {"name": "parametric", "size": 8}}),
        (Shop, "rainbow", {"head": {"name": "parametric", "size": 8}, "n_quantiles": 3}),
        (Flash, "dqn", {"encoder": CNN, "frame_stack": 2, "batch_size": 16}),
        (Flash, "dqn", {"encoder": CNN, "memory": "lstm"} | RECURRENT | {"sequence_length": 2}),
    ],
)
def test_branches_parametric_actions_and_pictures_are_learned(env, algo, settings):
    assert score(trained(env, 2400, algo, **settings), env) == 1


class Nim(AECEnv):
    """Two players take one or two stones in turn, and whoever takes the last wins. A pile of three or six is lost."""

    metadata = {"name": "nim"}
    possible_agents = ("first", "second")

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Discrete(7), action_mask=spaces.MultiBinary(2))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "first"
        self.pile = int(np.random.default_rng(seed).integers(4, 7))
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return {"observation": self.pile, "action_mask": np.int8([self.pile > 0, self.pile > 1])}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        self.pile -= action + 1
        self.agent_selection = "second" if mover == "first" else "first"
        self.rewards = {mover: int(not self.pile), self.agent_selection: -int(not self.pile)}
        self.terminations = dict.fromkeys(self.agents, not self.pile)
        return self._accumulate_rewards()


@pytest.mark.parametrize("algo", ["dqn", "rainbow"])
def test_one_policy_in_both_seats_learns_who_wins_a_turn_based_game(algo):
    settings = {"gamma": 1, "exploration_initial_eps": 1, "exploration_final_eps": 0, "exploration_fraction": 0.3}
    policy = trained(Nim, 4000, algo, buffer_size=1000, **settings).policy
    seen = {"observation": np.arange(1, 7), "action_mask": np.int8([[1, 0]] + [[1, 1]] * 5)}
    assert policy.act(seen)[[0, 1, 3, 4]].tolist() == [0, 1, 0, 1]
    np.testing.assert_allclose(policy.value(seen), [1, 1, -1, 1, 1, -1], atol=0.3)


def test_a_target_network_gets_the_buffers_of_an_encoder_and_acting_has_no_dropout():
    def encoder(shape):
        return nn.Sequential(nn.Linear(shape[0], 8), nn.BatchNorm1d(8), nn.Dropout(0.5))

    trainer = trained(Cue, 200, encoder=encoder, target_update_interval=200, learning_starts=104)
    online, target = trainer.policy.network.state_dict(), learner_of(trainer).target.state_dict()
    count = "trunk.encoder.module.1.num_batches_tracked"
    assert (online[count], target[count]) == (25, 24)
    assert target["trunk.encoder.module.1.running_mean"].any()
    assert_same(*(trainer.policy.q_values(np.ones(4)) for _ in range(2)))


@pytest.mark.parametrize(
    ("settings", "updates"),
    [
        ({"n_envs": 1}, 140),
        ({"n_envs": 7}, 140),
        ({"n_envs": 7, "gradient_steps": -1}, 560),
        ({"n_envs": 1, "train_freq": 10, "gradient_steps": 3, "learning_starts": 101}, 138),
    ],
)
def test_the_gradient_steps_per_step_do_not_depend_on_the_number_of_environments(settings, updates):
    trainer = trained(Cue, 560, **{"learning_starts": 0} | settings)
    assert learner_of(trainer).optimizer.state_dict()["steps"] == updates


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"exploration_fraction": 0.75}, [1, 0.36, 0.04, 0.04]),
        ({"exploration_steps": 400, "exploration_decay": "exponential"}, [1, 0.2, 0.04**0.75, 0.04]),
    ],
)
def test_epsilon_is_one_in_the_warm_up_and_then_falls_to_its_floor(settings, expected):
    settings = SMALL | settings | {"learning_starts": 150, "exploration_final_eps": 0.04, "report_every": 100}
    with rollick.Trainer(Cue, "dqn", **settings) as trainer:
        reports = [report.metrics for report in trainer.iterate(400)]
    assert [report["epsilon"] for report in reports] == pytest.approx(expected)
    assert [{"td_error", "mean_q"} <= report.keys() for report in reports] == [False, True, True, True]


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("dqn", {"learning_starts": 300, "n_envs": 3, "tau": 0.5}),
        ("dqn", {"buffer_size": 0, "n_envs": 3}),
        ("rainbow", {"buffer_size": 150, "frame_stack": 2, "memory": "lstm"} | RECURRENT),
    ],
)
def test_a_run_resumes_exactly(algo, settings, tmp_path):
    assert_resumes_exactly(tmp_path, "CartPole-v1", algo, steps=600, **SMALL | settings)


def test_a_buffer_that_is_saved_in_segments_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "_LARGEST_UNSEGMENTED", 0)
    settings = SMALL | {"buffer_size": 300, "prioritized_replay": True}
    assert_resumes_exactly(tmp_path, "CartPole-v1", "dqn", steps=600, **settings)
    assert any((tmp_path / "run" / "checkpoints" / "segments").iterdir())


def test_a_loaded_policy_has_the_same_values_and_the_run_knows_its_best_returns(tmp_path):
    trainer = trained(Signal, 1200, "rainbow", out=tmp_path / "run", env_kwargs={"masked": True})
    observation = Signal(masked=True).observe(1)
    values = rollick.load(tmp_path / "run").q_values(observation)
    assert_same(values, trainer.policy.q_values(observation))
    assert values[0] == -np.inf < values[2] < values[1]
    results = trainer.summary()["results"]
    assert results["best_return"] == 1 >= results["best_mean_return"] > 0.8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Pendulum-v1"], "DQN needs discrete actions, but the action space is Box(-2.0, 2.0, (1,), float32). Use sac"),
        (["CartPole-v1", "buffer_size=1e13"], "The largest that fits is buffer_size="),
    ],
)
def test_the_command_refuses_what_cannot_work_at_the_start(arguments, message, tmp_path):
    code, _, error = command("train", *arguments, "--algo", "dqn", "--out", tmp_path / "run")
    assert code == 2
    assert message in " ".join(error.split())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"buffer_size": 0, "prioritized_replay": True}, "prioritized_replay needs a replay buffer"),
        ({"buffer_size": 0, "n_steps": 3}, "n_steps above 1 needs a replay buffer"),
        ({"buffer_size": 0, "memory": "gru"}, "memory needs a replay buffer"),
        ({"gradient_steps": 0}, "nothing would be learned"),
        ({"target_network": False, "double_q": True}, "double_q needs a target network"),
        ({"target_network": False, "tau": 0.1}, "tau below 1 needs a target network"),
        ({"exploration_decay": "exponential", "exploration_final_eps": 0}, "never reaches 0"),
        ({"central_critic": True}, "no critic for central_critic"),
    ],
)
def test_settings_that_do_not_combine_are_refused_by_name(settings, message):
    with pytest.raises(UsageError, match=message):
        rollick.DQN(**settings)
