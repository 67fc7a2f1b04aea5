"""No output takes the place of a run's own files, a data set or another input."""

import numpy as np
import pytest
from support.runs import command
from support.tools import quick_run

import rollick
from rollick import UsageError
from rollick.runs import RunFolder, atomic_write, check_output


def write(path):
    with atomic_write(path) as temporary:
        temporary.write_text("new")


@pytest.fixture
def run(tmp_path):
    with RunFolder.create(tmp_path / "run", "paper") as folder:
        folder.write_config({"env_kwargs": {"prices": str(tmp_path / "prices.csv")}})
    return folder.path


@pytest.mark.parametrize(
    "name", ["run.json", "Summary.JSON", "metrics.jsonl", "checkpoints/9/x.json", "videos/../config.yaml", "rewound/1"]
)
@pytest.mark.usefixtures("links")
def test_a_runs_own_files_are_refused_by_any_way_to_them(run, name):
    (run.parent / "link").symlink_to(run)
    for folder in (run, run.parent / "link"):
        with pytest.raises(UsageError, match="part of the run"):
            write(folder / name)


def test_other_files_in_a_run_may_be_written_again_and_again(run):
    for name in ("scores.json", "exports/summary.json") * 2:
        write(run / name)
        assert (run / name).read_text() == "new"


def test_a_new_run_cannot_start_among_the_checkpoints_of_another(run):
    with pytest.raises(UsageError, match="part of the run"):
        RunFolder.create(run / "checkpoints" / "7", "inner")


def test_a_file_that_an_opened_run_names_is_refused(run):
    (prices := run.parent / "prices.csv").write_text("old")
    RunFolder.open(run)
    with pytest.raises(UsageError, match=r"env_kwargs\.prices"):
        write(prices)
    assert prices.read_text() == "old"


def test_a_minari_data_set_is_refused(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "metadata.json").write_text("{}")
    with pytest.raises(UsageError, match="part of the data set"):
        write(tmp_path / "data" / "0" / "metadata.json")


def test_two_names_of_one_file_are_not_both_used(tmp_path):
    with pytest.raises(UsageError, match="already in use"):
        check_output(tmp_path / "a.csv", None, tmp_path / "b" / ".." / "a.csv")


def test_a_policy_with_no_folder_is_not_exported_over_what_it_learned_from(tmp_path):
    data, rows = tmp_path / "data.npz", np.arange(40)
    np.savez(data, observations=np.random.default_rng(0).random((40, 2)), actions=rows % 2, episode=rows // 4)
    with (
        rollick.Trainer(algo="bc", dataset=data) as trainer,
        pytest.raises(UsageError, match="dataset"),
    ):
        rollick.export(trainer.policy, data)
    assert "actions" in np.load(data)


def test_evaluate_refuses_before_it_plays(tmp_path):
    run = quick_run(tmp_path / "run", "CartPole-v1", engine="eager")
    for options in (("--out", run / "summary.json"), ("--out", tmp_path / "a.csv", "--trace", tmp_path / "a.csv")):
        code, out, err = command("evaluate", run, *options)
        assert (code, out) == (2, "")
        assert "Cannot write" in err
