"""A report as plain data. docs/report.md explains each field, under the name that it has here.

Sizes are bytes, and times are seconds.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Optional, Union

from corral.errors import CorralError
from corral.sizes import format_size

LEDGER_KINDS = ("tensor", "cudaMalloc", "stream-ordered", "cuMemCreate", "array", "managed", "framework-cache",
                "stream-ordered-cache", "context", "code", "local-memory", "stream", "graph", "page-slack",
                "pool-idle", "pool-waste", "guard", "block", "block-cache", "imported", "graph-pool", "kept-alive")


@dataclass(frozen=True)
class Frame:
    function: str = ""
    file: str = ""
    line: int = 0
    module: str = ""
    offset: int = 0
    build_id: str = ""
    is_own: bool = field(default=False, metadata={"key": "own"})
    """Whether it lies in the program's source, and not in an installed library's."""
    scope: str = ""

    def __str__(self) -> str:
        where = f"{self.file}:{self.line}" if self.file else f"{os.path.basename(self.module)}+{self.offset:#x}"
        return f"{self.function} {where}".strip() if self.file or self.module else self.function


def best_frame(python: Sequence[Frame], native: Sequence[Frame]) -> Optional[Frame]:
    """The innermost in the program's own source, or else the innermost."""
    frames = [*python, *native]
    return next((frame for frame in frames if frame.is_own), frames[0] if frames else None)


@dataclass(frozen=True)
class Stack:
    """Innermost first."""

    id: int = 0
    frames: list[Frame] = field(default_factory=list)
    python_frames: list[Frame] = field(default_factory=list)

    @property
    def place(self) -> Optional[Frame]:
        """The line to look at."""
        return best_frame(self.python_frames, self.frames)


@dataclass(frozen=True)
class Trend:
    resource: str = ""
    rounds: int = 0
    bytes_per_round: int = 0
    count_per_second: Optional[float] = None
    bytes_per_second: Optional[float] = None
    seconds_left: Optional[float] = None


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Literal["note", "warning", "error"]
    message: str = ""
    advice: str = ""
    device: int = 0
    device_uuid: str = ""
    tid: int = 0
    thread_name: str = ""
    call: str = ""
    time: float = 0.0
    count: int = 1
    bytes: int = 0
    trend: Optional[Trend] = None
    fixed: bool = False
    suppressed: bool = False
    stack: list[Frame] = field(default_factory=list, repr=False)
    python_stack: list[Frame] = field(default_factory=list, repr=False)
    started_by: list[Frame] = field(default_factory=list, repr=False)
    python_started_by: list[Frame] = field(default_factory=list, repr=False)

    @property
    def place(self) -> Optional[Frame]:
        """The line to look at."""
        return best_frame(self.python_stack, self.stack)

    def __str__(self) -> str:
        severity = f"suppressed {self.severity}" if self.suppressed else self.severity
        return f"{severity} [{self.kind}]: {self.message}" + (f" At {self.place}" if self.place else "")


@dataclass(frozen=True)
class LedgerEntry:
    kind: str = ""
    library: str = ""
    bytes: int = 0
    bytes_at_peak: int = 0
    peak_bytes: int = 0
    count: int = 0


@dataclass(frozen=True)
class Ledger:
    total_bytes: int
    entries: list[LedgerEntry]
    measured: bool = False
    unexplained_bytes: int = 0
    peak_total_bytes: int = 0
    unexplained_at_peak: int = 0
    peak_time: float = 0.0
    other_processes: Optional[int] = None
    unseen: list[str] = field(default_factory=list)

    def bytes_of(self, kind: str) -> int:
        """Of one kind, such as "tensor", in all libraries."""
        if kind not in LEDGER_KINDS and all(entry.kind != kind for entry in self.entries):
            raise ValueError(f"a ledger has no kind {kind!r}; there are {', '.join(LEDGER_KINDS)}")
        return sum(entry.bytes for entry in self.entries if entry.kind == kind)

    def __str__(self) -> str:
        rows = [(entry.bytes, f"{entry.kind} ({entry.library})") for entry in self.entries if entry.bytes > 0]
        rows = [*sorted(rows, reverse=True), (self.unexplained_bytes, "unexplained"),
                (self.total_bytes, "in all" if self.measured else "in all (an estimate)")]
        return "\n".join(f"{format_size(size):>9}  {what}" for size, what in rows)


