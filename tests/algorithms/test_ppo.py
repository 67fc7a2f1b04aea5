import shutil

import numpy as np
import pytest
import torch
from support.runs import assert_resumes_exactly
from support.toys import Constant, Cue, Thermostat
from torch import nn

import rollick
from rollick.algorithms import ppo
from rollick.algorithms.maths import standardized
from rollick.algorithms.ppo import adapted_kl_coef, approximate_kl, clipped_surrogate, clipped_value_loss

SMALL = {"n_envs": 4, "n_steps": 32, "net_arch": [16], "learning_rate": 1e-2}
ALGORITHMS = {
    "ppo": rollick.PPO(n_epochs=4),
    "a2c": rollick.A2C(optimizer="adam"),
}
both = pytest.mark.parametrize("algo", ALGORITHMS.values(), ids=ALGORITHMS)


def trained(env, algo, steps, **settings):
    with rollick.Trainer(env, algo, engine="tape", **SMALL | settings) as trainer:
        trainer.train(steps)
    return trainer


def test_the_surrogate_is_clipped_only_where_that_makes_it_worse():
    ratio, advantage = torch.tensor([1.5, 0.5, 1.5, 0.5, 1.1]), torch.tensor([2.0, 2, -2, -2, 1])
    assert clipped_surrogate(ratio, advantage, torch.tensor(0.2)).tolist() == pytest.approx([-2.4, -1, 3, 1.6, -1.1])


def test_the_value_loss_is_the_worse_of_the_clipped_and_the_plain_one():
    value, old, target = torch.tensor([3.0, 3.0]), torch.tensor([1.0, 1.0]), torch.tensor([4.0, 0.0])
    assert clipped_value_loss(value, old, target, torch.tensor(0.5)).tolist() == [6.25, 9]


def test_the_kl_estimate_is_unbiased():
    old, new = torch.tensor([0.7, 0.2, 0.1]), torch.tensor([0.3, 0.3, 0.4])
    estimate = (old * approximate_kl((new / old).log(), new / old)).sum()
    assert estimate.item() == pytest.approx((old * (old / new).log()).sum().item())


def test_the_kl_penalty_doubles_halves_or_stays():
    assert [adapted_kl_coef(0.2, kl, 0.01) for kl in (0.016, 0.006, 0.01)] == [0.4, 0.1, 0.2]


def test_the_rate_is_held_back_by_a_large_kl_and_never_exceeds_its_schedule():
    assert ppo.adapted_rate_share(0.5, 0.025, 0.016) == pytest.approx(0.4)
    assert ppo.adapted_rate_share(0.5, 9.0, 0.02) == pytest.approx(0.5 * 0.5**0.5)
    assert ppo.adapted_rate_share(0.9, 0.0, 0.02) == 1


def test_a_desired_kl_tames_a_learning_rate_that_is_far_too_large():
    def last_kl(**settings):
        with rollick.Trainer(Thermostat, "ppo", n_steps=128, learning_rate=0.01, adapt=False, **settings) as trainer:
            return trainer.train(steps=4000).metrics["approx_kl"]

    assert last_kl(desired_kl=0.002) < 0.004 < last_kl() / 2


def test_min_entropy_keeps_a_policy_from_settling_and_resumes_exactly(tmp_path):
    settings = {"n_steps": 32, "n_epochs": 4, "learning_rate": 0.01, "ent_coef": 0.1, "net_arch": [], "adapt": False}

    def last_entropy(**more):
        with rollick.Trainer(Cue, "ppo", report_every=1000, **settings | more) as trainer:
            return trainer.train(steps=8000).metrics["entropy"]

    assert last_entropy() < 0.15 < 0.3 < last_entropy(min_entropy=0.4) < 0.5
    assert_resumes_exactly(tmp_path, Cue, algo="ppo", steps=640, min_entropy=5, **settings)


def test_min_entropy_without_a_bonus_is_refused():
    with pytest.raises(rollick.UsageError, match="ent_coef, which is 0"):
        rollick.PPO(min_entropy=0.4)


def test_standardising_ignores_padding_and_leaves_equal_values_at_zero():
    weight = torch.tensor([0.5, 0.5, 0])
    assert standardized(torch.tensor([1.0, 5, 100]), weight)[:2].tolist() == pytest.approx([-1, 1])
    assert standardized(torch.full((7,), 0.3), torch.full((7,), 1 / 7)).tolist() == [0] * 7


