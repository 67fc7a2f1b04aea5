import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.models import make_policy, stirred

from rollick.errors import UsageError

BOARD = spaces.Box(0, 1, (6, 9, 2), np.int8)
ONE_BLOCK = {"name": "board", "blocks": 1}


def logits(policy, **observation):
    batch = {
        key: torch.tensor(value)[None]
        for key, value in zip(policy.inputs.actor_keys, observation.values(), strict=True)
    }
    return policy.action_distribution(batch).outputs[0].detach()


@pytest.mark.parametrize(
    ("moves", "near"),
    [
        (54, [9 * row + column for row in range(4) for column in range(5, 9)]),
        (109, [2 * (9 * row + column) + kind for row in range(4) for column in range(5, 9) for kind in range(2)]),
        (9, [5, 6, 7, 8]),
        (20, []),
    ],
)
def test_without_the_summary_a_stone_sways_only_the_moves_within_three_squares(moves, near):
    policy = stirred(make_policy(BOARD, spaces.Discrete(moves), encoder=ONE_BLOCK))
    torch.nn.init.zeros_(policy.head.whole.weight)
    empty, corner = np.zeros((2, *BOARD.shape), np.int8)
    corner[0, 8, 0] = 1
    assert np.flatnonzero(logits(policy, board=empty) != logits(policy, board=corner)).tolist() == near


def test_what_lies_beside_the_board_reaches_every_square():
    observation = spaces.Dict(board=BOARD, hand=spaces.MultiBinary(3))
    policy = stirred(make_policy(observation, spaces.Discrete(54), encoder=ONE_BLOCK))
    torch.nn.init.zeros_(policy.head.whole.weight)
    with_card, without = (logits(policy, board=BOARD.low, hand=np.int8([card, 0, 0])) for card in (1, 0))
    assert (with_card != without).all()


def test_after_hidden_layers_the_head_is_a_plain_one():
    policy = make_policy(BOARD, spaces.Discrete(54), encoder="board", net_arch=[64 + 54 * 16])
    assert policy.head.output.out_features == 54


def test_an_observation_without_a_grid_is_refused():
    with pytest.raises(UsageError, match="needs a grid"):
        make_policy(encoder="board")
