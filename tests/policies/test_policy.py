import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats
from support.models import MIXED, TORQUE, VECTOR, make_policy, make_seat, pixels, rebuilt, samples, stirred

import rollick
from rollick.engine import FlatParameters
from rollick.errors import UsageError
from rollick.spaces import ActionLayout, Layout, Preprocessing, Seat

FREE = spaces.Box(-np.inf, np.inf, (2,))
SIGHT = np.float32([0.1, -0.2, 0.3, 0.4])


def with_output(policy, bias):
    """The policy with a head that gives `bias` whatever it sees."""
    with torch.no_grad():
        policy.head.output.weight.zero_()
        policy.head.output.bias.copy_(torch.tensor(bias))
    return policy


def random_space(random, depth=0):
    shape = [(), (1,), (3,), (2, 3), (4, 3, 2)][random.integers(5)]
    kind = random.integers(7 if depth < 2 else 5)
    if kind == 0:
        low, high = [(-1, 1), (0.1, 900.7), (-np.inf, np.inf), (0, np.inf)][random.integers(4)]
        return spaces.Box(low, high, shape, random.choice([np.float32, np.float64]))
    if kind == 1:
        return spaces.Box(2, random.choice([3, 9, 100]), shape, random.choice([np.uint8, np.int8, np.int64]))
    if kind == 2:
        return spaces.Discrete(random.integers(1, 6), start=random.integers(-3, 3))
    if kind == 3:
        return spaces.MultiDiscrete(random.integers(1, 5, shape or 2), start=random.integers(-3, 3, shape or 2))
    if kind == 4:
        return spaces.MultiBinary(shape or 2)
    children = [random_space(random, depth + 1) for _ in range(random.integers(1, 4))]
    return spaces.Tuple(children) if kind == 5 else spaces.Dict(list(zip("zam", children, strict=False)))


@pytest.mark.parametrize("seed", range(25))
def test_any_nested_spaces_give_members_of_the_action_space_and_survive_json(seed):
    random = np.random.default_rng(seed)
    observation, action = random_space(random), random_space(random)
    policy = stirred(make_policy(observation, action, net_arch=[8], init="torch"))
    seen = samples(observation, 3)
    for each in seen:
        policy.inputs.update(policy.seat.observation.pack(each))
    twin = rebuilt(policy)
    layout = policy.seat.action
    for each in seen:
        chosen, distribution = policy.act(each), policy.distribution(each)
        drawn = distribution.sample()
        assert action.contains(chosen)
        assert action.contains(drawn)
        assert all(leaf.pick(chosen).dtype == leaf.dtype for leaf in layout.leaves)
        assert np.isfinite(distribution.log_prob(drawn))
        np.testing.assert_allclose(layout.pack(twin.distribution(each).mode()), layout.pack(chosen), 1e-4, 1e-5)
        assert twin.value(each) == policy.value(each)


@pytest.mark.parametrize("action", [spaces.Discrete(7, start=3), TORQUE, MIXED])
def test_a_batch_gets_the_actions_of_its_rows(action):
    policy = stirred(make_policy(action=action))
    observations, pack = np.stack(samples(VECTOR, 6)), policy.seat.action.pack
    singles = [policy.act(each) for each in observations]
    assert all(action.contains(each) for each in singles)
    expected = np.stack([pack(each) for each in singles])
    np.testing.assert_allclose(pack(policy.act(observations)), expected, atol=1e-5)
    np.testing.assert_allclose(pack(policy.act(observations.reshape(2, 3, 4))), expected.reshape(2, 3, -1), atol=1e-5)
    np.testing.assert_allclose(pack(policy.act(observations[:1])), expected[:1], atol=1e-5)
    np.testing.assert_array_equal(pack(policy.act(observations[2].tolist())), expected[2])
    assert policy.value(observations).shape == (6,)


@pytest.mark.parametrize(("output", "expected"), [([0.5, 0.5, 0.5], [175, 0.5, 1]), ([-9.0, -9.0, 9.0], [100, -9, 9])])
def test_only_actions_with_two_bounds_are_rescaled(output, expected):
    space = spaces.Box(np.float32([100, -np.inf, 1]), np.float32([200, np.inf, np.inf]))
    policy = with_output(make_policy(action=space), output)
    assert policy.act(SIGHT).tolist() == policy.act(SIGHT).tolist() == expected


@pytest.mark.parametrize(
    ("distribution", "output", "expected"),
    [("squashed", [0.5], 150 + 50 * np.tanh(0.5)), ("squashed", [50.0], 200), ("beta", [29.0, 69.0], 130)],
)
def test_bounded_distributions_are_rescaled_once(distribution, output, expected):
    policy = with_output(make_policy(action=spaces.Box(100, 200, (1,)), distribution=distribution), output)
    assert policy.act(SIGHT).item() == pytest.approx(expected)


