"""OpenMP offload to a real GPU, judged by the program's own timers."""

import json
import os
import shutil

import numpy as np
import pytest

from harness import build, marked_lines, record, wakeline

SOURCE = "../gpu/programs/offload.c"
MS = 1e6


def offload(*arguments, options=()):
    program = os.environ.get("WAKELINE_TEST_OFFLOAD")
    if not program:
        if not shutil.which("clang"):
            pytest.skip("needs clang, or WAKELINE_TEST_OFFLOAD naming a build of offload.c")
        flags = ["-O2", "-g", "-fopenmp", "--offload-arch=native", "-foffload-lto"]
        program = build(SOURCE, *flags, compiler=("clang",))
    run = record(program, *arguments, options=options, env={"OMP_TARGET_OFFLOAD": "MANDATORY"})
    print(run.result.stdout, run.text())
    rows = {row["location"]: row for row in run.rows("target") + run.rows("target-data")}
    return run, {mark: rows.get(f"offload.c:{line}") for mark, line in marked_lines(SOURCE).items()}


def test_device_times_agree_with_the_programs_timers():
    run, rows = offload("time")
    synchronous, nowait = rows["synchronous"], rows["nowait"]
    timed = [float(line) * MS for line in run.result.stdout.split()]
    assert [synchronous["device_ns"], nowait["device_ns"]] == pytest.approx(timed, rel=0.05)
    assert (synchronous["count"], nowait["count"], run.rows("kernel"), run.warnings) == (
        4,
        4,
        [],
        {},
    )
    assert synchronous["exposed_ns"] == pytest.approx(synchronous["device_ns"], rel=0.01)
    assert nowait["hidden_ns"] == pytest.approx(160 * MS, rel=0.1)
    assert nowait["hidden_ns"] + nowait["exposed_ns"] == pytest.approx(nowait["device_ns"])
    assert run.paths()["step", nowait["name"]]["count"] == 4
    for row in synchronous, nowait:
        assert (row["offload"]["timing"], row["offload"]["gpu_load"] > 0.9) == ("traced", True)
        assert row["device_energy_j"] > 0
    # The runtime waits once as it loads the program. Its helper threads' waits are no rows.
    assert run.row("stream synchronize")["count"] == 1
    assert rows["enter"]["bytes"] == 8 << 20
    # The helper threads poll every few microseconds.
    assert next(run.path.glob("*/events.log.zst")).stat().st_size < 60_000


def test_with_no_tracing_the_times_are_called_bounds():
    run, rows = offload("time", options=["--gpu", "off"])
    timed = [float(line) * MS for line in run.result.stdout.split()]
    assert [rows["synchronous"]["device_ns"], rows["nowait"]["device_ns"]] == pytest.approx(
        timed, rel=0.05
    )
    assert (rows["nowait"]["offload"]["timing"], list(run.warnings)) == (
        "bound",
        ["device-time-bound"],
    )


@pytest.mark.parametrize(
    ("options", "value"), [(["--dump"], 2), (["--snapshot", "wait_for_it*"], 0)]
)
def test_a_mapped_buffer_comes_back_from_the_gpu(options, value):
    offload("abort", options=options)
    (dump,) = json.loads(wakeline("dump", "run", "--json").stdout)["dumps"]
    (path,) = [it["path"] for it in dump["arrays"] if it["label"] == "u"]
    assert (np.load(path).view(np.float64) == np.full(1 << 20, value)).all()
