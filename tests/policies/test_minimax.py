import functools
from collections import Counter

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from scipy import stats

from rollick.envs.compiled import definition
from rollick.errors import UsageError
from rollick.policies.minimax import Minimax
from rollick.spaces import ActionLayout, Layout, Seat

TIC_TAC_TOE = definition("rollick/TicTacToe-v0").seat
CONNECT_FOUR = definition("rollick/ConnectFour-v0").seat


class Lines:
    """Stones in a line, slowly. A position is the squares of the player to move, and those of the other."""

    def __init__(self, rows, columns, connect, drops):
        self.shape, self.drops = (rows, columns, 2), drops
        self.lines = [
            frozenset((row + step * down, column + step * right) for step in range(connect))
            for row, column in np.ndindex(rows, columns)
            for down, right in ((0, 1), (1, 0), (1, 1), (1, -1))
        ]
        self.score = functools.cache(lambda position: -any(line <= position[1] for line in self.lines))

    def position(self, board):
        return tuple(frozenset(map(tuple, np.argwhere(board[..., plane]).tolist())) for plane in (0, 1))

    def board(self, position):
        board = np.zeros(self.shape, np.int8)
        for plane, squares in enumerate(position):
            for square in squares:
                board[*square, plane] = 1
        return board

    def landings(self, position):
        taken, (rows, columns, _) = position[0] | position[1], self.shape
        free = [(row, column) for row in range(rows) for column in range(columns) if (row, column) not in taken]
        return {column if self.drops else row * columns + column: (row, column) for row, column in free}

    def player(self, position):
        return (len(position[0]) + len(position[1])) % 2

    def moves(self, position):
        return [] if self.score(position) else list(self.landings(position))

    def after(self, position, move):
        return position[1], position[0] | {self.landings(position)[move]}


class Heap:
    """Take 1 or 2 stones, and move again after taking 2. Whoever takes the last stone wins."""

    seat = Seat(Layout(spaces.Discrete(20)), ActionLayout(spaces.Discrete(2, start=1)))

    def position(self, observation):
        return observation, 0, None

    def player(self, position):
        return position[1]

    def moves(self, position):
        return [take for take in (1, 2) if take <= position[0]]

    def after(self, position, move):
        stones, player, _ = position
        return stones - move, player if move == 2 else 1 - player, player

    def score(self, position):
        stones, player, last = position
        return 0 if stones else 1 if last == player else -1


def brute_force(game):
    """A function that gives all the best moves, from a search with no pruning."""

    @functools.cache
    def value(position, depth):
        moves = game.moves(position) if depth else []
        return max((worth(position, move, depth) for move in moves), default=game.score(position) * (1 + depth))

    def worth(position, move, depth):
        after = game.after(position, move)
        return value(after, depth - 1) * (1 if game.player(after) == game.player(position) else -1)

    return lambda position, depth: {
        move for move in game.moves(position) if worth(position, move, depth) == value(position, depth)
    }


def random_positions(game, games):
    random = np.random.default_rng(0)
    for _ in range(games):
        position = frozenset(), frozenset()
        while moves := game.moves(position):
            yield position
            position = game.after(position, int(random.choice(moves)))


def batch(player, board, rows):
    """Room for `rows` decisions on one board, and the routine that makes them."""
    commands, count = np.full((rows, 1), -1, np.float32), np.array([rows])
    masks = np.ones((rows, player.seat.action.mask_size), np.uint8)
    return player.bind(np.repeat(board[None], rows, axis=0), masks, commands, count), masks, commands, count


@pytest.mark.parametrize(
    ("seat", "game", "connect", "depths", "games"),
    [
        (TIC_TAC_TOE, Lines(3, 3, 3, drops=False), None, (1, 2, 3, 4, 9), 12),
        (CONNECT_FOUR, Lines(6, 7, 4, drops=True), None, (1, 2, 3), 2),
        (definition("rollick/ConnectFour-v0", rows=4, columns=3).seat, Lines(4, 3, 3, True), 3, (4, 5, 6, 20), 8),
    ],
)
def test_it_plays_all_the_best_moves_and_no_others(seat, game, connect, depths, games):
    best = brute_force(game)
    for depth in depths:
        player = Minimax(seat, depth, seed=0, connect=connect)
        for position in set(random_positions(game, games)):
            routine, _, commands, _ = batch(player, game.board(position), 150)
            assert routine.run() == 0
            assert set(commands.flat) == best(position, depth)


