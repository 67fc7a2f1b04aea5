"""Policies as they are stored in checkpoints. Loading one never makes an environment."""

from collections.abc import Mapping
from typing import Any

import torch

from rollick.algorithms import Algorithm, algorithm_class, algorithm_name
from rollick.errors import StorageError, UsageError
from rollick.loading.run import POLICY, PathLike, SavedRun, open_policies, read_checkpoint
from rollick.loading.sb3.archive import is_sb3_model
from rollick.loading.sb3.convert import import_model
from rollick.policies import Policy, restoring
from rollick.runs import Which
from rollick.search.lookahead import with_search
from rollick.settings import Part, untrusted
from rollick.spaces import Seat


def build_policy(algorithm: Algorithm, seat: Seat, seed: int, seats: int = 1) -> Policy:
    """A policy whose first weights depend on the seed alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return algorithm.make_policy(seat, seed, seats)


def policy_to_state(policy: Policy) -> dict[str, Any]:
    """All that it takes to make the policy again."""
    settings: Any = policy.settings
    return {
        "algo": algorithm_name(type(settings)) or Part(type(settings)).name,
        "settings": settings.to_data(),
        "seat": policy.seat.to_data(),
        "seed": policy.seed,
        "seats": policy.seats,
        "adapted_by": policy.adapted_by,
        "wrapped_in": policy.wrapped_in,
        "needs_mask": policy.needs_mask,
        "value_scale": policy.value_scale.item(),
        "weights": policy.state_dict(),
    }


def policy_from_state(state: Mapping[str, Any], supplied: Mapping[str, Any] | None = None) -> Policy:
    """The inverse of `policy_to_state`. `supplied` replaces settings, such as those that were Python objects."""
    supplied = dict(supplied or {})
    settings_class = algorithm_class(Part.of(supplied.pop("algo", state["algo"]), "algo"))
    settings = settings_class(**with_supplied(state["settings"], supplied))
    with restoring(state["weights"]):
        policy = build_policy(settings, Seat.from_data(state["seat"]), state["seed"], state["seats"])
    policy.load_state_dict(state["weights"])
    policy.adapted_by, policy.wrapped_in = state["adapted_by"], state["wrapped_in"]
    policy.needs_mask = state["needs_mask"]
    policy.value_scale.fill_(state["value_scale"])
    return policy


def with_supplied(stored: Mapping[str, Any], supplied: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings under supplied ones. An object takes the place of a name, and keeps the stored options."""
    settings = {**stored, **supplied}
    for name, value in supplied.items():
        if callable(value) and isinstance(before := stored.get(name), dict) and "name" in before:
            settings[name] = before | {"name": value}
    return settings


def env_settings_for(policy: Policy, given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that make an environment as the policy's run did, under those that are given."""
    refuse_unwrapped(policy.wrapped_in, given)
    return {**policy.adapted_by, **given}


def refuse_unwrapped(wrapped_in: list[str], given: Mapping[str, Any]) -> None:
    """An instance or a function may be wrapped already, but an id or a class is not."""
    if wrapped_in and "wrappers" not in given and isinstance(given.get("env"), str | type):
        raise UsageError(
            f"The policy was trained under {', '.join(wrapped_in)}, which changed its observations or actions. "
            "Pass the same `wrappers`, or wrappers=[] to play without them."
        )


def load_all(
    run: PathLike, checkpoint: Which | None = None, *, trust: bool = False, **supplied: Any
) -> dict[str, Policy]:
    """Every policy of a run that has weights, by name."""
    if is_sb3_model(run):
        return {"agent": load(run, checkpoint=checkpoint, trust=trust, **supplied)}
    saved = open_policies(run, checkpoint)
    return _build(saved, saved.policy_names, trust, supplied)


def load(
    run: PathLike,
    policy: str | None = None,
    *,
    checkpoint: Which | None = None,
    trust: bool = False,
    simulations: int | str = 0,
    move_time: float | str | None = None,
    **supplied: Any,
) -> Policy:
    """A policy from a run folder or one of its checkpoint folders, or from a Stable-Baselines3 .zip.

    `checkpoint` is "latest", "best" or a step. The default is the latest, or the best if the run's evaluations found
    the latest clearly worse. Code that someone else's run names is imported only with `trust`. Parts that were Python
    objects in training are passed again by name, as in `encoder=MyEncoder`.
    With `simulations`, or a `move_time`, the policy of a game searches before each move.
    """
    if is_sb3_model(run):
        if checkpoint is not None or policy not in (None, "agent") or supplied or simulations or move_time:
            raise UsageError(f"{run} holds one policy at one step, which plays as it is. Leave out the other options.")
        return import_model(run, trust)
    saved = open_policies(run, checkpoint)
    name = saved.choose_policy(policy)
    return with_search(_build(saved, [name], trust, supplied)[name], simulations, move_time)


def _build(run: SavedRun, names: list[str], trust: bool, supplied: Mapping[str, Any]) -> dict[str, Policy]:
    checkpoint = read_checkpoint(run.folder, run.which, [POLICY + name for name in names])
    try:
        with untrusted(run.folder.untrusted_source(trust)):
            policies = {name: policy_from_state(checkpoint.parts[POLICY + name], supplied) for name in names}
    except (KeyError, TypeError) as error:
        raise StorageError(f"{checkpoint.path} does not hold a policy that can be made again: {error!r}") from error
    for policy in policies.values():
        policy.origin = {"run": run.folder.path.resolve().name, "step": checkpoint.step}
    return policies
