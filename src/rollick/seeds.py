"""Named random streams, all derived from a run's one seed."""

import hashlib

import numpy as np


def derive(seed: int, *names: str | int) -> int:
    """A 63-bit seed for the stream `names`. Streams with different names are independent."""
    digest = hashlib.blake2b("/".join(map(str, (seed, *names))).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def generator(seed: int, *names: str | int) -> np.random.Generator:
    """A NumPy generator for the stream `names`. Its `bit_generator.state` is plain data."""
    return np.random.default_rng(derive(seed, *names))
