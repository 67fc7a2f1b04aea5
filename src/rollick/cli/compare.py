"""`rollick compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rollick.cli import options
from rollick.cli.output import note, say, say_json, say_table
from rollick.text import counted, span, suffix_of

if TYPE_CHECKING:
    from rollick.tools.compare.comparison import Comparison

_MOST_SETTINGS = 4


def compare(
    overrides: Annotated[
        list[str],
        typer.Argument(
            metavar="PLAYER|NAME=VALUE",
            help=f"The first player is set against the others: {options.ANY_PLAYER} Then settings of the environment.",
        ),
    ],
    episodes: Annotated[int | None, options.count_option("Episodes that each plays.", "100, or a set's own")] = None,
    env: options.Env = None,
    eval_set: Annotated[str, typer.Option(metavar="NAME", help="An evaluation set of the first run.")] = "default",
    out: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Write a .csv, .json, .png or .svg. Repeat it for more.")
    ] = None,
    deterministic: options.Deterministic = None,
    seed: options.Seed = 0,
    max_steps: options.MaxSteps = None,
    checkpoint: options.Checkpoint = None,
    as_json: options.Json = False,
    trust: options.Trust = False,
) -> None:
    """Tell which player is better, on the same episodes."""
    players = [each for each in overrides if not options.is_override(each)]
    changes = options.read_overrides([each for each in overrides if each not in players], env=env)
    from rollick.config.variants import refuse_other_changes
    from rollick.runs import check_output
    from rollick.tools.compare.compare import compare
    from rollick.tools.compare.comparison import FORMATS

    refuse_other_changes(changes)
    for path in out or ():
        suffix_of(path, "a comparison", FORMATS)
        check_output(path)
    played: dict[str, Any] = {"episodes": episodes, "eval_set": eval_set, "seed": seed, "max_steps": max_steps}
    found = compare(players, deterministic=deterministic, checkpoint=checkpoint, trust=trust, **played, **changes)
    if as_json:
        say_json(found.to_data())
    else:
        _show(found)
    for path in out or ():
        found.save(path)
        note(f"Wrote {path}")


def _show(found: "Comparison") -> None:
    rows = found.rows()
    has_seeds = any(row["seeds"] > 1 for row in rows)
    columns: dict[str, list[Any]] = {"player": [row["player"] for row in rows]}
    columns |= {"seeds": [row["seeds"] for row in rows]} if has_seeds else {}
    columns["score"] = [row["score"] for row in rows]
    columns["95% interval"] = [span(row["score_low"], row["score_high"]) for row in rows]
    if found.differences:
        columns["behind the first"] = [row.get("lead") for row in rows]
        columns["its interval"] = [span(row.get("lead_low"), row.get("lead_high")) for row in rows]
    if found.differences and has_seeds:
        columns["P(first is ahead)"] = [row.get("probability_of_improvement") for row in rows]
    varied = list(next(iter(found.settings.values()), {}))
    for name in varied[:_MOST_SETTINGS]:
        columns[name] = [str(found.settings.get(row["player"], {}).get(name, "-")) for row in rows]
    say(f"{found.task}, {counted(rows[0]['episodes'], 'episode')} each")
    say_table(list(columns), zip(*columns.values(), strict=True))
    if more := varied[_MOST_SETTINGS:]:
        note(f"The runs also differ in {', '.join(more)}. --out FILE.csv lists them all.")
    if str(found):
        say(f"\n{found}")
