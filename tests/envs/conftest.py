import pytest

from rollick.envs import EnvSettings, make_worlds


@pytest.fixture
def make():
    """Makes worlds from settings and resets them. They are closed after the test."""
    opened = []

    def make(env, seed=0, reset=True, **given):
        names = ("count", "evaluation", "render", "first_index", "state", "announce")
        options = {name: given.pop(name) for name in names if name in given}
        opened.append(make_worlds(EnvSettings(env=env, **given), seed, **options))
        if reset:
            opened[-1].reset()
        return opened[-1]

    yield make
    for worlds in opened:
        worlds.close()
