"""What the pytest plugin's markers pass and fail, and what they then say."""

import re

import pytest
from suite import LEAKING_AND_SOUND


def test_caches_fixtures_and_garbage_are_no_leak_but_a_kept_tensor_is(suite):
    outcomes = suite.run("""
        pytestmark = pytest.mark.no_gpu_leaks

        def test_first_use():
            torch.Tensor(1) @ torch.Tensor(1)

        @pytest.fixture(scope="module")
        def shared():
            return [torch.Tensor(8)]

        @pytest.fixture
        def own():
            blocks = []
            yield blocks
            kept.append(torch.Tensor(1))
            for block in blocks:
                free(block)

        def test_fixtures(shared, own):
            own.append(malloc(2))

        def test_cycle():
            cycle = [torch.Tensor(2)]
            cycle.append(cycle)

        def test_kept(shared):
            shared.clear()
            for step in range(3):
                shared.append(torch.Tensor(1) @ torch.Tensor(1))

        @pytest.mark.no_gpu_leaks(allow="2 MiB")
        def test_allowed():
            kept.append(torch.Tensor(2))

        def test_raises():
            tensor = torch.Tensor(2)
            assert tensor is None
    """, "--corral")
    assert {name for name, outcome in outcomes.items() if outcome != "passed"} == {"test_kept", "test_raises"}
    assert suite.texts["test_kept"].startswith("the test leaked 3 MiB\n\n3 MiB in 3 tensors on GPU 0")
    assert "shared.append(torch.Tensor(1) @ torch.Tensor(1))" in suite.texts["test_kept"]
    assert "leaked" not in suite.texts["test_raises"]


def test_what_is_left_in_a_wider_fixture_is_a_leak_of_its_last_test_too(suite):
    assert suite.run("""
        pytestmark = pytest.mark.no_gpu_leaks

        @pytest.fixture
        def own(): return []

        @pytest.fixture(scope="session")
        def shared(): return []

        def test_own(own): own.append(torch.Tensor(2))
        def test_last(own, shared): own.append(torch.Tensor(2)), shared.append(torch.Tensor(3))
    """, "--corral") == {"test_own": "passed", "test_last": "failure"}
    assert suite.texts["test_last"].startswith("the test leaked 3 MiB")


def test_unittest_cases_are_checked_too(suite):
    assert suite.run("""
        import unittest

        @pytest.mark.no_gpu_leaks
        class Case(unittest.TestCase):
            def setUp(self):
                self.tensor = torch.Tensor(2)

            def test_sound(self):
                with self.subTest():
                    torch.Tensor(1)

            def test_leaks(self):
                malloc(1)
    """, "--corral", "--tb=line") == {"test_sound": "passed", "test_leaks": "failure"}
    assert "test_it.py:16: Failed: the test leaked 1 MiB" in suite.output and "not checked" not in suite.output


def test_a_peak_in_unittests_set_up_neither_counts_nor_hides_the_tests_own(suite):
    assert suite.run("""
        import unittest

        @pytest.mark.gpu_memory_limit("10 MiB")
        class Case(unittest.TestCase):
            def setUp(self): torch.Tensor(60)
            def test_within(self): torch.Tensor(5)
            def test_above(self): torch.Tensor(50)
    """, "--corral") == {"test_within": "passed", "test_above": "failure"}
    assert "5 MiB  test_it.py::Case::test_within" in suite.output and "60 MiB" not in suite.output


def test_a_fixture_that_is_asked_for_inside_the_test_is_no_leak(suite):
    suite.run("""
        @pytest.fixture(scope="session")
        def model(): return malloc(8)

        @pytest.mark.no_gpu_leaks
        def test_it(request): request.getfixturevalue("model")
    """, "--corral", status=0)


