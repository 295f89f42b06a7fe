"""Reading a report's JSON into the classes of `corral.report`, by their annotations."""

import dataclasses
import functools
import json
import os
import typing
from pathlib import Path
from typing import Any, Callable, Union

from corral.command import ask_command
from corral.errors import BadReportError
from corral.report import Report

_LARGEST = 256 << 20  # Far above what the command accepts, which then says so.


def load_report(path: Union[str, "os.PathLike[str]"]) -> Report:
    """Reads a saved report, of this release or an earlier one. Raises OSError, or BadReportError."""
    if Path(path).is_dir():
        raise BadReportError(f"{os.fspath(path)} is a directory: load each corral-*.json in it")
    with open(path, "rb") as file:
        saved = file.read(_LARGEST)
    checked = ask_command("read", given=saved)
    if checked.returncode != 0:
        raise BadReportError(f"{os.fspath(path)} {checked.stderr.decode().strip().split(': ', 2)[-1]}")
    return dataclasses.replace(parse_report(checked.stdout), raw=json.loads(saved))


def parse_report(text: bytes) -> Report:
    """`text` is as this release writes it."""
    raw = json.loads(text)
    report: Report = _converter(Report)({**raw, "raw": raw})
    return report


@functools.cache
def _converter(kind: Any) -> Callable[[Any], Any]:
    """From what JSON gives. A report has thousands of values, so each type is looked into only once."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Union:
        return _converter(arguments[0])
    if origin is list:
        convert_item = _converter(arguments[0])
        return lambda items: list(map(convert_item, items))
    if not isinstance(kind, type) or not dataclasses.is_dataclass(kind):
        return lambda value: value
    types = typing.get_type_hints(kind)
    fields = [(each.name, each.metadata.get("key", each.name), _converter(types[each.name]))
              for each in dataclasses.fields(kind)]
    return lambda value: kind(**{name: convert(value[key]) for name, key, convert in fields
                                 if value.get(key) is not None})
