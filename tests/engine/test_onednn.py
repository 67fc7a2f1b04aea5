import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.heavy

SCRIPT = """
import torch
from torch import nn
from rollick.engine import Engine

torch.set_num_threads(2)
torch.manual_seed(0)
layers = [nn.Conv2d(depth, 8, 1, 2) for depth in (1, 3, 4, 12, 20)] + [nn.Conv2d(8, 8, 1, 2, groups=2)]
for layer in [*layers, nn.ConvTranspose2d(8, 4, 1, 2, output_padding=1)]:
    def gradient(batch):
        loss = layer(batch["x"].permute(0, 3, 1, 2)).square().mean()
        return {"gradient": torch.autograd.grad(loss, layer.weight)[0]}

    x = torch.randn(32, 32, 32, layer.in_channels)
    layer.double()
    expected = gradient({"x": x.double()})["gradient"].float()
    layer.float()
    for backend in ("tape", "eager"):
        found = Engine(backend).record(gradient, {"x": x.numpy()})()["gradient"]
        torch.testing.assert_close(torch.tensor(found), expected, rtol=1e-3, atol=1e-4)
"""


@pytest.mark.parametrize("instructions", ["AVX2", "ALL"])
def test_a_strided_1x1_convolution_of_few_channels_gets_its_gradient_and_spares_the_heap(instructions):
    """oneDNN reads its limit once, hence a process of its own."""
    variables = os.environ | {"ONEDNN_MAX_CPU_ISA": instructions}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
