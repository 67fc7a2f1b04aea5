import json

import minari
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from support import random_spaces
from support.recordings import Sampled, episodes_of
from support.runs import assert_same, command
from support.tools import quick_run
from support.toy_envs import Counter
from support.toys import Constant, Thermostat

import rollick
from rollick.datasets import open_sources
from rollick.datasets.episode import mapped
from rollick.errors import UsageError
from rollick.tools.recording.record import record

GAME = "rollick/TicTacToe-v0"


def by_minari(folder):
    return list(minari.MinariDataset(folder / "data"))


def two(observation):
    return 2


@pytest.mark.parametrize("seed", range(12))
def test_minari_reads_back_what_the_environment_gave_and_got(tmp_path, seed):
    rng, log = np.random.default_rng(seed), []
    observations, actions = random_spaces.random_space(rng), random_spaces.random_space(rng)
    record(lambda: Sampled(observations, actions, log.append), episodes=2, out=tmp_path)
    for found in (by_minari(tmp_path), episodes_of(tmp_path)):
        for episode, truth in zip(found, log, strict=True):
            assert episode.rewards.tolist() == truth["rewards"]
            for field in ("observations", "actions"):
                expected = mapped(lambda *steps: np.array(steps), *truth[field])
                random_spaces.assert_same(getattr(episode, field), expected)


def test_pictures_are_exact(tmp_path):
    log = []
    record(
        lambda: Sampled(spaces.Box(0, 255, (96, 96, 3), np.uint8), spaces.Discrete(2), log.append),
        None,
        1,
        out=tmp_path,
    )
    assert_same(by_minari(tmp_path)[0].observations, np.array(log[0]["observations"]))


@pytest.mark.parametrize(("ending", "terminated"), [("terminated", True), ("truncated", False), ("both", True)])
def test_endings_and_the_last_observation_of_an_environment_that_reuses_its_array(tmp_path, ending, terminated):
    recording = record(Counter, two, 2, out=tmp_path, env_kwargs={"ending": ending})
    assert (recording.steps, list(recording.mean_returns.values())) == (6, [6])
    for episode in by_minari(tmp_path):
        assert episode.observations[:, 0].tolist() == [0, 1, 2, 3]
        assert_same([episode.terminations, episode.truncations], [[0, 0, terminated], [0, 0, not terminated]])


@pytest.mark.parametrize("game", [GAME, "pettingzoo.classic:tictactoe_v3"])
def test_a_game_is_an_episode_per_seat_with_masks_players_and_the_losers_reward(tmp_path, game):
    record(game, "minimax:9", 4, opponents=["random"], out=tmp_path)
    dataset = minari.MinariDataset(tmp_path / "data")
    about = list(dataset.storage.get_episode_metadata(range(8)))
    assert [(each["game"], each["player"], each["opponent"]) for each in about[:4]] == [
        (0, "minimax:9", "random"), (0, "random", "minimax:9"), (1, "random", "minimax:9"), (1, "minimax:9", "random"),
    ]  # fmt: skip
    returns = {
        (each["game"], each["player"]): episode.rewards.sum() for each, episode in zip(about, dataset, strict=True)
    }
    assert all(returns[game, "minimax:9"] == -returns[game, "random"] >= 0 for game in range(4))
    assert min(returns.values()) == -1
    for episode in dataset:
        empty = episode.observations["observation"].sum(-1).reshape(-1, 9) == 0
        assert_same([episode.observations["action_mask"][:-1], episode.infos["action_mask"][:-1]], [empty[:-1]] * 2)


def test_seats_with_different_spaces_get_a_data_set_and_a_policy_each(tmp_path):
    pytest.importorskip("mpe2")
    demos = record("mpe2:simple_adversary_v3", {"*": "random", "adv*": two}, 1, out=tmp_path)
    assert [len(by_minari(tmp_path / name)) for name in ("adversary_0", "agent_0")] == [1, 2]
    assert set(by_minari(tmp_path / "adversary_0")[0].actions) == {2}
    with rollick.Trainer(None, "bc", dataset=demos, net_arch=[]) as trainer:
        assert (trainer.train(1).steps, list(trainer.policies)) == (75, ["adversary", "agent"])


