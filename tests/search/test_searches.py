"""Searches of tiny game trees whose best moves are known."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rollick
from rollick.engine import Engine
from rollick.envs.simulator import OVER, Simulator
from rollick.search.searches import GumbelSearch, PlayoutSearch
from rollick.search.tree import halving_schedule
from rollick.spaces import MASK, ActionLayout, Layout, Seat

SEAT = Seat(Layout(spaces.Box(0, np.inf, (1,))), ActionLayout(spaces.Discrete(3)), True)


def turn(seat, *after):
    """A position. A tuple of rewards ends the game, and a list holds outcomes that are equally likely."""
    return {"seat": seat, "after": after}


class Tree(Simulator):
    def __init__(self, roots, n_seats, simulations):
        super().__init__("tree", SEAT, n_seats, len(roots), len(roots) * (simulations + 1))
        self.roots, self.positions = roots, {}

    def copy(self, worlds, slots):
        for row in np.flatnonzero(slots >= 0):
            self._show(row, slots[row], self.roots[worlds[row]])

    def step(self, slots, moves, targets, seeds):
        for row in np.flatnonzero(slots >= 0):
            after = self.positions[slots[row]]["after"][moves[row]]
            self.by_chance[row] = isinstance(after, list)
            self._show(row, targets[row], after[seeds[row] % len(after)] if self.by_chance[row] else after)

    def play_out(self, slots, seeds):
        returns = np.zeros_like(self.reward)
        for row in np.flatnonzero(slots >= 0):
            position, rng = self.positions[slots[row]], np.random.default_rng(seeds[row])
            while not isinstance(position, tuple):
                options = position if isinstance(position, list) else position["after"]
                position = options[rng.integers(len(options))]
            returns[row] = position
        return returns

    def _show(self, row, slot, position):
        self.positions[slot], over = position, isinstance(position, tuple)
        self.turn[row], self.reward[row] = (OVER, position) if over else (position["seat"], 0)
        if not over:
            self.observation["observation"][row] = id(position) % 2**24
            self.observation[MASK][row] = np.arange(3) < len(position["after"])


def blank_policy():
    policy = rollick.AlphaZero(net_arch=[]).make_policy(SEAT, 0)
    for weights in policy.parameters():
        torch.nn.init.zeros_(weights)
    return policy


def searched(kind, roots, n_seats, simulations):
    simulator = Tree(roots, n_seats, simulations)
    search = PlayoutSearch(simulator) if kind == "playouts" else GumbelSearch(simulator, blank_policy(), Engine())
    return search, search.run(np.arange(len(roots)), simulations, seed=1).tolist()


WIN, DRAW, LOSS = (1, -1), (0, 0), (-1, 1)
PUZZLES = {
    "a trap that looks good on average": (turn(0, turn(1, WIN, WIN, LOSS), DRAW), 1),
    "a win by moving twice": (turn(0, DRAW, turn(0, LOSS, LOSS, WIN)), 1),
    "the second seat's win in three": (turn(1, DRAW, WIN, turn(0, turn(1, WIN, LOSS), turn(1, LOSS, WIN))), 2),
    "a bad gamble": (turn(0, [WIN, LOSS, LOSS, LOSS], DRAW), 1),
    "a good gamble": (turn(0, DRAW, [WIN, WIN, WIN, LOSS]), 1),
    "a reply that depends on the dice": (turn(0, (0.4, -0.4), [turn(0, WIN, LOSS), turn(0, LOSS, WIN)]), 1),
}


@pytest.mark.parametrize("kind", ["playouts", "gumbel"])
def test_a_search_finds_the_best_move_of_each_puzzle_in_one_batch(kind):
    roots, answers = zip(*PUZZLES.values(), strict=True)
    _, moves = searched(kind, roots * 3, 2, 300)
    assert dict(zip(PUZZLES, np.reshape(moves, (3, -1)).T.tolist(), strict=True)) == {
        name: [answer] * 3 for name, answer in zip(PUZZLES, answers, strict=True)
    }


@pytest.mark.parametrize("kind", ["playouts", "gumbel"])
def test_each_of_three_seats_plays_for_itself(kind):
    # The second seat could ruin the first, but does better by letting it win.
    root = turn(0, (0, 0, 0), turn(1, (-2, -1, 3), (1, 1, -2)))
    assert searched(kind, [root], 3, 200)[1] == [1]


def test_a_gamble_is_worth_its_expectation():
    search, _ = searched("gumbel", [turn(0, [WIN, WIN, WIN, LOSS])], 2, 2000)
    assert search.forest.root_values()[0] == pytest.approx(0.5, abs=0.06)


def test_the_improved_policy_is_the_softmax_of_the_completed_values():
    # Two simulations try the win and the loss, which rescale to 1 and 0. The gain is (50 + 1) * 0.1.
    search, _ = searched("gumbel", [turn(0, WIN, LOSS)], 2, 2)
    np.testing.assert_allclose(search.forest.improved[0], np.array([np.exp(5.1), 1, 0]) / (np.exp(5.1) + 1))


def test_sequential_halving_gives_the_better_half_twice_the_visits():
    assert halving_schedule(16)[4].tolist() == [0] * 4 + [1] * 4 + [2, 2, 3, 3, 4, 4, 5, 5]


def test_a_network_cannot_judge_a_game_that_is_not_zero_sum_but_playouts_can():
    root = turn(0, (0, 0), (1, 1))
    assert searched("playouts", [root], 2, 20)[1] == [1]
    with pytest.raises(rollick.UsageError, match=r"one seat wins what the others lose.*\[1.0, 1.0\]"):
        searched("gumbel", [root], 2, 20)
