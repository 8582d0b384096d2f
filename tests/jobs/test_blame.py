"""A job's report opens with the cause, and never blames a rank that was told to stop."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from harness import (
    WAKELINE,
    Recording,
    build,
    execute,
    marked_lines,
    same_as_without_us,
    wait_until,
    wakeline,
    words,
)
from known_views import dumps
from launchers import MPICH, OPEN_MPI, open_mpi
from python_programs import PATH

RUN = (WAKELINE, "run", "-o", "run")
# It waits a second before each of its signals, which most tests need not.
HASTY_OPEN_MPI = open_mpi(odls_base_sigkill_timeout="0")


def everywhere(open_mpi):
    cases = [(mpi, side) for mpi in (open_mpi, MPICH) for side in ("inside", "outside")]
    ids = [f"{mpi.name}-{side}" for mpi, side in cases]
    return pytest.mark.parametrize(("mpi", "side"), cases, ids=ids)


def job(mpi, side, *command, options=()):
    if side == "inside":
        return mpi.run(2, *RUN, *options, "--", *command)
    return (*RUN, *options, "--", *mpi.run(2, *command))


def ended(result=None):
    wait_until(lambda: "Still running" not in wakeline("report", "run").stdout)
    return Recording(Path("run"), result)


def opening(text):
    """What comes after the command, and before the first table."""
    return words(text.split("\n\n")[0].split("\n", 1)[1])


def shown_in_full(run):
    return run.text().split("One rank in full")[1].splitlines()[2].split(",")[0]


@contextlib.contextmanager
def running(command, env=()):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={**os.environ, **dict(env)}, **streams) as started:
        try:
            yield started
        finally:
            if started.poll() is None:
                for process in psutil.Process(started.pid).children(recursive=True):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()
                started.kill()


@everywhere(HASTY_OPEN_MPI)
def test_a_crash_behind_a_handler_that_aborts_the_job_comes_first(mpi, side):
    run = ended(execute(*job(mpi, side, mpi.build("blamed.c"), "overrun", "mpi-abort")))
    crash, line = run.processes[1]["crash"], marked_lines("blamed.c")["overrun"]
    assert (run.report["job"]["first_failed"], shown_in_full(run)) == (1, "rank 1")
    assert (crash["signal"], run.processes[1]["end"]) == (11, {"kind": "exit", "code": 59})
    headline = "Rank 1 crashed with SIGSEGV (signal 11)"
    assert opening(run.text()).startswith(headline)
    place = f"8 bytes past the end of `u` Backtrace main at blamed.c:{line}"
    assert place in opening(run.text())
    summary = run.result.stderr.split("wakeline: ")[1]
    assert opening(summary).startswith(headline)
    assert "8 bytes past the end of `u`" in summary


@pytest.mark.parametrize(
    ("mode", "number", "mark"),
    [
        ("fault-exit", signal.SIGSEGV, "fault"),
        ("fault-abort", signal.SIGSEGV, "fault"),
        ("fault-abort-exit", signal.SIGSEGV, "fault"),
        ("fault-on-own-stack", signal.SIGSEGV, "fault"),
        ("assert-exit", signal.SIGABRT, "assert"),
    ],
)
def test_a_handler_hides_no_crash_however_it_ends_the_program(mode, number, mark):
    run = same_as_without_us(build("signalled.c"), mode)
    assert run.process["crash"]["signal"] == number
    assert f"Caught {number.name}" in run.text()
    assert f"at signalled.c:{marked_lines('signalled.c')[mark]}" in run.text()


def test_a_fault_that_was_survived_is_not_the_cause_of_a_later_exit():
    run = same_as_without_us(build("signalled.c"), "fault-survived")
    assert (run.result.returncode, run.process["crash"]) == (4, None)


@everywhere(HASTY_OPEN_MPI)
def test_a_killed_rank_is_blamed_and_not_one_whose_handler_then_exits(mpi, side):
    run = ended(execute(*job(mpi, side, mpi.build("blamed.c"), "killed", "exit")))
    assert (run.report["job"]["first_failed"], shown_in_full(run)) == (1, "rank 1")
    assert "The first seen to fail is rank 1." in run.result.stderr
    if (mpi, side) == (MPICH, "outside"):
        assert [it["stopped"] and it["stopped"]["signal"] for it in run.processes] == [9, None]


@pytest.mark.parametrize(
    ("mpi", "side", "reaction"),
    [
        (OPEN_MPI, "inside", "exit"),
        (OPEN_MPI, "outside", "none"),
        (MPICH, "inside", "none"),
        (MPICH, "outside", "abort"),
    ],
    ids=lambda it: getattr(it, "name", it),
)
def test_at_a_time_limit_nobody_is_blamed_and_all_write_their_arrays(mpi, side, reaction):
    program = (mpi.build("blamed.c"), "stuck", reaction)
    with running(job(mpi, side, *program, options=["--dump-on", "TERM"])) as started:
        assert started.stdout.readline() == "stuck\n"
        started.terminate()
        started.wait(60)
    run = ended()
    assert run.report["job"]["first_failed"] is None
    assert reaction == "none" or "by SIGTERM (signal 15)." in opening(run.text())
    written = [it for it in dumps() if it["signal"] == signal.SIGTERM]
    assert {(it["rank"], *set(it["by_label"]["u"]["values"])) for it in written} == {(0, 0), (1, 1)}


def test_tasks_with_no_source_that_are_told_to_stop_are_not_blamed():
    task = "trap 'exit 9' TERM; kill -TERM $$; exit 1"
    stopped = "trap 'exit 9' TERM; sh -c 'kill -TERM $PPID'; exit 1"
    script = 'PMI_RANK=0 sh -c "$0"; PMI_RANK=1 sh -c "$1"; true'
    execute(*RUN, "--", "sh", "-c", script, stopped, task)
    run = Recording(Path("run"))
    assert [it["end"]["code"] for it in run.report["job"]["places"]] == [9]
    assert run.report["job"]["first_failed"] == 1


def test_a_nan_comes_first():
    command = job(MPICH, "inside", MPICH.build("blamed.c"), "nan", "none", options=["--check-nan"])
    run = ended(execute(*command))
    for text in run.text(), run.result.stderr.split("wakeline: ")[1]:
        assert opening(text).startswith("The first NaN came on rank 1")
        assert "After assemble (call 1)" in opening(text)
        assert "u[3] is nan" in opening(text)
    assert shown_in_full(run) == "rank 1"


RAISES = """
import sys
from mpi4py import MPI
{}
MPI.COMM_WORLD.Barrier()
if MPI.COMM_WORLD.rank == 1:
    raise ValueError("no room")
