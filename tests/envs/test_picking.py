import re

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.sets import Largest, largest

import rollick
from rollick.errors import UsageError
from rollick.spaces import MASK

PICKS = {"action": "observation.items"}


@pytest.mark.parametrize(
    ("settings", "picks"),
    [
        (largest(), PICKS),  # it fails on an item that is not there
        (largest("graph"), PICKS),
        (largest(choices=30, forgiving=True), PICKS),  # too many actions for moves
        (largest(choices=3, forgiving=True), {}),  # more items than actions
        (largest(forgiving=True) | {"picks": False}, {}),
        (largest(forgiving=True) | {"picks": "items"}, PICKS),
    ],
)
def test_whether_an_action_picks_is_found_out(make, settings, picks):
    assert make(**settings).seats[0].picks == picks


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (largest(forgiving=True), "unclear whether.*picks=items.*picks=false"),
        (largest() | {"picks": "itmes"}, "names no set"),
        (largest() | {"max_items": {"itmes": 9}}, "items"),
        (largest() | {"frame_stack": 2}, "frame_stack does not combine"),
        (largest() | {"sets": {"time": None}}, "to be a Box"),
    ],
)
def test_what_is_unclear_or_wrong_is_refused_at_the_start(make, settings, words):
    with pytest.raises(UsageError, match=words):
        make(**settings)


@pytest.mark.parametrize("vector", [False, True])
def test_only_the_items_that_are_there_and_the_actions_beyond_their_bound_are_legal(make, vector):
    def single():
        return Largest(choices=7)

    env = (lambda: gymnasium.vector.SyncVectorEnv([single] * 4)) if vector else single
    columns = make(env, picks=True, max_items=5, n_envs=4).observation[0]
    counts = (columns["observation.items"][:, :, 1] > 0).sum(1)
    assert counts.min() < 5
    assert columns[MASK].tolist() == [[*(np.arange(5) < count), 1, 1] for count in counts]


def test_a_part_of_an_action_picks_when_it_is_named(make):
    def env():
        made = Largest()
        made.action_space = spaces.Dict(how=spaces.Discrete(2), which=spaces.Discrete(5))
        return made

    with pytest.raises(UsageError, match="unclear"):
        make(env)
    assert make(env, picks={"which": "items"}).seats[0].picked == [("observation.items", slice(2, 7))]


def test_minigrid_s_mission_is_read_where_it_can_vary(make):
    pytest.importorskip("minigrid")
    worlds = make("MiniGrid-Fetch-5x5-N2-v0")
    seen = worlds.seats[0].observation.unpack({key: rows[0] for key, rows in worlds.observation[0].items()})
    assert re.fullmatch(r".* a \w+ (key|ball)", seen["mission"])
    assert worlds.seats[0].capacities == {"observation.mission": len(["you", "must", "fetch", "a", "red", "ball"])}


def test_auto_learns_a_pick_from_fresh_steps():
    with rollick.Trainer(Largest, steps=50_000) as trainer:
        header = str(trainer.describe())
    assert "ppo, as replaying a set" in header
    assert "action picks from observation.items" in header
