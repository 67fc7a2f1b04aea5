"""Checks that ONNX Runtime acts as the policy does."""

import copy
import dataclasses
from contextlib import closing, suppress
from typing import Any

import numpy as np

from rollick.collector.collector import Collector
from rollick.config.config import Config
from rollick.config.environments import open_worlds
from rollick.errors import RollickError, UsageError, require
from rollick.players.assignment import assign_seats
from rollick.players.make import make_actor
from rollick.policies import MEMORY, Policy
from rollick.policies.q_network import QPolicy
from rollick.spaces import MASK, Columns, Seat
from rollick.spaces.layout import Packed
from rollick.tools.export.onnx_graph import NEXT_MEMORY, Graph, mask_size

ROWS = 96
_BATCH = 7
_MOST_TICKS = 20_000
_TOLERANCE = 1e-3  # of an action's range, or else of its size
_NEAR_TIE = 1e-4
_EXTREME = 20


class MismatchError(RollickError):
    """An exported policy does not act as the original does."""


def real_observations(config: Config, name: str, seat: Seat) -> Columns:
    """Raw observations, with their masks, that the policy `name` is shown when all seats play at random."""
    if seat.preprocessing is not None or seat.action.table is not None:
        config = dataclasses.replace(config, run=config.run.model_copy(update=_unprocessed(seat)))
    rows: list[Columns] = []
    with closing(open_worlds(config, config.run.seed, count=1, evaluation=True)) as worlds:
        with config.guard():
            own = assign_seats(config, dict(zip(worlds.seat_names, worlds.seats, strict=True)))[name][1]

        actors = [make_actor("random", worlds, index, seed=index) for index in range(len(worlds.seats))]
        collector = Collector(worlds, actors, [range(len(actors))])
        collector.reset()
        while len(rows) < ROWS and collector.ticks < _MOST_TICKS:
            for index in (index for index in own if worlds.acting[0, index]):
                rows.append({key: column[0].copy() for key, column in worlds.observation[index].items()})
            collector.collect(max_ticks=1)
    if not rows:
        raise UsageError(f"{name} never had a turn in {worlds.name}.")
    return {key: np.stack([row[key] for row in rows[:ROWS]]) for key in rows[0]}


def _unprocessed(seat: Seat) -> dict[str, Any]:
    """Settings that change nothing. Leaving them out would give Atari its usual ones."""
    if seat.preprocessing is None:
        return {"allowed_actions": None}
    pictures = seat.preprocessing.raw_pictures
    leaves = [leaf for leaf in seat.preprocessing.raw.leaves if leaf.key in pictures]
    sizes = {tuple(leaf.shape[pictures[leaf.key].index(side)] for side in "HW") for leaf in leaves}
    return {
        "allowed_actions": None,
        "crop": None,
        "frame_stack": 1,
        "resize": sizes.pop() if len(sizes) == 1 else None,
        "grayscale": seat.preprocessing.grayscale and set(pictures.values()) == {"HW"},
    }


