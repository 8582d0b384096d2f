"""Real clang programs on LLVM's runtime, offloading through its host plugin."""

import json
import math
import shutil
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from harness import (
    CLANG,
    VENDOR,
    Recording,
    build,
    execute,
    labels,
    marked_lines,
    record,
    wakeline,
    words,
)

LINES = marked_lines("openmp.c")
OFFLOAD = "-fopenmp-targets=x86_64-pc-linux-gnu"
AS_A_PROGRAM = ("-DNAME=solve", "-Drun=main")
MS = 1_000_000


@pytest.fixture(autouse=True)
def really_offloads(monkeypatch):
    monkeypatch.setenv("OMP_TARGET_OFFLOAD", "MANDATORY")
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")


def program(*flags):
    return build("openmp.c", OFFLOAD, *(flags or ["-g"]), compiler=CLANG)


def tool(*flags):
    return build("openmp_tool.c", "-shared", "-fPIC", *flags, compiler=CLANG[:1])


def at(run, mark):
    (row,) = [it for it in run.process["rows"] if it["location"] == f"openmp.c:{LINES[mark]}"]
    return row


def counts(run, kind):
    return {row["name"]: row["count"] for row in run.rows(kind)}


def named(function, mark):
    return f"{function} (openmp.c:{LINES[mark]})"


def test_parallel_regions_have_exact_lines_and_counts():
    run = record(program(), "parallel")
    assert counts(run, "parallel") == {
        named("last_thing", "last"): 7,
        named("uneven", "uneven"): 1,
        named("uneven", "even"): 1,
        named("main", "outer"): 1,
        named("main", "inner"): 3,
    }
    assert (run.warnings, list(run.process["sources"])) == ({}, ["openmp"])


def test_imbalance_and_barrier_wait():
    run = record(program(), "parallel")
    uneven, even = at(run, "uneven")["team"], at(run, "even")["team"]
    assert uneven["threads"] == 4
    assert uneven["work_ns"] >= 320 * MS
    assert uneven["work_ns"] + uneven["barrier_wait_ns"] == pytest.approx(
        4 * at(run, "uneven")["total_ns"], rel=1e-4
    )
    for name, team, longest_nap in [("uneven", uneven, 200 * MS), ("even", even, 100 * MS)]:
        busiest = (1 + team["imbalance"]) * team["work_ns"] / 4
        assert longest_nap <= busiest <= at(run, name)["total_ns"]
    barrier = run.row("OpenMP barrier", "wait")
    assert (barrier["host_ns"] > 50 * MS, barrier["stall_ns"]) == (True, 0)
    assert "imbalance" in run.text()


def test_tasks_run_at_a_barrier_are_work_and_do_not_flood_the_log():
    run = record(program(), "tasks")
    assert (run.result.stdout, at(run, "tasks")["team"]["work_ns"] >= 400 * MS) == ("17711\n", True)
    assert counts(run, "wait") == {"OpenMP barrier": 2}


@pytest.mark.parametrize("tasks", ["cancelled", "untied", "first-nowait"])
def test_no_task_ends_the_barrier_or_the_region_around_it(tasks):
    # A thread that has gone to sleep in a barrier is not woken for tasks.
    run = record(program(), tasks, env={"OMP_CANCELLATION": "true", "OMP_WAIT_POLICY": "active"})
    barrier = (named("at_a_barrier", "around-tasks"), "OpenMP barrier")
    assert (run.paths()[barrier]["count"], run.warnings) == (3, {})
    assert (*barrier, "OpenMP tasks") in run.paths()


def test_a_soft_pause_loses_nothing_and_a_hard_one_is_named():
    soft, hard = record(program(), "pause"), record(program(), "pause", "hard", into="hard")
    assert (at(soft, "last")["count"], soft.warnings) == (3, {})
    assert "omp_pause_hard" in hard.warnings["openmp-not-attached"]


def test_a_runtime_inside_the_program_does_not_hide_its_regions():
    # The double's entry points are in the program, as a static runtime's are. And as there, GCC's
    # calls do not pass through the agent.
    double = build("openmp_tool.c", "-c", "-DOLD_RUNTIME", compiler=CLANG[:1])
    code = build("openmp_plugin.c", "-c", "-fopenmp", *AS_A_PROGRAM, compiler=("gcc",))
    linked = execute(*CLANG, code, double, "-o", "solver")
    assert linked.returncode == 0, linked.stderr
    assert list(counts(record("./solver"), "parallel").values()) == [1]


