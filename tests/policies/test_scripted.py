import random
from collections import deque

import numpy as np
import pytest
from gymnasium import spaces

from rollick.errors import UsageError
from rollick.policies.scripted import Random, Script
from rollick.runs import RunFolder
from rollick.spaces import MASK, ActionLayout, Layout, Seat

NESTED = spaces.Dict({"gear": spaces.MultiDiscrete([3, 2], start=[5, -1]), "wheel": spaces.Box(10, 20, (1,))})


def draws(layout, mask=None, rows=6000):
    commands = np.zeros((rows, layout.command_width), np.float32)
    masks = None if mask is None else np.tile(np.array(mask, np.uint8), (rows, 1))
    Random(layout, 0).bind(masks, commands, np.array([rows])).run()
    return commands


def script(source, space=None, masked=False, allowed=None, **options):
    seat = Seat(Layout(spaces.Box(0, 1, (1,))), ActionLayout(space or spaces.Discrete(3), allowed), masked)
    return Script("bot", source, options, seat, seed=0)


def ask(player, lane=0, first=False, mask=None):
    columns = {"observation": np.zeros(1, np.float32)} | ({} if mask is None else {MASK: np.array(mask, np.uint8)})
    return player.command(columns, lane, "north", first).tolist()


def test_random_draws_evenly_from_what_is_legal():
    commands = draws(ActionLayout(NESTED), mask=[1, 0, 1, 0, 1])
    assert (set(commands[:, 0]), set(commands[:, 1])) == ({5, 7}, {0})
    assert (commands[:, 0] == 5).mean() == pytest.approx(0.5, abs=0.03)
    assert np.quantile(commands[:, 2], [0, 0.25, 1]) == pytest.approx([10, 12.5, 20], abs=0.2)


def test_random_invents_no_bounds():
    box = spaces.Box(np.array([-np.inf, 3, -np.inf], np.float32), np.array([np.inf, np.inf, 3], np.float32))
    commands = draws(ActionLayout(box))
    assert commands.mean(0) == pytest.approx([0, 4, 2], abs=0.06)
    assert commands.std(0) == pytest.approx([1, 1, 1], abs=0.06)


def test_random_keeps_to_the_allowed_actions():
    layout = ActionLayout(spaces.Box(-1, 1, (2,)), [[0, 1], [1, 0], [-1, -1]])
    assert set(map(tuple, draws(layout, mask=[1, 0, 1]))) == {(0, 1), (-1, -1)}


def test_a_function_gets_its_options_and_whatever_else_it_names():
    def choose(observation, mask, seat, action_space, offset):
        assert (seat, action_space) == ("north", spaces.Discrete(3))
        return mask.argmax() + offset

    assert ask(script(choose, masked=True, offset=1), mask=[0, 1, 1]) == [2]


def test_a_class_has_a_state_for_each_lane_and_hears_of_each_episode():
    class Counter:
        def reset(self):
            self.count = -1

        def act(self, observation):
            self.count += 1
            return self.count

    for source in (Counter, Counter()):
        player = script(source)
        moves = [ask(player, lane, first) for lane, first in [(0, True), (0, False), (1, True), (0, False), (0, True)]]
        assert moves == [[0], [1], [0], [2], [0]]


@pytest.mark.parametrize(
    ("action", "problem"),
    [
        (1, "illegal"),
        (3, "not in the action space"),
        (0.5, "not in"),
        (np.nan, "not in"),
        (None, "missing"),
        ([0, 0], "not in"),
    ],
)
def test_a_bad_move_names_the_player_the_move_and_the_seat(action, problem):
    with pytest.raises(UsageError, match=f"player bot chose .* for north.*{problem}"):
        ask(script(lambda observation: action, masked=True), mask=[1, 0, 1])


def test_a_move_must_be_among_the_allowed_actions():
    assert ask(script(lambda observation: 2, allowed=[0, 2])) == [2]
    with pytest.raises(UsageError, match="allowed_actions"):
        ask(script(lambda observation: 1, allowed=[0, 2]))


def test_what_cannot_play_is_refused_at_once():
    with pytest.raises(UsageError, match=r"cannot take the options.*speed"):
        script(lambda observation: 0, speed=2)
    with pytest.raises(UsageError, match="have a method `act`"):
        script(dict)


class Wanderer:
    def __init__(self):
        self.own, self.table = np.random.default_rng(1), np.arange(3)

    def reset(self):
        self.recent, self.seen, self.last = deque(maxlen=2), {("start", 0): {"a", "b"}}, np.float32(0)

    def act(self, observation, action_space):
        self.recent.append(int(self.own.integers(3)) + int(action_space.sample()))
        self.last += 1
        return self.table[(sum(self.recent) + int(self.last)) % 3]


def through_a_checkpoint(tmp_path, make):
    """A player after five moves, and a new one that was given its saved state."""
    first = script(make())
    for move in range(5):
        ask(first, first=not move)
    with RunFolder.create(tmp_path, "bot") as run:
        run.checkpoints.save(0, {"bot": first.state_dict()})
    second = script(make())
    second.load_state_dict(run.checkpoints.load().parts["bot"])
    return first, second


@pytest.mark.parametrize("make", [lambda: Wanderer, Wanderer, lambda: lambda observation, rng: rng.integers(3)])
def test_plain_attributes_are_saved_without_a_state_dict(tmp_path, make):
    first, second = through_a_checkpoint(tmp_path, make)
    assert not second.lost_state
    assert [ask(second) for _ in range(20)] == [ask(first) for _ in range(20)]


def with_a_generator():
    class Cycler:
        def __init__(self):
            self.moves = (move % 3 for move in range(99))

        def act(self, observation):
            return next(self.moves)

    return Cycler


def with_a_class_attribute():
    class Counter:
        calls = 0

        def act(self, observation):
            type(self).calls += 1
            return self.calls % 3

    return Counter


def with_a_closure():
    moves = []
    return lambda observation: moves.append(0) or len(moves) % 3


def with_a_global_generator():
    return lambda observation: random.randrange(3)


@pytest.mark.parametrize("make", [with_a_generator, with_a_class_attribute, with_a_closure, with_a_global_generator])
def test_state_that_cannot_be_saved_is_known_to_be_lost(tmp_path, make):
    assert through_a_checkpoint(tmp_path, make)[1].lost_state
