import threading

from rollick.activity import current, working
from rollick.cli import output


def test_the_innermost_activity_is_the_current_one():
    with working("outer"):
        with working(lambda: "inner"):
            assert current() == "inner"
            with working(None):
                assert current() is None
        assert current() == "outer"
    assert current() is None


def test_silence_is_broken_by_what_is_going_on(monkeypatch, capsys):
    monkeypatch.setattr(output, "_SECONDS_OF_SILENCE", 0.01)
    asked = threading.Event()
    with output.signs_of_life("Working"), working(lambda: asked.set() or "Preprocessor"):
        assert asked.wait(60)
    out, err = capsys.readouterr()
    assert out == ""
    assert "Preprocessor" in err.splitlines()
