"""Asking corral about the running process, and reading saved reports.

corral watches a process only if it was started under it: `corral run -- python train.py`. Importing this package
loads nothing.

PYTEST_DONT_REWRITE: or else pytest warns any program that imports this package before it calls pytest.main.
"""

from corral.errors import BadReportError, CorralError, NotActiveError
from corral.library import is_active
from corral.phases import mark, phase
from corral.process import findings, ledger, release_idle, reset_peaks, snapshot, stat, stats, write_report
from corral.reading import load_report
from corral.report import Device, Finding, Frame, Ledger, LedgerEntry, Phase, Process, Report, Site, Stack, Trend
from corral.span import Allocations, Span

__all__ = [
    "Allocations", "BadReportError", "CorralError", "Device", "Finding", "Frame", "Ledger", "LedgerEntry",
    "NotActiveError", "Phase", "Process", "Report", "Site", "Span", "Stack", "Trend", "findings", "is_active", "ledger",
    "load_report", "mark", "phase", "release_idle", "reset_peaks", "snapshot", "stat", "stats", "write_report",
]
