"""KLENT and AlphaZero."""

import dataclasses

import numpy as np
import pytest
import torch
from support.games import TIC_TAC_TOE
from support.runs import assert_resumes_exactly

import rollick
from rollick.algorithms.klent import improved_logits
from rollick.envs.compiled import definition
from rollick.experience import ACTION
from rollick.experience.columns import IMPROVED
from rollick.spaces import MASK

TINY = {"n_envs": 8, "n_steps": 4, "net_arch": [16], "encoder": "flatten", "engine": "tape"}


def test_klents_policy_maximises_its_regularised_objective():
    logits, q = torch.tensor([[0.3, -1.0, 2.0]]), torch.tensor([[0.5, 0.6, 0.2]])
    free = torch.zeros(1, 3, requires_grad=True)
    with torch.no_grad():
        free += improved_logits(logits, q, entropy_weight=0.07, kl_weight=0.2)
    log_probs = free.log_softmax(1)
    (log_probs.exp() * (q - 0.2 * (log_probs - logits.log_softmax(1)) - 0.07 * log_probs)).sum().backward()
    np.testing.assert_allclose(free.grad, 0, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*games repeated")
@pytest.mark.parametrize(("algo", "steps"), [("klent", 500_000), ("alphazero", 60_000)])
def test_self_play_alone_learns_to_hold_perfect_play_in_tic_tac_toe(algo, steps):
    settings = {"n_envs": 64, "n_steps": 8, "net_arch": [64, 64], "learning_rate": 3e-3, "encoder": "flatten"}
    with rollick.Trainer(TIC_TAC_TOE, algo, engine="tape", **settings) as trainer:
        trainer.train(steps)
    players = rollick.arena(TIC_TAC_TOE, {"agent": trainer.policy, "perfect": "minimax:9"}, 100).to_data()["players"]
    assert players["agent"]["losses"] < 15  # an untrained policy loses about 90


def _paid_in_thousands(world, square):
    over = _STEP(world, square)
    for seat in range(2):
        world.reward[seat] *= 1024
    return over


_STEP = definition(TIC_TAC_TOE).step


def test_the_size_of_the_rewards_changes_nothing():
    weights = []
    for game in (definition(TIC_TAC_TOE), dataclasses.replace(definition(TIC_TAC_TOE), step=_paid_in_thousands)):
        with rollick.Trainer(game, "klent", **TINY) as trainer:
            trainer.train(640)
        weights.append(trainer.policy)
    assert rollick.compare_weights(*weights) == {}
    assert weights[1].value_scale.item() == 1 / 1024


def test_a_turned_row_is_still_a_legal_move_in_its_position():
    with rollick.Trainer(TIC_TAC_TOE, "klent", **TINY) as trainer:
        learner, checked = trainer.roster.learning[0].learner, []

        def check():
            rows = learner.lanes.take(learner.lanes.rows)
            empty = rows["observation.observation"].sum(3).reshape(-1, 9) == 0
            assert (rows[MASK] == empty).all()
            assert ((rows[IMPROVED] > 0) == empty).all()
            assert np.take_along_axis(empty, rows[ACTION].astype(int), 1).all()
            checked.append(len(empty))

        learner.passes.run = check
        trainer.train(200)
    assert "8 symmetries" in learner.describe()[0]
    assert sum(checked) > 150


@pytest.mark.parametrize(
    ("algo", "network"),
    [
        ("klent", {"encoder": {"name": "board", "blocks": 1}, "net_arch": [], "dueling": True}),
        ({"name": "alphazero", "simulations": 4}, {}),
    ],
)
def test_it_resumes_exactly_and_exports(tmp_path, algo, network):
    self_play = {"opponents": ["mcts:4"], "snapshot_every": 200, "swap_every": 100}
    assert_resumes_exactly(tmp_path, TIC_TAC_TOE, algo, steps=1400, self_play=self_play, **TINY | network)
    assert rollick.export(tmp_path / "run", tmp_path / "policy.onnx")[0].path.exists()


@pytest.mark.parametrize(
    ("env", "algo", "settings", "named"),
    [
        ("rollick/Pendulum-v1", "klent", {}, "one Discrete action.*ppo"),
        (TIC_TAC_TOE, "klent", {"memory": "gru"}, "memory.*ppo"),
        ("rollick/LightCycles-v0", "alphazero", {}, "(?i)search"),
        (TIC_TAC_TOE, "alphazero", {"collectors": 1}, "collectors.*klent"),
    ],
)
def test_what_it_cannot_do_is_refused_at_the_start(env, algo, settings, named):
    with pytest.raises(rollick.UsageError, match=named):
        rollick.Trainer(env, algo, **TINY | settings)


@pytest.mark.parametrize(
    ("given", "algo"),
    [
        ({}, "klent"),
        ({"n_steps": 8}, "klent"),
        ({"simulations": 4}, "alphazero"),
        ({"perfect_information": False}, None),
    ],
)
def test_auto_takes_them_for_a_game_that_is_known_to_hide_nothing(given, algo):
    with rollick.Trainer(TIC_TAC_TOE, steps=100_000, **given) as trainer:
        chosen = trainer.config.run
    assert chosen.algo.name == algo if algo else chosen.algo.name not in ("klent", "alphazero")
    assert chosen.self_play is not None
