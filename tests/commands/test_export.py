"""Each export, read by its own ecosystem's reader, has the report's counts and sums."""

import csv
import json
import os
import pty
import resource
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import hatchet
import pandas
import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

from harness import (
    FIXTURES,
    WAKELINE,
    Recording,
    build,
    build_with_kokkos,
    record,
    wait_until,
    wakeline,
    words,
)
from launchers import OPEN_MPI
from outside_readers import READERS

FORMULAS = ["=1+1", "+SUM(A1)", "-2", "@cmd", " =1", "\t=1", "\r=1", "＝1"]
HOSTILE = [
    *FORMULAS,
    *("'=1+1", "''=1+1", 'a,"b";=c', "two\nlines", "\x1b[31mred", "</script>\\", "%s%n", "熱🔥"),
    *(b"\xff", "\\xff", "long " * 1000),
]
GPU_RUNS = ["cuda-graph", "cuda-waits", "kokkos-cuda", "kokkos-cuda-fault", "pytorch"]
FORMATS = [*READERS, "hatchet"]

in_each_format = pytest.mark.parametrize("form", READERS)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Makes each recording when it is first wanted."""
    made = {name: Recording(FIXTURES / "v1" / name) for name in GPU_RUNS}

    def make(name, into):
        if name == "job":
            return record(*OPEN_MPI.run(3, OPEN_MPI.ranks_program(), "uneven", "1"), into=into)
        if name == "folded":
            # Twice the bound. A run that fits in it can end before its first fold.
            command = build("long_run.c"), "crash", "2", "40000"
            return record(*command, options=["--max-size=1M"], into=into)
        if name == "long":
            return record(build("long_run.c"), "plain", "1", "1000000", into=into)
        return record(build_with_kokkos("tangled.cpp"), name, *HOSTILE, into=into)

    def get(name):
        if name not in made:
            made[name] = make(name, tmp_path_factory.mktemp(name) / "run")
        return made[name]

    return get


def export(run, form, *options, into="out"):
    result = wakeline("export", run.path, "--format", form, "-o", into, *options)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    return result.stderr


def read(run, form, *options, into="out"):
    export(run, form, *options, into=into)
    return READERS[form](into)


def assert_equals_report(spans, processes):
    counts, sums, expected_counts, expected_sums = (Counter() for _ in range(4))
    for rank, name, kind, _, duration in spans:
        counts[rank, name, kind] += 1
        sums[rank, name, kind] += duration
    for process in processes:
        for row in process["rows"]:
            on_host, on_gpu = ((process["rank"], row["name"], it) for it in (row["kind"], "gpu"))
            if row["kind"] != "unmarked":
                expected_counts[on_host] += row["count"]
                expected_sums[on_host] += row["total_ns"]
            if row["gpu"]:
                expected_counts[on_gpu] += row["gpu"]["operations"]
                expected_sums[on_gpu] += row["device_ns"]
        # A graph's kernel is called once, to capture it, and counted each time that it runs.
        for node in process["tree"]:
            if node["device_total_ns"] and not node["total_ns"]:
                on_host, on_gpu = (
                    (process["rank"], node["name"], it) for it in (node["kind"], "gpu")
                )
                counts[on_host] = counts[on_gpu]
    assert sums == expected_sums
    assert counts == expected_counts


@in_each_format
@pytest.mark.parametrize("name", ["crash", "kill", "job", *GPU_RUNS])
def test_counts_and_sums_are_the_reports(runs, name, form):
    run = runs(name)
    found = read(run, form)
    assert_equals_report(found.spans, run.processes)
    if form in ("parquet", "csv") or name == "job":
        return
    assert found.marks == {it["name"]: it["count"] for it in run.process["events"]}
    for space in run.process["memory"]:
        values = [value for _, value in found.curves[f"memory: {space['space']}"]]
        # otf2-print shows six digits.
        expected = pytest.approx((space["peak_bytes"], space["live_bytes"]), rel=1e-5)
        assert (max(values), values[-1]) == expected
    if form != "otf2":
        assert len(found.flows) == sum(gpu["operations"] for gpu in run.process["gpus"])
        assert [it for it in found.flows if it[0] != it[1] and "graph" not in it[0].lower()] == []


def test_the_tangled_program_has_what_it_is_for(runs):
    run = runs("crash")
    assert len({row["name"] for row in run.rows("region")}) == len(HOSTILE) + 6
    spans = read(run, "csv").spans
    first, last = (
        min(it for it in spans if it.name == f"ends {which}") for which in ("first", "last")
    )
    assert first.start_ns < last.start_ns < sum(first[3:]) < sum(last[3:])
    table = pandas.read_csv("out")
    assert {*table[table["open"]]["name"]} >= {"all", "last", "fatal", "io"}


def test_csv_has_no_formulas_and_the_columns_of_parquet(runs):
    export(runs("crash"), "csv")
    with open("out", newline="") as file:
        lines = list(csv.reader(file))
    assert not [cell for line in lines for cell in line if cell.strip().startswith((*"=+-@＝",))]
    assert {f"'{it}" for it in FORMULAS} < {line[8] for line in lines}

    export(runs("kokkos-cuda"), "csv"), export(runs("kokkos-cuda"), "parquet", into="folder")
    text, parquet = pandas.read_csv("out"), pandas.read_parquet("folder")
    assert text.pop("rank").isna().all() and (parquet.pop("rank") == -1).all()
    pandas.testing.assert_frame_equal(text, parquet)


def test_the_traces_keep_to_their_schemas(runs):
    export(runs("pytorch"), "chrome")
    events = json.loads(Path("out").read_text())["traceEvents"]
    assert {"X", "s", "f", "M"} <= {it["ph"] for it in events} <= {*"XsfMCi"}
    copied = sum(it["args"].get("bytes", 0) for it in events if it.get("cat") == "gpu")
    assert copied == sum(it["bytes"] for it in runs("pytorch").process["transfers"]) > 0

    export(runs("crash"), "perfetto")
    trace = Trace.FromString(Path("out").read_bytes())
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == Path("out").stat().st_size


@in_each_format
def test_a_part_has_the_whole_spans_that_touch_it_at_their_times_in_the_whole_run(runs, form):
    run = runs("job")
    spans = read(run, "csv", into="all").spans
    (solve,) = [it for it in spans if it[:2] == (1, "solve")]
    start, end = solve.start_ns + 1, solve.start_ns + solve.duration_ns + 100_000
    # Without the rank that started first, which sets the timeline.
    ranks = [it["rank"] for it in run.processes if it["start_ns"] > 0 or it["rank"] == 1]
    options = f"--from={start}ns", f"--to={end}ns", f"--rank={ranks[0]},{ranks[1]}"
    expected = [
        it for it in spans if it.rank in ranks[:2] and it.start_ns <= end and sum(it[3:]) >= start
    ]
    assert Counter(read(run, form, *options).spans) == Counter(expected)
    assert 1 < len(expected) < len(spans) / 2


@in_each_format
def test_a_window_with_nothing_in_it_is_still_valid(runs, form):
    assert read(runs("crash"), form, "--to=0").spans == []


def test_a_window_starts_with_the_memory_that_was_held_then(runs):
    (last,) = [it for it in read(runs("crash"), "csv", into="all").spans if it.name == "last"]
    found = read(runs("crash"), "otf2", f"--from={last.start_ns}ns")
    assert found.curves == {
        "memory: Host": [(last.start_ns, runs("crash").space("Host")["live_bytes"])]
    }


@in_each_format
def test_a_folded_run_gives_what_is_left_and_says_so(runs, form):
    run = runs("folded")
    assert "were folded into the report's totals" in words(export(run, form))
    spans = READERS[form]("out").spans
    (whole,) = [it for it in spans if it.name == "whole run"]
    assert whole.duration_ns == run.row("whole run")["total_ns"]
    # A fold can pass a thread that has read the clock, and has not yet written its one record.
    overtaken = [it for it in spans if sum(it[3:]) < run.process["folded_until_ns"]]
    assert len(overtaken) <= run.process["threads"] == 2
    steps = sum(it.name == "step" for it in spans)
    assert 0 < steps < run.row("step")["count"]
    assert abs(sum(it.name == "kernel" for it in spans) - steps) <= 3


def test_power_adds_up_to_the_energy():
    zone = Path("sys/class/powercap/intel-rapl:0")
    zone.mkdir(parents=True)
    (zone / "name").write_text("package-0\n"), (zone / "energy_uj").write_text("0\n")
    run = record(build("draws_energy.c"), zone / "energy_uj", str(10**12))
    for form in ["perfetto", "chrome", "otf2"]:
        ((name, curve),) = read(run, form, into=form).curves.items()
        ends = [time for time, _ in curve[1:]] + [run.process["wall_ns"]]
        joules = sum(
            (end - time) * watts / 1e9 for (time, watts), end in zip(curve, ends, strict=True)
        )
        assert name.startswith("power: ")
        assert joules == pytest.approx(run.process["energy_j"], rel=0.05)


def hatchet_table(run, *options):
    export(run, "hatchet", *options)
    graph = hatchet.GraphFrame.from_caliper("out")
    assert graph.tree()
    table = graph.dataframe.reset_index()
    return table.assign(is_root=[node in graph.graph.roots for node in table["node"]])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("name", ["crash", "kill", "folded", "job", *GPU_RUNS])
def test_hatchet_has_the_reports_tree(runs, name):
    run = runs(name)
    table = hatchet_table(run)
    for process in run.processes:
        own = table[table["rank"] == process["rank"]] if name == "job" else table
        sums = own.groupby(["name", "kind"])[["count", "time", "total time (inc)"]].sum()
        rows = {(it["name"], it["kind"]): it for it in process["rows"] if it["kind"] != "section"}
        assert set(sums.index) == set(rows)
        for key, row in rows.items():
            expected = row["count"], row["wall_ns"] / 1e9, row["total_ns"] / 1e9
            assert tuple(sums.loc[key]) == pytest.approx(expected, rel=1e-9)
        top = own[own["is_root"]]
        assert top["time (inc)"].sum() == pytest.approx(process["wall_ns"] / 1e9)
        on_gpus = sum(row["device_ns"] or 0 for row in process["rows"])
        assert top["device time (inc)"].sum() == pytest.approx(on_gpus / 1e9)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("name", ["crash", "kokkos-cuda", "cuda-graph"])
def test_hatchets_windows_are_cut_so_that_they_add_up_to_the_run(runs, name):
    run = runs(name)
    spans = sorted(read(run, "csv").spans, key=lambda it: it.start_ns)
    middle = spans[len(spans) // 2].start_ns + 1
    whole, before, after = (
        hatchet_table(run, *it) for it in ([], [f"--to={middle}ns"], [f"--from={middle}ns"])
    )
    assert before["time"].sum() == pytest.approx(middle / 1e9)
    assert before["time"].sum() + after["time"].sum() == pytest.approx(whole["time"].sum())
    assert 0 < before["count"].sum() < whole["count"].sum()
    columns = ["total time (inc)", "device time (inc)", *(["time"] if name == "crash" else [])]
    halves, whole = (
        it[it["kind"] != "unmarked"].groupby("name")[columns].sum()
        for it in (pandas.concat([before, after]), whole)
    )
    pandas.testing.assert_frame_equal(halves, whole, atol=1e-10)


@pytest.mark.parametrize("form", FORMATS)
def test_memory_does_not_grow_with_the_events(runs, form):
    """Two million spans, which would take 100 MB to hold."""
    peaks = []
    measure = (
        "import os, sys; print(os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    )
    for name in ["crash", "long"]:
        into = name if form in ("parquet", "otf2") else os.devnull
        command = [WAKELINE, "export", runs(name).path, "--format", form, "-o", into, "--from=1ns"]
        answer = subprocess.run([sys.executable, "-Sc", measure, *command], capture_output=True)
        assert b"cannot" not in answer.stderr and Path(into).exists()
        peaks.append(int(answer.stdout))
    assert peaks[1] - peaks[0] < (64 if form == "parquet" else 24) << 10


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("name", ["crash", "long"])
def test_a_failed_export_leaves_nothing_and_keeps_what_was_there(runs, name, form):
    run, is_file = runs(name), form not in ("parquet", "otf2")
    os.mkdir("here")
    if is_file:
        Path("here/out").write_text("earlier")
    result = wakeline(
        *("export", run.path, "--format", form, "-o", "here/out"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
    )
    assert result.returncode == 2 and "cannot write here/out: File" in result.stderr
    assert [it.read_text() for it in Path("here").iterdir()] == ["earlier"] * is_file


@pytest.mark.parametrize("form", ["chrome", "otf2"])
def test_an_interrupted_export_leaves_nothing(runs, form):
    command = [WAKELINE, "export", runs("long").path, "--format", form, "-o", "here/out"]
    os.mkdir("here")
    with subprocess.Popen(command) as exporter:
        wait_until(lambda: any(it.stat().st_size for it in Path("here").glob("*.draft")))
        exporter.terminate()
    assert (exporter.returncode, os.listdir("here")) == (-signal.SIGTERM, [])


@pytest.mark.parametrize("form", ["chrome", "otf2"])
def test_nor_does_one_that_is_interrupted_as_its_draft_appears(runs, form):
    command = [WAKELINE, "export", runs("long").path, "--format", form, "-o", "here/out"]
    os.mkdir("here")
    for _ in range(5):
        with subprocess.Popen(command) as exporter:
            while not os.listdir("here"):
                assert exporter.poll() is None
            exporter.terminate()
        assert (exporter.returncode, os.listdir("here")) == (-signal.SIGTERM, [])


def test_a_terminal_gets_progress_but_no_raw_labels(runs):
    master, terminal = pty.openpty()
    command = [WAKELINE, "export", runs("long").path, "--format=csv", "-o", "-"]
    refused = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE, text=True)
    assert refused.returncode == 2 and "add a pipe" in refused.stderr
    os.set_blocking(master, False)
    shown = bytearray()

    def has_shown_progress():
        exporter.stdout.read(1 << 18)
        shown.extend(os.fdopen(master, "rb", 0, closefd=False).read(4096) or b"")
        return b"Exporting" in shown and b"%" in shown

    env = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=env) as exporter:
        wait_until(has_shown_progress)
        exporter.stdout.close()
    assert exporter.returncode == 0


@pytest.mark.parametrize(
    ("options", "library", "message"),
    [
        ("otf2 -o out", "/absent/libotf2.so", "libopen-trace-format2-10), load its module"),
        ("otf2 -o out", "libm.so.6", "libm.so.6 is not OTF2 3"),
        ("otf2 -o -", "", "Give -o a new folder"),
        ("parquet -o /", "", "Give -o a new folder"),
        ("csv -o absent/out", "", "cannot write absent/out"),
        ("perfetto -o out --rank 1", "", "Leave out --rank"),
        ("chrome -o out --from 2 --to 1", "", "Swap them"),
        ("hatchet -o out --from 1h", "", "after the end of the run"),
    ],
)
def test_bad_input_names_the_cause(options, library, message):
    run = FIXTURES / "v1/kokkos-serial"
    result = wakeline(
        "export", run, "--format", *options.split(), env={"WAKELINE_LIBOTF2": library}
    )
    assert result.returncode == 2 and message in words(result.stderr)
    assert os.listdir() == []
