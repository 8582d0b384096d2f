"""Sampling is nothing that the program can notice."""

import signal

import pytest

from harness import PROGRAMS, build, record, same_as_without_us, words
from profiles import python, sampled

OFTEN = ["--sample", "2000"]


def test_no_call_is_interrupted_or_cut_short_and_no_signal_comes():
    run = same_as_without_us(build("undisturbed.c"), "calls", options=OFTEN)
    assert run.result.stdout == "0 interrupted, 0 cut short\n"
    assert run.process["profile"]["samples"] > 100


@pytest.mark.parametrize("method", ["perf", "ptrace"])
@pytest.mark.parametrize("mode", ["forks", "own-profiler"])
def test_forks_the_loader_and_its_own_profiler_work_as_ever(mode, method):
    run = same_as_without_us(build("undisturbed.c"), mode, options=[*OFTEN, "--sample-by", method])
    assert run.result.returncode == 0
    profiles = [it["profile"] for it in run.processes if it["profile"]]
    assert any(it["running_ns"] + it["kernel_ns"] for it in profiles)
    # A child that has just ended is no refusal.
    assert "the kernel refused" not in words(run.result.stderr)


def test_a_program_that_forbids_itself_sockets_is_not_killed_for_ours():
    assert same_as_without_us(build("undisturbed.c"), "sandboxed").result.returncode == 3
    inherited = [build("undisturbed.c"), "without-sockets", "echo", "alive"]
    assert same_as_without_us(*inherited, options=["--force"]).result.stdout == "alive\n"


def test_a_program_that_is_killed_while_ptrace_stops_it_ends_the_run():
    for _ in range(5):
        options = [*OFTEN, "--sample-by", "ptrace", "--force"]
        run = record(
            "timeout", "--foreground", "-sKILL", "0.1", sampled(), "spin", "9", options=options
        )
        assert run.result.returncode == 128 + signal.SIGKILL


def test_pythons_own_profiler_sees_only_the_program():
    run = record(python("3.12"), "-m", "cProfile", PROGRAMS / "sampled.py", "survive")
    assert ("survive" in run.result.stdout, "<wakeline>" in run.result.stdout) == (True, False)
