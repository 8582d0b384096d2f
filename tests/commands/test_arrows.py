"""Messages in the exports and in the view: each goes from the right call to the right call."""

import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from playwright.sync_api import expect

from commands.test_export import assert_equals_report, read
from harness import WAKELINE, Recording, record, wait_until, wakeline
from launchers import OPEN_MPI
from outside_readers import Arrow, Span
from pages import tab

STEPS, RANKS = 8, range(4)
IN_A_STEP = [
    (2, "MPI_Send", 1, "MPI_Recv"),
    *((a, "MPI_Sendrecv", (a + 1) % 4, "MPI_Sendrecv") for a in RANKS),
    *((a, "MPI_Isend", b, "MPI_Waitall") for a in RANKS for b in RANKS),
    *((a, "MPI_Ssend", 0, "MPI_Recv") for a in RANKS[1:]),
    *((a, "MPI_Send", 0, "MPI_Waitany") for a in RANKS[1:]),
    *((a, "MPI_Startall", (a - 1) % 4, "MPI_Wait") for a in RANKS),
]
# What the page's own loader makes of the arrows, with the slice that is drawn at each end.
ARROWS = """async () => {
    const run = await (await import("#load")).load(document.getElementById("data").textContent);
    const { sliceAt } = await import("#lanes");
    const span = ({ lanes, time }) => {
        const { lane, at } = lanes.map((it) => sliceAt(it, time, 0)).findLast(Boolean);
        const { name, kind } = run.traces[lane.process].labels[lane.label[at]];
        const { rank } = run.processes[lane.process];
        return [rank, name, kind, lane.start[at], lane.end[at] - lane.start[at]];
    };
    return JSON.stringify(run.messages.map((it) => [span(it.from), span(it.to), it.bytes]));
}"""
# Without a GPU, arrows are the only lines among the lanes.
NOTE_LINES = """() => {
    CanvasRenderingContext2D.prototype.lineTo = function () {
        if (this.canvas.closest(".lanes")) document.body.dataset.lines = "drawn";
    };
}"""

in_each_trace = pytest.mark.parametrize("form", ["perfetto", "chrome", "otf2"])


def command(*arguments):
    return OPEN_MPI.run(4, OPEN_MPI.build("arrows.c"), *map(str, arguments))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    into = tmp_path_factory.mktemp("job") / "run"
    return record(*command(STEPS), options=["--sample=off"], into=into)


@pytest.fixture(scope="module")
def whole(job, tmp_path_factory):
    """The arrows of the whole run, paired by OTF2's rule, which knows nothing of our numbers."""
    return read(job, "otf2", into=tmp_path_factory.mktemp("whole") / "out").arrows


def spans_of(arrows):
    return Counter(it[:2] for it in arrows)


def arrows_on(page):
    return [Arrow(Span(*a), Span(*b), size) for a, b, size in json.loads(page.evaluate(ARROWS))]


def part(whole):
    """Options that cut messages in two, and the arrows that they leave whole."""
    sends = sorted(it.send.start_ns for it in whole if it.send.name == "MPI_Isend")
    start, end = sends[5], sends[-5]
    left = [
        it
        for it in whole
        if it.send.start_ns >= start and sum(it.receive[3:]) <= end
        if 1 not in (it.send.rank, it.receive.rank)
    ]
    assert left
    return (f"--from={start}ns", f"--to={end}ns", "--rank=0,2-3"), left


def test_the_arrows_are_the_programs_messages_and_the_matrix(job, whole):
    assert Counter((*it.send[:2], *it.receive[:2]) for it in whole) == Counter(IN_A_STEP * STEPS)
    assert all(it.bytes == 8 * (1 + 4 * it.send.rank + it.receive.rank) for it in whole)
    assert all(it.send.start_ns < sum(it.receive[3:]) for it in whole)
    matrix = {(it["from"], it["to"]): it["count"] for it in job.report["job"]["messages"]}
    assert Counter((it.send.rank, it.receive.rank) for it in whole) == matrix


