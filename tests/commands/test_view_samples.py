"""`wakeline view`: stack samples, source lines and the processes in which no source fired."""

import re
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness import FIXTURES, ROOT, WAKELINE, build, build_with_kokkos, execute, record
from pages import HOSTILE, data, every_tab, tab, total

PROGRAM = r"""
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "wakeline.h"

#define APART __attribute__((noipa))
#define MODE(name) if (strcmp(argv[1], name) == 0)

static double used(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}
APART void spin(double seconds) {
    for (double end = used() + seconds; used() < end;)
        for (volatile int i = 0; i < 1000000; i++) {} // @spin
}
APART void assemble(void) { spin(0.5); }
APART void factorise(void) { spin(0.5); }
APART void rest(void) { usleep(500000); }
APART void *assist(void *seconds) { return spin(*(double *)seconds), NULL; }
APART void step(void) { wakeline_push("step"), assemble(), wakeline_pop(); }
APART void give_up(void) { exit(3); } // @exit

int main(int argc, char **argv) {
    MODE("regions") {
        pthread_t helper;
        pthread_create(&helper, NULL, assist, &(double){0.5});
        wakeline_push("solve"); // @first
        assemble();
        wakeline_pop();
        factorise();
        wakeline_push("solve"); // @second
        rest();
        wakeline_pop();
        pthread_join(helper, NULL);
    }
    MODE("nested") step();
    MODE("threads") {
        pthread_t all[24];
        for (int i = 0; i < 24; i++) pthread_create(&all[i], NULL, assist, &(double){0.06});
        for (int i = 0; i < 24; i++) pthread_join(all[i], NULL);
    }
    MODE("spin") spin(0.2);
    MODE("exit") give_up();
    MODE("crash") *(volatile int *)0 = 0; // @crash
    MODE("parent") {
        wakeline_push("wait");
        if (fork() == 0) execl(argv[0], argv[0], "crash", NULL);
        wait(NULL);
        wakeline_pop();
    }
}
"""
SCRIPT = """
import time; start = time.monotonic()
def crunch():
    end = time.process_time() + 0.6
    while time.process_time() < end: sum(i * i for i in range(20000))
def nap():
    time.sleep(max(1, time.monotonic() - start))  # A large share, also on a crowded machine.
crunch()
nap()
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    source = tmp_path_factory.mktemp("source") / "sampled.c"
    source.write_text(PROGRAM)
    return build(source)


def line(mark):
    (number,) = [at for at, it in enumerate(PROGRAM.split("\n"), 1) if it.endswith(f"@{mark}")]
    return f"sampled.c:{number}"


def boxes(page):
    """The width of each box in the flame graph, by the names from the top down to it."""
    found = page.locator(".flame button").evaluate_all(
        """(all) => all.map(({ ariaLabel, style }) => [
            ariaLabel.replace(/, [^,]*$/, ""),
            ...[style.top, style.left, style.width].map(parseFloat),
        ])"""
    )
    widths = {}
    for _, top, left, width in found:
        above = [it for it in found if 0 < it[1] <= top and it[2] <= left + width / 2 < sum(it[2:])]
        widths[tuple(it[0] for it in above)] = width / 100
    return widths


def matched(page, text):
    page.get_by_label("Search the flame graph").fill(text)
    return float(page.get_by_role("status").inner_text().split("%")[0]) / 100


def test_the_flame_graph_runs_through_rows_into_functions(view, program):
    recording, page = record(program, "regions"), view("run")
    flame = tab(page, "Flame graph")
    down = boxes(page)
    for row in recording.process["rows"]:
        share = row["wall_ns"] / recording.process["wall_ns"]
        assert down[row["name"],] == pytest.approx(share, abs=1e-4)
        assert down[row["name"], "main"] <= share + 1e-4
    assembling = down["solve", "main", "assemble", "spin"]
    factorising = down["(unmarked)", "main", "factorise", "spin"]
    assert min(assembling, factorising) > 0.1
    assert not any("assist" in path for path in down)

    flame.get_by_role("button", name=re.compile("^spin, ≈")).first.hover()
    for text in ("sampled", line("spin"), "Estimated"):
        expect(page.locator("#tooltip")).to_contain_text(text)
    # A sample at its edge can fall into the next row.
    flame.get_by_role("button", name=re.compile(r"^rest, ≈ \d{3} ms")).hover()
    expect(page.locator("#tooltip")).to_contain_text("% blocked")

    spinning = sum(width for path, width in down.items() if path[-1:] == ("spin",))
    assert matched(page, "SPIN") == pytest.approx(spinning, abs=0.02)
    expect(flame.locator(".match").first).to_contain_text("spin")
    assert matched(page, "l") <= 1

    flame.get_by_label("Direction").select_option("Bottom-up")
    up = boxes(page)
    assert up["spin", "assemble", "main", "solve"] == pytest.approx(assembling, abs=0.05)
    assert up["spin", "factorise", "main", "(unmarked)"] == pytest.approx(factorising, abs=0.05)

    flame.get_by_label("Measure").select_option("Processor time of all threads")
    busy = boxes(page)
    assert busy["spin", "assist"] > 0.1
    assert sum(width for path, width in busy.items() if path[-1:] == ("rest",)) < 0.05


def test_a_rows_stacks_start_where_the_row_began(view, program):
    record(program, "nested")
    page = view("run")
    flame = tab(page, "Flame graph")
    assert ("step", "step", "assemble") in boxes(page)
    assert matched(page, "main") > 0.5
    flame.get_by_label("outer callers").check()
    assert ("step", "main", "step", "assemble") in boxes(page)


def test_each_thread_has_a_lane_of_samples(view, program):
    process, page = record(program, "regions").process, view("run")
    lanes = [it for it in data(page)["lanes"] if it["kind"] == "samples"]
    assert len(lanes) == 2
    assert 0.8 < max(it["busy"] for it in lanes) / process["wall_ns"] <= 1

    tab(page, "Timeline").get_by_label("Search spans").fill("rest")
    expect(page.locator("main")).to_contain_text("of samples found")
    page.keyboard.press("Enter")
    expect(page.locator(".detail")).to_contain_text("blocked")
    page.get_by_role("button", name="Show all").click()
    box, tip = page.locator(".lanes").bounding_box(), page.locator("#tooltip")
    seen = ""
    for y in range(10, int(box["height"]), 10):
        for x in (0.2, 0.25, 0.3):
            page.mouse.move(box["x"] + box["width"] * x, box["y"] + y)
            seen += tip.text_content() + "\n"
    assert re.search(f"running.*spin{line('spin')}assemble.*main", seen)

    half = process["wall_ns"] // 2
    part = data(view("run", "--to", f"{half}ns"))
    assert 0 < total(part, "busy", "samples") < sum(it["busy"] for it in lanes)


def test_only_the_busiest_threads_have_lanes(view, program):
    record(program, "threads")
    page = view("run")
    assert sum(it["kind"] == "samples" for it in data(page)["lanes"]) == 16
    expect(tab(page, "Timeline")).to_contain_text("less busy thread")


def test_rows_show_their_lines_and_what_unmarked_was(view, program):
    record(program, "regions")
    page = view("run")
    expect(page.locator(".card", has_text="What (unmarked) was")).to_contain_text(line("spin"))
    solve = tab(page, "Table").locator("tr", has_text="solve")
    for mark in ("first", "second"):
        expect(solve).to_contain_text(line(mark))


def test_the_first_nan_has_its_line(view):
    spoiled = build_with_kokkos(ROOT / "examples/spoiled.cpp")
    found = record(spoiled, options=["--check-nan"]).process["first_nonfinite"]
    expect(view("run").locator(".verdict")).to_contain_text(found["location"])


def test_a_program_without_rows_leads_with_its_functions_and_lines(view):
    Path("job.py").write_text(SCRIPT)
    record(sys.executable, "job.py")
    page = view("run")
    titles = page.locator("main h2").all_inner_texts()
    assert titles[1].startswith("Hottest functions") and titles[2].startswith("Hottest lines")
    texts = every_tab(page)
    assert list(texts) == ["Overview", "Timeline", "Flame graph", "Functions"]
    assert all(it in texts["Overview"] for it in ("job.py:5", "job.py:7", "Peak resident", "Read"))
    assert not any(it in texts["Overview"] for it in ("(unmarked)", "no-source"))

    tab(page, "Timeline")
    box, seen = page.locator(".lanes").bounding_box(), ""
    for x in range(200, int(box["width"]), 50):
        page.mouse.move(box["x"] + x, box["y"] + 15)
        seen += page.locator("#tooltip").text_content()
    assert "job.py:7 · nap" in seen

    tab(page, "Functions").get_by_label("Filter functions").fill("nap")
    page.locator(".card", has_text="Hottest lines").get_by_role("button", name="nap").click()
    expect(page.get_by_role("status")).to_contain_text("matches")
    assert any(path[-2:] == ("<module>", "crunch") for path in boxes(page))


def test_names_of_functions_files_and_threads_stay_text(view):
    Path("job.py").write_text(f"""
