"""Naming the parts of a run, for the report's timeline and the trace."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Optional

from corral import library


@dataclass(eq=False)
class _Block:
    latest_name: Optional[str] = None


# The program, then each open `phase` block. Those of several threads or tasks may end in any order.
_blocks = [_Block()]


def _record(name: str) -> bool:
    if not isinstance(name, str):
        raise TypeError(f"a phase's name is a str, not {type(name).__name__}")
    return library.is_active() and library.call("corral_mark", name.replace("\0", " ").encode(errors="replace"))


def mark(name: str) -> bool:
    """Starts a phase. Without corral, or before the first CUDA call, it does nothing and returns False."""
    recorded = _record(name)
    _blocks[-1].latest_name = name
    return recorded


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Marks a block, or as a decorator a function. The phase around it then resumes, or else "after NAME" begins."""
    _record(name)
    block = _Block(name)
    _blocks.append(block)
    try:
        yield
    finally:
        _blocks.remove(block)
        _record(_blocks[-1].latest_name or f"after {name}")
