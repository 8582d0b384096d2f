"""Each finding about a GPU, from a program that has the fault and a twin that has not."""

import pytest

from harness import build, record


@pytest.mark.parametrize(
    ("code", "row"),
    [
        ("launch-bound", "spin(long)"),
        ("needless-fences", "synchronize"),
        ("gpu-idle", "prepare"),
        ("pageable-transfers", "host to device"),
        ("tiny-transfers", "device to host"),
    ],
)
def test_a_fault_is_found_and_its_mended_twin_is_clean(code, row):
    program = build("../gpu/programs/wasteful.cu")
    run = record(program, code)
    (finding,) = run.report["findings"]
    assert (finding["code"], row in finding["rows"][0]) == (code, True), run.text()
    assert 0 < finding["at_stake_ns"] < run.process["wall_ns"]
    assert record(program, code, "mended", into="mended").report["findings"] == []
