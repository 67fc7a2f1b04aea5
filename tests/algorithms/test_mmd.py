import json

import numpy as np
import pytest
import torch
from support.runs import assert_resumes_exactly, command

import rollick
from rollick.algorithms.mmd import log_barrier
from rollick.evaluation.equilibrium import exact_exploitability

pyspiel = pytest.importorskip("pyspiel")

openspiel = pytest.importorskip("rollick.envs.construction.openspiel")

KUHN = "openspiel:kuhn_poker"
SMALL = {"algo": "mmd", "n_envs": 4, "n_steps": 16, "batch_size": 32, "net_arch": [8], "self_play": {"mirror": 1}}


def first_turn():
    state = pyspiel.load_game("kuhn_poker").new_initial_state().child(0).child(1)
    return openspiel.observation_of(state, 0)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("mmd") / "run"
    with rollick.Trainer(KUHN, out=out, learning_rate=0, init="orthogonal", **SMALL) as trainer:
        trainer.train(64)
    return out


def test_the_barrier_is_the_mean_negative_log_of_the_legal_actions(run):
    distributions = rollick.load(run).distributions
    logits = torch.tensor([[0.25, 0.75], [0.25, 0.75]]).log()
    found = log_barrier(distributions(logits, torch.tensor([[1, 1], [0, 1]], dtype=torch.uint8)))
    assert found.tolist() == pytest.approx([-np.log(0.25 * 0.75) / 2, 0])


def test_the_shipped_weights_trail_the_latest():
    with rollick.Trainer(KUHN, magnet_lag=1, engine="eager", **SMALL) as trainer:
        trainer.train(200)
        before = trainer.policy.state_dict()
        trainer.train(trainer.steps + 1)
        after, rate = trainer.policy.state_dict(), trainer.roster.learning[0].learner.lanes.quota / trainer.steps
    for name in (name for name in before if name.startswith("head.")):
        assert not np.allclose(after[name], after[f"latest.{name}"])
        np.testing.assert_allclose(
            after[name], before[name] + rate * (after[f"latest.{name}"] - before[name]), atol=1e-7
        )


def test_the_tape_sees_the_magnet_move():
    weights = []
    for engine in ("tape", "eager"):
        with rollick.Trainer(
            KUHN, magnet_coef=5, magnet_lag=0.5, learning_rate=0.01, engine=engine, **SMALL
        ) as trainer:
            trainer.train(400)
            weights.append(trainer.policy.state_dict())
    assert max(rollick.compare_weights(*weights).values(), default=0) < 1e-3


@pytest.mark.parametrize("memory", ["none", "gru"])
def test_it_resumes_exactly(tmp_path, memory):
    assert_resumes_exactly(tmp_path, KUHN, steps=384, memory=memory, **SMALL)


def test_both_sets_of_weights_start_from_another_run(run):
    with rollick.Trainer(KUHN, init_from=run, seed=5, engine="eager", **SMALL) as trainer:
        own, source = trainer.policy.state_dict(), rollick.load(run).state_dict()
    for name in (name for name in source if name.startswith(("actor.", "head."))):
        assert (own[name] == source[name]).all()
        assert (own[f"latest.{name}"] == source[name]).all()


def test_it_samples_wherever_it_is_used_unless_told_not_to(run):
    policy = rollick.load(run)
    assert {int(policy.act(first_turn())) for _ in range(40)} == {0, 1}
    assert len({int(policy.act(first_turn(), deterministic=True)) for _ in range(40)}) == 1
    drawn, best = (rollick.arena(KUHN, [run, policy], 60, deterministic=each).distinct for each in (None, True))
    assert drawn > 2 * 6 >= best  # there are six deals


@pytest.mark.slow
def test_an_export_draws_with_the_policys_probabilities(run, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    rollick.export(run, tmp_path / "kuhn.onnx")
    session, rows = runtime.InferenceSession(tmp_path / "kuhn.onnx"), 4000
    feed = {
        each.name: np.tile(value, (rows, 1))
        for each, value in zip(session.get_inputs(), first_turn().values(), strict=True)
    }
    assert session.run(None, feed)[0].mean() == pytest.approx(
        rollick.load(run).probabilities(first_turn())[1], abs=0.04
    )


class Even:
    def probabilities(self, batch):
        return batch["action_mask"].astype(float)


@pytest.mark.parametrize(
    ("game", "known"), [("kuhn_poker", 11 / 24), ("leduc_poker", 2.3736), ("matrix_rps", 0), ("go", None)]
)
def test_the_exploitability_of_even_play_is_the_published_one(game, known):
    found = exact_exploitability(pyspiel.load_game(game), [Even()] * 2, [True] * 2)
    assert found == (known and pytest.approx(known, abs=1e-4))


def test_evaluate_gives_the_exact_exploitability(run):
    found = json.loads(command("evaluate", run, "--json")[1])
    assert found["exploitability_is_exact"]
    assert found["exploitability"] == pytest.approx(11 / 24, abs=0.02)  # an untrained policy plays almost evenly


@pytest.mark.slow
def test_a_trained_response_bounds_the_exploitability_from_below(run):
    found = rollick.exploitability(run, 6000, max_episode_steps=9)  # which keeps it from being exact
    assert not found.is_exact
    assert 0.3 < found.value < 0.55


def test_auto_chooses_it_for_a_competitive_game_unless_that_is_known_to_hide_nothing():
    chosen = {}
    for env in (KUHN, "openspiel:matrix_rps", "openspiel:tic_tac_toe"):
        with rollick.Trainer(env, engine="eager") as trainer:
            chosen[env] = trainer.policy.is_mixed
    assert list(chosen.values()) == [True, True, False]
