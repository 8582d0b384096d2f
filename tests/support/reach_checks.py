"""What checks and snapshots must find in reach.c, on a GPU and on the driver's double."""

import json

import numpy

from harness import marked_lines, record, wakeline

LINES = {name: f"reach.c:{line}" for name, line in marked_lines("../cuda/reach.c").items()}


def steps(run):
    lines = (line.split() for line in run.result.stdout.splitlines()[:60])
    return [(int(way), label, int(index)) for way, label, index in lines]


def last_dump(run):
    return json.loads(wakeline("dump", run.path, "--json").stdout)["dumps"][-1]


def a_nan_is_found_however_the_kernel_got_to_it(program, seed):
    spoilt = 30 + seed
    run = record(program, "named", str(seed), str(spoilt), options=["--check-nan"])
    way, label, index = steps(run)[spoilt - 1]
    found = run.process["first_nonfinite"]
    assert (found["ordinal"], found["array"], found["index"]) == (spoilt, label, index)
    if way != 5:
        assert not found["is_from_elsewhere"]
        (array,) = [it for it in last_dump(run)["arrays"] if it["label"] == label]
        assert array["last_writer"] == found["kernel"]
    return way, run


def fingerprints_equal_those_of_a_full_scan(program, seed):
    arguments = [program, "named", str(seed), "0"]
    runs = [
        record(*arguments, options=["--fingerprint", *more], into=name)
        for name, more in [("a", []), ("b", ["--visit-all"])]
    ]
    found = json.loads(wakeline("diff", "a", "b", "--json").stdout)
    assert (found["checks_compared"], found["first_divergence"]) == (60, None), found
    assert found["arrays_compared"] >= len({label for _, label, _ in steps(runs[0])})
    return runs


def a_snapshot_has_every_value_that_was_stored_before_it(program, seed):
    run = record(program, "killed", str(seed), options=["--snapshot", "*"])
    expected = {f"a{it}": numpy.zeros(1000) for it in range(20)}
    for step, (way, label, index) in enumerate(steps(run), 1):
        if step < 60 or way == 5:
            expected[label][index] = step
        if step < 60 and way == 5:
            expected[f"a{(int(label[1:]) + 1) % 20}"][0] = step
    arrays = last_dump(run)["arrays"]
    assert (len(arrays), all(it["whole"] for it in arrays)) == (20, True)
    for array in arrays:
        assert numpy.array_equal(numpy.load(array["path"]), expected[array["label"]])


def a_row_lists_its_arrays_in_a_plain_run(program):
    run = record(program, "named", "0", "0")
    given = [label for way, label, _ in steps(run) if way == 0]
    assert set(given[:8]) <= set(run.row("direct")["arrays"]) <= set(given)
    assert f"direct: {run.row('direct')['arrays'][0]}" in run.text()


def a_plain_block_is_named_by_its_line_and_typed_by_its_kernels(program):
    run = record(program, "plain", "0", "6", options=["--check-nan", "--snapshot", "store"])
    found = run.process["first_nonfinite"]
    assert (found["kernel"].partition("(")[0], found["call"]) == ("store", 7)
    assert (found["array"], found["index"]) == (LINES["other"], 42)
    assert list(run.warnings) == ["checks-fence", "arrays-not-checked"]
    assert f': "{LINES["carved"]}" (in part). ' in run.warnings["arrays-not-checked"]
    arrays = {it["label"]: it for it in last_dump(run)["arrays"]}
    assert set(arrays) == {LINES["field"], LINES["other"]}
    assert numpy.load(arrays[LINES["field"]]["path"])[[7, 21, 35, 49]].tolist() == [1, 3, 5, 0]
    assert [it["space"] for it in run.process["memory"]] == ["CUDA driver"]
    assert not [it for it in run.process["rows"] if it["name"].startswith("wakeline_")]


def a_block_of_vectors_is_checked_as_their_numbers(program):
    found = record(program, "points", options=["--check-nan"]).process["first_nonfinite"]
    assert (found["array"], found["index"], found["call"]) == (LINES["points"], 4, 4)


def the_blocks_that_a_check_passes_over_are_named(program):
    late, never = f'"{LINES["late"]}" (in part)', f'"{LINES["never"]}"'
    for options, names in [
        ([], sorted([late, never])),
        (["--dump"], sorted([late, never])),
        (["--skip-arrays", LINES["late"]], [never]),
    ]:
        run = record(program, "untold", options=["--check-nan", "--force", *options])
        assert run.process["first_nonfinite"] is None
        assert f": {', '.join(names)}. " in run.warnings["arrays-not-checked"]
