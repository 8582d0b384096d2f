"""What it costs to make a context of the example's module, and to enter one.

Needs libtrilinos-kokkos-dev and python3-dev.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from measuring import ROOT, WAKELINE, figure, medians, recorded, show

# Each prints one figure. The first context's share includes fetching the loader from the command.
MAKING = """
import time, wakeline
start = time.perf_counter()
for _ in range(64):
    with wakeline.Context():
        import summation
        summation.start()
print(f"{(time.perf_counter() - start) / 64 * 1e3:.3f}")
"""
PLAIN_IMPORT = """
import time
start = time.perf_counter()
import summation
summation.start()
print(f"{(time.perf_counter() - start) * 1e3:.3f}")
"""
ENTERING = """
import contextlib, os, timeit, wakeline
context = {}
times = timeit.repeat("with context: pass", globals=globals(), number=20_000, repeat=5)
print(f"{{min(times) / 20_000 * 1e6:.3f}}")
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        build = ROOT / "examples/python-kokkos/build.py"
        subprocess.run([sys.executable, build, scratch], check=True)
        os.environ.update(PYTHONPATH=f"{ROOT}/python:{scratch}", WAKELINE=str(WAKELINE))
        for how, prefix in {"": [], ", recorded": recorded(Path(scratch) / "run")}.items():
            python = partial(figure, *prefix, sys.executable, "-c")
            codes = {
                "making": MAKING,
                "plain": PLAIN_IMPORT,
                "entering": ENTERING.format("wakeline.Context()"),
                "bound": ENTERING.format("wakeline.Context(cpus=[min(os.sched_getaffinity(0))])"),
                "empty": ENTERING.format("contextlib.nullcontext()"),
            }
            times = medians({name: partial(python, it) for name, it in codes.items()}, rounds=7)
            making, plain, empty = times["making"], times["plain"], times["empty"]
            baseline = f"a plain import: {plain:.2f} ms"
            show(f"each of 64 contexts{how}", f"{making:.2f} ms", baseline, making / plain)
            for what, time in {"": times["entering"], " with cpus": times["bound"]}.items():
                baseline = f"an empty with: {empty:.2f} µs"
                show(f"entering{what}{how}", f"{time:.2f} µs", baseline, time / empty)
