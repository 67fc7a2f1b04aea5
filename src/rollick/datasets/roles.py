"""Which columns of a log, or which of some named arrays, hold what. Names count by whole words."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from rollick.datasets.checks import listed
from rollick.errors import UsageError, unknown

Patterns = Mapping[str, str | Sequence[str]]

_PARTS = r"(?P<part>[\d\W_].*)?"
_NUMBERED = r"(?P<part>[\d\W_]+)?"
_ID = r"[._]?(id|uuid|idx|index|num|number|no|nr|name|#)s?"
_INFO = r"(infos?\.)?"
#: The names of each role, as `_folded` spells them. A later pattern counts only if the earlier ones find nothing.
_SPELLINGS = {
    "episode": [r"episodes?|episode_id", rf"(episode|eps?|traj|trajectory){_ID}|ep|traj|trajectory"],
    "env": [rf"env(ironment)?{_ID}"],
    "step": ["step", rf"(time_?|episode_)steps?|step{_ID}|frame_index"],
    "mask": [
        rf"(?P<stem>(obs\w*\.|infos?[._])?((legal|valid)_)?actions?_?masks?){_PARTS}",
        rf"(?P<stem>masks?){_PARTS}",
    ],
    "obs": [rf"(?P<stem>observations?|obs){_PARTS}", rf"(?P<stem>states?){_PARTS}"],
    "next_obs": [rf"(?P<stem>(next|new)[._]?(observations?|obs))(?!.*action_mask){_PARTS}"],
    "action": [rf"(?P<stem>actions?){_PARTS}", rf"(?P<stem>acts?){_NUMBERED}"],
    "reward": [r"rewards?", r"rews?|next\.reward"],
    "terminated": [r"terminated", r"(is_)?(terminateds?|terminations?)|terminals|is_terminal"],
    "truncated": [r"truncated", r"(is_)?(truncateds?|truncations?|time_?outs?)", rf"{_INFO}time_?limit[._]truncated"],
    "done": [r"(is_|episode_)?dones?", r"terminal|is_last|episode_ends?|end_of_episode|game_over|next\.done"],
    "first": [r"is_first|episode_starts?|new_episode"],
}
ROLES = (*_SPELLINGS, "ignore")
#: Roles that take any number of columns.
WIDE = ("obs", "next_obs", "action", "mask")

# Words after `action` or `obs`: those that are about it and surely no part of it, and those that could be either.
_ABOUT = {"action": r"(log_?)?prob(s|ability|abilities)?|log_?p|logits?|propensity|dist_inputs|entropy|name|label"}
_EITHER = {
    "action": r"id|idx|index|time|timestamp|date|source|type|cost|count|values?|q|p|mean|std|noise|weight|valid|dist"
    r"|mask|prev|previous|next",
    "obs": r"id|idx|index|timestamp|date|next",
}
_NEXT = re.compile(r"^(next|new)[._]?|_(next|tp1|prime)(?![a-z])")
#: Names that would be a loss to leave out, and the role that settles the matter when it is named.
_LOOKALIKES = {
    "obs": r"obs.*|(desired_)?goals?([\d\W_]+)?",
    "action": r"action[a-z]+",
    "next_obs": r"(next|new)_?states?([\d\W_]+)?",
    "mask": rf"{_INFO}(legal|valid|invalid|illegal|avail|available|allowed)(_(actions?|moves?))?(_masks?)?[\d\W_]*"
    r"(?<!valid)(?<!available)",
}
#: Names that may or may not say where episodes end. Their values decide.
_DOUBTFUL = {
    "ending": r"(.*[._])?(dones?|term(inals?|inated|inations?)?|trunc(ated|ations?)?|time_?outs?|timed_out|time_limit"
    r"|resets?|end(s|ed)?|finished|absorbing|discounts?|step_type)([._](flag|reason|type))?|(first|last|start)(_step)?",
    "group": rf"(game|match|run|trial|session|rollout|env|worker|agent|player|seat|user|patient|seq)({_ID})?|id",
    "clock": r"t|time|elapsed|frame|tick|steps",
}


class Roles:
    """`given` replaces the usual names of some roles. Those choose first, in the order that they are given."""

    def __init__(self, names: Sequence[str], given: Patterns) -> None:
        for role in given:
            if role not in ROLES:
                raise unknown("role in dataset_columns", role, ROLES)
        self._names = names
        self._given = {role: [each] if isinstance(each, str) else list(each) for role, each in given.items()}
        self._folded = [_folded(name) for name in names]
        self._free = dict(enumerate(self._folded))
        #: The columns of each role that has any.
        self.columns: dict[str, list[int]] = {}
        #: Roles and patterns that were given, and match nothing.
        self.missing: list[tuple[str, str]] = []
        #: The role's name in a column's, and what follows it, such as ("obs", ".arm").
        self._halves: dict[int, tuple[str, str]] = {}
        for role, patterns in self._given.items():
            for pattern in patterns:
                self._take_given(role, pattern)
        for role, spellings in _SPELLINGS.items():
            for spelling in () if role in given else spellings:
                if role not in self.columns:
                    self._take_usual(role, spelling)
            if role == "obs" and "next_obs" not in given:
                self._pair_next()
        self.columns.pop("ignore", None)

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """The names of each role's columns."""
        return {role: [self._names[index] for index in indices] for role, indices in self.columns.items()}

    @property
    def unused(self) -> list[str]:
        return [self._names[index] for index in self._free if self._names[index]]

    @cached_property
    def doubtful(self) -> dict[int, str]:
        """Unused columns whose values have to be looked at, each with what it looks like."""
        settled = {"terminated", "truncated"} <= self.columns.keys()
        kinds = {kind: pattern for kind, pattern in _DOUBTFUL.items() if not (settled and kind == "ending")}
        return {index: kind for index, name in self._free.items() for kind in kinds if re.fullmatch(kinds[kind], name)}

    def refuse_doubts(self, where: str) -> None:
        """Refuse names that could be read in two ways."""
        for role, names in self.names.items():
            if len(set(names)) < len(names) or (role not in WIDE and len(names) > 1):
                raise UsageError(f"{where} has {role} more than once: {listed(names)}. Rename or remove one.")
            if role in WIDE and role not in self._given and (odd := self._odd(role)):
                raise _is_it(where, role, [self._names[index] for index in odd])
        for role, pattern in _LOOKALIKES.items():
            alike = [self._names[index] for index, name in self._free.items() if re.fullmatch(pattern, name)]
            if alike and role not in self._given and (role in ("obs", "action") or role not in self.columns):
                raise _is_it(where, role, alike)

    def _take_given(self, role: str, pattern: str) -> None:
        wanted, plain = _plain(pattern), {index: _plain(self._names[index]) for index in self._free}
        found = [index for index, name in plain.items() if name == wanted]
        found = found or [index for index, name in plain.items() if fnmatch.fnmatchcase(name, wanted)]
        # A role's usual name may be absent, as it may be when it is not given.
        usual = role == "ignore" or any(re.fullmatch(each, wanted.replace("*", "")) for each in _SPELLINGS[role])
        if not found and not usual:
            self.missing.append((role, pattern))
        self._take(role, found)

    def _take_usual(self, role: str, spelling: str) -> None:
        found, pattern = [], re.compile(spelling)
        for index, name in self._free.items():
            if match := pattern.fullmatch(name):
                stem, part = match.groupdict().get("stem", name), match.groupdict().get("part") or ""
                if role not in _ABOUT or not _has_word(part, _ABOUT[role]):
                    found.append(index)
                    self._halves[index] = stem, part
        self._take(role, found)

    def _take(self, role: str, indices: list[int]) -> None:
        """Columns that differ only by a number are put in its order, in the places that they hold."""
        stems = {index: re.sub(r"\d+", "0", self._free.pop(index)) for index in indices}
        series: dict[str, list[int]] = {stem: [] for stem in stems.values()}
        for index in sorted(indices, key=lambda index: list(map(int, re.findall(r"\d+", self._folded[index])))):
            series[stems[index]].append(index)
        queues = {stem: iter(members) for stem, members in series.items()}
        for stem in stems.values():
            self.columns.setdefault(role, []).append(next(queues[stem]))

    def _pair_next(self) -> None:
        """If each column of the observation has a twin such as next_flow or obs_0_next, those are what follows it."""
        own = self.columns.get("obs", [])
        marked = [index for index in (*own, *self._free) if _NEXT.search(self._folded[index])]
        twins = {_short(_NEXT.sub("", self._folded[index], count=1)): index for index in marked}
        taken = set(twins.values())
        present = [index for index in own if index not in taken]
        if present and all(_short(self._folded[index]) in twins for index in present):
            following = [twins[_short(self._folded[index])] for index in present]
            paired = set(following)
            self.columns["obs"], self.columns["next_obs"] = [each for each in own if each not in paired], following
            for twin in following:
                self._free.pop(twin, None)
                self._halves[twin] = "next", ""

    def _odd(self, role: str) -> list[int]:
        """The columns that are not named in the way of the others, as action_cost is not beside action_0."""
        forms: dict[tuple[str, int], list[int]] = {}
        for index in self.columns[role]:
            stem, part = self._halves[index]
            either = role in _EITHER and not part.startswith(".") and _has_word(part, _EITHER[role])
            form = 3 if either else 2 if re.search(r"[^\W\d_]", part) else 1 if part else 0
            forms.setdefault((stem, form), []).append(index)
        return [index for form in sorted(forms, key=lambda form: form[1])[1:] for index in forms[form]]


def _is_it(where: str, role: str, names: list[str]) -> UsageError:
    return UsageError(
        f"{where}: the name does not tell whether {listed(names)} is part of the {role}. "
        f"List all that is with dataset_columns.{role}=[...], or set dataset_columns.ignore={names[0]}."
    )


def _has_word(part: str, words: str) -> bool:
    return bool(re.search(rf"(?<![a-z])({words})(?![a-z])", part))


def _plain(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())


def _folded(name: str) -> str:
    """In lower case with underscores between its words, and without a unit in brackets."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r"\s+[(\[][^\d].*[)\]]$", "", name))
    return _plain(name).replace("/", ".")


def _short(name: str) -> str:
    return re.sub(r"^observations?", "obs", name)
