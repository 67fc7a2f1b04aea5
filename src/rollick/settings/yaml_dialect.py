"""YAML as people mean it: 1e-4 is a number, 010 is ten, 1:30 is text, and a repeated key is a mistake."""

import re
from typing import Any, ClassVar

import yaml

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 50_000
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
TOO_MANY = f"it holds more than {MAX_VALUES:,} values"

_TAG = "tag:yaml.org,2002:"
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_SCALARS = {
    "null": r"~|(?i:null)|None|",
    "bool": r"(?i:true|false|yes|no|on|off)",
    "int": rf"[-+]?{_DIGITS}|0x[0-9a-fA-F]+",
    "float": rf"[-+]?(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[-+]?\.(?i:inf)|\.(?i:nan)",
    "merge": r"<<",
}
_RESOLVERS = {None: [(_TAG + tag, re.compile(rf"(?:{pattern})\Z")) for tag, pattern in _SCALARS.items()]}
_SCHEDULE = re.compile(r"(?i:linear|exponential|piecewise)\([^()\n#]{0,2000}\)")
# YAML would take a schedule's colons and commas for its own, so two of Unicode's non-characters stand in for them.
_HIDE, _SHOW = str.maketrans(":,", "\ufdd0\ufdd1"), str.maketrans("\ufdd0\ufdd1", ":,")


def _fault(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[Any] = _RESOLVERS  # type: ignore[misc]

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = 0
        self._values = 0
        self._characters = 0
        self._expanded_sizes: dict[Any, tuple[int, int]] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Count values and text as aliases would expand them, so that a small file cannot describe a huge one."""
        event, values_before, characters_before = self.peek_event(), self._values, self._characters
        if self._depth > MAX_DEPTH:
            raise _fault(TOO_DEEP, event.start_mark)
        # Standard YAML reads 1e5 as text, so files for other tools say !!float 1e5.
        is_float = isinstance(event, yaml.ScalarEvent) and re.fullmatch(_SCALARS["float"], event.value)
        known = (None, _TAG + "str", _TAG + "float" if is_float else None)
        if not isinstance(event, yaml.AliasEvent) and event.tag not in known:
            raise _fault(f"tags such as {event.tag!r} are not read; name code as module:Name", event.start_mark)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._values += 1
            self._characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
            self._expanded_sizes[node] = (self._values - values_before, self._characters - characters_before)
        elif node in self._expanded_sizes:
            values, characters = self._expanded_sizes[node]
            self._values += values
            self._characters += characters
        else:
            raise _fault("an alias refers to the value that holds it", event.start_mark)
        if self._values > MAX_VALUES:
            raise _fault(TOO_MANY, event.start_mark)
        if self._characters > MAX_BYTES:
            raise _fault(f"its aliases expand to more than {MAX_BYTES // 2**20} MiB", event.start_mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> Any:
        node = super().compose_mapping_node(anchor)
        first_lines: dict[Any, int] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _fault("a key must be a name or a number", key.start_mark)
            if key.tag in (_TAG + "bool", _TAG + "null"):
                key.tag = _TAG + "str"
            if key.style is None and value.tag == _TAG + "null" and not value.value and re.search("[:=]", key.value):
                raise _fault(f"write {key.value!r} as 'key: value', with a space after the colon", key.start_mark)
            name = key.value if key.tag == _TAG + "merge" else self.construct_object(key)
            if name in first_lines:
                raise _fault(f"{name!r} is given twice, first on line {first_lines[name]}", key.start_mark)
            first_lines[name] = key.start_mark.line + 1
        return node


class _Dumper(yaml.SafeDumper):
    # Text is quoted if either this dialect or standard YAML would read it as something else.
    yaml_implicit_resolvers: ClassVar[Any] = yaml.SafeDumper.yaml_implicit_resolvers | _RESOLVERS  # type: ignore[misc]

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        flat = not any(isinstance(item, dict | list) for item in data)
        return self.represent_sequence(_TAG + "seq", data, flow_style=flat)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar(_TAG + "str", data, style=None if data.isprintable() else '"')


def _construct_text(loader: Any, node: Any) -> str:
    return loader.construct_scalar(node).translate(_SHOW)


_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value, 16 if node.value.startswith("0x") else 10))
_Loader.add_constructor(_TAG + "str", _construct_text)
_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(str, _Dumper.represent_str)


def load(text: str) -> Any:
    return yaml.load(_SCHEDULE.sub(lambda schedule: schedule[0].translate(_HIDE), text), _Loader)


def load_scalar(text: str) -> Any:
    """What `text` would be as an unquoted value, with no character taken as YAML's punctuation."""
    loader = _Loader("")
    tag = loader.resolve(yaml.ScalarNode, text, (True, False))
    return text if tag == _TAG + "merge" else loader.construct_object(yaml.ScalarNode(tag, text))


def dump(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**31)
