"""The main loop of real programs. `crates/analysis/tests/steps.rs` has the exact figures."""

import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness import FIXTURES, Recording, build_with_kokkos, record, words
from launchers import OPEN_MPI
from pages import tab
from release.test_folded_fixtures import CHECKPOINT, read_parts, summaries, write_parts

FOLDED = FIXTURES / "v1/folded-steps"
PINNED = json.loads(FOLDED.with_suffix(".json").read_text())["processes"][0]["steps"]


def from_the_checkpoint(change=lambda checkpoint: None):
    shutil.copytree(FOLDED, "run", dirs_exist_ok=True)
    (summary,) = summaries()
    checkpoint = read_parts(summary)[CHECKPOINT]
    change(checkpoint["replay"])
    write_parts(summary, [None, None, checkpoint])
    return Recording(Path("run"))


@pytest.mark.parametrize(
    ("shape", "name", "counted_by"),
    [("kernels", "limit", "calls"), ("regions", "step", "calls"), ("numbered", "step #", "labels")],
)
def test_the_step_is_found_among_stages_output_and_a_loop_of_set_up(shape, name, counted_by):
    run = record(build_with_kokkos("kokkos_loops.cpp"), shape)
    steps = run.process["steps"]
    assert (steps["name"], steps["counted_by"], steps["count"]) == (name, counted_by, 40)
    assert min(it["min_ns"] for it in steps["series"]) >= 8e6
    assert steps["end_ns"] - steps["start_ns"] <= run.row("solve")["total_ns"]
    assert re.search(rf"Steps 40 steps of .* {name}\.", words(run.text()))


def test_time_steps_between_neighbour_searches_are_pointed_out():
    program = build_with_kokkos("kokkos_loops.cpp")
    assert "Each has about 20 calls of forces" in record(program, "searches").text()
    assert "Each has" not in record(program, "kernels", into="plain").text()


def test_a_program_without_a_loop_has_no_steps():
    run = record(build_with_kokkos("kokkos_loops.cpp"), "none")
    assert run.process["steps"] is None and "Steps" not in run.text()


def test_lammps_on_two_ranks_has_the_steps_of_its_log():
    melt = "/usr/share/lammps/examples/melt/in.melt"
    run = record(*OPEN_MPI.run(2, "lmp", "-in", melt, "-log", "none"))
    seconds = float(re.search(r"Loop time of (\S+) on 2 procs for 250 steps", run.result.stdout)[1])
    for steps in (process["steps"] for process in run.processes):
        assert steps["count"] == pytest.approx(250, abs=1)
        # The first step's forces come before the first call that counts.
        assert (steps["end_ns"] - steps["start_ns"]) / 1e9 == pytest.approx(seconds, 0.1, 1)
    text = run.text()
    assert text.count("\nSteps") == 1 and "by bursts of MPI_" in text


def test_kernels_that_are_launched_far_ahead_are_timed_on_the_gpu():
    shutil.copytree(FIXTURES / "v1/kokkos-cuda", "run")
    for summary in summaries():
        summary.unlink()
    steps = Recording(Path("run")).process["steps"]
    assert (steps["name"], steps["counted_by"], steps["count"]) == ("spin", "gpu-starts", 40)
    assert steps["mean_ns"] == pytest.approx(2e6, rel=0.01)


def test_a_checkpoint_and_the_rest_of_the_log_give_the_same_steps_and_their_drift():
    run = from_the_checkpoint()
    steps = run.process["steps"]
    assert {field: steps[field] for field in PINNED} == PINNED
    writes = sorted(steps["outliers"][:2], key=lambda it: it["step"])
    assert [(it["step"], it["rows"][0]["name"]) for it in writes] == [(70, "write"), (140, "write")]
    assert writes[0]["start_ns"] < run.process["folded_until_ns"] < writes[1]["start_ns"]
    (finding,) = [it for it in run.report["findings"] if it["code"] == "step-drift"]
    assert finding["rows"][0] == "sort"
    text = words(run.text())
    assert re.search(r"Warm-up 2 steps in .*: compile \+.* Drift from .*: sort \+.* step 70,", text)


def test_the_first_frame_has_no_series():
    (summary,) = FOLDED.glob("*/summary.zst")
    steps = read_parts(summary)[0]["process"]["steps"]
    assert (steps["count"], steps["series"], steps["outliers"]) == (150, (), ())


def test_a_checkpoint_from_before_steps_were_kept_gives_none():
    run = from_the_checkpoint(lambda replay: (replay.pop("loops"), replay["sweep"].pop("history")))
    assert (run.process["steps"], run.row("step")["count"]) == (None, 150)


@pytest.mark.parametrize(
    ("field", "value"), [("groups", [(0, 0, 0, 0)]), ("latest", 0), ("start", 2**64 - 1)]
)
def test_a_series_that_contradicts_itself_is_damage_and_no_bug(field, value):
    def forge(replay):
        for candidate in filter(None, replay["loops"]["candidates"]):
            candidate["calls"][field] = value

    warnings = from_the_checkpoint(forge).warnings
    assert warnings and "a bug" not in "".join(warnings.values())


def test_the_plot_names_a_step_and_leads_to_it(view):
    page = view(FOLDED)
    expect(tab(page, "Steps")).to_contain_text(re.compile(r"compile \+.*sort \+.*write \+"))
    plot = page.get_by_role("img", name="The time of each step")
    place = {"x": 70 + (plot.bounding_box()["width"] - 86) * 139.5 / 150, "y": 200}
    plot.hover(position=place)
    expect(page.locator("#tooltip")).to_contain_text(re.compile(r"Step 140: .*write \+"))
    plot.click(position=place)
    step = PINNED["series"][139]
    expect(page.locator("main")).to_have_attribute("data-view", "timeline")
    expect(page).to_have_url(
        re.compile(rf"mark={step['start_ns']},{step['start_ns'] + step['wall_ns']}")
    )
    page.go_back()
    page.get_by_role("button", name="step 70").click()
    expect(page.locator("main")).to_contain_text("kept only as totals")
