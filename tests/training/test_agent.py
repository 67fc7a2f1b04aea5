"""An agent in a loop that is not ours."""

import math
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, OneOf, Text
from support.rewards import rows_learned_from
from support.runs import assert_same

import rollick
from rollick import UsageError
from rollick.runs import read_metrics

NUMBER = Box(-100, 100, (1,))
PPO = {"algo": "ppo", "adapt": False, "n_steps": 6, "n_epochs": 1, "net_arch": [8], "engine": "eager"}
REPLAY = {"adapt": False, "learning_starts": 8, "batch_size": 8, "buffer_size": 200, "net_arch": [8], "engine": "eager"}


def test_interleaved_episodes_and_late_rewards_each_reach_their_own_decision():
    with rollick.Agent(NUMBER, Discrete(2), **PPO | {"n_steps": 4}) as agent:
        lanes, seen = agent.roster.learning[0].learner.lanes, rows_learned_from(agent, "observation", "reward")
        agent.ask([1], "a"), agent.ask([11], "b"), agent.ask([12], "b")
        agent.tell(0.5, "a"), agent.tell(12, "b"), agent.tell(0.5, "a")
        agent.ask([2], "a")
        agent.end("b", cut_off_at=[13])
        assert lanes.columns["observation"][lanes.columns["next"][2]] == 13
        agent.tell(2, "a"), agent.end("a")
    observations, rewards = seen()
    assert dict(zip(observations.ravel(), rewards, strict=True)) == {1: 1, 2: 2, 11: 0, 12: 12}
    assert agent.summary()["results"]["mean_return"] == (3 + 12) / 2


def play(agent, episodes):
    env = gymnasium.make("Pendulum-v1", max_episode_steps=5)
    for episode in episodes:
        observation, cut = env.reset(seed=episode)[0], False
        while not cut:
            action = agent.ask(observation)
            observation, reward, _, cut, _ = env.step(np.ravel(action).astype(np.float32))
            agent.tell(reward)
        agent.end(cut_off_at=observation)


@pytest.mark.parametrize(
    ("actions", "settings"),
    [
        (Box(-2, 2, (1,)), PPO | {"memory": "gru", "memory_size": 4}),
        (Box(-2, 2, (1,)), REPLAY | {"algo": "sac", "frame_stack": 2}),
        (Discrete(3, start=-1), REPLAY | {"algo": "dqn", "engine": "auto"}),
    ],
)
def test_a_run_that_is_closed_between_episodes_goes_on_bit_for_bit(tmp_path, actions, settings):
    spaces = Box(-8, 8, (3,)), actions
    with rollick.Agent(*spaces, report_every=10, **settings) as straight:
        first = straight.policy.state_dict()
        play(straight, range(6))
    for episodes in (range(3), range(3, 6)):
        with rollick.Agent(*spaces, out=tmp_path, resume=True, report_every=10, **settings) as agent:
            play(agent, episodes)
    assert agent.summary()["exact"]
    assert rollick.compare_weights(straight.policy, first)
    assert_same(straight.policy.state_dict(), rollick.load(tmp_path).state_dict())
    assert (read_metrics(tmp_path)[-1]["steps"], read_metrics(tmp_path)[-1]["episodes"]) == (30, 6)


def test_open_episodes_are_cut_off_at_a_resume_and_it_says_so(tmp_path):
    with rollick.Agent(NUMBER, Discrete(2), out=tmp_path, **PPO) as agent:
        agent.ask([1], "job")
    with rollick.Agent.resume(tmp_path) as agent:
        assert (agent.steps, agent.summary()["exact"]) == (1, False)
        with pytest.raises(UsageError, match="'job' is not open"):
            agent.tell(1, "job")
    with rollick.Trainer.resume(tmp_path) as trainer, pytest.raises(UsageError, match="loop of your own"):
        trainer.train()


def test_it_learns_to_answer_a_cue_within_its_mask():
    settings = {"algo": "ppo", "adapt": False, "n_steps": 64, "learning_rate": 0.02, "net_arch": []}
    with rollick.Agent(Discrete(2), Discrete(3), masked=True, **settings) as agent:
        for step in range(640):
            action = agent.ask(step % 2, step, mask=[1, 1, 0])
            assert action != 2
            agent.tell(action == step % 2, step)
            agent.end(step)
    assert [agent.policy.act(cue, [1, 1, 0]) for cue in (0, 1)] == [0, 1]


def test_with_no_settings_it_replays_and_starts_from_a_baseline():
    with rollick.Agent(NUMBER, Box(0, 10, (1,)), baseline=lambda observation: [8.0], engine="eager") as agent:
        actions = [agent.ask([step]).item() for step in range(20)]
    assert agent.config.run.algo.name == "sac"
    assert 0.7 * 8 <= min(actions) < max(actions) <= 0.7 * 8 + 3


def test_text_is_read_and_a_space_that_cannot_be_stored_is_refused():
    with rollick.Agent(Text(12), Discrete(2), **PPO) as agent:
        assert agent.ask("left") in (0, 1)
    with pytest.raises(UsageError, match="cannot take OneOf"):
        rollick.Agent(OneOf([NUMBER, Discrete(2)]), Discrete(2), **PPO)


def test_a_mask_may_come_inside_the_observation():
    with rollick.Agent(Dict(level=NUMBER, action_mask=MultiBinary(3)), Discrete(3), **PPO) as agent:
        assert {agent.ask({"level": [1], "action_mask": [0, 0, 1]}) for _ in range(8)} == {2}


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda agent: agent.tell(1, "other"), r"'other' is not open.*\['open'\]"),
        (lambda agent: agent.end(), "No episode is open"),
        (lambda agent: agent.tell(math.nan, "open"), "one finite number"),
        (lambda agent: agent.tell([1, 2], "open"), "one finite number"),
        (lambda agent: agent.ask([math.nan], "open"), "cannot be used.*NaN"),
        (lambda agent: agent.ask([1, 2], "new"), "cannot be used.*shape"),
        (lambda agent: agent.end("open", cut_off_at=[math.inf]), "cannot be used"),
        (lambda agent: agent.ask([1], "open", mask=[1, 1]), "masked=True"),
        (lambda agent: agent.train(), "loop of your own"),
    ],
)
def test_misuse_is_named_and_loses_nothing(misuse, message):
    with rollick.Agent(NUMBER, Discrete(2), **PPO) as agent:
        agent.ask([1], "open"), agent.tell(3, "open")
        with pytest.raises(UsageError, match=message):
            misuse(agent)
        agent.end("open")
    assert (agent.steps, agent.summary()["results"]["mean_return"]) == (1, 3)


def test_too_many_open_episodes_and_settings_of_our_own_loop_are_refused():
    with rollick.Agent(NUMBER, Discrete(2), open_episodes=1, **PPO) as agent:
        agent.ask([1], "a")
        with pytest.raises(UsageError, match="open already"):
            agent.ask([1], "b")
    with pytest.raises(UsageError, match="is closed"):
        agent.ask([1], "a")
    with pytest.raises(UsageError, match="workers does not combine with an Agent"):
        rollick.Agent(NUMBER, Discrete(2), workers=2, **PPO)


def test_the_example_lowers_its_costs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, last = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "ask_and_tell.py"))["main"]()
    assert last < 0.9 * first
