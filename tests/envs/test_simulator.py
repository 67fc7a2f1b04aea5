import threading

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from support.toy_envs import play

from rollick.envs.adapters.simulators import simulator_of
from rollick.envs.compiled import CompiledEnv, as_python, definition, integer
from rollick.envs.simulator import OVER
from rollick.errors import UsageError
from rollick.spaces import MASK

TIC_TAC_TOE = ["rollick/TicTacToe-v0", "classic/tictactoe_v3", "openspiel:tic_tac_toe"]


def rows(*values):
    return np.array(values, np.int64)


def opened(make, env, **settings):
    if "openspiel" in str(env):
        pytest.importorskip("pyspiel")
    return make(env, **settings)


@pytest.mark.parametrize("env", TIC_TAC_TOE)
def test_a_copy_shows_and_earns_what_the_game_does_and_leaves_it_alone(make, env):
    worlds, twin = opened(make, env, n_envs=2), opened(make, env, n_envs=2)
    simulator = worlds.simulator(2, 4)
    for tick in range(12):
        simulator.copy(rows(1, 0), rows(2, -1))
        simulator.play_out(rows(2, -1), rows(tick, 0))
        turn = simulator.turn[0]
        assert play(worlds, 1, seed=tick) == play(twin, 1, seed=tick)
        simulator.step(rows(2, -1), rows(worlds.commands[turn][1, 0], 0), rows(3, 0), rows(0, 0))
        assert simulator.reward[0].tolist() == worlds.reward[1].tolist()
        assert simulator.turn[0] == (OVER if worlds.over[1] else worlds.acting[1].argmax())
        for key, column in () if worlds.over[1] else worlds.observation[simulator.turn[0]].items():
            np.testing.assert_array_equal(simulator.observation[key][0], column[1])
    assert not simulator.by_chance.any()


@pytest.mark.parametrize(("env", "count"), [(TIC_TAC_TOE[0], 4000), (TIC_TAC_TOE[1], 100), (TIC_TAC_TOE[2], 4000)])
def test_random_play_wins_tic_tac_toe_for_the_first_player_as_often_as_is_known(make, env, count):
    simulator = opened(make, env).simulator(count, 1)
    simulator.copy(np.zeros(count, int), rows(0, *[-1] * (count - 1)))
    returns = simulator.play_out(np.zeros(count, int), np.arange(count) * 7919)
    assert not returns.sum(axis=1).any()
    assert (returns[:, 0] == 1).mean() == pytest.approx(737 / 1260, abs=2 / count**0.5)


def _roll(world, action):
    world.reward[world.turn] = integer(world, 6) if action else 0
    return action == 1


DICE = CompiledEnv(
    observation_space=spaces.Box(0, 1, (1,)),
    action_space=spaces.Discrete(2),
    seats=["a", "b"],
    turn_based=True,
    perfect_information=True,
    reset=lambda world: None,
    step=_roll,
)


class Plain(pettingzoo.utils.BaseWrapper):
    """Makes a game one of the user's own."""


class Rolled(pettingzoo.AECEnv):
    possible_agents = ("a", "b")

    def __init__(self, source):
        self.source, self.own = source, np.random.default_rng(1)

    def observation_space(self, agent):
        return DICE.observation_space

    def action_space(self, agent):
        return DICE.action_space

    def observe(self, agent):
        return np.zeros(1, np.float32)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.infos = ["a", "b"], "a", {}
        self.rewards, self.terminations, self.truncations = ({"a": 0, "b": 0} for _ in range(3))

    def step(self, action):
        if action:
            self.rewards["a"] = int(6 * (self.own if self.source == "own" else np.random).random())
            self.terminations = {"a": True, "b": True}


@pytest.mark.parametrize("env", [DICE, lambda: Rolled("own"), lambda: Rolled("global")])
def test_chance_is_marked_and_comes_from_the_moves_seed_alone(make, env):
    def rolled(seed):
        simulator = make(env, seed, perfect_information=True).simulator(40, 41)
        simulator.copy(np.zeros(40, int), rows(40, *[-1] * 39))
        simulator.step(np.full(40, 40), np.arange(40) > 0, np.arange(40), np.arange(40))
        assert simulator.by_chance.tolist() == [0] + [1] * 39
        return simulator.reward[1:, 0].tolist()

    assert rolled(1) == rolled(2)
    assert set(rolled(1)) == set(range(6))


