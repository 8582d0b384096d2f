"""`--gpu light` against `--gpu on`, on a real GPU."""

import os
import shutil
import sys

import pytest

from cuda_programs import assert_a_hang_names_its_kernels, counts
from harness import WAKELINE, Recording, build, execute, record

LIBRARIES = {
    "cudnn": """
import torch
torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
net = torch.nn.Sequential(torch.nn.Conv2d(3, 32, 3), torch.nn.ReLU(), torch.nn.Linear(62, 8)).cuda()
images = torch.randn(16, 3, 64, 64, device="cuda")
for _ in range(100):
    net(images).sum().backward()
graph = torch.cuda.CUDAGraph()
with torch.no_grad(), torch.cuda.graph(graph):
    result = net(images).sum()
for _ in range(20):
    graph.replay()
print(result.item())
""",
    "cupy": """
import cupy
field = cupy.arange(1 << 20, dtype="float64").reshape(1024, 1024)
for _ in range(50):
    field = cupy.tanh(field @ field) + cupy.fft.fft(field).real / 1e9
print(float(field.sum()))
""",
    "jax": """
import os
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import jax
step = jax.jit(lambda x: jax.numpy.tanh(x @ x) + x.sum(0))
field = jax.numpy.ones((512, 512))
for _ in range(50):
    field = step(field / 512)
print(float(field.sum()))
""",
    "numba": """
import numpy
numpy.row_stack = numpy.vstack  # Numba still asks for it.
from numba import cuda
@cuda.jit
def twice(values):
    values[cuda.grid(1)] *= 2
values = cuda.to_device(numpy.ones(1 << 16))
for _ in range(20):
    twice[256, 256](values)
print(values.copy_to_host().sum())
""",
}


def both(*command):
    light, on = (record(*command, options=["--gpu", it], into=it) for it in ["light", "on"])
    assert (light.result.returncode, light.warnings) == (0, {}), light.result.stderr
    assert light.result.stdout == on.result.stdout
    assert counts(light) == counts(on)
    return light, on


@pytest.mark.parametrize(
    "work", ["launches", "loading", "copies", "memory", "graph", "streams", "threads"]
)
def test_the_drivers_interface_gives_the_same_counts_and_nearly_the_same_times(work):
    light, on = both(build("../cuda/program.c", "-lcuda", compiler=("nvcc", "-g")), work)
    # Events read some microseconds too long while other streams are launching.
    slack = 0.2 if work == "threads" else 0.1
    for row in on.rows("kernel"):
        assert light.row(row["name"])["device_ns"] == pytest.approx(row["device_ns"], rel=slack)


def test_a_hang_names_the_kernels_that_it_waits_for(mode):
    assert_a_hang_names_its_kernels(build("../cuda/program.c", "-lcuda", compiler=("nvcc", "-g")))


@pytest.mark.parametrize("flags", [("--cudart=shared",), ("--default-stream=per-thread",)])
def test_a_shared_runtime_and_streams_for_each_thread(flags):
    both(build("../gpu/programs/cuda_events.cu", *flags), "end", "reset")


@pytest.mark.parametrize("library", LIBRARIES)
def test_libraries_give_the_same_counts(library):
    light, _ = both(sys.executable, "-c", LIBRARIES[library])
    assert light.process["gpus"][0]["operations"] >= 20


def test_it_runs_under_nsys():
    nsys = os.environ.get("NSYS") or shutil.which("nsys") or pytest.skip("needs nsys, or NSYS")
    ours = [WAKELINE, "run", "--gpu", "light", "-o", "run", "--"]
    program = build("../gpu/programs/cuda_events.cu")
    result = execute(nsys, "profile", "-t", "cuda", "-s", "none", *ours, program, "basics")
    assert result.returncode == 0, result.stderr
    assert Recording("run").row("tiny()")["gpu"]["operations"] == 1000
