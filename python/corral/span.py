"""Measuring the memory that one stretch of a program allocates."""

import ctypes
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Optional

from corral import library
from corral.errors import CorralError
from corral.reading import parse_report
from corral.report import Stack
from corral.sizes import format_size

_NOUNS = {"tensor": "tensor", "block": "block", "cudaMalloc": "cudaMalloc block",
          "stream-ordered": "cudaMallocAsync block", "managed": "managed block", "pinned": "pinned buffer",
          "array": "array"}


@dataclass(frozen=True)
class Allocations:
    """Those of one kind that were made with one stack."""

    device: int
    kind: str
    library: str
    count: int
    bytes: int
    stack: Stack = field(repr=False)

    @property
    def amount(self) -> str:
        """Such as "8 MiB in 2 tensors"."""
        noun = _NOUNS.get(self.kind, f"{self.kind} allocation")
        return f"{format_size(self.bytes)} in {self.count} {noun}{'' if self.count == 1 else 's'}"

    def __str__(self) -> str:
        return self.amount + (f", from {self.stack.place}" if self.stack.place else "")


def total_of(allocations: Iterable[Allocations]) -> int:
    return sum(each.bytes for each in allocations)


class Span:
    """Follows what any thread allocates inside a `with` block. It can be asked inside the block, or after it.

    Memory from before the block does not count. Nor do contexts, code, frameworks' caches, and what NVIDIA's libraries
    allocate for themselves. Allocations are a little slower for as long as the object is kept.
    """

    def __init__(self) -> None:
        self._id: Optional[int] = None

    def __enter__(self) -> "Span":
        if self._id is not None:
            raise CorralError("a Span can be entered only once")
        number = ctypes.c_int()
        if not library.call("corral_span_begin", ctypes.byref(number)):
            raise CorralError("the span could not be begun: the host is out of memory")
        self._id = number.value
        weakref.finalize(self, library.call, "corral_span_forget", self._id).atexit = False
        return self

    def __exit__(self, *exception: object) -> None:
        library.call("corral_span_end", self._id)

    @property
    def peak_bytes(self) -> int:
        """The most that its allocations held at once on one GPU."""
        return self._figure("corral_span_peak")

    def at_peak(self) -> list[Allocations]:
        """What each GPU held at its own peak, largest first."""
        return [each for each in self._read(at_peak=True) if each.kind not in ("framework-cache", "pinned")]

    def alive(self) -> list[Allocations]:
        """What has not been freed yet, pinned memory too, largest first."""
        return [each for each in self._read(at_peak=False) if each.kind != "framework-cache"]

    def unseen(self) -> list[Allocations]:
        """The growth of pools whose inside corral does not see, such as TensorFlow's. It is in no other figure."""
        return [each for each in self._read(at_peak=False) if each.kind == "framework-cache"]

    def _unknown(self) -> CorralError:
        return CorralError("this Span was not entered in this process: use it in a with statement")

    def _figure(self, function: str) -> int:
        size = ctypes.c_uint64()
        if not library.call(function, self._id or 0, ctypes.byref(size)):
            raise self._unknown()
        return size.value

    def _read(self, at_peak: bool) -> list[Allocations]:
        if not at_peak and self._figure("corral_span_held") == 0:  # As after most tests. Frames take time to read.
            return []
        text = library.read("corral_span_read", self._id or 0)
        if text is None:
            raise self._unknown()
        report = parse_report(text)
        found = [Allocations(device.ordinal, site.kind, site.library, site.count_at_peak if at_peak else site.count,
                             site.bytes_at_peak if at_peak else site.bytes, report.stack_of(site))
                 for device in report.devices for site in device.sites]
        return sorted((each for each in found if each.count > 0), key=lambda each: -each.bytes)
