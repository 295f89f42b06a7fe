"""The markers, and what a test's markers ask for."""

import inspect
from dataclasses import dataclass
from typing import Any, Callable, Optional, Union

import pytest

from corral.sizes import parse_size

Size = Union[int, float, str]


def gpu_memory_limit(limit: Size) -> int:
    """fail if the test's own allocations ever hold more than `limit` on one GPU."""
    return parse_size(limit)


def no_gpu_leaks(allow: Size = 0) -> int:
    """fail if more than `allow` of what the test allocated outlives it and its fixtures."""
    return parse_size(allow)


def no_gpu_strays() -> bool:
    """fail if the test uses a GPU that the process did not mean to."""
    return True


MARKERS: list[Callable[..., Any]] = [gpu_memory_limit, no_gpu_leaks, no_gpu_strays]


def usage_of(marker: Callable[..., Any]) -> str:
    parameters = inspect.signature(marker).parameters.values()
    return f"{marker.__name__}({', '.join(str(each.replace(annotation=each.empty)) for each in parameters)})"


def is_marked(item: pytest.Item) -> bool:
    return any(item.get_closest_marker(marker.__name__) for marker in MARKERS)


@dataclass(frozen=True)
class Demands:
    limit: Optional[int]
    allowed_leak: Optional[int]
    no_strays: bool


def demands_of(item: pytest.Item) -> Demands:
    """Of each kind, the marker nearest to the test holds. Raises ValueError."""
    def value_of(marker: Callable[..., Any]) -> Any:
        given = item.get_closest_marker(marker.__name__)
        try:
            return None if given is None else marker(*given.args, **given.kwargs)
        except (TypeError, ValueError) as error:
            raise ValueError(f"bad arguments for the marker {usage_of(marker)}: {error}") from None

    return Demands(value_of(gpu_memory_limit), value_of(no_gpu_leaks), bool(value_of(no_gpu_strays)))
