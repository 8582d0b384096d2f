"""Finding the first NaN, in real Kokkos and in arrays that a program names itself."""

import shlex
import sys

import pytest

import nan_hunts
from divergences import diff, fingerprint, other_malloc
from harness import (
    DEBIAN_KOKKOS,
    ROOT,
    Recording,
    build,
    build_with_kokkos,
    record,
    wakeline,
    words,
)
from nan_hunts import hunt, place


@pytest.mark.parametrize("seed", range(20))
def test_a_planted_value_is_found_exactly(seed):
    nan_hunts.a_planted_value_is_found_exactly(seed)


def test_garbage_raises_no_alarm():
    nan_hunts.garbage_raises_no_alarm()


def moved_garbage():
    return build("moved_garbage.cpp", *DEBIAN_KOKKOS)


def pooled():
    """An environment in which no View can be cleared."""
    return {"LD_PRELOAD": str(build("pooled_space.cpp", "-shared", "-fPIC", *DEBIAN_KOKKOS))}


@pytest.mark.parametrize("environment", [dict, other_malloc, pooled])
@pytest.mark.parametrize("mode", ["resize", "transpose"])
def test_garbage_that_is_moved_raises_no_alarm(mode, environment):
    run = record(moved_garbage(), mode, options=["--check-nan"], env=environment())
    assert (run.process["nan_checked"], run.process["first_nonfinite"]) == (True, None)
    assert ("views-not-cleared" in run.warnings) == (environment is pooled)


@pytest.mark.parametrize("mode", ["resize", "transpose"])
def test_garbage_that_is_moved_on_the_host_is_no_divergence(mode):
    for run in "ab":
        fingerprint(run, moved_garbage(), mode)
    answer = diff("a", "b")
    assert (answer["fingerprints_compared"], answer["first_divergence"]) == (True, None)


def test_a_nan_counts_where_the_same_bits_were_once_garbage():
    run = record(moved_garbage(), "return", options=["--check-nan"], env=pooled())
    assert place(run) == ("spoil", 1, "dirty", 599)


def test_a_kernel_that_another_thread_is_in_is_named_too():
    run = record(moved_garbage(), "threads", options=["--check-nan", "--fingerprint"])
    assert run.process["first_nonfinite"]["meanwhile"] == [{"kernel": "guilty", "call": 1}]
    assert "guilty (call 1), still running on another thread" in run.text()
    assert "checks-overlap" in run.warnings


@pytest.mark.parametrize("mode", ["stop", "report"])
def test_a_snapshot_keeps_what_the_kernel_was_given(mode):
    nan_hunts.stopping_keeps_what_the_kernel_was_given(mode)


@pytest.mark.parametrize("narrowing", [("--check-every", "17"), ("--check-kernel", "kernel 2")])
def test_a_sparse_hit_prints_the_command_that_pins_it_down(narrowing):
    nan_hunts.a_sparse_hit_prints_the_command_that_pins_it_down(*narrowing)


def test_the_summary_ends_with_one_next_command_and_the_report_has_the_others():
    options = ("--check-nan", "--check-every", "17")
    run = hunt(*options, mode="infinities", kernel=0, call=11, array=1, index=77)

    def leads(text):
        return [it.split(":")[0] for it in text.splitlines() if " wakeline " in it]

    assert leads(run.result.stderr) == ["Full report", "To pin it down"]
    assert run.result.stderr.splitlines()[-1].startswith("To pin it down: ")
    assert leads(run.text()) == ["To pin it down", "The arrays"]


def test_the_command_that_pins_it_down_passes_over_the_same_arrays():
    options = ("--check-nan", "--check-every", "17", "--arrays", "f*")
    run = hunt(*options, mode="infinities", kernel=0, call=11, array=1, index=77)
    command = shlex.split(run.result.stderr.split("To pin it down: ")[1].splitlines()[0])
    wakeline("run", "-o", "again", *command[2:])
    assert place(Recording("again")) == ("kernel 0", 11, "floats", 77)


def test_a_copy_is_named_and_not_the_kernel_inside_it():
    run = hunt(mode="copy")
    found = run.process["first_nonfinite"]
    assert (found["count"], found["index"], found["call"]) == (5001, 0, 1)
    assert run.row(found["kernel"])["copy"]["to"] == "floats"


def test_infinities_can_be_held_on_purpose():
    run = hunt("--check-nan", "--allow-inf", mode="infinities", kernel=2, call=3, array=2, index=4)
    assert place(run) == ("kernel 2", 3, "waves", 4)


def test_only_the_chosen_arrays_are_checked():
    run = hunt("--check-nan", "--arrays", "f*", kernel=0, call=1, array=0)
    assert (run.process["nan_checked"], run.process["first_nonfinite"]) == (True, None)


@pytest.mark.parametrize("options", [("--arrays", "counts"), ("--check-kernel", "kernle 1")])
def test_checking_nothing_is_not_called_clean(options):
    run = hunt("--check-nan", *options, kernel=0, call=1)
    assert (run.process["nan_checked"], "nothing-checked" in run.warnings) == (False, True)
    assert "No check found" not in run.text()


def test_a_watched_array_counts_only_nans_that_it_did_not_come_with():
    script = """
import numpy, wakeline
whole = numpy.full((6, 8), numpy.nan)
part = whole[::-1, ::2]
wakeline.watch(part, "part")
for step in range(5):
    with wakeline.region("fill"):
        part[step] = 1
        if step == 3:
            part[1, 2] = numpy.nan
"""
    run = record(
        sys.executable,
        "-c",
        script,
        options=["--check-nan"],
        env={"PYTHONPATH": str(ROOT / "python")},
    )
    assert (*place(run), run.process["first_nonfinite"]["count"]) == ("fill", 4, "part", 6, 1)


def test_the_rank_that_had_it_first_leads_the_report():
    script = 'PMI_RANK=1 "$0" plain 0 9 0 5 nan; PMI_RANK=0 "$0" plain 0 2 0 5 nan'
    run = record(
        "sh", "-c", script, nan_hunts.build_with_kokkos("planted_nan.cpp"), options=["--check-nan"]
    )
    assert "The first NaN came on rank 1" in run.result.stderr


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--check-every=3", "Add --check-nan"),
        ("--check-nan=halt", "--check-nan=stop"),
        ("--allow-inf", "--check-nan"),
    ],
)
def test_options_that_make_no_sense_are_refused(option, cause):
    refusal = wakeline("run", option, "--", build("awkward.c"))
    assert (refusal.returncode, cause in refusal.stderr) == (125, True)


def test_the_guide_shows_what_its_example_gives():
    program = nan_hunts.build_with_kokkos("../../examples/spoiled.cpp")
    run = record(program, options=["--check-nan=stop", "--snapshot", "source"])
    shown = [
        line for line in run.result.stderr.splitlines() if line.startswith(("  After", "  Array"))
    ]
    assert len(shown) == 2
    assert "\n".join(shown) in (ROOT / "docs/nan.md").read_text()


def test_a_plain_loop_is_blamed_by_its_kokkos_region_and_never_on_a_copy_of_other_views():
    program = build_with_kokkos("blame.cpp")
    found = record(program, "region", options=["--check-nan"]).process["first_nonfinite"]
    assert (found["kernel"], found["call"], found["position"]) == ("guilty", 1, [3, 4])
    run = record(program, "copy", options=["--check-nan"], into="copy")
    assert run.process["first_nonfinite"]["is_from_elsewhere"]
    assert "was not given this array" in words(run.text())
