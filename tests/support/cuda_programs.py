"""Building the double of the CUDA driver, and the programs that use the driver's interface."""

import os

from harness import VENDOR, build, record, words

INCLUDE = f"-I{VENDOR}/cuda/nvidia/cu13/include"
MS = 1_000_000


def double(*flags):
    linking = ["-shared", "-fPIC", "-Wl,-Bsymbolic,-soname,libcuda.so.1"]
    library = build("../cuda/driver.c", INCLUDE, *linking, *flags)
    if not library.with_name("libcuda.so.1").exists():
        draft = library.with_name(f"link-{os.getpid()}")
        draft.symlink_to(library.name)
        draft.rename(library.with_name("libcuda.so.1"))
    return library


def counts(run):
    """All that is exact in both modes."""
    rows = [row for row in run.process["rows"] if row["kind"] != "unmarked"]
    return {
        "rows": {
            (it["name"], it["kind"], it["count"], it["bytes"], (it["gpu"] or {}).get("operations"))
            for it in rows
        },
        "transfers": {(it["name"], it["count"], it["bytes"]) for it in run.process["transfers"]},
        "memory": {(it["space"], it["peak_bytes"]) for it in run.process["memory"]},
    }


def assert_a_hang_names_its_kernels(program):
    run = record(program, "hang")
    wait = run.process["gpu_wait"]
    assert (wait["kernels"], wait["for_ns"] > 1000 * MS) == (["slow"], True)
    assert " s for slow " in words(run.result.stderr)
    run = record(program, "hang", "two", into="two")
    assert run.process["gpu_wait"]["kernels"][-1] == "slow"
    assert "brief" not in run.process["gpu_wait"]["kernels"]
