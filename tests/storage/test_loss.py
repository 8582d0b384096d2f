"""A recording needs no clean exit, and what is lost is counted."""

import errno
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import FIXTURES, Recording, build, record, start, wait_until, wakeline


@pytest.fixture(scope="module")
def awkward():
    return build("awkward.c")


def test_sigterm_and_then_sigkill_to_the_whole_job(awkward):
    with start(awkward, "count-signals", "15", start_new_session=True) as launcher:
        os.killpg(launcher.pid, signal.SIGTERM)
        launcher.stdout.readline()
        os.killpg(launcher.pid, signal.SIGKILL)
        launcher.wait()
    wait_until(lambda: Recording(Path("run")).process["end"] == {"kind": "unknown"})
    assert Recording(Path("run")).process["open"] == ["waiting"]


def test_the_program_outlives_its_supervisor(awkward):
    with start(awkward, "count-signals", "10") as launcher:
        launcher.kill()
        os.kill(int(launcher.first_line), signal.SIGUSR1)
        assert launcher.stdout.readline() == "1\n"
    wait_until(lambda: Recording(Path("run")).process["end"] == {"kind": "exit", "code": 0})


@pytest.mark.parametrize(
    ("mode", "cure"), [("disk-fills", "Free some space"), ("file-size-limit", "ulimit -f")]
)
def test_when_the_log_cannot_grow_the_program_goes_on_and_the_loss_is_counted(awkward, mode, cure):
    run = record(awkward, mode)
    assert (run.result.returncode, run.result.stdout) == (0, "done\n")
    kept = run.row("work")["count"]
    assert kept >= 1000
    assert 2 * kept + run.process["lost_events"] in (200000, 200001)
    assert cure in run.warnings["lost-events"]
    assert run.process["open"] == []


def test_a_disk_that_is_full_from_the_start_is_named(awkward):
    result = wakeline("run", "-q", "-o", "run", "--", awkward, "disk-is-full")
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert result.stderr.count("No space left on device") == 1


@pytest.mark.parametrize("refusal", [errno.EOPNOTSUPP, errno.ENODEV, 524])
def test_a_file_system_without_fallocate_still_survives_sigkill(awkward, refusal):
    run = record(awkward, "no-fallocate", str(refusal))
    assert (run.row("work")["count"], run.warnings) == (100000, {})


def test_a_file_system_without_mmap_is_buffered_and_says_so(awkward):
    run = record(awkward, "no-mmap")
    assert (run.row("work")["count"], run.row("inner")["count"]) == (100000, 40)
    assert list(run.warnings) == ["buffered-log"]


def test_deleting_the_folder_costs_only_the_recording(awkward):
    with start(awkward, "count-signals", "10", stderr=-1) as launcher:
        wait_until(lambda: '"birth"' in Path("run/wakeline.json").read_text())
        shutil.rmtree("run")
        launcher.send_signal(signal.SIGUSR1)
        errors = launcher.communicate()[1]
    assert (launcher.returncode, errors.count("\n"), "deleted" in errors) == (0, 1, True)


def unsummarised(*command):
    """The log of a recording whose summary is gone."""
    (folder,) = record(*command).path.glob("*/")
    (folder / "summary.zst").unlink()
    return folder / "events.log.zst"


@pytest.mark.parametrize("is_plain", [False, True])
def test_a_log_that_was_cut_gives_what_is_left_and_a_warning(awkward, is_plain):
    log = unsummarised(awkward, "regions", "100000")
    if is_plain:
        subprocess.run(["zstd", "-qd", "--rm", log], check=True)
        log = log.with_suffix("")
    os.truncate(log, log.stat().st_size * 2 // 3)
    run = Recording(Path("run"))
    assert 20000 < run.row("work")["count"] < 90000
    assert list(run.warnings) == ["damaged-log"]


def test_a_region_whose_end_was_cut_off_is_not_blamed_on_the_program():
    log = unsummarised(build("long_run.c"), "plain", "1", "100000")
    os.truncate(log, log.stat().st_size * 2 // 3)
    run = Recording(Path("run"))
    assert (run.process["open"][0], list(run.warnings)) == ("whole run", ["damaged-log"])


@pytest.mark.parametrize("name", ["cuda-waits", "fingerprints", "kokkos-cuda", "pytorch"])
def test_what_a_cut_log_lacks_is_put_down_to_the_cut(name):
    whole = Recording(FIXTURES / "v1" / name).warnings
    shutil.copytree(FIXTURES / "v1" / name, "run")
    for summary in Path("run").glob("*/summary.zst"):
        summary.unlink()
    for packed in Path("run").glob("*/events.log.zst"):
        subprocess.run(["zstd", "-qd", "--rm", packed], check=True)
    log = max(Path("run").glob("*/events.log"), key=os.path.getsize)
    # Each cut is just inside a page. One between two chunks goes unnoticed.
    noticed = []
    for page in reversed(range(4096, log.stat().st_size, 4096)[:8]):
        os.truncate(log, page + 72)
        warnings = Recording(Path("run")).warnings
        if "damaged-log" in warnings:
            noticed += [warnings[code] for code in warnings.keys() - whole.keys()]
    assert noticed and all("is cut short or damaged" in it for it in noticed), noticed


def test_a_log_that_is_gone_is_named(awkward):
    unsummarised(awkward, "regions", "1").unlink()
    assert "events.log" in Recording(Path("run")).warnings["unreadable"]


def test_the_unused_end_of_the_log_is_given_back(awkward):
    log = unsummarised(awkward, "regions", "200000")
    assert len(subprocess.check_output(["zstd", "-dc", log])) < 200000 * 12 + 30000


def test_a_program_that_has_run_out_of_descriptors_goes_on(awkward):
    run = record(awkward, "no-descriptors", "later", options=("--max-size", "1M"))
    assert (run.result.returncode, run.result.stdout) == (0, "done\n")
    assert run.row("work")["count"] == 500001
    assert run.warnings.keys() - {"fold-wait"} == {"log-over-size"}
    result = wakeline("run", "-q", "-o", "never", "--", awkward, "no-descriptors")
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert result.stderr.count("not recorded") == result.stderr.count("Too many open files") == 1
