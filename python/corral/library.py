"""The functions of corral.h, in the library that this process was started with."""

import ctypes
import functools
import sys
from pathlib import Path
from typing import Any, Optional

from corral.errors import CorralError, NotActiveError

_loaded = ctypes.CDLL(None)


@functools.cache
def is_active() -> bool:
    """Whether this process was started under corral."""
    return hasattr(_loaded, "corral_write_report")


def require_active() -> None:
    if not is_active():
        script = Path(sys.argv[0]).name if sys.argv and sys.argv[0].endswith(".py") else "PROGRAM.py"
        raise NotActiveError("corral is not active in this process, and cannot be loaded once it has begun. "
                             f"Start it with: corral run -- python {script}")


def call(name: str, *arguments: Any) -> bool:
    """Returns whether the function succeeded."""
    require_active()
    function = getattr(_loaded, name, None)
    if function is None:
        raise CorralError(f"the preloaded libcorral.so is older than this package, and has no {name}. "
                          "Start the program with: python -m corral run -- ...")
    return bool(function(*arguments) == 0)


def read(name: str, *arguments: Any) -> Optional[bytes]:
    """For a function whose last parameter receives a text. None if it failed."""
    text = ctypes.c_void_p()
    if not call(name, *arguments, ctypes.byref(text)):
        return None
    try:
        return ctypes.string_at(text)
    finally:
        _loaded.free(text)
