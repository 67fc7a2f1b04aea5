import contextlib
import os
import random
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

os.environ.setdefault("OMP_NUM_THREADS", "1")  # or what a run says of its threads would depend on the machine
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
# A shell starts background jobs with Ctrl-C ignored, and the programs that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Nearly every test in these folders trains a whole run or starts processes. Elsewhere, modules and tests are marked.
HEAVY_FOLDERS = {"algorithms", "cli", "distributed", "examples", "tools", "training", "tuning"}


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_const",
        dest="markexpr",
        const="not slow and not heavy",
        help="Leave out the tests that train whole runs or start processes.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.relative_to(Path(__file__).parent).parts[0] in HEAVY_FOLDERS:
            item.add_marker(pytest.mark.heavy)


@pytest.fixture(autouse=True, scope="session")
def _own_home(tmp_path_factory):
    """Keeps the tests' marks of trust out of the user's own folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROLLICK_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def links(tmp_path_factory):
    """For a test that makes symbolic links."""
    link = tmp_path_factory.mktemp("links") / "link"
    with contextlib.suppress(OSError):
        link.symlink_to(__file__)
    if not link.is_symlink():
        pytest.skip("This user cannot make symbolic links.")


@pytest.fixture(autouse=True)
def _same_draws():
    """What a test draws from the global generators does not depend on the tests that ran before it."""
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
