"""What recording adds to an MPI call, beside a plain run. The target is 60 ns.

Needs Debian's Open MPI and MPICH.
"""

import tempfile
from functools import partial
from pathlib import Path

from measuring import build, figure, medians, recorded, show

LAUNCHERS = {
    "openmpi": "--allow-run-as-root --mca pml ob1 --mca btl self --mca oob_tcp_if_include lo",
    "mpich": "-iface lo -genv UCX_TLS self,sm",
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for mpi, options in LAUNCHERS.items():
            launcher = [f"mpirun.{mpi}", *options.split(), "-n", "1"]
            program = build(f"mpicc.{mpi}", "mpi_loop.c")
            # One with no bytes, one with a count, and one whose bytes are in its status.
            for call in ["Wait", "Allreduce", "Recv"]:
                ours = [*launcher, *recorded(Path(scratch) / "run"), program, call]
                ways = {
                    "none": partial(figure, *launcher, program, call),
                    "ours": partial(figure, *ours),
                }
                times = medians(ways, rounds=7)
                show(
                    f"added per MPI_{call}, {mpi}",
                    f"{times['ours'] - times['none']:.0f} ns",
                    f"a plain call: {times['none']:.0f} ns",
                    times["ours"] / times["none"],
                )
