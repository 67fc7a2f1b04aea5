import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.rewards import TINY, rows_learned_from
from support.runs import assert_resumes_exactly, learning_metrics
from support.toy_envs import Counter
from support.toys import Constant

import rollick
from rollick import UsageError

MAZE = "rollick/Maze-v0"
EACH_STEP = TINY | {"n_steps": 1, "normalize_advantage": False}


class Climb(gymnasium.Env):
    """Shows its level, and succeeds after `length` steps if that is at most `skill`."""

    observation_space = spaces.Box(0, 9, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, skill=9, length=1):
        self.skill, self.length, self.level = skill, length, 9

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([self.level]), {}

    def step(self, action):
        self.time += 1
        won = self.time == self.length and self.level <= self.skill
        return np.float32([self.level]), float(won), self.time == self.length, False, {"is_success": won}


def levels_played(steps, **settings):
    with rollick.Trainer(Climb, **EACH_STEP | settings) as trainer:
        seen = rows_learned_from(trainer, "observation", "first")
        metrics = trainer.train(steps).metrics
    levels, first = seen()
    return levels[first == 1, 0].tolist(), metrics


def ladder(*thresholds, **options):
    return {"phases": [{"env": {"level": level}, **each} for level, each in enumerate(thresholds)], **options}


def test_an_episode_begun_in_the_easier_phase_does_not_count_toward_the_next():
    # An environment is reset in the tick that ends its episode, so one more is played at the old level.
    levels, metrics = levels_played(9, curriculum=ladder({"promote": 1}, {"promote": 1}, {}, episodes=2))
    assert levels == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert metrics["curriculum/phase"] == 2


def test_many_easy_episodes_under_way_cannot_skip_a_phase():
    curriculum = ladder({"promote": 1}, {"promote": 1}, {}, episodes=2, metric="success_rate")
    _, metrics = levels_played(120, n_envs=8, env_kwargs={"skill": 0, "length": 3}, curriculum=curriculum)
    assert (metrics["curriculum/phase"], metrics["curriculum/success_rate"]) == (1, 0)


def test_a_demotion_takes_back_the_level_and_the_settings():
    curriculum = ladder({"promote": 1}, {"demote": 0.5, "settings": {"gamma": 0.5}}, episodes=1)
    with rollick.Trainer(Climb, **EACH_STEP, env_kwargs={"skill": 0}, gamma=0.9, curriculum=curriculum) as trainer:
        seen, lanes, gammas = rows_learned_from(trainer, "observation"), trainer.roster.learning[0].learner.lanes, []
        for steps in range(1, 7):
            trainer.train(steps)
            gammas.append(lanes.shared["gamma"][0])
    assert seen()[0].ravel().tolist() == [0, 0, 1, 1, 0, 0]
    assert gammas == [0.5, 0.5, 0.9, 0.9, 0.5, 0.5]


@pytest.mark.parametrize("better, phase", [("lower", 1), ("higher", 0)])
def test_a_metric_may_be_better_when_lower(better, phase):
    curriculum = ladder({"promote": 2}, {}, episodes=1, metric="mean_length", better=better)
    assert levels_played(3, curriculum=curriculum)[1]["curriculum/phase"] == phase


@pytest.mark.parametrize("workers, env, level", [(0, {"double": 3}, 6), (2, {"level": 3}, 3)])
def test_a_phase_reaches_the_environment_under_its_wrappers_in_every_worker(workers, env, level):
    settings = {"n_envs": 2, "workers": workers, "wrappers": "gymnasium.wrappers:RecordEpisodeStatistics"}
    curriculum = {"phases": [{"promote": 0}, {"env": env}], "episodes": 1}
    with rollick.Trainer(Counter, **TINY | settings, curriculum=curriculum) as trainer:
        seen = rows_learned_from(trainer, "observation", "lane")
        trainer.train(36)
    observations, lanes = seen()
    for lane in (0, 1):
        assert observations[lanes == lane, 1].tolist() == [0] * 9 + [level] * 9


@pytest.mark.parametrize("policy, phase", [("master", 1), ("pupil", 0)])
def test_the_metric_is_that_of_the_named_policy(policy, phase):
    policies = {"master": {"seats": "player_1", "scripted": "minimax:4"}, "pupil": {"seats": "player_2"}}
    curriculum = {"phases": [{"promote": 0.6}, {}], "metric": "win_rate", "episodes": 20, "policy": policy}
    with rollick.Trainer("rollick/TicTacToe-v0", **TINY, preset=False, policies=policies, curriculum=curriculum) as run:
        assert run.train(episodes=25).metrics["curriculum/phase"] == phase


@pytest.mark.parametrize(
    "options, skill, expected",
    [
        ({"step": 0.25}, 9, [0, 0, 0.25, 0.5, 0.75, 1, 1, 1]),
        ({"step": 0.25, "start": 0.5}, -1, [0.5, 0.5, 0.25, 0, 0, 0, 0, 0]),
        ({"step": 0.25, "step_down": 0.5}, 0.3, [0, 0, 0.25, 0.5, 0.75, 0.25, 0, 0.25]),
        ({"step": 0.25, "start": 1, "win_return": 2}, 9, [1, 1, 0.75, 0.5, 0.25, 0, 0, 0]),
    ],
)
def test_difficulty_follows_each_win_and_loss_within_a_rollout(options, skill, expected):
    levels, _ = levels_played(
        8, n_steps=8, env_kwargs={"skill": skill}, adaptive_difficulty={"name": "level", **options}
    )
    assert levels == expected


