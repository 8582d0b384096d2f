"""How fast arrays are scanned for NaNs and hashed, each figure beside its baseline.

The GPU's part needs an NVIDIA GPU and nvcc. On a machine with no Rust, set WAKELINE_SCAN to a
build of the device crate's example `scan` with `--profile=agent`, which optimises as for the agent.
"""

import os
import shutil
import subprocess

from measuring import ROOT, Word, build, show


def example() -> Word:
    if "WAKELINE_SCAN" in os.environ:
        return os.environ["WAKELINE_SCAN"]
    command = ["cargo", "build", "--profile=agent", "--package=wakeline-device", "--example=scan"]
    subprocess.run(command, cwd=ROOT, check=True)
    return ROOT / "target/agent/examples/scan"


def seconds(*command: Word) -> dict[str, float]:
    lines = subprocess.check_output(command, text=True).splitlines()
    return {name: float(time) for name, time in (line.split(": ") for line in lines)}


def show_rates(what: str, size: int, ours: float, baseline: str, theirs: float) -> None:
    rates = [f"{size / time / 1e9:,.1f} GB/s" for time in (ours, theirs)]
    show(what, rates[0], f"{baseline}: {rates[1]}", theirs / ours)


def host(program: Word) -> None:
    print("1 GiB on the host (target: a ratio of 0.8)")
    times = seconds(program, "time-host")
    for name, time in times.items():
        if not name.startswith("read "):
            show_rates(name, 2**30, time, "memchr", times[f"read {name}"])


def device(program: Word) -> None:
    plain = seconds(build("nvcc", "plain_scan.cu", "-arch=native"))
    times = seconds(program, "time-device")
    print("4 GiB on the GPU (target on an H100: 2,400 GB/s)")
    for name, time in times.items():
        if name.startswith("large "):
            show_rates(name.removeprefix("large "), 2**32, time, "a plain kernel", plain["large"])
    print("200 arrays of 8 KiB on the GPU (target: 50 µs)")
    baseline = f"a launch each: {plain['small'] * 1e6:.0f} µs"
    baseline += f"; one launch: {plain['one launch'] * 1e6:.1f} µs"
    for name in ["NaN scan", "hash"]:
        show(name, f"{times[f'small {name}'] * 1e6:.1f} µs", baseline)
    show("the first scan", f"{times['first'] * 1e3:.0f} ms", "loads the kernels")


if __name__ == "__main__":
    scan = example()
    host(scan)
    if shutil.which("nvidia-smi"):
        device(scan)
    else:
        print("There is no NVIDIA GPU here, so its part was left out.")
