import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.bandits import Aim, Signal, learner_of, trained
from support.models import TORQUE, Laplace, make_batch, make_policy, regularised, stirred
from support.runs import assert_resumes_exactly, assert_same
from torch.func import functional_call
from torch.nn.utils import parameters_to_vector

import rollick
from rollick.algorithms.trpo import ConjugateGradient, fisher_product, sampled_fisher_product
from rollick.engine import Engine, FlatParameters

SMALL = {"n_steps": 64, "net_arch": [8], "n_critic_updates": 2, "preset": False}


def actor_weights(policy):
    return parameters_to_vector(policy.actor_parameters()).detach().numpy().copy()


def solved(matrix, b, steps):
    solver = ConjugateGradient(b)
    solver.begin(b)
    program = Engine("tape").record(lambda _: solver.step(lambda v: (matrix * v).sum(1)) or {}, {})
    return solver, [program.run() for _ in range(steps)]


def test_conjugate_gradient_solves_two_equations_in_two_steps_and_then_stops():
    solver, statuses = solved(torch.tensor([[4.0, 1], [1, 3]]), torch.tensor([1.0, 2]), 3)
    np.testing.assert_allclose(solver.x, [1 / 11, 7 / 11], rtol=1e-5)
    assert solver.curvature().item() == pytest.approx(15 / 11)
    assert statuses == [0, 0, 1]


@pytest.mark.parametrize(
    ("matrix", "b"), [(torch.eye(2), [0.0, 0]), (torch.zeros(2, 2), [1.0, 2]), (-torch.eye(2), [1.0, 2])]
)
def test_conjugate_gradient_stops_at_zero_rather_than_divide_by_it(matrix, b):
    solver, statuses = solved(matrix, torch.tensor(b), 1)
    assert statuses == [1] and not solver.x.any()


def test_fisher_product_of_a_softmax_is_its_covariance():
    logits = torch.nn.Parameter(torch.tensor([0.5, 0.25, 0.25]).log())
    weights, old = FlatParameters([logits]), logits.detach().clone()

    def product(batch):
        kl = (old.exp() * (old - logits.log_softmax(0))).sum()
        return {"product": fisher_product(kl, weights, batch["vector"])}

    program = Engine("tape").record(product, {"vector": np.ones(3, np.float32)})
    # (diag(p) - p p^T) v, where p . v is 2
    np.testing.assert_allclose(program({"vector": [1, 2, 4]})["product"], [-0.5, 0, 0.5], atol=1e-6)


def test_sampled_fisher_product_of_a_laplace_distribution_equals_a_hand_calculation():
    both = torch.nn.Parameter(torch.tensor([0.0, 2.0]))
    weights = FlatParameters([both])

    def product(batch):
        log_prob = torch.distributions.Laplace(both[0], both[1]).log_prob(torch.tensor([-6.0, 1.0]))
        return {"product": sampled_fisher_product(log_prob, torch.tensor([0.5, 0.5]), weights, batch["vector"])}

    program = Engine("tape").record(product, {"vector": np.ones(2, np.float32)})
    # g = (sign(x) / b, |x| / b^2 - 1 / b) is (-0.5, 1) and (0.5, -0.25), so g . v is 3 and 0
    np.testing.assert_allclose(program({"vector": [2, 4]})["product"], [-0.75, 1.5], atol=1e-6)


def test_sampled_fisher_product_through_a_memory_equals_one_from_each_rows_gradient():
    policy = stirred(make_policy(action=TORQUE, distribution=Laplace, memory="lstm", memory_size=3, net_arch=[4]))
    weights = FlatParameters(policy.actor_parameters())
    log_prob = policy.action_distribution(make_batch(policy, 6, lanes=2)).log_prob(torch.randn(6, 1))
    rows, vector = torch.stack([weights.gradient(each) for each in log_prob]), torch.randn_like(weights.data)
    product = sampled_fisher_product(log_prob, torch.full((6,), 1 / 6), weights, vector)
    torch.testing.assert_close(product, rows.T @ (rows @ vector) / 6)


