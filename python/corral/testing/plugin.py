"""The plugin's flags. Every pytest in the environment loads this, even one that is too old for the rest."""

# pytest.hookimpl has types only from pluggy 1.3 on.
# mypy: allow-untyped-decorators

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from corral.library import is_active
from corral.testing import restart

_IS_SUPPORTED = hasattr(pytest, "version_tuple")  # From pytest 7 on.
pytest_plugins = ["corral.testing.judging"] if _IS_SUPPORTED else []


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("corral", "GPU memory and strays")
    group.addoption("--corral", action="store_true", help="run the tests under corral, and check their GPU markers")
    group.addoption("--corral-report", metavar="PATH",
                    help="the same, and keep the report there; end a directory's name with a slash")


def _is_asked_for(options: Any) -> bool:
    """With the flag in `addopts`, listing the tests must not end in a warning that no CUDA call was seen."""
    listings = "help", "version", "collectonly", "markers", "showfixtures", "show_fixtures_per_test", "setupplan"
    return bool(options.corral or options.corral_report) and not any(getattr(options, name, None) for name in listings)


# Ahead of the capture of output, which the new process would inherit, and of conftest.py, which may start CUDA.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    options = early_config.known_args_namespace
    if _is_asked_for(options) and not _IS_SUPPORTED:
        raise pytest.UsageError(f"--corral needs pytest 7 or later, and this is {pytest.__version__}")
    if _is_asked_for(options) and not is_active():
        restart.restart_under_corral(early_config.invocation_params.args, options.corral_report)
    yield


def pytest_sessionstart(session: pytest.Session) -> None:
    options = session.config.option
    restarted = os.environ.pop(restart.RESTARTED, None)
    if not _is_asked_for(options):
        return
    if not is_active():
        raise pytest.UsageError("--corral came too late to start pytest again. Run: corral run -- python -m pytest")
    if options.corral_report and not restarted and not hasattr(session.config, "workerinput"):
        raise pytest.UsageError("--corral-report cannot move the report of a process that is under corral already. "
                                "Give --report to corral run")
