"""The real agent, driven end to end by test doubles of HIP and of both generations of the SDK."""

import gzip
import json
import re
import signal
from pathlib import Path

import numpy as np
import pytest

from harness import execute, labels, marked_lines, record, wakeline, words
from known_views import dumps
from rocm.machine import captured, install, topology

MS = 1_000_000


@pytest.fixture(params=[0, 1], ids=["sdk-0", "sdk-1"])
def program(request, monkeypatch):
    topology()
    return install(monkeypatch, request.param)


def test_operations_land_on_their_rows(program):
    run = record(program, "work")
    assert (run.result.stdout, run.warnings) == ("done\n", {})
    assert {
        name: (run.row(name)["count"], run.row(name)["device_ns"])
        for name in ["beside", "stencil(double*)", "labelled", "memset"]
    } == {
        "beside": (1, 400 * MS),
        "stencil(double*)": (1, 100 * MS),
        "labelled": (1, 100 * MS),
        "memset": (1, 3000),
    }
    assert (run.paths()["graph launch", "inner"]["count"], run.row("inner")["count"]) == (6, 6)
    assert run.row("step")["device_total_ns"] == 600 * MS
    launch = run.row("beside")["gpu"]["launches"][0]
    assert (launch["grid"], launch["block"], launch["registers"]) == ([40, 1, 1], [256, 1, 1], 24)
    assert [run.row(f"memcpy {way}")["bytes"] for way in ["host to device", "device to host"]] == [
        8000,
        800,
    ]
    assert (run.row("all of it")["max_ns"] > 400 * MS, run.process["events"][0]["name"]) == (
        True,
        "tick",
    )
    assert (run.space("HIP runtime")["peak_bytes"], run.space("HIP runtime")["live"]) == (8000, [])
    assert [it["device"] for it in run.process["gpus"]] == [0, 3]
    assert [it["index"] for it in run.process["devices"] if it["used"]] == [0, 3]


def test_an_asynchronous_copy_to_pageable_memory_is_a_wait(program):
    row = record(program, "pageable").row("awaited")
    assert row["exposed_ns"] > row["device_ns"] / 2


def test_gpu_light_says_that_it_traces_as_on_does(program):
    run = record(program, "work", options=["--gpu", "light"])
    assert list(run.warnings) == ["light-unavailable"]
    assert (run.row("beside")["device_ns"], run.row("beside")["device_is_estimate"]) == (
        400 * MS,
        False,
    )


def test_capture_says_that_it_is_not_available(program):
    run = record(program, "work", options=["--capture", "*:1"])
    assert "not available on AMD GPUs" in run.warnings["capture-refused"]
    assert (run.result.returncode, "capture-missed" in run.warnings) == (0, False)


def test_a_wait_awaits_only_its_own_stream_although_they_share_a_queue(program):
    run = record(program, "work", "waits")
    exposed = [
        run.row(name)["exposed_ns"] / MS for name in ["stencil(double*)", "labelled", "beside"]
    ]
    # A thread that wakes late begins its next wait late.
    begins, ends = map(float, run.result.stdout.split()[:3]), [100, 200, 400]
    waited = [max(end - begin, 0) for begin, end in zip(begins, ends, strict=True)]
    assert exposed == pytest.approx(waited, abs=45)


def test_a_kill_keeps_what_had_been_fetched(program):
    run = record(program, "killed")
    assert (run.row("early")["device_ns"], list(run.warnings)) == (MS, ["gpu-tail"])


def test_the_captured_run_comes_out_whole_and_on_the_right_device(program):
    with gzip.open(captured("rocprofv3/908_results.json.gz")) as file:
        (capture,) = json.load(file)["rocprofiler-sdk-tool"]
    agents = {it["id"]["handle"]: it for it in capture["agents"] if it["type"] == 2}
    symbols = {it["kernel_id"]: it["kernel_name"] for it in capture["kernel_symbols"]}
    topology([it["location_id"] >> 8 for it in agents.values()])
    with open("dispatches", "w") as out:
        for it in capture["buffer_records"]["kernel_dispatch"]:
            info = it["dispatch_info"]
            gpu = agents[info["agent_id"]["handle"]]["node_id"] - 2
            sizes = info["grid_size"]["x"], info["workgroup_size"]["x"]
            name = symbols.pop(info["kernel_id"], "-")
            print(
                info["kernel_id"],
                name,
                gpu,
                *sizes,
                it["end_timestamp"] - it["start_timestamp"],
                file=out,
            )
    run = record(program, "replay", "dispatches", env={"ROCR_VISIBLE_DEVICES": "5,0"})
    kernels = run.rows("kernel")
    assert (sum(it["count"] for it in kernels), sum(it["device_ns"] for it in kernels)) == (
        43_915,
        4_441_741_378,
    )
    assert [(it["device"], it["operations"]) for it in run.process["gpus"]] == [(1, 43_915)]
    assert [it["pci"] for it in run.process["devices"] if it["used"]] == ["0000:75:00.0"]
    assert run.warnings == {} and run.text()


