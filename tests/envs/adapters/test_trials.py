import pytest
from support.toy_envs import Counter, Dice, act, play

from rollick.errors import UsageError

pytestmark = pytest.mark.heavy


def walker():
    class Walker(Counter):
        """All its instances count their steps in one place."""

        shared = [0]
        steps = property(lambda self: self.shared[0], lambda self, value: self.shared.__setitem__(0, value))

    return Walker


def positions(worlds):
    return worlds.observation[0]["observation"][:, 0].tolist()


@pytest.mark.parametrize("workers", [0, 1])
def test_copies_that_share_state_get_a_process_each(make, workers):
    said = []
    worlds = make(walker(), env_kwargs={"length": 9}, n_envs=2, workers=workers, announce=said.append)
    play(worlds, 4)
    assert positions(worlds) == [4, 4]
    assert "share state" in said[0]


def test_an_evaluation_leaves_a_training_episode_where_it_was(make):
    env = {"name": walker(), "length": 9}
    training = make(env, reset=False)
    evaluation = make(env, reset=False, evaluation=True)
    training.reset()
    for step in (1, 2, 3):
        act(training, step % 3)
        assert (positions(training), training.reward[0, 0]) == ([step], step % 3)
        evaluation.reseed(0)
        evaluation.reset()
        play(evaluation, 5)
        assert positions(evaluation) == [5]


def test_state_outside_the_process_is_refused(make, tmp_path):
    file = tmp_path / "steps"

    class Filed(Counter):
        steps = property(lambda self: int(file.read_text()), lambda self, value: file.write_text(str(value)))

    with pytest.raises(UsageError, match="share state outside"):
        make(Filed, n_envs=2)


def test_a_shared_tally_or_unseeded_noise_is_no_shared_state(make):
    class Tallied(Counter):
        total = 0

        def step(self, action):
            Tallied.total += 1
            return super().step(action)

    said = []
    for env in (Tallied, lambda: Dice("system")):
        make(env, n_envs=2, announce=said.append)
    assert not said
