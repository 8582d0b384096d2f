"""A job that uses every source and check at once, and what its recording must hold."""

import json
from pathlib import Path

from cuda_programs import INCLUDE, double
from harness import DEBIAN_KOKKOS, WAKELINE, Recording, execute
from launchers import MPICH

CHECKS = ["--check-nan", "--check-bounds", "--fingerprint"]
ALL = [*CHECKS, "--heap", "--dump", "--gpu-core", "--capture", "store:2-21", "--max-size", "1M"]
# The GPU's block has no type.
EXPECTED_WARNINGS = {
    "arrays-not-checked",
    "checks-fence",
    "fold-wait",
    "log-over-size",
    "samples-missed",
}
STEPS = 5000


def program(*flags):
    return MPICH.build("../cuda/everything.cpp", INCLUDE, double(), *DEBIAN_KOKKOS, *flags)


def use_the_double(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(double().parent))


def replayed(run, rank, wakeline=WAKELINE):
    """Each launch's verdict, or the reason why it was not run."""
    result = execute(wakeline, "replay", run.path, "--json", "--rank", str(rank))
    assert result.stdout, result.stderr
    launches = json.loads(result.stdout)["launches"]
    assert result.returncode == (2 if all(it["refusal"] for it in launches) else 0), launches
    return [it["refusal"] or it["original"]["verdict"] for it in launches]


def assert_whole(run, result, has_files=True):
    assert (result.returncode, result.stdout) == (0, f"{2 * STEPS}\n"), result.stderr
    assert len(run.processes) == 2
    for process in run.processes:
        counts = {row["name"]: row["count"] for row in process["rows"]}
        assert {counts[it] for it in ["step", "advance", "store", "MPI_Allreduce"]} == {STEPS}
        written = {Path(it["path"]).name: it["written_bytes"] for it in process["files"]}
        assert not has_files or written[f"out.{process['rank']}"] == 8 * STEPS
        assert (process["nan_checked"], process["first_nonfinite"]) == (True, None)
        assert (process["bounds_checked"], process["first_overrun"]) == (True, None)
        assert process["folded_until_ns"]
        assert [it["call"] for it in process["captures"]] == list(range(2, 22))


def assert_records_everything(wakeline):
    job = MPICH.run(2, program(), str(STEPS))
    result = execute(wakeline, "run", "-o", "job", *ALL, "--", *job)
    run = Recording(Path("job"))
    assert_whole(run, result)
    assert all(it["heap"]["peak_bytes"] > 0 for it in run.processes)
    assert run.warnings.keys() <= EXPECTED_WARNINGS
    assert replayed(run, 0, wakeline) == replayed(run, 1, wakeline) == ["same-bits"] * 20
