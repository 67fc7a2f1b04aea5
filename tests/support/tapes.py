"""Holds a taped function to what plain torch gives."""

import numpy as np
import torch

from rollick.engine import Engine

SPECIALS = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 1e-20, 1e20, -1e20, 50.0, -50.0], np.float32)


def floats(rng, *shape, special=False):
    values = np.array(2 * rng.standard_normal(shape), np.float32)
    if special:
        values = np.where(rng.random(shape) < 0.25, rng.choice(SPECIALS, shape), values)
    return values


def named(results):
    return {str(index): each for index, each in enumerate(results if isinstance(results, tuple | list) else [results])}


def taped(function, *arrays):
    """A program for a function of positional tensors that returns one tensor or several."""
    return Engine("tape").record(lambda batch: named(function(*batch.values())), named(arrays))


def assert_matches_torch(function, *arrays, callbacks=(), rtol=2e-5, atol=2e-5):
    """It is recorded on zeros, so that no value of the arrays can have been baked in."""
    program = taped(function, *(np.zeros_like(array) for array in arrays))
    assert program.callbacks == callbacks, program.callbacks
    expected = named(function(*(torch.tensor(array) for array in arrays)))
    for _ in range(2):
        outputs = program(named(arrays))
        for key, value in expected.items():
            assert outputs[key].shape == value.shape
            np.testing.assert_allclose(outputs[key], value.detach().float().numpy(), rtol, atol, err_msg=key)
    return program


def with_gradients(function, parameters=(), order=1):
    """Also returns the gradients of a weighted sum of the result, and for `order=2` those of their squared norm."""

    def differentiated(*tensors):
        leaves = [each.requires_grad_() for each in tensors if each.is_floating_point()] + list(parameters)
        result = function(*tensors)
        results, scalar = [result], (result * torch.linspace(-1, 2, result.numel()).view(result.shape)).sum()
        for remaining in reversed(range(order)):
            found = torch.autograd.grad(scalar, leaves, create_graph=remaining > 0, allow_unused=True)
            found = [each for each in found if each is not None]
            results, scalar = results + found, sum(each.square().mean() for each in found)
        return results

    return differentiated
