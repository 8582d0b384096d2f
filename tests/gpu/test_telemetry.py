"""Inventory and energy of a real GPU, judged by nvidia-smi and by NVML itself."""

import json
import sys

import pytest

from harness import build, execute, record, wakeline

# Reads NVML's counter just before and after a command.
METERED = """
import ctypes, subprocess, sys
nvml, gpu = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
nvml.nvmlInit_v2(), nvml.nvmlDeviceGetHandleByUUID(sys.argv[1].encode(), ctypes.byref(gpu))
def joules():
    value = ctypes.c_ulonglong()
    assert nvml.nvmlDeviceGetTotalEnergyConsumption(gpu, ctypes.byref(value)) == 0
    return value.value / 1000
before = joules()
subprocess.run(sys.argv[2:], check=True)
print(joules() - before)
"""


def first_gpu(**options):
    devices = json.loads(wakeline("devices", "--json", **options).stdout)["devices"]
    return next(device for device in devices if device["index"] == 0)


def test_the_inventory_agrees_with_nvidia_smi():
    gpu = first_gpu()
    ours = {
        "name": gpu["name"],
        "pci.bus_id": "0000" + gpu["pci"].upper(),
        "compute_cap": f"{gpu['arch'][3:-1]}.{gpu['arch'][-1]}",
        "memory.total": str(gpu["memory_bytes"] >> 20),
        "clocks.max.sm": str(gpu["max_clock_mhz"]),
        "clocks.max.memory": str(gpu["max_memory_clock_mhz"]),
        "enforced.power.limit": f"{gpu['power_limit_w']:.2f}",
        "ecc.mode.current": "Enabled" if gpu["ecc"] else "Disabled",
        "mig.mode.current": {True: "Enabled", False: "Disabled", None: "[N/A]"}[gpu["mig"]],
        "driver_version": gpu["driver_version"],
    }
    query = ["-i", gpu["uuid"], f"--query-gpu={','.join(ours)}", "--format=csv,noheader,nounits"]
    assert execute("nvidia-smi", *query).stdout.strip().split(", ") == list(ours.values())
    script = "import torch; it = torch.cuda.get_device_properties(0);"
    script += "print(it.multi_processor_count, it.L2_cache_size)"
    assert execute(sys.executable, "-c", script).stdout.split() == [
        str(gpu["compute_units"]),
        str(gpu["l2_bytes"]),
    ]


def test_the_self_test_passes():
    result = wakeline("doctor", "--self-test")
    print(result.stdout)
    assert (result.returncode, result.stdout.count("  pass  ")) == (0, 5)


def test_the_inventory_makes_no_context():
    run = record("nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader")
    assert run.result.stdout == execute(*run.report["command"]).stdout


@pytest.mark.parametrize(("options", "used"), [([], False), (["--gpu", "off"], None)])
def test_every_recording_has_the_inventory_even_after_sigkill(options, used):
    run = record(build("awkward.c"), "deep", options=options)
    metadata = json.loads(next(run.path.glob("*/metadata.json")).read_text())
    assert {**first_gpu(), "used": used} in metadata["devices"] == run.process["devices"]


def test_a_hidden_gpu_is_described_and_not_charged():
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    assert first_gpu(env=hidden) == {**first_gpu(), "visible": False, "ordinal": None}
    assert record(build("awkward.c"), "sleep", env=hidden).report["energy"] is None


def test_a_gpu_that_was_not_used_is_not_charged():
    assert record(build("awkward.c"), "sleep").report["energy"] is None


def test_energy_agrees_with_nvml_and_lands_on_its_rows():
    uuid = first_gpu()["uuid"]
    command = [sys.executable, "-c", METERED, uuid, build("../gpu/programs/burn.cu")]
    run = record(*command, env={"CUDA_VISIBLE_DEVICES": uuid[:12]})
    measured = float(run.result.stdout)
    print(run.text(), measured, run.report["energy"], run.process["energy_j"])
    assert run.report["energy"]["energy_j"] == pytest.approx(measured, rel=0.03)
    assert run.process["energy_j"] == pytest.approx(measured, rel=0.03)
    assert [it["uuid"] for it in run.process["devices"] if it["used"]] == [uuid]
    busy, rest = run.row("multiply(float*)"), run.row("rest")
    assert busy["gpu_energy_j"] / busy["wall_ns"] > 1.5 * rest["gpu_energy_j"] / rest["wall_ns"]
    assert (busy["energy_is_estimate"], rest["energy_is_estimate"]) == (True, False)
