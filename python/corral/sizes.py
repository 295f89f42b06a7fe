"""Sizes as people read and write them. The library knows how; in a process without it, the command is asked."""

import ctypes
import functools
from typing import Optional, Union

from corral import library
from corral.command import ask_command


def parse_size(size: Union[int, float, str]) -> int:
    """Raises ValueError."""
    if (parsed := _parsed(str(size))) is None:
        raise ValueError(f"{size!r} is not a size. Write bytes, or a size such as '512 MiB' or '1.5G'")
    return parsed


@functools.cache
def _parsed(text: str) -> Optional[int]:
    if library.is_active():
        size = ctypes.c_uint64()
        return size.value if library.call("corral_parse_size", text.encode(), ctypes.byref(size)) else None
    answer = ask_command("parse-size", "--", text)
    return int(answer.stdout) if answer.returncode == 0 else None


def format_size(size: float) -> str:
    if library.is_active():
        return (library.read("corral_format_size", ctypes.c_int64(int(size))) or b"").decode()
    return ask_command("format-size", "--", str(int(size))).stdout.decode()
