"""Samples, a GPU's double, MPI, files, the heap, checks, captures and a bounded log, at once."""

import os
import random
import re
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from cuda_programs import double
from everything import (
    ALL,
    EXPECTED_WARNINGS,
    STEPS,
    assert_records_everything,
    assert_whole,
    program,
    replayed,
    use_the_double,
)
from harness import WAKELINE, Recording, execute, record, wait_until
from launchers import MPICH

AFTER_A_KILL = {"gpu-tail", "dump-missed", "no-supervisor", "capture-partial", "capture-refused"}


@pytest.fixture(autouse=True)
def finds_the_double(monkeypatch):
    use_the_double(monkeypatch)


def progress(rank):
    """How many steps it has finished, and its pid."""
    path = Path(f"count.{rank}")
    return struct.unpack("qq", (path.read_bytes() if path.exists() else b"").ljust(16, b"\0"))


def test_a_healthy_run_has_all_of_it():
    assert_records_everything(WAKELINE)


def test_so_it_has_under_a_sanitizer():
    command = MPICH.run(2, program("-fsanitize=address,undefined"), str(STEPS))
    run = record(*command, options=ALL, env={"ASAN_OPTIONS": "detect_leaks=0"})
    # It takes the calls on files for itself.
    assert_whole(run, run.result, has_files=False)


def test_so_it_has_for_a_user_with_no_privilege():
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    as_nobody = [*as_root, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    home = Path(tempfile.mkdtemp())
    try:
        home.chmod(0o777)
        for source in [WAKELINE, program(), double().with_name("libcuda.so.1")]:
            shutil.copy(source, home)
        variables = [
            "env",
            "-i",
            "PATH=/usr/bin",
            f"HOME={home}",
            f"TMPDIR={home}",
            f"LD_LIBRARY_PATH={home}",
        ]
        command = [
            "./wakeline",
            "run",
            "-o",
            "run",
            *ALL,
            "--",
            *MPICH.run(2, "./everything", str(STEPS)),
        ]
        result = execute(*as_nobody, *variables, *command, cwd=home)
        assert_whole(Recording(home / "run"), result)
    finally:
        execute(*as_root, "rm", "-rf", home)


@pytest.mark.parametrize("seed", range(int(os.environ.get("WAKELINE_TEST_KILLS", 6))))
def test_a_kill_at_any_moment_loses_no_step(seed):
    choose = random.Random(seed)
    command = [WAKELINE, "run", "-o", "run", *ALL, "--", *MPICH.run(2, program(), str(10**12))]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as launcher:
        wait_until(lambda: progress(0)[0] and progress(1)[0])
        time.sleep(choose.uniform(0, 0.4))
        for victim in [launcher.pid] * (seed % 3 == 0) + [progress(seed % 2)[1]]:
            os.kill(victim, signal.SIGKILL)
    wait_until(lambda: not any(Path(f"/proc/{progress(it)[1]}/exe").exists() for it in (0, 1)))
    run = Recording(Path("run"))
    assert {it["rank"] for it in run.processes} == {0, 1}
    for process in run.processes:
        counts, done = (
            {row["name"]: row["count"] for row in process["rows"]},
            progress(process["rank"])[0],
        )
        assert done <= counts["MPI_Allreduce"] <= counts["advance"] <= counts["step"] <= done + 1
        assert (process["first_nonfinite"], process["first_overrun"]) == (None, None)
        if process["captures"]:
            *whole, last = replayed(run, process["rank"])
            assert set(whole) <= {"same-bits"}
            assert re.search("^same-bits$|^finished$|killed|cut short", last)
    assert run.warnings.keys() <= EXPECTED_WARNINGS | AFTER_A_KILL
