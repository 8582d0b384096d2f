"""What `--gpu light` and `--gpu on` cost on launch-bound programs, and how well they agree.

    python3 benches/gpu_modes.py [ROUNDS [PROGRAM...]]

Needs an NVIDIA GPU and nvcc. `IDEFIX` names a built Idefix with its `idefix.ini` beside it,
whose `tstop` allows 700 cycles. `LAMMPS` names an `lmp` with Kokkos on CUDA, and `GROMACS` a
`gmx` for CUDA with a `water.tpr` beside it. `NSYS` names nsys, if that is not on the PATH.
`WAKELINE_BEFORE` may name a build of release 0.1.0. PyTorch is measured if this Python has it.

Equal runs differ by 10% or more. So each program times its own steps, the runs are interleaved, and
a way's figure is the sum of each step's least time. The medians of whole runs are shown beside it.
"""

import importlib.util
import itertools
import json
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measuring import PROGRAMS, ROOT, WAKELINE, Word, build, recorded, show


def lone_numbers(output: str) -> list[float]:
    return [float(it) for it in re.findall(r"^\d+\.\d+$", output, re.M)]


def idefix_cycles(output: str) -> list[float]:
    """Its log has the cells updated in a second, for every ten cycles. The first ones warm up."""
    rates = re.findall(r"^TimeIntegrator:[^|]*\|[^|]*\|[^|]*\| *(\d\S+)", output, re.M)
    return [1 / float(it) for it in rates[2:]]


def lammps_batches(output: str) -> list[float]:
    """Its log has the seconds so far, for every hundred steps. The first ones warm up."""
    so_far = [float(it) for it in re.findall(r"^ *\d+00 +(\S+) *$", output, re.M)]
    return [after - before for before, after in itertools.pairwise(so_far[1:])]


def gromacs_step(output: str) -> list[float]:
    """It gives one figure, in simulated nanoseconds a day."""
    return [1 / float(it) for it in re.findall(r"^Performance: +(\S+)", output, re.M)]


@dataclass
class Program:
    name: str
    command: list[Word]
    steps_in: Callable[[str], list[float]] = lone_numbers
    # One that takes long to start gets fewer rounds.
    share_of_rounds: float = 1


def programs() -> list[Program]:
    options: list[Word]
    found = [
        Program("empty", [build("nvcc", "launch_loop.cu", "-arch=native", f"-I{ROOT}/include")])
    ]
    if "IDEFIX" in os.environ:
        idefix = Path(os.environ["IDEFIX"]).resolve()
        options = ["-i", idefix.with_name("idefix.ini"), "-maxcycles", "700"]
        found.append(Program("idefix", [idefix, *options, "-nowrite"], idefix_cycles))
    if lammps := os.environ.get("LAMMPS"):
        on_gpu = shlex.split("-k on g 1 -sf kk -log none -in")
        found.append(Program("lammps", [lammps, *on_gpu, PROGRAMS / "melt.in"], lammps_batches))
    if gromacs := os.environ.get("GROMACS"):
        on_gpu = shlex.split("-quiet mdrun -ntmpi 1 -ntomp 4 -nb gpu -pme gpu -update gpu")
        options = [
            "-notunepme",
            "-resethway",
            "-noconfout",
            "-s",
            Path(gromacs).with_name("water.tpr"),
        ]
        found.append(Program("gromacs", [gromacs, *on_gpu, *options], gromacs_step))
    if importlib.util.find_spec("torch"):
        training: list[Word] = [sys.executable, PROGRAMS / "training.py", "batches"]
        found.append(Program("pytorch", training, share_of_rounds=0.4))
    return found


def bare_cupti() -> Path:
    toolkit = Path(shutil.which("nvcc") or sys.exit("nvcc is not on the PATH")).resolve().parents[1]
    cupti = next(toolkit.rglob("libcupti.so")).parent
    includes = [f"-I{toolkit}/include", f"-I{next(toolkit.rglob('cupti.h')).parent}"]
    linking = ["-shared", "-fPIC", "-pthread", f"-L{cupti}", f"-Wl,-rpath,{cupti}", "-lcupti"]
    return build("g++", "bare_cupti.cpp", *includes, *linking)


def costs(program: Program, folder: Path, rounds: int) -> None:
    ways: dict[str, list[Word]] = {"no tool": []}
    ways |= {mode: recorded(folder / mode, "--gpu", mode) for mode in ["off", "light", "on"]}
    if before := os.environ.get("WAKELINE_BEFORE"):
        ways["0.1.0"] = [before, *recorded(folder / "before")[1:]]
    if program.name == "empty":
        ways["bare CUPTI"] = ["env", f"CUDA_INJECTION64_PATH={bare_cupti()}"]
    if nsys := os.environ.get("NSYS") or shutil.which("nsys"):
        options = ["profile", "-t", "cuda", "-s", "none", "--cpuctxsw=none", "-f", "true", "-o"]
        ways["nsys"] = [nsys, *options, folder / "nsys"]

    runs: dict[str, list[list[float]]] = {name: [] for name in ways}
    for _ in range(max(1, round(rounds * program.share_of_rounds))):
        for name, launcher in ways.items():
            command = [*launcher, *program.command]
            output = subprocess.check_output(
                command, text=True, cwd=folder, stderr=subprocess.STDOUT
            )
            runs[name].append(program.steps_in(output))
    least = {name: sum(map(min, zip(*all_, strict=True))) for name, all_ in runs.items()}
    median = {name: statistics.median(map(sum, all_)) for name, all_ in runs.items()}
    for name in list(ways)[1:]:
        medians = f"by medians: {median[name] / median['no tool']:.3f}"
        show(f"{program.name}, {name}", f"{least[name] / least['no tool']:.3f}", medians)


def agreement(program: Program, folder: Path) -> None:
    """Of the last round's two recordings."""

    def process(mode: str) -> Any:
        report = subprocess.check_output([WAKELINE, "report", folder / mode, "--json"])
        return json.loads(report)["processes"][0]

    def counts(of: Any) -> set[tuple[Any, ...]]:
        rows = [row for row in of["rows"] if row["gpu"] or row["kind"] == "wait"]
        return {
            (it["name"], it["count"], it["bytes"], it["gpu"] and it["gpu"]["operations"])
            for it in rows
        }

    light, on = process("light"), process("on")
    different = sorted({it[0] for it in counts(light) ^ counts(on)})
    show(f"{program.name}, rows", f"{len(counts(on))}", f"with other counts: {different}")
    busy = on["gpus"][0]["busy_ns"]
    show(f"{program.name}, busy time", f"{light['gpus'][0]['busy_ns'] / busy:.3f}", "light over on")
    estimated = {(row["kind"], row["name"]): row for row in light["rows"] if row["gpu"]}
    for row in on["rows"]:
        if row["gpu"] and row["device_ns"] >= busy / 20:
            estimate = estimated[row["kind"], row["name"]]
            error = estimate["device_error_ns"] / estimate["device_ns"]
            mean = f"{row['gpu']['mean_ns'] / 1e3:.1f} µs each, stated error {error:.1%}"
            show(f"  {row['name'][:30]}", f"{estimate['device_ns'] / row['device_ns']:.3f}", mean)


if __name__ == "__main__":
    os.environ["GMX_MAXBACKUP"] = "-1"
    for chosen in programs():
        if chosen.name in (sys.argv[2:] or [chosen.name]):
            with tempfile.TemporaryDirectory() as scratch:
                costs(chosen, Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 10)
                agreement(chosen, Path(scratch))
