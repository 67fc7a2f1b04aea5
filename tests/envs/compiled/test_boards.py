import dataclasses

import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, seed_test

from rollick.envs.compiled import CompiledWorlds, as_python, definition, register
from rollick.spaces import TERMINATED, ActionLayout, Layout, Seat

TWINS = [("rollick/ConnectFour-v0", "classic/connect_four-v3"), ("rollick/TicTacToe-v0", "classic/tictactoe-v3")]
register()


def assert_same(observation, expected):
    assert observation.keys() == expected.keys()
    for key in expected:
        np.testing.assert_array_equal(observation[key], expected[key], strict=True)


def played(id, moves, **env_kwargs):
    env = pettingzoo.make("aec", id, **env_kwargs)
    env.reset()
    for move in moves:
        env.step(move)
    return env


@pytest.mark.parametrize(("our_id", "their_id"), TWINS)
def test_every_move_equals_pettingzoos(our_id, their_id):
    ours, theirs = pettingzoo.make("aec", our_id), pettingzoo.make("aec", their_id)
    random, results = np.random.default_rng(0), set()
    for _ in range(80):
        ours.reset()
        theirs.reset()
        for agent in theirs.agent_iter():
            assert (ours.agent_selection, ours.agents) == (agent, theirs.agents)
            for anyone in theirs.agents if len(theirs.agents) == 2 else ():  # until the first has left the table
                assert_same(ours.observe(anyone), theirs.observe(anyone))
            observation, *outcome = theirs.last()
            assert list(ours.last()[1:]) == outcome
            move = None if outcome[1] else random.choice(np.flatnonzero(observation["action_mask"]))
            results.add((agent, outcome[0]))
            ours.step(move)
            theirs.step(move)
        assert ours.agents == []
    assert len(results) == 6


@pytest.mark.parametrize(("our_id", "their_id"), TWINS)
def test_batched_worlds_show_and_pay_what_pettingzoo_does(our_id, their_id):
    worlds, theirs = CompiledWorlds(definition(our_id), our_id, 3, seed=0), pettingzoo.make("aec", their_id)
    agent, random = theirs.possible_agents[0], np.random.default_rng(1)
    seat = Seat(
        Layout(theirs.observation_space(agent), skip=("action_mask",)), ActionLayout(theirs.action_space(agent)), True
    )
    assert worlds.seat_names == tuple(theirs.possible_agents)
    assert [ours.to_data() for ours in worlds.seats] == [seat.to_data()] * 2

    def last_world(columns):
        return {"observation": columns["observation.observation"][2], "action_mask": columns["mask"][2].view(np.int8)}

    worlds.reset()
    theirs.reset()
    for _ in range(300):
        assert list(worlds.acting[2]) == [name == theirs.agent_selection for name in worlds.seat_names]
        mover = worlds.acting[2].argmax()
        assert_same(last_world(worlds.observation[mover]), theirs.observe(theirs.agent_selection))
        for seen, commands in zip(worlds.observation, worlds.commands, strict=True):
            commands[:, 0] = (random.random(seen["mask"].shape) * seen["mask"]).argmax(axis=1)
        worlds.step()
        theirs.step(int(worlds.commands[mover][2, 0]))
        assert list(worlds.reward[2]) == list(theirs.rewards.values())
        assert list(worlds.ending[2]) == [TERMINATED * ended for ended in theirs.terminations.values()]
        if worlds.over[2]:
            for final, name in zip(worlds.final_observation, worlds.seat_names, strict=True):
                assert_same(last_world(final), theirs.observe(name))
            theirs.reset()


@pytest.mark.filterwarnings("ignore::UserWarning")  # advice that PettingZoo waives for its own board games, by name
@pytest.mark.parametrize("id", [ours for ours, _ in TWINS])
def test_pettingzoos_checks_accept_it(id):
    api_test(pettingzoo.make("aec", id), num_cycles=50)
    seed_test(lambda: pettingzoo.make("aec", id), num_cycles=20)


def has_line(stones, length):
    rows, columns = stones.shape
    lines = [*stones, *stones.T]
    lines += [side.diagonal(offset) for side in (stones, stones[::-1]) for offset in range(-rows, columns)]
    return any("1" * length in "".join(map(str, line)) for line in lines)


@pytest.mark.parametrize("connect", [2, 3, 5, 11])
def test_other_sizes_end_at_the_first_line_or_on_a_full_board(connect):
    env, random = played("rollick/ConnectFour-v0", [], rows=3, columns=11, connect=connect), np.random.default_rng(0)
    for _ in range(10):
        env.reset()
        while not env.terminations["player_0"]:
            mover = env.agent_selection
            env.step(random.choice(np.flatnonzero(env.observe(mover)["action_mask"])))
            board = env.observe(mover)["observation"]
            won = has_line(board[..., 0], connect)
            assert (env.rewards[mover], env.terminations[mover]) == (won, won or board.sum() == 33)


@pytest.mark.parametrize(("id", "moves"), [("rollick/ConnectFour-v0", [0] * 7), ("rollick/TicTacToe-v0", [4, 0, 4])])
def test_an_illegal_move_ends_the_game_and_costs_the_mover(id, moves):
    env = played(id, moves)
    assert list(env.rewards.values()) == [-1, 0]
    assert all(env.terminations.values())


def test_a_time_limit_truncates_both_players():
    env = played("rollick/TicTacToe-v0", [0, 1, 2], max_episode_steps=3)
    assert all(env.truncations.values())
    assert not any(env.terminations.values())


def test_text_shows_the_board_and_the_names_of_the_moves():
    env = played("rollick/ConnectFour-v0", [3, 3, 0], render_mode="ansi")
    assert env.render().splitlines()[-3:] == [". . . O . . .", "X . . X . . .", "1 2 3 4 5 6 7"]
    worlds = CompiledWorlds(definition("rollick/TicTacToe-v0"), "game", 1, seed=0)
    worlds.reset()
    worlds.commands[0][0] = worlds.action_names.index("6")
    worlds.step()
    assert worlds.text().splitlines()[::2] == [" 1 | 2 | 3", " 4 | 5 | X", " 7 | 8 | 9"]


def test_a_game_with_only_text_renders_as_text():
    env = dataclasses.replace(definition("rollick/TicTacToe-v0"), render=None)
    worlds = CompiledWorlds(env, "game", 1, seed=0)
    worlds.reset()
    assert worlds.render() == worlds.text()
    assert as_python(env).metadata["render_modes"] == ["ansi"]
