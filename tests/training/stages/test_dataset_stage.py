from collections import Counter

import numpy as np
import pytest
from support.recordings import signs
from support.runs import assert_resumes_exactly, assert_same, command
from support.toys import Cue

import rollick
from rollick.errors import UsageError
from rollick.tools.recording.record import record

SMALL = {"net_arch": [8], "batch_size": 32}


def saved(path, episodes):
    """Episodes as one table of transitions in an .npz file."""
    columns = {
        "observations": [each["observations"][:-1] for each in episodes],
        "actions": [each["actions"] for each in episodes],
        "rewards": [each["rewards"] for each in episodes],
        "episode": [np.full(len(each["actions"]), index) for index, each in enumerate(episodes)],
    }
    np.savez(path, **{name: np.concatenate(parts) for name, parts in columns.items()})
    return path


def wide(episodes=12, steps=60):
    """More than a megabyte, in which each row's first number is its own."""
    observations = np.zeros((episodes, steps + 1, 1024), np.float32)
    observations[:, :, 0] = np.arange(episodes * (steps + 1)).reshape(episodes, -1)
    return [{"observations": each, "actions": np.arange(steps) % 2, "rewards": np.ones(steps)} for each in observations]


@pytest.mark.parametrize("memory", [{}, {"memory": "gru", "memory_size": 2, "sequence_length": 7}])
def test_a_streamed_epoch_takes_every_step_once_and_holds_only_a_part(memory):
    with rollick.Trainer(None, "bc", dataset=wide(), dataset_megabytes=1, holdout=0, **SMALL, **memory) as trainer:
        window, seen = trainer.roster.learning[0].learner.lanes, Counter()
        while trainer.stage.episodes < 12:
            trainer.stage.collect()
            window.choose_slice()
            seen.update(window.columns["observation"][window.rows, 0].tolist())
        assert seen == Counter(row for row in range(12 * 61) if row % 61 != 60)
        assert trainer.steps == 12 * 60
        assert window.capacity < 12 * 60 / 2


@pytest.mark.parametrize(
    ("algo", "make", "settings"),
    [
        ("bc", signs, {"batch_size": 8}),
        ("marwil", wide, {"dataset_megabytes": 1, "batch_size": 8}),
        ("marwil", signs, {"memory": "lstm", "memory_size": 4, "sequence_length": 4, "batch_size": 8}),
        ("iql", signs, {}),
    ],
)
def test_a_run_resumes_exactly_in_the_middle_of_a_pass(tmp_path, algo, make, settings):
    dataset = saved(tmp_path / "data.npz", make())
    assert_resumes_exactly(tmp_path, None, algo, steps=1000, dataset=dataset, engine="tape", **SMALL | settings)


def test_a_run_goes_on_only_with_the_data_that_it_began_with(tmp_path):
    with rollick.Trainer(None, "bc", dataset=signs(), out=tmp_path, **SMALL) as trainer:
        trainer.train(100)
    with pytest.raises(UsageError, match="Pass dataset again"):
        rollick.Trainer.resume(tmp_path)
    with pytest.raises(UsageError, match="not what it was"):
        rollick.Trainer.resume(tmp_path, dataset=signs(seed=1))
    with rollick.Trainer.resume(tmp_path, dataset=signs()) as trainer:
        assert trainer.train(500).steps >= 500


def test_held_out_episodes_are_judged_and_never_learned_from():
    # One episode always takes action 0 and the other action 1, so what one teaches is wrong for the other.
    episodes = [{"observations": np.ones((20, 1)), "actions": [action] * 20} for action in (0, 1)]
    with rollick.Trainer(None, "bc", dataset=episodes, learning_rate=0.05, **SMALL) as trainer:
        metrics = trainer.train(600).metrics
        unlikely = trainer.policy.probabilities([1.0]).min()
    assert unlikely < 0.1
    assert (metrics["held_out_loss"], metrics["held_out_accuracy"]) == (pytest.approx(-np.log(unlikely), 1e-3), 0)


def test_sources_of_different_kinds_mix_and_the_normaliser_sees_them_all(tmp_path):
    (tmp_path / "log.csv").write_text("obs_0,obs_1,obs_2,action\n9,9,9,2\n")
    parts = signs(2, seed=1), signs(2, seed=2)
    dataset = [tmp_path / "log.csv", saved(tmp_path / "data.npz", parts[0]), parts[1]]
    with rollick.Trainer(None, "bc", dataset=dataset, holdout=0, **SMALL) as trainer:
        rows = np.concatenate([[[9, 9, 9]], *(each["observations"][:-1] for part in parts for each in part)])
        np.testing.assert_allclose(trainer.policy.preprocess(rows), (rows - rows.mean(0)) / rows.std(0), atol=1e-4)
        assert trainer.policy.seat.action.categories == [3]
        assert trainer.train(episodes=5).steps == len(rows)


def test_raw_observations_get_the_run_s_frame_stack():
    episode = {"observations": [[1.0], [2], [3]], "actions": [0, 1]}
    with rollick.Trainer(None, "bc", dataset=[episode], frame_stack=2, **SMALL) as trainer:
        trainer.train(1)
        stored = trainer.roster.learning[0].learner.lanes.columns["observation"]
    assert stored[:3, :, 0].tolist() == [[1, 1], [1, 2], [2, 3]]


