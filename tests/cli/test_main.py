import io

import pytest

from rollick.cli import main
from rollick.cli.output import say


def test_a_file_that_ends_early_is_not_taken_for_ctrl_d(monkeypatch):
    def read(*_, **__):
        raise EOFError("Ran out of input")

    monkeypatch.setattr("rollick.training.trainer.Trainer.__init__", read)
    with pytest.raises(RuntimeError, match="ended early") as caught:
        main(["train", "CartPole-v1"])
    assert str(caught.value.__cause__) == "Ran out of input"


@pytest.mark.parametrize("errors", ["strict", "surrogateescape"])
def test_a_letter_that_a_pipes_code_page_lacks_is_spelled_out(monkeypatch, errors):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", errors)
    monkeypatch.setattr("sys.stdout", pipe)
    monkeypatch.setattr("rollick.cli.make_app", lambda: lambda *_, **__: say("runs/é 日"))
    main([])
    assert pipe.buffer.getvalue().strip() == b"runs/\xe9 \\u65e5"
