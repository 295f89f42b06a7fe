"""Finding and starting the `corral` command."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from corral.errors import CorralError


def find_command() -> str:
    """The one that was installed with this package, or else the one on the PATH."""
    # pip's prefix is three directories above site-packages, or with --target is that directory itself.
    for prefix in list(Path(__file__).resolve().parents)[1:5]:
        if (prefix / "libexec/corral/libcorral.so").exists() and (prefix / "bin/corral").exists():
            return str(prefix / "bin/corral")
    if found := shutil.which("corral"):
        return found
    raise CorralError("the corral command is neither beside this package nor on the PATH: install corral again")


def ask_command(*arguments: str, given: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
    return subprocess.run([find_command(), *arguments], input=given, capture_output=True, check=False)


def become_command(arguments: Sequence[str]) -> NoReturn:
    """Replaces this process."""
    command = find_command()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    # Python ignores these, and a program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(command, [command, *arguments])
    except OSError as error:
        raise CorralError(f"{command} cannot be started: {error.strerror}") from None