def test_the_noisy_action_is_the_one_recorded(tmp_path):
    record(Counter, two, 1, out=tmp_path / "a", noise=0.3, env_kwargs={"length": 2000})
    (episode,) = episodes_of(tmp_path / "a")
    assert_same(episode.actions, episode.rewards)
    assert (episode.actions != 2).mean() == pytest.approx(0.2, abs=0.04)
    record(Thermostat, lambda observation: [300], 100, out=tmp_path / "b", jitter=0.1)
    assert np.std([each.actions for each in episodes_of(tmp_path / "b")]) == pytest.approx(10, rel=0.3)


def test_noise_keeps_to_the_mask(tmp_path):
    record(GAME, "minimax:1", 10, out=tmp_path, noise=1)
    assert all(each.masks[np.arange(len(each.actions)), each.actions].all() for each in episodes_of(tmp_path))


def test_an_episode_that_never_ends_is_cut_off_as_truncated(tmp_path):
    assert record(Counter, two, 2, out=tmp_path, max_steps=2).capped == 2
    assert [(each.observations[:, 0].tolist(), each.terminated) for each in episodes_of(tmp_path)] == [
        ([0, 1, 2], 0)
    ] * 2


def test_an_interrupted_recording_keeps_its_finished_episodes(tmp_path):
    actions = [1] * 7

    def tiring(observation):
        if not actions:
            raise KeyboardInterrupt
        return actions.pop()

    with pytest.raises(KeyboardInterrupt):
        record(Counter, tiring, out=tmp_path)
    assert len(by_minari(tmp_path)) == 2
    with pytest.raises(UsageError, match="exists already"):
        record(Counter, out=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        record(Counter, tiring, out=tmp_path / "again")
    assert not (tmp_path / "again").exists()


def test_a_run_is_recorded_as_it_acts_and_with_its_frame_stack(tmp_path):
    with rollick.Trainer("rollick/CartPole-v1", out=tmp_path / "run", frame_stack=2, n_epochs=1) as trainer:
        trainer.train(1)
    for name, arguments in {"own": [tmp_path / "run"], "named": ["CartPole-v1", "--policy", tmp_path / "run"]}.items():
        code, printed, _ = command("record", *arguments, "--episodes", 1, "--out", tmp_path / name, "--json")
        (episode,) = episodes_of(tmp_path / name)
        assert (code, json.loads(printed)["steps"]) == (0, len(episode.actions))
        assert_same(episode.actions, trainer.policy.act(episode.observations[:-1]))
    with rollick.Trainer(None, "bc", dataset=tmp_path / "own", net_arch=[]) as clone:
        assert clone.policy.act(np.zeros(4)) in (0, 1)


def test_changes_to_a_runs_environment_are_merged_with_its_own(tmp_path):
    run = quick_run(tmp_path / "run", "support.toys:Constant", env_kwargs={"reward": -2.0})
    assert record(run, episodes=1, out=tmp_path / "demos", env_kwargs={"length": 3}).mean_returns == {"agent": -6}


def test_a_player_can_be_any_checkpoint_and_policy_of_a_run_under_any_name(tmp_path):
    run = quick_run(tmp_path / "lr=0.5", "CartPole-v1", 32, frame_stack=2, learning_rate=0.5, checkpoint_every=16)
    ways = [[run], ["CartPole-v1", "--policy", run], ["CartPole-v1", "--policy", f"{run}:agent"]]
    for index, arguments in enumerate(ways):
        out = tmp_path / str(index)
        code, _, err = command("record", *arguments, "--checkpoint", 16, "--episodes", 1, "--out", out)
        assert code == 0, err
        (episode,) = episodes_of(out)
        assert_same(episode.actions, rollick.load(run, checkpoint=16).act(episode.observations[:-1]))
    with pytest.raises(UsageError, match="environment comes first"):
        record(rollick.load(run), "CartPole-v1", out=tmp_path / "swapped")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--noise", 2], "noise"),
        (["--episodes", 0], "episodes"),
        (["--jitter", 0.1], "jitter is for continuous actions"),
        (["--opponent", "random"], "only one seat"),
        (["--policy", "nobody"], "no player or folder"),
        (["--policy", "left=random"], "matches no seat"),
        (["--checkpoint", "best"], "none is named"),
        (["out=elsewhere"], "Unknown setting"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, arguments, message):
    code, _, complaint = command("record", "CartPole-v1", "--out", tmp_path / "demos", *arguments)
    assert (code, message in complaint, (tmp_path / "demos").exists()) == (2, True, False), complaint


def test_logging_changes_nothing_in_training_and_a_resumed_log_is_the_same(tmp_path):
    settings = {"n_envs": 2, "n_steps": 16, "n_epochs": 1, "steps": 192, "preset": False}
    saving = {"checkpoint_every": 64, "callbacks": [{"name": "log_episodes", "one_in": 2}]}
    with rollick.Trainer("rollick/CartPole-v1", **settings) as plain:
        plain.train()
    with rollick.Trainer("rollick/CartPole-v1", out=tmp_path, **settings, **saving) as trainer:
        trainer.train()
    assert_same(trainer.policy.state_dict(), plain.policy.state_dict())
    games = [labels.game for labels in open_sources(tmp_path / "episodes")[0].labels]
    assert len(games) > 1
    assert sorted(games) == list(range(0, 2 * len(games), 2))
    first = [vars(each) for each in episodes_of(tmp_path / "episodes")]
    with rollick.Trainer.resume(tmp_path, 64) as trainer:
        assert len(episodes_of(tmp_path / "episodes")) < len(first)
        trainer.train()
    assert_same([vars(each) for each in episodes_of(tmp_path / "episodes")], first)


def test_a_log_needs_a_place():
    with pytest.raises(UsageError, match="nowhere to write"):
        rollick.Trainer(Constant, callbacks=["log_episodes"])


def test_doubles_and_large_whole_numbers_are_exact_or_refused(tmp_path):
    log = []
    wide = spaces.Dict(time=spaces.Box(1.7e9, 1.7e9 + 60, (2,), np.float64), id=spaces.Box(2**40, 2**41, (), np.int64))
    record(lambda: Sampled(wide, spaces.Discrete(2), log.append), episodes=1, out=tmp_path / "wide")
    for key, values in by_minari(tmp_path / "wide")[0].observations.items():
        assert values.ravel().tolist() == np.ravel([each[key] for each in log[-1]["observations"]]).tolist()
    huge = spaces.Box(2**60, 2**61, (1,), np.int64)
    with pytest.raises(UsageError, match=r"beyond 2\*\*53"):
        record(lambda: Sampled(huge, spaces.Discrete(2), log.append), episodes=1, out=tmp_path / "huge")


class Inheritance(ParallelEnv):
    """`gone` leaves at once, and both are paid 5 at the third tick."""

    metadata, possible_agents = {}, ["gone", "stays"]

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents, self.ticks = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        self.ticks += 1
        ended = {agent: self.ticks == 3 or agent == "gone" for agent in self.agents}
        self.agents = [agent for agent in ended if not ended[agent]]
        return dict.fromkeys(ended, 0), dict.fromkeys(self.possible_agents, 5.0 * (self.ticks == 3)), ended, {}, {}


def test_a_seat_that_has_left_is_recorded_with_what_it_is_paid_later(tmp_path):
    record(Inheritance, episodes=2, out=tmp_path)
    assert [(each.rewards.tolist(), each.terminated) for each in episodes_of(tmp_path)] == [
        ([5], True),
        ([0, 0, 5], True),
    ] * 2
