"""How much of a real program the stack samples explain, how well they agree with `perf` and
`py-spy`, and what they cost.

Needs perf, py-spy, Debian's llvm-19, lammps, lammps-examples, gromacs and gromacs-data, and SciPy
in the Python that runs it. `TORCH_PYTHON` names a Python with PyTorch, and `WAKELINE_BEFORE` may
name a build of release 0.1.0. Arguments choose among the parts.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from measuring import PROGRAMS, WAKELINE, Word, build, figure, medians, recorded, show

PERF: list[Word] = ["perf", "record", "-q", "-e", "cpu-clock:u", "-o", "perf.data"]
WATER = """\
#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spc.itp"
[ system ]
water
[ molecules ]
"""


def quietly(*command: Word) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def report() -> Any:
    return json.loads(quietly(WAKELINE, "report", "run", "--json"))


def applications() -> dict[str, list[Word]]:
    melt = Path("/usr/share/lammps/examples/melt/in.melt").read_text()
    Path("in.melt").write_text(re.sub(r"run\s+250", "run 7000", melt))
    Path("water.top").write_text(WATER)
    Path("run.mdp").write_text("nsteps = 7000\ndt = 0.0002\ncoulombtype = PME\n")
    quietly(*shlex.split("gmx solvate -cs spc216 -box 3 3 3 -o water.gro -p water.top"))
    quietly(*shlex.split("gmx grompp -f run.mdp -c water.gro -p water.top -o water.tpr -maxwarn 5"))
    found: dict[str, list[Word]] = {
        "LAMMPS": [*shlex.split("lmp -in in.melt -log none")],
        "GROMACS": [*shlex.split("gmx mdrun -s water.tpr -ntmpi 1 -ntomp 2")],
        "SciPy": [sys.executable, PROGRAMS / "sparse_solver.py", "10"],
    }
    if python := os.environ.get("TORCH_PYTHON"):
        found["PyTorch"] = [python, PROGRAMS / "training.py"]
    return found


def largest_difference(theirs: Mapping[str, float], ours: Mapping[str, float]) -> float:
    """In points, among their top five."""
    top = sorted(theirs, key=lambda name: -theirs[name])[:5]
    for name in top:
        print(f"    {theirs[name]:5.1f} {ours.get(name, 0):5.1f}  {name[:70]}")
    return max(abs(theirs[name] - ours.get(name, 0)) for name in top)


def without_templates(name: str) -> str:
    while re.search(r"<[^<>]*>", name):
        name = re.sub(r"<[^<>]*>", "", name)
    return name


def beside_perf(name: str, command: list[Word]) -> None:
    """Both sample the same run. Shares are of processor time outside the kernel."""
    quietly(*PERF, "-F", "997", *recorded("run"), *command)
    process = max(report()["processes"], key=lambda it: it["usage"]["cpu_ns"])
    profile, wall = process["profile"], process["wall_ns"]
    explained, whole = (100 - 100 * profile[it] / wall for it in ["unexplained_ns", "cut_ns"])
    show(f"{name}, {wall / 1e9:.1f} s", f"{explained:.1f}% explained", f"{whole:.1f}% whole stacks")

    theirs: Counter[str] = Counter()
    script = ["perf", "script", "-i", "perf.data", "--no-demangle", "-F", "pid,ip,sym"]
    lines = [line.split(maxsplit=2) for line in quietly(*script).splitlines()]
    symbols = Counter(
        symbol.split(".")[0] for pid, _, symbol in lines if int(pid) == process["pid"]
    )
    demangled = quietly("llvm-cxxfilt-19", "--no-params", *symbols).splitlines()
    for symbol, count in zip(demangled, symbols.values(), strict=True):
        theirs[without_templates(symbol)] += count
    ours: Counter[str] = Counter()
    for it in profile["all_threads"]:
        ours[without_templates(it["name"])] += it["self_ns"] - it["kernel_ns"]
    in_kernel = sum(it["kernel_ns"] for it in profile["all_threads"])
    # We charge the interpreter's own functions to the Python lines that they run.
    named = {
        symbol: 100 * count / theirs.total()
        for symbol, count in theirs.items()
        if not re.match(r"\[unknown\]|_?Py", symbol)
    }
    shares = {it: 100 * ns / (profile["all_threads_ns"] - in_kernel) for it, ns in ours.items()}
    show("  top five against perf", f"{largest_difference(named, shares):.1f} points", "at most")


def beside_py_spy(command: list[Word]) -> None:
    """Both sample the same run. Shares are of wall time, with what a function calls."""
    with subprocess.Popen([*recorded("run"), *command], stdout=subprocess.DEVNULL) as supervisor:
        time.sleep(0.05)
        children = Path(f"/proc/{supervisor.pid}/task/{supervisor.pid}/children").read_text()
        options = shlex.split("--nonblocking --idle --function --rate 250 --format raw -o spy.txt")
        subprocess.run(
            ["py-spy", "record", *options, "--pid", children.split()[0]],
            check=False,
            capture_output=True,
        )
    theirs: Counter[str] = Counter()
    samples = 0
    for line in Path("spy.txt").read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        samples += int(count)
        for function in {it.split(" (")[0] for it in stack.split(";") if ".py:" in it}:
            theirs[function] += int(count)
    process = max(report()["processes"], key=lambda it: it["usage"]["cpu_ns"])
    functions = reversed(process["profile"]["functions"])
    ours = {it["name"]: 100 * it["total_ns"] / process["wall_ns"] for it in functions}
    shares = {it: 100 * count / samples for it, count in theirs.items() if it != "<module>"}
    show("  top five against py-spy", f"{largest_difference(shares, ours):.1f} points", "at most")


def agreement() -> None:
    for name, command in applications().items():
        beside_perf(name, command)
        if str(command[1]).endswith(".py"):
            beside_py_spy(command)


def supervisor_share(*command: Word) -> float:
    """Of a core, for three seconds once the program is under way."""
    silence = subprocess.DEVNULL
    with subprocess.Popen(
        [*recorded("run"), *command], stdout=silence, stderr=silence
    ) as supervisor:

        def cpu_ns(wait: float) -> int:
            time.sleep(wait)
            threads = Path(f"/proc/{supervisor.pid}/task").glob("*/schedstat")
            return sum(int(it.read_text().split()[0]) for it in threads)

        before = cpu_ns(3)
        share = (cpu_ns(3) - before) / 3e9
        if supervisor.poll() is not None:
            sys.exit(f"{command[0]} ended before it could be measured")
        supervisor.terminate()
    return share


def cost() -> None:
    """At 100 samples a second the program's loss is below the noise, so it is scaled from 2,000."""
    program = build("gcc", "stolen_time.c")
    ways = {
        "no tool": lambda: figure(program),
        "Wakeline": lambda: figure(*recorded("run", "--sample", "2000"), program),
        "perf": lambda: figure(*PERF, "-F", "2000", "--call-graph", "dwarf,32768", program),
    }
    lost = {way: millionths / 1e4 for way, millionths in medians(ways, rounds=9).items()}
    bare = lost.pop("no tool")
    for way, percent in lost.items():
        show(f"taken from a busy thread, {way}", f"{(percent - bare) / 20:.2f}%", "at 100 a second")
    for name, command in applications().items():
        threads = 2 if name in ["GROMACS", "PyTorch"] else 1
        share = 100 * supervisor_share(*command) / threads
        show(f"the supervisor, {name}", f"{share:.2f}%", "of a core for each busy thread")


