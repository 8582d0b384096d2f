"""The scan's kernels. The checks are in crates/device/examples/scan/checks.rs."""

import os
import subprocess

import pytest

from harness import ROOT, execute


@pytest.fixture(scope="module")
def copied_by():
    """Runs a check, and says how many bytes the kernels left to the host."""
    program = os.environ.get("WAKELINE_SCAN")
    if not program:
        command = ["cargo", "build", "--release", "--package=wakeline-device", "--example=scan"]
        subprocess.run(command, cwd=ROOT, check=True)
        program = ROOT / "target/release/examples/scan"

    def run(check, **env):
        result = execute(program, check, env=env)
        assert result.returncode == 0, result.stderr
        return int(result.stdout.split()[1])

    return run


def test_the_gpu_agrees_with_the_host_for_every_scalar_size_and_alignment(copied_by):
    assert copied_by("equal") == 0


def test_planted_nans_infinities_and_bits_are_found_in_a_huge_array(copied_by):
    assert copied_by("planted") == 0


def test_scans_go_on_after_the_device_is_reset(copied_by):
    assert copied_by("reset") == 0


def test_clearing_stays_within_its_range(copied_by):
    assert copied_by("clear") == 0


def test_arrays_are_copied_to_the_host_if_the_kernels_cannot_be_loaded(copied_by):
    assert copied_by("equal", CUDA_DISABLE_PTX_JIT="1", CUDA_CACHE_DISABLE="1") > 0
