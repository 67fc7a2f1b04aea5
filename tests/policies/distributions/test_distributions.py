import itertools

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import integrate, stats
from support.models import MIXED
from torch import distributions as reference
from torch.testing import assert_close

from rollick.engine import Noise
from rollick.policies import Distributions, Gaussian, GaussianFamily, correlated
from rollick.policies.distributions.continuous import Beta
from rollick.policies.distributions.families import SquashedFamily
from rollick.spaces import ActionLayout


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def categoricals(sizes, logits, mask=None):
    return Distributions(ActionLayout(spaces.MultiDiscrete(sizes)))(logits, mask)


def reference_categoricals(sizes, logits, mask):
    return [reference.Categorical(logits=part) for part in logits.masked_fill(mask == 0, -torch.inf).split(sizes, 1)]


def squashed(mean, log_std):
    return SquashedFamily(1, log_std)(torch.tensor([[mean]]))


@pytest.mark.parametrize("sizes", [[5], [3, 3], [2, 5, 1, 3]])
def test_masked_categoricals_agree_with_torch(sizes):
    logits, others = 3 * torch.randn(2, 20, sum(sizes))
    mask = torch.rand(20, sum(sizes)) < 0.6
    mask[:, np.cumsum(sizes) - 1] = True
    ours, mine = categoricals(sizes, logits, mask), reference_categoricals(sizes, logits, mask)
    theirs = reference_categoricals(sizes, others, mask)
    action = ours.sample(Noise(0))
    assert_close(ours.log_prob(action), sum(each.log_prob(action[:, index]) for index, each in enumerate(mine)))
    assert_close(ours.entropy(), sum(each.entropy() for each in mine))
    assert_close(ours.kl(categoricals(sizes, others, mask)), sum(map(reference.kl_divergence, mine, theirs)))
    assert_close(ours.mode(), torch.stack([each.mode for each in mine], 1).float())


def test_categories_are_drawn_as_often_as_their_probability_says():
    rows = 20_000
    logits = torch.tensor([0.1, 0.2, 0.7, 9.0, 0.25, 0.75]).log().expand(rows, -1)
    action = categoricals([4, 2], logits, torch.tensor([1, 1, 1, 0, 1, 1]).expand(rows, -1)).sample(Noise(0))
    counts = np.bincount((action[:, 0] * 2 + action[:, 1]).long(), minlength=8)
    assert not counts[6:].any()
    assert stats.chisquare(counts[:6], np.outer([0.1, 0.2, 0.7], [0.25, 0.75]).ravel() * rows).pvalue > 1e-4


def test_one_legal_action_among_thousands_with_large_logits_is_certain_and_finite():
    logits = (1e4 * torch.randn(8, 5000)).requires_grad_()
    mask = torch.zeros(8, 5000, dtype=torch.uint8)
    legal = logits.argmin(1)
    mask[range(8), legal] = 1
    distribution = categoricals([5000], logits, mask)
    action = distribution.sample(Noise(0))
    assert action[:, 0].tolist() == distribution.mode()[:, 0].tolist() == legal.tolist()
    assert torch.equal(distribution.discrete.probabilities[:, 0], mask.float())
    loss = distribution.log_prob(action) + distribution.entropy() + distribution.kl(categoricals([5000], -logits, mask))
    loss.sum().backward()
    assert not loss.any()
    assert logits.grad.isfinite().all()
    assert not logits.grad[mask == 0].any()


def test_a_row_with_no_legal_action_stays_finite_and_inside_the_space():
    logits = torch.randn(50, 7, requires_grad=True)
    distribution = categoricals([2, 5], logits, torch.zeros(50, 7))
    action = distribution.sample(Noise(0))
    loss = distribution.log_prob(action) + distribution.entropy()
    loss.sum().backward()
    assert (action < torch.tensor([2, 5])).all()
    assert loss.isfinite().all()
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize("log_std_shape", [(3,), (10, 3)])
def test_gaussian_agrees_with_torch(log_std_shape):
    means, log_stds, values = torch.randn(2, 10, 3), torch.randn(2, *log_std_shape), torch.randn(10, 3)
    ours, other = map(Gaussian, means, log_stds)
    mine, theirs = map(reference.Normal, means, log_stds.exp())
    assert_close(ours.log_prob(values), mine.log_prob(values).sum(1))
    assert_close(ours.entropy(), mine.entropy().sum(1))
    assert_close(ours.kl(other), reference.kl_divergence(mine, theirs).sum(1))


def test_gaussian_samples_have_its_distribution():
    values = Gaussian(torch.full((20_000, 1), 3.0), torch.tensor([0.5]).log()).sample(Noise(0))
    assert stats.kstest(values[:, 0], stats.norm(3, 0.5).cdf).pvalue > 1e-4