def test_a_runtime_that_tells_nothing_of_target_regions_is_named():
    env = {"LD_PRELOAD": str(tool("-DOLD_RUNTIME", "-DNO_TARGETS"))}
    assert "version 17" in record(program(), "target", env=env).warnings["openmp-no-targets"]
    for_the_host = build("openmp_plugin.c", *AS_A_PROGRAM, compiler=CLANG)
    assert record(for_the_host, into="host", env=env).warnings == {}


@pytest.mark.parametrize("is_old", [False, True])
def test_target_constructs_have_exact_lines_counts_and_bytes(is_old):
    run = record(
        program(), "target", env={"LD_PRELOAD": str(tool("-DOLD_RUNTIME"))} if is_old else {}
    )
    assert run.result.stdout == execute(program(), "target").stdout
    assert list(run.warnings) == ["openmp-no-addresses"] * is_old
    assert counts(run, "target") == {
        named("scale", "scale"): 3,
        named("main", "odd"): 2,
        named("main", "even-step"): 3,
    }
    assert counts(run, "parallel") == {}
    moved = {
        row["name"]: (
            row["count"],
            row["offload"]["bytes_to_device"],
            row["offload"]["bytes_to_host"],
        )
        for row in run.rows("target-data")
    }
    assert moved == {
        named("enter data: main", "enter"): (1, 8000, 0),
        named("update: main", "update"): (1, 0, 40),
        named("exit data: main", "exit"): (1, 0, 8000),
        named("omp_target_alloc: main", "alloc"): (1, 0, 0),
        named("omp_target_memcpy: main", "memcpy"): (1, 800, 0),
    }
    scale = at(run, "scale")
    assert (scale["bytes"], scale["offload"]["devices"], scale["offload"]["timing"]) == (
        48000,
        [0, 1],
        "span",
    )
    assert scale["wall_ns"] == scale["exposed_ns"] == scale["device_ns"] > 0
    transfers = {
        it["name"]: (it["bytes"], it["device_ns"] is None) for it in run.process["transfers"]
    }
    assert transfers == {
        "OpenMP host to device": (32800, is_old),
        "OpenMP device to host": (32040, is_old),
    }


def test_device_memory_is_in_the_report_by_variable():
    run = record(program(), "target")
    assert labels(run.space("OpenMP device 0")["at_peak"]) == {"u": 8000, "v": 16000}
    assert labels(run.space("OpenMP device 2")["at_peak"]) == {"omp_target_alloc": 8000}
    assert [space["live"] for space in run.process["memory"]] == [[]] * 3


@pytest.mark.parametrize("is_old", [False, True])
def test_overlapping_nowait_regions_are_counted_once_where_they_were_launched(is_old):
    run = record(
        program(), "nowait", env={"LD_PRELOAD": str(tool("-DOLD_RUNTIME"))} if is_old else {}
    )
    regions = [at(run, mark) for mark in ["first", "beside", "second"]]
    assert (run.result.stdout, len(run.warnings)) == ("6\n", is_old)
    assert sum(it["device_ns"] for it in regions) > run.process["wall_ns"]
    assert all(it["device_ns"] >= ms * MS for it, ms in zip(regions, [200, 500, 100], strict=True))
    assert all(
        run.paths()["step", it["name"]]["count"] == it["offload"]["nowait"] == 1 for it in regions
    )
    assert run.row("host work")["host_ns"] >= 100 * MS
    assert sum(it["hidden_ns"] for it in regions) > 50 * MS
    waited = sum(it["exposed_ns"] for it in regions) + run.row("OpenMP taskwait")["stall_ns"]
    assert waited == run.row("OpenMP taskwait")["total_ns"]


def test_a_wait_on_a_dependence_awaits_only_what_that_follows():
    run = record(program(), "depend")
    assert at(run, "beside")["exposed_ns"] == 0
    assert at(run, "first")["exposed_ns"] > 100 * MS and at(run, "second")["exposed_ns"] >= 100 * MS


def test_a_dependence_is_followed_through_a_task_of_the_host():
    assert at(record(program(), "through-the-host"), "chained")["exposed_ns"] > 100 * MS


def test_waits_on_dependences_may_nest():
    assert record(program(), "nested-waits").result.returncode == 0


def test_waits_for_the_hosts_own_tasks_have_no_rows_and_are_no_work():
    run = record(program(), "host-tasks")
    assert run.row("OpenMP taskwait")["count"] == 1
    # One thread waits 280 ms for the other. Its share would depend on how fast the small tasks ran.
    assert at(run, "idle")["team"]["barrier_wait_ns"] > 200_000_000


def test_an_asynchronous_copy_is_named_for_its_caller_and_awaited():
    row = at(record(program(), "async-copy"), "async")
    assert (row["name"], row["bytes"]) == (
        named("omp_target_memcpy_async: main", "async"),
        64 << 20,
    )
    assert (row["offload"]["nowait"], row["exposed_ns"] > 0) == (1, True)


