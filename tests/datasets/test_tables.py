import json

import numpy as np
import pytest
from gymnasium import spaces
from support.recordings import rows_of

from rollick.errors import UsageError

CLEAN = """episode,obs_0,obs_1,action,reward,terminated,truncated
a,0.5,1250.25,1,1.5,0,0
a,-0.25,2,0,-0.5,1,0
b,0.75,3,2,2.5,0,1
"""
BOX = spaces.Box(-np.inf, np.inf, (2,))


def read(folder, text, *spaces, name="log.csv", **options):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return [
        (rows.columns["observation"].tolist(), rows.actions.ravel().tolist(), rows.rewards.tolist(), rows.terminated)
        for rows in rows_of(folder / name, *spaces, **options)
    ]


def as_json_lines():
    records = [
        {"episode": "a", "obs": [0.5, 1250.25], "action": 1, "reward": 1.5},
        {"episode": "b", "obs": [0.75, 3], "action": 2, "reward": 2.5, "truncated": True},
        {"action": 0, "episode": "a", "obs": [-0.25, 2], "reward": -0.5, "terminated": True},
    ]
    return "\n".join(map(json.dumps, records))


SAVED = {
    "clean": CLEAN,
    "excel": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "german": "sep=;\n"
    + CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250").replace(";1;0\n", ";WAHR;\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "titled": "Pump trial, March\n\n" + CLEAN.replace("\nb", "\n,,,,,,\nb") + "\n\n",
    "headed": CLEAN.replace("episode,obs_0,obs_1,action", " Episode , Obs 0,OBS_1,Action"),
    "quoted": CLEAN.replace("1250.25", '"1,250.25"').replace("-0.25", "\N{MINUS SIGN}2.5E-1"),
    "latin": CLEAN.replace("\n", ",Gr\xf6\xdfe\n").encode("cp1252"),
    "joined": CLEAN.replace("\nb", "\n" + CLEAN.partition("\n")[0] + "\nb"),
    "unnumbered": "obs_1,obs_0,action,reward,terminated\n"
    "1250.25,0.5,1,1.5,FALSE\n2,-0.25,0.0,-0.5,TRUE\n3,0.75,2,2.5,\n",
    "resorted": 'step,episode,obs,action,reward,terminated\n1,a,[-0.25 2.],0,-0.5,1\n0,b,"[0.75, 3]",2,2.5,0\n'
    '0,a,"(0.5, 1250.25)",1,1.5,0\n',
    "savetxt": "# " + CLEAN.replace(",", " "),
    "units": CLEAN.replace("obs_1", "obs_1 (m/s)").replace("reward", "Reward [EUR]"),
    "noted": CLEAN.replace("truncated", "truncated,note").replace("5,1,0\n", '5,1,0,"stuck, 2 times\nthen ok"\n'),
    "jsonl": as_json_lines(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, form):
    assert read(tmp_path, SAVED[form], name="log.jsonl" if form == "jsonl" else "log.CSV") == [
        ([[0.5, 1250.25], [-0.25, 2], [-0.25, 2]], [1, 0], [1.5, -0.5], True),
        ([[0.75, 3], [0.75, 3]], [2], [2.5], False),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.75", "NaN"), r"log.csv, episode b: obs_0 in line 4 is 'NaN'"),
        (CLEAN.replace("-0.5", ""), r"log.csv, episode a: reward in line 3 is empty"),
        (CLEAN.replace("-0.25", "(0.25)"), r"obs_0 in line 3 is '\(0.25\)'"),
        (CLEAN.replace("3,2,", "3,7,"), r"log.csv, episode b: action is 7 in line 4, which is not in Discrete\(3\)"),
        (CLEAN.replace("3,2,", "3,1.5,"), r"action is 1.5 in line 4"),
        (CLEAN.replace("0.75", "1e39"), r"observation\[0\] is 1e\+39 in line 4"),
        (CLEAN.replace("1.5,0,0", "1.5,1,0"), r"episode a goes on after it is terminated or truncated in line 2"),
        ("step,obs_0,obs_1,action\n0,1,1,1\n1,2,2,0\n1,3,3,1\n", r"episode 0 repeats the step that it has in line 3"),
        (CLEAN.replace("1250.25,", ""), r"line 2 has fewer cells"),
        ("when,obs_0,obs_1,action\n9:00,1,1,1\nTotal,1,1,1\n", r"line 3 marks a summary"),
        (CLEAN.replace("1.5,0,0", "1.5,2,0"), r"terminated in line 2 is '2'"),
        (CLEAN.replace("1250.25", '"1,250"'), r"comma of '1,250' in line 2 does not go with the point"),
        ('obs_0,obs_1,action\n1,"1,250",1\n', r"could group thousands"),
        (CLEAN.replace("0.75", "0,75"), r"line 4 has 8 cells, but the header has 7"),
        (CLEAN + "Total,1,2,1,3.5,1,1\n", r"line 5 marks a summary"),
        (CLEAN.replace("obs_1", "obs_0"), r"has obs more than once"),
        (CLEAN.replace("obs_1", "speed"), r"the observation has 1 numbers \(obs_0\)"),
        (CLEAN.replace("action", "valve"), r"no column 'action'; it has episode, .*dataset_columns.action"),
        (CLEAN.encode("utf-16"), r"may be UTF-16"),
        (CLEAN.partition("\n")[0], r"a header but no steps"),
        ("", r"is empty"),
    ],
)
def test_a_faulty_log_is_refused_with_the_place_and_the_cause(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, text, BOX, spaces.Discrete(3))


