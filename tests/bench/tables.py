"""Prints samples as Markdown tables."""

import math
import operator
import statistics
from collections import defaultdict
from typing import Callable

Samples = dict[str, dict[str, dict[int, float]]]  # Nanoseconds by work, contender and turn.
Pairs = list[tuple[str, str]]


def new_samples() -> Samples:
    return defaultdict(lambda: defaultdict(dict))


def show_time(nanoseconds: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if abs(nanoseconds) >= size:
            return f"{nanoseconds / size:.4g} {unit}"
    return f"{nanoseconds:.0f} ns"


def show_ratio(ratio: float) -> str:
    return f"{ratio:.0f}" if ratio >= 100 else f"{ratio:.3f}"


def print_table(title: str, samples: Samples, show: Callable[[list[float]], str]) -> None:
    columns = list(dict.fromkeys(name for row in samples.values() for name in row))
    print(f"\n| {title} | " + " | ".join(columns) + " |\n|---|" + "---:|" * len(columns))
    for work, row in samples.items():
        cells = [show(list(row[name].values())) if name in row else "" for name in columns]
        print(f"| {work} | " + " | ".join(cells) + " |", flush=True)


def print_times(title: str, samples: Samples) -> None:
    print_table(title, samples, lambda times: show_time(statistics.median(times)))


def compare(samples: Samples, pairs: Pairs, sign: str, operation: Callable[[float, float], float]) -> Samples:
    """Each sample is set against the other contender's from the same turn."""
    results = new_samples()
    for work, row in samples.items():
        for one, other in pairs:
            if one in row and other in row:
                results[work][f"{one} {sign} {other}"] = {
                    turn: operation(row[one][turn], row[other][turn]) for turn in row[one].keys() & row[other].keys()}
    return results


def median_interval(values: list[float]) -> tuple[float, float, float]:
    """The median, and the two samples that bound it with about 95% confidence, whatever their distribution."""
    ordered = sorted(values)
    outside = max(0, math.floor(len(values) / 2 - 0.98 * math.sqrt(len(values)) - 0.5))
    return statistics.median(ordered), ordered[outside], ordered[-1 - outside]


def with_spread(show: Callable[[float], str]) -> Callable[[list[float]], str]:
    return lambda values: "{} ({} to {})".format(*map(show, median_interval(values)))


def print_ratios(samples: Samples, pairs: Pairs) -> None:
    print_table("Ratio (95% interval)", compare(samples, pairs, "/", operator.truediv), with_spread(show_ratio))


def print_differences(samples: Samples, pairs: Pairs) -> None:
    print_table("Difference (95% interval)", compare(samples, pairs, "-", operator.sub), with_spread(show_time))