def test_an_update_equals_one_written_out_with_torch():
    settings = {"n_epochs": 3, "batch_size": 128, "ent_coef": 0.05, "normalize_rewards": False, "gae_lambda": 1}
    with rollick.Trainer(Cue, "ppo", normalize_observations=False, **SMALL | settings) as trainer:
        learner, policy = trainer.roster.learning[0].learner, trainer.policy
        twin = learner.settings.make_policy(policy.seat, 0)
        twin.load_state_dict(policy.state_dict())
        trainer.stage.collect()
        rows = {name: torch.from_numpy(values) for name, values in learner.lanes.take(learner.lanes.fresh).items()}
        learner.learn(128, 0.0)
    seen, reward = {"observation": rows["observation"]}, rows["reward"]
    advantage = reward - twin.values(seen).detach()  # every episode is one step
    advantage = (advantage - advantage.mean()) / advantage.std(correction=0)
    optimizer = torch.optim.Adam(twin.parameters(), 1e-2, eps=1e-5)
    for _ in range(3):
        choice = torch.distributions.Categorical(logits=twin.action_distribution(seen).outputs)
        ratio = (choice.log_prob(rows["action"][:, 0]) - rows["log_prob"]).exp()
        loss = -torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
        loss += 0.5 * (twin.values(seen) - reward).square().mean() - 0.05 * choice.entropy().mean()
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(twin.parameters(), 0.5)
        optimizer.step()
    for ours, theirs in zip(policy.parameters(), twin.parameters(), strict=True):
        torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-4)


@both
@pytest.mark.parametrize(
    ("ending", "value"),
    [
        ({"truncated": True}, 10),
        # The state does not show the time, so 1 in 5 of its steps ends: v = 1 + 0.9 * 0.8 * v.
        ({"terminated": True, "truncated": False}, 1 / 0.28),
        ({"terminated": True, "truncated": True}, 1 / 0.28),
    ],
)
def test_a_time_limit_is_bootstrapped_from_and_a_true_ending_is_not(algo, ending, value):
    settings = {"gamma": 0.9, "gae_lambda": 0, "n_steps": 5, "learning_rate": "linear(0.1, 0)", "net_arch": []}
    trainer = trained(Constant, algo, 20_000, env_kwargs=ending, normalize_rewards=False, **settings)
    assert trainer.policy.value([1.0]) == pytest.approx(value, rel=0.01)


@both
def test_the_last_action_of_an_episode_as_long_as_the_rollout_is_learned(algo):
    trainer = trained(Cue, algo, 3000, n_steps=1, n_envs=16)
    assert rollick.evaluate(trainer.policy, Cue, 30).mean_return == 1


@both
def test_observations_near_a_thousand_learn_with_the_defaults(algo):
    trainer = trained(Cue, algo, 6000, env_kwargs={"offset": 1000})
    assert rollick.evaluate(trainer.policy, Cue, 30, env_kwargs={"offset": 1000}).mean_return == 1


@both
def test_actions_in_physical_units_are_learned(algo):
    trainer = trained(Thermostat, algo, 20_000, learning_rate="linear(2e-2, 0)")
    assert rollick.evaluate(trainer.policy, Thermostat, 50).mean_return > -8  # the best constant gets -40


@both
@pytest.mark.parametrize("memory", ["lstm", "gru"])
def test_a_memory_carries_a_cue_that_no_plain_policy_can(algo, memory):
    settings = {"env_kwargs": {"delay": 2}, "memory": memory, "memory_size": 16, "n_steps": 8, "n_envs": 8}
    trainer = trained(Cue, algo, 15_000, ent_coef=0.02, **settings)
    assert rollick.evaluate(trainer.policy, Cue, 30, env_kwargs={"delay": 2}).mean_return == 1


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("Pendulum-v1", {"memory": "lstm", "memory_size": 8, "sequence_length": 5}),
        ("Pendulum-v1", {"distribution": "squashed", "noise_correlation": 0.8}),
        ("rollick/TicTacToe-v0", {"memory": "gru", "memory_size": 8, "preset": False}),
    ],
)
def test_before_the_first_step_of_every_update_each_probability_ratio_is_one(env, settings):
    with rollick.Trainer(env, "ppo", report_every=1, **SMALL | settings | {"learning_rate": 0}) as trainer:
        reports = list(trainer.iterate(1000))
    if "TicTacToe" in env:
        reports = reports[:1]  # later rollouts carry decisions that were made under an earlier normaliser
    assert all(abs(report.metrics["approx_kl"]) < 1e-6 for report in reports)


def test_one_step_actor_critic_updates_after_every_step():
    trainer = trained(Cue, rollick.A2C(), 2000, n_envs=1, n_steps=1, learning_rate=3e-3)
    assert trainer.session.loop.updates == 2000
    assert rollick.evaluate(trainer.policy, Cue, 30).mean_return == 1


def test_a_rollout_one_longer_than_a_minibatch_leaves_weights_finite():
    trainer = trained("CartPole-v1", "ppo", 650, n_envs=1, n_steps=65, batch_size=64)
    assert all(np.isfinite(values).all() for values in trainer.policy.state_dict().values())


