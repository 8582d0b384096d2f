"""Recordings that are well-formed and hostile: the faults that docs/fuzzing.md is there to find."""

import json
import os
import resource
import shutil
import struct
import subprocess
from pathlib import Path

import msgpack
import pytest

from harness import FIXTURES, WAKELINE, build, execute, wakeline

CATALOG, THREAD = 1, 2
REGION, SECTION, DEVICE_KERNEL, HOST_COUNTER, PARALLEL = 1, 7, 10, 14, 16
LANE = 8
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
BLOCK = 128 << 10


def command(*arguments, status=0):
    def within_a_gigabyte():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    result = wakeline(*arguments, timeout=60, preexec_fn=within_a_gigabyte)
    assert (result.returncode, "panicked" in result.stderr) == (status, False), result.stderr
    return result.stdout if status == 0 else result.stderr


def report():
    return json.loads(command("report", "run", "--json"))


def warnings():
    return [warning["code"] for warning in report()["warnings"]]


def names():
    return {row["name"] for row in report()["processes"][0]["rows"]}


def zstd(data, *options):
    return subprocess.run(
        ["zstd", "-c", *options], input=data, capture_output=True, check=True
    ).stdout


def record(kind, payload):
    payload += bytes(-len(payload) % 4)
    return struct.pack("<I", len(payload) // 4 << 12 | kind << 4 | 1) + payload


def site(number, kind, text):
    return record(32, struct.pack("<4I", number, kind, 0, len(text)) + text.encode())


def begin(number):
    return struct.pack("<II", 1 << 4 | 2, number << 4 | LANE)


END = struct.pack("<I", 1 << 4 | LANE)


def chunk(role, records, stream=None, sequence=0, size=None):
    size = size or 48 + len(records)
    header = struct.pack("<4s5I24x", b"WLck", size, stream or role, sequence, role, 1)
    return header + records + bytes(-(48 + len(records)) % 4096)


def forge(*chunks, flags=0, **metadata):
    """Gives the log of a recording of one process, whose ticks are nanoseconds."""
    Path("run/h-1").mkdir(parents=True)
    Path("run/wakeline.json").write_text('{"format": 1}')
    Path("run/h-1/metadata.json").write_text(json.dumps({"format": 1, "pid": 1, **metadata}))
    log = Path("run/h-1/events.log")
    log.write_bytes(b"".join([struct.pack("<8sII4080x", b"WAKELINE", 1, flags), *chunks]))
    return log


def pack(log, spoil=lambda frames: None):
    plain = log.read_bytes()
    frames = [zstd(plain[at : at + BLOCK]) for at in range(0, len(plain), BLOCK)]
    spoil(frames)
    packed = b"".join(struct.pack("<3I", 0x184D2A50, 4, len(it)) + it for it in frames)
    log.with_suffix(".log.zst").write_bytes(packed)
    log.unlink()


def fixture(name):
    return next(shutil.copytree(FIXTURES / "v1" / name, Path("run")).glob("*/"))


def edit_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def edit_summary(folder, *changes):
    """Each change is the keys that lead to a value, and then the new value."""
    unpacker = msgpack.Unpacker(strict_map_key=False, use_list=False)
    unpacker.feed(zstd((folder / "summary.zst").read_bytes(), "-d"))

    def changed(whole, key, *rest):
        if not rest:
            return key
        if isinstance(whole, dict):
            return {**whole, key: changed(whole[key], *rest)}
        return (*whole[:key], changed(whole[key], *rest), *whole[key + 1 :])

    parts = tuple(unpacker)
    for change in changes:
        parts = changed(parts, *change)
    (folder / "summary.zst").write_bytes(b"".join(zstd(msgpack.packb(it)) for it in parts))


ENDED_OPERATION = {
    **dict.fromkeys(["end", "node", "context", "queue", "launch"], 0),
    "is_independent": False,
    "launcher": {"thread": 0, "task": 0},
}


@pytest.mark.parametrize(
    "change",
    [
        ("replay", "tree", "rows", 2, "calls", "first_bucket", 2**40),
        ("replay", "tree", "rows", 2, "calls", "count", 200),
        ("replay", "tree", "nodes", 1, "parent", 99),
        ("replay", "tree", "nodes", 1, "row", 99),
        ("replay", "tree", "nodes", 1, "host", 2**64 - 1),
        ("replay", "reference", 99),
        ("replay", "threads", 0, "stack", "open_in_lane", (9,) * 16),
        ("replay", "sweep", "running", (ENDED_OPERATION,)),
        ("ledger", "spaces", ()),
    ],
    ids=lambda change: "-".join(map(str, change[:-1])),
)
def test_a_checkpoint_that_contradicts_itself_is_a_loss_and_the_log_is_still_read(change):
    edit_summary(fixture("folded"), (0, None), (1, None), (2, *change))
    assert "damaged-log" in warnings()
    assert "step" in names()


@pytest.mark.parametrize(
    "change", [("wall_ns", 2**64 - 1), ("rows", 0, "wall_ns", 2**64 - 1), ("tree", 0, "parent", 0)]
)
def test_a_summary_that_contradicts_itself_is_worked_out_again(change):
    folder = fixture("fingerprints")
    before = command("report", "run")
    edit_summary(folder, (1, *change))
    assert command("report", "run").split("\nTime")[1] == before.split("\nTime")[1]


def test_the_lost_checkpoint_of_a_killed_process_is_no_silent_gap():
    dropped_before = chunk(THREAD, begin(0) + END, sequence=7)
    log = forge(chunk(CATALOG, site(0, REGION, "a")), dropped_before, flags=4)
    log.with_name("summary.zst").write_bytes(ZSTD_MAGIC)
    assert warnings() == ["damaged-log"]


def test_a_spoilt_block_between_chunks_is_named_and_read_past():
    def spoil(frames):
        frames[1] = frames[1][:-1]

    threads = [
        chunk(THREAD, begin(at) + END + bytes(BLOCK - 4096), stream=10 + at) for at in range(3)
    ]
    sites = b"".join(site(at, REGION, "abc"[at]) for at in range(3))
    pack(forge(chunk(CATALOG, sites + bytes(BLOCK - 8192)), *threads), spoil)
    assert (warnings(), names()) == (["damaged-log"], {"(unmarked)", "b", "c"})


def test_a_sites_number_and_a_chunks_size_cannot_claim_gigabytes():
    catalog = chunk(CATALOG, site(0, REGION, "a") + site(2**27, REGION, "b"), size=2**32 - 4096)
    log = forge(chunk(THREAD, begin(0) + END), catalog)
    with log.open("r+b") as file:
        file.seek(8192 + 2**32 - 4096)
        file.write(chunk(CATALOG, b"", sequence=1))
    assert names() == {"(unmarked)", "a"}


@pytest.mark.parametrize("name", ["h-1/events.log", "h-1/summary.zst", "telemetry.jsonl"])
def test_a_sparse_file_of_a_terabyte_is_not_read_to_its_end(name):
    forge(chunk(CATALOG, site(0, REGION, "a")), chunk(THREAD, begin(0) + END))
    with Path("run", name).open("ab") as file:
        file.truncate(1 << 40)
    assert names() == {"(unmarked)", "a"}
    shutil.rmtree("run")


def test_a_span_inside_a_section_still_makes_a_tree():
    sites = site(0, SECTION, "a") + site(1, REGION, "b")
    forge(chunk(CATALOG, sites), chunk(THREAD, begin(0) + begin(1) + END + END))
    assert "Sections" in command("report", "run")
    assert '"label":"b"' in command("export", "run", "--format", "hatchet", "-o", "-")


def test_a_symbol_that_doubles_with_every_few_bytes_stays_mangled():
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    symbol = "_Z1f1PIiiE" + "".join(f"S_IS{it}_S{it}_E" for it in digits)
    forge(chunk(CATALOG, site(0, DEVICE_KERNEL, symbol)), chunk(THREAD, begin(0) + END))
    assert symbol in names()


@pytest.mark.parametrize("template", ["S_I", "St5tupleI", "SaI", "StI", "StlsIStI"])
def test_a_symbol_that_is_spoilt_deep_inside_its_templates_stays_mangled(template):
    symbol = "_Z1fI" + template * (36 // template.count("I")) + "?"
    forge(chunk(CATALOG, site(0, DEVICE_KERNEL, symbol)), chunk(THREAD, begin(0) + END))
    assert symbol in names()


def test_a_long_name_that_nests_deeply_does_not_fill_memory():
    forge(chunk(CATALOG, site(0, REGION, "a" * 100_000)), chunk(THREAD, begin(0) * 20_000))
    assert command("export", "run", "--format", "geopm", "-o", "-").count("count: 20000") == 1


def test_long_cpp_names_are_shortened_in_linear_time():
    arguments = ",".join(f"t{it}" for it in range(50_000))
    sites = [site(at, REGION, f"f<g<{arguments}>,{last}>") for at, last in enumerate(["x", "y"])]
    forge(chunk(CATALOG, b"".join(sites)), chunk(THREAD, begin(0) + END + begin(1) + END))
    assert "f<x>" in command("report", "run")


def test_thousands_of_counters_are_not_put_on_thousands_of_rows():
    sites = [site(at, HOST_COUNTER, f"c{at}") for at in range(1000)]
    forge(chunk(CATALOG, b"".join(sites)), chunk(THREAD, begin(0) + END))
    assert {len(row["counters"]) for row in report()["processes"][0]["rows"]} == {256}


@pytest.mark.parametrize("shape", [[0, 2**63], [1] * 30_000 + [10]], ids=["extent", "axes"])
def test_a_shape_that_numpy_refuses_is_damage(shape):
    dump = fixture("kokkos-dump") / "dump"
    array = json.loads((dump / "index.json").read_text())["arrays"][0]
    edit_json(dump / "index.json", arrays=[{**array, "label": "odd", "shape": shape}])
    os.truncate(dump / "T.npy", 128 + 8 * min(shape) * shape[-1])
    assert "is damaged" in command("dump", "run", "odd", "--slice", ":,1:", status=2)


def test_a_typed_shape_cannot_overflow_beside_an_extent_of_zero():
    dump = fixture("kokkos-dump") / "dump"
    array = json.loads((dump / "index.json").read_text())["arrays"][0]
    edit_json(dump / "index.json", arrays=[{**array, "label": "odd", "padding": 10}])
    options = ("--shape", f"0,{2**63}", "--slice", ":,1:")
    assert "does not fit" in command("dump", "run", "odd", *options, status=2)


@pytest.mark.parametrize("is_original", [True, False])
def test_only_a_folder_that_was_recorded_into_may_name_files_to_read(is_original):
    program = build("stuck.c")
    symbols = [line.split() for line in execute("nm", program).stdout.splitlines()]
    main = int(next(words[0] for words in symbols if words[-1] == "main"), 16)
    construct = site(0, PARALLEL, f"\0\0\0\0{program}\0{main:x}")
    folder = forge(chunk(CATALOG, construct), chunk(THREAD, begin(0) + END)).parent
    inode = folder.stat().st_ino + (not is_original)
    edit_json(folder / "metadata.json", started_unix_ns=2**63, folder_inode=inode)
    assert (f"{program.name}+0x{main:x}" not in names()) == is_original


def test_another_machines_trace_is_unwound_in_its_own_folder_and_not_in_a_copy():
    Path("aborts.c").write_text(
        '#include <stdlib.h>\n#include "wakeline.h"\n'
        'int main(void) { wakeline_mark("a"); abort(); }\n'
    )
    program = build(Path("aborts.c").resolve(), "-ldl")
    execute("sh", "-c", 'eval "$("$0" env -o run)" && exec "$1"', WAKELINE, program)
    edit_json(next(Path("run").glob("*/metadata.json")), boot_id="another")

    def functions():
        return {frame["function"] for frame in report()["processes"][0]["crash"]["backtrace"]}

    assert "main" in functions()
    shutil.copytree(Path("run").rename("original"), "run")
    assert functions() == {None}


def test_replacing_a_recording_writes_through_none_of_its_links():
    fixture("mpi-job")
    outside = Path("outside").resolve()
    outside.mkdir()
    Path("run/running").symlink_to(outside)
    Path("run/telemetry.jsonl").symlink_to(outside / "samples")
    before = outside.stat().st_mtime_ns
    rank = {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2", "PMIX_NAMESPACE": "job"}
    assert wakeline("run", "--force", "-o", "run", "--", "true", env=rank).returncode == 0
    assert json.loads(Path("run/wakeline.json").read_text())["command"] == ["true"]
    assert outside.stat().st_mtime_ns == before
