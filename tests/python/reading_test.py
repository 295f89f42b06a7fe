"""Loading saved reports, sound and unsound."""

import json

import pytest
from conftest import SOURCE

import corral

RELEASED = SOURCE / "tests/cli/released/report-1.json"
TEXT = RELEASED.read_text()


def changed(change):
    report = json.loads(TEXT)
    change(report)
    return json.dumps(report).encode()


def test_a_released_report_loads():
    report, raw = corral.load_report(RELEASED), json.loads(TEXT)
    assert (report.complete, report.process.pid, report.raw) == (True, 30552, raw)
    assert (report.findings[0].kind, report.findings[0].thread_name) == ("unset-device", "prefetch")
    assert report.findings[0].place.line > 0
    assert not report.device(1).ledger.measured and report.device(1).ledger.peak_total_bytes > 0
    peak = next(each for each in raw["devices"] if each["ordinal"] == 1)["stats"]["requested_bytes"]["all"]["peak"]
    assert report.device(1).stats["requested_bytes.all.peak"] == peak > 0


def test_a_mistyped_kind_is_not_taken_for_an_empty_one():
    schema = json.loads((SOURCE / "docs/report.schema.json").read_text())
    kinds = schema["definitions"]["ledger_entry"]["properties"]["kind"]["enum"]
    ledger = corral.Ledger(total_bytes=0, entries=[])
    assert {ledger.bytes_of(kind) for kind in kinds} == {0}
    with pytest.raises(ValueError, match="no kind 'tensors'; there are tensor, "):
        ledger.bytes_of("tensors")


def test_a_suppressed_finding_does_not_read_as_an_error(tmp_path):
    (tmp_path / "saved.json").write_bytes(changed(lambda report: report["findings"][0].update(suppressed=True)))
    assert str(corral.load_report(RELEASED).findings[0]).startswith("error [unset-device]: thread")
    assert str(corral.load_report(tmp_path / "saved.json").findings[0]).startswith("suppressed error [unset-device]")


@pytest.mark.parametrize("text", [
    TEXT.encode("utf-8-sig"), TEXT.replace("\n", "\r\n").encode("utf-16"),
    json.dumps(json.loads(TEXT, parse_int=float)).encode(), changed(lambda report: report["process"].update(new=[1])),
], ids=["a byte order mark", "UTF-16", "doubles", "an unknown key"])
def test_a_report_that_another_tool_saved_loads_alike(tmp_path, text):
    (tmp_path / "saved.json").write_bytes(text)
    assert corral.load_report(tmp_path / "saved.json") == corral.load_report(RELEASED)


BAD = {
    "is empty": b" \n",
    "is not JSON": b"time_ns,tid\n",
    "is not JSON, so": b"\x1f\x8b\x08\xff\xfe\xfd",
    "is not valid JSON at line 2": b"{}\nend",
    "is not valid JSON at line 3": TEXT.replace("true", "yes", 1).encode(),
    "is JSON, but not a corral report": b'{"name": "x"}',
    "nests deeper than the limit": b"[" * 200_000 + b"]" * 200_000,
    "is not valid JSON at line 1": changed(lambda report: report["process"].update(elapsed=float("nan"))),
    "holds a number that is too large": b"[" + b"9" * 5000 + b"]",
    "has schema version 2": changed(lambda report: report.update(schema_version=2)),
    "is damaged: findings is missing": changed(lambda report: report.pop("findings")),
    "is damaged: process.pid is not a whole number": changed(lambda report: report["process"].update(pid=True)),
    "is damaged: devices[0] is not an object": changed(lambda report: report.update(devices=[3])),
    "is damaged: findings[0].severity is none of": changed(lambda report: report["findings"][0].update(severity="x")),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_named_with_the_cause(tmp_path, cause):
    (tmp_path / "bad.json").write_bytes(BAD[cause])
    with pytest.raises(corral.BadReportError) as raised:
        corral.load_report(tmp_path / "bad.json")
    assert str(raised.value).startswith(f"{tmp_path}/bad.json {cause}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_is_called_truncated_wherever_it_was_cut(tmp_path, encoding):
    text = '{"größe": [true, null, -1.5e-3, "\\u00e9\\n"], "process": {}}'.encode(encoding)
    for length in range(4, len(text)):
        (tmp_path / "cut.json").write_bytes(text[:length])
        with pytest.raises(corral.BadReportError, match="is truncated"):
            corral.load_report(tmp_path / "cut.json")


def test_an_endless_file_is_not_read_to_its_end():
    with pytest.raises(corral.BadReportError, match="is larger than the limit"):
        corral.load_report("/dev/zero")


@pytest.mark.parametrize("own", ["/home/ada/train.py", "/usr/src/app/train.py", "/usr/local/app/train.py"])
def test_the_place_is_the_innermost_line_that_is_not_a_librarys(tmp_path, own):
    files = ["", "/usr/local/cuda-13.0/include/thrust/copy.h", "/opt/gcc/include/c++/12/thread", "<string>",
             "/env/lib/python3.12/threading.py", "/target/site-packages/torch/nn.py", own, "/home/ada/main.py"]
    stacks = [{"id": 1, "python_frames": [{"file": file} for file in files]}]
    (tmp_path / "saved.json").write_bytes(changed(lambda report: report.update(stacks=stacks)))
    assert corral.load_report(tmp_path / "saved.json").stacks[0].place.file == own


def test_a_ledger_that_was_not_measured_says_so():
    assert str(corral.Ledger(1 << 20, [])).endswith("1 MiB  in all (an estimate)")


def test_a_directory_is_not_a_report(tmp_path):
    with pytest.raises(corral.BadReportError, match="is a directory"):
        corral.load_report(tmp_path)
