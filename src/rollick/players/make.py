"""From a player's description, as people write it, to an actor that the collector can seat."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rollick.collector.actor import Actor
from rollick.engine import Engine
from rollick.envs.base import Worlds
from rollick.errors import UsageError, unknown
from rollick.loading.policies import load
from rollick.loading.run import is_run, open_policies
from rollick.loading.sb3.archive import is_sb3_model
from rollick.players.network import NetworkActor
from rollick.players.scripted import MinimaxActor, PythonActor, RandomActor, ScriptedActor
from rollick.players.searching import PlayoutActor, Playouts
from rollick.policies import Policy
from rollick.policies.minimax import Minimax
from rollick.policies.scripted import Random, Script
from rollick.search.lookahead import SearchBudget
from rollick.seeds import derive
from rollick.settings import Part, is_trusted_context
from rollick.settings.imports import untrusted_source
from rollick.spaces import ActionLayout, Leaf, Seat
from rollick.spaces.pictures import channel_move

#: The key of a saved policy that lists the seats it played.
PLAYS = "plays"
_KINDS = "A player is random, minimax:DEPTH, mcts:N, module:function, file.py:Class, a run folder or an SB3 .zip."


class MisfitError(UsageError):
    """A policy was offered a seat whose spaces are not its own."""


@dataclass(frozen=True)
class GameSpec:
    """What players must know of the game that they are made for."""

    name: str
    seats: Mapping[str, Seat]
    #: The length of a winning line, which the spaces do not tell minimax.
    connect: int | None = None
    symmetries: Sequence[tuple[np.ndarray, np.ndarray]] = ()

    @classmethod
    def of(cls, worlds: Worlds, env_kwargs: Mapping[str, Any] | None = None) -> "GameSpec":
        definition = getattr(worlds, "definition", None)
        connect = (env_kwargs or {}).get("connect")
        if definition is not None and "connect" in definition.parameters:
            connect = int(definition.parameter("connect").default)
        return cls(worlds.name, dict(zip(worlds.seat_names, worlds.seats, strict=True)), connect, worlds.symmetries)


def make_actor(
    player: Any,
    where: Worlds | GameSpec,
    seat: int = 0,
    *,
    name: str | None = None,
    seed: int = 0,
    deterministic: bool | None = None,
    engine: Engine | None = None,
    trust: bool = False,
) -> Actor:
    """An actor for a seat, and for any other with the same spaces.

    `player` is "random", "minimax:4", a function or class or its `module:Name`, a run or checkpoint folder with an
    optional `:policy` after it, a `Policy`, or any of these as `{name: ..., option: value}`. A `Policy` is copied.
    `deterministic` is as in `Policy.act`. `trust` is for the code that a run folder names.
    """
    game_spec = where if isinstance(where, GameSpec) else GameSpec.of(where)
    seat_name, spaces = list(game_spec.seats.items())[seat]
    part = as_part(player)
    name = name or label(part)
    kind, _, depth = part.name.lower().partition(":")
    if part.name.lower() == "random":
        _refuse_options(part)
        return RandomActor(name, spaces, Random(spaces.action, seed))
    if kind == "minimax" and not depth.isidentifier():
        return _minimax(name, part, game_spec, spaces, seed)
    if kind == "mcts" and not depth.isidentifier():
        _refuse_options(part)
        if not (simulations := SearchBudget(simulations=depth or 0).simulations):
            raise UsageError("Give mcts a number of simulations for each move, as in mcts:1000.")
        return PlayoutActor(name, spaces, Playouts(simulations, seed))
    found = _from_folder(part, seat_name, trust) or _resolve(part)
    if not isinstance(found, Policy):
        return PythonActor(name, spaces, Script(name, found, part.options, spaces, seed), list(game_spec.seats))
    check_fit(name, found, spaces, f"{seat_name} of {game_spec.name}")
    return NetworkActor(name, frozen_copy(found, seed), spaces, engine or Engine(), found.samples(deterministic))


def as_part(player: Any) -> Part:
    return Part.of(os.fspath(player) if isinstance(player, os.PathLike) else player, "player")


def label(player: Any) -> str:
    """What to call a player in tables and metrics."""
    part = as_part(player)
    file, _, function = part.name.rpartition(":")
    name = f"{Path(file).name}:{function}" if file.endswith(".py") else part.name
    if name.startswith("<"):
        name = name.strip("<>").rpartition(":")[2].strip().rpartition(".")[2].strip("<>")
    options = ", ".join(f"{key}={value}" for key, value in part.options.items())
    return f"{name}({options})" if options else name


def frozen_copy(policy: Policy, seed: int) -> Policy:
    """A policy that shares nothing with this one, and draws from a stream of its own."""
    frozen = copy.deepcopy(policy).requires_grad_(False)
    frozen.noise.reseed(derive(seed, "frozen"))
    return frozen


def actor_state(actor: Actor) -> dict[str, Any]:
    if isinstance(actor, NetworkActor):
        return actor.policy.state_dict()
    assert isinstance(actor, ScriptedActor)
    return actor.state_dict()


def restore_actor(actor: Actor, state: Mapping[str, Any]) -> None:
    assert isinstance(actor, NetworkActor | ScriptedActor)
    (actor.policy if isinstance(actor, NetworkActor) else actor).load_state_dict(state)


def check_fit(name: str, policy: Policy, seat: Seat, where: str) -> None:
    """Refuse a seat whose observations or actions are not those that the policy was trained on."""
    theirs, own = {leaf.key: leaf for leaf in seat.observation.leaves}, policy.seat.resized(seat.capacities)
    for leaf in own.observation.leaves:
        other = theirs.get(leaf.key)
        if leaf.key in policy.inputs.actor_keys and (other is None or not _can_read(leaf, other, policy.seat)):
            given = ", ".join(map(_outline, theirs.values() if other is None else [other]))
            raise MisfitError(f"{name} observes {_outline(leaf)}, but {where} gives {given}.")
    if _choices(own.action) != _choices(seat.ordered_like(own).action):
        raise MisfitError(f"{name} acts in {_actions(policy.seat.action)}, but {where} takes {_actions(seat.action)}.")
    if own.picks != seat.picks:
        raise MisfitError(f"{name} picks {own.picks or 'nothing'}, but {where} {seat.picks or 'nothing'}. Set picks.")
    if seat.hold is None and (hold := policy.seat.hold or 1) > 1:
        raise MisfitError(f"{name} holds each action for {hold} steps, but {where} would not. Set frame_skip={hold}.")


def _can_read(own: Leaf, other: Leaf, seat: Seat) -> bool:
    """A magnitude may leave the range that it had in training, but a new category has no input of its own."""
    fits = other.shape == own.shape or channel_move(seat.pictures.get(own.key, ""), own.shape, other.shape)
    if not fits or (other.stored.kind, other.kind) != (own.stored.kind, own.kind):
        return False
    if getattr(own.space, "meaning", None) != getattr(other.space, "meaning", None):
        return False
    return own.kind == "box" or bool((own.low <= other.low).all() and (other.high <= own.high).all())


def _choices(action: ActionLayout) -> tuple[Any, ...]:
    """What each output means. Continuous bounds are left out, since an action is clipped to the environment's."""
    leaves = action.commands.leaves
    firsts = [first for leaf in leaves if leaf.kind != "box" for first in leaf.low.flat]
    has_names = len(leaves) > 1 and any(isinstance(step, str) for leaf in leaves for step in leaf.path)
    named = [(leaf.key, leaf.size, leaf.kind == "box") for leaf in leaves] if has_names else []
    return named, action.command_width, action.categories, firsts if action.table is None else action.table.tolist()


