import io

import pytest
from pettingzoo.utils import parallel_to_aec
from support.games import SMALL, TIC_TAC_TOE, Auction, auction, first_legal
from support.runs import command

import rollick


def in_turns():
    return parallel_to_aec(Auction())


def trained(folder, env, **settings):
    with rollick.Trainer(env, out=folder / "run", **SMALL | settings) as trainer:
        trainer.train(1)
    return trainer.path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    policies = {"agent": {}, "bot": {"seats": "player_2", "scripted": first_legal}}
    return trained(tmp_path_factory.mktemp("play"), "classic/tictactoe-v3", policies=policies)


@pytest.fixture
def typing(monkeypatch):
    return lambda *lines: monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines)))


def test_a_person_is_asked_again_for_a_bad_move_and_sees_the_last_position(run, typing):
    typing("five", 5, 5, 1, "", 3, 7)
    code, out, _ = command("play", run, "--seat", 1)
    assert code == 0
    assert "'five' is not a move" in out
    assert "1 is not legal now. Choose from: 2, 3, 4, 6, 7, 8, 9." in out
    assert out.endswith(" O | O | X\n---+---+---\n 4 | X | 6\n---+---+---\n X | 8 | 9\n\nWinner: you (player_1).\n")


@pytest.mark.parametrize("lines", [["q"], []])
def test_a_person_meets_the_agent_by_default_sees_its_probabilities_and_can_leave(run, typing, lines):
    typing(*lines)
    code, out, _ = command("play", run)
    (line,) = (line for line in out.splitlines() if line.startswith("agent (player_1) plays"))
    assert (code, line.count("11%"), "Winner" in out) == (0, 9, False)


def test_two_agents_play_move_by_move_even_with_a_memory(tmp_path):
    run = trained(tmp_path, TIC_TAC_TOE, memory="gru", memory_size=4)
    code, out, _ = command("play", run, "--opponent", "minimax:9", "--seed", 0)
    assert code == 0
    assert out.endswith(("Winner: minimax:9 (player_1).\n", "A draw.\n"))
    assert out.count("agent (player_2) plays") >= 2


def test_a_game_with_no_picture_shows_the_observation(tmp_path, typing):
    with auction(out=tmp_path / "run") as trainer:
        trainer.train(1)
    typing(2, 2, 2)
    code, out, _ = command("play", trainer.path, "--seat", "right")
    assert (code, "right sees [2.]" in out) == (0, True)


def test_a_person_is_not_shown_what_only_the_agent_sees(tmp_path, typing):
    typing(0, 0, 0)
    _, out, _ = command("play", trained(tmp_path, f"{__file__}:in_turns"), "--seat", "right")
    assert (out.count("right sees"), out.count("left sees")) == (3, 0)


def test_what_cannot_be_played_is_named(run, tmp_path):
    assert "Unknown seat 'player_3'" in command("play", run, "--seat", "player_3")[2]
    assert "rollick watch" in command("play", trained(tmp_path, "rollick/CartPole-v1"))[2]
