"""Sums 1 to N with one Kokkos runtime."""

import numpy as np
import summation
from problem import add_up, check, device_of, options

chosen = options()
values = np.arange(1, chosen.n + 1, dtype=np.float64)
check(add_up(summation, values, device_of(0, chosen.gpus)), chosen.n)
