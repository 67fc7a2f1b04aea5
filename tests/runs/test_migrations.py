import json
import shutil
from pathlib import Path

import pytest

from rollick.runs import RunFolder, migrations
from rollick.runs.manifest import FORMAT
from rollick.settings import Part, import_object


@pytest.fixture
def old(tmp_path, monkeypatch):
    """A run of format 1, and a migration that leaves its mark on whatever it upgrades."""
    monkeypatch.setattr(migrations, "_config_from_1", lambda config: config.update(upgraded=True))
    monkeypatch.setattr(migrations, "_part_from_1", lambda name, state: state.update(upgraded=name))
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "old")


def test_an_old_run_is_upgraded_as_it_is_read_and_its_files_stay(old):
    before = {path: path.read_bytes() for path in old.rglob("*") if path.is_file()}
    run = RunFolder.open(old)
    assert run.config()["upgraded"]
    assert run.checkpoints.load("latest", ["trainer"]).parts["trainer"]["upgraded"] == "trainer"
    assert before == {path: path.read_bytes() for path in old.rglob("*") if path.is_file()}


@pytest.mark.parametrize("trusted", [False, True])
def test_what_an_old_run_writes_is_not_upgraded_again(old, trusted):
    with RunFolder.open(old, write=True) as run:
        if trusted:
            run.mark_trusted()
        run.write_config({"seed": 1})
        run.checkpoints.save(3, {"trainer": {"new": 1}})
    assert json.loads((old / "run.json").read_text())["format"] == FORMAT
    assert run.trusted == trusted
    assert run.config() == {"seed": 1}
    assert run.checkpoints.load(3).parts == {"trainer": {"new": 1}}
    assert run.checkpoints.load(2).parts["trainer"]["upgraded"] == "trainer"


def test_the_branch_of_an_old_run_is_old_too(old):
    with RunFolder.open(old, write=True) as run:
        branch = run.rewind(0)
    assert RunFolder.open(branch).config()["upgraded"]


@pytest.mark.parametrize(
    "name",
    [
        "envs.wrappers:FrameSkip", "motivation.embeddings:RND", "policies.families:BetaFamily", "policies.cnn:Cnn",
        "policies.encoders:Encoder", "policies.heads:SpatialHead", "tools.arena:ArenaCallback",
        "tools.export:ExportCallback", "tools.identify:AdaptivePlayer", "tools.record:LogEpisodes",
        "tools.watch:VideoCallback",
    ],
)  # fmt: skip
def test_a_class_that_format_1_named_gets_the_name_that_it_would_be_stored_under_today(name):
    stored = {"part": [{"name": f"rollick.{name}"}]}
    [part] = migrations.upgrade_config(dict(stored), 1)["part"]
    assert Part(import_object(part["name"])).name == part["name"]
    assert migrations.upgrade_part("policy.agent", {"settings": stored}, 1)["settings"]["part"] == [part]
