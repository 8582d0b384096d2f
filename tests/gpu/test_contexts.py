"""Two Kokkos-CUDA runtimes in one process, on one GPU."""

import sys

import pytest

from harness import KOKKOS_ROOT, ROOT, WAKELINE, execute, record

EXAMPLE = ROOT / "examples/python-kokkos"

UNEQUAL = """
import sys, threading, numpy, wakeline
from concurrent.futures import ThreadPoolExecutor

contexts, barrier = [wakeline.Context(device=0) for _ in range(2)], threading.Barrier(2, timeout=60)

def work(context, rounds):
    for name in sys.argv[1:]:
        context.share(name)
    with context:
        import summation
        summation.start()
        handle = summation.dev_copy(numpy.ones(rounds << 20))
        barrier.wait()
        sums = {summation.reduction(handle) for _ in range(rounds)}
        summation.end()
    return sums == {rounds << 20}

with ThreadPoolExecutor(2) as threads:
    print(all(threads.map(work, contexts, [3, 20])))
"""


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    if not KOKKOS_ROOT:
        pytest.skip("needs a Kokkos for the GPU in Kokkos_ROOT")
    folder = tmp_path_factory.mktemp("example")
    result = execute(sys.executable, EXAMPLE / "build.py", folder, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return {"PYTHONPATH": f"{ROOT}/python:{folder}", "WAKELINE": str(WAKELINE)}


@pytest.mark.parametrize("shared", [[], ["cudart"]], ids=["private-cudart", "shared-cudart"])
def test_each_gpu_kernel_lands_in_its_own_context(env, shared):
    run = record(sys.executable, "-c", UNEQUAL, *shared, env=env)
    assert run.result.stdout == "True\n", run.result.stderr
    sums = {row["context"]: row for row in run.rows("reduce") if row["name"] == "sum"}
    assert {context: row["count"] for context, row in sums.items()} == {0: 3, 1: 20}
    for row in sums.values():
        assert sum(it["count"] for it in row["gpu"]["launches"]) == row["count"]
        assert row["device_ns"] > 0
    on_gpu = {it["context"]: it for it in run.process["memory"] if it["space"] == "Cuda"}
    peaks = [max(held["bytes"] for held in on_gpu[context]["at_peak"]) for context in (0, 1)]
    assert peaks == [3 * 8 << 20, 20 * 8 << 20]
    assert [(it["context"], it["device"]) for it in run.process["contexts"]] == [(0, 0), (1, 0)]


def test_the_example_adds_up_unrecorded(env):
    result = execute(sys.executable, EXAMPLE / "contexts.py", "--gpus", "1", env=env)
    assert result.stdout == "the sum of 1 to 10000000 is 50000005000000\n", result.stderr


def test_a_gpu_that_is_hidden_does_not_exist(env):
    code = "import wakeline; wakeline.Context(device=0)"
    result = execute(sys.executable, "-c", code, env={**env, "CUDA_VISIBLE_DEVICES": ""})
    assert "device 0 does not exist: this process sees no GPU" in result.stderr
