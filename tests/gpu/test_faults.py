"""A GPU's fault: the arrays as it left them, and its kernel and line."""

import random
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import stray_checks
from harness import KOKKOS_ROOT, ROOT, build, build_with_kokkos, execute, marked_lines, record
from known_views import assert_holds, dumps

SOURCE = "../gpu/programs/faults.cu"
LINES = {word: f"faults.cu:{line}" for word, line in marked_lines(SOURCE).items()}
ERRORS = {
    "illegal": "ILLEGAL_ADDRESS",
    "read": "ILLEGAL_ADDRESS",
    "misaligned": "MISALIGNED_ADDRESS",
    "assertion": "ASSERT",
}
LENGTH = 1 << 20
CLASSIFIER = """
import torch, wakeline
weights = torch.arange(160.0, device="cuda").reshape(16, 10)
labels = torch.arange(16, device="cuda") % 10
wakeline.watch(weights, "weights"), wakeline.watch(labels, "labels")
for step in range(1, 31):
    weights += 1
    labels[3:4].fill_(10 if step == 23 else 3)
    loss = torch.nn.functional.cross_entropy(weights.tanh(), labels)
print(loss.item())
"""
EMBEDDING = """
import torch
table = torch.nn.Embedding(10, 4).cuda()
for index in range(20):
    table(torch.tensor([index], device="cuda")).sum().backward()
"""


@pytest.fixture
def program():
    return build(SOURCE, "-lineinfo")


def assert_as_before(guilty):
    (dump,) = dumps()
    assert_holds(dump, LINES["counts"], np.full(LENGTH, float(guilty)))
    assert_holds(dump, LINES["marks"], np.arange(LENGTH, dtype="int32") + (guilty - 1) % 4 + 1)
    assert_holds(dump, LINES["hidden"], np.full(100, 7, "uint8"))
    missing = {it["label"]: it["why"] for it in dump["missing"]}
    assert missing.keys() == {LINES["pooled"], LINES["managed"]}
    assert "not a pool's" in missing[LINES["pooled"]]
    assert "managed memory" in missing[LINES["managed"]]


@pytest.mark.parametrize("how", ERRORS)
def test_a_seeded_fault_leaves_every_element_as_it_was(program, how, mode):
    seeded = random.Random(how + mode)
    guilty, then = seeded.randint(1, 99), seeded.choice(list(stray_checks.ENDS))
    run = record(program, how, str(guilty), then, options=["--dump"])
    assert run.result.returncode == stray_checks.ENDS[then]
    assert run.result.stdout == execute(program, how, str(guilty), then).stdout
    assert_as_before(guilty)


@pytest.mark.parametrize("then", stray_checks.ENDS)
def test_so_it_does_of_an_array_inside_a_block(then, mode):
    program = build("../cuda/strays.c", "-lcuda", compiler=("nvcc", "-g"))
    stray_checks.a_fault_leaves_its_arrays(program, then, ["--check-bounds"] * (mode == "light"))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("how", ERRORS)
def test_the_core_names_the_kernel_and_the_line_of_a_seeded_fault(program, how, seed):
    guilty = random.Random(f"{how} {seed}").randint(1, 99)
    run = record(program, how, str(guilty), "carry-on", options=["--gpu-core", "--dump"])
    fault, call = run.process["gpu_fault"], guilty // 4 + 1
    core = fault["core"]
    assert (run.result.returncode, run.result.stdout) == (-signal.SIGABRT, "")
    assert fault["error"] == f"CUDA_ERROR_{ERRORS[how]}"
    assert [re.search(r"step<\d>", it)[0] for it in fault["kernels"]] == [f"step<{guilty % 4 + 1}>"]
    assert core["lines"] == [LINES["inner"]] * (how == "illegal") + [LINES[how]]
    assert core["launched_from"] == [LINES["launch"]]
    assert core["calls"][0] <= call <= core["calls"][1]
    # A warp can have exited by the time that its store faults.
    if how in ("read", "assertion"):
        assert (core["calls"], core["block"], core["thread"]) == (
            [call] * 2,
            [273, 0, 0],
            [113, 0, 0],
        )
    assert_as_before(guilty)


def test_a_faults_address_is_told_by_its_array(program):
    run = record(program, "misaligned", "41", "exit", options=["--gpu-core"])
    address = run.process["gpu_fault"]["core"]["address"]
    assert [address[it] for it in ("relation", "array", "distance")] == [
        "inside",
        LINES["hidden"],
        2,
    ]


def test_cuda_gdb_opens_the_core_and_agrees(program):
    fault = record(program, "read", "41", "exit", options=["--gpu-core"]).process["gpu_fault"]
    command = ["-batch", "-ex", f"target cudacore {fault['core']['file']}"]
    assert fault["location"] in execute("cuda-gdb", *command).stdout


@pytest.mark.skipif(not KOKKOS_ROOT, reason="needs a Kokkos for the GPU in Kokkos_ROOT")
def test_a_kokkos_kernel_is_named_by_its_label():
    program = build_with_kokkos("../gpu/programs/kokkos_cuda.cpp")
    fault = record(program, "fault", options=["--gpu-core", "--dump"]).process["gpu_fault"]
    assert (fault["kernels"], fault["core"]["calls"]) == (["stray"], [1, 1])
    assert_holds(dumps()[0], "field", np.zeros(1000))


def test_the_next_batchs_upload_does_not_clear_the_guilty_kernel(mode):
    run = record(sys.executable, "-c", EMBEDDING)
    assert any("indexSelect" in it for it in run.process["gpu_fault"]["kernels"])


@pytest.mark.parametrize("options", [[], ["--gpu-core"]], ids=["traced", "core"])
def test_pytorch_with_a_class_index_out_of_range(options):
    Path("classifier.py").write_text(CLASSIFIER)
    env = {"PYTHONPATH": str(ROOT / "python")}
    run = record(sys.executable, "classifier.py", options=["--dump", *options], env=env)
    (dump,) = dumps()
    assert_holds(dump, "weights", np.arange(160, dtype="float32").reshape(16, 10) + 23)
    assert_holds(dump, "labels", np.where(np.arange(16) == 3, 10, np.arange(16) % 10))
    fault = run.process["gpu_fault"]
    assert fault["error"] == "CUDA_ERROR_ASSERT"
    if options:
        (kernel,) = fault["kernels"]
        assert "nll_loss_forward" in kernel
        assert fault["core"]["launched_from"] == ["classifier.py:9"]
        assert fault["core"]["calls"][0] <= 23 <= fault["core"]["calls"][1]
