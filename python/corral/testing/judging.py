"""pytest's hooks around each test: measuring it, and failing it for its markers."""

# pytest.hookimpl has types only from pluggy 1.3 on.
# mypy: allow-untyped-decorators

import warnings
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Optional

import pytest
from _pytest._code.code import ExceptionRepr, ReprFileLocation
from _pytest.runner import runtestprotocol

import corral
from corral.testing import markers, summary
from corral.testing.trial import Trial

_HAS_PHASE = pytest.StashKey[bool]()
_SPAN = pytest.StashKey[corral.Span]()
_TRIAL = pytest.StashKey[Trial]()
_ON_TRIAL = pytest.StashKey[pytest.Item]()  # In the session: the latest test that this plugin ran itself.


def pytest_configure(config: pytest.Config) -> None:
    for marker in markers.MARKERS:
        config.addinivalue_line("markers", f"{markers.usage_of(marker)}: under --corral, {marker.__doc__}")
    config.pluginmanager.register(summary.Summary(), "corral-summary")


def pytest_report_header() -> Optional[str]:
    return "corral: active" if corral.is_active() else None


def pytest_runtest_setup(item: pytest.Item) -> None:
    item.stash[_HAS_PHASE] = corral.mark(item.nodeid)
    try:
        markers.demands_of(item)
    except ValueError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    if not corral.is_active():
        yield
        return
    if not item.stash.get(_HAS_PHASE, False):  # A fixture may have made the first CUDA call since.
        corral.mark(item.nodeid)
    if item.session.stash.get(_ON_TRIAL, None) is item:
        item.stash[_TRIAL] = Trial(markers.demands_of(item))
    with _measuring_the_test_method(item), _measuring(item):
        yield


@contextmanager
def _measuring(item: pytest.Item) -> Iterator[None]:
    with corral.Span() as item.stash[_SPAN]:
        yield


@contextmanager
def _measuring_the_test_method(item: pytest.Item) -> Iterator[None]:
    """pytest runs unittest's setUp and tearDown as part of the test. A span around the method alone takes over."""
    case: Any = getattr(item, "instance", None)
    if not hasattr(case, "_callTestMethod"):
        yield
        return
    case._callTestMethod = _measuring(item)(case._callTestMethod)
    try:
        yield
    finally:
        del case._callTestMethod


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: "pytest.CallInfo[None]") -> Generator[None, Any, None]:
    report = (yield).get_result()
    if call.when == "teardown" and _SPAN in item.stash:
        setattr(report, summary.PEAK, item.stash[_SPAN].peak_bytes)
        if _TRIAL not in item.stash:
            del item.stash[_SPAN]
    if call.when == "call" and report.passed and _TRIAL not in item.stash and markers.is_marked(item):
        setattr(report, summary.UNCHECKED, True)


def pytest_fixture_post_finalizer(fixturedef: Any, request: pytest.FixtureRequest) -> None:
    """A wider fixture ends with its last test. What that test left in it is a leak as for any other, so it is kept."""
    item = request.session.stash.get(_ON_TRIAL, None)
    if item is not None and _TRIAL in item.stash and request.node is not item:
        item.stash[_TRIAL].wider_fixtures.append(fixturedef.cached_result)


# A leak is known only after the teardown, when pytest has told of a pass already. So the reports are held back.
@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: Optional[pytest.Item]) -> Optional[bool]:
    if not corral.is_active() or not markers.is_marked(item):
        return None
    item.session.stash[_ON_TRIAL] = item
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = runtestprotocol(item, log=False, nextitem=nextitem)
    if trial := item.stash.get(_TRIAL, None):
        _judge(item, trial, item.stash[_SPAN], next(report for report in reports if report.when == "call"))
        del item.stash[_TRIAL], item.stash[_SPAN]
    for report in reports:
        if report.when == "teardown" and (item.session.shouldfail or item.session.shouldstop):
            report = _tear_down_the_rest(item) or report
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def _tear_down_the_rest(item: pytest.Item) -> Optional[pytest.TestReport]:
    """As pytest would have under -x, had it known of the failure. At the session's end, an error would crash it."""
    call = pytest.CallInfo.from_call(partial(item.session._setupstate.teardown_exact, None), "teardown")
    return pytest.TestReport.from_item_and_call(item, call) if call.excinfo else None


def _judge(item: pytest.Item, trial: Trial, span: corral.Span, report: pytest.TestReport) -> None:
    passed_strict_xfail = isinstance(report.longrepr, str) and report.longrepr.startswith("[XPASS(strict)]")
    # A test that raised is not judged: its traceback holds on to its variables.
    if not report.passed and not passed_strict_xfail:
        return
    try:
        faults = trial.faults(span)
        for doubt in trial.doubts(span):
            warnings.warn_explicit(doubt, pytest.PytestWarning, *_start_of(item))
    except Exception as error:  # From a framework whose GPU has failed, or a warning that is set to be an error.
        faults = [f"the test could not be checked: {error}"]
    if not faults:
        return
    if passed_strict_xfail:
        setattr(report, "wasxfail", str(report.longrepr).removeprefix("[XPASS(strict)]").strip())
    report.outcome = "skipped" if hasattr(report, "wasxfail") else "failed"
    failure = pytest.CallInfo.from_call(partial(pytest.fail, "\n\n".join(faults), pytrace=False), "call").excinfo
    assert failure is not None
    report.longrepr = item.repr_failure(failure)
    if isinstance(report.longrepr, ExceptionRepr):
        report.longrepr.reprcrash = ReprFileLocation(*_start_of(item), f"Failed: {failure.value}")


def _start_of(item: pytest.Item) -> tuple[str, int]:
    return str(item.path), (item.location[1] or 0) + 1