@pytest.mark.parametrize(("major", "cause"), [(None, "was not found"), (2, "is version 2.6.0")])
def test_without_a_known_sdk_the_program_runs_on_and_the_report_says_why(monkeypatch, major, cause):
    topology()
    program = install(monkeypatch, major)
    run = record(program, "work")
    assert (run.result.returncode, run.row("labelled")["device_ns"]) == (0, None)
    assert cause in run.warnings["rocm-untraced"]
    assert {it["used"] for it in run.process["devices"]} == {None}
    assert "ROCP_TOOL_LIBRARIES" not in wakeline("env").stdout
    assert list(record(program, "killed", into="silent").warnings) == ["rocm-untraced"]


def test_a_record_that_is_made_at_the_exit_is_not_lost(program):
    assert record(program, "work", env={"DOUBLE_FLAW": "late"}).row("elsewhere")["device_ns"] == MS


def test_a_machine_that_lacks_what_the_launcher_found_runs_the_program_all_the_same(program):
    run = record("sh", "-c", f"rm rocm/lib/librocprofiler-sdk.so; {program} work")
    assert (run.result.stdout, "not on this machine" in run.warnings["rocm-untraced"]) == (
        "done\n",
        True,
    )


def test_an_sdk_that_does_not_load_is_not_named_to_rocm(program):
    Path("rocm/lib/librocprofiler-sdk.so").unlink()
    Path("rocm/lib/librocprofiler-sdk.so").write_text("not a library")
    run = record(program, "work")
    assert (run.result.returncode, "does not load" in run.warnings["rocm-untraced"]) == (0, True)


def test_gpu_off_leaves_the_sdk_alone_and_another_tool_keeps_its_place(program):
    assert record(program, "work", options=["--gpu", "off"]).process["gpus"] == []
    lines = wakeline("env", env={"ROCP_TOOL_LIBRARIES": "/their/tool.so"}).stdout
    assert re.search("export ROCP_TOOL_LIBRARIES=/their/tool.so:/.*rocm.so:\n", lines)


@pytest.mark.parametrize(
    ("function", "code"),
    [
        ("query_available_agents", "rocm-untraced"),
        ("iterate_callback_tracing_kind_operations", "rocm-untraced"),
        ("create_context", "rocm-untraced"),
        ("create_buffer", "rocm-untraced"),
        ("configure_buffer_tracing_service", "rocm-untraced"),
        ("configure_callback_tracing_service", "rocm-untraced"),
        ("start_context", "rocm-untraced"),
        ("flush_buffer", "gpu-flush-failed"),
        ("iterate_agent_supported_counters", "counters-unavailable"),
        ("configure_callback_dispatch_counting_service", "counters-unavailable"),
        ("create_counter_config", "counters-unavailable"),
    ],
)
def test_any_call_may_fail(monkeypatch, function, code):
    topology()
    env = {"DOUBLE_FAIL": f"rocprofiler_{function}:1"}
    run = record(install(monkeypatch), "work", options=["--counters", "rocm:::SQ_WAVES"], env=env)
    assert (run.result.stdout, "an injected failure (status 1)" in run.warnings[code]) == (
        "done\n",
        True,
    )
    assert (run.row("labelled")["device_ns"] is not None) == code.startswith("counters")


@pytest.mark.parametrize(
    ("flaw", "code", "lost"),
    [
        ("drops", "lost-events", 13),
        ("short", "lost-events", 13),
        ("untimed", "gpu-records-missing", 0),
    ],
)
def test_records_may_be_dropped_or_unreadable(program, flaw, code, lost):
    run = record(program, "work", env={"DOUBLE_FLAW": flaw})
    assert (run.process["lost_events"], code in run.warnings) == (lost, True)


