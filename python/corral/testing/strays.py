"""Telling the strays of one test from those of the tests before it."""

from collections import Counter
from typing import Optional

from corral import library
from corral.reading import parse_report
from corral.report import Finding, Frame, Report

KINDS = {"unset-device", "late-set-device", "idle-context", "unexpected-device", "foreign-context", "stale-device",
         "late-visible-devices", "fork-after-init"}


def read_findings() -> Optional[Report]:
    """As they would be judged at exit. None before the first CUDA call."""
    text = library.read("corral_read_findings")
    return None if text is None else parse_report(text)


def _place_of(finding: Finding) -> tuple[int, tuple[Frame, ...]]:
    """A stray's kind and severity may change as more becomes known, but not where it was."""
    return finding.device, (*finding.stack, *finding.python_stack)


def strays_between(before: Optional[Report], after: Report) -> list[Finding]:
    """Errors and warnings that began in between, or that more threads have joined."""
    def threads_by_place(report: Report) -> Counter[tuple[int, tuple[Frame, ...]]]:
        threads: Counter[tuple[int, tuple[Frame, ...]]] = Counter()
        for finding in report.findings:
            threads[_place_of(finding)] += finding.count
        return threads

    earlier, later = threads_by_place(before) if before else Counter(), threads_by_place(after)
    start = before.process.elapsed if before else 0.0

    def is_new(finding: Finding) -> bool:
        place = _place_of(finding)
        if place in earlier:
            return later[place] > earlier[place]
        # These two do not have the time of the call that went wrong.
        return finding.time >= start or finding.kind in ("late-visible-devices", "foreign-context")

    return [finding for finding in after.findings
            if finding.kind in KINDS and finding.severity != "note" and not finding.suppressed and is_new(finding)]
