"""The base class of all settings."""

import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self, get_args, get_origin

import pydantic
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from rollick.errors import UsageError
from rollick.settings.data import Describable, is_boolean, leaves, to_data
from rollick.settings.messages import SettingError, explain, unknown_setting
from rollick.settings.quantities import parse_count

# Typed as returning Any because a default is written as people write it (3e-4) and then validated (to a Schedule).
Field: Callable[..., Any] = pydantic.Field

_WORDS = ((None, ("none", "null")), (False, ("off", "no", "false")), (True, ("on", "yes", "true")))


class Settings(BaseModel, Describable):
    """A frozen group of typed settings. A bad or unknown one raises a one-line UsageError."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, validate_default=True)

    def __init__(self, /, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            raise explain(error, given) from None

    # Without this mark pydantic would call __init__ for nested settings too, and run their validators twice.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        """Settings from a mapping."""
        try:
            return super().model_validate(obj, **options)
        except ValidationError as error:
            raise explain(error, obj) from None

    def to_data(self) -> dict[str, Any]:
        """Every setting as plain data, which validates back to an equal object."""
        fields = type(self).model_fields
        return {(name in fields and fields[name].alias) or name: to_data(value) for name, value in self}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.to_data() == other.to_data()

    def __hash__(self) -> int:
        return hash(type(self))

    @model_validator(mode="before")
    @classmethod
    def _read_as_people_write(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for name in given:
            if name not in fields and cls.model_config["extra"] == "forbid":
                raise unknown_setting(name, fields)
        return {
            name: _respell(name, value, list(_alternatives(fields[name].annotation))) if name in fields else value
            for name, value in given.items()
        }

    @model_validator(mode="after")
    def _refuse_nan(self) -> Self:
        for path, value in leaves(self.to_data()):
            if isinstance(value, float) and math.isnan(value):
                raise SettingError(path, "Expected a number, not NaN.")
        return self


def _alternatives(annotation: Any) -> Iterator[Any]:
    """The plain types and literal values that appear anywhere in an annotation."""
    arguments = get_args(annotation)
    if get_origin(annotation) is Literal:
        yield from arguments
    elif get_origin(annotation) is Annotated:
        yield from _alternatives(arguments[0])
    elif arguments:
        for argument in arguments:
            yield from _alternatives(argument)
    elif annotation is not Ellipsis:
        yield annotation


def _respell(name: str, value: Any, alternatives: list[Any]) -> Any:
    """`value` in the spelling that its field declares."""
    if Any in alternatives:
        return value
    if type(value) in (list, tuple):
        return type(value)(_respell(name, item, alternatives) for item in value)
    choices = {choice.lower(): choice for choice in alternatives if isinstance(choice, str)}
    if isinstance(value, str):
        if value.lower() in choices:
            return choices[value.lower()]
        if int in alternatives and str not in alternatives and float not in alternatives:
            with suppress(UsageError):
                return parse_count(value)
        means_none = value.lower() == "none" and type(None) in alternatives and str not in alternatives
        return None if means_none else value
    # YAML reads `off` and `None` as a boolean and a null, also where they are the names of choices.
    for constant, words in _WORDS:
        if value is constant and type(constant) not in alternatives:
            value = next((choices[word] for word in words if word in choices), value)
    takes_booleans = any(choice is bool or isinstance(choice, bool) for choice in alternatives)
    if is_boolean(value) and not takes_booleans and (int in alternatives or float in alternatives):
        raise SettingError(name, f"Expected a number, not {value}.")
    return value


def reference_table(settings_class: type[Settings], skip: Collection[str] = ()) -> str:
    """A Markdown table of each setting's name, default and help text."""
    rows = ["| Setting | Default | Meaning |", "|---|---|---|"]
    for name, field in settings_class.model_fields.items():
        if name in skip:
            continue
        default = "required" if field.is_required() else _code(to_data(field.get_default(call_default_factory=True)))
        meaning = " ".join((field.description or "").split())
        if choices := [_code(choice) for choice in _alternatives(field.annotation) if isinstance(choice, str)]:
            meaning += f" Choices: {', '.join(choices)}."
        cells = (_code(field.alias or name), default, meaning.strip())
        rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(rows) + "\n"


def _code(value: Any) -> str:
    return f"`{value if value and isinstance(value, str) else json.dumps(value)}`"
