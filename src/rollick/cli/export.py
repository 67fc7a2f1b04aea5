"""`rollick export`."""

from pathlib import Path
from typing import Annotated

import typer

from rollick.cli import options
from rollick.cli.output import labelled, say


def export(
    run: options.Run,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A .onnx file, or .safetensors or .npz for weights.")
    ] = Path("policy.onnx"),
    policy: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this policy.", show_default="each, in a file of its own")
    ] = None,
    checkpoint: options.Checkpoint = None,
    trust: options.Trust = False,
) -> None:
    """Write a policy to a file that runs without Rollick."""
    from rollick.tools.export.export import export

    for exported in export(run, out, policy=policy, checkpoint=checkpoint, trust=trust):
        say(f"Wrote {exported.path}")
        if exported.notes:
            say(labelled(exported.notes))
