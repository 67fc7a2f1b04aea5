import json

import numpy as np
import pytest
from gymnasium import spaces
from support.recordings import episodes_of, rows_of

from rollick.datasets import open_sources
from rollick.errors import UsageError

#: Three episodes of two steps each. Only the first truly ends.
STEPS = {"obs": [0, 1, 10, 11, 20, 21], "action": [0, 1, 0, 1, 0, 1]}
TRUE_END, CUT, EITHER = [0, 1, 0, 0, 0, 0], [0, 0, 0, 1, 0, 1], [0, 1, 0, 1, 0, 1]


@pytest.fixture(params=["arrays", "npz", "csv", "jsonl"])
def saved(request, tmp_path):
    def save(**more):
        data, path = STEPS | more, tmp_path / f"log.{request.param}"
        rows = list(zip(*data.values(), strict=True))
        if request.param == "npz":
            np.savez(path, **data)
        elif request.param == "csv":
            path.write_text("\n".join(",".join(map(str, row)) for row in [data, *rows]))
        elif request.param == "jsonl":
            path.write_text("\n".join(json.dumps(dict(zip(data, row, strict=True))) for row in rows))
        return data if request.param == "arrays" else path

    return save


def found(given, columns=None):
    return [
        (each.columns["observation"][:-1].ravel().tolist(), each.terminated) for each in rows_of(given, columns=columns)
    ]


@pytest.mark.parametrize(
    "marks",
    [
        {"terminals": TRUE_END, "timeouts": CUT},
        {"is_terminal": TRUE_END, "is_last": EITHER},
        {"dones": EITHER, "infos/TimeLimit.truncated": CUT},
        {"terminations": TRUE_END, "episode_starts": [1, 0, 1, 0, 1, 0]},
        {"terminated": TRUE_END, "traj_id": [7, 7, 8, 8, 9, 9]},
        {"terminated": TRUE_END, "timestep": [1, 2, 1, 2, 1, 2]},
        {"terminated": TRUE_END, "next_obs": [1, 2, 11, 12, 21, 22]},
        {"terminated": TRUE_END, "next_obs": [1, 2, 11, 12, 21, 22], "episode": [0, 0, 1, 1, 1, 1]},
    ],
)
def test_episodes_are_found_however_they_are_marked(saved, marks):
    assert found(saved(**marks)) == [([0, 1], True), ([10, 11], False), ([20, 21], False)]


def test_copies_of_an_environment_are_told_apart(saved):
    log = saved(env_id=[0, 1, 0, 1, 0, 1], terminated=[0, 0, 1, 0, 0, 0])
    assert found(log) == [([0, 10], True), ([20], False), ([1, 11, 21], False)]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("task_done", EITHER),
        ("masks", [1, 1, 0, 1, 1, 1]),
        ("was_reset", EITHER),
        ("game_id", [0, 0, 1, 1, 2, 2]),
        ("t", [0, 1, 2, 0, 1, 2]),
    ],
)
def test_a_column_that_suggests_other_episodes_is_named(saved, name, values):
    with pytest.raises(UsageError, match=f"dataset_columns.ignore={name}"):
        open_sources(saved(**{name: values}))
    assert found(saved(**{name: values}), {"ignore": name}) == [(STEPS["obs"], False)]


def test_such_a_column_may_agree_with_the_episodes(saved):
    log = saved(terminated=EITHER, end_reason=["", "fell"] * 3, player=list("aabbaa"), t=[0, 1] * 3, id=range(6))
    assert found(log) == [([0, 1], True), ([10, 11], True), ([20, 21], True)]


@pytest.mark.parametrize("marks", [{"dones": EITHER}, {"episode": [0, 0, 1, 1, 2, 2], "task_done": TRUE_END}])
def test_an_ending_of_no_stated_kind_is_unclear(saved, marks):
    name = list(marks)[-1]
    (source,) = open_sources(saved(**marks))
    assert source.lengths == [2, 2, 2]
    assert f"{name!r} does not say how episodes ended" in source.unclear
    assert open_sources(saved(**marks), {"terminated": name})[0].unclear is None


def test_the_time_limits_in_a_list_of_infos_count():
    infos = [{"TimeLimit.truncated": True} if cut else {} for cut in CUT]
    assert [each.terminated for each in episodes_of(STEPS | {"dones": EITHER, "infos": infos})] == [True, False, False]


def test_a_listed_episode_may_not_hide_a_reset():
    with pytest.raises(UsageError, match="the next observation of step 1 is not the observation that follows"):
        episodes_of([STEPS | {"next_obs": [1, 2, 11, 12, 21, 22]}])
    with pytest.raises(UsageError, match="goes on after it is done at step 1"):
        episodes_of([STEPS | {"dones": EITHER}])


def test_short_episodes_are_read_together_and_a_fault_is_still_named():
    data = {"obs": np.zeros(900), "action": np.zeros(900), "episode": np.arange(900)}
    assert len(list(open_sources(data)[0].read_joined(range(900)))) == 1
    data["action"][617] = 5
    with pytest.raises(UsageError, match="episode 617: action is 5 at step 0"):
        rows_of(data, spaces.Box(-1, 1, ()), spaces.Discrete(2))
