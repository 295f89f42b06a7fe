"""Reading a report's JSON into the classes of `corral.report`, by their annotations."""

import dataclasses
import functools
import json
import math
import os
import re
import typing
from pathlib import Path
from typing import Any, Literal, Union

from corral.errors import BadReportError
from corral.report import Report

SCHEMA_VERSION = 1
_LARGEST = 256 << 20  # Far above any report, however it has been indented or encoded since.
_TRUNCATED = "is truncated: it ends in the middle of its JSON"
_PART_OF_A_VALUE = re.compile(r"[\w.+\\-]*\s*")
_EXPECTED = {int: "a whole number", float: "a number", bool: "true or false", str: "a string", list: "an array",
             dict: "an object"}


def load_report(path: Union[str, "os.PathLike[str]"]) -> Report:
    """Reads a saved report, of this release or an earlier one. Raises OSError, or BadReportError."""
    if Path(path).is_dir():
        raise BadReportError(f"{os.fspath(path)} is a directory: load each corral-*.json in it")
    with open(path, "rb") as file:
        text = file.read(_LARGEST + 1)
    return parse_report(text, os.fspath(path))


def parse_report(text: bytes, name: str = "the report") -> Report:
    try:
        raw = _parse_json(text)
        if not isinstance(raw, dict) or "schema_version" not in raw or not raw.keys() & {"process", "corral_version"}:
            raise BadReportError("is JSON, but not a corral report")
        version = _convert(raw["schema_version"], int, ".schema_version")
        if version > SCHEMA_VERSION:
            raise BadReportError(f"has schema version {version}, and this corral reads only version {SCHEMA_VERSION}: "
                                 "use a newer corral")
        report: Report = _convert({**raw, "raw": raw}, Report, "")
        return report
    except BadReportError as error:
        raise BadReportError(f"{name} {error}") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise BadReportError(f"holds {text[:20]}, which is not a finite number")
    return number


def _whole(text: str) -> int:
    if len(text) > 100:
        raise BadReportError("holds a number that is too large")
    return int(text)


def _parse_json(text: bytes) -> Any:
    if not text.strip():
        raise BadReportError("is empty")
    if len(text) > _LARGEST:
        raise BadReportError("is too large to be a corral report")
    try:
        return json.loads(text, parse_int=_whole, parse_float=_finite, parse_constant=_finite)
    except json.JSONDecodeError as error:
        if not error.doc.lstrip().startswith(("{", "[")):
            raise BadReportError("is not JSON, so not a corral report") from None
        if error.msg.startswith("Unterminated") or _PART_OF_A_VALUE.fullmatch(error.doc, error.pos) and \
                error.msg != "Extra data":
            raise BadReportError(_TRUNCATED) from None
        raise BadReportError(f"is not valid JSON at line {error.lineno}") from None
    except UnicodeDecodeError as error:
        is_cut = error.reason in ("unexpected end of data", "truncated data")
        raise BadReportError(_TRUNCATED if is_cut else "is not Unicode text, so not a corral report") from None
    except RecursionError:
        raise BadReportError("nests too deeply") from None


def _damaged(path: str, problem: str) -> BadReportError:
    return BadReportError(f"is damaged: {path[1:]} {problem}")


@functools.cache
def _fields_of(kind: Any) -> list[tuple[str, str, Any, bool]]:
    """Each one's name, key and type, and whether it is required."""
    types = typing.get_type_hints(kind)
    return [(each.name, each.metadata.get("key", each.name), types[each.name],
             each.default is dataclasses.MISSING and each.default_factory is dataclasses.MISSING)
            for each in dataclasses.fields(kind)]


def _convert_object(members: dict[str, Any], kind: Any, path: str) -> Any:
    values = {}
    for name, key, member_kind, required in _fields_of(kind):
        if members.get(key) is not None:
            values[name] = _convert(members[key], member_kind, f"{path}.{key}")
        elif required:
            raise _damaged(f"{path}.{key}", "is missing")
    return kind(**values)


def _convert(value: Any, kind: Any, path: str) -> Any:
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin is Union:
        return _convert(value, arguments[0], path)
    if origin is Literal:
        if value not in arguments:
            raise _damaged(path, f"is none of {', '.join(arguments)}")
        return value
    # Tools that hold every number as a double write 4.0 for 4, or 4 for 4.0.
    if kind is int and type(value) is float and value.is_integer() or kind is float and type(value) is int:
        if abs(value) >= 2**64:
            raise _damaged(path, "is not in range")
        return kind(value)
    expected = origin if origin in _EXPECTED else dict
    if type(value) is not expected:
        raise _damaged(path, f"is not {_EXPECTED[expected]}")
    if origin is list:
        return [_convert(item, arguments[0], f"{path}[{index}]") for index, item in enumerate(value)]
    return value if origin in _EXPECTED else _convert_object(value, kind, path)
