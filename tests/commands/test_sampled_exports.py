"""pprof and folded stacks, read by outside readers, have the report's functions and times."""

import json
import shlex
import sys
from collections import Counter
from pathlib import Path

import hatchet
import pytest

from harness import FIXTURES, build, record, wakeline
from launchers import OPEN_MPI
from outside_readers import READERS
from profile_readers import flame_graph, flame_graph_own, pprof, pprof_top

OWN_TIMES = {"pprof": lambda path: pprof_top(path)[0], "folded": flame_graph_own}
in_each_format = pytest.mark.parametrize("form", OWN_TIMES)


def program(*regions):
    return build("known_shares.c"), "300", "100", "100", "0", *regions


def export(form, *options, into="out"):
    result = wakeline("export", "run", "--format", form, "-o", into, *options)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert form not in OWN_TIMES or "no rows" not in result.stderr
    return into


def reported(processes, which="functions", figure="self_ns"):
    times = Counter()
    for process in processes:
        for function in process["profile"][which] if process["profile"] else []:
            times[function["name"]] += function[figure]
    return +times


def of_functions(times):
    return +Counter({name: ns for name, ns in times.items() if name != "(no sample)"})


@in_each_format
@pytest.mark.parametrize("regions", [(), ("outer", "solve")])
def test_own_times_are_the_reports_and_add_up_to_the_wall_time(form, regions):
    run = record(*program(*regions))
    own = OWN_TIMES[form](export(form))
    assert of_functions(own) == reported(run.processes)
    assert own["solve"] > 0
    assert own.total() == pytest.approx(run.process["wall_ns"], abs=1000)


def test_stacks_run_through_the_regions_into_the_functions_and_lines():
    run = record(*program("outer", "solve"))
    boxes = {(depth, name) for depth, name, _ in flame_graph(export("folded"))}
    assert {(1, "outer [region]"), (2, "solve [region]"), (3, "main")} <= boxes
    totals = pprof_top(export("pprof"))[1]
    assert totals["main"] == reported(run.processes, figure="total_ns")["main"]
    assert totals["outer [region]"] >= totals["solve [region]"] >= totals["solve"] > 0
    (solve,) = [it for it in run.process["profile"]["functions"] if it["name"] == "solve"]
    assert solve["location"] in pprof("out", "-top", "-lines")


@in_each_format
def test_processor_time_is_of_all_threads_and_leaves_out_waiting(form):
    run = record(*program(), env={"WORKER": "1"})
    assert "solve" not in +OWN_TIMES[form](export(form))
    own = of_functions(OWN_TIMES[form](export(form, "--time", "cpu")))
    assert own == reported(run.processes, "all_threads")
    assert own["solve"] > 0


def test_pprof_chooses_by_thread_and_by_state():
    run = record(*program(), env={"WORKER": "1"})
    blocked = pprof_top(export("pprof"), "-tagfocus=state=blocked")[0]
    assert blocked.total() == run.process["profile"]["blocked_ns"]
    others = pprof_top("out", "-sample_index=cpu", "-tagfocus=thread=other")[0]
    assert others["solve"] == reported(run.processes, "all_threads")["solve"]


@in_each_format
def test_ranks_are_merged_or_chosen_and_their_launcher_has_no_wall_time(form):
    run = record(*OPEN_MPI.run(3, *program()))
    ranks = [it for it in run.processes if it["rank"] is not None]
    assert (len(ranks), len(run.processes) > 3) == (3, True)
    assert of_functions(OWN_TIMES[form](export(form))) == reported(ranks)
    if form == "pprof":
        assert of_functions(pprof_top("out", "-tagfocus=rank=0")[0]) == reported(ranks[:1])
    assert of_functions(OWN_TIMES[form](export(form, "--rank", "1-2"))) == reported(ranks[1:])


