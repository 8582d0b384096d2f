"""What snapshots and telemetry cost on a GPU, each beside its baseline.

Needs an NVIDIA GPU and nvcc.
"""

import signal
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from subprocess import PIPE

from measuring import ROOT, build, figure, medians, recorded, show


def snapshots(folder: Path) -> None:
    program = build("nvcc", "snapshot_loop.cpp", "-x=cu", f"-I{ROOT}/include")
    # No kernel changes the array, so it would otherwise be copied only once.
    options = ["--snapshot", "step", "--visit-all"]
    on_device = recorded(folder / "run", *options)
    on_host = recorded(folder / "run", *options, "--snapshot-gpu-memory", "0")
    for what, launcher, baseline in [
        ("device", on_device, "copy"),
        ("pinned host", on_host, "copy-out"),
    ]:
        ways = {
            "ours": partial(figure, *launcher, program, "region"),
            "copy": partial(figure, program, baseline),
        }
        times = medians(ways, rounds=1)
        ours, plain = (f"{4 * 2**30 / times[way] / 1e9:.0f} GB/s" for way in ways)
        show(
            f"4 GiB snapshot to {what}", ours, f"cudaMemcpy: {plain}", times["copy"] / times["ours"]
        )


def telemetry(folder: Path, rounds: int) -> None:
    """Runs of one program differ by more than sampling costs. So this compares batches of one run,
    with the supervisor stopped during every other batch."""
    loop = build("nvcc", "launch_loop.cu", "-arch=native", f"-I{ROOT}/include")
    command = [*recorded(folder / "run", "--gpu", "off"), loop, "-"]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as supervisor:

        def batch(kernels: int, state: signal.Signals = signal.SIGCONT) -> float:
            assert supervisor.stdin and supervisor.stdout
            supervisor.send_signal(state)
            print(kernels, file=supervisor.stdin, flush=True)
            return float(supervisor.stdout.readline())

        def busy_ns() -> int:
            threads = Path(f"/proc/{supervisor.pid}/task").iterdir()
            return sum(int((it / "schedstat").read_text().split()[0]) for it in threads)

        batch(500_000)
        before = busy_ns()
        elapsed_ns = 1_000_000 * batch(1_000_000)
        share = (busy_ns() - before) / elapsed_ns
        show("the supervisor, one GPU in use", f"{share:.2%}", "of one core")
        pairs = [(batch(250_000, signal.SIGSTOP), batch(250_000)) for _ in range(4 * rounds)]

    alone, sampled = (f"{statistics.median(times):.0f} ns" for times in zip(*pairs, strict=True))
    ratios = [ours / theirs for theirs, ours in pairs]
    error = statistics.stdev(ratios) / len(ratios) ** 0.5
    baseline = f"not sampled: {alone} (standard error of the ratio {error:.3f})"
    show("a launch, with telemetry alone", sampled, baseline, statistics.median(ratios))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        snapshots(Path(scratch))
        rounds = int(sys.argv[1]) if sys.argv[1:] else 7
        telemetry(Path(scratch), rounds)
