"""Deep reinforcement learning written in plain PyTorch and replayed at native speed."""

import lazy_loader

from rollick import startup

# __init__.pyi lists the public names. Each is imported on first use, so `rollick --help` does not wait for PyTorch.
_import, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib import metadata

        return metadata.version(__name__)
    with startup.importing():
        return globals().setdefault(name, _import(name))
