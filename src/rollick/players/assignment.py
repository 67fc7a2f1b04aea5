"""Which policy plays which seat, and which seats are on one side."""

import fnmatch
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rollick.config.config import Config, PlayerConfig
from rollick.errors import UsageError
from rollick.settings import Part
from rollick.settings.data import is_marker
from rollick.spaces import Seat

DEFAULT_NAME = "agent"

Assignment = dict[str, tuple[PlayerConfig, list[int]]]


def alike(seats: Mapping[str, Seat]) -> list[list[int]]:
    """The seats in groups that have equal spaces."""
    spaces = [seat.to_data() for seat in seats.values()]
    firsts = [spaces.index(each) for each in spaces]
    return [[seat for seat, first in enumerate(firsts) if first == group] for group in dict.fromkeys(firsts)]


def assign_seats(config: Config, seats: Mapping[str, Seat]) -> Assignment:
    """Each policy's settings and seats. Those that learn come first."""
    names = list(seats)
    if not config.players:
        groups = [[seat] for seat in range(len(names))] if config.run.hierarchy else alike(seats)
        return {name: (config.default_player, group) for name, group in _named(groups, names).items()}
    taken: dict[str, list[int]] = {}
    for name, player in config.players.items():
        if player.settings.seats is not None:
            taken[name] = matching(player.settings.seats, names, f"policies.{name}.seats")
        elif name in names:
            taken[name] = [names.index(name)]
    for name in config.players.keys() - taken.keys():
        if len(config.players) - len(taken) > 1:
            unplaced = " and ".join(other for other in config.players if other not in taken)
            raise UsageError(f"The policies {unplaced} name no seats. Give them `seats` from: {_listed(names)}.")
        taken[name] = [seat for seat in range(len(names)) if not any(seat in each for each in taken.values())]
        if not taken[name]:
            raise UsageError(f"No seat is left for the policy {name}. Give it `seats` from: {_listed(names)}.")
    _require_one_each(taken, names, "policy")
    for name, own in taken.items():
        require_alike(f"The policy {name}", own, seats)
    order = sorted(config.players, key=lambda name: not config.players[name].settings.learns)
    return {name: (config.players[name], taken[name]) for name in order}


def require_alike(who: str, own: Sequence[int], seats: Mapping[str, Seat]) -> None:
    """The order of a Dict's keys may differ, since an actor takes its seats' parts by name."""
    names, spaces = list(seats), list(seats.values())
    first = spaces[own[0]].to_data()
    for seat in own:
        if spaces[seat].ordered_like(spaces[own[0]]).to_data() | {"declared": None} != first:
            raise UsageError(
                f"{who} cannot play both {names[own[0]]} and {names[seat]}, whose spaces differ. Give each its own."
            )


def matching(wanted: Any, names: Sequence[str], setting: str) -> list[int]:
    """The seats that patterns match, or that a function says yes to."""
    if isinstance(wanted, str) and (is_marker(wanted) or (":" in wanted and not fnmatch.filter(names, wanted))):
        wanted = Part.of(wanted, setting)
    if isinstance(wanted, Part):
        function = wanted.resolve(kind=setting)
        found = {wanted.name: [seat for seat, name in enumerate(names) if function(name, **wanted.options)]}
    else:
        found = {
            pattern: [seat for seat, name in enumerate(names) if name == pattern or fnmatch.fnmatchcase(name, pattern)]
            for pattern in ([wanted] if isinstance(wanted, str) else wanted or [""])
        }
    for pattern, seats in found.items():
        if not seats:
            raise UsageError(f"{setting}: {pattern!r} matches no seat. The seats are {_listed(names)}.")
    return sorted({seat for seats in found.values() for seat in seats})


def find_sides(teams: Sequence[Sequence[str]], names: Sequence[str], groups: Iterable[list[int]]) -> list[list[int]]:
    """The seats of each side: the `teams` if any, else the `groups` if there are several, else each seat alone."""
    if teams:
        named = {str(list(patterns)): matching(patterns, names, "teams") for patterns in teams}
        _require_one_each(named, names, "team")
        return list(named.values())
    groups = list(groups)
    return groups if len(groups) > 1 else [[seat] for seat in range(len(names))]


def by_seat(groups: Iterable[Sequence[int]]) -> list[int]:
    """For each seat, the index of the group that holds it."""
    owners = {seat: index for index, group in enumerate(groups) for seat in group}
    return [owners[seat] for seat in range(len(owners))]


def _require_one_each(taken: Mapping[str, list[int]], names: Sequence[str], kind: str) -> None:
    for seat, name in enumerate(names):
        owners = [owner for owner, seats in taken.items() if seat in seats]
        if not owners:
            raise UsageError(f"The seat {name} has no {kind}. Add one for it, or widen a pattern.")
        if len(owners) > 1:
            raise UsageError(f"The seat {name} belongs to both {owners[0]} and {owners[1]}. Give it one {kind}.")


def _named(groups: list[list[int]], names: Sequence[str]) -> dict[str, list[int]]:
    """Groups under what their seats' names share, as `adversary` for adversary_0 and adversary_1."""
    if len(groups) == 1:
        return {DEFAULT_NAME: groups[0]}
    found = [{names[seat].rstrip("0123456789_-. ") for seat in group} for group in groups]
    stems = [each.pop() if len(each) == 1 else "" for each in found]
    return {
        stem if stem and stems.count(stem) == 1 else names[group[0]]: group
        for stem, group in zip(stems, groups, strict=True)
    }


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= 12 else [*names[:6], "...", *names[-6:]])
