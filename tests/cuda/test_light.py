"""`--gpu light`: the real agent's hook, against a test double of the CUDA driver."""

import csv
import fcntl
import json
import os
import pty
import shutil
import signal
import struct
import termios
from pathlib import Path

import pyarrow.parquet
import pytest

from cuda_programs import INCLUDE, MS, assert_a_hang_names_its_kernels, counts, double
from harness import build, record, same_as_without_us, wakeline, words


@pytest.fixture(autouse=True)
def light(monkeypatch):
    monkeypatch.setenv("WAKELINE_GPU", "light")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(double().parent))


@pytest.fixture
def program():
    return build("../cuda/program.c", INCLUDE, double())


def assert_near(row, ns):
    assert row["device_is_estimate"]
    assert abs(row["device_ns"] - ns) <= max(row["device_error_ns"], ns / 10), row


def test_every_form_of_launch_is_counted_and_timed(program):
    run = record(program, "launches", env={"LD_DEBUG": "files"})
    assert (run.result.returncode, run.warnings) == (0, {})
    assert "libcupti" not in run.result.stderr
    kernels = {row["name"]: (row["count"], row["gpu"]["operations"]) for row in run.rows("kernel")}
    expected = {"brief": 5000, "slow": 10, "extended": 3, "cooperative": 4, "own": 1}
    assert kernels == {name: (count, count) for name, count in expected.items()}
    assert_near(run.row("brief"), 100 * MS)
    assert_near(run.row("slow"), 50 * MS)
    (shape,) = run.row("extended")["gpu"]["launches"]
    assert (shape["grid"], shape["block"], shape["registers"]) == ([2, 3, 1], [64, 1, 1], 24)
    assert run.row("own")["gpu"]["launches"][0]["stream"] != shape["stream"]
    assert run.row("slow")["location"].startswith("program.c:")
    assert run.process["gpus"][0]["timing"] == "estimated"


def test_a_first_launch_that_waits_for_earlier_work_keeps_its_time(program):
    run = record(program, "loading", env={"DOUBLE_LOADS": "1"})
    assert_near(run.row("first"), 200 * MS)
    assert_near(run.row("second"), 200 * MS)


def test_the_second_reading_makes_up_for_a_first_launch_that_returned_late(program):
    run = record(program, "launches", env={"DOUBLE_LOADS": "1"})
    assert run.row("cooperative")["device_ns"] == pytest.approx(0.4 * MS, rel=0.1)


@pytest.mark.parametrize("linking", [(), ("-Wl,--enable-new-dtags,-rpath,/nowhere",)])
def test_every_way_of_finding_a_function_is_hooked_and_dlsym_means_what_it_did(linking):
    run = same_as_without_us(build("../cuda/lookups.c", INCLUDE, "-rdynamic", *linking))
    assert run.result.stdout.startswith(
        "before nowhere\nprivate nowhere\ndefault lookups\nnext nowhere\nnext libc.so.6\nundefined"
    )
    assert [it["count"] for it in run.row("found")["gpu"]["launches"]] in ([2, 1], [1, 2])


def test_copies_have_exact_bytes_and_one_to_pageable_memory_waits(program):
    run = record(program, "copies")
    assert counts(run)["transfers"] == {
        ("memcpy host to device (pageable)", 3, 12 << 20),
        ("memcpy device to host (pageable)", 51, 464),
        ("memcpy device to device", 2, (1 << 20) + 3000),
        ("memset", 1, 4000),
    }
    assert run.row("slow")["exposed_ns"] > 100 * MS


def test_pitched_and_virtual_memory_are_counted_until_nothing_holds_them(program):
    space = record(program, "memory").space("CUDA driver")
    assert space["peak_bytes"] == 7 << 20
    assert sum(it["bytes"] for it in space["live"]) == 2 << 20


def test_a_capture_is_not_spoilt_and_a_graphs_kernels_count_at_each_replay(program):
    run = record(program, "graph")
    assert (run.result.returncode, run.warnings) == (0, {}), run.result.stderr
    rows = ["graph launch", "first", "second", "slow"]
    assert [run.row(it)["count"] for it in rows] == [25, 26, 51, 2]
    assert_near(run.row("first"), 26 * MS)
    assert_near(run.row("second"), 153 * MS)


def test_streams_overlap_unless_one_waits_for_another(program):
    run = record(program, "streams")
    assert run.process["gpus"][0]["busy_ns"] == pytest.approx(400 * MS, rel=0.15)
    assert run.row("second")["exposed_ns"] > 100 * MS
    assert run.row("own")["exposed_ns"] == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_kernel_of_random_length_is_within_its_stated_error(program, seed):
    run = record(program, "varying", str(seed))
    assert_near(run.row("brief"), int(run.result.stdout))


def test_threads_launch_side_by_side(program):
    run = record(program, "threads")
    assert (run.row("brief")["gpu"]["operations"], run.warnings) == (8000, {})


def test_the_error_allows_for_streams_that_share_the_gpu(program):
    assert record(program, "turns").row("brief")["device_error_ns"] > 3 * MS


def test_streams_that_wait_for_each_other_do_not_share_it(program):
    assert record(program, "turns", "waiting").row("brief")["device_error_ns"] < 3 * MS


def test_a_refused_launch_keeps_its_error_and_is_no_operation(program):
    run = same_as_without_us(program, "refused")
    assert (run.result.returncode, run.warnings) == (0, {})
    assert run.process["gpus"][0]["operations"] == 1


