"""What the three scripts have in common: their options, the three timed steps, and the check."""

import argparse
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

import wakeline


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("-n", type=int, default=10_000_000, help="sum 1 to N")
    parser.add_argument("--parts", type=int, default=2, help="how many contexts or ranks")
    parser.add_argument("--gpus", type=int, default=0, help="how many GPUs they take turns on")
    chosen = parser.parse_args()
    if not 0 < chosen.n <= 100_000_000:
        parser.error("N must be from 1 to 100000000, for a float64 to hold the sum exactly")
    if chosen.parts < 1 or chosen.gpus < 0:
        parser.error("--parts must be at least 1, and --gpus at least 0")
    return chosen


def device_of(part: int, gpus: int) -> int | None:
    return part % gpus if gpus else None


def add_up(summation: ModuleType, values: NDArray[np.float64], device: int | None) -> float:
    with wakeline.region("start-up"):
        summation.start(device)
    with wakeline.region("copy"):
        handle = summation.dev_copy(values)
    with wakeline.region("reduction"):
        total: float = summation.reduction(handle)
    summation.end()
    return total


def check(total: float, n: int) -> None:
    if total != n * (n + 1) // 2:
        raise SystemExit(f"wrong: the sum of 1 to {n} is not {total:.0f}")
    print(f"the sum of 1 to {n} is {total:.0f}")