@pytest.mark.parametrize("env", [Signal, Aim])
def test_an_update_is_the_natural_gradient_of_a_dense_twin(env):
    """Episodes of one step and a critic at zero, so that advantages are rewards."""
    settings = {"net_arch": [2], "normalize_observations": False, "normalize_rewards": False, "ent_coef": 0.1}
    with rollick.Trainer(env, "trpo", engine="tape", **SMALL | settings | {"cg_max_steps": 50}) as trainer:
        policy, learner = trainer.policy, learner_of(trainer)
        torch.nn.init.zeros_(policy.critic_head.weight)
        before, twin, rows = actor_weights(policy), copy.deepcopy(policy), {}
        improve = learner.improve

        def keep_rows():
            taken = learner.lanes.take(learner.lanes.rows)
            rows.update({name: torch.from_numpy(taken[name]) for name in taken})
            improve()

        learner.improve = keep_rows
        (report,) = trainer.iterate(steps=64)

    names = {parameter: name for name, parameter in twin.named_parameters()}
    shapes = {names[parameter]: parameter.shape for parameter in twin.actor_parameters()}
    twin.forward = twin.action_distribution

    def distribution(flat):
        parts = flat.split([shape.numel() for shape in shapes.values()])
        return functional_call(twin, {n: p.view(shapes[n]) for n, p in zip(shapes, parts, strict=True)}, (rows,))

    def objective(flat):
        advantage = (rows["reward"] - rows["reward"].mean()) / rows["reward"].std(correction=0)
        ratio = (distribution(flat).log_prob(rows["action"]) - rows["log_prob"]).exp()
        return (ratio * advantage + 0.1 * distribution(flat).entropy()).mean()

    def kl(flat):
        return distribution(start).kl(distribution(flat)).mean()

    start = torch.from_numpy(before)
    fisher = torch.autograd.functional.hessian(kl, start) + 0.1 * torch.eye(len(start))
    natural = torch.linalg.solve(fisher, torch.autograd.functional.jacobian(objective, start))
    steps = (0.8**tries * natural * (0.02 / (natural @ fisher @ natural)).sqrt() for tries in range(10))
    end = next(
        start + step for step in steps if kl(start + step) <= 0.01 and objective(start + step) > objective(start)
    )
    np.testing.assert_allclose(actor_weights(policy), end, atol=1e-4)
    assert report.metrics["kl"] == pytest.approx(kl(end).item(), rel=1e-2)
    assert report.metrics["improvement"] == pytest.approx((objective(end) - objective(start)).item(), rel=1e-2)
    assert report.metrics["skipped_updates"] == 0


def one_update(env, change=lambda policy: None, **settings):
    """How far the actor and the critic moved, and the metrics."""
    with rollick.Trainer(env, "trpo", **SMALL | settings) as trainer:
        policy = trainer.policy
        with torch.no_grad():
            change(policy)
        actor, critic = actor_weights(policy), policy.critic_head.weight.detach().clone()
        (report,) = trainer.iterate(steps=64)
    moved = np.abs(actor_weights(policy) - actor).max(), (policy.critic_head.weight - critic).abs().max().item()
    return *moved, report.metrics


def test_step_is_skipped_and_logged_when_all_advantages_are_zero():
    actor, _, metrics = one_update(lambda: Signal(pay=0), lambda policy: policy.critic_head.weight.zero_())
    assert actor == 0 and metrics["skipped_updates"] == 1 and "kl" not in metrics


@pytest.mark.parametrize("logit", [25, 200])
def test_step_is_skipped_and_logged_when_the_policy_is_nearly_deterministic(logit):
    actor, critic, metrics = one_update(Signal, lambda policy: policy.head.output.bias[0].fill_(logit), cg_damping=0)
    assert actor == 0 and critic > 0 and metrics["skipped_updates"] == 1
    assert np.isfinite(list(metrics.values())).all()


def test_gaussian_narrower_than_float32_stays_in_its_trust_region():
    actor, _, metrics = one_update(Aim, lambda policy: policy.head.output.bias.fill_(0.5), log_std_init=-20)
    assert np.isfinite([actor, *metrics.values()]).all() and metrics.get("kl", 0) <= 0.01


