"""Convolutions and their gradients against torch, in float32 and under autocast."""

import numpy as np
import pytest
import torch
from support.tapes import assert_matches_torch, floats, taped, with_gradients
from torch import nn
from torch.nn import functional as F

from rollick.engine import set_threads
from rollick.engine.kernels.cpu import cpu

CONVOLVE = {1: F.conv1d, 2: F.conv2d, 3: F.conv3d}


def random_case(seed):
    """Windows may be smaller than their stride, and padding wider than they are."""
    rng = np.random.default_rng(seed)
    axes = rng.choice([1, 2, 2, 2, 3])
    window, stride, dilation = (rng.integers(1, high, axes) for high in (5 - axes // 3, 4, 3))
    padding = rng.integers(0, 4 - axes // 3, axes) * rng.integers(2)
    sides = np.maximum((window - 1) * dilation + 1 - 2 * padding, 1) + rng.integers(0, 7, axes)
    pictures, inputs, outputs = rng.choice([1, 2, 7, 13]), rng.choice([1, 3, 4, 18]), rng.choice([1, 5, 16, 32, 83])
    options = {"stride": stride.tolist(), "padding": padding.tolist(), "dilation": dilation.tolist()}

    def function(x, weight, bias):
        x = x.movedim(-1, 1) if seed % 2 else x.movedim(-1, 1).contiguous()
        return CONVOLVE[axes](x, weight, bias if seed % 3 else None, **options)

    return function, floats(rng, pictures, *sides, inputs), floats(rng, outputs, inputs, *window), floats(rng, outputs)


@pytest.mark.parametrize("seed", range(30))
def test_any_convolution_and_its_gradients(seed):
    function, *arrays = random_case(seed)
    assert_matches_torch(with_gradients(function), *arrays, rtol=1e-4, atol=1e-2)


def test_the_gradient_of_a_gradient():
    rng = np.random.default_rng(0)
    function = with_gradients(lambda x, weight: F.conv2d(x, weight, padding=1).tanh(), order=2)
    x, weight = floats(rng, 3, 2, 5, 4) / 4, floats(rng, 6, 2, 3, 3) / 4
    for found, value in zip(
        taped(function, x, weight)().values(), function(*map(torch.tensor, (x, weight))), strict=True
    ):
        np.testing.assert_allclose(found, value.detach(), 1e-3, 1e-4)


def test_an_infinite_pixel_spoils_only_the_places_that_see_it():
    x = np.ones((1, 1, 6, 6), np.float32)
    x[0, 0, 0, 0] = np.inf
    program = assert_matches_torch(lambda x: F.conv2d(x, torch.ones(2, 1, 3, 3), padding=1).relu(), x)
    assert np.isinf(program.outputs["0"]).sum() == 2 * 4


def small_network():
    torch.manual_seed(0)
    layers = nn.Conv2d(4, 32, 4, 2), nn.ReLU(), nn.Conv2d(32, 48, 3, 1, 1), nn.ReLU(), nn.Flatten(), nn.Linear(768, 40)
    net, x = nn.Sequential(*layers), floats(np.random.default_rng(0), 34, 10, 10, 4)
    return lambda x: net(x.permute(0, 3, 1, 2)), list(net.parameters()), x


def test_relu_and_its_gradient_are_folded_into_the_convolutions():
    function, parameters, x = small_network()
    program = assert_matches_torch(with_gradients(function, parameters), x, rtol=1e-4, atol=1e-3)
    kernels = [timing.kernel.partition(".")[0] for timing in program.profile(1)]
    assert "relu" not in kernels
    assert kernels.count("threshold_backward") <= 1  # the flattening comes between the last one and its product


def test_two_threads_change_no_bit():
    function, parameters, x = small_network()
    before, outputs = torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            set_threads(threads)
            outputs.append(taped(with_gradients(function, parameters), x)())
    finally:
        set_threads(before)
    np.testing.assert_equal(*outputs)


@pytest.mark.parametrize(
    "function",
    [lambda x: F.conv2d(x, x[:, :2], groups=2), lambda x: F.conv_transpose2d(x, x.transpose(0, 1))],
    ids=["groups", "transposed"],
)
def test_other_kinds_call_back_into_torch(function):
    x = floats(np.random.default_rng(0), 2, 4, 3, 3)
    assert_matches_torch(function, x, callbacks=("convolution",), atol=1e-4)


def under_autocast(function):
    def narrowed(*tensors):
        with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
            return function(*tensors).float()

    return narrowed


without_matrix_unit = pytest.mark.skipif(cpu().has_matrix_unit, reason="Here bfloat16 is left to torch.")


@without_matrix_unit
@pytest.mark.parametrize("seed", range(30, 42))
def test_bfloat16_is_exact_on_numbers_that_it_can_hold(seed):
    """Small whole numbers are rounded by nobody, so float32 gives the one right answer."""
    function, *arrays = random_case(seed)
    arrays = [array.round() for array in arrays]

    def with_whole_gradients(function):
        def differentiated(x, weight, bias):
            y = function(x.requires_grad_(), weight.requires_grad_(), bias)
            return y, *torch.autograd.grad(y, [x, weight], torch.arange(y.numel()).view(y.shape) % 5 - 2.0)

        return differentiated

    program = taped(with_whole_gradients(under_autocast(function)), *arrays)
    expected = with_whole_gradients(function)(*map(torch.tensor, arrays))
    assert program.callbacks == ()
    for found, value in zip(program().values(), expected, strict=True):
        np.testing.assert_array_equal(found, value.detach())


@without_matrix_unit
def test_a_network_in_bfloat16_is_as_near_to_float32_as_torchs_own():
    function, parameters, x = small_network()
    narrow = with_gradients(under_autocast(function), parameters)
    program = taped(narrow, x)
    exact, torchs = with_gradients(function, parameters)(torch.tensor(x)), narrow(torch.tensor(x))
    for found, value, rounded in zip(program().values(), exact, torchs, strict=True):
        assert (torch.tensor(found) - value).norm() <= 1.5 * (rounded - value).norm()
    paired = {timing.kernel.partition(".")[0] for timing in program.profile(1) if timing.kernel.endswith(".pairs")}
    assert paired == ({"tile", "window"} if cpu().multiplies_pairs else set())


@pytest.mark.skipif(not cpu().multiplies_pairs or cpu().has_matrix_unit, reason="Nothing is rounded here.")
def test_factors_are_rounded_as_torch_rounds_them():
    x = floats(np.random.default_rng(0), 32, 32)
    x[0, :4] = 1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8, 3e38  # ties go to the even neighbour
    for function in (lambda x: x @ torch.eye(32), lambda x: x.t().contiguous().t() @ torch.eye(32)):
        np.testing.assert_array_equal(taped(under_autocast(function), x)()["0"], torch.tensor(x).bfloat16().float())


def test_bfloat16_with_an_operation_that_has_no_kernel_is_all_left_to_torch():
    x = floats(np.random.default_rng(0), 2, 4, 6, 6)
    function = under_autocast(lambda x: F.conv2d(x, x[:, :, :3, :3]).sort().values)
    assert_matches_torch(function, x, callbacks=("_to_copy", "convolution", "sort"))
