"""`import corral`, in programs that check their own answers."""

import json
import shutil
import textwrap

import pytest
from conftest import BUILD, HERE, SOURCE

PRELUDE = "import corral, pytest\nfrom cudart import *\n"


@pytest.fixture
def under_corral(user):
    def run(program, **environment):
        user.write("program.py", PRELUDE + textwrap.dedent(program).lstrip("\n"))
        return user.run("corral", "run", "--report", "report.json", "--", user.python, "program.py", **environment)
    return run


def test_without_corral_marks_are_harmless_and_questions_say_how_to_start(user):
    user.write("train.py", """
        import corral, pytest
        assert not corral.is_active()
        assert (corral.mark("epoch"), corral.release_idle(), corral.reset_peaks()) == (False, False, False)
        with corral.phase("load"):
            pass
        for ask in (corral.snapshot, corral.findings, corral.ledger, corral.stats, corral.write_report,
                    lambda: corral.stat("num_ooms"), corral.Span().__enter__):
            with pytest.raises(corral.NotActiveError, match="corral run -- python train.py"):
                ask()
    """)
    assert user.run(user.python, "train.py") == ""
    assert [each.name for each in user.directory.iterdir()] == ["train.py"]


@pytest.mark.parametrize("start", ["jobs/train.py", "-m jobs.train", "-m jobs"])
def test_the_advice_starts_the_program_as_it_was_started(user, start):
    (user.directory / "jobs").mkdir()
    for name in "jobs/train.py", "jobs/__main__.py":
        user.write(name, "import corral; corral.ledger()")
    assert user.run(user.python, *start.split(), status=1).endswith(f"corral run -- python {start}\n")


def test_before_the_first_cuda_call_there_is_nothing_to_tell(under_corral):
    under_corral("""
        assert corral.is_active() and corral.findings() == [] and not corral.mark("early")
        for ask in corral.snapshot, corral.ledger, corral.write_report:
            with pytest.raises(corral.CorralError, match="no CUDA call"):
                ask()
        with corral.Span() as span:
            pass
        assert (span.peak_bytes, span.alive()) == (0, [])
    """)


def test_statistics_and_the_ledger_follow_the_allocations(under_corral):
    under_corral("""
        set_device(1)
        kept = malloc(6)
        free(malloc(10))
        stats, ledger = corral.stats(), corral.ledger()
        assert (stats["requested_bytes.all.current"], stats["requested_bytes.all.peak"]) == (6 * MiB, 16 * MiB)
        assert (ledger.bytes_of("cudaMalloc"), ledger.bytes_of("context")) == (6 * MiB, 523 * MiB)
        assert ledger.measured and "523 MiB  context" in str(ledger)
        assert corral.reset_peaks() and corral.stat("requested_bytes.all.peak", 1) == 6 * MiB
        with pytest.raises(corral.CorralError, match="no statistic 'peak'"):
            corral.stat("peak", 1)
        with pytest.raises(corral.CorralError, match="no context on GPU 0, only on 1"):
            corral.stat("num_ooms")
        set_device(0)
        with pytest.raises(corral.CorralError, match="GPUs 0, 1: name one"):
            corral.ledger()
    """)


def test_a_span_sees_a_block_that_is_reused_and_freed_at_once(under_corral):
    under_corral("""
        for _ in range(20):
            with corral.Span() as span:
                free(malloc(1))
            assert span.peak_bytes == MiB and span.alive() == []
    """)


def test_idle_memory_is_released(under_corral):
    under_corral("""
        for _ in range(20):
            free(malloc(8))
        assert corral.stat("reserved_bytes.all.current") > 0
        assert corral.release_idle() and corral.stat("reserved_bytes.all.current") == 0
    """, CORRAL_IDLE_SECONDS="600")


def test_a_finding_has_its_python_line(under_corral):
    under_corral("""
        def prefetch():
            make_event()
        set_device(1)
        malloc(1)
        in_thread(prefetch)
        [finding] = corral.findings()
        assert (finding.kind, finding.severity, finding.device) == ("unset-device", "error", 0)
        assert (finding.place.function, finding.place.line) == ("prefetch", 4)
    """)


def test_phases_nest_and_reach_the_report(under_corral, user):
    under_corral("""
        malloc(1)
        with corral.phase("load"):
            pass
        assert corral.mark("größer")
        with pytest.raises(KeyError), corral.phase("step"):
            raise KeyError
    """)
    phases = json.loads((user.directory / "report.json").read_text())["phases"]
    assert [phase["name"] for phase in phases] == ["load", "after load", "größer", "step", "größer"]


