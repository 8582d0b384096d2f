"""Samples of C programs with no annotations, and of the time within rows."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import WAKELINE, Recording, build, execute, record, start, wait_until, wakeline, words
from profiles import functions, line, sampled, top

MS = 1_000_000
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def without_privilege(tmp_path, *command, before=()):
    """As a user whose samples cannot be of the kernel, and whose locked memory is limited."""
    if os.geteuid() != 0:
        execute(*before, WAKELINE, "run", "-o", "run", "--", *command)
        return Recording(Path("run"))
    folder = Path(subprocess.check_output(["mktemp", "-d"], text=True).strip())
    folder.chmod(0o777)
    ours, program = (shutil.copy(it, folder) for it in [WAKELINE, command[0]])
    run = [ours, "run", "-o", "run", "--", program, *command[1:]]
    result = execute(*before, *AS_NOBODY, *run, cwd=folder, env={"HOME": str(folder)})
    assert result.returncode == 0, result.stderr
    shutil.move(folder / "run", tmp_path)
    shutil.rmtree(folder)
    return Recording(tmp_path / "run")


def test_running_and_blocked_time_go_to_their_functions_and_lines():
    run = record(sampled(), "shares")
    found, profile = functions(run.process), run.process["profile"]
    assert top(run.process) == "inlined"
    assert found["inlined"]["location"] == line("sampled.c", "inlined")
    assert found["heavy"]["location"] == line("sampled.c", "heavy")
    assert found["heavy"]["total_ns"] >= found["inlined"]["self_ns"] > found["light"]["self_ns"] > 0
    assert found["usleep"]["blocked_ns"] == pytest.approx(400 * MS, rel=0.25)
    assert line("sampled.c", "nap") in [it["location"] for it in profile["lines"]]
    states = sum(profile[f"{it}_ns"] for it in ["running", "kernel", "blocked", "unexplained"])
    assert states == pytest.approx(run.process["wall_ns"], rel=1e-6)
    assert found["main"]["total_ns"] > 0.9 * run.process["wall_ns"]
    assert "inlined" in run.result.stderr
    assert "Warning" not in run.result.stderr + run.text()


@pytest.mark.parametrize("mode", ["large-frame", "realigned", "signalled", "generated"])
def test_awkward_frames_are_unwound_whether_the_thread_runs_or_waits(mode):
    run = record(sampled(), mode)
    found = functions(run.process)
    inside = found["light"]["total_ns"] + found["nap"]["total_ns"]
    assert found[mode.replace("-", "_")]["total_ns"] >= 0.85 * inside
    assert found["main"]["total_ns"] >= 0.85 * inside


def test_stale_frames_inside_the_frame_of_assembly_code_are_not_taken_for_its_callers():
    process = record(sampled(), "hand-written").process
    found = functions(process)
    assert found["hand_written"]["total_ns"] >= 0.7 * process["wall_ns"]
    assert found.get("litter", {"total_ns": 0})["total_ns"] < 0.2 * process["wall_ns"]


def test_a_function_is_named_though_the_demangler_fails_deep_inside_its_templates():
    assert top(record(build("deep_templates.cpp", "-std=c++17")).process) == "busy"


def test_a_stack_that_cannot_be_followed_to_its_end_is_marked_as_cut():
    run = record(sampled(), "too-deep")
    assert top(run.process) == "light"
    assert run.process["profile"]["cut_ns"] >= functions(run.process)["light"]["self_ns"]
    assert "with a cut stack" in words(run.text())


def test_time_in_the_kernel_is_counted_without_privilege(tmp_path):
    process = without_privilege(tmp_path, sampled(), "kernel").process
    profile = process["profile"]
    assert profile["kernel_ns"] > profile["running_ns"] > 0
    assert profile["unexplained_ns"] < 0.2 * process["wall_ns"]


def test_64_busy_threads_share_what_locked_memory_there_is(tmp_path):
    limited = ["prlimit", f"--memlock={2 << 20}"]
    run = without_privilege(tmp_path, sampled(), "threads", "64", "0.1", before=limited)
    assert list(run.warnings) == ["no-source"]
    assert (run.process["profile"]["busy_threads"] >= 60, top(run.process, "all_threads")) == (
        True,
        "light",
    )


def test_a_main_thread_that_waits_for_its_workers_shows_their_work():
    run = record(sampled(), "threads", "2", "0.5")
    assert re.search("pthread_(clock)?join", top(run.process))
    assert functions(run.process, "all_threads")["light"]["self_ns"] > 700 * MS
    assert "on all threads" in run.result.stderr
    assert "All threads" in run.text()


@pytest.mark.parametrize(("tiny", "options"), [(0, []), (100_000, ["--max-size", "1M"])])
def test_samples_subdivide_rows_also_through_folds(tiny, options):
    run = record(sampled(), "regions", str(tiny), options=options)
    assert (run.process["folded_until_ns"] is not None) == bool(options)
    for name, function in [("solve", "inlined"), ("(unmarked)", "light")]:
        row = run.row(name)
        assert function in [it["name"] for it in row["sampled"][: 3 if tiny else 1]]
        assert sum(it["ns"] for it in row["sampled"]) <= row["wall_ns"]
    assert "light" not in [it["name"] for it in run.row("solve")["sampled"]]
    assert "inlined" not in [it["name"] for it in run.row("(unmarked)")["sampled"]]
    assert functions(run.process, "all_threads")["inlined"]["self_ns"] > 350 * MS
    assert "What (unmarked) was" in run.text()


def test_samples_from_before_the_first_event_are_kept():
    run = record(sampled(), "late-source")
    assert (run.row("(unmarked)")["sampled"][0]["name"], run.report["other_processes"]) == (
        "light",
        [],
    )
    assert len(list(run.path.glob("*/"))) == 1


def test_a_long_runs_samples_are_thinned_to_their_bound():
    options = ["--max-size", "1M", "--sample", "2000"]
    with start(sampled(), "spin", "1000", options=options) as launcher:
        sizes = [0]

        def has_shrunk():
            sizes.extend(it.stat().st_size for it in Path("run").glob("*/samples.bin"))
            return sizes[-1] < max(sizes)

        for _ in range(3):
            try:
                wait_until(has_shrunk)
            except AssertionError:
                continue
        launcher.terminate()
    process = Recording(Path("run")).process
    assert sizes[-1] < max(sizes) < 600_000
    assert functions(process)["inlined"]["self_ns"] > 0.7 * process["wall_ns"]


def test_samples_survive_a_kill_of_the_program_and_its_supervisor():
    with start(sampled(), "spin", "100", start_new_session=True) as launcher:
        wait_until(lambda: "inlined" in wakeline("report", "run").stdout)
        os.killpg(launcher.pid, signal.SIGKILL)
    (samples,) = Path("run").glob("*/samples.bin")
    with samples.open("ab") as file:
        file.write(b"\x82\xa7samples\xdc\x01")
    run = Recording(Path("run"))
    assert (top(run.process), list(run.warnings)) == ("inlined", ["no-source"])
    assert run.process["wall_ns"] >= functions(run.process)["inlined"]["self_ns"] > 100 * MS


def test_a_copied_recording_keeps_its_names_when_the_program_is_gone():
    shutil.copy(sampled(), "app")
    record("./app", "spin", "0.3")
    os.remove("app")
    assert top(Recording(Path(shutil.copytree("run", "copy"))).process) == "inlined"


def test_stripped_code_is_grouped_by_function_and_a_debug_file_names_it():
    subprocess.run(["objcopy", "--only-keep-debug", sampled(), "app.debug"], check=True)
    subprocess.run(["objcopy", "-S", "--add-gnu-debuglink=app.debug", sampled(), "app"], check=True)
    assert top(record("./app", "spin", "0.3", into="named").process) == "inlined"

    os.remove("app.debug")
    run = record("./app", "spin", "0.6")
    symbols = subprocess.check_output(["nm", sampled()], text=True).splitlines()
    (start_of_heavy,) = [int(it.split()[0], 16) for it in symbols if it.endswith(" heavy")]
    assert top(run.process) == f"app+{start_of_heavy:#x}"
    assert "not stripped" in run.no_symbols


def test_a_static_program_is_sampled_also_as_a_scripts_child():
    program = sampled("-static", "-w", "-Wl,--no-warnings")
    run = record("sh", "-c", f"{program} spin 0.8; true")
    (process,) = [it for it in run.processes if it["command"][0] == str(program)]
    assert top(process) == "inlined"


@pytest.mark.parametrize(
    ("typed", "period"), [("off", None), ("250", 4), (" 1,000 Hz", 1), ("0.5kHz", 2), ("OFF", None)]
)
def test_the_rate_can_be_chosen(typed, period):
    profile = record("true", options=["--sample", typed]).process["profile"]
    assert (profile and profile["period_ns"] // MS) == period


@pytest.mark.parametrize("typed", ["fast", "10ms", "2,5", "0.5", "1e9"])
def test_a_rate_that_makes_no_sense_is_refused(typed):
    result = wakeline("run", "--sample", typed, "--", "true")
    assert (result.returncode, "or off" in result.stderr, os.listdir()) == (125, True, [])


def test_where_perf_is_forbidden_the_report_names_the_flag_and_the_flag_works():
    forbidding = [build("undisturbed.c"), "without-perf", WAKELINE]
    work = ["--", sampled(), "shares"]
    execute(*forbidding, "run", "-o", "plain", *work)
    plain = Recording(Path("plain"))
    assert "--sample-by ptrace" in plain.warnings["samples-forbidden"]
    assert top(plain.process) == "usleep"
    assert plain.process["profile"]["unexplained_ns"] > 0.6 * plain.process["wall_ns"]
    assert "--sample-by ptrace" in words(execute(*forbidding, "doctor").stdout)
    assert "By perf" in wakeline("doctor").stdout

    result = execute(*forbidding, "run", "-o", "run", "--sample-by", "ptrace", *work)
    run = Recording(Path("run"))
    assert (result.returncode, top(run.process), list(run.warnings)) == (
        0,
        "inlined",
        ["no-source"],
    )
    assert functions(run.process)["main"]["total_ns"] > 0.9 * run.process["wall_ns"]


def test_workers_are_sampled_after_the_main_thread_has_ended():
    run = record(sampled(), "main-ends")
    assert (top(run.process, "all_threads"), "light" in run.result.stderr) == ("light", True)


def test_a_program_that_is_deleted_as_it_runs_keeps_its_module():
    shutil.copy(sampled(), "app")
    assert top(record("./app", "unlinked").process).startswith("app+0x")
