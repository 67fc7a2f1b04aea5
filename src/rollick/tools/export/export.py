"""A policy as a file that needs no Rollick: an ONNX graph, or plain weights."""

import copy
import json
import textwrap
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy

from rollick.config.config import Config
from rollick.config.variants import saved_config
from rollick.envs.construction.factory import EnvFactory
from rollick.errors import RollickError, UsageError, require
from rollick.loading.policies import load, load_all
from rollick.loading.run import PathLike
from rollick.players.make import label
from rollick.policies import MEMORY, Policy
from rollick.runs import Which, atomic_write
from rollick.runs.disk import slug
from rollick.text import suffix_of
from rollick.tools.export import onnx_check
from rollick.tools.export.onnx_graph import NEXT_MEMORY, Graph, serialize
from rollick.tools.periodic_writer import PeriodicWriter, PeriodicWriterSettings
from rollick.tools.sources import refuse_without_run
from rollick.training.callbacks import TrainerView
from rollick.training.devices import portable

_LONGEST_SPACE = 1000  # characters
_FORMATS = (".onnx", ".safetensors", ".npz")


@dataclass(frozen=True)
class Exported:
    """A file that `export` wrote."""

    path: Path
    #: Lines under labels: a graph's inputs and outputs, how it was checked, and what is left to its user.
    notes: dict[str, list[str]] = field(default_factory=dict)


def export(
    source: Policy | PathLike,
    /,
    out: PathLike,
    *,
    policy: str | None = None,
    checkpoint: Which | None = None,
    trust: bool = False,
) -> list[Exported]:
    """Write a policy, or those of a run, as .onnx, .safetensors or .npz. Of several, each gets its name added to `out`.

    An ONNX file is written only if ONNX Runtime then acts as the policy does.
    """
    _require_format(suffix_of(out, "a policy", _FORMATS))
    if isinstance(source, Policy):
        refuse_without_run(policy=policy, checkpoint=checkpoint)
        return [_write(source, Path(out), None, "")]
    config = saved_config(source, trust)
    if policy is not None:
        return [_write(load(source, policy, checkpoint=checkpoint, trust=trust), Path(out), config, policy)]
    return _write_all(load_all(source, checkpoint, trust=trust), Path(out), config)


class _CallbackSettings(PeriodicWriterSettings):
    format: Literal["onnx", "safetensors", "npz"] = "onnx"


class ExportCallback(PeriodicWriter):
    """Exports every policy at intervals, to exports/STEPS.FORMAT in the run's folder."""

    folder = "exports"

    def __init__(self, **options: Any) -> None:
        super().__init__(_CallbackSettings(**options))
        _require_format(self.suffix)

    def write(self, trainer: TrainerView, path: Path) -> None:
        policies = {name: copy.copy(portable(each)) for name, each in trainer.policies.items()}
        for policy in policies.values():
            policy.origin = {"run": path.resolve().parents[1].name, "step": trainer.steps}
        _write_all(policies, path, trainer.config)


def _require_format(suffix: str) -> None:
    for module in ("onnx", "onnxscript", "onnxruntime") if suffix == ".onnx" else ():
        require(module, extra="export", purpose="Exporting to ONNX")


def _write_all(policies: Mapping[str, Policy], out: Path, config: Config) -> list[Exported]:
    paths = {name: out.with_stem(f"{out.stem}-{slug(name)}") if len(policies) > 1 else out for name in policies}
    if len(set(paths.values())) < len(paths):
        raise UsageError(f"The policies {', '.join(paths)} would share a file name. Export each with --policy.")
    return [_write(policy, paths[name], config, name) for name, policy in policies.items()]


def _write(policy: Policy, path: Path, config: Config | None, name: str) -> Exported:
    if policy.search is not None:
        raise UsageError("A search needs the game, so it cannot be exported. Load the policy without simulations.")
    if path.suffix.lower() == ".onnx":
        content, notes = _to_onnx(policy, config, name)
        with atomic_write(path) as temporary:
            temporary.write_bytes(content)
        return Exported(path, notes)
    weights = policy.state_dict()
    with atomic_write(path) as temporary, temporary.open("w+b") as file:
        if path.suffix.lower() == ".npz":
            np.savez(file, **weights)
            with zipfile.ZipFile(file, "a") as archive:
                archive.comment = json.dumps(_provenance(policy)).encode()
        else:
            about = _provenance(policy) | {"seat": policy.seat.to_data(), "settings": policy.settings.to_data()}
            file.write(safetensors.numpy.save(weights, {"rollick": json.dumps(about)}))
    return Exported(path)


def _to_onnx(policy: Policy, config: Config | None, name: str) -> tuple[bytes, dict[str, list[str]]]:
    graph, real = Graph(policy), None
    checked = "on random observations only, as no environment was given"
    if config is not None and config.run.env is not None:
        try:
            real = onnx_check.real_observations(config, name, policy.seat)
            checked = "on observations from the environment, and on random and extreme ones"
        except RollickError as error:
            checked = f"on random observations only: {error}"
    outputs = {leaf.key: (leaf.shape, leaf.dtype) for leaf in policy.seat.action.commands.leaves}
    if MEMORY in graph.signature:
        outputs[NEXT_MEMORY] = graph.signature[MEMORY]
    notes = _provenance(policy) | {"Inputs": _listed(graph.signature), "Outputs": _listed(outputs)}
    if outside := _left_outside(policy, config):
        notes["Do outside"] = outside
    content = serialize(graph, notes)
    onnx_check.check(content, graph, onnx_check.trial_observations(policy.seat, real))
    return content, notes | {"Checked": [f"in ONNX Runtime against act(), {checked}"]}


def _provenance(policy: Policy) -> dict[str, list[str]]:
    """Where a file's policy came from, and the spaces that it is for."""
    origin, seat = policy.origin, policy.seat
    source = f"{origin['run']} at step {origin['step']:,}" if origin else "a policy in memory"
    spaces = f"observation: {seat.raw.space}", f"action: {(seat.declared or seat.action).space}"
    return {"Source": [source], "Spaces": [textwrap.shorten(each, _LONGEST_SPACE) for each in spaces]}


def _listed(tensors: Mapping[str, tuple[tuple[int, ...], Any]]) -> list[str]:
    return [f"{name}: {dtype} [{', '.join(map(str, ('batch', *shape)))}]" for name, (shape, dtype) in tensors.items()]


def _left_outside(policy: Policy, config: Config | None) -> list[str]:
    """What training did to the environment itself, and the graph cannot. A policy of format 1 has no `hold`."""
    skip, hold = policy.adapted_by.get("frame_skip"), policy.seat.hold
    wrappers = policy.wrapped_in if config is None else map(label, config.run.wrappers)
    lines = [f"wrap the environment in {wrapper}" for wrapper in wrappers]
    if config is not None and config.run.hierarchy:
        lines.append("pass control between the manager and the workers, as `hierarchy` did")
    if config is not None and _is_preprocessed_atari(config):
        skip, kind = skip or 4, "rgb" if len(policy.seat.raw.leaves[0].shape) == 3 else "grayscale"
        lines.append(f"make the game with frameskip={skip // hold if hold else 1} and obs_type={kind!r}")
        lines += ["observe the brighter of the last two frames"] * (skip > 1 and not hold)
    return lines + [f"repeat each action {skip} times (frame_skip)"] * ((skip or 1) > 1 and not hold)


def _is_preprocessed_atari(config: Config) -> bool:
    try:
        with config.guard():
            return EnvFactory.of(config.run, evaluation=True, render=False, state=False).atari
    except RollickError:
        return False
