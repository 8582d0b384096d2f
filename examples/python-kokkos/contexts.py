"""Sums 1 to N with one context for each device, from threads that share the array."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from problem import add_up, check, device_of, options

import wakeline

chosen = options()
shares = np.array_split(np.arange(1, chosen.n + 1, dtype=np.float64), chosen.parts)
contexts = [wakeline.Context(device=device_of(part, chosen.gpus)) for part in range(chosen.parts)]


def work(part: int) -> float:
    with contexts[part] as context:
        with wakeline.region("load"):
            import summation
        return add_up(summation, shares[part], context.device)


with ThreadPoolExecutor(chosen.parts) as threads:
    check(sum(threads.map(work, range(chosen.parts))), chosen.n)
