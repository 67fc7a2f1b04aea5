"""Seats, policies and batches for tests of models, and modules such as a user would write."""

import copy
import json

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from rollick.policies import DRIFT, MEMORY, SEAT, ActorCritic, ActorCriticSettings, restoring
from rollick.spaces import ActionLayout, Layout, Seat

VECTOR = spaces.Box(-np.inf, np.inf, (4,))
TWO = spaces.Discrete(2)
TORQUE = spaces.Box(-2, 2, (1,))
MIXED = spaces.Dict(
    [
        ("aim", spaces.Box(np.float32([0, -5]), np.float32([10, 5]))),
        ("gear", spaces.Discrete(3, start=-1)),
        ("rest", spaces.Tuple([spaces.Box(0, 1, ()), spaces.MultiDiscrete([2, 4], start=[5, 0])])),
    ]
)


def pixels(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def make_seat(observation=VECTOR, action=TWO, *, state=None, allowed=None, **options):
    layout = Layout(observation, skip=("action_mask",))
    return Seat(layout, ActionLayout(action, allowed), state=state and Layout(state, "state"), **options)


def make_policy(observation=VECTOR, action=TWO, *, seat=None, seed=0, seats=1, **settings):
    torch.manual_seed(seed)
    return ActorCritic(seat or make_seat(observation, action), ActorCriticSettings(**settings), seed, seats)


def stirred(policy, scale=0.3):
    """The policy with its weights moved, so that its choices are far from uniform and depend on what it sees."""
    with torch.no_grad():
        for parameter in policy.parameters():
            parameter.add_(torch.randn_like(parameter) * scale * min(1.0, 4 / parameter[0].numel() ** 0.5))
    return policy


def samples(space, count, seed=0):
    space = copy.deepcopy(space)
    space.seed(seed)
    return [space.sample() for _ in range(count)]


def make_columns(policy, rows, lanes=None, seed=0):
    """Random rows of all that a policy is given, with memory for `lanes` of them."""
    seat = policy.seat
    columns = seat.columns(rows)
    for layout in filter(None, (seat.observation, seat.state)):
        for row, value in enumerate(samples(layout.space, rows, seed)):
            for key, column in layout.pack(value).items():
                columns[key][row] = column
    random = np.random.default_rng(seed)
    if policy.memory_size:
        columns[MEMORY] = random.uniform(-1, 1, (lanes or rows, policy.memory_size)).astype(np.float32)
    if policy.drift_size:
        columns[DRIFT] = random.normal(size=(rows, policy.drift_size)).astype(np.float32)
    if policy.seats > 1:
        columns[SEAT] = random.integers(policy.seats, size=rows).astype(np.float32)
    return columns


def make_batch(policy, rows, lanes=None, seed=0):
    return {key: torch.from_numpy(column) for key, column in make_columns(policy, rows, lanes, seed).items()}


def rebuilt(policy):
    """A policy made from nothing but another's JSON description and its arrays."""
    data = json.loads(json.dumps([policy.seat.to_data(), policy.settings.to_data()], allow_nan=False))
    state = policy.state_dict()
    with restoring(state):
        twin = ActorCritic(Seat.from_data(data[0]), ActorCriticSettings(**data[1]), policy.seed, policy.seats)
    twin.load_state_dict(state)
    return twin


class Residual(nn.Module):
    def __init__(self, shape, width=8):
        super().__init__()
        self.enter = nn.Linear(shape[0], width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU())

    def forward(self, observation):
        features = self.enter(observation)
        return features + self.block(features)


def regularised(shape):
    return nn.Sequential(nn.Linear(shape[0], 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.5))


class TwoLayerHead(nn.Sequential):
    def __init__(self, features, outputs, width=8):
        super().__init__(nn.Linear(features, width), nn.Tanh(), nn.Linear(width, outputs))


class Laplace(nn.Module):
    def __init__(self, size, scale=1.0):
        super().__init__()
        self.log_scale = nn.Parameter(torch.full((size,), float(np.log(scale))))

    def forward(self, parameters):
        return torch.distributions.Laplace(parameters, self.log_scale.exp())


def built_in_models():
    """The arguments of `make_policy` for one policy of each built-in kind, by name."""
    small = {"net_arch": [8], "memory_size": 8}
    shop = spaces.Dict(goods=spaces.Box(-5, 5, (6, 3)), wish=VECTOR)
    board = spaces.Box(0, 1, (3, 4, 2), np.int8)
    categories = spaces.Tuple([spaces.Discrete(5000), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)])
    return {
        "categorical": {},
        "gaussian": {"action": TORQUE},
        "masked board": {"seat": make_seat(board, spaces.Discrete(4), masked=True), **small},
        "codes": {"observation": pixels(3, 3), "activation": "relu", **small},
        "categories": {"observation": categories, "activation": "elu", **small},
        "allowed": {"seat": make_seat(action=TORQUE, allowed=[[-1], [2]]), "activation": "gelu", **small},
        "mixed": {"seat": make_seat(action=MIXED, masked=True), "activation": "silu", **small},
        "squashed": {"action": MIXED, "distribution": "squashed", "activation": "leaky_relu", **small},
        "beta": {"action": TORQUE, "distribution": "beta", **small},
        "correlated": {"action": TORQUE, "noise_correlation": 0.9, **small},
        "lstm": {"memory": "lstm", **small},
        "gru": {"memory": "gru", "share": "trunk", **small},
        "parametric": {"observation": shop, "action": spaces.Discrete(6), "head": "parametric", **small},
        "central": {"seat": make_seat(state=VECTOR), "seats": 2, "central_critic": True, **small},
        "cnn": {"observation": spaces.Dict(view=pixels(26, 26, 3), speed=VECTOR), "init": "torch", **small},
        "spatial": {"observation": board, "action": spaces.Discrete(25), "head": "spatial", **small},
        "board": {"observation": spaces.Dict(a=board, b=VECTOR), "action": spaces.Discrete(25), "encoder": "board"},
        "own": {"encoder": Residual, "head": TwoLayerHead, **small},
    }