def test_a_limit_holds_what_the_test_itself_has_at_once(suite):
    outcomes = suite.run("""
        pytestmark = pytest.mark.gpu_memory_limit("10 MiB")

        def test_first_use():
            torch.Tensor(3) @ torch.Tensor(4)

        def test_one_after_another():
            torch.Tensor(10)
            free(malloc(10))

        def test_together():
            tensor = torch.Tensor(8)
            free(malloc(3))

        @pytest.mark.gpu_memory_limit(limit=11 << 20)
        def test_own_limit():
            torch.Tensor(11)
    """, "--corral")
    assert {name for name, outcome in outcomes.items() if outcome != "passed"} == {"test_together"}
    for part in "held 11 MiB on GPU 0, above its limit of 10 MiB", "tensor = torch.Tensor(8)", "free(malloc(3))":
        assert part in suite.texts["test_together"]


def test_a_limit_is_for_each_gpu(suite):
    assert suite.run("""
        @pytest.mark.gpu_memory_limit("10 MiB")
        @pytest.mark.parametrize("size", [8, 12])
        def test_both(size):
            set_device(0)
            first = malloc(8)
            set_device(1)
            free(malloc(size))
            free(first)
    """, "--corral") == {"test_both[8]": "passed", "test_both[12]": "failure"}
    assert suite.texts["test_both[12]"].startswith("the test held 12 MiB on GPU 1")


def test_a_long_failure_keeps_the_largest_places_and_the_tests_own_line(suite):
    suite.run("""
        def deep(depth, size):
            return deep(depth - 1, size) if depth else malloc(size)

        @pytest.mark.no_gpu_leaks
        def test_it():
            malloc(1)
            malloc(2)
            malloc(3)
            malloc(4)
            malloc(5)
            malloc(6)
            deep(10, 7)
    """, "--corral")
    _, *places, rest = suite.texts["test_it"].split("\n\n")
    assert [place.split()[0] for place in places] == list("76543") and rest == "and 3 MiB more, from other lines"
    assert "deep(10, 7)" in places[0] and places[0].count("in deep") == 3


def test_the_summary_has_the_five_highest_peaks_of_any_tests(suite):
    suite.run("@pytest.mark.parametrize('size', [3, 1, 6, 2, 5, 4])\ndef test_it(size): free(malloc(size))",
              "--corral", status=0)
    assert re.findall(r"(\d) MiB  test_it.py::test_it\[\1]", suite.output) == list("65432")


def test_a_test_whose_framework_has_failed_does_not_pass(suite):
    suite.run("""
        @pytest.mark.no_gpu_leaks
        def test_it():
            kept.append(torch.Tensor(1))
            torch.cuda.synchronize = lambda: 1 / 0
    """, "--corral")
    assert suite.texts["test_it"] == "the test could not be checked: division by zero"


def test_a_size_just_above_its_bound_does_not_read_as_equal_to_it(suite):
    suite.run("""
        @pytest.mark.no_gpu_leaks(allow="1 MiB")
        @pytest.mark.gpu_memory_limit("1 MiB")
        def test_it(): malloc(1 + 1 / MiB)
    """, "--corral")
    for part in "held 1048577 B on GPU 0, above its limit of 1048576 B", "leaked 1048577 B, and may leak 1048576 B":
        assert part in suite.texts["test_it"]


def test_cupys_arrays_are_seen_inside_its_pool(suite):
    assert suite.run("""
        import cupy

        @pytest.mark.no_gpu_leaks
        def test_sound():
            cupy.Array(4)

        @pytest.mark.no_gpu_leaks
        def test_leaks():
            kept.append(cupy.Array(4))
    """, "--corral") == {"test_sound": "passed", "test_leaks": "failure"}


def test_a_pool_that_cannot_be_seen_into_is_warned_of(suite):
    tests = "@pytest.mark.no_gpu_leaks\ndef test_it(): torch.Tensor(1)"
    assert suite.run(tests, "--corral", status=0, C10_SILENT="1") == {"test_it": "passed"}
    assert "64 MiB went to PyTorch's own pool, which corral's markers cannot check" in suite.output


STRAYS = """
    pytestmark = pytest.mark.no_gpu_strays

    def prefetch():
        make_event()

    def test_chooses():
        set_device(1)
        free(malloc(1))
        in_thread(lambda: (set_device(1), make_event()))

    @pytest.mark.parametrize("time", [1, 2])
    def test_strays(time):
        in_thread(prefetch)

    def test_afterwards():
        free(malloc(1))
"""


