"""Each row's source lines."""

import sys

import pytest

from harness import DEBIAN_KOKKOS, PROGRAMS, ROOT, build, record
from launchers import on_each_mpi
from profiles import line


def sites(row):
    return [it["location"] for it in row["sites"]]


def lines(*marks):
    return [line("call_sites.cpp", mark) for mark in marks]


@pytest.mark.parametrize(
    "compiler", [("g++", "-O0"), ("g++", "-O2"), ("clang++-19", "-O2")], ids=str
)
def test_a_row_has_the_users_lines_and_not_those_of_kokkos_or_a_wrapper(compiler):
    run = record(build("call_sites.cpp", *DEBIAN_KOKKOS, compiler=(*compiler, "-g")))
    for name in ["sweep", "relax", "step"]:
        assert (sites(run.row(name)), run.row(name)["location"]) == (lines(name), *lines(name))
    assert sites(run.row("touch")) == lines("first", "second", "fourth", "third")
    assert sites(run.row("u (Host) -> v (Host)")) == lines("copy")
    assert all(it in run.text() for it in lines("first", "second", "third", "fourth"))


def test_the_first_nan_has_the_one_site_that_made_it_also_with_no_samples():
    program = build("call_sites.cpp", *DEBIAN_KOKKOS)
    run = record(program, options=["--check-nan", "--sample", "off", "--max-size", "1M"])
    assert [run.process["first_nonfinite"]["location"]] == lines("fourth")
    assert f"Line       {lines('fourth')[0]}" in run.result.stderr


def test_without_debugging_information_a_row_has_its_function_and_the_cure():
    run = record(build("call_sites.cpp", *DEBIAN_KOKKOS, compiler=("g++", "-O2")))
    assert {"function": "relax", "location": None} in run.row("sweep")["sites"]
    assert "build with -g" in run.text()


@on_each_mpi
@pytest.mark.parametrize(
    ("source", "arguments"), [("mpi_calls.c", ["rarer"]), ("mpi_calls.f90", [])]
)
def test_each_mpi_call_has_a_line_that_makes_it(mpi, source, arguments):
    text = (PROGRAMS / source).read_text().lower().splitlines()
    run = record(
        *mpi.run(
            2, mpi.build(source, *(() if arguments else ("-cpp", "-DBINDINGS=mpi"))), *arguments
        )
    )
    rows = [it for it in run.processes[0]["rows"] if it["kind"] == "mpi"]
    # gfortran's own tables put these two on the program's first line.
    rows = [it for it in rows if arguments or it["name"] not in ["MPI_Init", "MPI_Finalize"]]
    assert len(rows) > 3
    for row in rows:
        for file, number in (it.split(":") for it in sites(row) or [":"]):
            assert (file, row["name"].lower() in text[int(number) - 1]) == (source, True)


def test_a_python_region_has_its_python_lines():
    script = "import wakeline\nfor i in range(9):" + 2 * "\n with wakeline.region('a'): pass"
    run = record(sys.executable, "-c", script, env={"PYTHONPATH": str(ROOT / "python")})
    assert sites(run.row("a")) == ["<string>:3", "<string>:4"]


def test_a_runtime_that_is_linked_in_is_not_taken_for_the_program():
    run = record(build("linked_runtime.c", compiler=("gcc", "-O0")))
    assert [it["function"] for it in run.row("launch")["sites"]] == ["cuda_solver"]
    assert run.process["profile"]["functions"][0]["name"] == "cudaLaunchKernel"
