"""What corral knows of the running process. Without corral, whatever asks for an answer raises NotActiveError."""

import ctypes
import os
from pathlib import Path
from typing import Optional, Union

from corral import library
from corral.errors import CorralError
from corral.reading import parse_report
from corral.report import Device, Finding, Ledger, Report


def _report_text(function: str = "corral_read_report") -> bytes:
    text = library.read(function)
    if text is None:
        raise CorralError("there is no report yet: this process has made no CUDA call")
    return text


def _totals(device: Optional[int]) -> Device:
    return parse_report(_report_text("corral_read_totals")).device(device)


def snapshot() -> Report:
    """The report as it stands. Nothing is written."""
    return parse_report(_report_text())


def findings() -> list[Finding]:
    """Those so far, most severe first. They are judged again at exit."""
    text = library.read("corral_read_report")
    return [] if text is None else parse_report(text).findings


def ledger(device: Optional[int] = None) -> Ledger:
    """Who owns each byte that nvidia-smi shows for this process. `device` may be left out where one GPU is used."""
    return _totals(device).ledger


def stats(device: Optional[int] = None) -> dict[str, int]:
    """The statistics of cudaMalloc, under the names of torch.cuda.memory_stats()."""
    return _totals(device).stats


def stat(name: str, device: int = 0) -> int:
    """One of `stats`, at a small part of their cost."""
    value = ctypes.c_uint64()
    if 0 <= device < 2**31 and library.call("corral_stat", device, name.encode(), ctypes.byref(value)):
        return value.value
    known = stats(device)
    if name not in known:
        raise CorralError(f"there is no statistic {name!r}. They have names such as 'requested_bytes.all.peak'")
    return known[name]


def reset_peaks() -> bool:
    """Sets every peak, the ledger's too, to its current value. Returns whether there was anything to reset."""
    return library.is_active() and library.call("corral_reset_peaks")


def release_idle() -> bool:
    """Gives corral's idle chunks back to the driver. Returns False without corral, or before the first CUDA call."""
    return library.is_active() and library.call("corral_release_idle")


def write_report(path: Union[str, "os.PathLike[str]", None] = None) -> None:
    """Writes the report now: to `path`, or else where CORRAL_REPORT says."""
    if path is not None:
        Path(path).write_bytes(_report_text())
    elif not library.call("corral_write_report"):
        report = snapshot()
        where = report.config.get("CORRAL_REPORT")
        raise CorralError(f"the report cannot be written to CORRAL_REPORT={where}: give write_report a path"
                          if report.devices else "there is no report yet: this process has made no CUDA context")