def test_each_policy_learns_from_its_own_seats_and_players_can_be_chosen(tmp_path):
    game = "rollick/TicTacToe-v0"
    demos = record(game, "minimax:2", 6, opponents=["random"], out=tmp_path / "demos")
    with rollick.Trainer(game, "bc", dataset=demos, dataset_players="minimax:*", **SMALL) as trainer:
        first, second = trainer.stage.seats
        assert "agent learns from 6 episodes" in trainer.describe()["Environment"]
    policies = {"x": {"seats": first}, "o": {"seats": second}}
    with rollick.Trainer(None, "bc", dataset=demos, policies=policies, holdout=0, **SMALL) as trainer:
        trainer.train(1)
        stones = [
            player.learner.lanes.columns["observation.observation"][0].sum() for player in trainer.roster.learning
        ]
    assert (stones, trainer.steps) == ([0, 1], demos.steps)
    with pytest.raises(UsageError, match=r"No episode was played by 'me'\. The players are: minimax:2, random"):
        rollick.Trainer(game, "bc", dataset=demos, dataset_players="me")


def name_the_cue(observation):
    return int(observation[:3].argmax())


@pytest.mark.parametrize("algo", ["ppo", "a2c", "trpo"])
def test_an_online_run_starts_from_the_clone_and_can_first_warm_up_its_critic(tmp_path, algo):
    settings = {"env_kwargs": {"offset": 1000.0}}
    demos = record(Cue, name_the_cue, 12, out=tmp_path / "demos", **settings)
    with rollick.Trainer(Cue, "bc", dataset=demos, out=tmp_path / "bc", learning_rate=0.02, **SMALL, **settings) as bc:
        bc.train(300)
    settings |= {"init_from": str(tmp_path / "bc"), "n_steps": 16, "critic_warmup": 32, "eval_every": 32}
    with rollick.Trainer(Cue, algo, **settings) as trainer:
        first, *_ = trainer.iterate(32)
        assert (first.steps, first.metrics["eval/mean_return"]) == (0, 1)
        probe = np.float32([1001, 1000, 1000, 1001])
        assert_same(trainer.policy.probabilities(probe), bc.policy.probabilities(probe))
        assert trainer.policy.value(probe) != bc.policy.value(probe)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "ppo"}, "ppo learns by playing, so it does not combine with a dataset"),
        ({"dataset": None}, "bc learns from recorded episodes. Name some"),
        ({"dataset": "no/such/folder"}, "folder does not exist"),
        ({"dataset": 5}, "Expected a path"),
        ({"algo": "marwil", "dataset": {"obs": [[1]], "action": [0]}}, "episode 0 has no rewards"),
        ({"motivation": "rnd"}, "motivation does not combine"),
        ({"self_play": True}, "self_play does not combine"),
        ({"central_critic": True}, "central_critic does not combine"),
        ({"eval_every": 100}, "eval_every needs an environment"),
        ({"env": "CartPole-v1"}, r"episode 0: observation has shape \(3,\)"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(settings, message):
    with pytest.raises(UsageError, match=message):
        rollick.Trainer(**{"algo": "bc", "dataset": signs(2)} | settings)


def test_the_command_line_trains_from_a_log_with_no_environment(tmp_path):
    (tmp_path / "log.csv").write_text("episode,heat,valve\n" + "".join(f"{n},{n % 2},{n % 2}\n" for n in range(20)))
    settings = [f"dataset={tmp_path / 'log.csv'}", "dataset_columns.obs=heat", "dataset_columns.action=valve"]
    code, _, progress = command("train", "--algo", "bc", *settings, "--steps", 2000, "--out", tmp_path / "run")
    assert code == 0, progress
    assert "held-out loss" in progress
    assert rollick.load(tmp_path / "run").act([[0.0], [1.0]]).tolist() == [0, 1]


def test_only_a_learner_of_values_needs_to_know_how_episodes_ended():
    data = {"obs": np.arange(8.0), "actions": np.arange(8) % 2, "rewards": np.ones(8), "dones": np.arange(8) % 2}
    with rollick.Trainer(None, "bc", dataset=data, **SMALL) as trainer:
        assert "dataset: 4 episodes, 8 steps" in trainer.describe()["Environment"]
    with pytest.raises(UsageError, match="'dones' does not say how episodes ended"):
        rollick.Trainer(None, "marwil", dataset=data, **SMALL)
    rollick.Trainer(None, "marwil", dataset=data, dataset_columns={"terminated": "dones"}, **SMALL).close()


def test_a_recording_that_skipped_frames_is_not_cloned_for_every_frame(tmp_path):
    record("CartPole-v1", episodes=2, out=tmp_path, frame_skip=2)
    with pytest.raises(UsageError, match="Set frame_skip=2"):
        rollick.Trainer("CartPole-v1", "bc", dataset=tmp_path, **SMALL)
    rollick.Trainer("CartPole-v1", "bc", dataset=tmp_path, frame_skip=2, **SMALL).close()


def test_a_mask_among_the_observations_masks_and_is_not_observed():
    observations = {"board": np.arange(8.0), "action_mask": np.tile([0, 1, 1], (8, 1))}
    with rollick.Trainer(None, "bc", dataset={"obs": observations, "actions": np.ones(8)}, **SMALL) as trainer:
        seat = trainer.policy.seat
    assert (seat.masked, [leaf.key for leaf in seat.observation.leaves]) == (True, ["observation.board"])
