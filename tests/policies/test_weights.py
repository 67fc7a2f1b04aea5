import numpy as np
import pytest
from gymnasium import spaces
from support.models import TORQUE, VECTOR, make_columns, make_policy, make_seat, pixels, stirred

from rollick.errors import UsageError

SIGHT = np.float32([0.1, -0.2, 0.3, 0.4])


def trained(*arguments, **settings):
    policy = stirred(make_policy(*arguments, seed=1, **settings))
    policy.inputs.update(make_columns(policy, 5))
    return policy


def test_taken_weights_arrive_with_their_normaliser_but_without_the_noise():
    source, policy = trained(action=TORQUE), make_policy(action=TORQUE)
    stream = policy.state_dict()["noise.stream"]
    transfer = policy.take_weights(source.state_dict())
    np.testing.assert_equal(policy.state_dict(), source.state_dict() | {"noise.stream": stream})
    assert str(transfer) == "took inputs, actor, distributions, head, critic, critic_head"


def test_an_actor_alone_goes_into_a_policy_with_another_critic():
    source = trained()
    policy = make_policy(seat=make_seat(state=VECTOR), central_critic=True, critic_arch=[8])
    transfer = policy.take_weights(source.state_dict(), only="actor")
    np.testing.assert_array_equal(policy.probabilities(SIGHT), source.probabilities(SIGHT))
    assert str(transfer) == (
        "took inputs, actor, head; left fresh inputs, critic, critic_head; had no use for critic, critic_head"
    )


@pytest.mark.parametrize(("observation", "part"), [(VECTOR, "layers"), (pixels(9, 9), "encoder")])
def test_an_encoder_alone_goes_into_a_policy_with_other_actions(observation, part):
    source, policy = trained(observation), make_policy(observation, spaces.Discrete(5), share="none")
    before = policy.state_dict()
    policy.take_weights(source.state_dict(), only="encoder")
    given, after = source.state_dict(), policy.state_dict()
    names = [name for name in after if f".{part}." in name]
    assert {name.split(".")[0] for name in names} == {"actor", "critic"}
    for name in names:
        np.testing.assert_array_equal(after[name], given.get(name, given[name.replace("critic", "actor")]))
    np.testing.assert_array_equal(after["head.output.weight"], before["head.output.weight"])


@pytest.mark.parametrize(
    ("settings", "only", "message"),
    [
        ({"critic_arch": [64, 32]}, None, r"critic does not fit: layers.2.weight has shape \(32, 64\)"),
        ({"net_arch": [64]}, "actor", "actor does not fit: layers.2.bias and 1 more are missing"),
        ({"action": spaces.Discrete(3)}, None, "head does not fit"),
        ({"normalize_observations": False}, None, "Only one of the two policies normalises observation"),
        ({"observation": spaces.Box(-1, 1, (5,))}, "encoder", "The normaliser differs"),
        ({"net_arch": []}, "encoder", "No weights match"),
        ({}, "encoders", "Did you mean 'encoder'"),
    ],
)
def test_a_mismatch_is_an_error_and_changes_nothing(settings, only, message):
    policy = make_policy()
    before = policy.state_dict()
    with pytest.raises(UsageError, match=message):
        policy.take_weights(trained(**settings).state_dict(), only)
    np.testing.assert_equal(policy.state_dict(), before)


def test_a_state_that_does_not_fit_is_not_loaded():
    with pytest.raises(UsageError, match=r"do not fit this policy: .* left over"):
        make_policy().load_state_dict(make_policy(memory="gru", memory_size=4).state_dict())
