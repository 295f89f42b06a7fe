"""Whole runs of pytest, on tests that are given as text."""

import importlib.metadata
import textwrap
from xml.etree import ElementTree

import pytest

PRELUDE = "import pytest, torch\nfrom cudart import *\nkept = []\n"
LEAKING_AND_SOUND = """
    @pytest.mark.no_gpu_leaks
    def test_leaks():
        print("printed by the test")
        malloc(4)

    @pytest.mark.no_gpu_leaks
    def test_sound():
        free(malloc(6))
"""


class Suite:
    def __init__(self, user):
        self.user = user
        if not any(each.name == "corral" for each in importlib.metadata.distributions()):
            # As pip installs it, in a directory that is on the path of each program here.
            (user.directory / "corral-0.dist-info").mkdir()
            user.write("corral-0.dist-info/METADATA", "Name: corral\nVersion: 0\n")
            user.write("corral-0.dist-info/RECORD", "corral/__init__.py,,\n")
            user.write("corral-0.dist-info/entry_points.txt", "[pytest11]\ncorral = corral.testing.plugin\n")

    def run(self, tests, *arguments, status=1, before=(), **environment):
        """Returns each test's outcome, and keeps its failure in `texts` and all that was printed in `output`."""
        self.user.write("test_it.py", PRELUDE + textwrap.dedent(tests))
        self.output = self.user.run(*before, self.user.python, "-m", "pytest", "--strict-markers", "--junitxml=run.xml",
                                    *arguments, status=status, **environment)
        if status == pytest.ExitCode.USAGE_ERROR:
            return {}
        cases = list(ElementTree.parse(self.user.directory / "run.xml").iter("testcase"))
        self.texts = {case.get("name"): "".join(case.itertext()) for case in cases}
        return {case.get("name"): case[0].tag if len(case) else "passed" for case in cases}
