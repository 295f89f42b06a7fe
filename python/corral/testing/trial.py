"""Watching one marked test, and judging it."""

import gc
from collections.abc import Sequence
from dataclasses import replace

from corral.sizes import format_size
from corral.span import Allocations, Span, total_of
from corral.testing import failures, frameworks
from corral.testing.markers import Demands
from corral.testing.strays import read_findings, strays_between


def _own(allocations: Sequence[Allocations]) -> list[Allocations]:
    """A fixture that the test asks for with `getfixturevalue` is set up in the middle of it."""
    return [each for each in allocations
            if not any(frame.function == "call_fixture_func" for frame in each.stack.python_frames)]


def _fullest_device(allocations: Sequence[Allocations]) -> list[Allocations]:
    devices = sorted({each.device for each in allocations})
    by_device = [[each for each in allocations if each.device == device] for device in devices]
    return max(by_device, key=total_of, default=[])


class Trial:
    def __init__(self, demands: Demands) -> None:
        self.demands = demands
        self.weighs_memory = demands.limit is not None or demands.allowed_leak is not None
        self.wider_fixtures: list[object] = []  # Those that ended with the test, kept until it is judged.
        self._before = read_findings() if demands.no_strays else None

    def faults(self, span: Span) -> list[str]:
        """Once the test's fixtures are gone, with whatever it left in them."""
        now = read_findings()
        if now is None:
            return []
        found = []
        if self.weighs_memory and now.config.get("CORRAL_STACKS") == "off":
            found.append("the test's memory cannot be checked with CORRAL_STACKS=off")
        elif self.weighs_memory:
            found += self._faults_of_memory(span)
        if self.demands.no_strays and now.config.get("CORRAL_STRAY") == "off":
            found.append("the test cannot be checked for strays with CORRAL_STRAY=off")
        elif self.demands.no_strays:
            found += map(failures.describe_stray, strays_between(self._before, now))
        return found

    def doubts(self, span: Span) -> list[str]:
        """What the markers could not see."""
        return [f"{format_size(each.bytes)} went to " +
                ("allocations without a stack" if each.library == "unknown" else f"{each.library}'s own pool") +
                ", which corral's markers cannot check" for each in (span.unseen() if self.weighs_memory else [])]

    def _faults_of_memory(self, span: Span) -> list[str]:
        limit, allowed = self.demands.limit, self.demands.allowed_leak
        exceeds = limit is not None and span.peak_bytes > limit
        if not exceeds and (allowed is None or total_of(_own(span.alive())) <= allowed):
            return []

        # Only now, since these take time, and change what later tests find.
        gc.collect()
        suspects = _own(span.alive())
        if any(each.library == "PyTorch" for each in suspects):
            frameworks.free_workspaces()
        if any(each.library == "CuPy" for each in suspects):
            frameworks.free_plans()
        leaked = _own(span.alive())

        found = []
        if limit is not None:
            held = _fullest_device(self._without_workspaces(_own(span.at_peak()), suspects, leaked))
            found += [failures.describe_excess(held, limit)] if total_of(held) > limit else []
        if allowed is not None and total_of(leaked) > allowed:
            found.append(failures.describe_leak(leaked, allowed))
        return found

    @staticmethod
    def _without_workspaces(held: Sequence[Allocations], with_them: Sequence[Allocations],
                            without: Sequence[Allocations]) -> list[Allocations]:
        """Or else a limit would depend on which test was the first to multiply."""
        def at_place_of(place: Allocations, allocations: Sequence[Allocations]) -> tuple[int, int]:
            same = [each for each in allocations
                    if (each.device, each.kind, each.stack.id) == (place.device, place.kind, place.stack.id)]
            return sum(each.count for each in same), total_of(same)

        rest = []
        for each in held:
            (count, size), (count_left, size_left) = at_place_of(each, with_them), at_place_of(each, without)
            if each.bytes >= size - size_left:
                each = replace(each, count=each.count - count + count_left, bytes=each.bytes - size + size_left)
            rest += [each] if each.bytes > 0 else []
        return rest
