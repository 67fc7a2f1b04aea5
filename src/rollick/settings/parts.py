"""A setting that names a part: a built-in one, the user's own by reference, or the Python object itself."""

import numbers
import pkgutil
import reprlib
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from pydantic_core import CoreSchema, core_schema

from rollick.errors import UsageError, unknown
from rollick.settings.data import Describable, is_marker, leaves, marker_for, pass_again, to_data
from rollick.settings.imports import absolute_reference, import_object, reference_to, untrusted, untrusted_source


class Part(Describable):
    """What to build, with its options: `Part("cnn")`, `Part("nets:Encoder", width=64)` or `Part(Encoder, width=64)`.

    As a setting it is written as the name, as the object, or as `{name: ..., option: value}`. Nothing is imported
    until `resolve`, and a part that was read inside `untrusted` stays untrusted.
    """

    def __init__(self, target: Any, /, **options: Any) -> None:
        if isinstance(target, str):
            target = target.strip()
        if isinstance(target, numbers.Number | list | tuple | dict | None) or (isinstance(target, str) and not target):
            raise UsageError(f"Expected a name, module:Name or a Python object, not {reprlib.repr(target)}.")
        self._source: str | None = untrusted_source()
        self._setting: str | None = None
        if isinstance(target, Part):
            self._source = self._source or target._source
            target, options = target._target, target.options | options
        self.options: dict[str, Any] = options
        if isinstance(target, str):
            target = absolute_reference(target)
        self._target: Any = target
        self.name: str = target if isinstance(target, str) else reference_to(target) or marker_for(target)

    @classmethod
    def of(cls, value: Any, setting: str | None = None) -> "Part":
        """A part from any of the ways to write one. `setting` is what errors call it."""
        if isinstance(value, Mapping):
            options = {str(key): item for key, item in value.items()}
            if "name" not in options:
                raise UsageError("Expected a 'name' beside the options, as in {name: module:Name, option: value}.")
            part = cls(options.pop("name"), **options)
        else:
            part = cls(value)
        part._setting = setting
        return part

    def resolve(self, builtins: Mapping[str, Any] = MappingProxyType({}), kind: str = "part") -> Any:
        """The object that this names: one of `builtins`, in any letter case, or the user's own.

        A built-in one may be listed as "module:Name", and is then imported only when it is named.
        """
        setting = self._setting or kind
        for path, value in [(setting, self._target), *leaves(self.options, setting)]:
            if is_marker(value):
                raise pass_again(path, value)
        if not isinstance(self._target, str):
            return self._target
        for name, builtin in builtins.items():
            if name.lower() == self.name.lower():
                return pkgutil.resolve_name(builtin) if isinstance(builtin, str) and ":" in builtin else builtin
        if ":" not in self.name:
            raise UsageError(f"{unknown(kind, self.name, builtins)} Name your own as module:Name or file.py:Name.")
        with untrusted(self._source):
            return import_object(self.name)

    def build(self, builtins: Mapping[str, Any] = MappingProxyType({}), kind: str = "part", base: type = object) -> Any:
        """What `resolve` gives, or for a class its instance, made from the options. It must be a `base`."""
        found = self.resolve(builtins, kind)
        if isinstance(found, type) and issubclass(found, base):
            try:
                return found(**self.options)
            except TypeError as error:
                raise UsageError(f"The {kind} {self.name} cannot be made with {self.options}: {error}") from error
        if not isinstance(found, base):
            raise UsageError(f"The {kind} {self.name} must be a subclass of rollick.{base.__name__}.")
        return found

    def to_data(self) -> Any:
        return {"name": self.name, **to_data(self.options)} if self.options else self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Part) and self.to_data() == other.to_data()

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        options = "".join(f", {key}={value!r}" for key, value in self.options.items())
        return f"Part({self.name!r}{options})"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(
            lambda value, info: cls.of(value, info.field_name),
            serialization=core_schema.plain_serializer_function_ser_schema(to_data),
        )
