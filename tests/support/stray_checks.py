"""What must hold of stray writes, on the host, on the double of the CUDA driver and on a GPU."""

import random
import signal

import numpy as np

from harness import execute, marked_lines, record, words
from known_views import dumps

STRAYS = marked_lines("../cuda/strays.c")
ENDS = {"abort": -signal.SIGABRT, "exit": 3, "carry-on": 0}


def seeded_overrun(seed):
    """A length, an index 1 to 64 elements outside it, and a call. Seeds 0 to 3 try the limits."""
    seeded = random.Random(seed)
    length, distance = (
        seeded.randint(1, 5000) | 1,
        [1, 64, seeded.randint(2, 63)][min(seed // 2, 2)],
    )
    return length, -distance if seed % 2 else length - 1 + distance, seeded.randint(1, 20)


def assert_found(run, array, length, index, **expected):
    found = run.process["first_overrun"]
    expected |= {"array": array, "index": index, "length": length, "may_go_on": False}
    expected["side"] = "start" if index < 0 else "end"
    assert {key: found[key] for key in expected} == expected
    side = "before its start" if index < 0 else "past its end"
    assert f"{side}: index {index}, of" in words(run.text())


def a_view_is_overrun(program, seed, options=()):
    length, index, call = seeded_overrun(seed)
    element, how = ["float", "double", "short"][seed % 3], ["one", "all"][seed // 3 % 2]
    command = map(str, [element, length, index, call, how])
    run = record(program, *command, options=["--check-bounds", *options])
    blame = {"kernel": "sweep", "call": call, "region": "step", "outer_call": call}
    assert_found(run, "line", length, index, **blame, is_before_kernel=False)
    assert (
        run.process["first_overrun"]["location"]
        == f"overruns.cpp:{marked_lines('overruns.cpp')['sweep']}"
    )
    return run


def healthy_views_raise_no_alarm(program, element, options=()):
    command = [program, element, "333", "0", "0", "one"]
    run = record(*command, options=["--check-bounds", *options])
    assert (run.result.returncode, run.result.stdout) == (0, execute(*command).stdout)
    assert (run.process["bounds_checked"], run.process["first_overrun"]) == (True, None)
    assert "No check found a write outside an array" in run.result.stderr
    assert run.warnings.keys() <= {"checks-fence"}


def a_plain_block_is_overrun(program, seed):
    length, index, call = seeded_overrun(seed)
    command = map(str, ["overrun", length, index, call, "direct"])
    run = record(program, *command, options=["--check-bounds"])
    blame = {"kernel": "store(double*, unsigned long, unsigned long, double)", "call": call}
    assert_found(run, f"strays.c:{STRAYS['line']}", length, index, **blame, outer_call=call)
    assert run.result.returncode == 0


def a_block_is_overrun_through_a_pointer_or_by_a_copy(program, way):
    run = record(program, "overrun", "100", "102", "7", way, options=["--check-bounds"])
    found = run.process["first_overrun"]
    assert (found["array"], found["bytes"]) == (f"strays.c:{STRAYS['line']}", 24)
    assert (found["call"], found["outer_call"]) == (7 if way == "table" else None, 7)
    assert "24 bytes past its end" in words(run.text())


def healthy_blocks_raise_no_alarm(program):
    command = [program, "overrun", "101", "0", "0", "direct"]
    run = record(*command, options=["--check-bounds"])
    assert (run.result.returncode, run.result.stdout) == (0, execute(*command).stdout)
    assert (run.process["bounds_checked"], run.process["first_overrun"]) == (True, None)
    assert run.space("CUDA driver")["peak_bytes"] == 3 * 808 + 8


def a_guarded_block_is_not_shared(program):
    run = record(program, "share", options=["--check-bounds"])
    assert (run.result.stdout, "bounds-refused-sharing" in run.warnings) == ("801\n", True)
    assert record(program, "share", options=["--dump"], into="dumped").result.stdout == "0\n"


def assert_as_the_fault_left_them(dump):
    expected = np.r_[np.arange(12.0), np.zeros(88)]
    labels = [f"strays.c:{STRAYS['typed']}", f"strays.c:{STRAYS['untyped']}", "named"]
    assert set(labels) <= set(dump["by_label"]), dump["missing"]
    typed, untyped, named = (dump["by_label"][it]["values"] for it in labels)
    np.testing.assert_array_equal(typed, expected, strict=True)
    np.testing.assert_array_equal(untyped, expected.view("uint8"), strict=True)
    np.testing.assert_array_equal(named, expected.reshape(4, 25), strict=True)
    ((label, why),) = [(it["label"], it["why"]) for it in dump["missing"]]
    assert (label, "not a pool's" in why, "--snapshot" in why) == ("pooled", True, True)


def a_fault_leaves_its_arrays(program, then, options=()):
    run = record(program, "fault", then, options=["--dump", *options])
    assert (run.result.returncode, run.result.stdout) == (ENDS[then], "700\n"), run.result.stderr
    (dump,) = dumps()
    assert_as_the_fault_left_them(dump)
    assert "wakeline run --gpu-core -- " in run.result.stderr


def the_host_touches_a_gpus_memory(program):
    fault = record(program, "touch").process["crash"]["fault"]
    assert (fault["array"], fault["distance"]) == (f"strays.c:{STRAYS['block']}", 24)
    assert "on a GPU" in fault["text"]
