"""The manual's commands run and print what it shows, and its options and links exist."""

import os
import re
import shlex
import shutil
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from harness import ROOT, WAKELINE, build_with_kokkos, execute, wakeline
from launchers import OPEN_MPI

PAGES = sorted(
    str(path.relative_to(ROOT))
    for pattern in ["README.md", "docs/*.md", "examples/*/README.md"]
    for path in ROOT.glob(pattern)
)

NOT_RUN = {
    r"^(cargo (install|run)|pip install|maturin) ": "test_installers.py tries these ways",
    r"^(.* )?tests/(gpu/)?run\b": "that is this suite",
    r"\$scan|^scan=": "test_ptx.py does the same",
    r"\bsrun ": "CI has no Slurm",
    r"SLURMCluster": "CI has no Slurm",
    r"^fuzz/run ": "a fuzzer has no end",
}

RECORD = "wakeline run -q --force -o"
SOLVER = 'import numpy, wakeline; u = wakeline.watch(numpy.ones(3), "u"); 1 / 0'
# What a page takes the reader to have.
GIVEN = {
    "docs/arrays.md": f"{RECORD} RUN --snapshot-at stencil:2 -- ./heat",
    "docs/contexts.md": "python examples/python-kokkos/build.py .",
    "docs/diff.md": f"{RECORD} before -- ./heat; for it in after main branch; do\n"
    "cp -r before $it; done",
    "docs/diverge.md": f"for it in cpu gpu; do {RECORD} $it --fingerprint -- ./heat 50 5; done",
    "docs/export.md": f"{RECORD} RUN -- mpirun -n 8 sh -c './heat; sleep 1.5; ./heat'",
    "docs/openmp.md": f"{RECORD} RUN -- ./heat",
    "docs/stretches.md": f"{RECORD} RUN -- ./heat; cp -r RUN before; cp -r RUN after",
    "docs/python.md": f"echo '{SOLVER}' > solver.py",
    "examples/python-kokkos/README.md": "cp examples/python-kokkos/* .",
}
PYTHON_GIVEN = "import numpy, pandas, wakeline\ndef work(): pass\n"
# These end badly on purpose.
FAILING = "--dump -o run -- python solver.py"

# It may miss the cut of a summary.
SMALL_ROW = r" \d\.\d%$"
FIGURE = r"0x[0-9a-f]+|\d[\d,.]*(?:e-?\d+)?(?: (?:[nµm]?s|[KMG]iB|bytes|B)\b)?"


def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def blocks(page, *languages):
    return [it for it in tokens(page) if it.type == "fence" and it.info in languages]


def can_run(text):
    return not any(re.search(pattern, text) for pattern in NOT_RUN)


def shape(line):
    """Without what differs from run to run."""
    return " ".join(re.sub(FIGURE, "#", line).split())


def script(name, *command):
    Path(name).unlink(missing_ok=True)
    Path(name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    Path(name).chmod(0o755)


class Terminal:
    """A shell with Wakeline on its path, in a folder with the examples, and little else."""

    def __init__(self):
        home = Path.cwd()
        (home / "bin").mkdir()
        (home / "bin/wakeline").symlink_to(WAKELINE)
        shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("build"))
        for example in ["heat", "cooling", "spoiled"]:
            Path(example).symlink_to(build_with_kokkos(ROOT / f"examples/{example}.cpp"))
        Path("app").symlink_to("heat")
        for launcher in ["mpirun", "mpiexec"]:
            script(f"bin/{launcher}", *OPEN_MPI.launcher)
        self.folder = home
        self.variables = {
            "HOME": home,
            "PATH": f"{home}/bin:{Path(sys.executable).parent}:/usr/bin:/bin",
            "PYTHONPATH": ROOT / "python",
            "WAKELINE_SYSFS": os.environ["WAKELINE_SYSFS"],
            "MPI4PY_MPIABI": "openmpi",
        }

    def type(self, script):
        ending = Path("ending").resolve()
        script = f"exec 2>&1; trap 'pwd > {ending}' EXIT; set -e\n{script}"
        variables = [f"{name}={value}" for name, value in self.variables.items()]
        result = execute(
            "env", "-i", *variables, "bash", "-c", script, cwd=self.folder, timeout=600
        )
        self.folder = ending.read_text().strip()
        return result

    def succeed(self, script):
        result = self.type(script)
        assert result.returncode == 0, f"{script}\n{result.stdout}"


@pytest.mark.parametrize("page", [it for it in PAGES if blocks(it, "sh", "console", "python")])
def test_the_commands_of_a_page_run_and_print_what_it_shows(page):
    terminal = Terminal()
    if page == "docs/mpi.md":
        script("app", OPEN_MPI.ranks_program(), "plain", "0")
    terminal.succeed(GIVEN.get(page, ""))
    for block in blocks(page, "sh", "console"):
        if block.info == "sh":
            lines = filter(can_run, block.content.splitlines())
            terminal.succeed("\n".join(f"! {it}" if FAILING in it else it for it in lines))
            continue
        for exchange in re.split(r"^\$ ", block.content, flags=re.MULTILINE)[1:]:
            command, *shown = exchange.splitlines()
            result = terminal.type(command)
            assert result.returncode not in (2, 125, 126, 127), result.stdout
            printed = {shape(line) for line in result.stdout.splitlines()}
            absent = [it for it in shown if shape(it) not in {*printed, "...", ""}]
            assert all(re.search(SMALL_ROW, it) for it in absent), f"{absent}\n{result.stdout}"

    if code := "".join(filter(can_run, [it.content for it in blocks(page, "python")])):
        Path("page.py").write_text(PYTHON_GIVEN + code)
        terminal.succeed("wakeline run -q -- python page.py")


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*[a-z]", text))


def test_the_manual_has_every_option_and_no_other():
    verbs = re.findall(r"^  ([a-z][a-z-]+)  ", wakeline("--help").stdout, re.MULTILINE)
    helps = "".join(wakeline(verb, "--help").stdout for verb in verbs if verb != "help")
    offered = options_in(re.sub(r"\[alias(es)?:[^]]*]", "", helps)) - {"--help"}
    texts = [(ROOT / page).read_text() for page in PAGES]
    assert len(offered) > 40
    assert offered - options_in("".join(texts)) == set()
    tools = "cargo|cmake|cuda-gdb|maturin|pip|python|mpiexec|rustup|srun|git|tests/run"
    of_others = rf"({tools}) [^`\n]*|`--gpus G`"
    assert options_in(re.sub(of_others, "", "".join(texts))) - options_in(helps) == set()


def anchors(page):
    found = tokens(page)
    titles = [it.content for before, it in pairwise(found) if before.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    inline = [child for token in tokens(page) for child in token.children or []]
    targets = [it.attrGet("href") or it.attrGet("src") for it in inline]
    for target in filter(lambda it: it and "://" not in it, targets):
        file, _, anchor = target.partition("#")
        yield ((ROOT / page).parent / file).resolve() if file else ROOT / page, anchor


def test_links_lead_somewhere_and_the_readme_leads_to_every_page():
    for page in PAGES:
        for file, anchor in links(page):
            assert file.exists(), (page, file)
            assert not anchor or anchor in anchors(file), (page, file, anchor)
    assert set(ROOT.glob("docs/*.md")) - {file for file, _ in links("README.md")} == set()
