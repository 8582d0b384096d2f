"""Records contexts.py and ranks.py, and compares their times. It takes the same options."""

import importlib.util
import json
import os
import shlex
import subprocess
import sys
import tempfile

from build import HERE, build
from problem import options

STEPS = ("load", "start-up", "copy", "reduction")
WAKELINE = os.environ.get("WAKELINE", "wakeline")


def mean_ms(script: str, *launcher: str) -> dict[str, float]:
    """How long each step took one context or rank, on average."""
    with tempfile.TemporaryDirectory() as scratch:
        run = f"{scratch}/run"
        program = [*launcher, sys.executable, f"{HERE}/{script}", *sys.argv[1:]]
        subprocess.run([WAKELINE, "run", "--quiet", "-o", run, "--", *program], check=True)
        report = json.loads(subprocess.check_output([WAKELINE, "report", run, "--json"]))
    rows = [row for process in report["processes"] for row in process["rows"]]
    steps = {step: [row for row in rows if row["name"] == step] for step in STEPS}
    return {
        step: sum(row["total_ns"] for row in found) / sum(row["count"] for row in found) / 1e6
        for step, found in steps.items()
    }


if __name__ == "__main__":
    parts = options().parts
    if not importlib.util.find_spec("summation"):
        build()
    mpiexec = shlex.split(os.environ.get("MPIEXEC", "mpiexec"))
    contexts, ranks = mean_ms("contexts.py"), mean_ms("ranks.py", *mpiexec, "-n", str(parts))
    print(f"\n{'ms each':<12}{'contexts':>10}{'ranks':>10}")
    for step in STEPS:
        print(f"{step:<12}{contexts[step]:>10.2f}{ranks[step]:>10.2f}")
