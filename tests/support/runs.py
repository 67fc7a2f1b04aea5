"""Checks that any kind of run must pass."""

import contextlib
import io

import numpy as np
import pytest

import rollick
from rollick.cli import main
from rollick.runs import read_metrics

_CLOCKED = {"seconds", "steps_per_second"}


def assert_same(first, second, where="state"):
    """Equal bit for bit, at any depth."""
    if isinstance(first, dict):
        assert first.keys() == second.keys(), where
        for key in first:
            assert_same(first[key], second[key], f"{where}[{key!r}]")
    elif isinstance(first, list | tuple):
        assert len(first) == len(second), where
        for index, pair in enumerate(zip(first, second, strict=True)):
            assert_same(*pair, f"{where}[{index}]")
    else:
        np.testing.assert_array_equal(first, second, err_msg=where)


def learning_metrics(run):
    return [{key: value for key, value in row.items() if key not in _CLOCKED} for row in read_metrics(run)]


def assert_resumes_exactly(folder, env, algo=None, *, steps, **settings):
    """A run that goes on from an early checkpoint ends as the straight run did, in weights and metrics."""
    run = folder / "run"
    intervals = {"checkpoint_every": steps // 3, "report_every": steps // 7, "keep_checkpoints": 0}
    with rollick.Trainer(env, algo, out=run, steps=steps, **intervals, **settings) as trainer:
        first_weights = {name: policy.state_dict() for name, policy in trainer.policies.items()}
        trainer.train()
        weights = {name: policy.state_dict() for name, policy in trainer.policies.items()}
        early = trainer.folder.checkpoints.steps()[0]
        assert early < trainer.steps
    with pytest.raises(AssertionError):
        assert_same(first_weights, weights)
    metrics = learning_metrics(run)
    with rollick.Trainer.resume(run, early) as trainer:
        assert trainer.steps == early
        trainer.train()
        assert trainer.summary()["exact"]
        assert_same(weights, {name: policy.state_dict() for name, policy in trainer.policies.items()})
    assert_same(metrics, learning_metrics(run), "metrics")


def command(*arguments):
    """Run `rollick` in this process. Returns the exit code, standard output and standard error."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as exit_:
        main([str(argument) for argument in arguments])
    return exit_.value.code or 0, out.getvalue(), err.getvalue()
