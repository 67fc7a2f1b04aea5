import pytest
import torch
from gymnasium import spaces
from support.models import make_batch, make_policy, make_seat, pixels, samples, stirred
from torch import nn
from torch.testing import assert_close

from rollick.errors import UsageError
from rollick.policies import FIRST, MEMORY
from rollick.policies.networks.recurrent import Gru, Lstm
from rollick.spaces import MASK

STEPS, LANES = 6, 3


def with_twin(kind):
    torch.manual_seed(0)
    layer, cell = kind(4, 5), (nn.LSTMCell if kind is Lstm else nn.GRUCell)(4, 5)
    cell.weight_ih, cell.bias_ih = layer.input.weight, layer.input.bias
    cell.weight_hh, cell.bias_hh = layer.hidden.weight, layer.hidden.bias

    def twin(rows, memory, first):
        outputs = []
        for step, begins in zip(rows.chunk(STEPS), first.chunk(STEPS), strict=True):
            memory = torch.where(begins[:, None] == 1, 0, memory)
            memory = torch.cat(cell(step, memory.chunk(2, 1)), 1) if kind is Lstm else cell(step, memory)
            outputs.append(memory[:, :5])
        return torch.cat(outputs), memory

    rows = torch.randn(STEPS * LANES, 4, requires_grad=True)
    return layer, twin, (rows, torch.randn(LANES, layer.state_size), (torch.rand(STEPS * LANES) < 0.3).float())


@pytest.mark.parametrize("kind", [Lstm, Gru])
def test_outputs_and_gradients_equal_those_of_torchs_cell_with_resets(kind):
    layer, twin, inputs = with_twin(kind)
    ours, theirs = layer(*inputs), twin(*inputs)
    assert_close(ours, theirs)
    weights, leaves = torch.randn(STEPS * LANES, 5), [inputs[0], *layer.parameters()]
    assert_close(*(torch.autograd.grad((outputs * weights).sum(), leaves) for outputs, _ in (ours, theirs)))


@pytest.mark.parametrize("kind", [Lstm, Gru])
def test_the_fisher_vector_product_equals_that_of_torchs_cell(kind):
    layer, twin, inputs = with_twin(kind)
    parameters = list(layer.parameters())
    vectors = [torch.randn_like(each) for each in parameters]

    def product(network):
        log_probs = network(*inputs)[0].log_softmax(1)
        divergence = (log_probs.detach().exp() * (log_probs.detach() - log_probs)).sum()
        gradients = torch.autograd.grad(divergence, parameters, create_graph=True)
        return torch.autograd.grad(sum((g * v).sum() for g, v in zip(gradients, vectors, strict=True)), parameters)

    assert_close(product(layer), product(twin), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("share", ["none", "encoder", "trunk"])
@pytest.mark.parametrize("memory", ["lstm", "gru"])
def test_a_sequence_with_masks_pictures_and_resets_is_evaluated_as_it_was_played(memory, share):
    seat = make_seat(spaces.Dict(view=pixels(9, 9, 1), speed=spaces.Box(-1, 1, (2,))), spaces.Discrete(4), masked=True)
    policy = stirred(make_policy(seat=seat, memory=memory, memory_size=8, share=share, net_arch=[8]))
    batch = make_batch(policy, STEPS * LANES, LANES)
    batch[MASK][:, 1:] = torch.rand(STEPS * LANES, 3) < 0.5
    first = (torch.rand(STEPS * LANES) < 0.3).float()
    carried, decisions, values = batch[MEMORY], [], []
    for rows in torch.arange(STEPS * LANES).chunk(STEPS):
        step = {key: column[rows] for key, column in batch.items() if key != MEMORY}
        step[MEMORY] = torch.where(first[rows, None] == 1, 0, carried)
        decisions.append(policy.decide(step, explore=True))
        values.append(policy.values(step))
        carried = decisions[-1].memory
    actions = torch.cat([decision.action for decision in decisions])
    distribution, value = policy.evaluate(batch | {FIRST: first})
    assert batch[MASK].gather(1, actions.long()).all()
    assert_close(distribution.log_prob(actions), torch.cat([decision.log_prob for decision in decisions]))
    assert_close(value, torch.cat(values))


@pytest.mark.parametrize("memory", ["lstm", "gru"])
def test_an_episode_is_played_the_same_way_alone_and_after_another(memory):
    policy = stirred(make_policy(action=spaces.Box(-float("inf"), float("inf"), (1,)), memory=memory, memory_size=8))
    episode = samples(policy.seat.observation.space, 4)

    def play():
        return [policy.act(observation).item() for observation in episode]

    alone, carried_on = play(), play()
    policy.reset()
    policy.value(episode[1]), policy.distribution(episode[2]), policy.preprocess(episode[3])
    assert play() == alone != carried_on


def test_a_batch_of_another_size_needs_a_reset():
    policy = make_policy(memory="gru", memory_size=4)
    policy.act(torch.zeros(3, 4).numpy())
    with pytest.raises(UsageError, match=r"remembers 3 episodes, but was given 1 .* reset"):
        policy.act(torch.zeros(4).numpy())
    policy.reset()
    assert policy.act(torch.zeros(4).numpy()) in (0, 1)
