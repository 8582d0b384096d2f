"""What `with wakeline.region(…)` costs, beside an empty `with` of the standard library."""

import sys
import tempfile
from functools import partial
from pathlib import Path

from measuring import ROOT, figure, medians, recorded, show

LOOP = """
import contextlib, time, wakeline
def loop(make, times):
    start = time.perf_counter_ns()
    for _ in range(times):
        with make("step"):
            pass
    return (time.perf_counter_ns() - start) / times
print(f"{{min(loop({make}, 20_000) for _ in range(10)):.1f}}")
"""

if __name__ == "__main__":
    measure = partial(figure, env={"PYTHONPATH": str(ROOT / "python")})
    ours, empty = (
        [sys.executable, "-c", LOOP.format(make=make)]
        for make in ["wakeline.region", "contextlib.nullcontext"]
    )
    with tempfile.TemporaryDirectory() as scratch:
        ways = {
            "baseline": partial(measure, *empty),
            "recorded": partial(measure, *recorded(Path(scratch) / "run"), *ours),
            "not recorded": partial(measure, *ours),
        }
        times = medians(ways, rounds=9)
    baseline = times.pop("baseline")
    for way, time in times.items():
        show(
            f"a region, {way}", f"{time:.0f} ns", f"nullcontext: {baseline:.0f} ns", time / baseline
        )
