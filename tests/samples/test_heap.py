"""The host's memory by call stack: from samples by default, and from allocations with `--heap`."""

import sys
from pathlib import Path

import pytest

from harness import build, marked_lines, record, same_as_without_us, words
from launchers import OPEN_MPI

LINES = marked_lines("hoards.cpp")
MIB = 1 << 20
ALLOCATORS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}


def program():
    return build("hoards.cpp")


def held(holders):
    return {it["function"]: it["bytes"] for it in holders}


@pytest.mark.parametrize(("seed", "allocator"), list(enumerate(ALLOCATORS)))
@pytest.mark.parametrize(
    ("end", "delay"),
    [("exit", {}), ("kill", {}), ("exit", {"DELAY": "1"})],
    ids=["exit", "kill", "late"],
)
def test_each_line_is_within_a_tenth_of_its_exact_count(seed, allocator, end, delay):
    env = {"LD_PRELOAD": ALLOCATORS[allocator], **delay}
    run = record(program(), "mixed", str(seed), end, options=["--heap"], env=env)
    printed = run.result.stdout.split()
    exact = dict(zip(printed[::2], map(int, printed[1::2]), strict=True))
    heap = run.process["heap"]
    assert {it: held(heap["at_peak"])[it] for it in exact} == pytest.approx(exact, rel=0.1)
    assert heap["peak_bytes"] == pytest.approx(sum(exact.values()), rel=0.05)
    assert all(
        it["location"] == f"hoards.cpp:{LINES[it['function']]}" for it in heap["at_peak"][:6]
    )
    live = {name: size for name, size in held(heap["live"]).items() if size > MIB}
    assert live == {"small": pytest.approx(exact["small"], rel=0.1), "mapped": 24 * MIB}
    assert ("Memory at its peak the heap" if end == "kill" else "Peak heap") in words(
        run.result.stderr
    )
    assert "still held by" in run.text()


def test_threads_forks_exceptions_and_errno_are_as_without_us():
    run = same_as_without_us(program(), "awkward", options=["--heap"])
    assert held(run.processes[0]["heap"]["live"])["small"] == pytest.approx(32 * MIB, rel=0.02)


def test_no_block_is_lost_when_threads_take_their_first_ones_at_once():
    for _ in range(5):
        live = held(record(program(), "together", options=["--heap"]).process["heap"]["live"])
        assert (live.get("small"), live.get("mapped")) == (32 * MIB, 32 * MIB)


def test_python_lines_hold_arrays_and_small_objects():
    Path("hoard.py").write_text(
        "import numpy\n"
        "def arrays(): return [numpy.empty(1 << 20) for _ in range(20)]\n"
        "def objects(): return [bytes(175) for _ in range(400_000)]\n"
        "kept = arrays(), objects()\n"
    )
    run = record(sys.executable, "hoard.py", options=["--heap"])
    lines = {it["location"]: it["bytes"] for it in run.process["heap"]["at_peak"]}
    assert lines["hoard.py:2"] == pytest.approx(160 * MIB, rel=0.02)
    assert lines["hoard.py:3"] == pytest.approx(400_000 * (208 + 8), rel=0.1)


def test_the_c_librarys_own_mmap_stays_where_open_mpi_looks_for_it():
    script = """
import ctypes
address = ctypes.cast(ctypes.CDLL(None).munmap, ctypes.c_void_p).value
for line in open("/proc/self/maps"):
    start, end = (int(it, 16) for it in line.split()[0].split("-"))
    if start <= address < end:
        print(line.split()[-1])
"""
    assert (
        "libc" in same_as_without_us(sys.executable, "-c", script, options=["--heap"]).result.stdout
    )


def test_each_rank_has_its_heap():
    run = record(*OPEN_MPI.run(2, OPEN_MPI.build("files_mpi.c"), "shared"), options=["--heap"])
    assert [it["heap"]["peak_bytes"] > 0 for it in run.processes] == [True, True]


def test_a_kill_comes_with_a_suspect_by_default():
    run = record(program(), "grow", "kill")
    resident = run.process["resident"]
    assert run.process["heap"] is None
    assert max(size for _, size in resident["over_time"]) > 320 * MIB
    assert resident["at_peak"][0]["function"] == "fill"
    assert "in fill (hoards.cpp:" in words(run.result.stderr)
    assert "Resident memory" in run.text()
