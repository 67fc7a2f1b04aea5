"""Whole runs of models with the layers that pictures and sets need."""

import pytest
from support.models import regularised
from support.runs import assert_resumes_exactly
from support.sets import largest
from support.toys import Cue

import rollick

SMALL = {"n_envs": 2, "n_steps": 16, "batch_size": 16, "n_epochs": 1}


@pytest.mark.parametrize(
    "settings",
    [largest("set") | {"attention_layers": 1}, largest("graph"), {"env": Cue, "encoder": regularised}],
    ids=["attention", "graph", "batch norm and dropout"],
)
def test_no_program_of_the_run_calls_back(settings):
    with rollick.Trainer(algo="ppo", steps=64, **SMALL, **settings) as trainer:
        trainer.train()
        assert {(program.backend, program.callbacks) for program in trainer.engine.programs} == {("tape", ())}


def test_a_resumed_run_goes_on_with_the_same_masks_of_dropout(tmp_path):
    assert_resumes_exactly(tmp_path, Cue, "ppo", steps=224, encoder="support.models:regularised", **SMALL)