@pytest.mark.parametrize(
    ("algo", "settings", "advice"),
    [
        ("ppo", {"batch_size": 1}, "Raise batch_size"),
        ("trpo", {"n_steps": 1}, "Raise n_steps"),
        ("a2c", {"n_steps": 1, "normalize_advantage": True}, "Raise n_steps"),
    ],
)
def test_standardising_one_advantage_at_a_time_is_refused_since_nothing_would_be_learned(algo, settings, advice):
    with pytest.raises(rollick.UsageError, match=advice):
        rollick.Trainer(Cue, algo, n_envs=1, **settings)


def test_a_users_copy_of_the_file_learns_the_same_and_wholly_on_the_tape(tmp_path):
    copy = trained(Cue, f"{shutil.copy(ppo.__file__, tmp_path / 'my_ppo.py')}:PPO", 256)
    assert type(copy.roster.learning[0].learner) is not ppo.PPOLearner
    assert {(program.backend, tuple(program.callbacks)) for program in copy.engine.programs} == {("tape", ())}
    np.testing.assert_equal(copy.policy.state_dict(), trained(Cue, "ppo", 256, adapt=False).policy.state_dict())


def test_a_target_kl_cuts_an_update_short():
    def steps_taken(**settings):
        trainer = trained(Cue, "ppo", 128, n_epochs=50, batch_size=128, **settings)
        return trainer.roster.learning[0].learner.optimizer.state_dict()["steps"].item()

    assert 1 <= steps_taken(target_kl=1e-3) < 10 < steps_taken() == 50


def test_the_kl_penalty_alone_holds_updates_near_their_target():
    settings = {"clip_range": None, "kl_coef": 1.0, "kl_target": 0.002, "n_epochs": 20, "report_every": 1280}
    held = trained("CartPole-v1", "ppo", 3840, preset=False, **settings | {"learning_rate": 5e-3})
    free = trained("CartPole-v1", "ppo", 3840, preset=False, **settings | {"learning_rate": 5e-3, "kl_coef": 0})
    assert 0.0003 < held.session.latest.metrics["approx_kl"] < 0.006 < free.session.latest.metrics["approx_kl"]


def moved(trainer, steps):
    before = trainer.policy.state_dict()
    trainer.train(steps)
    after = trainer.policy.state_dict()
    return {name.split(".")[0] for name in before if not np.array_equal(before[name], after[name])} - {"noise"}


@both
def test_actor_and_critic_can_have_their_own_learning_rates(algo):
    with rollick.Trainer(Cue, algo, critic_learning_rate=0, **SMALL) as trainer:
        assert moved(trainer, 256) == {"actor", "head", "inputs"}


@both
def test_only_the_critic_moves_during_its_warm_up(algo):
    with rollick.Trainer(Cue, algo, critic_warmup=256, **SMALL) as trainer:
        assert moved(trainer, 256) == {"critic", "critic_head"}
        assert moved(trainer, 384) == {"actor", "head", "inputs", "critic", "critic_head"}


class Residual(nn.Module):
    def __init__(self, space, width=16):
        super().__init__()
        self.entry, self.norm, self.inner = nn.Linear(space[0], width), nn.LayerNorm(width), nn.Linear(width, width)

    def forward(self, observation):
        hidden = self.entry(observation)
        return hidden + self.inner(self.norm(hidden)).relu()


def test_a_users_module_with_layer_norm_and_a_residual_trains_wholly_on_the_tape():
    trainer = trained(Cue, "ppo", 2000, encoder=Residual)
    assert {(program.backend, tuple(program.callbacks)) for program in trainer.engine.programs} == {("tape", ())}
    assert rollick.evaluate(trainer.policy, Cue, 30).mean_return == 1


@pytest.mark.parametrize(
    ("env", "algo", "settings"),
    [
        ("CartPole-v1", "ppo", {"kl_coef": 0.5, "target_kl": 0.05, "clip_range_vf": 0.3, "eval_every": 400}),
        ("rollick/Pendulum-v1", "ppo", {"memory": "lstm", "memory_size": 8, "noise_correlation": 0.5}),
        ("Pendulum-v1", "ppo", {"distribution": "beta", "engine": "eager", "n_epochs": 1}),
        ("CartPole-v1", "a2c", {"whole_episodes": True, "rmsprop_momentum": 0.5}),
        ("rollick/TicTacToe-v0", "a2c", {"share": "trunk", "preset": False}),
    ],
)
def test_a_resumed_run_is_bit_equal(tmp_path, env, algo, settings):
    assert_resumes_exactly(tmp_path, env, algo, steps=1500, **SMALL | settings)
