"""Weights that come from another run, and how two sets of weights differ."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from rollick.errors import UsageError
from rollick.loading.policies import load, policy_to_state
from rollick.loading.run import LEARNER, POLICY, SavedRun, open_policies, open_run
from rollick.loading.sb3.archive import is_sb3_model
from rollick.policies import Policy, Transfer
from rollick.policies.weights import check_same
from rollick.settings import Field, Settings
from rollick.spaces import Seat


def path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class StartSettings(Settings):
    """Where a policy's first weights come from."""

    init_from: Annotated[str | None, BeforeValidator(path_as_text)] = Field(
        None,
        description="A run, a checkpoint or a Stable-Baselines3 .zip, whose weights and model settings to start from.",
    )
    init_policy: str | None = Field(
        None, description="The policy to take from that run. The default is the one of the same name, or its only one."
    )
    init_only: Literal["encoder", "actor"] | None = Field(None, description="Take only this part of the weights.")
    init_optimizer: bool = Field(False, description="Take the optimiser's state too.")


def source_of(start: StartSettings, name: str | None) -> tuple[SavedRun, str]:
    """The run of `init_from`, and its policy that `name` starts from. For no policy in particular, it is the first."""
    assert start.init_from is not None
    run = (open_run if start.init_optimizer else open_policies)(start.init_from)  # the best has no optimiser
    names = run.policy_names
    if start.init_policy is None and len(names) > 1:
        if name is not None and name not in names:
            raise UsageError(f"{start.init_from} has the policies {', '.join(names)}. Give {name} one as init_policy.")
        return run, name or names[0]
    return run, run.choose_policy(start.init_policy)


def load_source(start: StartSettings, name: str | None, trust: bool) -> Policy:
    """The whole policy that `name` starts from."""
    if start.init_from and is_sb3_model(start.init_from):
        return load(start.init_from, start.init_policy, trust=trust)
    run, source = source_of(start, name)
    return load(run.folder.path, source, checkpoint=run.which, trust=trust)


def starting_seat(name: str, seat: Seat, start: StartSettings) -> Seat:
    """The seat with its parts in the order that the weights of `init_from` have them in."""
    return seat.ordered_like(Seat.from_data(_saved_states(start, name, with_learner=False)[0]["seat"]))


def take_weights(name: str, policy: Policy, start: StartSettings) -> tuple[Transfer, dict[str, Any] | None]:
    """Start a policy from another run's. Also returns that learner's state, if its optimiser is wanted."""
    if start.init_optimizer and start.init_only:
        raise UsageError("init_optimizer does not combine with init_only, which leaves some weights fresh.")
    state, learner = _saved_states(start, name, start.init_optimizer)
    if start.init_optimizer and learner is None:
        raise UsageError(f"{start.init_from} holds no optimiser for {name}. Leave init_optimizer out.")
    if difference := _difference(policy, state, compare_actions=start.init_only != "encoder"):
        raise UsageError(f"{name} cannot start from {start.init_from}, {difference}")
    try:
        return policy.take_weights(state["weights"], start.init_only), learner
    except UsageError as error:
        raise UsageError(f"{name} cannot start from {start.init_from}. {error}") from error


def _saved_states(start: StartSettings, name: str, with_learner: bool) -> tuple[Any, dict[str, Any] | None]:
    """The state of the policy that `name` starts from, and that of its learner if it is wanted and was saved."""
    if is_sb3_model(start.init_from):
        return policy_to_state(load_source(start, name, trust=True)), None  # the config has asked for trust already
    run, source = source_of(start, name)
    learner = [LEARNER + source] * (with_learner and LEARNER + source in run.part_names)
    parts = run.folder.checkpoints.load(run.which, [POLICY + source, *learner]).parts
    return parts[POLICY + source], parts.get(LEARNER + source)


def _difference(policy: Policy, state: Mapping[str, Any], compare_actions: bool) -> str | None:
    """Why saved weights would mean something else in this policy, even if their shapes fit."""
    theirs, own = Seat.from_data(state["seat"]).resized(policy.seat.capacities), policy.seat
    same = theirs.action.space == own.action.space and theirs.to_data()["allowed"] == own.to_data()["allowed"]
    if compare_actions and not same:
        return (
            f"whose actions differ: {theirs.action.space} there, and {own.action.space} here. "
            "Use the same actions, or init_only=encoder."
        )
    hidden, keys = state["settings"].get("critic_keys") or (), set(policy.inputs.actor_keys)
    their_keys = {leaf.key for leaf in theirs.observation.leaves if not (leaf.path and leaf.path[0] in hidden)}
    if len(their_keys) == len(keys) > 1 and their_keys != keys:
        return (
            f"which observes {', '.join(sorted(their_keys - keys))} and not {', '.join(sorted(keys - their_keys))}. "
            "Give the parts of the observation the same names."
        )
    return None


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