@dataclass(frozen=True)
class Site:
    kind: str = ""
    library: str = ""
    stack: int = 0
    count: int = 0
    bytes: int = 0
    count_at_peak: int = 0
    bytes_at_peak: int = 0


@dataclass(frozen=True)
class Holder:
    kind: str = ""
    library: str = ""
    stack: int = 0
    count: int = 0
    bytes: int = 0
    role: str = ""


@dataclass(frozen=True)
class Holdings:
    """Who had a GPU's memory at one moment. The holders add up to the total."""

    time: float = 0.0
    total_bytes: int = 0
    estimated: bool = False
    holders: list[Holder] = field(default_factory=list)
    largest_blocks: list[Holder] = field(default_factory=list)

    def of_role(self, role: str) -> int:
        """The bytes in tensors that have that role, such as "activation"."""
        return sum(holder.bytes for holder in self.holders if holder.role == role)


def _flatten(nested: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, int]]:
    for key, value in nested.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        elif isinstance(value, (int, float)):
            yield prefix + key, int(value)


@dataclass(frozen=True)
class Device:
    ordinal: int
    ledger: Ledger
    nested_stats: dict[str, Any] = field(repr=False, metadata={"key": "stats"})
    uuid: str = ""
    pci_id: str = ""
    name: str = ""
    total_bytes: int = 0
    sites: list[Site] = field(default_factory=list, repr=False)
    peak: Holdings = field(default_factory=Holdings, repr=False)
    end: Holdings = field(default_factory=Holdings, repr=False)

    @property
    def stats(self) -> dict[str, int]:
        """Under the names of torch.cuda.memory_stats(), such as "requested_bytes.all.peak"."""
        return dict(_flatten(self.nested_stats))


@dataclass(frozen=True)
class Process:
    pid: int
    parent_pid: int = 0
    host: str = ""
    command: str = ""
    run: str = ""
    rank: Optional[int] = None
    local_rank: Optional[int] = None
    started: float = 0.0
    elapsed: float = 0.0
    driver_version: int = 0


@dataclass(frozen=True)
class Phase:
    time: float = 0.0
    name: str = ""
    peak_bytes: Optional[int] = None


@dataclass(frozen=True)
class Report:
    process: Process
    findings: list[Finding]
    devices: list[Device]
    schema_version: int = 1
    corral_version: str = ""
    complete: bool = False
    outdated: bool = False
    config: dict[str, Any] = field(default_factory=dict, repr=False)
    phases: list[Phase] = field(default_factory=list)
    stacks: list[Stack] = field(default_factory=list, repr=False)
    raw: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """The whole JSON, with the keys that have no field here."""

    def device(self, ordinal: Optional[int] = None) -> Device:
        """`ordinal` may be left out where the process used one GPU."""
        found = [device for device in self.devices if ordinal in (None, device.ordinal)]
        if len(found) == 1:
            return found[0]
        if not self.devices:
            raise CorralError("the process has made no context on any GPU")
        used = ", ".join(str(device.ordinal) for device in self.devices)
        raise CorralError(f"the process has used GPUs {used}: name one" if ordinal is None else
                          f"the process has made no context on GPU {ordinal!r}, only on {used}")

    def stack_of(self, site: Union[Site, Holder]) -> Stack:
        """An empty one if none was taken, or the report left it out."""
        return next((stack for stack in self.stacks if stack.id == site.stack), Stack(site.stack))
