import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from support.toy_envs import Counter, Dice, act, as_saved, play

from rollick.errors import UsageError
from rollick.spaces import MASK, TERMINATED


class Marked(Counter):
    def action_masks(self):
        return np.arange(3) <= self.steps


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
def test_a_reset_is_no_step_in_any_autoreset_mode(make, vector, mode):
    worlds = make(lambda: vector([lambda: Marked(2), lambda: Marked(3)], autoreset_mode=mode))
    lanes, endings = [[], []], 0
    for _ in range(12):
        acting, before = worlds.acting[:, 0].copy(), worlds.observation[0]["observation"][:, 0].copy()
        assert (worlds.observation[0][MASK].sum(axis=1) == before + 1)[acting > 0].all()
        act(worlds, 2)
        assert worlds.reward[:, 0].tolist() == (2 * acting).tolist()
        for world in np.flatnonzero(acting):
            lanes[world].append(before[world])
            if worlds.over[world]:
                assert (worlds.ending[world, 0], worlds.success[world]) == (TERMINATED, 1)
                lanes[world].append(-worlds.final_observation[0]["observation"][world, 0])
                endings += 1
    assert [lane[:8] for lane in lanes] == [[0, 1, -2, 0, 1, -2, 0, 1], [0, 1, 2, -3, 0, 1, 2, -3]]
    assert worlds.take_numbers()["is_success"] == (endings, endings)


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_masks_in_info_belong_to_their_observations(make, mode):
    taxi = next(id for id in gymnasium.registry if id.startswith("Taxi"))
    options = {"vectorization_mode": "sync", "vector_kwargs": {"autoreset_mode": mode}, "max_episode_steps": 3}
    worlds = make(lambda num_envs: gymnasium.make_vec(taxi, num_envs, **options), n_envs=3)
    rule = gymnasium.make(taxi).unwrapped.action_mask
    for tick in range(9):
        play(worlds, 1, seed=tick)
        for columns, rows in ((worlds.observation[0], worlds.acting), (worlds.final_observation[0], worlds.ending)):
            for world in np.flatnonzero(rows):
                assert columns[MASK][world].tolist() == rule(int(columns["observation"][world])).tolist()


@pytest.mark.parametrize(
    ("env", "restarted"),
    [
        (lambda: gymnasium.make_vec("CartPole-v1", 2), []),
        (lambda: SyncVectorEnv([lambda: Dice("system")] * 2), [0, 1]),
    ],
)
def test_a_vector_is_restored_or_reported(make, env, restarted):
    worlds, restored = make(env), make(env, reset=False)
    play(worlds, 50)
    assert restored.load_state_dict(as_saved(worlds.state_dict())) == restarted
    assert (play(worlds, 50) == play(restored, 50)) == (not restarted)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"frame_stack": 2}, "frame_stack does not"), ({"n_envs": 3}, "has 2 copies"), ({"state": True}, "no state")],
)
def test_what_a_vector_cannot_do_is_refused_by_name(make, settings, message):
    with pytest.raises(UsageError, match=message):
        make(SyncVectorEnv([Counter] * 2), **settings)


@pytest.mark.heavy
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_ales_vector_gives_stacks_and_true_scores(make, mode):
    pytest.importorskip("ale_py")
    arguments = {"game": "asterix", "num_threads": 1, "autoreset_mode": mode, "max_num_frames_per_episode": 600}
    worlds, best, episodes = make("ale_py:AtariVectorEnv", env_kwargs=arguments, n_envs=2), 0, 0
    assert worlds.seats[0].pictures == {"observation": "SHW"}
    assert worlds.seats[0].stacks
    for tick in range(170):
        play(worlds, 1, seed=tick)
        best, episodes = max(best, worlds.reward.max()), episodes + worlds.over.sum()
    assert best >= 50
    assert episodes == 2


@pytest.mark.parametrize(("env", "arguments"), [("CartPole-v1", {}), ("Pong-v5", {"max_episode_steps": 20})])
def test_envpool_is_seeded_and_restored(make, env, arguments):
    pytest.importorskip("envpool")
    worlds, restored = (make(f"envpool:{env}", seed, n_envs=2, env_kwargs=arguments) for seed in (1, 2))
    assert bool(worlds.seats[0].stacks) == (env == "Pong-v5")
    assert play(worlds, 50) != play(restored, 50)
    assert restored.load_state_dict(as_saved(worlds.state_dict())) == []
    assert play(worlds, 30) == play(restored, 30)


def test_a_vector_is_filmed_at_its_own_rate(make):
    assert make(lambda: gymnasium.make_vec("CartPole-v1", 2, "sync")).tick_rate == 50
