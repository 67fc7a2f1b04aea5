import numpy as np
import pytest
import torch
from support.models import built_in_models, make_batch, make_columns, make_policy, stirred
from torch import nn

from rollick.policies import DRIFT

pytestmark = pytest.mark.heavy

MODELS = built_in_models()


class Greedy(nn.Module):
    def __init__(self, policy):
        super().__init__()
        self.policy = policy

    def forward(self, batch):
        decision = self.policy.decide(batch, explore=False)
        return [decision.command] if decision.memory is None else [decision.command, decision.memory]


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_onnx_runtime_decides_as_the_policy_does_for_any_number_of_rows(name):
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    policy = stirred(make_policy(**MODELS[name]))
    policy.inputs.update(make_columns(policy, 5))
    example = make_batch(policy, 3)
    keys = [key for key in example if key not in (DRIFT, *policy.inputs.critic_keys)]
    rows, greedy = torch.export.Dim("rows"), Greedy(policy).eval()
    shapes = ({key: {0: rows} for key in keys},)
    arguments = {"batch": {key: example[key] for key in keys}}
    program = torch.onnx.export(greedy, kwargs=arguments, dynamic_shapes=shapes, input_names=keys, verbose=False)
    session = runtime.InferenceSession(program.model_proto.SerializeToString())
    for count in (1, 7):
        batch = make_batch(policy, count, seed=count)
        outputs = session.run(None, {key: batch[key].numpy() for key in keys})
        for output, expected in zip(outputs, greedy(batch), strict=True):
            np.testing.assert_allclose(output, expected.detach(), atol=1e-4)
