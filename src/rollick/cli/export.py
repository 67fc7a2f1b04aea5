"""`rollick export`."""

from pathlib import Path
from typing import Annotated

import typer

from rollick.cli.options import Checkpoint, Run, Trust
from rollick.cli.output import labelled, say

commands = typer.Typer()


@commands.command()
def export(
    run: Run,
    out: Annotated[Path, typer.Option(help="A .onnx file, or .safetensors or .npz for weights.")] = Path("policy.onnx"),
    policy: Annotated[
        str | None, typer.Option(help="Only this policy.", show_default="each, in a file of its own")
    ] = None,
    checkpoint: Checkpoint = None,
    trust: Trust = False,
) -> None:
    """Write a policy to a file that runs without Rollick."""
    from rollick.tools.export import export

    for exported in export(run, out, policy=policy, checkpoint=checkpoint, trust=trust):
        say(f"Wrote {exported.path}")
        if exported.notes:
            say(labelled(exported.notes))
