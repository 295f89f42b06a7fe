"""Starting pytest again under corral, which can only be loaded as a process begins."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn, Optional

import pytest

from corral.command import become_command
from corral.errors import CorralError

RESTARTED = "PYTEST_RESTARTED_UNDER_CORRAL"


def _is_the_program(arguments: Sequence[str]) -> bool:
    """False inside a script or a notebook that calls pytest.main: starting that again would repeat all that it did."""
    main = Path(sys.argv[0])
    is_pytest = main.name in ("pytest", "py.test", "pytest-3", "py.test-3") or main.match("pytest/__main__.py")
    return is_pytest and list(arguments) == sys.argv[1:]


def _interpreter_arguments() -> list[str]:
    """With the interpreter's own options, which sys.argv lacks."""
    if sys.version_info >= (3, 10):
        return sys.orig_argv[1:]
    return [os.fsdecode(word) for word in Path("/proc/self/cmdline").read_bytes().split(b"\0")[1:-1]]


def restart_under_corral(arguments: Sequence[str], report: Optional[str]) -> NoReturn:
    if RESTARTED in os.environ:
        raise pytest.UsageError(f"--corral: {sys.executable} did not load libcorral.so. Next: corral doctor")
    if not _is_the_program(arguments):
        raise pytest.UsageError("--corral cannot start pytest again from inside another program. "
                                "Start that program with: corral run -- python ...")
    if report and report.partition("::")[0].endswith(".py"):
        raise pytest.UsageError(f"--corral-report needs a path for the report, and would write it over {report}")
    os.environ[RESTARTED] = "1"
    # `corral run` tells what was found even where no report is kept.
    report = report or os.environ.get("CORRAL_REPORT") or "off"
    try:
        become_command(["run", "--quiet", f"--report={report}", "--", sys.executable, *_interpreter_arguments()])
    except CorralError as error:
        raise pytest.UsageError(f"--corral: {error}") from None