def test_symexp_grows_an_action_that_lacks_a_bound_away_from_its_legal_value_nearest_to_zero():
    space = spaces.Box(np.float32([100, -np.inf, 50, 50]), np.float32([200, np.inf, np.inf, np.inf]))
    output = [0.5, -np.log(1001), np.log(11), -1]
    policy = with_output(make_policy(action=space, distribution="symexp"), output)
    np.testing.assert_allclose(policy.act(SIGHT), [175, -1000, 60, 50], rtol=1e-5)
    np.testing.assert_allclose(policy.commands.inverse(np.array([[175, -1000, 60, 50]]))[0], [*output[:3], 0], 1e-5)


def test_allowed_actions_are_looked_up():
    seat = make_seat(action=spaces.Box(-1, 1, (2,)), allowed=[[0, 0], [-1, 0.5], [1, 1]])
    policy = with_output(make_policy(seat=seat), np.log([0.2, 0.7, 0.1]))
    assert policy.act(SIGHT).tolist() == rebuilt(policy).act(SIGHT).tolist() == [-1, 0.5]
    assert policy.distribution(SIGHT).log_prob([1, 1]) == pytest.approx(np.log(0.1))
    with pytest.raises(UsageError, match="not among the allowed actions"):
        policy.distribution(SIGHT).log_prob([0, 1])


def test_a_mask_is_obeyed_whether_it_is_passed_or_in_the_observation():
    observation = spaces.Dict(observation=VECTOR, action_mask=spaces.MultiBinary(4))
    seat = make_seat(observation, spaces.Discrete(4, start=1), masked=True)
    policy = with_output(make_policy(seat=seat), np.log([0.6, 0.1, 0.3, 50]))
    mask = np.int8([0, 1, 1, 0])
    for arguments in [({"observation": SIGHT, "action_mask": mask},), ({"observation": SIGHT}, mask)]:
        distribution = policy.distribution(*arguments)
        assert policy.act(*arguments) == distribution.mode() == 3
        assert {policy.act(*arguments, deterministic=False) for _ in range(60)} == {2, 3}
        assert policy.probabilities(*arguments).tolist() == [0, pytest.approx(0.25), pytest.approx(0.75), 0]
        np.testing.assert_allclose(distribution.logits, [-np.inf, np.log(0.1), np.log(0.3), -np.inf], rtol=1e-6)
        assert [distribution.log_prob(2), distribution.log_prob(4)] == [pytest.approx(np.log(0.25)), -np.inf]
        assert distribution.entropy() == pytest.approx(stats.entropy([0.25, 0.75]))


def test_no_legal_action_has_a_value_but_no_action():
    observation = spaces.Dict(observation=VECTOR, action_mask=spaces.MultiBinary(2))
    policy = make_policy(seat=make_seat(observation, masked=True))
    final = {"observation": SIGHT, "action_mask": np.int8([0, 0])}
    assert np.isfinite(policy.value(final))
    assert policy.value({"observation": np.stack([SIGHT] * 2), "action_mask": np.int8([[0, 0], [1, 0]])}).shape == (2,)
    with pytest.raises(UsageError, match="allows no action"):
        policy.act(final)


def test_the_density_of_an_action_is_in_the_policys_scale():
    policy = with_output(make_policy(action=spaces.Box(0, 10, (1,)), log_std_init=-1), [0.2])
    assert policy.distribution(SIGHT).log_prob([7.5]) == pytest.approx(stats.norm.logpdf(0.5, 0.2, np.exp(-1)))
    with pytest.raises(UsageError, match="Continuous actions have no probabilities"):
        policy.probabilities(SIGHT)


@pytest.mark.parametrize(
    ("observation", "mask", "message"),
    [
        (np.float32([0, 0, np.nan, 0]), None, r"observation\[2\] is nan"),
        (np.float64([0, np.inf, 0, 0]), None, r"observation\[1\] is inf"),
        (np.zeros(3, np.float32), None, r"has shape \(3,\), but its space has \(4,\)"),
        (np.zeros((0, 4)), None, "empty"),
        ((SIGHT, {}), None, "is not a value of Box"),
        (None, None, "it is None"),
        (SIGHT, [1, 1, 1], "needs 2 entries"),
        (np.zeros((3, 4)), np.ones((2, 2)), "2 masks for 3 observations"),
    ],
)
def test_a_bad_observation_is_named_also_after_good_ones(observation, mask, message):
    policy = make_policy(net_arch=[])
    policy.act(SIGHT)
    with pytest.raises(UsageError, match=message):
        policy.act(observation, mask)


def test_a_category_outside_its_space_is_named():
    with pytest.raises(UsageError, match=r"observation is 0\. The policy needs a value of Discrete"):
        make_policy(spaces.Discrete(3, start=1)).act(0)


def test_diverged_weights_give_an_error_and_not_an_action():
    policy = with_output(make_policy(action=TORQUE), [np.nan])
    for _ in range(2):
        with pytest.raises(UsageError, match="diverged"):
            policy.act(SIGHT)


