"""`wakeline stacks`, `--hang-after`, and the stacks that a signal leaves."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import (
    FIXTURES,
    WAKELINE,
    Recording,
    build,
    marked_lines,
    record,
    wait_until,
    wakeline,
    words,
)
from launchers import MPICH, OPEN_MPI, on_each_mpi

RUN = (WAKELINE, "run", "-o", "run")
LINES = marked_lines("stuck.c") | marked_lines("stuck_ranks.c")
# Enough for a few samples.
LONG_NS = 100_000_000
HANG = "nothing has moved"


@contextlib.contextmanager
def running(*command, env=None):
    """Yields once it has printed a line. Its stderr goes to the file `errors`."""
    with open("errors", "w") as errors:
        job = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env={**os.environ, **(env or {})},
            start_new_session=True,
        )
    with job:
        try:
            assert job.stdout.readline(), said()
            yield job
        finally:
            Path("go").touch()
            job.stdin.close()
            try:
                job.wait(60)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(job.pid, signal.SIGKILL)


def said():
    return Path("errors").read_text()


def job_of(mpi, side, ranks, *arguments, options=()):
    program = (mpi.build("stuck_ranks.c"), *arguments)
    if side == "before":
        return (*RUN, *options, "--", *mpi.run(ranks, *program))
    return mpi.run(ranks, *RUN, *options, "--", *program)


def snapshots(*options):
    answer = wakeline("stacks", "run", "--json", *options)
    assert answer.returncode == 0, answer.stderr
    return json.loads(answer.stdout)["snapshots"]


def text(*options):
    answer = wakeline("stacks", "run", *options)
    assert answer.returncode == 0, answer.stderr
    assert all(len(line) <= 100 for line in answer.stdout.split("\n")), answer.stdout
    return answer.stdout


def ask_until(condition, *options):
    """A thread that has said where it is going has yet to get there."""
    deadline = time.monotonic() + 30
    while True:
        (snapshot,) = snapshots(*options)
        if condition(snapshot):
            return snapshot
        assert time.monotonic() < deadline, json.dumps(snapshot, indent=1)


def at(snapshot, mark):
    """The class whose innermost line of the program's own has that mark."""
    for found in snapshot["classes"]:
        own = [it["line"] for it in found["frames"] if not it["is_in_library"]]
        if own[:1] == [LINES[mark]]:
            return found
    return {"ranks": None, "threads": [], "frames": []}


def states(snapshot, mark):
    return [it["state"] for it in at(snapshot, mark)["threads"]]


def threads_are_in_place(snapshot):
    found = [states(snapshot, mark) for mark in ["await", "doze", "spin"]]
    return found == [["blocked"], ["blocked", "blocked"], ["running"]]


def ranks_are_in_place(snapshot):
    return at(snapshot, "hold")["ranks"] == [[1, 1]] and at(snapshot, "receive")["threads"]


def total_ns(processes, name):
    functions = [it for each in processes if each["profile"] for it in each["profile"]["functions"]]
    return sum(it["total_ns"] for it in functions if it["name"] == name)


def gaps(snapshot):
    return {it["cause"]: it["ranks"] for it in snapshot["gaps"]}


def test_spinning_and_blocked_threads_are_shown_without_samples_and_the_program_goes_on():
    with running(*RUN, "--sample", "off", "--", build("stuck.c")) as job:
        now = ask_until(threads_are_in_place)
        assert (now["reason"], now["is_live"], now["gaps"]) == ("request", True, [])
        frames = at(now, "await")["frames"]
        assert [it["function"] for it in frames] == ["epoll_wait", "await_line", "main"]
        assert (Path(frames[2]["file"]).name, frames[2]["line"]) == ("stuck.c", LINES["main"])
        shown = text()
        assert f"1 other thread (spinner), running\n  spin at stuck.c:{LINES['spin']}\n" in shown
        assert "stuck: 2 other threads, blocked" in shown
    assert job.returncode == 7
    assert len(list(Path("run/stacks").iterdir())) == 1
    assert text().startswith("Stacks kept when `wakeline stacks` last asked, ")
    assert "wakeline stacks" in Recording(Path("run")).text()

    (file,) = Path("run/stacks").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert gaps(snapshots()[0]) == {"unreadable": []}

    run = record("true", options=["--force"])
    assert (snapshots(), run.report["kept_stacks"]) == ([], None)
    assert "--hang-after TIME" in words(text())
    assert "wakeline stacks" not in run.text() + run.result.stderr