import time
from pathlib import Path
Path("/proc/self/comm").write_text("<img src=x>")
def nap():
    time.sleep(0.2)
for name in {HOSTILE!r}:
    nap.__code__ = nap.__code__.replace(co_name=name, co_qualname=name, co_filename="a" + name)
    nap()
""")
    record(sys.executable, "job.py")
    page = view("run")
    texts = every_tab(page)
    for title in ("Overview", "Flame graph", "Functions"):
        assert all(name in texts[title] for name in HOSTILE[:3] + HOSTILE[4:]), title
    tab(page, "Timeline").get_by_label("Search spans").fill("<img")
    page.keyboard.press("Enter")
    expect(page.locator(".detail")).to_contain_text(HOSTILE[1])
    assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]


def test_many_deep_stacks_are_pruned_and_keep_their_time(view):
    Path("job.py").write_text("""
import random, time
def left(depth): return random.choice(both)(depth - 1) if depth else work()
def right(depth): return random.choice(both)(depth - 1) if depth else work()
def work():
    for _ in range(100_000): pass
both, end = (left, right), time.process_time() + 3
while time.process_time() < end: left(400)
""")
    process = record(sys.executable, "job.py").process
    page = view("run")
    samples = data(page)["traces"][0]["samples"]
    assert len(samples["calls"]) <= 48_001
    followed = sum(ns for *_, is_followed, ns in samples["sums"] if is_followed)
    assert followed == pytest.approx(process["wall_ns"], rel=1e-3)
    assert Path("page.html").stat().st_size < 1_000_000
    flame = tab(page, "Flame graph")
    expect(flame).to_contain_text("which search cannot find")
    assert flame.locator(".flame button").count() < 10_000
    flame.get_by_label("Direction").select_option("Bottom-up")
    expect(flame.locator(".flame button").nth(1)).to_contain_text("work")
    expect(flame.get_by_role("button", name="(rest)").first).to_be_attached()


def test_a_failing_exit_shows_its_stack(view, program):
    record(program, "exit")
    texts = every_tab(view("run"))
    assert f"give_up at {line('exit')}" in texts["Overview"]
    assert "Where it called exit" in texts["Failure"]


def test_a_crashed_worker_is_named_beside_its_parent(view, program):
    report, page = record(program, "parent").report, view("run")
    (worker,) = [it for it in report["other_processes"] if it["crash"]]
    expect(page.locator(".verdict")).to_contain_text("Killed by SIGSEGV")
    page.get_by_role("button", name=f"sampled (pid {worker['pid']})").click()
    expect(page.locator(".card", has_text="Backtrace")).to_contain_text(line("crash"))


def test_300_brief_processes_are_one_line(view, program):
    record("sh", "-c", f"for i in $(seq 300); do /bin/true; done; /bin/false; {program} spin; :")
    page = view("run")
    assert len(data(page)["processes"]) <= 16
    expect(page.get_by_label("Process").locator(":checked")).not_to_contain_text("false")
    programs = page.locator(".card", has_text="times are added up")
    assert int(programs.locator("tr", has_text="true").locator("td").nth(1).inner_text()) > 250
    programs.get_by_role("button", name="sampled").click()
    expect(page.locator(".card", has_text="Hottest functions")).to_contain_text("spin")
    every_tab(page)


def test_a_large_job_has_the_stacks_of_some_ranks_and_says_so(view):
    ranks = "for rank in $(seq 0 19); do PMI_RANK=$rank PMI_SIZE=20 sleep 1.5 & done; wait"
    assert execute(WAKELINE, "run", "-o", "run", "--", "sh", "-c", ranks).returncode == 0
    page = view("run")
    run = data(page)
    held = [bool(it["samples"]) for it in run["traces"]]
    assert held[run["first"]] and sum(held) <= 16
    at = next(at for at, it in enumerate(run["processes"]) if it["profile"] and not held[at])
    page.get_by_label("Process").select_option(index=at)
    rank = run["processes"][at]["rank"]
    expect(tab(page, "Flame graph")).to_contain_text(f"--rank {rank} has this one's")
    assert data(view("run", "--rank", str(rank)))["traces"][0]["samples"]


@pytest.mark.parametrize(
    "fixture", sorted(FIXTURES.glob("v*/*/wakeline.json")), ids=lambda it: it.parent.name
)
def test_an_older_recording_has_its_page(view, fixture):
    assert "Wall time" in every_tab(view(fixture.parent))["Overview"]