MPI.COMM_WORLD.Barrier()
"""


def raising(prelude):
    Path("raises.py").write_text(RAISES.format(prelude))
    return sys.executable, "raises.py"


def assert_opens_with_the_exception(run):
    assert (run.report["job"]["first_failed"], shown_in_full(run)) == (1, "rank 1")
    assert opening(run.text()).startswith("Rank 1 raised an exception at ")
    assert "ValueError: no room Python <module> at raises.py:7" in opening(run.text())


@pytest.mark.parametrize(
    ("mpi", "side", "prelude", "end"),
    [
        (HASTY_OPEN_MPI, "inside", "import wakeline", "terminate"),
        (MPICH, "outside", "", "kill"),
    ],
    ids=["openmpi", "mpich"],
)
def test_an_exception_comes_first_while_the_job_hangs_and_after(mpi, side, prelude, end):
    with running(job(mpi, side, *raising(prelude)), {**PATH, **mpi.for_mpi4py()}) as started:
        wait_until(lambda: "ValueError" in wakeline("report", "run").stdout)
        run = Recording(Path("run"))
        assert run.report["end"] == {"kind": "running"}
        assert_opens_with_the_exception(run)
        if end == "terminate":
            started.terminate()
            # With a rank in MPI_Finalize, Open MPI's launcher may hang after its ranks have gone.
            ended()
    assert_opens_with_the_exception(ended())


def test_an_exception_comes_first_when_the_programs_own_hook_aborts_the_job():
    program = raising("sys.excepthook = lambda *_: MPI.COMM_WORLD.Abort(5)")
    run = ended(execute(*job(MPICH, "inside", *program), env=MPICH.for_mpi4py()))
    assert_opens_with_the_exception(run)
    assert "Rank 1 raised ValueError: no room" in run.result.stderr


def test_an_exception_comes_first_on_a_node_with_no_supervisor():
    command = MPICH.run(2, sys.executable, "-m", "mpi4py", raising("")[1])
    script = 'eval "$("$0" env -o run)" && exec "$@"'
    execute("sh", "-c", script, WAKELINE, *command, env=MPICH.for_mpi4py())
    assert_opens_with_the_exception(ended())