def seconds(*command: Word) -> float:
    start = time.perf_counter()
    quietly(*command)
    return time.perf_counter() - start


def short_processes() -> None:
    Path("empty.c").write_text("int f(void) { return 1; }\n")
    for what, line, times in [("true", "/bin/true", 300), ("a build", "gcc -c empty.c", 100)]:
        script: list[Word] = ["sh", "-c", f"for i in $(seq {times}); do {line}; done"]
        ways: dict[str, Callable[[], float]] = {
            "ours": partial(seconds, *recorded("run"), *script),
            "bare": partial(seconds, *script),
        }
        if before := os.environ.get("WAKELINE_BEFORE"):
            ways["release 0.1.0"] = partial(seconds, before, *recorded("before")[1:], *script)
        taken = medians(ways, rounds=7)
        bare = taken.pop("bare")
        for way, it in taken.items():
            show(
                f"300 processes, {what}, {way}", f"{it:.2f} s", f"no tool: {bare:.2f} s", it / bare
            )


def many_ranks() -> None:
    """Run it as a user without privilege, for whom locked memory is limited."""
    launcher = shlex.split("mpirun.openmpi --allow-run-as-root --oversubscribe -n 64")
    busy = ["sh", "-c", "i=0; while [ $i -lt 300000 ]; do i=$((i+1)); done"]
    for side, command in [
        ("one supervisor", [*recorded("run"), *launcher, *busy]),
        ("a supervisor each", [*launcher, *recorded("run"), *busy]),
    ]:
        quietly(*command)
        found = report()
        ranks = [it for it in found["processes"] if it["rank"] is not None]
        least = min(1 - it["profile"]["unexplained_ns"] / it["wall_ns"] for it in ranks)
        refusals = sum(it["code"] == "samples-missed" for it in found["warnings"])
        show(f"{len(ranks)} ranks, {side}", f"{refusals} refusals", f"least explained: {least:.0%}")


if __name__ == "__main__":
    os.environ.update(OPENBLAS_NUM_THREADS="1", GMX_MAXBACKUP="-1")
    for part in [agreement, cost, short_processes, many_ranks]:
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            with tempfile.TemporaryDirectory() as scratch:
                os.chdir(scratch)
                part()
