import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation, TimeLimit, TransformObservation, TransformReward
from support.random_spaces import assert_same, random_space
from support.toy_envs import Counter, Dice, Fragile, act, play

from rollick.errors import EnvError, UsageError
from rollick.spaces import MASK, TERMINATED, TRUNCATED, Reader


class Echo(gymnasium.Env):
    """Shows the action that it was given."""

    def __init__(self, space, first=None):
        self.observation_space = self.action_space = space
        self.first = space.sample() if first is None else first

    def reset(self, *, seed=None, options=None):
        return self.first, {}

    def step(self, action):
        self.action = action
        return action, 0, False, False, {}


@pytest.mark.parametrize(
    ("how", "ending"), [("terminated", TERMINATED), ("truncated", TRUNCATED), ("both", TERMINATED)]
)
def test_the_last_observation_outlives_a_reset_into_the_same_array(make, how, ending):
    worlds = make(Counter, env_kwargs={"length": 2, "ending": how})
    assert worlds.seat_names == ("agent",)
    ticks = []
    for action in (1, 2, 0):
        act(worlds, action)
        ticks.append(
            (worlds.observation[0]["observation"][0, 0], worlds.reward[0, 0], worlds.ending[0, 0], worlds.over[0])
        )
    assert ticks == [(1, 1, 0, 0), (0, 2, ending, 1), (1, 0, 0, 0)]
    assert worlds.final_observation[0]["observation"][0, 0] == 2
    assert worlds.success[0] == 1


def test_every_space_goes_out_as_an_action_and_comes_back_as_an_observation(make):
    rng = np.random.default_rng(0)
    for _ in range(120):
        env = Echo(random_space(rng))
        worlds, action = make(env), env.action_space.sample()
        act(worlds, worlds.seats[0].action.pack(action))
        assert_same(env.action, action)
        assert env.action in env.action_space
        assert_same(
            worlds.seats[0].observation.unpack({key: rows[0] for key, rows in worlds.observation[0].items()}), action
        )


def test_an_action_that_the_environment_keeps_is_not_overwritten(make):
    env = Echo(spaces.Box(-1, 1, (2,)))
    worlds = make(env)
    act(worlds, 0.5)
    worlds.commands[0][:] = -1
    assert env.action.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("kind", [int, np.float32, np.array, lambda value: np.array([[value]]), lambda value: [value]])
def test_a_reward_may_be_anything_like_a_number(make, kind):
    worlds = make(lambda: TransformReward(Counter(), kind))
    act(worlds, 2)
    assert worlds.reward[0, 0] == 2


@pytest.mark.parametrize("reward", [None, np.zeros(2)])
def test_any_other_reward_is_named(make, reward):
    with pytest.raises(EnvError, match=r"copy 0.*step 1.*must be one number"):
        act(make(lambda: TransformReward(Counter(), lambda _: reward)), 0)


def test_an_observation_is_not_broadcast(make):
    with pytest.raises(UsageError, match=r"shape \(1,\), but its space has \(3,\)"):
        make(Echo(spaces.Box(0, 1, (3,)), first=np.zeros(1)))


@pytest.mark.parametrize("value", [[0.2, 0.9], [3, 300], [-1, 0], [np.nan, 7]])
def test_values_that_a_space_of_bytes_would_garble_are_named(make, value):
    with pytest.raises(UsageError, match=r"observation .*uint8 cannot hold"):
        make(Echo(spaces.Box(0, 255, (2,), np.uint8), first=np.array(value)))


def test_a_space_of_bytes_takes_its_values_in_any_type(make):
    worlds = make(Echo(spaces.Box(0, 255, (2,), np.uint8), first=np.array([1.0, 254.5])))
    assert worlds.observation[0]["observation"].tolist() == [[1, 254]]


def test_an_observation_may_be_empty(make):
    worlds = make(lambda: TransformObservation(Counter(), lambda _: np.zeros(0), spaces.Box(0, 1, (0,))))
    play(worlds, 300)
    assert worlds.over[0]


def test_an_exception_names_copy_and_step_and_is_chained(make):
    worlds = make(Fragile, env_kwargs={"how": "raise"}, n_envs=3)
    act(worlds, 0)
    with pytest.raises(EnvError, match=r"Fragile \(copy 2\) raised KeyError at step 2 of its episode 1") as caught:
        act(worlds, 0)
    assert isinstance(caught.value.__cause__, KeyError)


