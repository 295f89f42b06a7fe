"""Holds a pickled snapshot to what PyTorch's viewer assumes of it."""

import pickle
import sys
from typing import Any


def check_tiling(segment: dict[str, Any]) -> None:
    address = segment["address"]
    for block in segment["blocks"]:
        assert block["address"] == address
        address += block["size"]
    assert address == segment["address"] + segment["total_size"]


def check_history(trace: list[Any], segments: list[Any]) -> None:
    """The trace must lead from nothing to the final segments and blocks."""
    held: dict[int, int] = {}
    live: dict[int, int] = {}
    for index, entry in enumerate(trace):
        action, address, size = entry["action"], entry["addr"], entry["size"]
        if action == "segment_alloc":
            held[address] = size
        elif action == "segment_free":
            assert held.pop(address) == size
        elif action == "alloc":
            assert address not in live
            assert any(start <= address <= start + length - size
                       for start, length in held.items())
            live[address] = size
        elif action == "free_requested":
            assert trace[index + 1] == {**entry, "action": "free_completed"}
            assert live.pop(address) == size
    assert held == {one["address"]: one["total_size"] for one in segments}
    assert live == {block["address"]: block["requested_size"]
                    for one in segments for block in one["blocks"]
                    if block["state"] == "active_allocated"}


def main() -> None:
    with open(sys.argv[1], "rb") as file:
        snapshot = pickle.load(file)
    segments = snapshot["segments"]
    for segment in segments:
        check_tiling(segment)
    for device, trace in enumerate(snapshot["device_traces"]):
        check_history(trace, [s for s in segments if s["device"] == device])
        print(device, *(entry["action"] for entry in trace))


main()
