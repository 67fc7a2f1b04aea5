import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from rollick.envs.compiled import CompiledEnv, CompiledWorlds, as_python, definition, integer, normal, uniform
from rollick.errors import EnvError, StorageError, UsageError
from rollick.spaces import TERMINATED, TRUNCATED


def start_counting(world):
    world.observation[1] = world.start
    world.observation[2], world.observation[3] = uniform(world, 2.0, 4.0), normal(world)
    world.observation[4] = integer(world, 3)


def count(world, action):
    """Action 1 ends the episode, and action 2 indexes outside an array."""
    world.observation[0] += np.ones(2)[action]
    world.success = action
    return 0.5 + world.elapsed, action == 1


COUNTER = CompiledEnv(
    observation_space=spaces.Box(-np.inf, np.inf, (5,)),
    action_space=spaces.Discrete(3),
    parameters={"start": 0.0},
    max_episode_steps=3,
    reset=start_counting,
    step=count,
)


def counters(number, seed=0, **arguments):
    worlds = CompiledWorlds(COUNTER, "Counter", number, seed, **arguments)
    worlds.reset()
    return worlds


def tick(worlds, actions=0):
    worlds.commands[0][:, 0] = actions
    worlds.step()
    return worlds.observation[0]["observation"].copy()


def history(worlds, ticks):
    """Everything that a collector reads, under a fixed run of legal actions."""
    random, rows = np.random.default_rng(0), []
    for _ in range(ticks):
        for seat, (seen, commands) in enumerate(zip(worlds.observation, worlds.commands, strict=True)):
            rows += [column[worlds.acting[:, seat] == 1] for column in seen.values()]
            choices = random.random((worlds.count, worlds.seats[seat].action.mask_size or 2)) * seen.get("mask", 1)
            commands[:, 0] = choices.argmax(axis=1)
        worlds.step()
        rows += [array.copy() for array in (worlds.acting, worlds.reward, worlds.ending, worlds.over)]
    return b"".join(row.tobytes() for row in rows)


def test_an_ending_keeps_the_last_observation_and_begins_the_next_episode():
    worlds = counters(3)
    tick(worlds)
    assert list(tick(worlds, [1, 0, 0])[:, 0]) == [0, 2, 2]
    assert (list(worlds.ending[:, 0]), worlds.final_observation[0]["observation"][0, 0]) == ([TERMINATED, 0, 0], 2)
    assert list(tick(worlds, [0, 0, 1])[:, 0]) == [1, 0, 0]
    assert list(worlds.ending[:, 0]) == [0, TRUNCATED, TERMINATED]  # the last is both, and terminated wins
    assert list(worlds.final_observation[0]["observation"][1:, 0]) == [3, 3]
    assert list(worlds.reward[:, 0]) == [0.5, 2.5, 2.5]
    assert (list(worlds.over), list(worlds.success[1:])) == ([0, 1, 1], [0, 1])
    worlds.reset()
    assert not (worlds.reward.any() or worlds.ending.any() or worlds.over.any())
    assert worlds.acting.all()


def test_the_time_limit_can_be_replaced():
    worlds = counters(1, max_episode_steps=5)
    assert [tick(worlds)[0, 0] for _ in range(6)] == [1, 2, 3, 4, 0, 1]


def test_the_routine_is_a_step():
    worlds = counters(2)
    assert worlds.routine.run() == 0
    assert list(worlds.observation[0]["observation"][:, 0]) == [1, 1]


def test_draws_have_their_distributions():
    _, _, flat, bell, whole = counters(5000).observation[0]["observation"].T
    assert stats.kstest(flat, stats.uniform(2, 2).cdf).pvalue > 1e-4
    assert stats.kstest(bell, "norm").pvalue > 1e-4
    assert stats.chisquare(np.bincount(whole.astype(int), minlength=3)).pvalue > 1e-4
    assert whole.max() == 2


def test_a_world_depends_on_the_seed_and_its_number_alone():
    few, many, other = (
        worlds.observation[0]["observation"] for worlds in (counters(2), counters(5), counters(5, seed=1))
    )
    np.testing.assert_array_equal(few, many[:2])
    assert len({*many[:, 2], *other[:, 2]}) == 10


def test_reseeding_gives_the_episodes_of_a_new_object():
    used = counters(3, seed=0)
    tick(used)
    used.reseed(7)
    used.reset()
    new = counters(3, seed=7)
    np.testing.assert_array_equal([tick(used) for _ in range(9)], [tick(new) for _ in range(9)])


@pytest.mark.parametrize(
    ("id", "control"),
    [
        ("rollick/Pendulum-v1", ("g", 3.0)),
        ("rollick/Maze-v0", ("family", "rooms")),
        ("rollick/ConnectFour-v0", ("connect", 3)),
        ("rollick/LightCycles-v0", None),
    ],
)
def test_restored_worlds_go_on_exactly_with_a_pending_control(id, control):
    saved, restored = (CompiledWorlds(definition(id), id, 4, seed) for seed in (0, 1))
    saved.reset()
    history(saved, 37)
    if control:
        saved.control(*control, [1, 2])
    state = saved.state_dict()
    expected = history(saved, 220)
    assert restored.load_state_dict(state) == []
    assert history(restored, 220) == expected


def test_a_state_of_other_worlds_is_refused():
    with pytest.raises(StorageError, match="do not fit Counter"):
        counters(2).load_state_dict(counters(3).state_dict())


def test_control_reaches_the_chosen_worlds_at_their_next_reset():
    worlds = counters(3)
    worlds.control("start", 5, [0, 1])
    assert list(tick(worlds, [1, 0, 1])[:, 1]) == [5, 0, 0]
    assert list(tick(worlds, 1)[:, 1]) == [5, 5, 0]
    worlds.control("start", 7)
    assert list(tick(worlds, 1)[:, 1]) == [7, 7, 7]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: counters(1).control("strat", 1), "Did you mean 'start'"),
        (lambda: counters(1).control("start", float("nan")), "finite number"),
        (lambda: counters(1).render(), "a `render` function"),
        (lambda: counters(1).text(), "no `text` function"),
        (lambda: counters(1, state=True), "no state for a central critic"),
    ],
)
def test_what_a_world_lacks_is_named(attempt, message):
    with pytest.raises(UsageError, match=message):
        attempt()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_index_outside_an_array_is_an_error_that_names_the_copy():
    with pytest.raises(EnvError, match=r"Counter \(copy 2\)"):
        tick(counters(4), [0, 0, 2, 0])
    env = as_python(COUNTER)
    env.reset()
    with pytest.raises(EnvError):
        env.step(2)
