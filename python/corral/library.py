"""The functions of corral.h, in the library that this process was started with."""

import ctypes
import functools
import os
import shlex
import sys
from typing import Any, Optional

from corral.errors import CorralError, NotActiveError

_loaded = ctypes.CDLL(None)


@functools.cache
def is_active() -> bool:
    """Whether this process was started under corral."""
    return hasattr(_loaded, "corral_write_report")


def _program() -> str:
    """As it follows `python` on a command line."""
    if module := getattr(sys.modules["__main__"], "__spec__", None):
        return f"-m {module.name.removesuffix('.__main__')}"
    return shlex.quote(sys.argv[0]) if sys.argv and os.path.isfile(sys.argv[0]) else "PROGRAM.py"


def call(name: str, *arguments: Any) -> bool:
    """Returns whether the function succeeded."""
    if not is_active():
        raise NotActiveError("corral is not active in this process, and cannot be loaded once it has begun. "
                             f"Start it with: corral run -- python {_program()}")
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