def test_a_stray_fails_each_test_that_makes_it_and_no_other(suite):
    assert suite.run(STRAYS, "--corral") == {"test_chooses": "passed", "test_strays[1]": "failure",
                                             "test_strays[2]": "failure", "test_afterwards": "passed"}
    for part in "[unset-device]", "test_it.py:8: in prefetch\n    make_event()", "in test_strays", "cudaSetDevice(1)":
        assert part in suite.texts["test_strays[1]"]


def test_a_note_a_bad_free_and_an_earlier_tests_stray_are_not_a_tests_strays(suite):
    suite.run("""
        pytestmark = pytest.mark.no_gpu_strays

        def test_right_by_luck():
            import corral
            set_device(0)
            malloc(1)
            in_thread(lambda: free(malloc(1)))
            assert ("unset-device", "note") in [(each.kind, each.severity) for each in corral.findings()]

        def test_bad_free():
            set_device(0)
            runtime.cudaFree(ctypes.c_void_p(4096))
    """, "--corral", status=0)
    assert "where no live allocation" in suite.output
    suite.run("""
        def test_makes_a_context():
            set_device(0)
            make_event()

        @pytest.mark.no_gpu_strays
        def test_shows_it_to_be_idle():
            set_device(1)
            runtime.cudaMemset(malloc(1), 0, ctypes.c_size_t(MiB))
    """, "--corral", status=0)
    assert "made a context on GPU 0" in suite.output


def test_an_accepted_stray_passes(suite):
    suite.user.write("accepted", "unset-device:^prefetch$\n")
    suite.run(STRAYS, "--corral", status=0, CORRAL_SUPPRESS="accepted")


@pytest.mark.parametrize("tests, setting", [(STRAYS, "CORRAL_STRAY"), (LEAKING_AND_SOUND, "CORRAL_STACKS")],
                         ids=["strays", "stacks"])
def test_a_setting_that_blinds_a_marker_fails_the_test(suite, tests, setting):
    assert set(suite.run(tests, "--corral", **{setting: "off"}).values()) == {"failure"}
    assert all(f"{setting}=off" in text for text in suite.texts.values())


def test_a_known_leak_can_be_expected_to_fail(suite):
    assert suite.run("""
        pytestmark = pytest.mark.no_gpu_leaks

        @pytest.mark.xfail(reason="known")
        def test_loosely(): malloc(1)

        @pytest.mark.xfail(strict=True)
        def test_strictly(): malloc(1)

        @pytest.mark.xfail(strict=True)
        def test_mended(): pass

        @pytest.mark.skip
        def test_skipped(): malloc(1)
    """, "--corral") == {"test_loosely": "skipped", "test_strictly": "skipped", "test_mended": "failure",
                         "test_skipped": "skipped"}
    assert "2 xfailed" in suite.output


def test_x_stops_at_a_leak_and_tells_of_an_error_in_the_last_teardown(suite):
    assert "test_next" not in suite.run("""
        @pytest.fixture(scope="session")
        def wide():
            yield
            raise KeyError("at the end")

        @pytest.mark.no_gpu_leaks
        def test_leaks(wide): malloc(1)

        def test_next(): pass
    """, "--corral", "-x")
    assert "KeyError: 'at the end'" in suite.output and "1 failed, 1 error" in suite.output


def test_a_bad_marker_is_an_error_of_its_test_even_without_the_flag(suite):
    assert suite.run("""
        @pytest.mark.gpu_memory_limit("lots")
        def test_word(): pass

        @pytest.mark.gpu_memory_limit
        def test_none(): pass

        @pytest.mark.no_gpu_leaks(-1)
        def test_negative(): pass

        @pytest.mark.gpu_memory_limit(1.5)
        def test_no_unit(): pass

        @pytest.mark.gpu_memory_limit("1.5 gb")
        @pytest.mark.no_gpu_leaks(1e6)
        def test_sound(): pass
    """) == {"test_word": "error", "test_none": "error", "test_negative": "error", "test_no_unit": "error",
             "test_sound": "passed"}
    assert "gpu_memory_limit(limit): 'lots' is not a size" in suite.texts["test_word"]
