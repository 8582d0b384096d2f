"""`run --fingerprint` and `diff` on Kokkos for CUDA, from `Kokkos_ROOT`."""

import pytest

from divergences import assert_finds_a_planted_bit, diff, fingerprint, place
from harness import KOKKOS_ROOT, build_with_kokkos


@pytest.fixture(scope="module")
def program():
    if not KOKKOS_ROOT:
        pytest.skip("needs a Kokkos for the GPU in Kokkos_ROOT")
    return build_with_kokkos("kokkos_fingerprints.cpp")


def test_planted_bits_are_found_exactly(program):
    for seed in range(100, 112):
        assert_finds_a_planted_bit(program, seed)


def test_garbage_on_the_device_raises_no_alarm(program):
    fingerprint("a", program, "awkward")
    fingerprint("b", program, "awkward")
    fingerprint("odd", program, "awkward", 3)
    assert place(diff("a", "b")) is None
    assert place(diff("a", "odd")) == ("round", 3, "twin")


def test_a_tolerance_compares_the_cpu_with_the_gpu(program):
    fingerprint("cpu", program, "solve-on-host", 0)
    fingerprint("gpu", program, "solve", 0)
    fingerprint("wrong", program, "solve", 1e-4)
    assert place(diff("cpu", "gpu")) is not None
    answer = diff("cpu", "gpu", "--tolerance", "1e-9")
    assert (place(answer), answer["checks_compared"], answer["arrays_compared"]) == (None, 30, 3)
    assert answer["not_compared"] == [{"label": "u_mirror", "why": "only-in-b"}]
    assert place(diff("cpu", "wrong", "--tolerance", "1e-9")) == ("force", 7, "forcing")