def test_where_perf_is_forbidden_a_running_thread_is_stopped_only_if_that_is_asked_for():
    with running(build("undisturbed.c"), "without-perf", *RUN, "--", build("stuck.c")):
        now = ask_until(lambda it: states(it, "await") and len(states(it, "doze")) == 2)
        assert not states(now, "spin")
        assert "--sample-by ptrace" in now["gaps"][0]["message"]
        ask_until(threads_are_in_place, "--sample-by", "ptrace")


@pytest.mark.parametrize("side", ["before", "after"])
@on_each_mpi
def test_ranks_with_one_stack_are_shown_once_and_sigterm_keeps_them(mpi, side):
    with running(*job_of(mpi, side, 4)) as job:
        others = [[0, 0], [2, 3]]
        now = ask_until(lambda it: ranks_are_in_place(it) and at(it, "receive")["ranks"] == others)
        names = [it["function"] for it in at(now, "receive")["frames"]]
        assert (names, now["gaps"]) == (["MPI_Recv", "take_turn", "main"], [])
        assert {it["program"] for it in now["classes"]} == {"stuck_ranks"}
        assert bool(now["left_out"]) == (side == "before")
        assert "\nranks 0, 2–3, stuck_ranks: main thread" in text("--kept")
        assert len(at(snapshots("--kept", "--all")[0], "receive")["frames"]) > 3

        def has_samples_there():
            waiting = [it for it in Recording(Path("run")).processes if it["rank"] != 1]
            return all(total_ns([it], "take_turn") > LONG_NS for it in waiting)

        wait_until(has_samples_there)
        job.terminate()
        job.wait(60)
    wait_until(lambda: Recording(Path("run")).report["end"]["kind"] != "running")
    kept = snapshots()[-1]
    assert (kept["reason"], at(kept, "receive")["ranks"]) == ("sigterm", others), kept
    assert "The stacks:  wakeline stacks" in Recording(Path("run")).text()


PYTHON = """
import sys, threading

def settle(lock):
    lock.acquire()
def main():
    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=settle, args=[lock], daemon=True).start()
    print("waiting", flush=True)
    sys.stdin.read()
main()
"""


def python_lines(snapshot):
    own = [
        [(it["function"], it["line"]) for it in found["frames"] if it["module"] == "late.py"]
        for found in snapshot["classes"]
    ]
    return [it for it in own if it]


def test_a_python_program_with_no_source_keeps_its_lines_at_a_hang_and_at_sigterm():
    Path("late.py").write_text(PYTHON)
    expected = [[("main", 11), ("<module>", 12)], [("settle", 5)]]
    with running(*RUN, "--hang-after", "0.3s", "--", sys.executable, "late.py") as job:
        wait_until(lambda: expected in map(python_lines, snapshots("--kept")))
        job.terminate()
        assert job.wait(60) == -signal.SIGTERM
    *_, hang, ending = snapshots()
    assert (hang["reason"], ending["reason"], python_lines(ending)) == ("hang", "sigterm", expected)
    assert not any(it["is_from_samples"] for found in ending["classes"] for it in found["threads"])
    assert "  settle at late.py:5\n" in text()
    assert "Every thread is where it was before." in text()
    assert "The stacks:  wakeline stacks run" in said()


