"""Kokkos on CUDA, from `Kokkos_ROOT`."""

import signal
from pathlib import Path

import pytest

from harness import KOKKOS_ROOT, Recording, build_with_kokkos, execute, labels, record, wakeline

MS = 1_000_000


@pytest.fixture(scope="module")
def program():
    if not KOKKOS_ROOT:
        pytest.skip("needs a Kokkos for the GPU in Kokkos_ROOT")
    return build_with_kokkos("../gpu/programs/kokkos_cuda.cpp")


def test_gpu_work_lands_on_its_label_once(program, mode):
    run = record(program, "timed", options=["--quiet"])
    assert (run.result.stderr, run.warnings) == ("", {})
    spin = run.row("spin", "for")
    assert (spin["count"], spin["gpu"]["operations"]) == (40, 40)
    # The program's own events also count the gap in which the first launch loads its kernel.
    assert spin["device_ns"] == pytest.approx(40 * 2 * MS, rel=0.01)
    assert spin["device_ns"] < float(run.result.stdout) * MS * 1.01
    assert spin["exposed_ns"] > 0.9 * spin["device_ns"] > spin["total_ns"]
    assert not [row for row in run.rows("kernel") if "Spin" in row["name"]]
    assert run.row("sum", "reduce")["gpu"]["launches"][0]["count"] == 3
    copy = run.row("field (Cuda) -> field_mirror (Host)")
    assert copy["bytes"] == 8 << 22
    assert copy["device_ns"] > 0
    assert labels(run.space("Cuda")["at_peak"])["field"] == 8 << 22
    assert [row["name"] for row in run.rows("fence") if row["count"] >= 40] == []


def test_two_instances_still_overlap(program, mode):
    run = record(program, "overlap")
    both = run.row("left")["device_ns"] + run.row("right")["device_ns"]
    assert both == pytest.approx(100 * MS, rel=0.02)
    assert run.process["gpus"][0]["busy_ns"] < 0.6 * both


def test_a_fault_leaves_what_was_running_and_allocated(program, mode):
    run = record(program, "fault")
    assert run.result.returncode == -signal.SIGABRT
    assert run.process["gpu_fault"]["error"] == "CUDA_ERROR_ILLEGAL_ADDRESS"
    assert run.process["gpu_fault"]["kernels"] == ["stray"]
    assert run.process["open"] == ["step", "after stray"]
    assert labels(run.space("Cuda")["live"])["field"] == 8000


def test_a_plain_tool_library_traces_the_gpu_too(program, mode):
    agent = wakeline("env").stdout.split("KOKKOS_TOOLS_LIBS=")[1].split()[0]
    result = execute(program, "timed", env={"KOKKOS_TOOLS_LIBS": agent, "WAKELINE_OUTPUT": "run"})
    spin = Recording(Path("run")).row("spin")
    assert spin["gpu"]["operations"] == 40
    assert spin["device_ns"] == pytest.approx(float(result.stdout) * MS, rel=0.01)
