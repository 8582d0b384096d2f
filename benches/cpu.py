"""What recording costs on a CPU, and how fast reports are, each beside its baseline.

Needs g++, zstd and Debian's Kokkos (libtrilinos-kokkos-dev), and 700 MB in the temporary folder.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from measuring import (
    ROOT,
    WAKELINE,
    Word,
    build,
    build_with_debian_kokkos,
    figure,
    medians,
    recorded,
    show,
)

KERNELS = 5_000_000
MANY_KERNELS = 50_000_000


def seconds(*command: Word) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def peak_megabytes(*command: Word) -> float:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    return os.wait4(process.pid, 0)[2].ru_maxrss / 1000


def as_if_killed(run: Path) -> Path:
    """Leaves only the plain log, as a supervisor that was killed does."""
    (folder,) = run.glob("*/")
    (folder / "summary.zst").unlink()
    subprocess.run(["zstd", "-qd", "--rm", folder / "events.log.zst"], check=True)
    return folder / "events.log"


def per_kernel(run: Path, program: Path) -> None:
    tool = {"KOKKOS_PROFILE_LIBRARY": str(build("gcc", "two_clocks.c", "-shared", "-fPIC"))}
    command: list[Word] = [program, str(KERNELS)]
    ways = {
        "none": lambda: figure(*command),
        "clocks": lambda: figure(*command, env=tool),
        "watched": lambda: figure(*recorded(run, "--snapshot", "no such kernel"), *command),
        "ours": lambda: figure(*recorded(run), *command),
    }
    times = medians(ways, rounds=15)
    ours, clocks = times["ours"] - times["none"], times["clocks"] - times["none"]
    show(
        "added per Kokkos kernel",
        f"{ours:.1f} ns",
        f"two clock_gettime: {clocks:.1f} ns",
        ours / clocks,
    )
    watched = times["watched"] - times["none"]
    show(
        "the same, with a glob unmatched",
        f"{watched:.1f} ns",
        f"a plain run: {ours:.1f} ns",
        watched / ours,
    )
    packed = sum(path.stat().st_size for path in run.rglob("*") if path.is_file())
    size = as_if_killed(run).stat().st_size
    show(
        "finished recording per kernel",
        f"{packed / KERNELS:.2f} bytes",
        "the live log",
        packed / size,
    )
    show(
        "recording per kernel",
        f"{size / KERNELS:.2f} bytes",
        "two timestamps: 16 bytes",
        size / KERNELS / 16,
    )


def reporting(run: Path, program: Path) -> None:
    figure(*recorded(run), program, str(MANY_KERNELS))
    log = as_if_killed(run)
    ways = {"ours": lambda: seconds(WAKELINE, "report", run), "sum": lambda: seconds("md5sum", log)}
    times = medians(ways, rounds=3)
    ours, baseline = (f"{MANY_KERNELS / times[way] / 1e6:.1f} M/s" for way in ways)
    show(
        "report, kernels on one core",
        ours,
        f"md5sum of the log: {baseline}",
        times["sum"] / times["ours"],
    )
    ours, baseline = (
        f"{peak_megabytes(WAKELINE, *it):.0f} MB" for it in (["report", str(run)], ["--version"])
    )
    show(
        "report, memory at 10^8 events", f"<= {ours}", f"a process forked from this one: {baseline}"
    )


def snapshots(run: Path) -> None:
    program = build("g++", "snapshot_loop.cpp", f"-I{ROOT}/include")
    ways = {
        "ours": lambda: figure(*recorded(run, "--snapshot", "step"), program, "region"),
        "memcpy": lambda: figure(program, "copy"),
    }
    times = medians(ways, rounds=5)
    ours, baseline = (f"{times[way] * 1e3:.1f} ms" for way in ways)
    show("host snapshot of 1 GiB", ours, f"memcpy: {baseline}", times["ours"] / times["memcpy"])


def starting(run: Path) -> None:
    ways = {
        "ours": lambda: seconds(WAKELINE, "run", "--force", "-o", run, "--", "true"),
        "env": lambda: seconds("env", "true"),
    }
    times = medians(ways, rounds=51)
    show(
        "run -- true",
        f"{times['ours'] * 1e3:.1f} ms",
        f"env true: {times['env'] * 1e3:.1f} ms",
        times["ours"] / times["env"],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        kernels = build_with_debian_kokkos("tiny_kernels.cpp")
        per_kernel(Path(scratch) / "run", kernels)
        reporting(Path(scratch) / "run", kernels)
        snapshots(Path(scratch) / "run")
        starting(Path(scratch) / "empty")
