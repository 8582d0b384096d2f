"""What capture and replay must do with `tests/cuda/replayed.c`, on a GPU and on the double."""

import json
import re
import shlex
import stat
from pathlib import Path

import numpy as np

from harness import WAKELINE, Recording, execute, marked_lines, record, wakeline, words
from known_views import dumps

FAULT = "CUDA_ERROR_ILLEGAL_ADDRESS"


def replay(*options, status=0, **run_options):
    result = wakeline("replay", "run", "--json", *options, **run_options)
    assert result.returncode == status, result.stdout + result.stderr
    return json.loads(result.stdout)["launches"]


def verdicts(launches, which="original"):
    return [it[which]["verdict"] for it in launches]


def captured(program, *arguments, calls):
    return record(program, *arguments, options=["--capture", calls])


def follow(text, lead):
    """Runs the command that a report has printed."""
    _, verb, *rest = shlex.split(re.search(rf"{lead}\s+(wakeline .*)", text)[1])
    return Recording(Path("run").resolve(), wakeline(verb, "--force", "-o", "run", *rest))


def every_way_to_an_array_replays(program, seed, options):
    run = captured(program, "ways", str(seed), calls="step:1-16")
    assert (run.result.stdout, run.warnings) == (execute(program, "ways", str(seed)).stdout, {})
    launches = replay(*options)
    assert verdicts(launches) == ["same-bits"] * 16
    for launch, line in zip(launches, run.result.stdout.splitlines(), strict=False):
        way, label, _ = line.split()
        assert launch["writes"] == [label if int(way) < 6 else "table"]
        assert launch["bytes"] < 3 * 8200


def a_call_keeps_all_its_launches_and_their_arrays(program):
    run = captured(program, "several", calls="sweep ?:2")
    assert [(it["call"], it["part"]) for it in run.process["captures"]] == [(2, 1), (2, 2), (2, 3)]
    assert ("3 launches" in run.result.stderr, "Dumped" in run.result.stderr) == (True, False)
    assert run.result.stderr.splitlines()[-1] == "To replay:   wakeline replay run"
    assert verdicts(replay()) == ["same-bits"] * 3
    assert [it["number"] for it in replay("--number", "2")] == [2]

    before, after = dumps()[2:4]
    expected = 1000.0 + np.arange(1000).reshape(25, 40)
    expected[2, 7] += 1
    assert (before["place"], before["after"]) == (("snapshot", "sweep *", 2), False)
    assert before["by_label"].keys() == {"a1", "variable", "table"}
    assert np.array_equal(before["by_label"]["a1"]["values"], expected)
    expected[2, 7] += 2
    assert (after["after"], list(after["by_label"])) == (True, ["a1"])
    assert np.array_equal(after["by_label"]["a1"]["values"], expected)

    for path in Path("run").glob("*/capture*/**/*"):
        assert [stat.S_IMODE(it.stat().st_mode) for it in [path.parent, path]] == [0o700, 0o600]
    assert wakeline("run", "--force", "-o", "run", "--", "true").returncode == 0
    assert not list(Path("run").glob("*/capture*"))


def a_plain_launch_names_its_block(program):
    captured(program, "plain", calls="store:2")
    (launch,) = replay()
    line = marked_lines("../cuda/replayed.c")["block"]
    assert (launch["writes"], verdicts([launch])) == ([f"replayed.c:{line}"], ["same-bits"])
    assert dumps()[1]["arrays"][0]["values"][4] == 2


def a_fault_is_kept_and_replays(program):
    run = captured(program, "fault", calls="scatter:2-4")
    assert run.result.stdout == execute(program, "fault").stdout == "700\n"
    launches = replay()
    assert verdicts(launches[:2]) == ["same-bits", "same-fault"]
    assert launches[1]["original"]["error"] == FAULT
    assert "Capture an earlier call" in launches[2]["refusal"]
    text = wakeline("replay", "run").stdout
    assert f"the same fault: {FAULT}" in text
    assert text.endswith("compute-sanitizer wakeline replay run --number 2 --relocate\n")


def a_kernel_that_varies_is_shown_to(program):
    captured(program, "clock", calls="racy:1")
    (once,) = replay(status=1)
    (difference,) = once["original"]["differences"]
    assert (difference["label"], difference["differing"]) == ("a1", 1)
    assert (verdicts([once]), difference["first_position"]) == (["other-values"], [0, 2])
    assert "--repeat 10" in wakeline("replay", "run").stdout
    (often,) = replay("--repeat", "4", status=1)
    assert (verdicts([often]), often["original"]["distinct_results"]) == (["varies"], 4)


