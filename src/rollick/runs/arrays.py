"""NumPy arrays of any dtype and shape in safetensors files."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.lib.format import descr_to_dtype, dtype_to_descr


def describe(array: np.ndarray) -> dict[str, Any]:
    """The dtype, written as in a .npy file, and the shape."""
    return {"dtype": dtype_to_descr(array.dtype), "shape": list(array.shape)}


def described(description: Mapping[str, Any]) -> tuple[np.dtype, tuple[int, ...]]:
    dtype, shape = descr_to_dtype(description["dtype"]), tuple(description["shape"])
    if dtype.hasobject or not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError("not an array of plain values")
    return dtype, shape


def pack(arrays: Mapping[str, np.ndarray]) -> bytes:
    """A safetensors file. An array of a dtype that the format lacks, such as text, is stored as its bytes."""
    tensors = {}
    for name, array in arrays.items():
        # safetensors ignores strides, and would store the wrong values of a transposed or sliced array.
        tensor = np.asarray(array, order="C")
        known = tensor.dtype.kind in "biuf" and tensor.dtype.isnative and tensor.itemsize <= 8
        tensors[name] = tensor if known else np.frombuffer(tensor.tobytes(), np.uint8)
    return safetensors.numpy.save(tensors)


def unpack(content: bytes) -> dict[str, np.ndarray]:
    return safetensors.numpy.load(content)


def restore(tensor: np.ndarray, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    """The array that `pack` stored as `tensor`."""
    return tensor.reshape(-1).view(dtype).reshape(shape)
