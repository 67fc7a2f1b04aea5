"""`rollick arena`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rollick.cli.options import Json, Trust, gather_settings
from rollick.cli.output import say, say_json, say_table

commands = typer.Typer()
_WIDEST_HISTOGRAM = 20


@commands.command()
def arena(
    env: Annotated[str, typer.Argument(help="The game.", show_default=False)],
    players: Annotated[
        list[str],
        typer.Argument(
            metavar="PLAYER... [NAME=VALUE]...",
            help="random, minimax:DEPTH, module:function, or a run or checkpoint folder with an optional :policy. "
            "Then any settings of the environment.",
            show_default=False,
        ),
    ],
    games: Annotated[int, typer.Option(help="Games for each pair of players.")] = 100,
    opening: Annotated[int | None, typer.Option(help="Random moves at the start of each game.")] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Networks sample their actions.")] = False,
    seed: Annotated[int, typer.Option(help="All of the games' randomness is derived from this.")] = 0,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """Rate players in a round robin."""
    from rollick.errors import UsageError

    overrides = [each for each in players if "=" in each and not Path(each).exists()]
    settings = gather_settings(None, overrides, opening=opening, deterministic=False if sample else None)
    for name in settings.keys() & {"env", "players", "games", "seed", "trust"}:
        raise UsageError(f"{name!r} is not a setting here. See `rollick arena --help`.")
    from rollick.tools.arena import arena

    entrants = [each for each in players if each not in overrides]
    data = arena(env, entrants, games, seed=seed, trust=trust, **settings).to_data()
    if as_json:
        say_json(data)
    else:
        _show(data["players"])


def _show(players: dict[str, Any]) -> None:
    seats = sorted({seat for player in players.values() for seat in player["seats"]})
    say_table(
        ["Player", "Elo", "95% interval", "Score", "W-D-L", *(f"As {seat}" for seat in seats)],
        (
            [
                name,
                round(player["elo"]),
                "{:,.0f} to {:,.0f}".format(*player["elo_interval"]),
                f"{player['score']:.1%}",
                _record(player),
                *(_record(player["seats"].get(seat)) for seat in seats),
            ]
            for name, player in players.items()
        ),
    )
    say("")
    say_table(
        ["W-D-L against", *players],
        ([name, *(_record(player["against"].get(other)) for other in players)] for name, player in players.items()),
    )
    for element in dict.fromkeys(element for player in players.values() for element in player["actions"]):
        counts = {name: player["actions"][element] for name, player in players.items() if element in player["actions"]}
        _show_histogram(element, counts)


def _show_histogram(element: str, counts: dict[str, dict[str, int]]) -> None:
    values = list(dict.fromkeys(value for each in counts.values() for value in each))
    commonest = sorted(values, key=lambda value: -sum(each.get(value, 0) for each in counts.values()))
    shown = sorted(commonest[:_WIDEST_HISTOGRAM], key=values.index)
    say("")
    say_table(
        [f"% of {element}", *shown],
        (
            [name, *(round(100 * each.get(value, 0) / sum(each.values())) for value in shown)]
            for name, each in counts.items()
        ),
    )


def _record(record: dict[str, Any] | None) -> str:
    return "-" if record is None else "{wins}-{draws}-{losses}".format(**record)
