"""The text of a failure: what happened, and the lines that did it."""

import linecache
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from corral.report import Finding, Frame, best_frame
from corral.sizes import format_size
from corral.span import Allocations, total_of

MOST_PLACES = 5
MOST_FRAMES = 4
_INTERPRETER = re.compile(r"(lib)?python|libffi|_ctypes")


def _frames_to_show(python: Sequence[Frame], native: Sequence[Frame]) -> list[Frame]:
    """The program's own, outermost first as in a traceback."""
    python = list(takewhile(lambda frame: "/_pytest/" not in frame.file, python))
    # An interpreter that was built with debug information has source lines too.
    native = list(takewhile(lambda frame: not _INTERPRETER.match(os.path.basename(frame.module)), native))
    own = [frame for frame in (*native, *python) if frame.is_own]
    if len(own) > MOST_FRAMES:
        own = [*own[:MOST_FRAMES - 1], own[-1]]
    best = best_frame(python, native)
    return own[::-1] or ([best] if best else [])


def _lines_of(python: Sequence[Frame], native: Sequence[Frame]) -> list[str]:
    lines = []
    for frame in _frames_to_show(python, native):
        if not frame.file:
            lines.append(f"  {frame}")
            continue
        path = frame.file.removeprefix(os.getcwd() + "/")
        lines.append(f"  {path}:{frame.line}: in {frame.function}")
        if source := linecache.getline(frame.file, frame.line).strip():
            lines.append(f"    {source}")
    return lines or ["  a line that corral does not know"]


def _places(allocations: Sequence[Allocations]) -> list[str]:
    """Stacks that would be shown alike count as one."""
    merged: dict[tuple[int, str, tuple[str, ...]], Allocations] = {}
    for each in allocations:
        key = each.device, each.kind, tuple(_lines_of(each.stack.python_frames, each.stack.frames))
        earlier = merged.get(key)
        merged[key] = replace(each, count=each.count + earlier.count, bytes=each.bytes + earlier.bytes) \
            if earlier else each
    places = sorted(merged.items(), key=lambda item: -item[1].bytes)
    lines = []
    for (device, kind, where), each in places[:MOST_PLACES]:
        lines += ["", f"{each.amount}{'' if kind == 'pinned' else f' on GPU {device}'}, allocated at", *where]
    if rest := places[MOST_PLACES:]:
        lines += ["", f"and {format_size(sum(each.bytes for _, each in rest))} more, from other lines"]
    return lines


def _total_and_bound(allocations: Sequence[Allocations], bound: int) -> tuple[str, str]:
    """In bytes, where they would be rounded to the same."""
    total = total_of(allocations)
    sizes = format_size(total), format_size(bound)
    return sizes if sizes[0] != sizes[1] else (f"{total} B", f"{bound} B")


def describe_leak(leaked: Sequence[Allocations], allowed: int) -> str:
    total, bound = _total_and_bound(leaked, allowed)
    return "\n".join([f"the test leaked {total}" + (f", and may leak {bound}" if allowed else ""), *_places(leaked)])


def describe_excess(held: Sequence[Allocations], limit: int) -> str:
    """`held` is what one GPU had at its peak."""
    peak, bound = _total_and_bound(held, limit)
    return "\n".join([f"the test held {peak} on GPU {held[0].device}, above its limit of {bound}", *_places(held)])


def describe_stray(finding: Finding) -> str:
    lines = [f"the test strayed [{finding.kind}]: {finding.message}"]
    if finding.python_stack or finding.stack:
        lines += ["", f"{finding.call} was called at", *_lines_of(finding.python_stack, finding.stack)]
    if finding.python_started_by and not any("/_pytest/" in frame.file for frame in finding.python_stack):
        lines += ["", "The thread was started at", *_lines_of(finding.python_started_by, finding.started_by)]
    return "\n".join([*lines, "", finding.advice]).rstrip()
