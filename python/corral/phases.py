"""Naming the parts of a run, for the report's timeline and the trace."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Optional

from corral import library

_current: Optional[str] = None  # A phase is the whole process's, and not one thread's.


def mark(name: str) -> bool:
    """Starts a phase. Without corral, or before the first CUDA call, it does nothing and returns False."""
    global _current
    if not isinstance(name, str):
        raise TypeError(f"a phase's name is a str, not {type(name).__name__}")
    _current = name
    return library.is_active() and library.call("corral_mark", name.replace("\0", " ").encode(errors="replace"))


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Marks a block, or as a decorator a function. The phase around it then resumes, or else "after NAME" begins."""
    global _current
    outer = _current
    mark(name)
    try:
        yield
    finally:
        mark(f"after {name}" if outer is None else outer)
        _current = outer