@pytest.mark.parametrize("form", ["perfetto", "chrome"])
def test_flows_join_the_same_calls(job, whole, form):
    found = read(job, form)
    assert spans_of(found.arrows) == spans_of(whole)
    assert_equals_report(found.spans, job.processes)


@in_each_trace
def test_a_part_has_the_messages_with_both_ends_in_it(job, whole, form):
    options, left = part(whole)
    assert spans_of(read(job, form, *options).arrows) == spans_of(left)


def test_a_folded_run_pairs_the_messages_that_are_left():
    run = record(*command(20_000, "ring"), options=["--max-size=1M"])
    assert all(it["folded_until_ns"] for it in run.processes)
    start = max(it["start_ns"] + it["folded_until_ns"] for it in run.processes)
    calls = sorted(it.start_ns for it in read(run, "csv", into="csv").spans if it.start_ns > start)
    window = f"--to={calls[min(400, len(calls) - 1)]}ns", f"--from={start - 1_000_000}ns"
    arrows = read(run, "otf2", *window, into="otf2").arrows
    assert arrows and all(it.send.start_ns < sum(it.receive[3:]) for it in arrows)
    assert spans_of(read(run, "perfetto", *window).arrows) == spans_of(arrows)


def test_the_timeline_has_the_same_arrows(job, whole, view):
    options, left = part(whole)
    assert Counter(arrows_on(view(job.path, *options))) == Counter(left)
    page = view(job.path)
    assert Counter(arrows_on(page)) == Counter(whole)
    page.evaluate(NOTE_LINES)
    main = tab(page, "Timeline")
    main.get_by_role("button", name="Show all").click()
    expect(main).to_contain_text(f"Zoom in to see {len(whole)} messages")
    page.evaluate("delete document.body.dataset.lines")
    main.get_by_label("Search spans").fill("MPI_Ssend")
    page.keyboard.press("Enter")
    expect(page.locator("body")).to_have_attribute("data-lines", "drawn")
    expect(page.locator(".detail")).to_contain_text(" B to rank 0, tag 1")


def test_the_view_has_the_matrix_the_sizes_and_the_efficiency(job, view):
    page, report = view(job.path), job.report["job"]
    line = page.locator("tr", has_text="load balance").first
    shown = float(line.locator("td").nth(1).inner_text().removesuffix("%"))
    assert shown == pytest.approx(100 * report["efficiency"]["load_balance"], abs=0.06)

    main = tab(page, "Messages")
    box = main.locator("canvas").bounding_box()
    side = min(520, box["width"] - 64) / 4
    page.mouse.move(box["x"] + 64 + 1.5 * side, box["y"] + 40 + 2.5 * side)
    expect(page.locator("#tooltip")).to_contain_text("rank 2 → rank 1")
    expect(page.locator("#tooltip")).to_contain_text("1.88 KiB in 24 messages")
    main.get_by_label("Measure").select_option("Messages")
    expect(main.locator(".tools .note").last).to_have_text("32")
    sizes = main.locator(".card", has_text="Sizes").locator("td:nth-child(3)")
    expect(sizes).to_have_text([str(it["count"]) for it in report["message_sizes"]])


def test_the_view_opens_on_a_deadlock(view):
    def deadlock():
        answer = wakeline("report", "run", "--json")
        return answer.returncode == 0 and (json.loads(answer.stdout)["job"] or {}).get("deadlock")

    with subprocess.Popen([WAKELINE, "run", "-o", "run", "--", *command(1, "deadlock")]) as running:
        try:
            wait_until(deadlock)
        finally:
            running.terminate()
    message = Recording(Path("run")).report["job"]["deadlock"]["message"]
    page = view("run")
    expect(page.get_by_label("Process").locator(":checked")).to_contain_text("rank 2")
    for text in ("Deadlock", message, "MPI_Recv · rank 3 · tag 9"):
        expect(page.locator(".verdict")).to_contain_text(text)