def test_squashed_log_densities_agree_with_torch():
    distribution = SquashedFamily(2, -0.5)(torch.randn(10, 2))
    normal = reference.Normal(distribution.mean.double(), np.exp(-0.5))
    twin = reference.TransformedDistribution(normal, reference.TanhTransform())
    before = distribution.sample(Noise(0))
    assert_close(distribution.log_prob(before), twin.log_prob(before.double().tanh()).sum(1).float())
    after, log_prob = distribution.squashed_sample(Noise(1))
    assert_close(log_prob, twin.log_prob(after.double()).sum(1).float(), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("mean", "log_std"), [(0.0, 0.0), (1.5, -1.0), (-0.5, 0.5)])
def test_squashed_entropy_and_divergence_agree_with_integration(mean, log_std):
    def log_density(value, mean, log_std):
        return stats.norm.logpdf(np.arctanh(value), mean, np.exp(log_std)) - np.log1p(-(value**2))

    values = np.tanh(np.linspace(-12, 12, 20_001))
    mine, theirs = log_density(values, mean, log_std), log_density(values, 0.3, 0.2)
    distribution = squashed(mean, log_std)
    assert distribution.entropy().item() == pytest.approx(-integrate.trapezoid(np.exp(mine) * mine, values), abs=0.01)
    divergence = integrate.trapezoid(np.exp(mine) * (mine - theirs), values)
    assert distribution.kl(squashed(0.3, 0.2)).item() == pytest.approx(divergence, abs=1e-3)


def test_a_saturated_squashed_action_has_a_finite_density_and_gradient():
    mean = torch.tensor([[-60.0], [60.0]], requires_grad=True)
    distribution = SquashedFamily(1)(mean)
    total = distribution.squashed_sample(Noise(0))[1] + distribution.log_prob(mean) + distribution.entropy()
    total.sum().backward()
    assert total.isfinite().all()
    assert mean.grad.isfinite().all()


def test_beta_agrees_with_torch():
    alphas, betas = 1 + 5 * torch.rand(2, 2, 10, 3)
    ours, other = map(Beta, alphas, betas)
    mine, theirs = map(reference.Beta, alphas, betas)
    values = 2 * torch.rand(10, 3) - 1
    close = {"atol": 1e-4, "rtol": 1e-4}
    assert_close(ours.log_prob(values), (mine.log_prob((values + 1) / 2) - np.log(2)).sum(1), **close)
    assert_close(ours.entropy(), (mine.entropy() + np.log(2)).sum(1), **close)
    assert_close(ours.kl(other), reference.kl_divergence(mine, theirs).sum(1), **close)
    assert_close(ours.mode(), 2 * mine.mean - 1)
    assert ours.log_prob(values.sign()).isfinite().all()


@pytest.mark.parametrize(("alpha", "beta"), [(1.0, 1.0), (1.2, 7.0), (300.0, 2.0)])
def test_beta_samples_have_its_distribution(alpha, beta):
    values = Beta(torch.full((20_000, 1), alpha), torch.full((20_000, 1), beta)).sample(Noise(0))
    assert stats.kstest(values[:, 0], stats.beta(alpha, beta, loc=-1, scale=2).cdf).pvalue > 1e-4


def test_a_mixed_action_keeps_the_order_of_its_leaves_and_sums_over_them():
    maker = Distributions(ActionLayout(MIXED), GaussianFamily(3, -1.0))
    outputs, others = torch.randn(2, 6, maker.size)

    def parts(outputs):
        gear, first, second, aim_x, aim_y, rest = outputs.split([3, 2, 4, 1, 1, 1], 1)
        aim_x, aim_y, rest = (reference.Normal(mean[:, 0], np.exp(-1)) for mean in (aim_x, aim_y, rest))
        gear, first, second = (reference.Categorical(logits=logits) for logits in (gear, first, second))
        return [aim_x, aim_y, gear, rest, first, second]

    distribution, mine = maker(outputs), parts(outputs)
    action = distribution.sample(Noise(0))
    assert_close(distribution.log_prob(action), sum(each.log_prob(action[:, index]) for index, each in enumerate(mine)))
    assert_close(distribution.mode(), torch.stack([each.mode.float() for each in mine], 1))
    assert_close(distribution.entropy(), sum(each.entropy() for each in mine))
    assert_close(distribution.kl(maker(others)), sum(map(reference.kl_divergence, mine, parts(others))))


def test_correlated_noise_is_standard_normal_from_the_first_step_and_has_its_correlation():
    steps = list(
        itertools.accumulate(
            torch.randn(3, 20_000), lambda drift, fresh: correlated(drift, fresh, 0.8), initial=torch.zeros(20_000)
        )
    )
    expected = [[1, 0.8, 0.64], [0.8, 1, 0.8], [0.64, 0.8, 1]]
    np.testing.assert_allclose(np.cov(torch.stack(steps[1:])), expected, atol=0.04)
