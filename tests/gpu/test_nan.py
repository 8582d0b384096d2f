"""Finding the first NaN in Views on a real GPU."""

import pytest

import nan_hunts


@pytest.mark.parametrize("seed", range(10))
def test_a_planted_value_is_found_exactly(seed):
    nan_hunts.a_planted_value_is_found_exactly(seed)


def test_garbage_raises_no_alarm():
    nan_hunts.garbage_raises_no_alarm()


@pytest.mark.parametrize("mode", ["stop", "report"])
def test_a_snapshot_keeps_what_the_kernel_was_given(mode):
    nan_hunts.stopping_keeps_what_the_kernel_was_given(mode)


def test_a_sparse_hit_prints_the_command_that_pins_it_down():
    nan_hunts.a_sparse_hit_prints_the_command_that_pins_it_down("--check-every", "17")
