"""Searching players in real games."""

import json

import pettingzoo
import pytest
from support.games import SMALL, TIC_TAC_TOE
from support.runs import command

import rollick

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore:.*games repeated")]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """All but untrained, so that whatever it finds is the search's doing."""
    with rollick.Trainer(TIC_TAC_TOE, "ppo", out=tmp_path_factory.mktemp("run"), **SMALL) as trainer:
        trainer.train(64)
    return trainer.path


def losses(player, games=20, env=TIC_TAC_TOE, **options):
    standings = rollick.arena(env, {"it": player, "perfect": "minimax:9"}, games, **options)
    return standings.to_data()["players"]["it"]["losses"]


def test_search_never_loses_tic_tac_toe_to_perfect_play(run):
    assert losses(run) > 5
    assert losses(run, 10, simulations=20_000) == losses({"name": str(run), "simulations": 20_000}, 2) == 0
    assert losses("mcts:5000", 6) == 0


@pytest.mark.parametrize("budget", [{"simulations": 60}, {"move_time": "0.2s"}])
@pytest.mark.parametrize("name", ["classic/tictactoe-v3", TIC_TAC_TOE])
def test_a_loaded_policy_takes_the_win_in_the_game_that_it_is_shown_and_leaves_it_alone(run, name, budget):
    rollick.envs.compiled.register()
    game, policy = pettingzoo.make("aec", name), rollick.load(run, **budget)
    game.reset(seed=0)
    for move in (6, 0, 7, 4):
        game.step(move)
    observation = game.last()[0]
    assert policy.act(observation, game=game) == 8
    assert game.last()[0]["observation"].tolist() == observation["observation"].tolist()


def test_a_search_measures_values_in_the_games_own_rewards(run):
    with rollick.Trainer.resume(run) as trainer:
        moments = trainer.roster.learning[0].learner.lanes.state_dict()["moments"]
    assert rollick.load(run).value_scale.item() == pytest.approx((moments[2] / moments[0]) ** -0.5)


def test_the_commands_take_simulations(run):
    _, out, _ = command("arena", TIC_TAC_TOE, run, "minimax:9", "--games", 2, "--simulations", "20k", "--json")
    assert json.loads(out)["players"]["minimax:9"]["wins"] == 0
    _, out, _ = command("evaluate", run, "--episodes", 1, "--simulations", "20k", "--json")
    assert json.loads(out)["mean_length"] == 4.5  # a full board
    code, out, _ = command("play", run, "--opponent", "minimax:9", "--simulations", "20k", "--seed", 0)
    assert code == 0
    assert "draw" in out.lower()


def test_what_a_search_cannot_do_is_refused_by_name(run, tmp_path):
    policy = rollick.load(run, simulations=8)
    with pytest.raises(rollick.UsageError, match="needs the game itself"):
        policy.act({})
    with pytest.raises(rollick.UsageError, match="cannot be exported"):
        rollick.export(policy, tmp_path / "policy.onnx")
    with pytest.raises(rollick.UsageError, match="either simulations or a move_time"):
        rollick.load(run, simulations=8, move_time=1)
    with pytest.raises(rollick.UsageError, match="mcts:1000"):
        losses("mcts")
    with rollick.Trainer(TIC_TAC_TOE, "ppo", memory="gru", memory_size=4, **SMALL) as trainer:
        remembering = trainer.policy
    with pytest.raises(rollick.UsageError, match="memory"):
        losses(remembering, simulations=8)
