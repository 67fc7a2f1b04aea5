"""`rollick arena`."""

from typing import Annotated, Any

import typer

from rollick.cli import options
from rollick.cli.output import say, say_json, say_table

_WIDEST_HISTOGRAM = 20


def arena(
    env: Annotated[str, typer.Argument(metavar="ENV", help="The game.")],
    overrides: Annotated[
        list[str],
        typer.Argument(
            metavar="PLAYER|NAME=VALUE", help=f"Two players or more: {options.PLAYER} Then any settings of the game."
        ),
    ],
    games: Annotated[int | None, options.count_option("Games for each pair of players.", "100")] = None,
    opening: Annotated[int | None, options.count_option("Random moves at the start of each game.")] = None,
    simulations: options.Simulations = None,
    move_time: options.MoveTime = None,
    deterministic: options.Deterministic = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    trust: options.Trust = False,
) -> None:
    """Rate players in a round robin."""
    players = [each for each in overrides if not options.is_override(each)]
    settings = options.read_overrides(
        [each for each in overrides if each not in players],
        env=env,
        games=games,
        opening=opening,
        simulations=simulations,
        move_time=move_time,
        deterministic=deterministic,
    )
    from rollick.tools.arena.arena import ArenaSettings, arena

    ArenaSettings(**settings)  # so that trust=true, say, cannot pass for an argument
    data = arena(players=players, seed=seed, trust=trust, **settings).to_data()
    if as_json:
        say_json(data)
    else:
        _show(data["players"])


def _show(players: dict[str, Any]) -> None:
    seats = sorted({seat for player in players.values() for seat in player["seats"]})
    say_table(
        ["player", "Elo", "95% interval", "score", "W-D-L", *(f"as {seat}" for seat in seats)],
        (
            [
                name,
                round(player["elo"]),
                "{elo_low:,.0f} to {elo_high:,.0f}".format(**player),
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
    values.sort(key=lambda value: float(value.partition(" to ")[0].replace(",", "")))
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
