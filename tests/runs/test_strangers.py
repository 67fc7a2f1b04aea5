"""Run folders whose files were edited, with checksums to match."""

import copy
import hashlib
import json
import os
import random
import shutil

import numpy as np
import pytest
from support.toy_run import advance, files_in, parts_at

from rollick.errors import RollickError, StorageError
from rollick.runs import RunFolder, StoredSegments, read_metrics

ODD_VALUES = [None, True, -1, 2**70, 0.5, "", "../../outside", "|O", "U0", "array", "a" * 64, [], [[]], [-1], {}, 1]


def read_manifest(folder):
    manifest = json.loads((folder / "manifest.json").read_bytes())
    del manifest["sha256"]
    return manifest


def forge(folder, manifest, state=None):
    if state is not None:
        content = json.dumps(state).encode()
        manifest["parts"]["learner.main"]["state"] = name = hashlib.sha256(content).hexdigest()
        (folder / f"learner.main-{name[:12]}.json").write_bytes(content)
    body = json.dumps(manifest)[1:]
    signed = f'{{"sha256": "{hashlib.sha256(body.encode()).hexdigest()}",\n{body}'
    (folder / "manifest.json").write_bytes(signed.encode())


def mutated(tree, rng):
    tree = node = copy.deepcopy(tree)
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.8):
            break
        node = node[key]
    if rng.random() < 0.2:
        del node[key]
    else:
        node[key] = rng.choice(ODD_VALUES)
    return tree


def test_any_edit_of_a_manifest_or_a_state_loads_or_gives_a_message(run):
    folder, rng = run.checkpoints.save(1, parts_at(1)), random.Random(0)
    manifest, state = read_manifest(folder), json.loads(next(folder.glob("learner*.json")).read_bytes())
    refused = 0
    for trial in range(400):
        forge(folder, mutated(manifest, rng)) if trial % 2 else forge(
            folder, copy.deepcopy(manifest), mutated(state, rng)
        )
        try:
            replay = run.checkpoints.load().parts.get("learner.main", {}).get("replay")
            if isinstance(replay, StoredSegments):
                replay.read_into(np.zeros(8, np.float32))
        except RollickError as error:
            assert "\n" not in str(error)
            refused += 1
    assert 200 < refused < 400


def test_an_array_of_objects_is_refused(run):
    folder = run.checkpoints.save(1, parts_at(1))
    forge(folder, read_manifest(folder), {"weights": {"$": "array", "name": "weights", "dtype": "|O", "shape": [5]}})
    with pytest.raises(StorageError, match="not in the format of a run"):
        run.checkpoints.load()


def test_a_path_in_place_of_a_checksum_is_refused(run):
    folder = run.checkpoints.save(1, parts_at(1))
    manifest = read_manifest(folder)
    manifest["parts"]["trainer"]["segments"] = ["../../../outside"]
    forge(folder, manifest)
    with pytest.raises(StorageError, match=r"manifest\.json is damaged"):
        run.checkpoints.load()


def test_a_newer_checkpoint_is_refused_and_not_passed_over(run):
    advance(run, 1)
    folder = run.checkpoints.save(2, parts_at(2))
    forge(folder, {"format": 99})
    with pytest.raises(StorageError, match=r"is in format 99, and this Rollick reads formats up to \d+\. Upgrade"):
        run.checkpoints.load()


def use_fully(path):
    with RunFolder.open(path, write=True) as run:
        run.config(), run.summary(), read_metrics(path), run.checkpoints.load("best"), run.checkpoints.load(2)
        run.rewind(1)
        advance(run, 2, keep=1)


@pytest.mark.parametrize(
    "pattern",
    [
        *["run.json", "config.yaml", "summary.json", "metrics.jsonl", ".lock", "tensorboard", "tensorboard/*"],
        *["rewound", "checkpoints", "checkpoints/2", "checkpoints/2/manifest.json", "checkpoints/2/trainer*"],
        *["checkpoints/best", "checkpoints/segments", "checkpoints/segments/*"],
    ],
)
@pytest.mark.usefixtures("links")
def test_no_link_is_followed(run, tmp_path, pattern):
    run.write_config({"env": "Toy-v0"})
    run.write_summary({})
    run.checkpoints.save_best(1, {})
    advance(run, 1)
    advance(run, 2)
    run.close()
    (run.path / ".lock").touch()
    (run.path / "rewound").mkdir()
    outside = tmp_path / "outside"
    outside.mkdir()
    link = next(run.path.glob(pattern))
    link.symlink_to(shutil.move(link, outside))
    before = files_in(outside)
    with pytest.raises(StorageError, match="is a link or a special file"):
        use_fully(run.path)
    assert files_in(outside) == before


@pytest.mark.usefixtures("links")
def test_tidying_up_removes_a_link_and_not_what_it_points_to(run, tmp_path):
    advance(run, 2)
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "thesis.txt").touch()
    for name in ("1", ".partial-1", "segments/old"):
        (run.path / "checkpoints" / name).symlink_to(tmp_path / "outside")
    advance(run, 3, keep=1)
    assert sorted(os.listdir(run.path / "checkpoints")) == ["3", "segments"]
    assert (tmp_path / "outside" / "thesis.txt").exists()
