"""Sums 1 to N with one MPI rank for each device, over memory that the ranks of a node share."""

import numpy as np
from mpi4py import MPI
from problem import add_up, check, device_of, options

import wakeline

chosen = options()
node = MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED)
window = MPI.Win.Allocate_shared(8 * chosen.n if node.rank == 0 else 0, 8, comm=node)
values = np.frombuffer(window.Shared_query(0)[0], dtype=np.float64, count=chosen.n)
if node.rank == 0:
    values[:] = np.arange(1, chosen.n + 1)
window.Fence()

with wakeline.region("load"):
    import summation
share = np.array_split(values, node.size)[node.rank]
total = node.allreduce(add_up(summation, share, device_of(node.rank, chosen.gpus)))
window.Free()
if node.rank == 0:
    check(total, chosen.n)
