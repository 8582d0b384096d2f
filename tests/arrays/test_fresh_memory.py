"""Checks write only to memory that is fresh from the allocator, and read only where they can."""

import json

import pytest

from harness import build, build_with_kokkos, record, same_as_without_us, wakeline, words


@pytest.fixture(scope="module")
def program():
    return build_with_kokkos("fresh_memory.cpp")


@pytest.mark.parametrize("option", ["--check-nan", "--fingerprint"])
def test_a_pool_that_the_program_shows_to_the_tools_keeps_its_data(program, option):
    assert same_as_without_us(program, "pool", options=[option]).result.stdout == "1016\n1016\n"


def test_the_report_says_that_memory_was_cleared(program):
    run = record(program, "uninitialised", options=["--check-nan"])
    assert (run.result.stdout, run.process["first_nonfinite"], run.process["memory_cleared"]) == (
        "1\n",
        None,
        True,
    )
    assert "cleared to zero" in words(run.text())
    assert "--fill none" in words(run.result.stderr)


def test_with_no_fill_the_nan_in_the_garbage_is_found(program):
    run = same_as_without_us(program, "uninitialised", options=["--check-nan", "--fill", "none"])
    found = run.process["first_nonfinite"]
    assert (run.result.stdout, found["kernel"], found["array"]) == ("nan\n", "add force", "force")
    assert (run.process["memory_cleared"], "cleared" in run.text()) == (False, False)


def test_a_space_that_we_do_not_know_is_not_touched(program):
    options = ["--check-nan", "--fingerprint", "--dump", "--snapshot", "step"]
    run = same_as_without_us(program, "foreign", options=options)
    assert words(run.text()).startswith("Nothing was checked. Arrays in SYCLDeviceUSM are neither")
    indexes = [json.loads(path.read_text()) for path in run.path.glob("*/dump*/index.json")]
    assert [[it["label"] for it in index["missing"]] for index in indexes] == [["far"], ["far"]]


def test_an_empty_block_that_is_nowhere_is_not_missed(program):
    run = record(program, "empty", options=["--check-nan", "--dump"])
    assert "space-unknown" not in run.warnings
    assert [it["missing"] for it in run.process["dumps"]] == [0]


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        (["true"], [], "There are no rows or arrays"),
        (["awkward.c", "regions", "3"], [], "no selected array was live"),
        (
            ["children.c", "patches", "1"],
            ["--arrays", "pitch"],
            '--arrays "pitch" matched no array',
        ),
        (
            ["children.c", "patches", "1"],
            ["--check-kernel", "walk"],
            '--check-kernel "walk" matched no',
        ),
    ],
)
def test_a_check_that_checked_nothing_says_so_first_and_why(command, options, cause):
    program = build(command[0]) if command[0].endswith(".c") else command[0]
    run = record(program, *command[1:], options=["--check-nan", *options])
    assert run.report["warnings"][0]["code"] == "nothing-checked"
    for text in [run.text(), run.result.stderr.replace("wakeline: ", "")]:
        assert cause in words(text)[:100]
        assert words(text).startswith("Nothing was checked")


@pytest.mark.parametrize(
    ("options", "cure"),
    [(["--fill", "zero"], "Add --check-nan"), (["--check-nan", "--fill", "nan"], "--fill none")],
)
def test_a_fill_that_cannot_be_had_is_refused(options, cure):
    result = wakeline("run", *options, "--", "true")
    assert (result.returncode, cure in result.stderr) == (125, True)
