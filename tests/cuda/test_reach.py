"""Visiting only the arrays that a kernel can touch, against a test double of the CUDA driver."""

import pytest

import reach_checks
from cuda_programs import INCLUDE, double
from harness import build, record, words
from known_views import dumps


@pytest.fixture
def program(monkeypatch):
    monkeypatch.setenv("WAKELINE_GPU", "light")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(double().parent))
    return build("../cuda/reach.c", INCLUDE, double())


@pytest.mark.parametrize("seed", range(6))
def test_a_nan_is_found_however_the_kernel_got_to_it(program, seed):
    way, run = reach_checks.a_nan_is_found_however_the_kernel_got_to_it(program, seed)
    assert way == seed
    assert ("that kernel was not given this array" in words(run.text())) == (way == 5)


@pytest.mark.parametrize("seed", range(3))
def test_fingerprints_equal_those_of_a_full_scan_and_read_much_less(program, seed):
    runs = reach_checks.fingerprints_equal_those_of_a_full_scan(program, seed)
    chosen, full = (int(run.result.stdout.split()[-1]) for run in runs)
    assert chosen < full / 2


@pytest.mark.parametrize("seed", range(3))
def test_a_snapshot_has_every_value_that_was_stored_before_it(program, seed):
    reach_checks.a_snapshot_has_every_value_that_was_stored_before_it(program, seed)


def test_a_row_lists_its_arrays_in_a_plain_run(program):
    reach_checks.a_row_lists_its_arrays_in_a_plain_run(program)


def test_a_plain_block_is_named_by_its_line_and_typed_by_its_kernels(program):
    reach_checks.a_plain_block_is_named_by_its_line_and_typed_by_its_kernels(program)


def test_a_block_of_vectors_is_checked_as_their_numbers(program):
    reach_checks.a_block_of_vectors_is_checked_as_their_numbers(program)


def test_the_blocks_that_a_check_passes_over_are_named(program):
    reach_checks.the_blocks_that_a_check_passes_over_are_named(program)


def test_a_nan_hunt_gets_its_snapshot_from_a_gpu_that_serves_one_process(program):
    options = ["--check-nan", "--snapshot", "step"]
    run = record(program, "named", "1", "7", options=options, env={"DOUBLE_IS_EXCLUSIVE": "1"})
    stores = [line.split() for line in run.result.stdout.splitlines()[:7]]
    before, after = dumps()
    assert (before["missing"], len(before["arrays"])) == ([], 20)
    for step, (_, label, index) in enumerate(stores, 1):
        assert before["by_label"][label]["values"][int(index)] == (step if step < 7 else 0)
    assert after["by_label"][label]["values"][int(index)] != 0
