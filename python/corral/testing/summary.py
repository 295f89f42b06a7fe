"""The plugin's part of pytest's summary. Its facts travel in the tests' reports, from xdist's workers too."""

from typing import Any

import pytest

from corral.library import is_active
from corral.sizes import format_size

PEAK = "corral_peak_bytes"
UNCHECKED = "corral_unchecked"
MOST_TESTS = 5


class Summary:
    def __init__(self) -> None:
        self._peaks: dict[str, int] = {}
        self._unchecked: set[str] = set()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if peak := getattr(report, PEAK, 0):
            self._peaks[report.nodeid] = peak
        if getattr(report, UNCHECKED, False):
            self._unchecked.add(report.nodeid)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._peaks:
            terminalreporter.section("most GPU memory")
        for test, peak in sorted(self._peaks.items(), key=lambda item: -item[1])[:MOST_TESTS]:
            terminalreporter.line(f"{format_size(peak):>9}  {test}")
        if count := len(self._unchecked):
            why = "Another plugin ran them, or they were marked after they began." if is_active() else \
                "Run pytest with --corral."
            terminalreporter.line(f"corral: the GPU markers of {count} test{'' if count == 1 else 's'} were not "
                                  f"checked. {why}", yellow=True)