def each_repeat_starts_from_fresh_inputs(program):
    captured(program, "several", calls="sweep*:1")
    for launch in replay("--repeat", "5"):
        assert (verdicts([launch]), len(launch["original"]["times_ns"])) == (["same-bits"], 5)


def a_changed_kernel_is_compared(program, changed):
    """Its sum adds twice, and it has no stray index."""
    captured(program, "nan", "1", calls="flux:2")
    (launch,) = replay("--with", changed, status=1)
    assert verdicts([launch]) + verdicts([launch], "changed") == ["same-bits", "other-values"]
    largest = launch["changed"]["differences"][0]["absolute"]
    assert largest == {"error": 1, "index": 87, "a": 2089, "b": 2090}
    text = words(wakeline("replay", "run", "--with", changed).stdout)
    assert "a2: 1 of 1,000 elements differs, from index 87, which is (2, 7)." in text
    assert re.search(r"the changed kernel takes \d+\.\d\d times as long", text)

    record(program, "fault", options=["--force", "--capture", "scatter:3"])
    (launch,) = replay("--with", changed, status=1)
    assert (launch["original"], verdicts([launch], "changed")) == (None, ["no-fault"])


def attributes_and_refusals_of_the_driver_are_kept(program):
    captured(program, "shared", calls="store_sum:1")
    (launch,) = replay()
    assert (launch["shared_bytes"], verdicts([launch])) == (60000, ["same-bits"])
    run = record(program, "refused", options=["--force", "--capture", "store_sum:1"])
    assert run.result.stdout == "1\n"
    assert replay()[0]["original"]["error"] == "CUDA_ERROR_INVALID_VALUE"


def what_cannot_be_captured_is_named(program):
    run = captured(program, "graph", calls="store_sum:1")
    assert (run.result.returncode, "CUDA graph" in run.warnings["capture-refused"]) == (0, True)
    assert "To replay" not in run.result.stderr
    assert "CUDA graph" in replay(status=2)[0]["refusal"]
    run = record(program, "texture", options=["--force", "--capture", "store_sum:1-2"])
    assert "a texture" in run.warnings["capture-partial"]
    assert "each of store_sum (call 1) and store_sum (call 2)" in run.warnings["capture-partial"]


def a_region_keeps_the_launches_of_other_threads(program):
    captured(program, "backward", calls="step:2")
    assert [(it["call"], it["writes"]) for it in replay()] == [(2, ["a0"]), (2, ["a1"])]


def a_table_of_integers_is_followed(program):
    captured(program, "integers", calls="store_sum:1")
    assert verdicts(replay()) + verdicts(replay("--relocate")) == ["same-bits"] * 2


def other_threads_stand_still(program):
    run = captured(program, "threads", calls="main:1-20")
    assert (run.row("store_sum")["count"], verdicts(replay())) == (3000, ["same-bits"] * 20)


def a_report_prints_the_command_that_captures(program, arguments, option):
    run = record(program, *arguments, options=[option])
    run = follow(run.text(), "To capture it for a replay:")
    assert [(it["kernel"], it["call"]) for it in run.process["captures"]] == [("flux", 4)]
    assert "To capture it" not in run.text()


def a_divergence_prints_it_too(program):
    for folder, value in [("a", "1"), ("b", "2")]:
        record(program, "nan", value, options=["--fingerprint"], into=folder)
    run = follow(execute(WAKELINE, "diff", "a", "b").stdout, "To capture it for a replay")
    assert (run.process["command"][-1], run.process["captures"][0]["call"]) == ("2", 4)
    assert verdicts(replay()) == ["same-bits"]


NEED_ONLY_THE_PROGRAM = [
    a_call_keeps_all_its_launches_and_their_arrays,
    a_plain_launch_names_its_block,
    a_fault_is_kept_and_replays,
    a_kernel_that_varies_is_shown_to,
    each_repeat_starts_from_fresh_inputs,
    attributes_and_refusals_of_the_driver_are_kept,
    other_threads_stand_still,
    a_region_keeps_the_launches_of_other_threads,
    a_table_of_integers_is_followed,
    what_cannot_be_captured_is_named,
    a_divergence_prints_it_too,
]
