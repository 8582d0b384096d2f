"""Programs that were not written for us: the same results, and the right function on top."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, execute, record, same_as_without_us, wakeline
from launchers import OPEN_MPI
from profiles import functions, top

MELT = Path("/usr/share/lammps/examples/melt/in.melt")
WATER = """\
#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spc.itp"
[ system ]
water
[ molecules ]
"""
SPARSE_LU = """\
import numpy, scipy.sparse, scipy.sparse.linalg
def factorise(matrix):
    return scipy.sparse.linalg.splu(matrix)
line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(450, 450))
plane = scipy.sparse.kronsum(line, line).tocsc()
print(sum(factorise(plane).solve(numpy.ones(450**2)).sum() for _ in range(2)))
"""


def assert_explained(process):
    profile = process["profile"]
    assert profile["unexplained_ns"] < 0.05 * process["wall_ns"]
    assert profile["cut_ns"] < 0.03 * process["wall_ns"]


def test_lammps_agrees_with_its_own_timers():
    Path("in.melt").write_text(re.sub(r"run\s+250", "run 1000", MELT.read_text()))
    command = OPEN_MPI.run(1, "lmp", "-in", "in.melt", "-log", "none")
    run = record(*command)

    def steps(output):
        return re.search(r"Step.*?(?=Loop time)", output, re.DOTALL)[0]

    assert steps(run.result.stdout) == steps(execute(*command).stdout)
    assert top(run.process) == "LAMMPS_NS::PairLJCut::compute"
    assert run.row("(unmarked)")["sampled"][0]["name"] == top(run.process)
    its_own = float(re.search(r"^Pair .*\| +(\S+)$", run.result.stdout, re.MULTILINE)[1])
    found = functions(run.process)
    ours = found[top(run.process)]["total_ns"] / found["LAMMPS_NS::Verlet::run"]["total_ns"]
    assert 100 * ours == pytest.approx(its_own, abs=13)
    assert "LAMMPS_NS::" in run.row("MPI_Allreduce")["sites"][0]["function"]
    assert_explained(run.process)


def test_lammps_writes_as_many_bytes_as_its_files_hold():
    output = "dump 1 all atom 10 melt.*.dump\nrestart 50 melt.restart\nrun 100"
    Path("in.melt").write_text(re.sub(r"run\s+250", output, MELT.read_text()))
    run = record(*OPEN_MPI.run(2, "lmp", "-in", "in.melt"))
    written = {it["path"]: it["written_bytes"] for it in run.report["job"]["files"]}
    for pattern in ["melt.*.dump", "melt.restart.*", "log.lammps"]:
        assert written[pattern] == sum(it.stat().st_size for it in Path().glob(pattern)) > 0


def test_gromacs_spends_its_time_in_the_nonbonded_kernel():
    Path("water.top").write_text(WATER)
    Path("run.mdp").write_text("nsteps = 1000\ndt = 0.0002\ncoulombtype = reaction-field\n")
    for step in [
        "solvate -cs spc216 -box 3 3 3 -o water.gro -p water.top",
        "grompp -f run.mdp -c water.gro -p water.top -o water.tpr -maxwarn 5",
    ]:
        subprocess.run(["gmx", *step.split()], check=True, capture_output=True)
    command = shlex.split("gmx mdrun -s water.tpr -ntmpi 1 -ntomp 2 -reprod -pin off -c")
    passive = {"OMP_WAIT_POLICY": "passive"}
    run = record(*command, "ours.gro", env=passive)
    assert execute(*command, "bare.gro", env=passive).returncode == run.result.returncode == 0
    assert Path("ours.gro").read_text() == Path("bare.gro").read_text()
    assert top(run.process, "all_threads").startswith("nbnxm_kernel_")
    in_regions = sum(it["wall_ns"] for it in run.process["rows"] if it["kind"] != "unmarked")
    assert in_regions > 0.9 * run.process["wall_ns"]
    assert_explained(run.process)


def test_scipy_has_the_scripts_line_above_superlu():
    Path("solve.py").write_text(SPARSE_LU)
    run = same_as_without_us(sys.executable, "solve.py", env={"OPENBLAS_NUM_THREADS": "1"})
    hottest, found = run.process["profile"]["lines"][0], functions(run.process)
    assert (hottest["name"], hottest["location"]) == ("factorise", "solve.py:3")
    in_python, native = (found[it]["total_ns"] for it in ["factorise", "dgstrf"])
    assert in_python >= 0.85 * native and native > 0.6 * hottest["ns"]
    assert_explained(run.process)


def test_numpy_has_the_scripts_function_above_the_assembly_code_of_openblas():
    env = {"OPENBLAS_NUM_THREADS": "1", "OPENBLAS_CORETYPE": "Haswell"}
    run = record(sys.executable, ROOT / "benches/programs/sparse_solver.py", "inf", "8", env=env)
    stacks = wakeline("export", run.path, "--format", "folded", "-o", "-").stdout.splitlines()
    in_kernel = {it: int(it.split()[-1]) for it in stacks if "dgemm_kernel" in it}
    called = sum(ns for stack, ns in in_kernel.items() if "decompose" in stack)
    assert called > 0.5 * sum(in_kernel.values())


def test_debians_stripped_xz_has_whole_stacks():
    run = record("sh", "-c", "exec xz -6 -T1 < /usr/bin/python3 > packed")
    assert top(run.process).startswith("liblzma.so")
    assert functions(run.process)["lzma_code"]["total_ns"] > 0.9 * run.process["wall_ns"]
    assert "-dbgsym" in run.no_symbols
    assert_explained(run.process)
