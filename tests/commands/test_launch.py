"""Starting a recording, and what is said when that cannot be done."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import (
    VENDOR,
    WAKELINE,
    Recording,
    build,
    build_with_kokkos,
    execute,
    record,
    wakeline,
    words,
)


@pytest.fixture(scope="module")
def awkward():
    return build("awkward.c")


def refused(result, status, *phrases):
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1), (
        result.stderr
    )
    assert all(phrase in result.stderr for phrase in phrases), result.stderr


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_program_that_cannot_start_leaves_no_folder():
    Path("data").write_text("text")
    Path("my-script").write_text("#!/no/such/python\n")
    Path("my-script").chmod(0o755)
    refused(wakeline("run", "--", "./absent"), 127, "./absent was not found")
    refused(wakeline("run", "--", "my-script"), 127, "Write ./my-script")
    refused(wakeline("run", "--", "./my-script"), 127, "interpreter")
    refused(wakeline("run", "--", "./data"), 126, "chmod +x")
    refused(wakeline("run", "--", "/"), 126, "is a folder")
    assert sorted(os.listdir()) == ["data", "my-script"]


def test_a_wrong_option_exits_125_for_run_and_2_elsewhere():
    assert wakeline("run", "--gpu", "maybe", "--", "true").returncode == 125
    assert wakeline("run").returncode == 125
    assert wakeline("report", "--sort", "colour", ".").returncode == 2


def test_an_unwritable_folder_stops_the_run_before_it_starts():
    refused(wakeline("run", "-o", "/proc/run", "--", "echo"), 125, "/proc/run", "Give -o a folder")
    refused(wakeline("run", "--", "echo", cwd="/proc"), 125, "Give -o a folder")


def test_an_earlier_recording_is_replaced_only_by_force(awkward):
    record(awkward, "regions", "1")
    before = files("run")
    refused(wakeline("run", "-o", "run", "--", "echo"), 125, "--force")
    refused(wakeline("run", "-o", "run", "--force", "--", "./absent"), 127)
    Path("bad").write_text("#!/no/such/python\n")
    Path("bad").chmod(0o755)
    refused(wakeline("run", "-o", "run", "--force", "--", "./bad"), 127)
    refused(wakeline("env", "-o", "run"), 2, "earlier recording")
    assert files("run") == before
    assert record(awkward, "regions", "2", options=["--force"]).row("work")["count"] == 2


def test_force_deletes_only_what_wakeline_wrote(awkward):
    (process,) = record(awkward, "regions", "1").path.glob("*/")
    elsewhere = record(awkward, "regions", "1", into="elsewhere").path
    Path("run/link").symlink_to(next(elsewhere.glob("*/")))
    Path("run/results").mkdir()
    own = [
        Path("run/notes.txt"),
        Path("run/results/metadata.json"),
        Path("run/results/events.log"),
        process / "plot.png",
    ]
    for path in own:
        path.write_text('{"format": 1}')
    assert record(awkward, "regions", "2", options=["--force"]).row("work")["count"] == 2
    assert all(path.exists() for path in own)
    assert Recording(elsewhere).row("work")["count"] == 1


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_a_folder_or_file_of_the_users_is_never_taken(options):
    Path("mine").mkdir()
    Path("mine/wakeline.json").write_text('{"theme": "dark"}')
    for target in ["mine", "mine/wakeline.json"]:
        refused(wakeline("run", "-o", target, *options, "--", "echo"), 125, "not a recording")
    assert files("mine") == {Path("mine/wakeline.json"): b'{"theme": "dark"}'}


def test_with_no_folder_given_each_run_gets_a_new_one(awkward):
    summaries = [wakeline("run", awkward, "regions", "1").stderr for _ in range(2)]
    assert [summary.split()[-1] for summary in summaries] == [
        "wakeline-awkward",
        "wakeline-awkward.2",
    ]


@pytest.mark.parametrize("folder", ["it's $(here) é/", "-dash", b"by\xfftes\n"])
def test_the_printed_command_works_as_it_stands(awkward, folder):
    summary = wakeline(
        "run", b"--output=" + os.fsencode(folder), "--", awkward, "regions", "1"
    ).stderr
    command = summary.split("Full report: wakeline")[1]
    assert "Exited normally" in execute("bash", "-c", f'"$0" {command}', WAKELINE).stdout


def test_a_static_program_runs_and_one_message_says_why_it_is_not_recorded():
    run = record(build("awkward.c", "-static"), "exit", "5")
    assert (run.result.returncode, list(run.warnings)) == (5, ["static-binary"])
    assert "without -static" in words(run.result.stderr)


def test_a_setuid_program_runs_and_one_message_says_why_it_is_not_recorded(awkward):
    shutil.copy(awkward, "setuid")
    if os.getuid() == 0:
        os.chown("setuid", 12345, -1)
        os.chmod("setuid", 0o4755)
        command = ["./setuid", "regions", "1"]
    else:
        command = ["su", "--version"]
    run = record(*command)
    assert (run.result.returncode, list(run.warnings)) == (0, ["setuid-binary"])


def test_a_program_in_which_no_source_fires_gets_one_message():
    run = record("true")
    assert (run.process["sources"], list(run.warnings)) == ({}, ["no-source"])
    assert run.result.stderr.count("wakeline:") == 1


def test_a_folder_that_is_no_recording(awkward):
    refused(wakeline("report", "absent"), 2, "does not exist")
    refused(wakeline("report", "."), 2, "not a recording")
    (process,) = record(awkward, "regions", "1").path.glob("*/")
    refused(wakeline("report", process / "metadata.json"), 2, "only a part")
    Path("run/wakeline.json").write_text('{"format": 999}')
    refused(wakeline("report", "run"), 2, "version 999", "newer")


def test_a_missing_or_unknown_cupti_gets_one_message_and_the_program_goes_on():
    program, future = build("cuda_start.c"), build("future_cupti.c", "-shared", "-fPIC")
    unknown = record(program, env={"WAKELINE_CUPTI": str(future)}, into="unknown")
    assert "99.1.2" in unknown.warnings["cupti-unknown"]
    missing = record(program, env={"WAKELINE_CUPTI": "/absent.so"}, into="missing")
    assert "pip install nvidia-cuda-cupti" in missing.warnings["cupti-unusable"]
    for run in [unknown, missing]:
        assert (run.result.stdout, len(run.warnings)) == ("went on\n", 1)


@pytest.mark.parametrize("package", ["cupti-12.0.146", "cupti-13.5.76"])
def test_cupti_is_found_in_pips_packages_and_never_loaded_with_gpu_off(package):
    env = {"PYTHONPATH": str(VENDOR / package), "LD_DEBUG": "files"}
    program = build("cuda_start.c")
    on = wakeline("run", "-q", "--", program, env=env)
    off = wakeline("run", "-q", "--gpu", "off", "--", program, env=env)
    assert on.stdout == off.stdout == "went on\n"
    assert (f"{package}/nvidia" in on.stderr, "libcupti" in off.stderr) == (True, False)


def test_another_profiler_keeps_its_place(awkward):
    run = record("printenv", "CUDA_INJECTION64_PATH", env={"CUDA_INJECTION64_PATH": "/opt/nsys.so"})
    assert run.result.stdout == "/opt/nsys.so\n"
    assert "/opt/nsys.so" in run.warnings["other-profiler"]


def test_metadata_keeps_what_is_relevant_and_no_secret(awkward):
    secrets = ["GITHUB_TOKEN", "CUDA_API_KEY", "OMP_PASSWORD", "SLURM_JWT", "ANYTHING_ELSE"]
    env = {
        "OMP_NUM_THREADS": "3",
        "KOKKOS_URL": "ftp://me:hunter2@here",
        **dict.fromkeys(secrets, "hunter2"),
    }
    run = record(awkward, "deep", env=env)
    metadata = json.loads(next(run.path.glob("*/metadata.json")).read_text())
    assert (metadata["command"], metadata["host"]) == ([str(awkward), "deep"], os.uname().nodename)
    assert (metadata["environment"]["OMP_NUM_THREADS"], metadata["cpu"]["arch"]) == (
        "3",
        os.uname().machine,
    )
    assert {"wakeline", "linux", "glibc"} <= set(metadata["versions"])
    assert not any(b"hunter2" in content for content in files("run").values())


def test_runs_that_fill_the_cache_at_once_all_load_one_file(tmp_path):
    script = "for i in 1 2 3 4; do $0 run -q -o run$i -- grep libwakeline /proc/self/maps & done"
    env = {"XDG_CACHE_HOME": str(tmp_path)}
    mappings = execute("sh", "-c", f"{script}; wait", WAKELINE, env=env).stdout.splitlines()
    (agent,) = Path().glob("wakeline/*/libwakeline.*")
    assert {int(it.split()[4]) for it in mappings} == {agent.stat().st_ino}


def test_a_cache_that_is_unfit_is_passed_over(awkward, tmp_path):
    (tmp_path / "open/wakeline").mkdir(parents=True)
    (tmp_path / "open/wakeline").chmod(0o777)
    env = {
        "XDG_CACHE_HOME": f"{tmp_path}/open",
        "HOME": f"{tmp_path}/a b",
        "XDG_RUNTIME_DIR": "/proc",
        "TMPDIR": str(tmp_path),
    }
    assert record(awkward, "regions", "1", env=env).row("work")["count"] == 1
    assert [path.parts[0] for path in Path().rglob("libwakeline.so")] == [f"wakeline-{os.getuid()}"]
    refused(
        wakeline("run", "--", "true", env={"WAKELINE_AGENT": "absent.so"}), 125, "WAKELINE_AGENT"
    )


def test_doctor_records_a_trial_and_leaves_nothing():
    result = wakeline("doctor")
    assert (result.returncode, os.listdir()) == (0, [])
    assert "ok recording A trial program was recorded" in words(result.stdout)
    assert wakeline("doctor", env={"WAKELINE_AGENT": "/absent.so"}).returncode == 2


def test_the_help_of_run_begins_with_what_most_people_need():
    first = wakeline("run", "--help").stdout.split("Options:")[1].split("\n\n")[0]
    options = re.findall(r"^ +(?:-\w, )?(--[\w-]+)", first, flags=re.M)
    assert {"--output", "--gpu", "--dump", "--check-nan"} <= set(options)
    assert len(options) <= 10


def test_the_summary_of_a_crash_fits_a_screen_and_ends_with_the_next_command():
    run = record(build_with_kokkos("kokkos_arrays.cpp"), "steps", "segv", options=["--dump"])
    lines = run.result.stderr.splitlines()
    assert (len(lines) <= 24, "share" in run.result.stderr) == (True, False)
    assert lines[-1].endswith("wakeline dump run")


def test_a_dump_with_no_arrays_is_not_the_next_command():
    options = ["--dump", "--skip-arrays", "*"]
    run = record(build_with_kokkos("kokkos_arrays.cpp"), "steps", "segv", options=options)
    assert [it["arrays"] for it in run.process["dumps"]] == [0]
    assert run.result.stderr.splitlines()[-1] == "Full report: wakeline report run"
