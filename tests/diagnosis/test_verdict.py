"""The verdict, on tasks that are built to have one fault each, and on records that are written by hand."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from support.runs import command

import rollick
from rollick.diagnosis.record import Record
from rollick.diagnosis.verdict import judge

QUICK = {"algo": "ppo", "n_envs": 1, "n_steps": 200, "batch_size": 100, "n_epochs": 4, "net_arch": []}
QUICK |= {"learning_rate": 0.05, "gamma": 0.5, "activation": "tanh", "engine": "eager"}


class Cue(gymnasium.Env):
    """Healthy: the action that matches the sign of the observation is paid."""

    observation_space, action_space, length = Box(-1, 1, (1,)), Discrete(2), 60

    def __init__(self, sign=1):
        self.sign = sign

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time, reward = self.time + 1, float(self.pay(action))
        return self.observe(), reward, False, self.time == self.length, {}

    def observe(self):
        self.cue = self.np_random.uniform(-1, 1)
        return np.array([self.shown()], np.float32)

    def shown(self):
        return self.cue

    def pay(self, action):
        return action == (self.sign * self.cue > 0)


def variant(**changes):
    return type("Variant", (Cue,), changes)


def follow_the_cue(observation):
    return int(observation[0] > 0)


class Loan(Cue):
    """Borrowing pays at once, and costs double from step 50 on."""

    def pay(self, action):
        self.debt = action + (self.debt if self.time else 0)
        return action if self.time < 50 else -0.2 * self.debt

    def shown(self):
        return self.time / 60


class Lock(Cue):
    """Only 30 ones in a row are paid."""

    def pay(self, action):
        self.ones = action * (self.ones + 1)
        return self.ones == 30

    def shown(self):
        self.ones = self.ones if self.time else 0
        return self.ones / 30


FAULTS = {
    "no_reward": (Lock, {}),
    "inert_actions": (variant(pay=lambda self, action: self.cue), {}),
    "constant_observation": (variant(shown=lambda self: 0), {}),
    "uninformative_observation": (variant(shown=lambda self: self.np_random.uniform(-1, 1)), {}),
    "stuck_actions": (variant(action_space=Box(0, 5, (1,)), pay=lambda self, action: action[0] + self.cue), {}),
    "short_horizon": (Loan, {}),
    "endless_episodes": (variant(length=None), {"eval_max_steps": 50}),
    "overfitting": (Cue, {"eval_sets": {"other": {"env_kwargs": {"sign": -1}}}}),
}


def verdict_on(env, **settings):
    with rollick.Trainer(env, **QUICK | settings) as trainer:
        trainer.train(1600)
        return trainer.verdict()


@pytest.mark.filterwarnings("ignore:.*cut off")
@pytest.mark.parametrize("fault", FAULTS)
def test_it_names_the_fault_that_a_task_was_built_to_have(fault):
    env, settings = FAULTS[fault]
    assert verdict_on(env, **settings).faults == [fault]


def test_it_is_quiet_on_a_healthy_task_and_places_the_agent_between_random_play_and_a_perfect_rule():
    found = verdict_on(Cue, baseline=follow_the_cue)
    assert (found.faults, found.against["random"]) == ([], "better")
    assert found.against["baseline"] != "better"
    assert "your baseline (60)" in str(found)


def test_observations_that_the_agent_gains_from_are_not_called_useless_where_noise_hides_that_from_a_regression():
    noisy = variant(pay=lambda self, action: Cue.pay(self, action) + self.np_random.normal(0, 5))
    found = verdict_on(noisy, n_steps=800, batch_size=800, gamma=0, learning_rate=0.2, baseline=follow_the_cue)
    assert (found.faults, found.against["random"]) == ([], "better")


def test_useless_observations_are_named_though_one_action_for_all_of_them_beats_random_play():
    blind = variant(pay=lambda self, action: action + self.cue, shown=lambda self: self.np_random.uniform(-1, 1))
    found = verdict_on(blind)
    assert (found.faults, found.against["random"]) == (["uninformative_observation"], "better")


def test_a_baseline_that_breaks_the_cost_limit_is_named():
    class Dear(Cue):
        def step(self, action):
            return *super().step(action)[:4], {"cost": float(action)}

    with rollick.Trainer(Dear, baseline=lambda _: 1, cost_limit=45, **QUICK) as trainer:
        lines = [line for line in trainer.verdict().lines["Score"] if "no yardstick" in line]
    assert lines == ["Your baseline does not keep the cost_limit, so its return is no yardstick."]


def test_a_baseline_sees_the_environment_without_the_runs_frame_stack():
    assert "your baseline (60)" in str(verdict_on(Cue, baseline=follow_the_cue, frame_stack=3))


def test_in_a_game_the_scores_are_the_learners_whoever_is_named_first():
    settings = QUICK | {"n_steps": 8, "eval_episodes": 6}
    with rollick.Trainer("rollick/TicTacToe-v0", self_play=True, **settings) as trainer:
        assert "each learner" not in str(trainer.verdict())
    policies = {"expert": {"seats": "player_1", "scripted": "minimax:9"}, "pupil": {"seats": "player_2"}}
    with rollick.Trainer("rollick/TicTacToe-v0", policies=policies, baseline="minimax:9", **settings) as trainer:
        assert "your baseline (0)" in str(trainer.verdict())


def test_after_a_fall_back_the_earlier_policy_is_judged_and_the_latest_is_left_in_place(tmp_path, monkeypatch):
    with rollick.Trainer(Cue, out=tmp_path, **QUICK) as trainer:
        trainer.train(1600)
        with torch.no_grad():
            for weights in trainer.policy.head.parameters():
                weights.neg_()
        spoiled = trainer.policy.state_dict()
        monkeypatch.setattr(type(trainer.session), "fell_back", True)
        found = trainer.verdict()
        assert found.against["random"] == "better"
        assert "the checkpoint that did best" in str(found)
        assert not rollick.compare_weights(trainer.policy, spoiled)


def test_a_run_whose_environment_was_an_object_is_judged_by_its_reports_alone(tmp_path):
    with rollick.Trainer(lambda: Cue(), out=tmp_path, **QUICK) as trainer:
        trainer.train(200)
    with pytest.warns(UserWarning, match="env was a Python object"):
        assert "Score" not in rollick.verdict(tmp_path).lines


def record(curve, agent, **others):
    reports = [{"steps": 100 * n, "episodes": 100 * n, "mean_return": each} for n, each in enumerate(curve, start=1)]
    recent = [curve[-1] + offset for offset in (-1, 1) * 50]
    summary = {"steps": reports[-1]["steps"], "episodes": reports[-1]["episodes"], "recent_returns": recent}
    returns = {name: [mean + index % 3 - 1 for index in range(9)] for name, mean in {"agent": agent, **others}.items()}
    assessment = {"returns": {"default": returns}, "threshold": None, "capped": 0}
    return Record("run", {"env": "Paper-v0", "eval_deterministic": True}, reports, summary, assessment)


@pytest.mark.parametrize(
    ("curve", "faults", "improving", "command"),
    [
        ([10, 20, 30, 40, 50, 60, 70, 80], [], True, "rollick resume run --steps 1600"),
        ([10, 50, 79, 80, 81, 80, 79, 80], [], False, "rollick export run"),
        ([10, 50, 80, 80, 80, 70, 20, 20], ["collapse"], False, "rollick evaluate run --checkpoint best"),
        ([10, 30, 50, 60, 50, 50, 50, 50], [], False, "rollick export run"),
    ],
)
def test_the_curve_decides_what_comes_next(curve, faults, improving, command):
    found = judge(record(curve, agent=curve[-1], random=0))
    assert (found.faults, found.improving, found.lines["Next"]) == (faults, improving, [command])


@pytest.mark.parametrize(("algo", "faults"), [({"algo": "bc"}, ["overfitting"]), ({"algo": "iql", "beta": 3}, [])])
def test_only_a_clone_must_fit_the_episodes_that_were_held_out_and_either_can_be_estimated(algo, faults):
    reports = [{"steps": step, "held_out_loss": loss} for step, loss in enumerate([2, 1, 2, 3, 4], start=1)]
    found = judge(Record("run", {"dataset": ["log.csv"], **algo}, reports, {"steps": 5}, {}))
    assert (found.faults, found.lines["Next"]) == (faults, ["rollick estimate run", "rollick export run"])


@pytest.mark.parametrize(("end", "faults"), [(79, []), (20, ["collapse"])])
def test_a_fall_back_is_a_collapse_only_after_a_large_drop(end, faults):
    run = record([10, 50, 80, 80, 80, 80, end, end], agent=80, random=0)
    run.summary["default_checkpoint"] = "best"
    found = judge(run)
    assert (found.faults, found.lines["Next"]) == (faults, ["rollick export run"])


def test_an_agent_below_the_baseline_is_called_worse():
    found = judge(record([50] * 8, agent=50, baseline=62, random=0))
    assert found.lines["Score"][1] == "Worse than your baseline (62), by 12 (12 to 12) in the same episodes."


@pytest.mark.parametrize(("agent", "reason"), [(80, "tries other actions"), (20, "--sample"), (50.5, None)])
def test_a_gap_between_training_and_evaluation_is_explained(agent, reason):
    lines = judge(record([50] * 8, agent=agent, random=0)).lines["Learning"]
    assert len(lines) == 1 if reason is None else reason in lines[1]


def test_a_run_ends_with_its_verdict_which_is_the_same_on_request_and_in_the_report(tmp_path):
    run, settings = tmp_path / "run", ["--algo", "ppo", "n_steps=16", "n_epochs=1", "engine=eager"]
    _, ending, _ = command("train", "CartPole-v1", "--steps", 16, "--out", run, *settings)
    assert "short of the 475" in ending
    _, asked, _ = command("verdict", run)
    assert asked in ending
    rollick.plot(run, tmp_path / "report.html", clips=False)
    assert "short of the 475" in (tmp_path / "report.html").read_text()
    (run / "assessment.json").unlink()
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    assert command("verdict", run)[1] == asked
    assert before == {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
