"""Weights that come from another run, and how two sets of weights differ."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollick.config.players import StartSettings
from rollick.errors import UsageError
from rollick.loading.policies import LEARNER, POLICY, choose_policy, policy_names
from rollick.policies import Policy, Transfer
from rollick.policies.weights import check_same
from rollick.runs import locate
from rollick.spaces import Seat


def source_of(start: StartSettings, name: str | None) -> str:
    """The policy of `init_from` that the policy `name` starts from. For no policy in particular, it is the first."""
    assert start.init_from is not None
    folder, which = locate(start.init_from)
    names = policy_names(folder, which)
    if start.init_policy is None and len(names) > 1:
        if name is not None and name not in names:
            raise UsageError(f"{start.init_from} has the policies {', '.join(names)}. Give {name} one as init_policy.")
        return name or names[0]
    return choose_policy(folder, which, start.init_policy)


def starting_seat(name: str, seat: Seat, start: StartSettings) -> Seat:
    """The seat with its parts in the order that the weights of `init_from` have them in."""
    assert start.init_from is not None
    (folder, which), part = locate(start.init_from), POLICY + source_of(start, name)
    return seat.ordered_like(Seat.from_data(folder.checkpoints.load(which, [part]).parts[part]["seat"]))


def take_weights(name: str, policy: Policy, start: StartSettings) -> tuple[Transfer, dict[str, Any] | None]:
    """Start a policy from another run's. Also returns that learner's state, if its optimiser is wanted."""
    assert start.init_from is not None
    (folder, which), source = locate(start.init_from), source_of(start, name)
    if start.init_optimizer and start.init_only:
        raise UsageError("init_optimizer does not combine with init_only, which leaves some weights fresh.")
    if start.init_optimizer and LEARNER + source not in folder.checkpoints.load(which, []).names:
        raise UsageError(f"{start.init_from} holds no optimiser for {source}. Leave init_optimizer out.")
    parts = folder.checkpoints.load(which, [POLICY + source, *([LEARNER + source] * start.init_optimizer)]).parts
    theirs, own = Seat.from_data(parts[POLICY + source]["seat"]), policy.seat
    same = theirs.action.space == own.action.space and theirs.to_data()["allowed"] == own.to_data()["allowed"]
    # Weights can fit actions with other bounds or another first value, and would then mean something else.
    if start.init_only != "encoder" and not same:
        raise UsageError(
            f"{name} cannot start from {start.init_from}, whose actions differ: {theirs.action.space} there, and "
            f"{own.action.space} here. Use the same actions, or init_only=encoder."
        )
    hidden = parts[POLICY + source]["settings"].get("critic_keys") or ()
    seen = {leaf.key for leaf in theirs.observation.leaves if not (leaf.path and leaf.path[0] in hidden)}
    keys = set(policy.inputs.actor_keys)
    if len(seen) == len(keys) > 1 and seen != keys:
        raise UsageError(
            f"{name} cannot start from {start.init_from}, which observes {', '.join(sorted(seen - keys))} and not "
            f"{', '.join(sorted(keys - seen))}. Give the parts of the observation the same names."
        )
    try:
        return policy.take_weights(parts[POLICY + source]["weights"], start.init_only), parts.get(LEARNER + source)
    except UsageError as error:
        raise UsageError(f"{name} cannot start from {start.init_from}. {error}") from error


def compare_weights(first: Policy | Mapping[str, Any], second: Policy | Mapping[str, Any]) -> dict[str, float]:
    """The largest difference in each array that differs between two policies, or their `state_dict`s."""
    own, other = (
        {name: np.asarray(value) for name, value in state.items() if not name.startswith("noise.")}
        for state in (each.state_dict() if isinstance(each, Policy) else each for each in (first, second))
    )
    check_same(own, other, "These weights cannot be compared")
    return {
        name: float(np.abs(own[name].astype(np.float64) - other[name]).max())
        for name in own
        if name in other and not np.array_equal(own[name], other[name], equal_nan=True)
    }
