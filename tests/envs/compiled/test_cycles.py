import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, state_test
from scipy import stats

from rollick.envs.compiled import CompiledWorlds, definition, register
from rollick.errors import UsageError
from rollick.spaces import TERMINATED

ID = "rollick/LightCycles-v0"
THREE = {"players": 3, "size": 6, "view": 2}
HEADINGS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
register()


class PlainCycles:
    """The rules again, on sets, from the start that a compiled world drew."""

    def __init__(self, record):
        self.size = len(record["owner"])
        self.places = dict(enumerate(zip(record["row"].tolist(), record["column"].tolist(), strict=True)))
        self.headings = record["heading"].tolist()
        self.trails = set(self.places.values())

    def step(self, actions):
        for seat, place in self.places.items():
            self.headings[seat] = (self.headings[seat] + actions[seat] - 1) % 4
            self.places[seat] = tuple((place + HEADINGS[self.headings[seat]]).tolist())
        targets = list(self.places.values())
        out = [
            seat
            for seat, place in self.places.items()
            if place in self.trails or targets.count(place) > 1 or min(place) < 0 or max(place) >= self.size
        ]
        self.places = {seat: place for seat, place in self.places.items() if seat not in out}
        self.trails |= set(self.places.values())
        shares = np.zeros(len(actions))
        shares[out], shares[list(self.places)] = -len(self.places), len(out)
        return shares / (len(actions) - 1), out if len(self.places) > 1 else [*out, *self.places]

    def seen(self, seat, view):
        arena = np.zeros((self.size, self.size, 2), np.int8)
        for place in self.trails:
            arena[place] = 1, place in self.places.values() and place != self.places[seat]
        padded = np.dstack([np.pad(arena[..., plane], view, constant_values=1 - plane) for plane in (0, 1)])
        row, column = self.places[seat]
        return np.rot90(padded[row : row + 2 * view + 1, column : column + 2 * view + 1], self.headings[seat])


@pytest.mark.parametrize("env_kwargs", [{}, THREE, pytest.param({"players": 4, "size": 7}, marks=pytest.mark.slow)])
def test_every_tick_equals_a_plain_twins(env_kwargs):
    worlds, random = CompiledWorlds(definition(ID, **env_kwargs), ID, 2, 0, state=True), np.random.default_rng(0)
    seats, view, draws = range(len(worlds.seats)), env_kwargs.get("view", 5), 0
    worlds.reset()
    twin = PlainCycles(worlds.records[1])
    for _ in range(600):
        assert np.flatnonzero(worlds.acting[1]).tolist() == list(twin.places)
        for seat in twin.places:
            np.testing.assert_array_equal(worlds.observation[seat]["observation"][1], twin.seen(seat, view))
            marked = {(*place, rider) for rider, place in twin.places.items()}
            marked |= {(*place, len(seats)) for place in twin.trails}
            assert set(map(tuple, np.argwhere(worlds.observation[seat]["state"][1]))) == marked
        actions = random.integers(3, size=len(seats)).tolist()
        for seat in seats:
            worlds.commands[seat][:] = actions[seat]
        worlds.step()
        rewards, ended = twin.step(actions)
        np.testing.assert_allclose(worlds.reward[1], rewards)
        assert list(worlds.ending[1]) == [TERMINATED * (seat in ended) for seat in seats]
        assert worlds.over[1] == (len(twin.places) <= 1)
        if worlds.over[1]:
            draws += not twin.places
            twin = PlainCycles(worlds.records[1])
    assert draws > 0


def test_no_seat_starts_better_than_another():
    worlds = CompiledWorlds(definition(ID, **THREE), ID, 3000, seed=0)
    worlds.reset()
    starts = (worlds.records["row"] * 6 + worlds.records["column"]) * 4 + worlds.records["heading"]
    counts = np.array([np.bincount(start, minlength=144) for start in starts.T])
    assert stats.chi2_contingency(counts[:, counts.any(axis=0)]).pvalue > 1e-4


@pytest.mark.filterwarnings("ignore:.*(has more than|all zeros)")
@pytest.mark.parametrize("env_kwargs", [{}, THREE])
def test_pettingzoos_checks_accept_it(env_kwargs):
    def make(kind="parallel"):
        return pettingzoo.make(kind, ID, **env_kwargs)

    parallel_api_test(make(), num_cycles=50)
    parallel_seed_test(make, num_cycles=20)
    api_test(make("aec"), num_cycles=50)
    state_test(make("aec"), make(), num_cycles=5)


def test_a_missing_action_is_named():
    env = pettingzoo.make("parallel", ID)
    with pytest.raises(UsageError, match=r"Call reset\(\)"):
        env.step({})
    env.reset()
    with pytest.raises(UsageError, match="no action for player_1"):
        env.step({"player_0": 1})
