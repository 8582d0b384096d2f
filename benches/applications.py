"""What recording adds to whole runs of real applications, and how much of their time it explains.

The needs are those of samples.py, and PennyLane. `IDEFIX` names a built Idefix with its
`idefix.ini` beside it, and `WAKELINE_BEFORE` may name a build of release 0.1.0. With a GPU it also
times PyTorch's step under other profilers, where `NSYS` names nsys if that is not on the PATH.
"""

import contextlib
import importlib.util
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measuring import PROGRAMS, Word, figure, medians, recorded, show
from samples import applications, quietly, report


def compare(what: str, ways: dict[str, Callable[[], float]], rounds: int) -> None:
    times = medians(ways, rounds)
    plain = times.pop("no tool")
    for way, step in times.items():
        baseline = f"no tool: {plain * 1e3:.2f} ms"
        show(f"{what}, {way}", f"{step * 1e3:.2f} ms", baseline, step / plain)


def seconds(*command: Word) -> float:
    start = time.perf_counter()
    quietly(*command)
    return time.perf_counter() - start


def whole_runs() -> None:
    commands = applications()
    commands["SciPy"][2:] = ["inf", "12"]
    if "IDEFIX" in os.environ:
        idefix = Path(os.environ["IDEFIX"]).resolve()
        commands["Idefix"] = [idefix, "-i", idefix.with_name("idefix.ini"), "-nowrite"]
    if importlib.util.find_spec("pennylane_lightning"):
        settings = ["env", "OMP_NUM_THREADS=1", "OMP_PROC_BIND=false"]
        commands["PennyLane"] = [*settings, sys.executable, PROGRAMS / "circuits.py"]
    ways: list[list[Word]] = [[], recorded("run")]
    if before := os.environ.get("WAKELINE_BEFORE"):
        ways.append([before, *recorded("before")[1:]])
    for name, command in commands.items():
        rounds = [[seconds(*way, *command) for way in ways] for _ in range(3)]
        plain, ours, *released = (min(it) for it in zip(*rounds, strict=True))
        spread = max(it[0] for it in rounds) / plain
        process = max(report()["processes"], key=lambda it: it["usage"]["cpu_ns"])
        explained = 1 - process["profile"]["unexplained_ns"] / process["wall_ns"]
        size = sum(it.stat().st_size for it in Path("run").rglob("*") if it.is_file())
        about = f"no tool: {plain:.2f} s, its slowest {spread:.2f} times that"
        show(f"{name}, {explained:.1%}, {size / 1e3:.0f} KB", f"{ours:.2f} s", about, ours / plain)
        for theirs in released:
            show(f"{name}, release 0.1.0", f"{theirs:.2f} s", "no tool", theirs / plain)


def pytorch(scratch: Path) -> None:
    program = sys.executable, PROGRAMS / "training.py"
    ways: dict[str, Callable[[], float]] = {
        "no tool": partial(figure, *program),
        "Wakeline": partial(figure, *recorded(scratch / "run"), *program),
        "torch.profiler": partial(figure, *program, "profiler"),
    }
    if nsys := os.environ.get("NSYS") or shutil.which("nsys"):
        options = "profile", "-t", "cuda", "-s", "none", "--cpuctxsw=none", "-f", "true", "-o"
        ways["nsys"] = partial(figure, nsys, *options, scratch / "nsys", *program)
    compare("a training step", ways, rounds=3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        whole_runs()
        if importlib.util.find_spec("torch") and shutil.which("nvidia-smi"):
            pytorch(Path(folder))