def trial_observations(seat: Seat, real: Columns | None) -> Columns:
    """The real observations, then random ones from the space. Half of those are extreme, to saturate actions."""
    random, columns = np.random.default_rng(0), {}
    for leaf in seat.raw.leaves:
        shape = (ROWS // 3, *leaf.shape)
        low, high = leaf.low.clip(-1e6, 1e6), leaf.high.clip(-1e6, 1e6)
        drawn = np.where(high - low < 1e5, random.uniform(low, high, shape), random.normal(size=shape))
        if leaf.kind == "box":
            drawn[::2] *= _EXTREME
        columns[leaf.key] = (drawn if leaf.dtype.kind == "f" else drawn.round()).clip(low, high).astype(leaf.stored)
        if isinstance(leaf.space, Packed):
            columns[leaf.key] = np.stack([leaf.space.random(random) for _ in range(shape[0])])
    if seat.masked:
        columns[MASK] = np.ones((ROWS // 3, mask_size(seat)), np.uint8)
        if real is None or MASK not in real:
            columns[MASK][:] = random.random(columns[MASK].shape) < 0.7
            real = real and real | {MASK: np.ones((len(next(iter(real.values()))), mask_size(seat)), np.uint8)}
    columns = {key: np.concatenate([real[key], column]) if real else column for key, column in columns.items()}
    if seat.masked:
        legal = columns | {MASK: seat.read_mask(columns[MASK])}
        seat.forbid_absent(legal)
        columns[MASK][~seat.action.allows_any(legal[MASK]) | seat.only_picks] = 1
    return columns


def check(model: bytes, graph: Graph, columns: Columns) -> None:
    """Play the rows as episodes, alone and side by side, and raise unless every action is that of `act`."""
    runtime = require("onnxruntime", extra="export", purpose="Exporting to ONNX")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    policy, layout = copy.deepcopy(graph.policy), graph.policy.seat.raw
    try:
        session = runtime.InferenceSession(
            _without_chance(model) if policy.is_mixed else model, options, ["CPUExecutionProvider"]
        )
    except Exception as error:
        raise MismatchError(f"ONNX Runtime cannot load the exported policy: {' '.join(str(error).split())}") from error
    # `act` would take a batch that is as long as the frame stack for one stack.
    for size in (1, _BATCH + (graph.depth == _BATCH)):
        policy.reset()
        memory = {MEMORY: np.zeros((size, sum(graph.memory_sizes)), np.float32)}
        undecided = np.False_
        for step, start in enumerate(range(0, len(columns[layout.leaves[0].key]) - size + 1, size)):
            batch = {key: column[start : start + size] for key, column in columns.items()} | memory
            feed = {name: batch[name].astype(dtype) for name, (_, dtype) in graph.signature.items()}
            try:
                outputs = dict(zip(graph.outputs, session.run(graph.outputs, feed), strict=True))
            except Exception as error:
                raise MismatchError(
                    f"ONNX Runtime fails on a batch of {size}: {' '.join(str(error).split())}"
                ) from error
            memory = {MEMORY: outputs[NEXT_MEMORY]} if NEXT_MEMORY in outputs else {}
            observation, mask = layout.unpack(batch), batch.get(MASK)
            undecided = undecided if step % graph.hold else _undecided(policy, observation, mask)
            _compare(policy, policy.act(observation, mask, deterministic=True), outputs, undecided)


def _without_chance(model: bytes) -> bytes:
    """The model with every draw at its median, where a sampled action is the best one."""
    import onnx

    proto = onnx.load_from_string(model)
    fixed = {"RandomUniform": {"low": 0.5, "high": 0.5}, "RandomNormal": {"scale": 1e-30}}
    for node in proto.graph.node:
        for name, value in fixed.get(node.op_type.removesuffix("Like"), {}).items():
            kept = [each for each in node.attribute if each.name != name]
            del node.attribute[:]
            node.attribute.extend([*kept, onnx.helper.make_attribute(name, value)])
    return proto.SerializeToString()


def _compare(policy: Policy, action: Any, outputs: Columns, undecided: Any) -> None:
    for leaf in policy.seat.action.commands.leaves:
        expected, found = np.asarray(leaf.pick(action), np.float64), outputs[leaf.key]
        width = np.where(leaf.high - leaf.low < 1e6, leaf.high - leaf.low, 1 + np.abs(expected))
        close = np.abs(found - expected) <= (_TOLERANCE * width if leaf.kind == "box" else 0)
        wrong = ~close.reshape(len(close), -1).all(1)
        if leaf.kind != "box" or policy.seat.action.table is not None:
            wrong &= ~undecided
        if wrong.any():
            row = wrong.argmax()
            raise MismatchError(
                f"The exported policy gives {leaf.name} = {found[row].tolist()} where the original gives "
                f"{expected[row].tolist()}, so nothing was written. Look for a part of your own that keeps state in "
                "Python, or that behaves otherwise when traced."
            )


def _undecided(policy: Policy, observation: Any, mask: np.ndarray | None) -> Any:
    """The rows whose two best actions are so alike that rounding may choose either."""
    undecided: Any = np.False_
    with suppress(UsageError):
        scores = (policy.q_values if isinstance(policy, QPolicy) else policy.probabilities)(observation, mask)
        for choice in np.split(scores, np.cumsum((policy.seat.declared or policy.seat.action).categories)[:-1], 1):
            if choice.shape[1] > 1:
                second, best = np.sort(choice)[:, -2:].T
                undecided = undecided | (best - second <= _NEAR_TIE * np.abs(best))
    return undecided
