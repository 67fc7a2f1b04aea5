import collections
import pickle
import sys
from pathlib import Path

import pytest

from rollick.errors import UsageError
from rollick.settings import Part, Schedule, import_module, import_object, is_trusted_context, untrusted

SOURCE = "import pathlib\npathlib.Path('imported').touch()\n\nclass Net:\n    pass\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A working directory with the module my_nets, which leaves a file behind when it is imported."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_nets.py").write_text(SOURCE)
    yield
    sys.modules.pop("my_nets", None)


@pytest.mark.parametrize("reference", ["my_nets:Net", "my_nets.py:Net"])
def test_a_users_class_is_found_and_saved_by_a_name_that_holds_elsewhere(reference, tmp_path, monkeypatch):
    part = Part.of({"name": reference, "depth": 2})
    assert not Path("imported").exists()
    net = part.resolve()
    monkeypatch.chdir(tmp_path.parent)
    assert net.__name__ == "Net"
    assert Part(net, depth=2) == part
    assert Part.of(part.to_data()).resolve() is net


def test_built_in_parts_take_any_letter_case():
    assert Part("PPO").resolve({"ppo": 1}) == 1
    with pytest.raises(UsageError, match=r"Unknown algorithm 'pppo'\. Did you mean 'ppo'\? Name your own"):
        Part("pppo").resolve({"ppo": 1}, "algorithm")


def test_an_object_without_a_name_works_until_it_is_saved():
    class Local:
        pass

    assert Part(Local).resolve() is Local
    assert Part(collections.Counter).to_data() == "collections:Counter"
    with pytest.raises(UsageError, match="Pass encoder again from Python"):
        Part.of(Part(Local).to_data(), "encoder").resolve()


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("my_nets:Nett", "my_nets has no 'Nett'. Did you mean 'Net'"),
        ("no_such_nets:Net", "There is no module 'no_such_nets'"),
        ("absent.py:Net", "There is no file"),
        ("my_nets", "Expected module:Name"),
        ("broken.py:Net", r"raised ZeroDivisionError: .*broken\.py, line 2"),
    ],
)
def test_a_bad_reference_is_explained(reference, message):
    Path("broken.py").write_text("\n1 / 0\n")
    with pytest.raises(UsageError, match=message):
        import_object(reference)


@pytest.mark.parametrize(
    "reference",
    [
        *["my_nets:Net", "my_nets.py:Net", "math:sqrt", "pettingzoo_extra:env", "pettingzoo.py:env"],
        *["gymnasium:make", "gymnasium.wrappers:RecordVideo", "gymnasium.wrappers:TransformObservation"],
        *["gymnasium.wrappers:TimeLimit.__init__", "gymnasium.wrappers.common:deepcopy", "pettingzoo.test:api_test"],
    ],
)
def test_a_stranger_cannot_name_code(reference):
    with untrusted("runs/theirs"), pytest.raises(UsageError, match=r"runs/theirs names the code .*pass --trust"):
        import_object(reference)
    assert not Path("imported").exists()


def test_a_stranger_can_name_known_environments_and_wrappers():
    with untrusted("runs/theirs"):
        assert import_object("gymnasium.wrappers:TimeLimit").__name__ == "TimeLimit"
        assert import_module("gymnasium.envs").__name__ == "gymnasium.envs"
        assert Part("cnn").resolve({"cnn": 1}) == 1
        for name in ("my_nets", "my_nets.py", "gymnasium.envs.__main__"):
            with pytest.raises(UsageError, match="--trust"):
                import_module(name)


def test_distrust_stays_with_what_was_read():
    with untrusted("runs/theirs"), untrusted(None):
        assert not is_trusted_context()
        part, schedule = Part("my_nets:Net"), Schedule.of("my_nets:Net").within(0, 1)
    assert is_trusted_context()
    copies = [part, Part(part, depth=2), Part.of(part), pickle.loads(pickle.dumps(part))]
    for use in [*(copy.resolve for copy in copies), lambda: schedule.at(0, 0)]:
        with pytest.raises(UsageError, match="--trust"):
            use()
    assert not Path("imported").exists()
