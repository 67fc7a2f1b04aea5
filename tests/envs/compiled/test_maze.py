import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.sparse.csgraph import shortest_path

from rollick.envs.compiled import CompiledWorlds, definition, register
from rollick.spaces import TERMINATED, TRUNCATED

ID = "rollick/Maze-v0"
FAMILIES = ["winding", "branching", "looped", "rooms"]
SIDES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
register()


def mazes(count, seed=0, **env_kwargs):
    worlds = CompiledWorlds(definition(ID, **env_kwargs), ID, count, seed)
    worlds.reset()
    return worlds


def layout(record):
    return b"".join(record[name].tobytes() for name in ("open", "place", "goal"))


def success_rate(worlds, policy):
    """Over the first episode of each world."""
    results = np.full(worlds.count, np.nan)
    while np.isnan(results).any():
        worlds.commands[0][:, 0] = policy(worlds.observation[0]["observation"])
        worlds.step()
        won = worlds.ending[:, 0] == TERMINATED
        assert (worlds.reward[:, 0] == won).all()
        assert (worlds.success == won)[worlds.over == 1].all()
        results = np.where(np.isnan(results) & (worlds.over == 1), worlds.success, results)
    return results.mean()


def least_marked(observations):
    here = observations[:, :-3].reshape(-1, 3, 3, 4, 2)[:, 1, 1]
    return (here @ [100, 1]).argmin(axis=1)


@pytest.mark.parametrize("family", FAMILIES)
def test_all_cells_are_joined_and_the_goal_is_the_farthest(family):
    for record in mazes(8, family=family, difficulty=0.6).records:
        width = record["width"]
        joined = np.zeros((width,) * 4, bool)
        for row, column, side in np.argwhere(record["open"]):
            neighbour = (row, column) + SIDES[side]
            assert neighbour.min() >= 0
            joined[row, column, *neighbour] = True
        joined = joined.reshape(width**2, width**2)
        distances = shortest_path(joined, indices=record["place"] @ (width, 1))
        assert (joined == joined.T).all()
        assert distances[record["goal"] @ (width, 1)] == distances.max() < np.inf
        assert (joined.sum() == 2 * (width**2 - 1)) == (family in ("winding", "branching"))


def test_branching_mazes_have_twice_the_dead_ends_of_winding_ones():
    winding, branching = (mazes(20, family=family, difficulty=1).records["open"] for family in FAMILIES[:2])
    assert (branching.sum(axis=-1) == 1).sum() > 2 * (winding.sum(axis=-1) == 1).sum()


def test_a_level_is_one_maze_whatever_the_seed_and_ranges_are_kept_apart():
    training, again = (mazes(100, seed, levels=5, difficulty=1).records for seed in (0, 1))
    held_out = mazes(100, first_level=5, levels=5, difficulty=1).records
    assert (set(training["level"]), set(held_out["level"])) == (set(range(5)), set(range(5, 10)))
    assert (training["level"] != again["level"]).any()
    assert len({(record["level"], layout(record)) for record in [*training, *again]}) == 5
    assert len({layout(record) for record in [*training, *held_out]}) == 10


def test_a_mixed_level_is_that_level_of_one_of_the_families():
    families = {
        layout(record): family
        for family in FAMILIES
        for record in mazes(600, family=family, levels=30, difficulty=1).records
    }
    mixed = mazes(100, family="mixed", levels=30, difficulty=1).records
    assert {families[layout(record)] for record in mixed} == set(FAMILIES)


def test_difficulty_is_set_per_world_and_waits_for_the_next_episode():
    worlds = mazes(3, difficulty=0)
    worlds.control("difficulty", 1.0, [1])
    worlds.control("difficulty", 0.5, [2])
    assert list(worlds.records["width"]) == [2, 2, 2]
    for _ in range(12):  # 3 steps for each of 4 cells; always going up cannot reach the end of a U
        assert not worlds.over.any()
        worlds.step()
    assert list(worlds.ending[:, 0]) == [TRUNCATED] * 3
    assert list(worlds.records["width"]) == [2, 13, 8]


def test_the_observation_shows_the_walls_and_tries_nearby_and_points_to_the_goal():
    env = gymnasium.make(ID, difficulty=0.3).unwrapped
    env.reset(seed=0)
    env.action_space.seed(0)
    place, goal = env.world["place"].copy(), env.world["goal"]
    sides = np.zeros((7, 7, 4, 2))  # a ring of solid cells around the maze
    sides[..., 0] = 1
    sides[1:6, 1:6, :, 0] -= env.world["open"][:5, :5]
    for _ in range(40):
        side = env.action_space.sample()
        sides[*place + 1, side, 1] += 0.5
        if not sides[*place + 1, side, 0]:
            place += SIDES[side]
            sides[*place + 1, (side + 2) % 4, 1] += 0.5
        near = np.minimum(sides[place[0] : place[0] + 3, place[1] : place[1] + 3], 4)
        compass = np.array([*(goal - place), 1]) / max(abs(goal - place).sum(), 1)
        np.testing.assert_allclose(env.step(side)[0], [*near.flat, *compass], rtol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_hardest_mazes_defeat_chance_but_not_a_linear_policy(family):
    random = np.random.default_rng(0)
    chance = success_rate(mazes(300, family=family, difficulty=1), lambda seen: random.integers(4, size=len(seen)))
    assert chance < 0.04
    assert success_rate(mazes(300, family=family, difficulty=1), least_marked) > 0.9


def test_chance_often_solves_the_easiest_mazes():
    random = np.random.default_rng(0)
    assert success_rate(mazes(300, difficulty=0), lambda seen: random.integers(4, size=len(seen))) > 0.1


def test_gymnasium_gets_success_the_time_limit_and_a_difficulty_to_set():
    env = gymnasium.make(ID)
    check_env(env.unwrapped)
    env.set_wrapper_attr("difficulty", 0)
    env.reset(seed=0)
    assert [env.step(0)[3:] for _ in range(12)] == [(step == 11, {"is_success": False}) for step in range(12)]
    observation, outcome = env.reset()[0], [0, False, False]
    while not any(outcome[1:3]):
        observation, *outcome = env.step(least_marked(observation[None])[0])
    assert outcome == [1, True, False, {"is_success": True}]
