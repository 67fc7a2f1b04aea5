import pytest

from rollick.cli import main


def test_a_file_that_ends_early_is_not_taken_for_ctrl_d(monkeypatch):
    def read(*_, **__):
        raise EOFError("Ran out of input")

    monkeypatch.setattr("rollick.training.trainer.Trainer.__init__", read)
    with pytest.raises(RuntimeError, match="ended early") as caught:
        main(["train", "CartPole-v1"])
    assert str(caught.value.__cause__) == "Ran out of input"