@pytest.mark.parametrize("how", ["unawaited", "_exit", "abort", "fork", "reset"])
def test_no_way_of_ending_loses_an_operation(program, how):
    run = record(program, "end", how)
    assert run.result.returncode == (-signal.SIGABRT if how == "abort" else 0), run.result.stderr
    assert (run.row("brief")["gpu"]["operations"], run.warnings) == (100, {})
    assert how != "reset" or run.row("slow")["gpu"]["operations"] == 10


@pytest.mark.parametrize("declared", [{}, {"CUDA_LAUNCH_BLOCKING": "1"}])
def test_a_launch_that_waits_for_its_kernel_does_not_hang_behind_the_gate(program, declared):
    run = record(program, "end", "_exit", env={"DOUBLE_BLOCKS": "1", **declared})
    assert (run.result.returncode, run.row("brief")["gpu"]["operations"]) == (0, 100)


def test_a_wait_on_one_gpu_does_not_clear_the_suspects_of_another(program):
    run = record(program, "fault")
    assert run.process["gpu_fault"]["kernels"] == ["stray"]


def test_a_hang_names_the_kernels_that_it_waits_for(program):
    assert_a_hang_names_its_kernels(program)
    assert record(program, "streams", into="healthy").process["gpu_wait"] is None


def test_time_in_the_driver_goes_to_the_function_that_was_called(program, tmp_path):
    shutil.copy(double(), tmp_path / "libcuda.so.1")
    run = record(program, "launches", "50000", env={"LD_LIBRARY_PATH": str(tmp_path)})
    functions = [it["name"] for it in run.process["profile"]["functions"]]
    assert (functions[0], "wait_for" in functions) == ("cuCtxSynchronize", False)


def test_folding_keeps_the_estimates(program):
    run = record(program, "threads", "6000", options=["--max-size", "1M"])
    assert run.process["folded_until_ns"]
    assert run.row("brief")["gpu"]["operations"] == 24_000
    assert_near(run.row("brief"), 240 * MS)


@pytest.mark.parametrize(
    ("setting", "code"),
    [("WAKELINE_CUPTI", "cupti-unusable"), ("CUDA_INJECTION64_PATH", "other-profiler")],
)
def test_gpu_on_falls_back_when_it_cannot_have_cupti(program, setting, code):
    run = record(program, "launches", options=["--gpu", "on"], env={setting: "/absent.so"})
    assert list(run.warnings) == [code]
    assert "as under --gpu light" in run.warnings[code]
    assert_near(run.row("slow"), 50 * MS)


def test_so_it_does_under_a_profiler_that_it_has_started(program):
    inner = ["env", "CUDA_INJECTION64_PATH=/absent.so", program, "launches"]
    run = record(*inner, options=["--gpu", "on"])
    assert (list(run.warnings), run.row("slow")["count"]) == (["cupti-taken"], 10)


def test_a_driver_that_is_too_old_is_named(program):
    env = {"LD_LIBRARY_PATH": str(double("-DOLD").parent), "WAKELINE_CUPTI": "/absent.so"}
    run = record(program, "launches", env=env)
    assert run.result.returncode == 0
    assert "cuFuncGetName" in run.warnings["light-unavailable"]


def test_the_option_beats_the_sites_setting_and_a_wrong_one_is_explained(program):
    assert record(program, "launches", options=["--gpu", "off"]).process["gpus"] == []
    assert record(program, "launches", env={"WAKELINE_GPU": " Light "}, into="b").process["gpus"]
    refused = wakeline("run", "--", program, env={"WAKELINE_GPU": "lite"})
    assert 'WAKELINE_GPU is "lite". Set it to on, light or off' in refused.stderr


def test_estimates_are_marked_wherever_they_are_shown(program):
    run = record(program, "launches")
    text = run.text()
    assert "GPU 0, estimated: busy" in text
    assert any("~" in line and "±" in line for line in text.splitlines() if "slow" in line)
    assert "~" in run.result.stderr

    def exported(form, name):
        assert wakeline("export", "run", "--format", form, "-o", name).returncode == 0
        return Path(name)

    tables = [
        csv.DictReader(exported("csv", "a.csv").open()),
        pyarrow.parquet.read_table(exported("parquet", "a")).to_pylist(),
    ]
    for table in tables:
        marks = {(it["track"], str(it["estimated"]).lower()) for it in table}
        assert marks == {("gpu", "true"), ("thread", "false")}
    for form in ["chrome", "geopm"]:
        assert "estimated" in exported(form, form).read_text()
    assert json.loads(exported("hatchet", "h.json").read_text())["device_is_estimate"]


def test_a_gate_fails_for_a_slower_kernel_and_allows_for_the_error(program):
    record(program, "launches", "20000", into="a"), record(program, "launches", "60000", into="b")
    answer = wakeline("diff", "a", "b", "--fail-slower", "10%", "--json")
    found = json.loads(answer.stdout)
    (gate,) = found["gates"]
    assert "slow" in [it["name"] for it in gate["breaches"]]
    assert "estimates" in words(" ".join(gate["notes"]))
    assert next(it for it in found["rows"] if it["name"] == "slow")["error_ns"] > 0


def test_names_get_the_terminals_whole_width():
    label = "_".join(f"part{it}" for it in range(20))
    record(build("awkward.c"), "names", label)
    for columns, is_whole in [(200, True), (80, False)]:
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        wakeline("report", "run", "--top", "2", capture_output=False, stdout=theirs)
        table = os.read(ours, 1 << 16).decode().partition("Time")[2]
        assert (label in table) == is_whole
        os.close(ours), os.close(theirs)