def test_chance_nodes_of_openspiel_are_drawn_anew(make):
    simulator = opened(make, "openspiel:pig").simulator(40, 41)
    simulator.copy(np.zeros(40, int), rows(40, *[-1] * 39))
    simulator.step(np.full(40, 40), np.zeros(40, int), np.arange(40), np.arange(40))
    assert simulator.by_chance.all()
    assert set(simulator.turn) == {0, 1}


@pytest.mark.parametrize("kind", ["compiled", "pettingzoo", "openspiel"])
def test_a_live_game_is_copied_as_it_is_now(make, kind):
    if kind == "openspiel":
        game = pytest.importorskip("pyspiel").load_game("tic_tac_toe").new_initial_state()
        move, seat = game.apply_action, make(TIC_TAC_TOE[2]).seats[0]
    else:
        game = as_python(definition(TIC_TAC_TOE[0]))
        game = game if kind == "compiled" else pettingzoo.make("aec", "classic/tictactoe-v3")
        game.reset()
        move, seat = game.step, make(TIC_TAC_TOE[0]).seats[0]
    simulator = simulator_of(game, seat, 1, 2)
    for square in (0, 3, 1, 4):
        move(square)
    simulator.copy(rows(0), rows(0))
    assert np.flatnonzero(simulator.observation[MASK][0]).tolist() == [2, 5, 6, 7, 8]
    simulator.step(rows(0), rows(2), rows(1), rows(0))
    assert (simulator.turn[0], simulator.reward[0].tolist()) == (OVER, [1, -1])


def locked():
    game = Rolled("own")
    game.lock = threading.Lock()
    return game


def sharing():
    board = np.zeros(1, np.float32)

    class Shared(Rolled):
        def observe(self, agent):
            return board.copy()

        def step(self, action):
            board[0] = 1

    return Shared("own")


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("CartPole-v1", {}, "game of turns"),
        ("rollick/CartPole-v1", {}, "game of turns"),
        ("rollick/LightCycles-v0", {}, "would peek"),
        ("openspiel:kuhn_poker", {}, "would peek"),
        (lambda: Rolled("own"), {}, "perfect_information=true"),
        ("classic/tictactoe_v3", {"workers": 1}, "no workers"),
        ("rollick/TicTacToe-v0", {"frame_stack": 2}, "frame_stack"),
        (locked, {"perfect_information": True}, "cannot be copied"),
        (sharing, {"perfect_information": True}, "shares its state"),
    ],
)
def test_a_game_that_cannot_be_searched_is_told_why(make, env, settings, message):
    with pytest.raises(UsageError, match=message):
        opened(make, env, **settings).simulator(1, 1).copy(rows(0), rows(0))


@pytest.mark.parametrize(("env", "count"), [("rollick/TicTacToe-v0", 7), ("rollick/ConnectFour-v0", 1)])
def test_a_symmetry_maps_a_whole_game_onto_another(make, env, count):
    worlds = make(env)
    assert len({seen.tobytes() for seen, _ in worlds.symmetries}) == count
    simulator, random = worlds.simulator(2, 2), np.random.default_rng(0)
    boards, masks = simulator.observation["observation.observation"], simulator.observation[MASK]
    for seen, moves in worlds.symmetries:
        simulator.copy(rows(0, 0), rows(0, 1))
        while simulator.turn[0] != OVER:
            assert (boards[1].ravel() == boards[0].ravel()[seen]).all()
            assert (masks[1] == masks[0][moves]).all()
            move = random.choice(np.flatnonzero(masks[1]))
            simulator.step(rows(0, 1), rows(moves[move], move), rows(0, 1), rows(0, 0))
            assert (simulator.turn[0], *simulator.reward[0]) == (simulator.turn[1], *simulator.reward[1])


def test_symmetries_are_checked_and_do_not_pass_through_a_wrapper(make):
    assert not make("rollick/TicTacToe-v0", wrappers=Plain).symmetries
    wrong = definition("rollick/TicTacToe-v0")
    object.__setattr__(wrong, "symmetries", [(np.arange(9), np.arange(9))])
    with pytest.raises(UsageError, match="18 numbers"):
        make(wrong)