def test_weights_come_back_when_no_step_passes():
    # So long a step saturates the softmax, where the true divergence is far above its quadratic model.
    def saturate(policy):
        policy.head.output.bias.copy_(torch.tensor([3.0, 0, 0]))

    actor, _, metrics = one_update(Signal, saturate, target_kl=0.5, cg_damping=1e-6, line_search_max_iter=1)
    assert actor == 0 and metrics["skipped_updates"] == 1
    actor, _, metrics = one_update(Signal, saturate, target_kl=0.5, cg_damping=1e-6, line_search_max_iter=30)
    assert actor > 0 and metrics["step_fraction"] < 1 and metrics["kl"] <= 0.5


def test_only_the_critic_learns_during_its_warm_up_even_with_a_shared_trunk():
    actor, critic, metrics = one_update(Signal, critic_warmup=64, share="trunk")
    assert actor == 0 and critic > 0 and "skipped_updates" not in metrics


@pytest.mark.parametrize("settings", [{"share": "trunk"}, {"share": "encoder", "encoder": regularised}])
def test_reported_divergence_is_that_of_the_policy_that_acts(settings):
    with rollick.Trainer(Signal, "trpo", normalize_observations=False, **SMALL | settings) as trainer:
        signals = np.eye(3, dtype=np.float32)
        before, statistics = trainer.policy.probabilities(signals), dict(copy.deepcopy(trainer.policy).named_buffers())
        (report,) = trainer.iterate(steps=64)
        kls = (before * np.log(before / trainer.policy.probabilities(signals))).sum(1)
    assert 0 < kls.min() <= report.metrics["kl"] <= min(kls.max(), 0.01)
    for name, buffer in trainer.policy.actor.named_buffers(prefix="actor"):
        assert_same(buffer, statistics[name])


def test_learns_under_a_mask_among_thousands_of_actions():
    policy = trained(lambda: Signal(actions=2000, masked=True), "trpo", 640, **SMALL, ent_coef=0.01, target_kl=0.1)
    for signal in range(3):
        observation = Signal(actions=2000, masked=True).observe(signal)
        probabilities = policy.probabilities(observation)
        assert probabilities.argmax() == signal and not probabilities[observation["action_mask"] == 0].any()


def test_a_solved_task_stays_solved():
    with rollick.Trainer(Signal, "trpo", target_kl=0.1, report_every=64, **SMALL) as trainer:
        signals = np.eye(3, dtype=np.float32)
        least = [trainer.policy.probabilities(signals).diagonal().min() for _ in trainer.iterate(64 * 80)]
    assert min(least[10:]) > 0.8


@pytest.mark.parametrize("distribution", ["gaussian", "squashed", "beta"])
def test_learns_actions_in_physical_units_from_observations_near_1000(distribution):
    world = {"space": spaces.Box(100, 300, (1,)), "offset": 1000}
    policy = trained(lambda: Aim(**world), "trpo", 1280, **SMALL, distribution=distribution, target_kl=0.05)
    assert Aim(**world).miss(policy) < 0.2


def test_a_distribution_whose_divergence_has_a_kink_learns_on_the_tape():
    with rollick.Trainer(Aim, "trpo", distribution=Laplace, engine="tape", target_kl=0.05, **SMALL) as trainer:
        report = trainer.train(steps=1920)
    assert report.metrics["skipped_updates"] == 0 and Aim().miss(trainer.policy) < 0.2


@pytest.mark.parametrize("memory", ["lstm", "gru"])
def test_memory_recalls_a_signal(memory):
    settings = {"memory": memory, "memory_size": 8, "sequence_length": 2, "target_kl": 0.1}
    policy = trained(lambda: Signal(delay=1), "trpo", 1920, **SMALL | settings)
    assert rollick.evaluate(policy, lambda: Signal(delay=1), episodes=30).mean_return == 1


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("Pendulum-v1", {"target_kl": "linear(0.02, 0.005)"}),
        ("rollick/TicTacToe-v0", {"n_envs": 2, "n_steps": 16, "memory": "gru", "memory_size": 4, "sequence_length": 2}),
    ],
)
def test_resumes_exactly(tmp_path, env, settings):
    assert_resumes_exactly(tmp_path, env, "trpo", steps=448, **SMALL | settings)
