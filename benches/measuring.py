"""What the benchmarks share: building their programs, and interleaving their runs."""

import os
import statistics
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "benches/programs"
BUILT = ROOT / "target/bench-programs"
WAKELINE = Path(os.environ.get("WAKELINE", ROOT / "target/release/wakeline")).resolve()

Word = str | Path


def build(compiler: str, source: str, *flags: Word) -> Path:
    BUILT.mkdir(parents=True, exist_ok=True)
    program = BUILT / Path(source).stem
    subprocess.run([compiler, "-O2", PROGRAMS / source, "-o", program, *flags], check=True)
    return program


def build_with_debian_kokkos(source: str) -> Path:
    flags = ["-std=c++14", "-I/usr/include/trilinos", "-ltrilinos_kokkoscore", "-ldl"]
    return build("g++", source, *flags)


def figure(*command: Word, env: Mapping[str, str] | None = None) -> float:
    """The first number that the command prints on a line of its own."""
    output = subprocess.check_output(command, env={**os.environ, **(env or {})}, text=True)
    return next(float(line) for line in output.splitlines() if line.replace(".", "", 1).isdigit())


def recorded(folder: Word, *options: Word) -> list[Word]:
    return [WAKELINE, "run", "--quiet", "--force", "-o", folder, *options, "--"]


def medians(ways: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Runs each way once a round, so that a change in the machine's load touches them all."""
    samples: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(rounds):
        for name, measure in ways.items():
            samples[name].append(measure())
    return {name: statistics.median(values) for name, values in samples.items()}


def show(what: str, ours: str, baseline: str, ratio: float | None = None) -> None:
    print(
        f"{what:<34}{ours:>16}   {baseline}" + (f"   ratio {ratio:.3f}" if ratio else ""),
        flush=True,
    )
