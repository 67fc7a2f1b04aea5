"""The kernels: a fixed set of C functions `int64 f(int64 row)`, compiled once for this CPU.

A row is a list of int64 words, addresses first. Strides are in bytes. A kernel returns one of the statuses below.
"""

DONE, STOPPED, PYTHON_FAILED, NOT_FINITE, BAD_INDEX = 0, 1, -1, -2, -3
