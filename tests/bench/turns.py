"""Runs contenders side by side, one sample from each in turn, so that a machine's changing speed touches all alike.

A contender prints "ready". Each line on its input then begins a turn, which it ends by printing a work's name, a tab
and nanoseconds, or by exiting. One that exits before it is ready, with status 0, is not available and is left out.
"""

import itertools
import os
import random
import subprocess
import sys
from contextlib import ExitStack, suppress
from typing import NamedTuple

from tables import Samples

turn_numbers = itertools.count()


class Contender(NamedTuple):
    name: str
    command: list[str]
    variables: dict[str, str]


def next_line(name: str, process: "subprocess.Popen[str]") -> str:
    """Empty once the process has ended."""
    assert process.stdout
    line: str = process.stdout.readline()
    if not line and process.wait() != 0:
        sys.exit(f"{name} failed with status {process.returncode}: {process.args!r}")
    return line


def take_turn(name: str, process: "subprocess.Popen[str]", turn: int, samples: Samples) -> bool:
    """Whether the process wants another."""
    assert process.stdin
    process.stdin.write("\n")
    process.stdin.flush()
    if line := next_line(name, process):
        work, value = line.split("\t")
        samples[work][name][turn] = float(value)
    return bool(line)


def pin(pid: int, core: int) -> None:
    for thread in os.listdir(f"/proc/{pid}/task"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), {core})


def take_turns(contenders: list[Contender], samples: Samples, one_core: bool) -> None:
    """With `one_core`, every thread runs on the same core: a virtual machine's cores differ in speed."""
    with ExitStack() as cleanup:
        started = {}
        for name, command, variables in contenders:
            started[name] = cleanup.enter_context(subprocess.Popen(
                command, env=os.environ | variables, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            cleanup.callback(started[name].kill)
        running = [(name, process) for name, process in started.items() if next_line(name, process)]
        if one_core:
            for _, process in running:
                pin(process.pid, max(os.sched_getaffinity(0)))
        while running:
            turn = next(turn_numbers)
            running = [(name, process) for name, process in running if take_turn(name, process, turn, samples)]
            random.shuffle(running)  # Or each would always find the caches as the same other had left them.
