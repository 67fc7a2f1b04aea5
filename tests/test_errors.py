import pytest

from rollick.errors import nearest

NAMES = ["gamma", "noise_std", "learning_rate", "eval_every", "n_steps", "vf_coef", "net_arch", "encoder", "max_weight"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("gama", "gamma"),
        ("Learning-Rate", "learning_rate"),
        ("learningrate", "learning_rate"),
        ("lerning_rtae", "learning_rate"),
        ("nsteps", "n_steps"),
        ("std_noise", "noise_std"),
        ("net_architecture", "net_arch"),
    ],
)
def test_a_slip_is_corrected(typed, meant):
    assert nearest(typed, NAMES) == meant


@pytest.mark.parametrize("typed", ["noise_type", "learning_starts", "eval_env", "kl_coef", "decoder", "min_weight"])
def test_another_name_is_not_a_slip(typed):
    assert nearest(typed, NAMES) is None
