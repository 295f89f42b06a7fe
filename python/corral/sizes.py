"""Sizes as people read and write them, spelt as in corral's settings."""

import re
from typing import Union

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])i?b?|b|bytes?)?\s*", re.IGNORECASE | re.ASCII)


def parse_size(size: Union[int, float, str]) -> int:
    """Every unit is a power of 1024. Raises ValueError."""
    found = _SIZE.fullmatch(f"{size:f}" if isinstance(size, float) else str(size))
    if found is None or not found[2] and float(found[1]) % 1:  # A part of a byte is a forgotten unit.
        raise ValueError(f"{size!r} is not a size. Write bytes, or a size such as '512 MiB' or '1.5G'")
    return int(float(found[1]) * 1024 ** " kmgt".index((found[2] or " ").lower()))


def format_size(size: int) -> str:
    value, unit = float(size), "B"
    for larger in "KiB", "MiB", "GiB", "TiB":
        if abs(value) < 1023.5:
            break
        value, unit = value / 1024, larger
    return f"{value:.{1 if abs(value) < 100 else 0}f}".removesuffix(".0") + " " + unit
