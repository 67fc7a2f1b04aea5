"""Settings: declared once as typed fields, read from files and the command line, and saved as plain data."""

from rollick.settings.base import Field, Settings, reference_table
from rollick.settings.data import supplied_in_python, to_data
from rollick.settings.files import dump_yaml, read_config
from rollick.settings.imports import import_module, import_object, is_trusted_context, untrusted
from rollick.settings.messages import unknown_setting
from rollick.settings.overrides import merge, parse_overrides
from rollick.settings.parts import Part
from rollick.settings.quantities import Count, Duration, parse_count, parse_duration
from rollick.settings.schedules import (
    NonNegativeScheduled,
    Schedule,
    Scheduled,
    UnitScheduled,
    exponential,
    linear,
    piecewise,
)

__all__ = [
    "Count",
    "Duration",
    "Field",
    "NonNegativeScheduled",
    "Part",
    "Schedule",
    "Scheduled",
    "Settings",
    "UnitScheduled",
    "dump_yaml",
    "exponential",
    "import_module",
    "import_object",
    "is_trusted_context",
    "linear",
    "merge",
    "parse_count",
    "parse_duration",
    "parse_overrides",
    "piecewise",
    "read_config",
    "reference_table",
    "supplied_in_python",
    "to_data",
    "unknown_setting",
    "untrusted",
]
