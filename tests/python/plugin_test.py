"""The pytest plugin's flags, and how it starts pytest under corral."""

import importlib.util

import pytest
from suite import LEAKING_AND_SOUND, Suite


def test_a_leak_fails_its_test_with_the_line_and_a_sound_test_passes(suite):
    assert suite.run(LEAKING_AND_SOUND, "--corral") == {"test_leaks": "failure", "test_sound": "passed"}
    assert suite.texts["test_leaks"] == ("the test leaked 4 MiB\n\n4 MiB in 1 cudaMalloc block on GPU 0, allocated at\n"
                                         "  test_it.py:8: in test_leaks\n    malloc(4)")
    for part in "Captured stdout call", "printed by the test", "6 MiB  test_it.py::test_sound", "1 failed, 1 passed":
        assert part in suite.output
    assert not list(suite.user.directory.glob("*.json"))


def test_without_the_flag_markers_are_known_and_said_to_be_unchecked(suite):
    assert set(suite.run(LEAKING_AND_SOUND, status=0).values()) == {"passed"}
    assert "the GPU markers of 2 tests were not checked. Run pytest with --corral." in suite.output


def test_markers_are_said_to_be_unchecked_if_another_plugin_runs_the_tests(suite):
    suite.user.write("conftest.py", """
        import pytest, _pytest.runner
        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_protocol(item, nextitem):
            return _pytest.runner.pytest_runtest_protocol(item, nextitem)
    """)
    suite.run(LEAKING_AND_SOUND, "--corral", status=0)
    assert "2 tests were not checked. Another plugin" in suite.output


def test_a_marker_that_is_added_too_late_is_said_to_be_unchecked(suite):
    suite.run("def test_it(request): request.applymarker(pytest.mark.no_gpu_leaks)", "--corral", status=0)
    assert "1 test were not checked" in suite.output and "marked after they began" in suite.output


def test_under_corral_run_no_flag_is_needed(suite):
    assert suite.run(LEAKING_AND_SOUND, before=["corral", "run", "--"])["test_leaks"] == "failure"


def test_the_flag_may_come_from_the_configuration_and_conftest_is_read_once(suite):
    suite.user.write("pytest.ini", "[pytest]\naddopts = --corral\n")
    suite.user.write("conftest.py", "import corral\nopen('read', 'a').write(str(corral.is_active()))\n")
    assert suite.run(LEAKING_AND_SOUND, "-k", "sound", status=0) == {"test_sound": "passed"}
    assert (suite.user.directory / "read").read_text() == "True"


@pytest.mark.parametrize("listing", ["--collect-only", "--markers", "--fixtures"])
def test_a_listing_is_not_run_under_corral(suite, listing):
    suite.user.write("test_it.py", "def test_it(): pass\n")
    assert "INTERCEPTED" not in suite.user.run(suite.user.python, "-m", "pytest", "--corral-report=kept.json", listing)


def test_the_interpreter_keeps_its_options_and_pytest_its_exit_code(user):
    Suite(user)
    user.write("test_it.py", "import sys\ndef test_it(): assert sys._xoptions == {'kept': True}\n")
    user.run(user.python, "-X", "kept", "-m", "pytest", "--corral")
    user.run(user.python, "-m", "pytest", "--corral", "-k", "nothing", status=5)


def test_a_program_that_calls_pytest_is_not_started_again(user):
    Suite(user)
    user.write("host.py", "import pytest, sys\nprint('began')\nsys.exit(pytest.main(sys.argv[1:]))\n")
    output = user.run(user.python, "host.py", "--corral", status=4)
    assert output.count("began") == 1 and "corral run -- python" in output


def test_a_program_may_import_corral_before_it_calls_pytest(suite):
    suite.user.write("host.py", "import corral, pytest\nraise SystemExit(pytest.main(['-W', 'error']))\n")
    suite.user.write("test_it.py", "def test_it(): pass\n")
    suite.user.run("corral", "run", "--", suite.user.python, "host.py")


def test_a_pytest_that_is_too_old_runs_as_ever_and_refuses_the_flag(suite):
    suite.user.write("aged.py", "import pytest\ndel pytest.version_tuple, pytest.StashKey, pytest.TestReport\n")
    suite.user.environment.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_PLUGINS="aged,corral.testing.plugin")
    suite.run("def test_it(): pass", status=0)
    suite.run("def test_it(): pass", "--corral", status=4)
    assert "--corral needs pytest 7 or later" in suite.output


def test_a_report_is_kept_on_request_with_a_phase_for_each_test_and_the_true_peak(suite):
    import corral
    suite.run(LEAKING_AND_SOUND + "\n    def test_last(): pass", "--corral-report", "kept.json")
    report = corral.load_report(suite.user.directory / "kept.json")
    assert [phase.name for phase in report.phases] == ["test_it.py::test_sound", "test_it.py::test_last"]
    assert report.device().stats["requested_bytes.all.peak"] == 10 << 20


def test_a_tests_phase_begins_before_its_fixtures_once_cuda_has_begun(suite):
    suite.run("""
        import corral

        @pytest.fixture
        def phases():
            malloc(1)
            return [phase.name for phase in corral.snapshot().phases]

        def test_first(phases): assert phases == []
        def test_second(phases): assert phases == ["test_it.py::test_first", "test_it.py::test_second"]
    """, "--corral", status=0)


def test_a_report_is_kept_where_the_variable_says(suite):
    suite.run(LEAKING_AND_SOUND, "--corral", CORRAL_REPORT="kept.json")
    assert (suite.user.directory / "kept.json").exists()


def test_a_forgotten_path_does_not_put_the_report_in_place_of_the_tests(suite):
    suite.run(LEAKING_AND_SOUND, "--corral-report", "test_it.py", status=4)
    assert "would write it over test_it.py" in suite.output


def test_a_report_cannot_be_moved_under_corral_run(suite):
    suite.run(LEAKING_AND_SOUND, "--corral-report", "kept.json", before=["corral", "run", "--"], status=4)
    assert "Give --report to corral run" in suite.output


@pytest.mark.skipif(not importlib.util.find_spec("xdist"), reason="no pytest-xdist")
def test_xdist_workers_check_their_tests(suite):
    assert suite.run(LEAKING_AND_SOUND, "--corral", "-n", "2") == {"test_leaks": "failure", "test_sound": "passed"}
    assert "test_it.py:8: in test_leaks" in suite.output and "6 MiB  test_it.py::test_sound" in suite.output
