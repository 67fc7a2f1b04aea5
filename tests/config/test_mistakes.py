import pytest
from support.runs import command

import rollick
from rollick.config.config import make_config

ZOO = """
CartPole-v1:
  n_envs: 8
  n_timesteps: !!float 1e5
  policy: 'MlpPolicy'
  gamma: 1.5
  learning_rate: lin_0.001
  normalize: true
  use_sde: True
  policy_kwargs: "dict(net_arch=[64, 64])"

Acrobot-v1:
  n_envs: 16
"""


def test_a_file_of_the_zoo_gets_all_its_mistakes_at_once_with_our_names(tmp_path):
    (tmp_path / "ppo.yml").write_text(ZOO)
    code, _, err = command("train", tmp_path / "ppo.yml", "--algo", "ppo", "--out", tmp_path / "run")
    heading, *lines = err.splitlines()
    assert (code, heading) == (2, "Error: The settings have 7 mistakes:")
    advice = ["`env: CartPole-v1`", "'steps'", "Leave it out", "'normalize_obs", "'noise_corr", "'net_arch'", "'gamma'"]
    assert all(words in line for words, line in zip(advice, lines, strict=True))
    assert not (tmp_path / "run").exists()


def test_mistakes_are_found_at_any_depth_and_one_alone_keeps_its_line():
    given = {"algo": "ppo", "self_play": {"pool": 1, "swap_every": "soon"}, "policies": {"red": {"lr": 1}}}
    with pytest.raises(rollick.UsageError) as caught:
        make_config(given)
    assert [line.split("'")[1] for line in str(caught.value).splitlines()[1:]] == [
        "self_play.pool",
        "self_play.swap_every",
        "policies.red.lr",
    ]
    assert given["self_play"] == {"pool": 1, "swap_every": "soon"}
    with pytest.raises(rollick.UsageError, match=r"^Unknown setting 'lr'. Did you mean 'learning_rate'\?$"):
        make_config({"algo": "ppo", "lr": 1})
