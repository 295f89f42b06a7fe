"""Running programs as a user would: on the simulator, in a directory of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from suite import Suite

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
BUILD = Path(os.environ.get("TEST_BUILD", SOURCE / "build")).resolve()
STAND_INS = HERE / "stand_ins/site-packages"


class User:
    def __init__(self, directory):
        self.directory = directory
        self.python = sys.executable
        self.environment = {name: value for name, value in os.environ.items()
                            if not name.startswith(("CORRAL_", "PYTEST_"))}
        self.environment.update(LD_LIBRARY_PATH=f"{BUILD}/tests/sim:{BUILD}/tests/programs", COLUMNS="100",
                                PYTHONPATH=f"{os.environ.get('PYTHONPATH', '')}:{STAND_INS}".lstrip(":"))

    def write(self, name, text):
        (self.directory / name).write_text(textwrap.dedent(text).lstrip("\n"))

    def run(self, *command, status=0, **environment):
        """Returns stdout and stderr together."""
        done = subprocess.run([str(word) for word in command], cwd=self.directory, text=True, timeout=1500,
                              env={**self.environment, **environment}, stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert done.returncode == status, done.stdout
        return done.stdout


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


@pytest.fixture
def suite(user):
    return Suite(user)