def test_what_workers_count_during_a_barrier_is_their_regions():
    run = record(program(), "first-touch", options=["--counters", "page-faults"])
    assert at(run, "touch")["counters"]["cpu:::page-faults"] >= 5000


def test_plugins_are_really_unloaded_and_keep_their_own_names():
    plugins = [
        build("openmp_plugin.c", "-g", "-shared", "-fPIC", f"-DNAME={it}", compiler=CLANG)
        for it in ["one", "two"] * 2
    ]
    script = """
import _ctypes, ctypes, sys
for path in sys.argv[1:]:
    plugin = ctypes.CDLL(path)
    print(plugin.run())
    _ctypes.dlclose(plugin._handle)
"""
    for host in [(program(), "plugins"), (sys.executable, "-c", script)]:
        run = record(*host, *plugins, options=["--force"])
        assert run.result.stdout == execute(*host, *plugins).stdout == "1\n" * 4
        assert counts(run, "parallel") == {f"{it} (openmp_plugin.c:4)": 2 for it in ["one", "two"]}


def test_a_barrier_awaits_what_another_thread_launched():
    run = record(program(), "barrier")
    assert sum(row["exposed_ns"] for row in run.rows("target")) > 400 * MS


def test_without_helper_threads_the_regions_are_still_counted_once():
    run = record(program(), "nowait", env={"LIBOMP_USE_HIDDEN_HELPER_TASK": "0"})
    assert (run.result.stdout, sorted(counts(run, "target").values())) == ("6\n", [1, 1, 1])


def test_without_g_rows_still_have_functions_and_outlive_the_program():
    shutil.copy(program("-g0"), "solver")
    parallel, target = (record("./solver", it, into=it).path for it in ["parallel", "target"])
    Path("solver").unlink()
    assert counts(Recording(parallel), "parallel") == {
        "last_thing": 7,
        "uneven #1": 1,
        "uneven #2": 1,
        "main #1": 1,
        "main #2": 3,
    }
    assert Recording(target).row(f"scale (line {LINES['scale']})")["location"] is None
    assert Recording(target).row("enter data: main")["bytes"] == 8000


def test_a_stripped_program_still_has_its_target_regions_lines():
    assert record(program("-s"), "target").row(f"scale (line {LINES['scale']})")["count"] == 3


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_cpp_in_a_library_that_python_loads_privately(debug):
    flags = [OFFLOAD, debug, "-shared", "-fPIC", "-fno-exceptions"]
    library, lines = (
        build("openmp_names.cpp", *flags, compiler=CLANG),
        marked_lines("openmp_names.cpp"),
    )
    run = record(sys.executable, "-c", f"import ctypes; print(ctypes.CDLL('{library}').solve(3))")
    ((parallel,), (target,)) = run.rows("parallel"), run.rows("target")
    assert (run.result.stdout, parallel["team"]["threads"]) == ("4\n", 3)
    assert parallel["name"].startswith("physics::Grid::relax")
    assert target["name"].startswith("physics::advance") and target["name"].endswith(
        f"{lines['advance']})"
    )


def test_kokkos_on_openmp_has_one_row_for_each_kernel():
    script = """
import pennylane as qml
@qml.qnode(qml.device("lightning.kokkos", wires=14))
def circuit():
    [qml.Hadamard(wire) for wire in range(14)]
    return qml.state()
circuit()
"""
    # This Kokkos was built by GCC, and it is the test that gives it LLVM's runtime.
    env = {"LD_PRELOAD": "libomp.so.5", "OMP_NUM_THREADS": "2", "OMP_PROC_BIND": "false"}
    run = record(sys.executable, "-c", script, env=env)
    (hadamard,) = [row for row in run.rows("for") if "Hadamard" in row["name"]]
    assert (hadamard["count"], hadamard["team"]["threads"]) == (14, 2)
    assert not [path for path in run.paths() if hadamard["name"] in path[:-1]]


@pytest.mark.parametrize("death", [[], ["by SIGKILL"]])
def test_mapped_buffers_are_dumped_by_name(death):
    # A sample may well fall into the runtime, whose frames a backtrace hides.
    options = ["--sample=off", "--dump", "--snapshot", "main (*"]
    options += ["--arrays", "u", "--arrays", "declared"]
    run = record(program(), "crash", *death, options=options)
    dumps = json.loads(wakeline("dump", "run", "--json").stdout)["dumps"]
    assert [(it["when"], it["kernel"], it["call"]) for it in dumps] == [
        (when, named("main", "crash"), 3) for when in ["snapshot", "crash"][: 2 - len(death)]
    ]
    for added, dump in enumerate(dumps, 2):
        arrays = {
            it["label"]: np.load(it["path"]) for it in dump["arrays"] if "OpenMP" in it["space"]
        }
        assert (arrays["u"].view(np.float64) == np.arange(1000) + added).all()
        assert (arrays["declared"].shape, arrays["declared"].dtype) == ((2, 5), np.float64)
    assert death or "libomp" not in run.text()