def test_python_functions_have_their_files_and_programs_their_own_roots():
    # A brief process gets no folder, however fast the machine is.
    loop = "    while time.process_time() < 0.5:\n        for _ in range(10**5): pass\n"
    Path("job.py").write_text(f"import time\ndef count():\n{loop}count()\n")
    record("sh", "-c", f'{sys.executable} job.py; "$@"; :', "sh", *program())
    boxes = {(depth, name) for depth, name, _ in flame_graph(export("folded"))}
    assert (1, "known_shares [program]") in boxes
    assert "count (job.py)" in {name for _, name in boxes}


def test_odd_names_stay_one_harmless_frame_each():
    names = ["a;b", "two\nlines", "\x1b[31m", "# 12", "<b>&", "熱", b"\xff"]
    shown = ["a;b", "two\\nlines", "\\x1b[31m", "# 12", "<b>&", "熱", "\\xff"]
    record(*program(*names))
    assert {f"{name} [region]" for name in shown} <= set(pprof_top(export("pprof"))[1])
    shown = [name.replace(";", "\\x3b").replace("#", "\\x23") for name in shown]
    # flamegraph.pl itself rounds angle brackets.
    shown[4] = "(b)&"
    boxes = {(depth, name) for depth, name, _ in flame_graph(export("folded"))}
    assert {(depth, f"{name} [region]") for depth, name in enumerate(shown, 1)} <= boxes


@in_each_format
def test_what_cannot_be_exported_is_refused_with_the_cure(form):
    record(*program(), options=["--sample", "off"])
    for run, options, cure in [
        ("run", (), "without --sample off"),
        (FIXTURES / "v1/mpi-job", (), "has no stack samples"),
        ("run", ("--to", "1ms"), "Leave out --from and --to"),
    ]:
        refusal = wakeline("export", run, "--format", form, "-o", "out", *options)
        assert (refusal.returncode, cure in refusal.stderr) == (2, True), refusal.stderr
        assert not Path("out").exists()


@in_each_format
def test_a_program_that_was_never_sampled_is_told_from_its_launcher(form):
    marked = shlex.join(map(str, program("solve")))
    run = record("sh", "-c", f'"$@"; {marked}; :', "sh", *program())
    # Whether a brief process gets a sample is chance, so its samples are taken away.
    (folder,) = Path("run").glob(f"*-{run.process['pid']}*")
    (folder / "samples.zst").unlink()
    (folder / "summary.zst").unlink()
    refusal = wakeline("export", "run", "--format", form, "-o", "out")
    assert refusal.returncode == 2
    assert "ended before its first sample. Record a longer run, or add --time cpu" in refusal.stderr
    assert OWN_TIMES[form](export(form, "--time", "cpu"))["solve"] > 0


def test_lost_samples_are_named():
    record(*program())
    (samples,) = Path("run").glob("*/samples.zst")
    samples.write_bytes(samples.read_bytes()[:40])
    assert "damaged or gone" in wakeline("export", "run", "--format=folded", "-o-").stderr


@pytest.mark.parametrize("script", ["true", '/bin/true; "$@"; /bin/true'])
def test_the_other_formats_take_a_run_with_no_source_and_brief_processes(script):
    run = record("sh", "-c", script, "sh", *program())
    for form, reader in READERS.items():
        assert reader(export(form, into=form)).spans == []
    graph = hatchet.GraphFrame.from_caliper(export("hatchet"))
    walls = sum(it["wall_ns"] for it in run.processes)
    assert graph.dataframe["time"].sum() == pytest.approx(walls / 1e9)
    assert "Unmarked Totals" in Path(export("geopm")).read_text()
    for number, share in enumerate(json.loads(wakeline("plan-export", "run").stdout)["shares"]):
        options = "--format=parquet", "--share-on-stdin", "-o", f"share-{number}"
        assert wakeline("export", "run", *options, input=json.dumps(share)).returncode == 0
    assert len(list(Path().glob("share-*/*/*.parquet"))) == len(run.processes)
