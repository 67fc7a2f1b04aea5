"""Which parts of an observation are sets, graphs or text, how much room each gets, and which action picks from it."""

from itertools import product
from math import prod
from typing import Any

from gymnasium import Space, spaces

from rollick.envs.settings import EnvSettings
from rollick.errors import UsageError, unknown
from rollick.spaces import ActionLayout
from rollick.spaces.layout import Packed, mapped
from rollick.spaces.sets import packed, tokens

_USUAL_ROOM = 32  # items or tokens
_MOST_MISSIONS = 10_000  # that are spelled out to find the longest


def is_mission(space: Space[Any]) -> bool:
    return any(kind.__name__ == "MissionSpace" for kind in type(space).__mro__)


def unread_missions(space: Space[Any], settings: EnvSettings) -> tuple[str, ...]:
    """The keys that hold MiniGrid's sentence about the task, where it is to be ignored or cannot vary."""
    children = space.spaces if isinstance(space, spaces.Dict) else {}
    missions = {key: _sentences(child) for key, child in children.items() if is_mission(child)}
    return tuple(key for key, known in missions.items() if settings.ignore_mission or len(known) == 1)


def pack_space(
    space: Space[Any], action: ActionLayout, settings: EnvSettings, skip: tuple[str, ...]
) -> tuple[Space[Any], dict[str, str]]:
    """The space with its parts of variable size packed, and the key of the set that each action picks from."""
    sets, picks, found = _tables(space, settings), {}, []
    counts = {leaf.key: int(leaf.categories[0]) for leaf in action.leaves if isinstance(leaf.space, spaces.Discrete)}
    wanted = settings.picks if isinstance(settings.picks, dict) else {"action": settings.picks}
    asked = {name if name in counts else f"action.{name}": source for name, source in wanted.items() if source}

    def pack(part: Space[Any], key: str) -> Space[Any]:
        name = key.removeprefix("observation.")
        is_text = isinstance(part, spaces.Text) or is_mission(part)
        is_set = name in sets or isinstance(part, spaces.Sequence | spaces.Graph)
        if name in skip or isinstance(part, Packed) or not (is_text or is_set):
            return part
        found.append(name)
        bounds = settings.max_items
        room = bounds.get(name) if isinstance(bounds, dict) else None if is_text else bounds
        if is_text:
            return packed(part, room or _longest(part))
        pickers = [each for each, source in asked.items() if each in counts and source in (True, name)]
        if taken := [each for each in pickers if each in picks]:
            raise UsageError(f"{taken[0]} could pick from several sets. Name one, as in picks={name}.")
        picks.update(dict.fromkeys(pickers, key))
        choices = [counts[each] for each in pickers]
        if name in sets:
            if (rows := (part.shape or (0,))[0]) > min(choices, default=rows):
                raise UsageError(f"{name} has {rows} rows, but the action that picks one has {min(choices)} choices.")
            return packed(part, rows, sets[name])
        # Until it is known whether an action picks, there must be room for as many as one could pick from.
        usual = max([_USUAL_ROOM, *counts.values()]) if settings.picks is None else _USUAL_ROOM
        return packed(part, min([*choices, *([room] if room else [])], default=usual))

    result = mapped(space, "observation", pack)
    for name in settings.max_items if isinstance(settings.max_items, dict) else ():
        if found and name not in found:
            raise unknown("set or text in max_items", name, found)
    if picks and action.table is not None:
        raise UsageError("picks does not combine with allowed_actions. Give the environment a mask instead.")
    return result, picks


def _tables(space: Space[Any], settings: EnvSettings) -> dict[str, str | None]:
    children = space.spaces if isinstance(space, spaces.Dict) else {"observation": space}
    for name, marks in settings.sets.items():
        for key in filter(None, (name, marks)):
            if key not in children:
                raise unknown("observation key in sets", key, children)
        table = children[name]
        if not isinstance(table, spaces.Box) or (marks and children[marks].shape != table.shape[:1]):
            raise UsageError(
                f"sets needs {name} to be a Box with a row for each item, and a mask with an entry for each."
            )
    return settings.sets


def _sentences(space: Any) -> list[str]:
    """All that a mission can say, if its space tells. BabyAI's, which is a subclass, does not."""
    choices = space.ordered_placeholders or []
    if type(space).__name__ != "MissionSpace" or prod(map(len, choices)) > _MOST_MISSIONS:
        return []
    return [space.mission_func(*words) for words in product(*choices)]


def _longest(space: Space[Any]) -> int:
    if isinstance(space, spaces.Text):
        return max(min(space.max_length, _USUAL_ROOM), 1)
    return max((len(tokens(sentence)) for sentence in _sentences(space)), default=_USUAL_ROOM)