def test_a_phase_that_has_ended_does_not_resume_when_blocks_overlap(under_corral):
    under_corral("""
        import asyncio
        async def work(name):
            with corral.phase(name):
                await asyncio.sleep(0)
        async def both():
            await asyncio.gather(work("load"), work("save"))
        malloc(1)
        corral.mark("epoch")
        asyncio.run(both())
        assert [phase.name for phase in corral.snapshot().phases] == ["epoch", "load", "save", "save", "epoch"]
    """)


def test_the_report_is_written_on_demand_and_the_command_reads_it(under_corral, user):
    under_corral("""
        malloc(3)
        corral.write_report()
        corral.write_report("copy.json")
        for name in "report.json", "copy.json":
            assert corral.load_report(name).device().stats["requested_bytes.all.current"] == 3 * MiB
    """, CORRAL_REPORT_SECONDS="0")
    assert "GPU 0" in user.run("corral", "summary", "copy.json")


def test_a_report_that_has_nowhere_to_go_is_an_error(user):
    user.write("program.py", PRELUDE + "malloc(1)\ncorral.write_report()")
    assert "CorralError: the report cannot be written to CORRAL_REPORT=" in user.run(
        "corral", "run", "--report", "missing/report.json", "--", user.python, "program.py", status=1)


def test_texts_and_spans_are_given_back(under_corral):
    under_corral("""
        malloc(1)
        given_back, real_free = [], corral.library._loaded.free
        corral.library._loaded.free = lambda text: given_back.append(real_free(text))
        corral.snapshot()
        assert len(given_back) == 1
        with corral.Span() as span:
            number = span._id
        del span
        assert not corral.library.call("corral_span_end", number)
    """)


def test_a_span_counts_its_own_allocations_of_every_kind_at_one_moment(under_corral):
    under_corral("""
        older = malloc(100)
        with corral.Span() as span:
            free(older)
            first = malloc(8)
            managed = allocate(runtime.cudaMallocManaged, 4, 1)
            pinned = allocate(runtime.cudaMallocHost, 50)
            free(managed)
            with corral.Span() as inner:
                in_thread(lambda: malloc(2))
        malloc(64)
        assert (span.peak_bytes, inner.peak_bytes) == (12 * MiB, 2 * MiB)
        assert [(each.kind, each.stack.place.line) for each in span.at_peak()] == [("cudaMalloc", 6), ("managed", 7)]
        assert [each.bytes // MiB for each in span.alive()] == [50, 8, 2]
        free(first)
        assert [each.bytes // MiB for each in span.alive()] == [50, 2]
        assert corral.stat("requested_bytes.all.peak") == 100 * MiB
        runtime.cudaDeviceReset()
        assert span.alive() == []
    """)


def test_a_span_can_be_read_at_exit(under_corral):
    assert "8 MiB in 1 cudaMalloc block" in under_corral("""
        import atexit
        atexit.register(lambda: print(*span.alive()))
        with corral.Span() as span:
            malloc(8)
    """)


def test_a_span_may_begin_before_cuda_and_keeps_gpus_apart(under_corral):
    under_corral("""
        with corral.Span() as span:
            for device in 0, 1:
                set_device(device)
                malloc(4 + device)
        assert span.peak_bytes == 5 * MiB
        assert [(each.device, each.bytes) for each in span.at_peak()] == [(1, 5 * MiB), (0, 4 * MiB)]
    """)


def test_spans_come_and_go_while_threads_allocate(under_corral):
    under_corral("""
        from concurrent.futures import ThreadPoolExecutor
        def churn(_):
            for _ in range(500):
                with corral.Span():
                    free(malloc(1))
        with corral.Span() as span, ThreadPoolExecutor(4) as pool:
            list(pool.map(churn, range(4)))
        assert MiB <= span.peak_bytes <= 4 * MiB and span.alive() == []
    """)


def test_a_forked_child_has_spans_of_its_own(under_corral):
    under_corral("""
        import os
        with corral.Span() as parents:
            if os.fork() == 0:
                with corral.Span() as span:
                    malloc(2)
                with pytest.raises(corral.CorralError, match="not entered in this process"):
                    parents.peak_bytes
                os._exit(span.peak_bytes // MiB)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 2
    """)


def test_the_module_runs_the_command_and_hands_on_no_ignored_signal(user):
    program = ["run", "--", "grep", "SigIgn", "/proc/self/status"]
    assert user.run(user.python, "-m", "corral", *program).splitlines()[0] == \
        user.run("corral", *program).splitlines()[0]


@pytest.mark.skipif(not shutil.which("cc"), reason="no cc")
def test_a_c_program_has_the_same_through_the_header(user):
    user.run("cc", "-Wall", "-Werror", f"-I{SOURCE}", HERE / "header_test.c", BUILD / "tests/sim/libcudart.so", "-ldl")
    user.run("corral", "run", "--", "./a.out")
    user.run("./a.out", status=3)
