"""What recording adds to real applications: PennyLane on a CPU, and PyTorch on a GPU.

Run it with a Python that has them. `NSYS` names nsys, if that is not on the PATH.
"""

import importlib.util
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measuring import PROGRAMS, figure, medians, recorded, show


def compare(what: str, ways: dict[str, Callable[[], float]], rounds: int) -> None:
    times = medians(ways, rounds)
    plain = times.pop("no tool")
    for way, time in times.items():
        show(
            f"{what}, {way}", f"{time * 1e3:.2f} ms", f"no tool: {plain * 1e3:.2f} ms", time / plain
        )


def pennylane(scratch: Path) -> None:
    program, env = (
        (sys.executable, PROGRAMS / "circuits.py"),
        {"OMP_NUM_THREADS": "1", "OMP_PROC_BIND": "false"},
    )
    ways: dict[str, Callable[[], float]] = {
        "no tool": partial(figure, *program, env=env),
        "Wakeline": partial(figure, *recorded(scratch / "run"), *program, env=env),
    }
    compare("a gradient", ways, rounds=5)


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
    with tempfile.TemporaryDirectory() as folder:
        if importlib.util.find_spec("pennylane_lightning"):
            pennylane(Path(folder))
        if importlib.util.find_spec("torch") and shutil.which("nvidia-smi"):
            pytorch(Path(folder))
