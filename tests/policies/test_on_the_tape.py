import copy

import numpy as np
import pytest
import torch
from support.models import built_in_models, make_columns, make_policy, stirred

from rollick.engine import Engine, FlatParameters
from rollick.policies import FIRST

MODELS = built_in_models()
ROWS, LANES = 8, 2


def deciding(policy, explore=True):
    @torch.no_grad()
    def decide(batch):
        return {name: value for name, value in policy.decide(batch, explore)._asdict().items() if value is not None}

    return decide


def learning(policy):
    parameters = FlatParameters(policy.parameters())

    def learn(batch):
        with policy.learning():
            distribution, value = policy.evaluate(batch)
        loss = distribution.log_prob(batch["action"]) + distribution.entropy() + value * value
        return {"gradient": parameters.gradient(loss.mean())}

    return learn


def assert_replays(function, twin, columns):
    program = Engine("tape").record(function, {key: np.zeros_like(column) for key, column in columns.items()})
    assert not program.callbacks
    expected = twin({key: torch.from_numpy(column) for key, column in columns.items()})
    for name, output in program(columns).items():
        np.testing.assert_allclose(output, expected[name].detach(), atol=2e-4, rtol=1e-3, err_msg=name)


@pytest.mark.parametrize("explore", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_decisions_are_replayed_with_no_callback(name, explore):
    policy = stirred(make_policy(**MODELS[name]))
    columns = make_columns(policy, ROWS)
    policy.inputs.update(columns)
    assert_replays(deciding(policy, explore), deciding(copy.deepcopy(policy), explore), columns)


@pytest.mark.parametrize("name", MODELS)
def test_gradients_are_replayed_with_no_callback(name):
    policy = stirred(make_policy(**MODELS[name]))
    columns = make_columns(policy, ROWS, LANES)
    columns[FIRST] = np.float32(np.arange(ROWS) % 3 == 1)
    batch = {key: torch.from_numpy(column) for key, column in columns.items()}
    columns["action"] = policy.action_distribution(batch).sample(policy.noise).detach().numpy()
    assert_replays(learning(policy), learning(copy.deepcopy(policy)), columns)


@pytest.mark.parametrize("name", ["categorical", "gaussian"])
def test_the_default_models_take_few_operations(name):
    policy = make_policy(**MODELS[name])
    columns = make_columns(policy, ROWS) | {"action": np.zeros((ROWS, 1), np.float32)}
    decide, learn = (Engine("tape").record(each, columns) for each in (deciding(policy), learning(policy)))
    assert len(decide.profile(1)) <= 32
    assert len(learn.profile(1)) <= 80
