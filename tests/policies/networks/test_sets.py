import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from support.sets import Largest, largest

import rollick

FORMS = ["set", "graph", "table"]
SMALL = {"net_arch": [8], "item_width": 8, "engine": "tape", "seed": 0}
ON_POLICY = {"algo": "ppo", "n_envs": 2, "n_steps": 32, "n_epochs": 1, **SMALL}
REPLAY = {"learning_starts": 40, "buffer_size": 200, "batch_size": 8, **SMALL}


def trained(steps=64, **settings):
    with rollick.Trainer(steps=steps, **settings) as trainer:
        trainer.train()
    return trainer.policy


class Pair(ParallelEnv):
    """Two seats, each with its own game of `Largest`."""

    possible_agents, metadata = ("a", "b"), {}

    def __init__(self):
        self.games = {"a": Largest(), "b": Largest()}

    def observation_space(self, agent):
        return self.games[agent].observation_space

    def action_space(self, agent):
        return self.games[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = ["a", "b"]
        seeds = {"a": seed, "b": None if seed is None else seed + 1}
        return {agent: game.reset(seed=seeds[agent])[0] for agent, game in self.games.items()}, {}

    def step(self, actions):
        results = zip(*(self.games[agent].step(actions[agent]) for agent in "ab"), strict=True)
        seen, paid, ended, cut, infos = (dict(zip("ab", each, strict=True)) for each in results)
        self.agents = [] if ended["a"] else self.agents
        return seen, paid, ended, cut, infos


@pytest.mark.heavy
def test_several_seats_learn_to_pick_from_their_own_sets_in_a_worker():
    settings = ON_POLICY | {"n_epochs": 4, "learning_rate": 0.01, "workers": 1}
    with rollick.Trainer(Pair, **settings) as trainer:
        trainer.train(3000)
        assert trainer.evaluate(50).mean_return > 1.5  # of 2; chance is 0.64


def dealt(form, most=5, count=4):
    env = Largest(form, most)
    next(seed for seed in range(999) if env.reset(seed=seed) and len(env.items) == count)
    return env


@pytest.mark.parametrize("form", FORMS)
def test_shuffling_changes_no_value_and_moves_the_pick_and_padding_changes_nothing(form):
    policy = trained(**largest(form), **ON_POLICY, attention_layers=1)
    with torch.no_grad():
        policy.head.scores[0].weight.mul_(300)
    env, order = dealt(form), np.array([2, 0, 3, 1])
    plain, shuffled = env.show(np.arange(4)), env.show(order)
    chances = policy.probabilities(plain)
    assert np.ptp(chances[:4]) > 0.01
    assert chances[4] == 0
    assert policy.probabilities(shuffled)[:4] == pytest.approx(chances[order], abs=1e-5)
    assert policy.value(shuffled) == pytest.approx(policy.value(plain), abs=1e-5)
    assert order[policy.act(shuffled)] == policy.act(plain)
    env.most, roomy = 9, policy.resized(9)
    assert roomy.probabilities(env.show(np.arange(4))) == pytest.approx([*chances, 0, 0, 0, 0], abs=1e-5)
    assert roomy.value(env.show(np.arange(4))) == pytest.approx(policy.value(plain), abs=1e-5)
    # Zeros or NaN in the padding would drag it far from 100.
    assert policy.inputs.sets["observation.items"].items.normalizer.mean[1:].tolist() == pytest.approx(
        [100] * 2, abs=0.3
    )


def test_a_node_hears_as_many_edges_far_as_there_are_rounds():
    policy, env = trained(**largest("graph"), **ON_POLICY, message_rounds=2), dealt("graph", count=5)

    def embeddings():
        rows = torch.from_numpy(policy.preprocess(env.show(np.arange(5)))["items"])[None]
        return policy.actor.encoder.sets[0](rows, torch.zeros(1, 3))[0][0]

    before = embeddings()
    env.items[4] += 3
    assert (embeddings() != before).any(1).tolist() == [False, False, True, True, True]


def test_picking_is_learned_from_small_sets_and_holds_for_larger_ones(tmp_path):
    settings = ON_POLICY | {"n_envs": 8, "n_epochs": 4, "learning_rate": 1e-2, "gamma": 0.1, "item_width": 16}
    sets = {"larger": {"env_kwargs": {"most": 12}}}
    trained(2560, **largest(), **settings, out=tmp_path / "run", eval_every=1280, eval_episodes=2, eval_sets=sets)
    policy = rollick.load(tmp_path / "run")
    assert rollick.evaluate(policy, lambda: Largest(most=12), episodes=50).mean_return > 1.5  # of 2; by chance 0.4
    with pytest.raises(rollick.UsageError, match=r"has 9 items, but there is room for 5.*resized"):
        policy.act(dealt("set", 12, 9).show(np.arange(9)))
    assert (
        trained(**largest(most=7), **ON_POLICY | {"item_width": 16}, init_from=tmp_path / "run").seat.capacities[
            "observation.items"
        ]
        == 7
    )


def test_a_resized_policy_follows_the_weights_and_statistics_of_its_source():
    with rollick.Trainer(**largest(), **ON_POLICY) as trainer:
        roomy, observation = trainer.policy.resized(9), dealt("set").show(np.arange(4))
        before = roomy.value(observation)
        trainer.train(steps=128)
    assert roomy.value(observation) == pytest.approx(trainer.policy.value(observation), abs=1e-5) != before


class Orders(gymnasium.Env):
    observation_space, action_space = spaces.Text(20), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.right = self.np_random.integers(2)
        return ("red, not green", "green, not red")[self.right], {}

    def step(self, action):
        return "", float(action == self.right), True, False, {}


def test_the_order_of_words_is_read():
    policy = trained(2048, env=Orders, **ON_POLICY | {"n_epochs": 8, "learning_rate": 3e-3, "item_width": 32})
    assert [policy.act("red, not green"), policy.act("green, not red")] == [0, 1]


@pytest.mark.parametrize(
    ("form", "settings"),
    [
        ("graph", ON_POLICY | {"memory": "gru", "memory_size": 4, "motivation": "rnd"}),
        ("set", REPLAY | {"algo": "dqn", "dueling": True, "n_quantiles": 2}),
        ("table", REPLAY | {"algo": "sac"}),
    ],
)
@pytest.mark.heavy
def test_a_run_resumes_bit_for_bit_and_its_export_agrees(form, settings, tmp_path):
    pytest.importorskip("onnxruntime")
    given = largest(form) | settings | {"steps": 128}
    whole = trained(**given)
    with rollick.Trainer(**given, out=tmp_path / "run", report_every=64) as trainer:
        next(trainer.iterate())
    with rollick.Trainer.resume(tmp_path / "run") as trainer:
        trainer.train()
    assert rollick.compare_weights(whole, trainer.policy) == {}
    rollick.export(tmp_path / "run", tmp_path / "policy.onnx")


def test_a_scripted_player_gets_the_set_itself_and_its_recording_can_be_cloned(tmp_path):
    def expert(observation):
        return observation["items"][:, 0].argmax()

    recording = rollick.record(Largest, expert, out=tmp_path / "data", episodes=60)
    assert list(recording.mean_returns.values()) == [2]
    clone = trained(3000, algo="bc", dataset=tmp_path / "data", learning_rate=1e-2, batch_size=32, **SMALL)
    assert rollick.evaluate(clone, Largest, episodes=30).mean_return > 1.5


def test_a_policy_with_critics_of_actions_can_be_resized():
    with rollick.Trainer(**largest(), **REPLAY, algo="sac") as trainer:
        observation = dealt("set").show(np.arange(4))
        chances = trainer.policy.probabilities(observation)
        assert trainer.policy.resized(7).probabilities(observation) == pytest.approx([*chances, 0, 0], abs=1e-6)


def test_an_outside_loop_must_say_whether_its_action_picks():
    env = dealt("set")
    with pytest.raises(rollick.UsageError, match="whether an action picks"):
        rollick.Agent(env.observation_space, env.action_space, algo="ppo")
    with rollick.Agent(env.observation_space, env.action_space, algo="ppo", picks="items") as agent:
        assert agent.ask(env.show(np.arange(4))) in range(4)
