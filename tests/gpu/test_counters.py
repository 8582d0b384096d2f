"""A real GPU's counters, judged by theory and by ncu."""

import csv
import json
import sys

import pytest

from harness import build, execute, record, wakeline

N = 2**27
BYTES, FMAS = "dram__bytes.sum", "sm__sass_thread_inst_executed_op_dfma_pred_on.sum"
TRIAD = "triad(double*, double const*, double const*)"


def near(value):
    return pytest.approx(value, rel=0.05)


def counted(mode, *options):
    run = record(build("../gpu/programs/triad.cu"), mode, options=options)
    assert run.result.returncode == 0, run.result.stdout + run.result.stderr
    return run


def test_a_triad_agrees_with_theory_and_with_ncu():
    name = f"cuda:::{BYTES}:device=0"
    run = counted("kernels", "--counters", f"roofline,{name},cpu:::page-faults")
    options = ["--clock-control", "none", "--csv", "-k", "triad", "--metrics", f"{BYTES},{FMAS}"]
    lines = execute("ncu", *options, *run.report["command"]).stdout.splitlines()
    ncu = dict.fromkeys([BYTES, FMAS], 0)
    for line in csv.DictReader(line for line in lines if line.startswith('"')):
        ncu[line["Metric Name"]] += float(line["Metric Value"].replace(",", ""))
    triad = run.row(TRIAD)
    print(run.text(), ncu, triad["roofline"])
    assert (run.result.stdout, list(run.warnings)) == ("2\n", ["counters-serialised"])
    assert (triad["count"], triad["counted_kernels"], triad["gpu"]["operations"]) == (2, 2, 2)
    assert (
        triad["device_ns"]
        == triad["exposed_ns"]
        == pytest.approx(triad["roofline"]["ns"], rel=0.01)
    )
    assert triad["counters"][name] == triad["roofline"]["bytes"] == near(2 * 24 * N)
    assert triad["roofline"]["bytes"] == near(ncu[BYTES])
    assert triad["roofline"]["flops"] == near(2 * 2 * N)
    assert triad["roofline"]["flops"] == near(2 * ncu[FMAS])
    assert triad["roofline"]["compute_share"] < 0.1 < 0.5 < triad["roofline"]["memory_share"] <= 1
    assert 0.5 < run.row("arithmetic(float*)")["roofline"]["compute_share"] <= 1
    assert run.row("labelled")["roofline"]["flops"] == 2 * 1024


@pytest.mark.parametrize(("glob", "row"), [("triad", TRIAD), ("label*", "labelled")])
def test_a_glob_limits_what_is_counted(glob, row):
    mean = "cuda:::dram__throughput.avg.pct_of_peak_sustained_elapsed"
    run = counted("kernels", "--counters", mean, "--counters-kernel", glob)
    assert [it["name"] for it in run.process["rows"] if it["counters"]] == [row]
    assert 0 <= run.row(row)["counters"][mean] <= 100
    assert run.row("arithmetic(float*)")["device_ns"] > 0


def test_a_glob_that_matches_nothing_is_named():
    run = counted("kernels", "--counters", "roofline", "--counters-kernel", "traid")
    assert "triad" in run.warnings["glob-unmatched"]


def test_threads_and_a_reset_of_the_device():
    run = counted("threads", "--counters", f"cuda:::{BYTES}")
    assert run.row(TRIAD)["counters"][f"cuda:::{BYTES}"] == near(5 * 24 * N)
    assert sorted(it["counted_kernels"] for it in run.rows("kernel")) == [1, 5, 5]


def test_tensor_cores_are_in_the_roofline():
    script = """
import torch
for name in ["bfloat16", "float16", "float64"]:
    a = torch.ones(4096, 4096, dtype=getattr(torch, name), device="cuda")
    a @ a
torch.cuda.synchronize()
"""
    run = record(sys.executable, "-c", script, options=["--counters", "roofline"])
    print(run.text())
    rooflines = [it["roofline"] for it in run.process["rows"] if it["roofline"]]
    assert sum(it["flops"] for it in rooflines) == near(3 * 2 * 4096**3)
    assert [0.5 < it["compute_share"] <= 1 for it in rooflines if it["flops"] > 1e9] == [True] * 3


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("cuda:::dram__byte.sum", f'"cuda:::{BYTES}"'),
        ("cuda:::dram__bytes.summ", f'"cuda:::{BYTES}"'),
        (f"cuda:::{BYTES}:device=99", "no CUDA device 99"),
    ],
)
def test_a_mistake_stops_the_run(name, advice):
    result = wakeline("run", "--counters", name, "--", "true")
    assert (result.returncode, advice in result.stderr) == (125, True), result.stderr


def test_listing():
    found = json.loads(wakeline("counters", "--json", "dram__bytes").stdout)["counters"]
    assert "DRAM" in {it["name"]: it["description"] for it in found}[f"cuda:::{BYTES}"]


@pytest.mark.parametrize("gpu", ["on", "off"])
def test_an_event_set(gpu):
    *counts, status = map(int, counted("set", "--gpu", gpu).result.stdout.split())
    assert (counts, status) == (near([24 * N, 48 * N, 24 * N]), 206)


def test_threads_take_turns_with_the_device():
    assert counted("owners").result.stdout == "8 1\n"
