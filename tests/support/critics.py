"""Learners of SAC and TD3 with linear networks whose weights are set by hand."""

import numpy as np
import torch
from gymnasium import spaces
from support.models import make_seat

from rollick.algorithms import Setup
from rollick.engine import Engine


def linear_learner(algorithm, action, masked=False, **settings):
    """It observes one number, and all of its weights are 0."""
    settings = algorithm(net_arch=[], normalize_observations=False, buffer_size=100, batch_size=1, **settings)
    policy = settings.make_policy(make_seat(spaces.Box(-9, 9, (1,)), action, masked=masked), 0)
    for parameter in policy.parameters():
        torch.nn.init.zeros_(parameter)
    return settings.make_learner(policy, Setup(Engine("tape"), 0, 1, 1))


def put(tensor, values):
    tensor.detach().copy_(torch.tensor(values))


def metrics_of(learner, steps, **row):
    """Run recorded steps on a batch of one row, in which `next_x` stands for the following row's x."""
    batch = {name.replace("next_", "next."): np.float32([value]) for name, value in {"weight": 1, **row}.items()}
    for step in steps:
        learner.engine.record(lambda batch, step=step: (step(batch), {})[1], batch).run()
    return learner.metrics()
