import numpy as np
import pytest
from support.toy_envs import play

from rollick.envs.compiled import AGAIN, LOSS, NEXT, as_python, board_game, definition
from rollick.envs.simulator import OVER
from rollick.errors import EnvError, UsageError
from rollick.spaces import MASK

OTHELLO_PASS = 64


@pytest.mark.parametrize(
    ("id", "size", "theirs"),
    [("Othello", 8, "othello"), ("Hex", 7, "hex(board_size=7)")],
)
def test_games_go_move_for_move_as_openspiels(id, size, theirs):
    game, random = pytest.importorskip("pyspiel").load_game(theirs), np.random.default_rng(0)
    env, passes = as_python(definition(f"rollick/{id}-v0", size=size)), 0
    for _ in range(30):
        env.reset()
        state = game.new_initial_state()
        while not state.is_terminal():
            if id == "Othello" and state.legal_actions() == [OTHELLO_PASS]:
                state.apply_action(OTHELLO_PASS)
                passes += 1
            observation, _, ended, *_ = env.last()
            assert not ended
            assert env.agent_selection == f"player_{state.current_player()}"
            assert np.flatnonzero(observation["action_mask"]).tolist() == state.legal_actions()
            if id == "Othello":
                planes = np.reshape(state.observation_tensor(), (3, 8, 8))[1:]
                np.testing.assert_array_equal(observation["observation"], np.moveaxis(planes, 0, -1))
            state.apply_action(move := random.choice(state.legal_actions()))
            env.step(move)
        assert all(env.terminations.values())
        assert list(env.rewards.values()) == state.returns()
    assert passes or id == "Hex"


@pytest.mark.parametrize(("id", "size"), [("Othello", 8), ("Hex", 7)])
def test_each_symmetry_keeps_the_legal_moves_and_the_stones(make, id, size):
    worlds = make(f"rollick/{id}-v0", env_kwargs={"size": size})
    play(worlds, 11)
    seat = worlds.acting[0].argmax()
    board, mask = (worlds.observation[seat][key][0] for key in ("observation.observation", MASK))
    assert len({seen.tobytes() for seen, _ in worlds.symmetries}) == (7 if id == "Othello" else 3)
    for seen, moves in worlds.symmetries:
        turned = board.ravel()[seen].reshape(size * size, -1)
        np.testing.assert_array_equal(turned[:, :2], board.reshape(size * size, -1)[moves, :2])
        assert not (turned[:, :2].any(axis=1) & mask[moves]).any()


def test_transposing_hex_swaps_the_sides():
    game = definition("rollick/Hex-v0", size=7)
    env = as_python(game)
    env.reset()
    first, second = (env.observe(agent)["observation"].ravel() for agent in env.agents)
    assert [(first[seen] == second).all() for seen, _ in game.symmetries] == [False, True, True]


def _is_free(board, player, move):
    return board[0, move] == 0


def _take(board, player, move):
    board[0, move] = 2 * player if move == 0 else player
    return AGAIN if move == 0 else LOSS if move == 3 else NEXT


def _stuck_player_loses(board, player):
    return -5


def row_of(length, pieces=2):
    return board_game((1, length), _is_free, _take, score=_stuck_player_loses, pieces=pieces)


@pytest.mark.parametrize(
    ("length", "moves", "movers", "rewards"),
    [
        (3, [0, 1, 2], [0, 0, 1], [-1, 1]),
        (3, [1, 2, 0], [0, 1, 0], [-1, 1]),
        (4, [1, 3], [0, 1], [1, -1]),
        (3, [1, 1], [0, 1], [0, -1]),
    ],
)
def test_the_rules_decide_who_moves_and_who_wins(length, moves, movers, rewards):
    env = as_python(row_of(length))
    env.reset()
    for move, mover in zip(moves, movers, strict=True):
        assert (env.agent_selection, any(env.terminations.values())) == (f"player_{mover}", False)
        env.step(move)
    assert all(env.terminations.values())
    assert list(env.rewards.values()) == rewards


def test_a_board_is_seen_from_each_side_written_drawn_and_searched(make):
    worlds = make(row_of(3))
    for move in (0, 1):
        worlds.commands[0][:] = move
        worlds.step()
    assert worlds.observation[1]["observation.observation"][0, 0].tolist() == [
        [0, 0, 0, 1, 0, 1], [0, 0, 1, 0, 0, 1], [0, 0, 0, 0, 0, 1],
    ]  # fmt: skip
    assert worlds.text() == "    a  b  c\n 1 X2  X  ."
    assert worlds.definition.cells(worlds.records[0]).tolist() == [[2, 1, 0]]
    assert worlds.render().std() > 0
    simulator, zero = worlds.simulator(1, 1), np.zeros(1, int)
    simulator.copy(zero, zero)
    simulator.step(zero, zero + 2, zero, zero)
    assert (simulator.turn[0], simulator.reward[0].tolist()) == (OVER, [-1, 1])


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_piece_that_the_planes_cannot_show_is_an_error(make):
    with pytest.raises(EnvError):
        make(row_of(3, pieces=1)).step()


def test_a_symmetry_must_fit_the_board():
    with pytest.raises(UsageError, match="rearrange"):
        board_game((2, 3), _is_free, _take, symmetries=[np.transpose])
