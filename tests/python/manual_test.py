"""Every `console` block of the README and the manual is run, and must print what it shows.

A page's blocks run in order, in one directory that has the examples. A block marked `console gpu` needs a real GPU, and
the others run on the simulator. A line `...`, or that at a line's end, stands for what is left out. Numbers other than
source lines may differ, and so may units, bars, spacing, the host's name and directories. After a command that ends in
`&`, the others are repeated until it has got far enough.
"""

import importlib.metadata
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from conftest import BUILD, SOURCE

ON_GPU = os.environ.get("TEST_PLATFORM") == "gpu"
PROGRAMS = ["trainer", "trainer-mended", "mistakes", "allocation-loop", "staging-loop", "own-pool"]
BLOCK = re.compile(r"^```console( gpu)?\n(.*?)^```", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"(\.\w+:\d+)|[-+~]?\d[\d,.]*( (B|[KMGT]iB|[nµum]?s|min)\b)?")


def commands_in(page):
    """Each with the lines that it should print."""
    for marked, text in BLOCK.findall(page.read_text()):
        if bool(marked) == ON_GPU:
            for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, *lines = part.splitlines()
                yield command, [line for line in lines if line.strip() not in ("", "...")]


def essence(line):
    line = re.sub(rf"\b(vm|{re.escape(socket.gethostname())})\b", "HOST", line)
    line = re.sub(r"(?<=python)3[\d.]*|[▏▎▍▌▋▊▉█]|(?<![\w.])/\S*/|([=_])\1{2,}", "", line)
    return " ".join(NUMBER.sub(lambda number: number[1] or "N", line).split())


def first_missing(shown, printed):
    rest = iter(map(essence, printed.splitlines()))
    for line in shown:
        wanted = essence(line.removesuffix("..."))
        if not any(each == wanted or (line.endswith("...") and each.startswith(wanted)) for each in rest):
            return line
    return None


def test_a_wrong_word_or_source_line_is_noticed():
    assert first_missing(["took 3 ms at a.cpp:7", "and ..."], "took 1.5 s at a.cpp:7\nmore\nand so on") is None
    assert first_missing(["took 3 ms at a.cpp:7"], "took 3 ms at a.cpp:8")
    assert first_missing(["second", "first"], "first\nsecond") == "first"


@pytest.mark.parametrize("page", [page for page in [SOURCE / "README.md", *sorted(SOURCE.glob("docs/**/*.md"))]
                                  if any(commands_in(page))], ids=lambda page: page.name)
def test_the_output_is_real_in(page, user):
    if ON_GPU and not shutil.which("nvidia-smi"):
        pytest.skip("there is no GPU")
    if any("mpirun" in command for command, _ in commands_in(page)) and not shutil.which("mpirun"):
        pytest.skip("it needs Open MPI")
    for script in SOURCE.glob("examples/*.py"):
        shutil.copy(script, user.directory)
    for name in PROGRAMS:
        (user.directory / name).symlink_to(BUILD / "examples" / (name if ON_GPU else f"{name}-sim"))
    tools = user.directory / ".tools"
    tools.mkdir()
    installed = any(each.name == "corral" for each in importlib.metadata.distributions())
    plugin = "" if installed else "-p corral.testing.plugin"
    for name, arguments in (("python", ""), ("pytest", f"-m pytest {plugin}")):
        (tools / name).write_text(f'#!/bin/sh\nexec {sys.executable} {arguments} "$@"\n')
        (tools / name).chmod(0o755)
    environment = {**(os.environ if ON_GPU else user.environment), "PATH": f"{tools}:{os.environ['PATH']}",
                   "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
                   "OMPI_MCA_rmaps_base_oversubscribe": "1"}
    with ExitStack() as background:
        options = {"cwd": user.directory, "env": environment, "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT,
                   "text": True}
        deadline = 0
        for command, shown in commands_in(page):
            if command.endswith("&"):
                job = background.enter_context(subprocess.Popen(["bash", "-c", "exec " + command[:-1]], **options))
                background.callback(job.terminate)
                deadline = time.monotonic() + 50
                continue
            while True:
                done = subprocess.run(["bash", "-c", command], timeout=120, stdout=subprocess.PIPE, **options)
                if first_missing(shown, done.stdout) is None or time.monotonic() > deadline:
                    break
                time.sleep(0.5)
            print(f"$ {command}\n{done.stdout}")
            assert first_missing(shown, done.stdout) is None
            assert shown or done.returncode == 0
