"""Policies as they are stored in checkpoints. Loading one never makes an environment."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import torch

from rollick.algorithms import Algorithm, algorithm_class, algorithm_name
from rollick.errors import StorageError, UsageError, unknown
from rollick.policies import Policy, restoring
from rollick.runs import Checkpoint, RunFolder, Which, locate
from rollick.settings import Part, untrusted
from rollick.spaces import Seat

#: What comes before a player's name in the names of its parts of a checkpoint.
POLICY, LEARNER, REWARDER, SCRIPTED = "policy.", "learner.", "rewarder.", "scripted."

PathLike = str | os.PathLike[str]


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
        "weights": policy.state_dict(),
    }


def policy_from_state(state: Mapping[str, Any], supplied: Mapping[str, Any] | None = None) -> Policy:
    """The inverse of `policy_to_state`. `supplied` replaces settings, such as those that were Python objects."""
    supplied = dict(supplied or {})
    settings_class = algorithm_class(Part.of(supplied.pop("algo", state["algo"]), "algo"))
    for name, value in supplied.items():
        # An object takes the place of a name, and keeps the options that were saved with it.
        stored = state["settings"].get(name)
        if callable(value) and isinstance(stored, dict) and "name" in stored:
            supplied[name] = stored | {"name": value}
    settings = settings_class(**state["settings"] | supplied)
    with restoring(state["weights"]):
        policy = build_policy(settings, Seat.from_data(state["seat"]), state["seed"], state["seats"])
    policy.load_state_dict(state["weights"])
    policy.adapted_by, policy.wrapped_in = state["adapted_by"], state["wrapped_in"]
    policy.needs_mask = state["needs_mask"]
    return policy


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


def stranger(run: RunFolder, trust: bool) -> str | None:
    """What to pass to `untrusted` while reading this run."""
    return None if trust or run.trusted else str(run.path)


def read_checkpoint(run: RunFolder, which: Which, parts: list[str] | None = None) -> Checkpoint:
    checkpoint = run.checkpoints.load(which, parts)
    for problem in checkpoint.skipped:
        warnings.warn(f"{problem} Using the checkpoint at step {checkpoint.step:,} instead.", stacklevel=3)
    return checkpoint


def load_all(
    run: PathLike, checkpoint: Which | None = None, *, trust: bool = False, **supplied: Any
) -> dict[str, Policy]:
    """Every policy of a run that has weights, by name."""
    folder, named = locate(run)
    which = named if checkpoint is None else checkpoint
    return _build(folder, which, policy_names(folder, which), trust, supplied)


def load(
    run: PathLike,
    policy: str | None = None,
    *,
    checkpoint: Which | None = None,
    trust: bool = False,
    **supplied: Any,
) -> Policy:
    """A policy from a run folder or one of its checkpoint folders.

    `checkpoint` is "latest" (the default), "best" or a step. Code that a stranger's run names is imported only with
    `trust`. Parts that were Python objects in training are passed again by name, as in `encoder=MyEncoder`.
    """
    folder, named = locate(run)
    which = named if checkpoint is None else checkpoint
    name = choose_policy(folder, which, policy)
    return _build(folder, which, [name], trust, supplied)[name]


def policy_names(run: RunFolder, which: Which) -> list[str]:
    return [name.removeprefix(POLICY) for name in run.checkpoints.load(which, []).names if name.startswith(POLICY)]


def choose_policy(run: RunFolder, which: Which, wanted: str | None) -> str:
    names = policy_names(run, which)
    if wanted is None and len(names) != 1:
        raise UsageError(f"{run.path} has the policies {', '.join(names)}. Say which one.")
    if wanted is not None and wanted not in names:
        raise UsageError(f"{run.path}: {unknown('policy', wanted, names)}")
    return names[0] if wanted is None else wanted


def _build(
    run: RunFolder, which: Which, names: list[str], trust: bool, supplied: Mapping[str, Any]
) -> dict[str, Policy]:
    checkpoint = read_checkpoint(run, which, [POLICY + name for name in names])
    try:
        with untrusted(stranger(run, trust)):
            return {name: policy_from_state(checkpoint.parts[POLICY + name], supplied) for name in names}
    except (KeyError, TypeError) as error:
        raise StorageError(f"{checkpoint.path} does not hold a policy that can be made again: {error!r}") from error