class Masked(Counter):
    """Only the action that equals the step count is legal. The mask is one array, too."""

    def __init__(self, place):
        super().__init__(length=2)
        self.place, self.mask = place, np.zeros(3, bool)
        if place == "observation":
            self.observation_space = spaces.Dict(board=Counter.observation_space, action_mask=spaces.MultiBinary(3))
        if place == "method":
            self.action_masks = lambda: self.mask

    def add_mask(self, observation, *rest):
        self.mask[:] = np.arange(3) == self.steps
        if self.place == "observation":
            observation = {"board": observation, "action_mask": self.mask}
        if self.place == "info" or (self.place == "late" and self.steps):
            rest[-1]["action_mask"] = self.mask
        return observation, *rest

    def reset(self, **options):
        return self.add_mask(*super().reset(**options))

    def step(self, action):
        return self.add_mask(*super().step(action))


@pytest.mark.parametrize("place", ["observation", "info", "method"])
def test_a_mask_is_found_under_wrappers(make, place):
    worlds = make(lambda: gymnasium.Wrapper(TimeLimit(Masked(place), 9)))
    assert len(worlds.seats[0].observation.leaves) == 1
    masks = []
    for _ in range(3):
        masks.append(worlds.observation[0][MASK][0].tolist())
        act(worlds, 0)
    assert masks == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]
    assert worlds.final_observation[0][MASK][0].tolist() == [0, 0, 1]


def test_a_mask_that_reset_leaves_out_is_not_silently_ignored(make):
    with pytest.raises(EnvError, match="but `reset` does not"):
        play(make(lambda: Masked("late")), 2)


def test_a_mask_is_narrowed_to_the_allowed_actions(make):
    assert make(lambda: Masked("info"), allowed_actions=[2, 0]).observation[0][MASK].tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("env", "settings", "length"),
    [
        ("Pendulum-v1", {}, 200),
        ("Pendulum-v1", {"max_episode_steps": 230}, 230),
        ("Pendulum-v1", {"env_kwargs": {"max_episode_steps": 7}}, 7),
        ("Pendulum-v1", {"frame_skip": 3}, 67),
        ("Pendulum-v1", {"wrappers": "gymnasium.wrappers:ClipAction"}, 200),
        (lambda: TimeLimit(Counter(99), 5), {"max_episode_steps": 9}, 5),
        ("rollick/Pendulum-v1", {"max_episode_steps": 230, "frame_stack": 2}, 230),
    ],
)
def test_a_time_limit_truncates_every_episode(make, env, settings, length):
    worlds, endings = make(env, **settings), []
    for _ in range(2 * length):
        act(worlds, 0)
        endings.append(worlds.ending[0, 0])
    assert endings == ([0] * (length - 1) + [TRUNCATED]) * 2


def test_skipped_frames_add_their_rewards_and_stop_at_the_end(make):
    worlds, rewards = make(Counter, env_kwargs={"length": 4}, frame_skip=3), []
    for _ in range(2):
        act(worlds, 2)
        rewards.append(worlds.reward[0, 0])
    assert rewards == [6, 2]


@pytest.mark.parametrize(
    ("env", "settings", "padding"),
    [
        (Counter, {"frame_stack": 3}, "repeat"),
        (lambda: FrameStackObservation(Dice(), 3), {}, "repeat"),
        (lambda: FrameStackObservation(Dice(), 3, padding_type="zero"), {}, "zeros"),
        (lambda: FrameStackObservation(Dice(), 3), {"frame_skip": 2}, None),
        (lambda: FrameStackObservation(Dice(), 3, padding_type=np.float32([0.5])), {}, None),
    ],
)
def test_a_stack_is_declared_only_if_it_moves_by_one_frame(make, env, settings, padding):
    assert make(env, **settings).seats[0].stacks.get("observation") == padding


