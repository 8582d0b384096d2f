"""PyTorch and CuPy, which bring CUDA libraries of their own."""

import sys

import pytest

from harness import record

TORCH = """
import torch
a = torch.ones(4096, 4096, device="cuda")
x = torch.zeros(1000, device="cuda")
a @ a
start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
with torch.cuda.nvtx.range("multiply"):
    start.record()
    for _ in range(50):
        a @ a
    stop.record()
with torch.cuda.nvtx.range("add"):
    for _ in range(300):
        x += 1
assert x.sum().item() == 300_000
print(start.elapsed_time(stop))
"""

PROFILED = """
import torch
x = torch.zeros(1000, device="cuda")
def work(name):
    with torch.cuda.nvtx.range(name):
        for _ in range(100):
            x.add_(1)
    torch.cuda.synchronize()
work("before")
with torch.profiler.profile() as profile:
    work("during")
work("after")
print(x[0].item(), sum(event.device_type.name == "CUDA" for event in profile.events()))
"""

CUPY = """
import cupy
source = 'extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }'
twice = cupy.RawKernel(source, "twice")
x = cupy.ones(32, dtype="float32")
for _ in range(10):
    twice((1,), (32,), (x,))
print(x.get()[0])
"""


def kernels_under(run, name):
    nodes = [node for path, node in run.paths().items() if path[:-1] == (name,)]
    return [node for node in nodes if node["kind"] == "kernel"]


def test_pytorch_kernels_land_under_their_ranges():
    run = record(sys.executable, "-c", TORCH)
    assert (run.result.returncode, run.warnings) == (0, {}), run.result.stderr
    assert [node["count"] for node in kernels_under(run, "add")] == [300]
    assert [node["count"] for node in kernels_under(run, "multiply")] == [50]
    measured = float(run.result.stdout) * 1e6
    assert run.row("multiply")["device_total_ns"] == pytest.approx(measured, rel=0.02)


def test_torch_profiler_survives_and_the_report_says_who_lost_what():
    run = record(sys.executable, "-c", PROFILED)
    assert run.result.returncode == 0, run.result.stderr
    assert run.result.stdout.split()[0] == "300.0"
    assert kernels_under(run, "before")[0]["device_total_ns"] > 0
    assert kernels_under(run, "after")[0]["device_total_ns"] > 0
    assert "--gpu off" in run.warnings["cupti-rival"]


def test_gpu_off_leaves_cupti_to_torch_profiler():
    run = record(sys.executable, "-c", PROFILED, options=["--gpu", "off"])
    assert int(run.result.stdout.split()[1]) >= 100


def test_a_cupy_kernel_is_counted():
    run = record(sys.executable, "-c", CUPY)
    assert (run.result.stdout, run.warnings) == ("1024.0\n", {}), run.result.stderr
    assert run.row("twice", "kernel")["gpu"]["operations"] == 10
