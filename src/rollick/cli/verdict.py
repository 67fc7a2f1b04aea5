"""`rollick verdict`."""

from dataclasses import asdict

from rollick.cli import options
from rollick.cli.output import labelled, say, say_json


def verdict(run: options.Run, as_json: options.Json = False, trust: options.Trust = False) -> None:
    """Say how good an agent is, what held it back, and what to do next."""
    from rollick.diagnosis.verdict import verdict

    found = verdict(run, trust=trust)
    if as_json:
        say_json(asdict(found))
    else:
        say(labelled(found.lines))