def _outline(leaf: Leaf) -> str:
    return f"{leaf.name} as " + (f"{leaf.dtype}{list(leaf.shape)}" if type(leaf.space) is Box else str(leaf.space))


def _actions(action: ActionLayout) -> str:
    return str(action.space) + ("" if action.table is None else " under its allowed_actions")


def _refuse_options(part: Part, *known: str) -> None:
    for option in part.options:
        if option not in known:
            raise unknown(f"option of the player {part.name}", option, known)


def _minimax(name: str, part: Part, game_spec: GameSpec, seat: Seat, seed: int) -> Actor:
    _refuse_options(part, "connect", "game")
    text = part.name.partition(":")[2]
    depth: Any = int(text) if text.isdecimal() else text
    rules = part.options.get("game")
    rules = None if rules is None else Part.of(rules, "game").build(kind="game")
    search = Minimax(seat, depth, seed, part.options.get("connect", game_spec.connect), rules)
    if search.compiled:
        return MinimaxActor(name, seat, search)
    return PythonActor(name, seat, Script(name, search, {}, seat, seed), list(game_spec.seats))


def _resolve(part: Part) -> Any:
    if ":" not in part.name and not part.name.startswith("<"):
        raise UsageError(f"There is no player or folder {part.name!r}. {_KINDS}")
    return part.resolve(kind="player")


def _from_folder(part: Part, seat_name: str, trust: bool) -> Policy | None:
    """The policy in the folder that a part names, if it names one. Of several, the one that played this seat."""
    path, _, wanted = part.name.rpartition(":")
    if is_sb3_model(part.name) or Path(part.name).expanduser().is_dir():
        path, wanted = part.name, ""
    elif not is_run(path):  # `run:policy` and `package:function` look the same
        return None
    if not is_trusted_context():
        raise UsageError(f"{untrusted_source()} names another folder as a player. If you trust it, pass --trust.")
    _refuse_options(part, "policy", "checkpoint", *SearchBudget.model_fields)
    if is_sb3_model(path):
        return load(path, trust=trust, **part.options)
    run, wanted = open_policies(path, part.options.get("checkpoint")), part.options.get("policy", wanted)
    names = run.policy_names
    if not wanted and len(names) > 1:
        wanted = next((name for name in names if seat_name in run.policy_state(name).get(PLAYS, ())), "")
        if not wanted:
            raise MisfitError(f"No policy of {path} played {seat_name}. Name one, as in {path}:{names[0]}.")
    budget = {name: part.options[name] for name in part.options.keys() & SearchBudget.model_fields}
    return load(run.folder.path, wanted or None, checkpoint=run.which, trust=trust, **budget)