def test_counters_are_on_each_dispatchs_row(program):
    names = ["rocm:::SQ_WAVES:device=0", "rocm:::SQ_INSTS_VALU:instance=1", "rocm:::GPU_UTIL"]
    run = record(program, "work", options=["--counters", ",".join(names)])
    assert run.row("labelled")["counters"] == dict(zip(names, [160, 320, 62.5], strict=True))
    assert list(run.row("elsewhere")["counters"]) == sorted(names[1:])
    assert (run.row("inner")["counted_kernels"], run.row("inner")["counters"][names[2]]) == (
        6,
        62.5,
    )
    assert list(run.warnings) == ["counters-serialised"]
    run = record(
        program, "work", options=["--force", "--counters", names[0], "--counters-kernel", "stencil"]
    )
    assert [row["name"] for row in run.process["rows"] if row["counters"]] == ["stencil(double*)"]


def test_counters_are_listed_and_mistakes_are_caught(program):
    assert "Waves sent" in wakeline("counters", "waves").stdout
    for name, advice in [
        ("SQ_WAVE", '"rocm:::SQ_WAVES"'),
        ("SQ_WAVES:device=8", "no ROCm device 8"),
    ]:
        result = wakeline("run", "--counters", f"rocm:::{name}", "--", program)
        assert (result.returncode, advice in result.stderr) == (125, True)
    for names, code, advice in [
        ("SQ_WAVES,rocm:::SQ_INSTS_VALU,rocm:::SQ_INSTS_SALU", "counters-unavailable", "one pass"),
        ("SQ_WAVES:instance=4", "counters-partial", "instances are 0 to 3"),
    ]:
        assert (
            advice
            in record(
                program, "work", options=["--force", "--counters", f"rocm:::{names}"]
            ).warnings[code]
        )


def test_event_sets_and_their_classes_of_error(program):
    def answer(*options, **env):
        env = {"WAKELINE_ROCM_EVENT_SETS": "1", **env}
        return record(program, "set", options=["--force", *options], env=env).result.stdout

    sample = "rocprofiler_sample_device_counting_service"
    assert answer() == "160 640 320 1280\n"
    assert answer(DOUBLE_FAIL=f"{sample}:7").startswith("100 7 rocprofiler-sdk cannot read")
    assert answer("--counters", "rocm:::SQ_WAVES").startswith(
        "205 0 rocm device 0 is being counted on"
    )
    assert answer(DOUBLE_FAIL=f"{sample}:29").startswith("300 0")
    assert answer(WAKELINE_ROCM_EVENT_SETS="").startswith("400 0 AMD's counters are not set up")


@pytest.mark.parametrize(
    ("death", "option"), [(signal.SIGABRT, "--dump"), (signal.SIGKILL, "--snapshot=solve")]
)
def test_views_with_a_header_of_256_bytes_come_back(program, death, option):
    run = record(program, "arrays", str(int(death)), options=[option])
    assert run.result.returncode == -death, run.result.stderr
    (dump,) = dumps()
    view = dump["by_label"]["T"]
    assert (view["space"], view["whole"], view["dtype"]) == ("HIP", True, "float64")
    assert (view["values"] == 3000 + np.arange(1000)).all()
    assert "memcpy device to host" not in [row["name"] for row in run.process["rows"]]


def test_the_self_test_passes_and_fails_as_it_should(program):
    result = wakeline("doctor", "--self-test")
    assert (result.returncode, result.stdout.count("  pass  ")) == (0, 5), result.stdout
    result = wakeline("doctor", "--self-test", env={"DOUBLE_GPU": "2"})
    assert (result.returncode, "FAIL  inventory" in result.stdout) == (1, True)
    assert (
        "rocprofiler-sdk" in wakeline("doctor").stdout and execute(program, "work").returncode == 0
    )


def test_memory_is_named_for_its_line_and_a_failure_says_what_held_it(program):
    run = record(program, "hoard")
    at = {mark: f"program.cpp:{line}" for mark, line in marked_lines("../rocm/program.cpp").items()}
    space, held = run.space("HIP runtime"), {at["hoard"]: 500_000, at["little"]: 3000}
    failed = space["failed"]
    assert labels(space["at_peak"]) == labels(failed["held"]) == held
    assert (failed["label"], failed["bytes"], failed["count"]) == (at["greedy"], 1 << 40, 1)
    assert f"No room 1.00 TiB for {at['greedy']}" in words(run.result.stderr)
