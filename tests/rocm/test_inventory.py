"""AMD's inventory and telemetry, on captured and made-up trees."""

import json
import random
import shutil
import tarfile
from pathlib import Path

import pytest

from harness import build, record, wakeline, words
from rocm.machine import BUSES, NODES, captured, devices, install, properties, topology, write


@pytest.mark.parametrize(
    ("name", "count", "arch", "units", "memory"),
    [
        ("topology-parsing-mi308", 32, "gfx942", 20, 48 << 30),
        ("topo-mi300-cpx", 63, "gfx942", 38, None),
        ("topology-parsing", 2, None, 64, 17163091968),
    ],
)
def test_captured_trees(name, count, arch, units, memory):
    with tarfile.open(captured(f"kfd/{name}.tar.gz")) as archive:
        archive.extractall("capture")
    NODES.parents[1].mkdir(parents=True)
    shutil.move(f"capture/{name}/topology", NODES.parent)
    found = devices()
    facts = {(it["vendor"], it["arch"], it["compute_units"]) for it in found}
    assert (facts, found[0]["memory_bytes"]) == ({("amd", arch, units)}, memory)
    assert [it["ordinal"] for it in found] == list(range(count))
    assert len({it["details"]["kfd_node"] for it in found}) == count


def test_every_fact_is_in_every_recording_with_no_rocm_at_all():
    topology()
    write("sys/bus/pci/devices/0000:45:00.0/product_name", "Made-up MI1")
    write("sys/bus/pci/devices/0000:45:00.0/hwmon/hwmon7/power1_cap", 750_000_000)
    run = record(build("awkward.c"), "regions", "1", options=["--gpu", "off"])
    gpu = json.loads(next(run.path.glob("*/metadata.json")).read_text())["devices"][4]
    expected = {
        "name": "Made-up MI1",
        "uuid": "GPU-000000000000abc4",
        "pci": "0000:45:00.0",
        "numa_node": 1,
        "memory_bytes": 192 << 30,
        "compute_units": 304,
        "warp_size": 64,
        "max_clock_mhz": 2100,
        "max_memory_clock_mhz": 1300,
        "l2_bytes": 4 << 20,
        "power_limit_w": 750,
        "arch": "gfx942",
    }
    assert {key: gpu[key] for key in expected} == expected
    assert [gpu["details"][it] for it in ["is_apu", "max_waves_per_cu", "shader_engines"]] == [
        0,
        32,
        32,
    ]
    assert [
        (it["kind"], it["devices"], it["numa_nodes"], it["bytes_per_s"]) for it in gpu["links"]
    ] == [
        ("xgmi", [0, 1, 2, 3, 5, 6, 7], [], None),
        ("pcie", [], [1], 64 * 10**9),
    ]
    assert "xgmi to 7 GPUs, pcie to 1 NUMA node" in words(wakeline("devices").stdout)


def test_hip_completes_it(monkeypatch):
    topology(BUSES[::-1])
    install(monkeypatch)
    gpu = devices()[0]
    assert (gpu["name"], gpu["ecc"], gpu["runtime_version"]) == ("Double MI1", True, "7.2")
    assert [gpu["details"][f"hip.{it}"] for it in ["pciBusID", "memoryBusWidth", "isLargeBar"]] == [
        BUSES[-1],
        8192,
        1,
    ]


def test_a_runtime_that_crashes_costs_only_what_it_would_have_added(monkeypatch):
    topology()
    install(monkeypatch)
    assert [(it["name"], it["compute_units"]) for it in devices(DOUBLE_CRASH="1")] == [
        (None, 304)
    ] * 8


