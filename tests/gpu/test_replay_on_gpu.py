"""`--capture` and `replay` on a real GPU, and under NVIDIA's own tools."""

from pathlib import Path

import pytest

import replay_checks
from harness import KOKKOS_ROOT, WAKELINE, build, build_with_kokkos, execute, marked_lines, record
from known_views import dumps
from replay_checks import captured, replay, verdicts

SOURCE = "../gpu/programs/replayed.cu"


def with_the_driver(*flags):
    return build("../cuda/replayed.c", "-lcuda", *flags, compiler=("nvcc", "-g"))


@pytest.fixture
def program():
    return with_the_driver()


@pytest.fixture
def solver():
    return build(SOURCE, "-lineinfo")


@pytest.mark.parametrize("options", [[], ["--relocate"]])
def test_a_launch_replays_however_it_got_to_its_array(program, options):
    replay_checks.every_way_to_an_array_replays(program, 1, options)


@pytest.mark.parametrize("check", replay_checks.NEED_ONLY_THE_PROGRAM)
def test_as_on_the_double(program, check):
    check(program)


def test_a_changed_kernel_is_compared(program):
    Path("changed.ptx").write_text(execute(with_the_driver("-DCHANGED"), "code").stdout)
    replay_checks.a_changed_kernel_is_compared(program, "changed.ptx")


@pytest.mark.parametrize("memory", ["plain", "pool", "managed"])
def test_the_runtimes_launches_replay_and_an_atomic_sum_varies(solver, memory):
    assert captured(solver, memory, calls="*:1-2").result.stdout == "0\n"
    launches = replay("--repeat", "10", status=1)
    assert verdicts(launches) == ["same-bits"] * 4 + ["varies"]
    assert verdicts(replay("--number", "2", "--with", solver), "changed") == ["same-bits"]


@pytest.mark.parametrize("stack_mib", [8, 1024, 4096])
def test_the_drivers_own_addresses_keep_clear_of_the_captured(solver, stack_mib):
    """With nothing left to chance, a larger stack moves the driver's mappings down onto them."""
    execute(
        "setarch", "-R", WAKELINE, "run", "-o", "run", "--capture=smooth:2", "--", solver, "plain"
    )
    limit = f"--stack={stack_mib << 20}"
    assert (
        "the same bits"
        in execute("prlimit", limit, "setarch", "-R", WAKELINE, "replay", "run").stdout
    )


@pytest.mark.skipif(not KOKKOS_ROOT, reason="needs a Kokkos for the GPU in Kokkos_ROOT")
def test_kokkos_kernels_replay():
    program = build_with_kokkos("../gpu/programs/kokkos_cuda.cpp")
    record(program, "timed", options=["--capture", "spin:2", "--capture", "sum:2"])
    launches = replay()
    assert verdicts(launches) == ["same-bits"] * 2
    assert [bool(it["writes"]) for it in launches] == [False, True]
    assert any("field" in it["by_label"] for it in dumps())


@pytest.mark.parametrize("index", [100, 1 << 40])
def test_the_sanitizer_pins_a_stray_write_to_its_line(solver, index):
    captured(solver, "plain", str(index), calls="stray:1")
    found = execute("compute-sanitizer", WAKELINE, "replay", "run", "--relocate").stdout
    assert "Invalid __global__ write of size 8" in found
    assert f"replayed.cu:{marked_lines(SOURCE)['stray']}" in found


def test_the_sanitizer_finds_nothing_in_a_healthy_kernel(solver):
    captured(solver, "plain", calls="smooth:2")
    found = execute("compute-sanitizer", WAKELINE, "replay", "run", "--relocate").stdout
    assert ("the same bits" in found, "ERROR SUMMARY: 0 errors" in found) == (True, True)


def test_the_debugger_stops_at_the_line(solver):
    captured(solver, "plain", str(1 << 40), calls="stray:1")
    commands = ["-batch", "-ex", "break stray", "-iex", "set breakpoint pending on", "-ex", "run"]
    found = execute("cuda-gdb", *commands, "--args", WAKELINE, "replay", "run").stdout
    assert f"replayed.cu:{marked_lines(SOURCE)['stray']}" in found


def test_the_profiler_sees_the_kernel(solver):
    captured(solver, "plain", calls="smooth:2")
    found = execute("ncu", "--clock-control", "none", WAKELINE, "replay", "run").stdout
    assert ('Profiling "smooth' in found, "the same bits" in found) == (True, True)
