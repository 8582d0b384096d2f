"""Visiting only the arrays that a kernel can touch, on a real GPU."""

import pytest

import reach_checks
from harness import build


@pytest.fixture
def program(mode):
    return build("../cuda/reach.c", "-lcuda", compiler=("nvcc", "-g"))


@pytest.mark.parametrize("seed", range(6))
def test_a_nan_is_found_however_the_kernel_got_to_it(program, seed):
    way, run = reach_checks.a_nan_is_found_however_the_kernel_got_to_it(program, seed)
    assert run.process["first_nonfinite"]["is_from_elsewhere"] == (way == 5)


def test_fingerprints_equal_those_of_a_full_scan(program):
    reach_checks.fingerprints_equal_those_of_a_full_scan(program, 1)


def test_a_snapshot_has_every_value_that_was_stored_before_it(program):
    reach_checks.a_snapshot_has_every_value_that_was_stored_before_it(program, 1)


def test_a_row_lists_its_arrays_in_a_plain_run(program):
    reach_checks.a_row_lists_its_arrays_in_a_plain_run(program)


def test_a_plain_block_is_named_by_its_line_and_typed_by_its_kernels(program):
    reach_checks.a_plain_block_is_named_by_its_line_and_typed_by_its_kernels(program)


def test_a_block_of_vectors_is_checked_as_their_numbers(program):
    reach_checks.a_block_of_vectors_is_checked_as_their_numbers(program)


def test_the_blocks_that_a_check_passes_over_are_named(program):
    reach_checks.the_blocks_that_a_check_passes_over_are_named(program)
