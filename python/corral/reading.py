"""Reading a report's JSON into the classes of `corral.report`, by their annotations."""

import dataclasses
import functools
import json
import os
import typing
from pathlib import Path
from typing import Any, Union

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
    report: Report = _convert({**raw, "raw": raw}, Report)
    return report


@functools.cache
def _fields_of(kind: Any) -> list[tuple[str, str, Any]]:
    """Each one's name, key and type."""
    types = typing.get_type_hints(kind)
    return [(each.name, each.metadata.get("key", each.name), types[each.name]) for each in dataclasses.fields(kind)]


def _convert(value: Any, kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Union:
        return _convert(value, arguments[0])
    if origin is list:
        return [_convert(item, arguments[0]) for item in value]
    if not isinstance(kind, type) or not dataclasses.is_dataclass(kind):
        return value
    return kind(**{name: _convert(value[key], member) for name, key, member in _fields_of(kind)
                   if value.get(key) is not None})