def test_an_exit_inside_a_region_loses_nothing():
    run = record(program(), "exit")
    assert (run.process["end"]["code"], len(run.process["open"])) == (3, 1)


def test_gccs_target_regions_get_one_note():
    gcc = build("openmp.c", "-fopenmp", "-foffload=disable", compiler=("gcc",))
    run = record(gcc, "nowait", env={"OMP_TARGET_OFFLOAD": "DISABLED"})
    assert [it["code"] for it in run.report["warnings"]] == ["openmp-no-targets"]
    assert (run.result.returncode, "Build with clang" in words(run.result.stderr)) == (0, True)


def test_the_data_operations_of_openmp_6_move_the_same_bytes():
    def moved(run):
        rows = [it for it in run.process["rows"] if it["offload"] and "memset" not in it["name"]]
        return {
            it["name"]: (
                it["count"],
                it["offload"]["bytes_to_device"],
                it["offload"]["bytes_to_host"],
            )
            for it in rows
        }

    env = {"LD_PRELOAD": str(tool("-DOLD_RUNTIME", "-DNEW_KINDS"))}
    old, new = record(program(), "target"), record(program(), "target", into="new", env=env)
    assert moved(new) == moved(old)
    assert any(name.startswith("omp_target_memset") for name in counts(new, "target-data"))


@pytest.mark.parametrize("variable", ["OMP_TOOL_LIBRARIES", "LD_PRELOAD"])
def test_a_users_own_tool_keeps_its_place(variable):
    run = record(program(), "target", env={variable: str(tool())})
    assert run.result.stdout == "the user's tool\n8 24 -32\n"
    assert list(run.warnings) == ["openmp-not-attached"]


def test_tools_that_are_switched_off_are_named():
    run = record(program(), "parallel", env={"OMP_TOOL": "disabled"})
    assert "Unset OMP_TOOL" in run.warnings["openmp-not-attached"]


READ_WITH_GEOPM = """
import json, sys, geopmpy.io
reports = geopmpy.io.RawReportCollection([sys.argv[1]], do_cache=False, verbose=False)
frames = reports.get_df(), reports.get_unmarked_df(), reports.get_app_df()
print(json.dumps([frame.to_dict("records") for frame in frames]))
"""


def as_geopm_reads(run):
    assert wakeline("export", run.path, "--format", "geopm", "-o", "report.yaml").returncode == 0
    read = execute(
        sys.executable,
        "-c",
        READ_WITH_GEOPM,
        "report.yaml",
        env={"PYTHONPATH": str(VENDOR / "geopmpy")},
    )
    assert read.returncode == 0, read.stderr
    return json.loads(read.stdout)


def test_geopm_reads_the_export_and_it_adds_up():
    run = record(program(), "nowait")
    regions, (unmarked,), (total,) = as_geopm_reads(run)
    assert total["runtime (s)"] == pytest.approx(run.process["wall_ns"] / 1e9)
    assert sum(it["runtime (s)"] for it in [*regions, unmarked]) == pytest.approx(
        total["runtime (s)"]
    )
    assert regions == sorted(regions, key=lambda it: -it["runtime (s)"])
    (beside,) = [it for it in regions if it["region"] == "[OMPT]" + named("launch", "beside")]
    assert (beside["count"], beside["hash"]) == (1, zlib.crc32(beside["region"].encode()))
    assert beside["device-runtime (s)"] >= 0.5 and math.isnan(beside["package-energy (J)"])


def test_any_label_is_text_in_the_export():
    names = ['a: b # "c"\\', "\n- x\x07\x85\u2028", "é😀 &x *y !!z", "=1+1"]
    run = record(build("counted.c"), "named", *names)
    assert {it["region"] for it in as_geopm_reads(run)[0]} == set(names)


def test_an_export_that_fails_leaves_nothing_and_spares_the_recording():
    run = record(program(), "target")
    for path in ["no/such/folder", "run/wakeline.json", "/dev/full"]:
        result = wakeline("export", "run", "--format", "geopm", "-o", path)
        assert (result.returncode, "Give -o" in result.stderr) == (2, True)
    assert (list(Path().iterdir()), Recording(run.path).report) == ([Path("run")], run.report)
