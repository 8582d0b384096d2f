"""Programs on GCC's OpenMP runtime. Where a test takes `compiler`, LLVM's must agree."""

import shutil
import sys
from pathlib import Path

import pytest

from harness import CLANG, build, execute, marked_lines, record, same_as_without_us

LINES = marked_lines("teams.c")
GCC = ("gcc", "-O2", "-fopenmp")
MS = 1_000_000
on_each_runtime = pytest.mark.parametrize("compiler", [GCC, CLANG], ids=["gcc", "clang"])


@pytest.fixture(autouse=True)
def idle_threads_sleep(monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")


def program(*flags, compiler=GCC):
    return build("teams.c", "-g", *flags, compiler=compiler)


def at(run, mark):
    (row,) = [it for it in run.rows("parallel") if it["location"] == f"teams.c:{LINES[mark]}"]
    return row


@pytest.mark.parametrize("flags", [["-Wl,-z,lazy"], ["-fno-plt", "-Wl,-z,now"], ["-no-pie", "-O0"]])
def test_each_form_of_region_has_its_line_count_and_threads(flags):
    run = same_as_without_us(program(*flags), "forms")
    for mark in ["plain", "dynamic", "guided", "runtime", "sections", "reductions", "taskloop"]:
        row = at(run, mark)
        assert (row["name"], row["count"]) == (f"forms (teams.c:{LINES[mark]})", 3)
        assert row["team"]["threads"] == 4
    assert (at(run, "alone")["count"], at(run, "alone")["team"]) == (3, None)
    (old,) = [it for it in run.rows("parallel") if it["name"].startswith("old_body")]
    assert (old["count"], old["team"]["threads"]) == (3, 4)
    assert (run.warnings, list(run.process["sources"]), run.process["open"]) == ({}, ["openmp"], [])


def test_without_lines_a_functions_regions_are_numbered():
    run = record(build("teams.c", compiler=GCC), "nested")
    assert sorted(it["name"] for it in run.rows("parallel")) == ["nested #1", "nested #2"]


def test_fortran():
    run = same_as_without_us(
        build("teams.f90", "-g", "-J.", compiler=("gfortran", "-O2", "-fopenmp"))
    )
    row = run.row(f"stencil::smooth (teams.f90:{marked_lines('teams.f90')['smooth']})")
    assert (row["count"], row["team"]["threads"]) == (6, 3)


@on_each_runtime
def test_work_and_barrier_wait_add_up(compiler):
    run = record(program(compiler=compiler), "uneven")
    row = at(run, "uneven")
    team = row["team"]
    assert team["work_ns"] + team["barrier_wait_ns"] == pytest.approx(4 * row["total_ns"], rel=1e-4)
    assert (team["work_ns"] >= 260 * MS, team["barrier_wait_ns"] > 200 * MS) == (True, True)
    assert 200 * MS <= (1 + team["imbalance"]) * team["work_ns"] / 4 <= row["total_ns"]
    assert run.paths()[row["name"], "OpenMP barrier"]["count"] == 2


@on_each_runtime
def test_tasks_that_run_at_a_barrier_are_work(compiler):
    run = record(program(compiler=compiler), "tasks")
    assert at(run, "tasks")["team"]["work_ns"] >= 400 * MS
    assert (at(run, "tasks")["name"], "OpenMP barrier", "OpenMP tasks") in run.paths()


@on_each_runtime
def test_nested_regions_have_rows(compiler):
    run = same_as_without_us(program(compiler=compiler), "nested")
    figures = [(at(run, it)["count"], at(run, it)["team"]["threads"]) for it in ["outer", "inner"]]
    assert figures == [(2, 2), (4, 3)]


@on_each_runtime
@pytest.mark.parametrize("teams", [1, 2])
def test_regions_in_a_league_have_rows(compiler, teams):
    run = same_as_without_us(program(compiler=compiler), "league", str(teams))
    assert at(run, "in-league")["count"] == int(run.result.stdout)


@on_each_runtime
def test_a_marker_in_a_region_gets_only_its_own_threads_counts(compiler):
    run = record(program(compiler=compiler), "marked", options=["--counters", "page-faults"])
    faults = {it["name"]: next(iter(it["counters"].values())) for it in run.process["rows"]}
    assert faults.pop("touch") == pytest.approx(8000, abs=200)
    assert sum(it for name, it in faults.items() if name != "(unmarked)") == pytest.approx(
        4000, abs=600
    )


def test_a_region_is_a_check_point_and_is_chosen_by_its_name():
    run = record(program(), "nan", options=["--check-nan", "--snapshot-at", "relax*:2"])
    found = run.process["first_nonfinite"]
    assert (found["kernel"], found["call"], found["index"]) == (at(run, "relax")["name"], 3, 42)
    assert (found["kernel"], 2) in [(it["kernel"], it["call"]) for it in run.process["dumps"]]


def test_a_child_that_is_forked_inside_a_region_has_its_own_rows():
    run = same_as_without_us(program(), "fork")
    assert sorted(
        len([it for it in process["rows"] if it["kind"] == "parallel"]) for process in run.processes
    ) == [1, 8]


def plugin(name, runtime):
    """A library with a copy of libgomp of its own, renamed as in a wheel."""
    original = Path(execute("gcc", "-print-file-name=libgomp.so.1").stdout.strip()).read_bytes()
    Path(runtime).write_bytes(original.replace(b"libgomp.so.1\0", runtime.encode() + b"\0"))
    built = program("-shared", "-fPIC", f"-Wl,-rpath,{Path.cwd()}", "-Wl,-Bsymbolic")
    Path(name).write_bytes(built.read_bytes().replace(b"libgomp.so.1\0", runtime.encode() + b"\0"))
    return f"./{name}"


@pytest.mark.parametrize(("copies", "warnings"), [(3, []), (9, ["openmp-libgomp"])])
def test_each_copy_of_the_runtime_keeps_its_own_calls(copies, warnings):
    plugins = [plugin(f"plugin{at}.so", f"libgomp-{at}.so") for at in range(copies)]
    script = f"""
import ctypes
libraries = [ctypes.CDLL(path, mode=1) for path in {plugins}]
for threads, library in enumerate(libraries, 2):
    library.omp_set_num_threads(threads)
for library in libraries:
    library.uneven()
"""
    env = {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=65536"}
    run = record(sys.executable, "-c", script, env=env)
    (row,) = run.rows("parallel")
    assert (run.result.returncode, list(run.warnings)) == (0, warnings)
    assert (row["count"], row["team"]["threads"]) == (min(copies, 8), min(copies, 8) + 1)


def test_llvms_runtime_under_gccs_name_gives_each_region_once():
    shutil.copy("/usr/lib/llvm-19/lib/libomp.so.5", "libgomp.so.1")
    run = record(program(), "nested", env={"LD_LIBRARY_PATH": str(Path.cwd())})
    assert sum(it["count"] for it in run.rows("parallel")) == 6


@pytest.mark.parametrize("order", ["before", "before, global", "after"])
def test_scikit_learn_beside_a_second_copy_gives_the_same_result(order):
    load = f"ctypes.CDLL('libgomp.so.1', mode={'ctypes.RTLD_GLOBAL' if 'global' in order else 0})"
    script = f"""
import ctypes, numpy
{load if "before" in order else ""}
from sklearn.cluster import KMeans
{load}
points = numpy.random.default_rng(1).normal(size=(20000, 8))
print(f"{{KMeans(8, n_init=1, random_state=1, max_iter=20).fit(points).inertia_:.3f}}")
print(len({{line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}}))
"""
    run = same_as_without_us(sys.executable, "-c", script, env={"OMP_NUM_THREADS": "2"})
    assert run.result.stdout.split()[1] == "2"
    assert max(it["count"] for it in run.rows("parallel") if it["team"]) >= 20