def test_named_columns_set_the_order_and_next_observations_close_the_episode(tmp_path):
    text = "run,heat,flow,valve,gain,heat2,flow2,action_prob\n7,1,2,0,5,3,4,0.5\n7,3,4,1,6,8,9,0.5\n"
    columns = {"episode": "run", "obs": ["flow", "heat"], "next_obs": ["flow2", "heat2"], "action": "valve"}
    assert read(tmp_path, text, columns=columns | {"reward": "gain"}) == [
        ([[2, 1], [4, 3], [9, 8]], [0, 1], [5, 6], False)
    ]
    with pytest.raises(UsageError, match="no column 'flw'"):
        read(tmp_path, text, columns=columns | {"obs": ["flw", "heat"]})


def test_column_ten_comes_after_column_two(tmp_path):
    assert read(tmp_path, "obs10,obs2,action,reward\n10,2,0,0\n")[0][0][0] == [2, 10]


def test_a_dict_observation_takes_its_columns_by_name(tmp_path):
    line = {"obs": {"speed": 7, "arm": [1, 2], "action_mask": [0, 1]}, "action": 1}
    (tmp_path / "log.jsonl").write_text(json.dumps(line))
    space = spaces.Dict({"arm": BOX, "speed": spaces.Discrete(9)})
    (rows,) = rows_of(tmp_path / "log.jsonl", space, spaces.Discrete(2), masked=True)
    assert {key: values[0].tolist() for key, values in rows.columns.items()} == {
        "observation.arm": [1, 2],
        "observation.speed": 7,
        "mask": [0, 1],
    }


def test_files_whose_columns_are_in_different_orders_are_not_mixed_up(tmp_path):
    (tmp_path / "a.csv").write_text("obs_x,obs_y,action\n1,2,0\n")
    (tmp_path / "b.csv").write_text("obs_y,obs_x,action\n2,1,1\n")
    with pytest.raises(UsageError, match=r"b\.csv has its columns in another order"):
        rows_of(tmp_path)
    rows = rows_of(tmp_path, columns={"obs": ["obs_x", "obs_y"]})
    assert [each.columns["observation"][0].tolist() for each in rows] == [[1, 2], [1, 2]]


@pytest.mark.parametrize("header", ["obs,action,terminated,note", "obs,action,note,terminated"])
@pytest.mark.parametrize("notes", [{1: '"stuck'}, {1: '"stuck', 2: 'pipe 5"'}, {1: '"stuck', 4: '"ok" now'}])
def test_a_stray_quote_swallows_no_line(tmp_path, header, notes):
    rows = [{"obs": "0.5", "action": "1", "terminated": "0", "note": notes.get(row, "ok")} for row in range(6)]
    text = "\n".join([header, *(",".join(row[name] for name in header.split(",")) for row in rows)])
    with pytest.raises(UsageError, match="a quote in line 3 is not closed"):
        read(tmp_path, text)


def test_a_stray_quote_in_the_last_line_swallows_no_cell(tmp_path):
    with pytest.raises(UsageError, match="a quote in line 2 is not closed"):
        read(tmp_path, 'obs,action,note,terminated\n0.5,1,"stuck,1')


def test_a_line_or_a_cell_may_be_very_long(tmp_path):
    values = np.arange(30_000) + 0.5
    columns = ",".join(f"obs{index}" for index in range(len(values)))
    line = ",".join(map(str, values))
    for text in (f"{columns},action,reward\n{line},1,0\n", f'obs,action,reward\n"[{line}]",1,0\n'):
        assert read(tmp_path, text)[0][0][0] == values.tolist()


def test_a_key_that_is_given_twice_is_refused(tmp_path):
    with pytest.raises(UsageError, match="line 1: 'obs' is given twice"):
        read(tmp_path, '{"obs": 1, "obs": 2, "action": 0}', name="log.jsonl")


def test_files_with_other_columns_do_not_put_one_in_two_places(tmp_path):
    (tmp_path / "a.csv").write_text("obs_x,obs_y,action\n1,2,0\n")
    (tmp_path / "b.csv").write_text("obs_y,obs_z,action\n2,3,1\n")
    with pytest.raises(UsageError, match=r"b\.csv has its columns in another order"):
        rows_of(tmp_path)
