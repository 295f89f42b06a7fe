"""Runs test files with pytest, speaking TAP on stdout for Meson. pytest's own account goes to stderr."""

import importlib.util
import os
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

SYSTEM_PYTHON = "/usr/bin/python3"  # The one that scripts/setup gets pytest for.


class Tap:
    def __init__(self):
        self.stream = os.fdopen(os.dup(1), "w", buffering=1)
        self.count = 0

    def tell(self, passed, name, skipped_for=None):
        self.count += 1
        skip = f" # SKIP {skipped_for}" if skipped_for else ""
        print(f"{'ok' if passed else 'not ok'} {self.count} {name}{skip}", file=self.stream)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            name = report.nodeid.partition("::")[2].removeprefix("test_").replace("_", " ")
            self.tell(not report.failed, name, report.skipped and report.longrepr[2].removeprefix("Skipped: "))


def use_build(build):
    """The package from the checkout, and the command from the build."""
    source = Path(__file__).resolve().parents[2]
    searched = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    os.environ.update(
        PATH=f"{build}/cli:{os.environ['PATH']}", PYTHONPATH=str(source / "python"), PYTHONDONTWRITEBYTECODE="1",
        # Meson puts the simulator here, where it would hide a real driver.
        LD_LIBRARY_PATH=":".join(each for each in searched if each and not each.startswith(build)))
    sys.path.insert(0, str(source / "python"))


def main():
    tap, status = Tap(), 0
    if os.environ.get("TEST_SANITIZED"):
        tap.tell(True, "Python's tests", "Python is not built with the sanitizer")
    elif importlib.util.find_spec("pytest"):
        import pytest
        use_build(os.environ["TEST_BUILD"])
        with redirect_stdout(sys.stderr):
            status = pytest.main(["-q", "-p", "no:cacheprovider", "-p", "no:corral", *sys.argv[1:]], plugins=[tap])
    elif os.path.exists(SYSTEM_PYTHON) and subprocess.run([SYSTEM_PYTHON, "-c", "import pytest"]).returncode == 0:
        os.execv(SYSTEM_PYTHON, [SYSTEM_PYTHON, *sys.argv])
    else:
        tap.tell(True, "Python's tests", "no pytest")
    print(f"1..{tap.count}", file=tap.stream)
    sys.exit(status)


if __name__ == "__main__":
    main()
