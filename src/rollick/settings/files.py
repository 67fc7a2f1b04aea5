"""Reading and writing config files."""

import datetime
import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from rollick.errors import UsageError
from rollick.settings import yaml_dialect
from rollick.settings.data import to_data
from rollick.settings.yaml_dialect import MAX_BYTES, MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_MANY

_MAX_DIGITS = 300
_TOO_LONG = f"it holds a number of more than {_MAX_DIGITS} digits"
_BACKSLASH = "between double quotes a backslash starts an escape; write two, or use forward slashes"
_PLAINER_WORDS = {
    "'\\t'": "YAML does not allow a tab here; use spaces",
    "mapping values are not allowed": (
        "a colon is out of place; check the indentation and the space after each colon, here and on the line before, "
        "and put text that holds ': ' in quotes"
    ),
    "but found another document": "a second document starts here; remove the '---'",
    "expected escape sequence": _BACKSLASH,
    "unknown escape character": _BACKSLASH,
    "Invalid \\": _BACKSLASH,
    "integer string conversion": _TOO_LONG,
}
_ENDLESS_TOML_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){100}""")


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The settings in a YAML, TOML or JSON file, chosen by its suffix."""
    path = Path(os.path.expanduser(path))
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    return parse_config(content, path)


def parse_config(content: bytes, path: Path) -> dict[str, Any]:
    """The settings in `content`, which was read from `path`."""
    parsers = {".yaml": yaml_dialect.load, ".yml": yaml_dialect.load, ".toml": _load_toml, ".json": _load_json}
    if path.suffix.lower() not in parsers:
        raise UsageError(f"Cannot read {path}: a config file's name ends in .yaml, .yml, .toml or .json.")
    if len(content) > MAX_BYTES:
        raise UsageError(f"Cannot read {path}: a config file may be at most {MAX_BYTES // 2**20} MiB.")
    encoding = json.detect_encoding(content)
    try:
        text = re.sub(r"\r\n?", "\n", content.decode(encoding))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise UsageError(f"Cannot read {path}, line {line}: it is not UTF-8 or UTF-16. Save it as UTF-8.") from None
    data = parse_text(parsers[path.suffix.lower()], text, str(path))
    if data is not None and not isinstance(data, dict):
        raise UsageError(f"Cannot read {path}, line 1: expected settings by name, such as 'env: CartPole-v1'.")
    return {str(key): value for key, value in (data or {}).items()}


def parse_text(parser: Callable[[str], Any], text: str, source: str) -> Any:
    """Run a parser within the limits, and turn whatever it raises into one line that names `source`."""
    line = None
    try:
        return _within_limits(parser(text))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark and error.problem_mark.line + 1
        problem = str(error.problem)
        if error.context and error.context_mark:
            problem += f" ({error.context} from line {error.context_mark.line + 1})"
    except yaml.reader.ReaderError as error:
        line, problem = text.count("\n", 0, error.position) + 1, f"character {error.character:#04x} is not allowed"
    except json.JSONDecodeError as error:
        line, problem = error.lineno, error.msg
    except RecursionError:
        problem = TOO_DEEP
    except (ValueError, OverflowError) as error:
        problem = str(error)
    problem = next((plainer for words, plainer in _PLAINER_WORDS.items() if words in problem), problem)
    place = f"{source}, line {line}" if line else source
    # The quoted line shows what an editor hides, such as a no-break space.
    content = text.split("\n")[line - 1 : line] if line else []
    quotation = f" The line is {content[0].strip(' ')[:80]!r}." if any(content) else ""
    raise UsageError(" ".join(f"Cannot read {place}: {problem}.{quotation}".splitlines()))


def dump_yaml(data: Any) -> str:
    """`data` as YAML that `read_config` reads back unchanged."""
    return yaml_dialect.dump(to_data(data))


def _within_limits(data: Any) -> Any:
    """A copy of parsed data in which aliases share nothing and TOML's dates are text."""
    values = 0

    def copy(value: Any, depth: int) -> Any:
        nonlocal values
        values += 1
        if depth > MAX_DEPTH or values > MAX_VALUES:
            raise ValueError(TOO_DEEP if depth > MAX_DEPTH else TOO_MANY)
        if isinstance(value, int) and abs(value) >= 10**_MAX_DIGITS:
            raise ValueError(_TOO_LONG)
        if isinstance(value, dict):
            return {key: copy(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [copy(item, depth + 1) for item in value]
        return value.isoformat() if isinstance(value, datetime.date | datetime.time) else value

    return copy(data, 0)


def _load_toml(text: str) -> Any:
    # tomllib takes time and memory quadratic in the number of dots in a key.
    if _ENDLESS_TOML_KEY.search(text):
        raise ValueError(TOO_DEEP)
    return tomllib.loads(text + "\n")


def _load_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=without_repeats)


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A hook for the json module, which by itself keeps the last of two equal keys."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"{Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return found