def test_difficulties_can_be_drawn_from_below_the_current_one():
    difficulty = {"name": "level", "start": 0.5, "step": 1e-9, "draw": "below"}
    levels, metrics = levels_played(400, n_envs=4, n_steps=100, batch_size=400, adaptive_difficulty=difficulty)
    assert np.quantile(levels, [0, 0.5, 1]) == pytest.approx([0, 0.25, 0.5], abs=0.04)
    assert metrics["curriculum/difficulty"] == pytest.approx(0.5)


def test_phases_and_difficulty_resume_exactly(tmp_path):
    phases = [
        {"env": {"family": "rooms"}, "promote": 0.2},
        {"env": {"family": "looped"}, "settings": {"gamma": 0.8, "ent_coef": "linear(0.1, 0)"}, "promote": 0.2},
        {"env": {"family": "winding"}, "settings": {"learning_rate": 0.01}},
    ]
    curricula = {"curriculum": {"phases": phases, "episodes": 40}, "adaptive_difficulty": {"draw": "below"}}
    assert_resumes_exactly(tmp_path, MAZE, steps=1400, n_envs=4, n_steps=10, n_epochs=1, net_arch=[], **curricula)
    reached = [row["curriculum/phase"] for row in learning_metrics(tmp_path / "run")]
    assert (reached[0], reached[2], reached[-1]) == (0, 1, 2)


class Brittle(Climb):
    breaks = False

    def step(self, action):
        if self.breaks and self.level == 1:
            raise OSError("the simulator hung up")
        return super().step(action)


def test_the_phase_is_back_before_the_first_reset_of_environments_that_start_anew(tmp_path, monkeypatch):
    monkeypatch.setattr(Brittle, "breaks", True)
    curriculum = ladder({"promote": 1}, {}, episodes=2)
    with (
        pytest.raises(rollick.RollickError),
        rollick.Trainer(Brittle, **EACH_STEP, curriculum=curriculum, out=tmp_path / "run") as trainer,
    ):
        trainer.train(9)
    monkeypatch.setattr(Brittle, "breaks", False)
    with rollick.Trainer.resume(tmp_path / "run") as trainer:
        seen = rows_learned_from(trainer, "observation")
        trainer.train(9)
    assert set(seen()[0].ravel()) == {1}


def two(first=(), second=(), **options):
    return {"curriculum": {"phases": [{"promote": 0.5, **dict(first)}, dict(second)], **options}}


@pytest.mark.parametrize(
    "env, settings, message",
    [
        (Climb, two(second={"env": {"levle": 1}}), "curriculum.phases.1.*Did you mean 'level'"),
        (MAZE, two(second={"env": {"difficulty": 2}}), "phases.1.*difficulty must be from 0 to 1"),
        (Climb, two(second={"env": {"level": object()}}), "phases.1.env.*level cannot be saved"),
        (Climb, two(metric="mean_reward"), "curriculum.metric.*mean_return"),
        (Climb, two(metric="win_rate"), "needs opponents"),
        (Climb, two(metric="win_rate") | {"hierarchy": {"skills": "walk"}}, "needs opponents"),
        (Climb, two(policy="hunters"), "Unknown policy"),
        (Climb, two(second={"settings": {"n_steps": 5}}), "cannot change 'n_steps'.*gamma"),
        (Climb, two(second={"settings": {"gamma": 2}}), "phases.1.*gamma.*from 0 to 1"),
        (Climb, two(second={"settings": {"clip_range": None}}), "cannot turn clip_range off"),
        (Climb, two(second={"promote": 1}), "last phase"),
        (Climb, two({"promote": None}), "never reached"),
        (Climb, two({"demote": 0}), "first phase"),
        (Climb, two({"promote": 80}, metric="success_rate"), "from 0 to 1"),
        (Climb, two(second={"env": {"level": 1}, "demote": 0}), "could not undo 'level'"),
        (Climb, {"curriculum": [{"promote": 1}, {"promote": 1, "demote": 2}, {}]}, "Swap them"),
        (Climb, {"adaptive_difficulty": True}, "adaptive_difficulty.*'difficulty'"),
        (Climb, {"adaptive_difficulty": 0.01}, "step: 0.002"),
        (Climb, two({"env": {"level": 0}}) | {"adaptive_difficulty": "level"}, "both set 'level'"),
    ],
)
def test_mistakes_are_refused_at_the_start(env, settings, message):
    with pytest.raises(UsageError, match=message):
        rollick.Trainer(env, **TINY | settings)


@pytest.mark.parametrize("settings", [two(metric="success_rate"), {"adaptive_difficulty": "reward"}])
def test_an_environment_that_reports_no_success_is_refused_at_its_first_episode(settings):
    with rollick.Trainer(Constant, **TINY | settings) as trainer, pytest.raises(UsageError, match="is_success"):
        trainer.train(6)


@pytest.mark.slow
def test_adaptive_difficulty_leads_to_the_hardest_unseen_mazes():
    with rollick.Trainer(MAZE, env_kwargs={"levels": 1000}, adaptive_difficulty={"step": 0.002}) as trainer:
        trainer.train()
    held_out = {"difficulty": 1, "first_level": 1000}
    assert rollick.evaluate(trainer.policy, MAZE, 200, env_kwargs=held_out).mean_return > 0.8


def test_a_manager_does_not_win_by_earning_more_than_its_workers():
    settings = TINY | {"hierarchy": {"skills": "walk", "every": 2}, "adaptive_difficulty": "reward"}
    with rollick.Trainer(Constant, **settings) as trainer, pytest.raises(UsageError, match="cannot tell a win"):
        trainer.train(100)
