"""`rollick evaluate`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any

import typer

from rollick.cli import options
from rollick.cli.output import note, say, say_json, say_table
from rollick.errors import UsageError
from rollick.startup import importing
from rollick.text import counted, span

_HEADINGS = {
    "steps": "steps",
    "set": "set",
    "policy": "policy",
    "episodes": "episodes",
    "mean_return": "mean return",
    "interval": "95% interval",
    "mean_length": "mean length",
    "success_rate": "success rate",
    "win_rate": "win rate",
    "draw_rate": "draw rate",
}
_LONGEST_BAR = 40
_USUAL_EXPLOIT = 100_000


def evaluate(
    player: Annotated[str, typer.Argument(metavar="PLAYER", help=f"Who plays: {options.ANY_PLAYER}")],
    overrides: options.EnvOverrides = None,
    episodes: Annotated[int | None, options.count_option("Episodes to play.", "the run's eval_episodes")] = None,
    env: options.Env = None,
    eval_set: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this evaluation set; 'default' is the run's own. Repeat it for more."),
    ] = None,
    checkpoints: Annotated[
        str | None, typer.Option(metavar="all|N", help="Evaluate all the kept checkpoints, or every Nth.")
    ] = None,
    actions: Annotated[bool, typer.Option("--actions", help="Show how often each action was taken.")] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a row for each episode, or for each checkpoint, as .csv or .json."),
    ] = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a row for each decision, as .csv or .jsonl.")
    ] = None,
    simulations: options.Simulations = None,
    move_time: options.MoveTime = None,
    exploit: Annotated[
        int | None,
        options.count_option(
            "In a game, measure exploitability, with this many steps to train a response if it cannot be exact.",
            "100k for a policy that plays by chance, else 0",
        ),
    ] = None,
    deterministic: options.Deterministic = None,
    seed: options.Seed = 0,
    max_steps: options.MaxSteps = None,
    checkpoint: options.Checkpoint = None,
    as_json: options.Json = False,
    trust: options.Trust = False,
) -> None:
    """Measure a trained agent, or any other player."""
    changes = options.read_overrides(overrides, env=env, simulations=simulations, move_time=move_time)
    sets = eval_set or ()
    if checkpoints is not None and (checkpoint or actions or trace or simulations or move_time):
        raise UsageError("--checkpoints does not combine with --checkpoint, --actions, --trace or a search.")
    with importing(for_good=True):
        from rollick.collector.collector import StepObserver
        from rollick.config.variants import saved_config
        from rollick.evaluation import sweeps, traces
        from rollick.evaluation.entrants import seed_folders
        from rollick.evaluation.evaluator import open_suite
        from rollick.evaluation.results import Evaluation
        from rollick.runs import check_output

    players: list[Any] = [*seed_folders(player)] or [player]
    if len(players) > 1 and (checkpoints or actions or trace or exploit):
        raise UsageError(f"--checkpoints, --actions, --trace and --exploit are for one run, such as {players[0]}.")
    is_plain = not (checkpoints or sets or simulations or move_time)
    if exploit and not is_plain:
        raise UsageError("--exploit does not combine with --checkpoints, --eval-set or a search.")
    if out is not None:
        sweeps.table_format(out)
        check_output(out, trace)
    played: dict[str, Any] = {"seed": seed, "episodes": episodes, "max_steps": max_steps}
    counts = traces.ActionCounts()
    if checkpoints is not None:
        steps = sweeps.chosen_steps(players[0], checkpoints)
        note(f"Evaluating {counted(len(steps), 'checkpoint')}.")
        config = saved_config(players[0], trust, changes)
        found = sweeps.sweep(players[0], config, steps, sets=sets, deterministic=deterministic, trust=trust, **played)
        shown = kept = list(found)
        data: dict[str, Any] = {"checkpoints": shown}
    else:
        evaluations = []
        for each in players:
            with ExitStack() as stack:
                suite = stack.enter_context(closing(open_suite(each, changes, checkpoint, trust, deterministic, sets)))
                observers: list[StepObserver] = [counts] if actions else []
                if trace is not None:
                    observers.append(stack.enter_context(traces.tracing(trace, suite.worlds)))
                evaluations.append(suite.run(**played, observers=observers))
        evaluation = Evaluation.of_seeds(evaluations)
        shown, kept = sweeps.summary_rows(evaluation), sweeps.episode_rows(evaluation)
        data = evaluation.to_data() | ({"actions": counts.histograms()} if actions else {})
    if exploit is None and is_plain and len(players) == 1 and suite.plays_by_chance:
        exploit = _USUAL_EXPLOIT
    exploited = None
    if exploit:
        from rollick.tools.exploitability import exploitability

        exploited = exploitability(
            players[0], exploit, deterministic=deterministic, seed=seed, checkpoint=checkpoint, trust=trust, **changes
        )
        data |= {"exploitability": exploited.value, "exploitability_is_exact": exploited.is_exact}
    if as_json:
        say_json(data)
    else:
        _say_rows(shown)
        _say_histograms(counts.histograms())
        if exploited is not None:
            say(exploited)
    if out is not None:
        sweeps.write_rows(out, kept)


def _say_rows(rows: Sequence[Mapping[str, Any]]) -> None:
    from rollick.spaces.seat import total_key

    rows = [{**row, "interval": span(row.get("return_low"), row.get("return_high"))} for row in rows]
    alike = [key for key in ("set", "policy") if len({row[key] for row in rows}) == 1]
    keys = [key for key in _HEADINGS if key not in alike and any(key in row for row in rows)]
    costs = [key for key in rows[0] if key.startswith(total_key("")) or key == "within_limits"] if rows else []
    headings, keys = [*(_HEADINGS[key] for key in keys), *(key.replace("_", " ") for key in costs)], keys + costs
    say_table(headings, [[row.get(key) for key in keys] for row in rows])


def _say_histograms(histograms: Mapping[str, Mapping[str, Mapping[str, int]]]) -> None:
    for policy, elements in histograms.items():
        for element, counts in elements.items():
            total, most = sum(counts.values()), max(counts.values())
            rows = [
                (value, count, f"{count / total:6.1%}  {'#' * round(_LONGEST_BAR * count / most)}")
                for value, count in counts.items()
            ]
            say("")
            say_table((element if len(histograms) == 1 else f"{policy}: {element}", "count", " share"), rows)