@pytest.mark.parametrize(
    ("variables", "order"),
    [
        ({"ROCR": "2,0"}, [2, 0]),
        ({"ROCR": "5, 3,7", "HIP": "2,0"}, [7, 5]),
        ({"ROCR": "GPU-000000000000ABC6,1"}, [6, 1]),
        ({"ROCR": "1,1,2"}, [1]),
        ({"ROCR": ""}, []),
        ({"HIP": "3,9,1", "CUDA": "0"}, [3]),
        ({"HIP": "", "CUDA": "4"}, [4]),
        ({"HIP": "-1"}, []),
        ({"HIP": ""}, []),
        ({"CUDA": ""}, list(range(8))),
    ],
)
def test_visibility(variables, order):
    topology()
    found = devices(**{f"{name}_VISIBLE_DEVICES": value for name, value in variables.items()})
    visible = sorted((it for it in found if it["visible"]), key=lambda it: it["ordinal"])
    assert (len(found), [it["index"] for it in visible]) == (8, order)


def test_files_may_be_missing_or_empty():
    topology(BUSES[:3])
    (NODES / "2/properties").write_text("")
    shutil.rmtree(NODES / "3/mem_banks")
    properties("4", simd_count=8, simd_per_cu=0)
    answer = json.loads(wakeline("devices", "--json").stdout)
    assert [(it["compute_units"], it["memory_bytes"]) for it in answer["devices"]] == [
        (304, None),
        (None, 192 << 30),
    ]
    assert [it["code"] for it in answer["warnings"]] == ["inventory-partial"]


def test_any_rubbish_in_the_files_still_gives_an_inventory():
    chance = random.Random(6)
    topology(BUSES[:2])
    files = sorted(NODES.rglob("properties"))
    for _ in range(60):
        path = chance.choice(files)
        parts = path.read_bytes().split(b" ")
        rubbish = [b"%d\n" % (2**64 - 1), b"0\n", b"-1\n", b"\xff\0", b"", chance.randbytes(9)]
        at = chance.randrange(len(parts))
        parts[at] = chance.choice(rubbish) + parts[at].split(b"\n")[-1]
        path.write_bytes(b" ".join(parts))
        answer = json.loads(wakeline("devices", "--json").stdout)
        assert "inventory-failed" not in [it["code"] for it in answer["warnings"]]


def sensors(**files):
    write("sys/bus/pci/devices/0000:05:00.0/gpu_busy_percent", 87)
    for name, value in files.items():
        write(f"sys/bus/pci/devices/0000:05:00.0/hwmon/hwmon3/{name}", value)


def test_energy_comes_from_the_drivers_counter():
    topology(BUSES[:1])
    sensors(energy1_input=0, temp2_input=61000, freq1_input=1_700_000_000)
    counter = next(Path("sys").rglob("energy1_input"))
    run = record(build("draws_energy.c"), counter, str(10**12), options=["--gpu", "off"])
    (sensor,) = run.report["energy"]["sensors"]
    assert (sensor["energy_j"], sensor["is_estimate"]) == (
        pytest.approx(float(run.result.stdout)),
        False,
    )
    assert [
        sensor["state"][it] for it in ["mean_load_percent", "peak_temperature_c", "mean_clock_mhz"]
    ] == [87, 61, 1700]
    assert run.row("hot")["gpu_energy_j"] > 3 * run.row("cool")["gpu_energy_j"]


def test_with_only_power_energy_is_called_an_estimate_and_partitions_count_once():
    topology(BUSES[:1])
    shutil.copytree(NODES / "2", NODES / "3")
    sensors(power1_average=300_000_000)
    run = record(build("awkward.c"), "sleep", options=["--gpu", "off"])
    (sensor,) = run.report["energy"]["sensors"]
    assert (sensor["mean_w"], sensor["is_estimate"]) == (pytest.approx(300, rel=0.05), True)
    assert all(row["energy_is_estimate"] for row in run.process["rows"] if row["energy_j"])


def test_a_program_that_has_no_use_for_the_gpu_is_not_charged_or_warned():
    topology(BUSES[:1])
    sensors(power1_average=300_000_000)
    run = record(build("awkward.c"), "sleep")
    assert (run.report["energy"], run.warnings) == (None, {})
