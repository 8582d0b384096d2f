"""What `report` prints."""

import json
import os
import pty
import subprocess
import unicodedata

import pytest

from harness import FIXTURES, WAKELINE, Recording, build, execute, labels, record, wakeline, words

NAMES = {
    b'say "hi"': 'say "hi"',
    b"back\\slash": "back\\slash",
    b"a,b": "a,b",
    b"line\nbreak": "line\nbreak",
    b"line\\nbreak": "line\\nbreak",
    b"\x1b[2Jwipe\x07": "\x1b[2Jwipe\x07",
    b"bad\xff": "bad\\xff",
    b"bad\xfe": "bad\\xfe",
    b"bad\\xff": "bad\\x5cxff",
    b"</script>": "</script>",
    b"=1+1": "=1+1",
    b"": "",
    b" ": " ",
    "温度".encode() * 40: "温度" * 40,
    b"x" * 200 + b"1" + b"x" * 200: "x" * 200 + "1" + "x" * 200,
    b"x" * 200 + b"2" + b"x" * 200: "x" * 200 + "2" + "x" * 200,
}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    result = wakeline("demo", cwd=folder)
    assert (result.returncode, result.stderr) == (0, "")
    assert "wakeline report wakeline-demo" in result.stdout
    return folder / "wakeline-demo"


def table(text, title):
    return text.split(f"\n{title}")[1].split("\n\n")[0].splitlines()[2:]


def names_in(text):
    return [line.split("  ")[1] for line in table(text, "Time")]


def rows(demo, *options):
    return json.loads(wakeline("report", demo, "--json", *options).stdout)["processes"][0]["rows"]


def test_hostile_names_stay_whole_and_distinct_in_json():
    run = record(build("awkward.c"), "names", *NAMES)
    assert {row["name"] for row in run.rows("region")} == set(NAMES.values())
    assert labels(run.space("Host")["live"]) == {
        name: size for size, name in enumerate(NAMES.values(), 2)
    }


def test_hostile_names_stay_text_and_distinct_on_a_terminal():
    run = record(build("awkward.c"), "names", *NAMES)
    for text in [run.text("--top", "0"), run.result.stderr]:
        assert [c for c in text if unicodedata.category(c) == "Cc" and c != "\n"] == []
        for line in text.splitlines():
            assert sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) <= 100
    assert len(set(names_in(run.text("--top", "0")))) == len(NAMES) + len(["(unmarked)", "all"])


def test_the_demo_counts_what_its_solver_did(demo):
    counts = {row["name"]: row["count"] for row in rows(demo)}
    assert counts["time step"] == 40
    assert counts["stencil"] == counts["update"] + 40 == counts["dot product"] // 2


def test_statistics_are_in_order(demo):
    (row,) = rows(demo, "--filter", "stencil")
    assert 0 < row["min_ns"] <= row["median_ns"] <= row["p99_ns"] <= row["max_ns"]
    assert row["mean_ns"] == row["total_ns"] // row["count"]


@pytest.mark.parametrize("column", ["wall", "total", "mean", "median", "p99", "count"])
def test_sort(demo, column):
    values = [row.get(f"{column}_ns", row["count"]) or 0 for row in rows(demo, "--sort", column)]
    assert values == sorted(values, reverse=True)


def test_top_leaves_a_line_for_the_rest(demo):
    text = wakeline("report", demo, "--top", "2", "--sort", "count").stdout
    assert names_in(text) == ["dot product", "stencil", "(10 more)", "all"]
    shares = [float(line.split("%")[0].split()[-1]) for line in table(text, "Time")]
    assert sum(shares[:-1]) == pytest.approx(shares[-1], abs=0.2)


def test_the_filter_takes_text_and_wildcards(demo):
    assert [row["name"] for row in rows(demo, "--filter", "D?T*duct")] == ["dot product"]
    tree = table(wakeline("report", demo, "--filter", "stencil").stdout, "Regions")
    assert [line.split()[0] for line in tree[:3]] == ["time", "conjugate", "stencil"]


def on_a_terminal(*command, env):
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, stdout=terminal, env={"TERM": "xterm", **env}):
        first = os.read(screen, 100000)
    return first


def test_colour_goes_only_to_a_terminal_that_wants_it(demo):
    command = [WAKELINE, "report", demo, "--top", "1"]
    assert b"\x1b[" in on_a_terminal(*command, env={})
    assert b"\x1b[" not in on_a_terminal(*command, env={"NO_COLOR": "1"})
    assert "\x1b[" not in execute(*command).stdout


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_is_no_error(demo, options):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(
        [WAKELINE, "report", demo, *options], stdout=writer, stderr=subprocess.PIPE
    )
    assert (result.returncode, result.stderr) == (0, b"")


def test_filters_can_be_repeated_and_one_that_matches_nothing_is_named():
    run = record(build("scripted.c"), *["solve", "0", "1", "halo", "0", "1", "output", "0", "1"])
    options = ["--filter", "SOLVE", "--filter", "ha?o", "--filter", "ouptut"]
    report = json.loads(wakeline("report", "run", "--json", *options).stdout)
    assert {row["name"] for row in report["processes"][0]["rows"]} == {"solve", "halo"}
    (warning,) = [it["message"] for it in report["warnings"] if it["code"] == "filter-unmatched"]
    assert warning.startswith('--filter "ouptut" matched nothing. The nearest names are "output"')
    assert words(run.text(*options)).count("matched nothing") == 1
    assert "repeat the option" in words(run.text("--filter", "solve,halo"))


def test_a_table_shows_the_column_that_it_is_sorted_by():
    def table(name, column):
        text = Recording(FIXTURES / "v1" / name).text("--sort", column)
        return text.split("\nTime ")[1].splitlines()[1:3]

    headings, first = table("kokkos-cuda", "device")
    assert ("share on GPU total" in words(headings), first.split()[0]) == (True, "spin")
    assert "share bytes total" in words(table("kokkos-cuda", "bytes")[0])
    assert "No row has any device time" in table("kokkos-serial", "device")[0]


def test_what_is_printed_after_a_crash_does_not_repeat_itself():
    run = record(build("long_labels.c"), options=["--dump"])
    (allocated,) = [it for it in run.result.stderr.splitlines() if "work array" in it]
    assert allocated.endswith("and 5 more")
    assert words(run.text()).count("work array") >= 6
    assert "Backtrace abort " in words(run.result.stderr.replace("__GI_", ""))
    names = [line.split()[0] for line in table(run.text(), "Regions")]
    assert ("inner" in names, "alone" in names) == (True, False)

    listing = wakeline("dump", run.path).stdout
    assert listing.count("Note: ") == 1 and "and 3 more: it holds 1 infinite" in words(listing)
    assert listing.endswith("work array 5'\n")
