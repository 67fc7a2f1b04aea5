import os
import signal

import pytest

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
# A shell starts background jobs with Ctrl-C ignored, and the programs that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def _own_home(tmp_path_factory):
    """Keeps the tests' marks of trust out of the user's own folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROLLICK_HOME", str(tmp_path_factory.mktemp("home")))
        yield
