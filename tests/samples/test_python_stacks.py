"""Python's frames among native ones, and its failures, with no import of ours."""

from pathlib import Path

import pytest

from harness import PROGRAMS, marked_lines, record, same_as_without_us, words
from profiles import PYTHONS, functions, line, python

SCRIPT = PROGRAMS / "sampled.py"
LINES = marked_lines("sampled.py")
on_each_python = pytest.mark.parametrize("version", PYTHONS)


def innermost_in_script(process):
    frames = [it for it in process["python"]["stack"] if it["file"] == str(SCRIPT)]
    return frames[0]["function"], frames[0]["line"]


@on_each_python
def test_python_and_native_frames_make_one_stack(version):
    run = record(python(version), SCRIPT, "stacks")
    found = {name.rpartition(".")[2]: it for name, it in functions(run.process).items()}
    marks = {"spin": "spin", "größe": "method", "doze": "sleep", "sort_in_c": "qsort"}
    assert {name: found[name]["location"] for name in marks} == {
        name: line("sampled.py", mark) for name, mark in marks.items()
    }
    total = {name: it["total_ns"] for name, it in found.items()}
    # A generator, and a callback from the C library.
    assert total["steps"] >= 0.9 * total["größe"]
    assert total["ffi_call"] >= 0.85 * total["compare"] > 0
    # Python's frames are read after the sample, so a call's last sample can miss its caller.
    assert total["sort_in_c"] >= 0.85 * total["ffi_call"]
    # Imports take seconds from a cold disk.
    assert total["stacks"] > 0.7 * (run.process["wall_ns"] - total.get("_find_and_load", 0))
    assert "in_thread" in functions(run.process, "all_threads")
    assert total.get("_PyEval_EvalFrameDefault", 0) < 0.05 * run.process["wall_ns"]
    assert run.process["profile"]["cut_ns"] < 0.05 * run.process["wall_ns"]


@on_each_python
@pytest.mark.parametrize("how", ["segv", "raise", "exit", "quit", "interrupt"])
def test_a_failure_gives_the_line_and_changes_nothing(version, how):
    run = same_as_without_us(
        python(version), "-X", "dev" * (how != "segv") or "utf8", SCRIPT, "fail", how
    )
    assert innermost_in_script(run.process) == ("fail", LINES[how])
    exception = {"raise": "ValueError: diverged: größe", "interrupt": "KeyboardInterrupt"}.get(how)
    assert run.process["python"]["exception"] == exception
    assert f"fail at {line('sampled.py', how)}" in run.text()


@on_each_python
def test_a_program_that_survives_sees_nothing_of_ours(version):
    assert same_as_without_us(python(version), SCRIPT, "survive").process["python"] is None


@on_each_python
def test_a_pools_exception_has_its_workers_stack(version):
    run = record(python(version), SCRIPT, "pool", "raise")
    (parent,) = [it for it in run.processes if it["python"]]
    assert innermost_in_script(parent) == ("fail", LINES["raise"])
    assert "pool" in [it["function"] for it in parent["python"]["stack"]]


def test_a_pools_worker_that_crashes_leads_the_summary():
    run = record(python("3.13"), SCRIPT, "pool", "segv")
    (worker,) = [it for it in run.processes if it["crash"]]
    assert innermost_in_script(worker) == ("fail", LINES["segv"])
    summary = words(run.result.stderr.rpartition("wakeline: ")[2])
    assert summary.index("SIGSEGV") < summary.index("BrokenProcessPool")


@on_each_python
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_that_raises_is_reported_though_its_parent_goes_on(version, method):
    run = record(python(version), SCRIPT, "process", "raise", method)
    (worker,) = [it for it in run.processes if it["python"]]
    assert innermost_in_script(worker) == ("fail", LINES["raise"])
    assert (run.result.returncode, "Exception  ValueError" in run.result.stderr) == (0, True)


@on_each_python
def test_frames_that_come_and_go_give_whole_stacks_or_say_that_they_are_cut(version):
    process = record(python(version), SCRIPT, "churn", options=["--sample", "1000"]).process
    total = {name: it["total_ns"] for name, it in functions(process).items()}
    assert total["churn"] + process["profile"]["cut_ns"] >= 0.97 * total["descend"]


def test_a_librarys_lines_are_listed_only_if_they_have_most_of_the_time():
    def files(own_seconds, librarys_seconds):
        at_exit = f"atexit.register(threading.Event().wait, {librarys_seconds})"
        script = f"import atexit, threading, time; {at_exit}; time.sleep({own_seconds})"
        process = record(python("3.12"), "-c", script, options=["--force"]).process
        return {Path(it["location"]).name.split(":")[0] for it in process["profile"]["lines"]}

    assert files(3, 0.3) == {"<string>"}
    assert files(0.3, 1) >= {"<string>", "threading.py"}


def test_a_harmless_exit_that_was_caught_is_not_blamed_for_a_later_failure():
    script = "import sys\ntry: sys.exit(0)\nexcept SystemExit: raise SystemExit(3)"
    assert record(python("3.12"), "-c", script).process["python"] is None