def test_each_stall_is_told_once_and_later_ones_must_be_longer():
    with running(*RUN, "--hang-after", "0.15s", "--", build("stuck.c"), "marked") as job:
        wait_until(lambda: HANG in said())
        time.sleep(0.8)
        # A slow start may have been a stall too.
        assert said().count(HANG) <= 2
        while (stalls := said().count(HANG)) < 4:
            print(file=job.stdin, flush=True)
            wait_until(lambda stalls=stalls: said().count(HANG) > stalls)
    assert job.returncode == 7
    assert [it["stalled_ns"] // 10**6 for it in snapshots()][:4] == [150, 150, 150, 300]
    assert "wakeline report run\n" in said().split(HANG)[1]


@pytest.mark.parametrize(
    ("mpi", "side"), [(OPEN_MPI, "after"), (MPICH, "before")], ids=["openmpi", "mpich"]
)
def test_ranks_that_only_poll_have_hung_and_the_job_goes_on(mpi, side):
    with running(*job_of(mpi, side, 3, "poll", options=["--hang-after", "0.5s"])) as job:

        def has_all_ranks():
            for found in snapshots("--kept"):
                polling = [it for it in found["classes"] if "take_turn" in str(it["frames"])]
                if {thread["rank"] for it in polling for thread in it["threads"]} == {0, 2}:
                    return "hold_back" in str(found) and HANG in said()
            return False

        wait_until(has_all_ranks)
        wait_until(lambda: said().count(HANG) == len(snapshots("--kept")))
    assert job.returncode == 0


def test_a_job_in_which_one_rank_moves_has_not_hung_nor_has_a_program_that_computes():
    computing = (WAKELINE, "run", "-o", "other", "--hang-after", "1s", "--", build("stuck.c"))
    job = job_of(MPICH, "after", 2, "busy", options=["--hang-after", "1s"])
    with running(*job), subprocess.Popen(computing, stdin=subprocess.PIPE):
        before = said().count(HANG)
        time.sleep(2.5)
        assert said().count(HANG) == before
    assert not Path("other/stacks").exists()


def test_a_program_that_computes_on_a_crowded_core_has_not_hung():
    pinned = ("taskset", "-c", str(min(os.sched_getaffinity(0))))
    starved = (*RUN, "--hang-after", "1s", "--", *pinned, "nice", "-n", "19", build("stuck.c"))
    # In one session, since the scheduler first shares a core out among sessions.
    script = f'{" ".join(pinned)} sh -c "while :; do :; done" & "$@"; kill $!'
    with running("sh", "-c", script, "sh", *starved):
        before = said().count(HANG)
        time.sleep(2.5)
        assert said().count(HANG) == before


def test_the_last_samples_stand_in_when_sigterm_reaches_the_program_first():
    with running(*RUN, "--", build("stuck.c")) as job:
        pid = ask_until(threads_are_in_place)["classes"][0]["threads"][0]["pid"]

        def is_sampled():
            found = Recording(Path("run")).processes
            return total_ns(found, "await_line") > LONG_NS and "'spin'" in str(found)

        wait_until(is_sampled)
        os.kill(pid, signal.SIGTERM)
        assert job.wait(60) == -signal.SIGTERM
    kept = snapshots()[-1]
    assert (kept["reason"], threads_are_in_place(kept)) == ("sigterm", True), kept
    assert all(it["is_from_samples"] for found in kept["classes"] for it in found["threads"])
    assert "The last samples before the signal" in text()


def test_ctrl_c_keeps_the_lines_that_python_then_leaves():
    Path("late.py").write_text(PYTHON)
    with running(*RUN, "--", sys.executable, "late.py") as job:
        wait_until(lambda: total_ns(Recording(Path("run")).processes, "main") > 6 * LONG_NS)
        os.killpg(job.pid, signal.SIGINT)
        assert job.wait(60) == -signal.SIGINT
    (kept,) = snapshots()
    assert kept["reason"] == "sigint"
    assert python_lines(kept) == [[("main", 11), ("<module>", 12)], [("settle", 5)]]
    assert "The stacks:  wakeline stacks run" in said()


@on_each_mpi
def test_ctrl_c_keeps_the_stacks_of_ranks(mpi):
    with running(*job_of(mpi, "before", 3)) as job:

        def has_samples_there():
            waiting = [it for it in Recording(Path("run")).processes if it["rank"] in (0, 2)]
            return [total_ns([it], "take_turn") > LONG_NS for it in waiting] == [True, True]

        wait_until(has_samples_there)
        os.killpg(job.pid, signal.SIGINT)
        job.wait(60)
    kept = snapshots()[0]
    assert (kept["reason"], at(kept, "receive")["ranks"]) == ("sigint", [[0, 0], [2, 2]]), kept


def test_a_stopped_program_still_shows_its_stacks():
    with running(*RUN, "--", build("stuck.c"), "idle") as job:
        pid = ask_until(lambda it: states(it, "await"))["classes"][0]["threads"][0]["pid"]
        os.kill(pid, signal.SIGSTOP)
        try:
            ask_until(lambda it: states(it, "await") == ["stopped"])
        finally:
            os.killpg(job.pid, signal.SIGCONT)


def test_ranks_that_do_not_answer_are_named_with_the_cause():
    """Plain tasks, whose launcher takes no notice when one ends."""

    def task(rank):
        seat = {"PMI_RANK": str(rank), "PMI_SIZE": "5", "SLURM_JOB_ID": "1", "SLURM_STEP_ID": "0"}
        return running(*RUN, "--", build("stuck.c"), "marked", env=seat)

    with task(0), task(1) as stopped, task(2) as killed, task(3) as ended:
        wait_until(lambda: not snapshots()[0]["gaps"][1:])
        ended.stdin.close()
        ended.wait(60)
        killed.kill()
        killed.wait()
        stopped.send_signal(signal.SIGSTOP)
        try:
            now = ask_until(lambda it: "supervisor-stopped" in gaps(it))
            assert "Missing: rank 1: `wakeline run` is stopped." in text()
        finally:
            stopped.send_signal(signal.SIGCONT)
    assert at(now, "await")["ranks"] == [[0, 0]]
    causes = ["supervisor-stopped", "supervisor-gone", "ended", "not-recorded"]
    assert gaps(now) == {cause: [[rank, rank]] for rank, cause in enumerate(causes, 1)}


FAR_HOST = (
    *("unshare", "--map-current-user", "--keep-caps", "--uts", "--net", "--pid", "--fork"),
    *("--mount-proc", "sh", "-c", 'hostname far && "$@"', "sh"),
)


def test_a_rank_on_a_host_with_no_supervisor_is_named_with_the_cure():
    """It gets the launcher's variables, but is not its child."""
    launcher = "env | grep -E '^(WAKELINE_|LD_PRELOAD)' > variables; echo started; read line"
    with running(*RUN, "--", "sh", "-c", launcher):
        passed_on = Path("variables").read_text().splitlines()
        env = ("env", *passed_on, "PMI_RANK=1", "PMI_SIZE=2")
        with running(*FAR_HOST, *env, build("stuck.c"), "marked"):
            assert gaps(snapshots()[0])["no-supervisor"] == [[1, 1]]
        assert "after the launcher" in words(text("--kept"))


def test_a_supervisor_on_another_host_is_reached_through_the_folder():
    with running(*FAR_HOST, *RUN, "--", build("stuck.c")):
        wait_until(lambda: "heartbeat" in "".join(map(Path.read_text, Path("run").glob("*.jsonl"))))
        now = ask_until(threads_are_in_place)
        assert at(now, "await")["threads"][0]["host"] == "far"


@pytest.mark.parametrize(
    ("fixture", "reason"), [("kept-stacks", "sigterm"), ("kept-stacks-ctrl-c", "sigint")]
)
def test_stacks_that_an_earlier_build_kept_still_open(fixture, reason):
    shutil.copytree(FIXTURES / fixture, "run")
    (kept,) = snapshots()
    assert kept["reason"] == reason
    stacks = [[(it["function"], it["line"]) for it in each["frames"]] for each in kept["classes"]]
    assert stacks[0] == [("epoll_wait", None), ("await_line", 36), ("main", 49)]
    assert [len(it["threads"]) for it in kept["classes"]] == [1, 2, 1]


def test_a_time_that_is_no_time_is_refused():
    for wrong in ["0", "soon"]:
        result = wakeline("run", "--hang-after", wrong, "--", "true")
        assert (result.returncode, "write a time" in result.stderr) == (125, True)