def test_a_stack_starts_anew_in_each_episode(make):
    worlds, stacks = make(Counter, frame_stack=3), []
    for _ in range(4):
        act(worlds, 0)
        stacks.append(worlds.observation[0]["observation"][0, :, 0].tolist())
    assert stacks == [[0, 0, 1], [0, 1, 2], [0, 0, 0], [0, 0, 1]]
    assert worlds.final_observation[0]["observation"][0, :, 0].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "arrange",
    [
        lambda grey: grey,
        lambda grey: np.stack([grey] * 3),
        lambda grey: np.stack([grey] * 3, -1),
        lambda grey: np.stack([np.stack([grey] * 3, -1)] * 2),
    ],
    ids=["HW", "CHW", "HWC", "SHWC"],
)
def test_one_picture_gives_the_same_in_every_layout(make, arrange):
    picture = arrange(np.kron(np.uint8([[10, 20, 30], [40, 50, 60]]), np.ones((4, 4), np.uint8)))
    env = Echo(spaces.Box(0, 255, picture.shape, np.uint8), first=picture)
    worlds = make(env, crop=[0, 8, 4, 12], grayscale=True, resize=2)
    assert (worlds.observation[0]["observation"] == [[20, 30], [50, 60]]).all()
    read = Reader(worlds.seats[0]).read(picture)["observation"]
    np.testing.assert_array_equal(read, worlds.observation[0]["observation"][0])


def test_the_layout_of_a_picture_can_be_overridden(make):
    space = spaces.Dict(map=spaces.Box(0, 1, (5, 5, 5)), speed=spaces.Box(0, 1, (2,)))
    assert make(Echo(space)).seats[0].pictures == {"observation.map": "HWC"}
    assert make(Echo(space), picture_layout="chw").seats[0].pictures == {"observation.map": "CHW"}
    assert make(Echo(space), picture_layout={"map": "flat"}).seats[0].pictures == {}
    with pytest.raises(UsageError, match="Did you mean 'map'"):
        make(Echo(space), picture_layout={"mapp": "CHW"})


def test_numbers_come_from_the_last_info_or_from_every_step(make):
    last, every = make(Counter, n_envs=2), make(Counter, info_keys=["height"])
    for _ in range(4):
        act(last, 2)
        act(every, 0)
    assert last.take_numbers() == {"height": (6, 2), "is_success": (2, 2)}
    assert every.take_numbers() == {"height": (1 + 2 + 3 + 1, 4), "is_success": (0, 1)}
    assert last.take_numbers() == {}


@pytest.mark.parametrize(("name", "level"), [("level", 4), ("double", 8)])
def test_a_control_reaches_the_real_environment_at_its_next_reset(make, name, level):
    worlds, levels = make(lambda: gymnasium.Wrapper(gymnasium.Wrapper(Counter(2))), n_envs=2), []
    worlds.control(name, 4, worlds=[1])
    for _ in range(2):
        act(worlds, 0)
        levels.append(worlds.observation[0]["observation"][:, 1].tolist())
    assert levels == [[0, 0], [0, level]]
    with pytest.raises(UsageError, match="Did you mean 'level'"):
        worlds.control("levle", 1)


def test_a_control_before_the_first_reset_holds_for_the_first_episode(make):
    worlds = make(Counter, reset=False)
    worlds.control("level", 3)
    worlds.reset()
    assert worlds.observation[0]["observation"][0, 1] == 3


def test_a_state_is_added_or_refused_by_name(make):
    class Open(Counter):
        def state(self):
            return np.array([10 * self.steps])

    worlds = make(Open, state=True)
    play(worlds, 3)
    assert (worlds.final_observation[0]["state"][0, 0], worlds.observation[0]["state"][0, 0]) == (30, 0)
    with pytest.raises(UsageError, match="CartPole-v1 has no state"):
        make("CartPole-v1", state=True)


def test_the_old_gym_interface_works(make):
    class Discrete:
        n = 4

    class Old:
        observation_space = action_space = Discrete()

        def seed(self, seed):
            self.start = seed % 4

        def reset(self):
            return self.start

        def step(self, action):
            return action, 1, True, {"TimeLimit.truncated": action == 3}

    worlds = make(Old)
    for action, ending in ((3, TRUNCATED), (1, TERMINATED)):
        act(worlds, action)
        assert (worlds.final_observation[0]["observation"][0], worlds.ending[0, 0]) == (action, ending)


def test_worlds_render_without_a_screen(make, monkeypatch):
    pytest.importorskip("pygame")
    monkeypatch.delenv("DISPLAY", raising=False)
    for env in ("CartPole-v1", lambda: gymnasium.make("CartPole-v1")):
        picture = make(env, render=True).render()
        assert (picture.shape, picture.dtype) == ((400, 600, 3), np.uint8)
        assert picture.std() > 0
    with pytest.raises(UsageError, match="Counter cannot be drawn"):
        make(Counter, render=True).render()