def test_at_depth_nine_it_never_loses_pettingzoos_tic_tac_toe():
    env, random = pettingzoo.make("aec", "classic/tictactoe-v3"), np.random.default_rng(0)
    observation_space, action_space = env.observation_space("player_1"), env.action_space("player_1")
    player = Minimax(Seat(Layout(observation_space, skip=("action_mask",)), ActionLayout(action_space), True), 9, 0)

    def result(perfect):
        env.reset()
        while not any(env.terminations.values()):
            observation = env.observe(env.agent_selection)
            legal = np.flatnonzero(observation["action_mask"])
            env.step(player.act(observation) if env.agent_selection in perfect else random.choice(legal))
        return env.rewards[perfect[0]]

    assert {result(env.possible_agents) for _ in range(20)} == {0}
    results = Counter(result([agent]) for agent in env.possible_agents for _ in range(60))
    assert results[-1] == 0 < results[0] < results[1]


def test_equal_moves_are_equally_likely():
    routine, _, commands, _ = batch(Minimax(CONNECT_FOUR, 2, seed=0), np.zeros((6, 7, 2), np.int8), 7000)
    routine.run()
    assert stats.chisquare(np.bincount(commands[:, 0].astype(int), minlength=7)).pvalue > 1e-4


def test_a_bound_routine_follows_the_count_the_masks_and_the_depth():
    board = np.zeros((6, 7, 2), np.int8)
    board[3:, 2, 1] = 1  # the other player is about to win in column 2
    player = Minimax(CONNECT_FOUR, 1, seed=0)
    routine, masks, commands, count = batch(player, board, 100)
    count[0], masks[0] = 99, np.arange(7) == 5
    routine.run()
    assert (commands[0, 0], set(commands[1:99, 0]), commands[99, 0]) == (5, set(range(7)), -1)
    player.depth = 2
    routine.run()
    assert (commands[0, 0], set(commands[1:99, 0])) == (5, {2})
    masks[41] = 0
    assert routine.run() == -1


@pytest.mark.parametrize("game", [None, Lines(3, 3, 3, drops=False)])
def test_a_restored_player_goes_on_as_the_saved_one_does(game):
    board = np.zeros((3, 3, 2), np.int8)
    saved, restored = Minimax(TIC_TAC_TOE, 2, seed=0, game=game), Minimax(TIC_TAC_TOE, 1, seed=1, game=game)
    assert [saved.act(board) for _ in range(12)] != [restored.act(board) for _ in range(12)]
    state = saved.state_dict()
    expected = [saved.act(board) for _ in range(12)]
    restored.load_state_dict(state)
    assert (restored.depth, [restored.act(board) for _ in range(12)]) == (2, expected)


@pytest.mark.parametrize("depth", [1, 2, 5])
def test_a_game_of_ones_own_gets_the_best_moves(depth):
    game = Lines(3, 3, 3, drops=False)
    player, best = Minimax(TIC_TAC_TOE, depth, seed=0, game=game), brute_force(game)
    for position in set(random_positions(game, 8)):
        assert {player.act(game.board(position)) for _ in range(2)} <= best(position, depth)


def test_a_player_may_move_twice_running():
    player, best = Minimax(Heap.seat, 12, seed=0, game=Heap()), brute_force(Heap())
    for stones in range(1, 12):
        assert {player.act(stones) for _ in range(20)} == best((stones, 0, None), 12)
    assert player.act(2, mask=[1, 0]) == 1
    assert not player.compiled


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Minimax(Heap.seat, 2, 0), "this game is neither"),
        (lambda: Minimax(definition("rollick/LightCycles-v0", view=1).seat, 2, 0, connect=3), "this game is neither"),
        (lambda: Minimax(definition("rollick/Pendulum-v1").seat, 2, 0, game=Heap()), "Discrete action space"),
        (lambda: Minimax(TIC_TAC_TOE, 0, 0), "whole number from 1"),
        (lambda: Minimax(TIC_TAC_TOE, 2.5, 0), "whole number from 1"),
        (lambda: Minimax(CONNECT_FOUR, 2, 0, connect=8), "no lines of 8"),
        (lambda: Minimax(TIC_TAC_TOE, 2, 0).act(np.ones((3, 3, 2))), "no legal move"),
        (lambda: Minimax(TIC_TAC_TOE, 2, 0).act(np.zeros((6, 7, 2))), "has shape"),
        (lambda: Minimax(Heap.seat, 2, 0, game=Heap()).act(0), "no legal move"),
        (lambda: batch(Minimax(Heap.seat, 2, 0, game=Heap()), np.zeros(1), 1), "Call `act`"),
    ],
)
def test_bad_input_is_refused(attempt, message):
    with pytest.raises(UsageError, match=message):
        attempt()