@pytest.mark.parametrize("algorithm", [rollick.PPO, rollick.DQN, rollick.SAC])
@pytest.mark.parametrize("seat", [{}, {"action": TORQUE, "allowed": [[-1], [2]]}], ids=["discrete", "allowed"])
def test_diverged_weights_do_not_pass_for_a_discrete_choice(algorithm, seat):
    policy = algorithm(net_arch=[4]).make_policy(make_seat(**seat), 0)
    next(policy.parameters()).detach().fill_(np.nan)
    for deterministic in (True, False):
        with pytest.raises(UsageError, match="diverged"):
            policy.act(SIGHT, deterministic=deterministic)
    with pytest.raises(UsageError, match="diverged"):
        policy.distribution(SIGHT).mode()


def test_a_discrete_policy_that_has_diverged_is_not_given_a_score():
    with pytest.raises(rollick.RollickError, match="not finite"):
        rollick.evaluate(with_output(make_policy(), [0, np.nan]), "CartPole-v1", episodes=1)


def test_a_head_may_rule_an_action_out_with_minus_infinity():
    assert with_output(make_policy(), [-np.inf, -5]).act(SIGHT) == 1


def test_actions_that_were_returned_are_not_overwritten():
    policy = stirred(make_policy(action=FREE))
    first, second, _ = (policy.act(SIGHT * scale) for scale in (1, 1, -1))
    np.testing.assert_array_equal(first, second)


def test_acting_leaves_the_state_alone_and_can_be_seeded():
    policy = make_policy(action=FREE)
    before = policy.state_dict()

    def draws(seed):
        policy.reset(seed)
        return [policy.act(SIGHT, deterministic=False).tolist() for _ in range(3)]

    assert draws(1) == draws(1) != draws(None) != draws(2)
    np.testing.assert_equal(policy.state_dict(), before)


def test_acting_follows_weights_that_are_loaded_moved_or_trained():
    policy, other = make_policy(action=FREE), stirred(make_policy(action=FREE, seed=1))
    other.inputs.update({"observation": np.stack(samples(VECTOR, 5))})
    policy.act(SIGHT)
    policy.load_state_dict(other.state_dict())
    np.testing.assert_array_equal(policy.act(SIGHT), other.act(SIGHT))
    FlatParameters(policy.parameters()).data.mul_(0.5)
    assert not np.allclose(policy.act(SIGHT), other.act(SIGHT))
    np.testing.assert_allclose(policy.act(SIGHT), policy.distribution(SIGHT).mode(), atol=1e-5)


def test_acting_follows_a_replaced_part_at_once_and_a_changed_attribute_from_the_next_episode():
    policy = make_policy(action=FREE)
    policy.act(SIGHT)
    policy.head = with_output(make_policy(action=FREE), [1.0, 2.0]).head
    assert policy.act(SIGHT).tolist() == [1, 2]
    policy.head.output.bias = torch.nn.Parameter(torch.tensor([3.0, 4.0]))
    policy.reset()
    assert policy.act(SIGHT).tolist() == [3, 4]


def test_saved_states_and_copies_share_nothing_with_the_policy():
    policy = stirred(make_policy(action=FREE))
    action = policy.act(SIGHT)
    state, snapshot = policy.state_dict(), copy.deepcopy(policy)
    kept = copy.deepcopy(state)
    stirred(policy).inputs.update({"observation": np.stack(samples(VECTOR, 5))})
    assert not np.allclose(policy.act(SIGHT), action)
    np.testing.assert_equal(state, kept)
    np.testing.assert_equal(snapshot.state_dict(), kept)
    np.testing.assert_array_equal(snapshot.act(SIGHT), action)


def test_a_rebuilt_policy_goes_on_with_the_same_noise_and_statistics():
    policy, rows = make_policy(action=FREE), np.stack(samples(VECTOR, 8))
    batch = {"observation": torch.from_numpy(rows)}
    policy.inputs.update({"observation": rows[:5]})
    policy.decide(batch, explore=True)
    twin = rebuilt(policy)
    for each in (policy, twin):
        each.inputs.update({"observation": rows[5:]})
    assert torch.equal(policy.decide(batch, explore=True).action, twin.decide(batch, explore=True).action)


def test_frames_are_stacked_as_gymnasium_stacks_them():
    env = gymnasium.wrappers.FrameStackObservation(gymnasium.make("CartPole-v1"), 3)
    steps = Preprocessing(Layout(env.unwrapped.observation_space), {}, frame_stack=3)
    seat = Seat(steps.layout, ActionLayout(env.action_space), stacks={"observation": "repeat"}, preprocessing=steps)
    policy = make_policy(seat=seat, normalize_observations=False)
    for seed in range(2):
        stack, _ = env.reset(seed=seed)
        policy.reset()
        for _ in range(4):
            np.testing.assert_array_equal(policy.preprocess(stack[-1]), stack)
            stack, *_ = env.step(policy.act(stack[-1]))


def test_preprocess_shows_each_part_of_a_dict():
    space = spaces.Dict(view=pixels(40, 40, 3), gear=spaces.Discrete(3, start=1))
    seen = make_policy(space).preprocess({"view": np.full((40, 40, 3), 51, np.uint8), "gear": 3})
    assert seen["gear"].tolist() == [0, 0, 1]
    np.testing.assert_allclose(seen["view"], np.full((3, 40, 40), 0.2), rtol=1e-6)
