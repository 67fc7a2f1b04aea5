"""Environments written as two Numba functions: the built-in `rollick/...` ids, and the means to write more."""

import lazy_loader

# __init__.pyi lists the names. Each is imported on first use, so that registering the ids does not load Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
