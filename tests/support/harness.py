"""Building real programs, and running the real command on them."""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/programs"
FIXTURES = ROOT / "tests/fixtures"
BUILT = ROOT / "target/test-programs"
# Headers from PyPI, which tests/run puts there.
VENDOR = Path(os.environ.get("WAKELINE_TEST_VENDOR", ROOT / "target/vendor"))
WAKELINE = Path(os.environ.get("WAKELINE", ROOT / "target/release/wakeline")).resolve()

KOKKOS_ROOT = os.environ.get("Kokkos_ROOT")  # noqa: SIM112 (CMake's spelling)

COMPILERS = {
    ".c": ["gcc", "-O1", "-g", "-Wall", "-Werror", "-pthread"],
    ".cpp": ["g++", "-O2", "-g", "-pthread"],
    ".cu": ["nvcc", "-O2", "-g", "-arch=native"],
}
CLANG = ("clang-19", "-O2", "-fopenmp", "-Wl,-rpath,/usr/lib/llvm-19/lib")
DEBIAN_KOKKOS = ("-std=c++14", "-I/usr/include/trilinos", "-ltrilinos_kokkoscore", "-ldl")


def folder_for(source, *settings):
    inputs = [source, *source.parent.glob("*.h"), ROOT / "include/wakeline.h"]
    key = hashlib.sha256(repr((*settings, [path.read_bytes() for path in inputs])).encode())
    return BUILT / key.hexdigest()[:16]


@functools.cache
def build(source, *flags, compiler=None):
    """Compiles a program, unless it was compiled from the same text before."""
    source = PROGRAMS / source
    program = folder_for(source, flags, compiler) / source.stem
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        draft = program.with_suffix(f".{os.getpid()}")
        command = [
            *(compiler or COMPILERS[source.suffix]),
            f"-I{ROOT}/include",
            source,
            "-o",
            draft,
            *flags,
        ]
        subprocess.run(command, check=True)
        # Another worker may be running its own copy by now, and a replaced file has no lines.
        with contextlib.suppress(FileExistsError):
            program.hardlink_to(draft)
        draft.unlink()
    return program


@functools.cache
def build_with_kokkos(source):
    """Against the Kokkos that `Kokkos_ROOT` names, or else Debian's."""
    if not KOKKOS_ROOT:
        return build(source, *DEBIAN_KOKKOS)
    source = PROGRAMS / source
    folder = folder_for(source, KOKKOS_ROOT)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # A second build links again, while another worker runs the program.
        if not (folder / source.stem).exists():
            configure = ["cmake", "-S", PROGRAMS, "-B", folder, f"-DSOURCE={source}"]
            subprocess.run(configure, check=True)
            subprocess.run(["cmake", "--build", folder], check=True)
    return folder / source.stem


def execute(*command, env=None, **options):
    options = {"capture_output": True, "text": True, "errors": "replace", "timeout": 120, **options}
    return subprocess.run(command, env={**os.environ, **(env or {})}, check=False, **options)


def wakeline(*arguments, **options):
    return execute(WAKELINE, *arguments, **options)


def start(*command, options=(), **popen_options):
    """Starts recording into `run`, and returns once the program has printed its first line."""
    process = subprocess.Popen(
        [WAKELINE, "run", "-o", "run", *options, "--", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        **popen_options,
    )
    process.first_line = process.stdout.readline().strip()
    return process


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


@dataclass
class Recording:
    """A recording, checked against the rules that every report obeys."""

    path: Path
    result: subprocess.CompletedProcess = None

    def __post_init__(self):
        answer = wakeline("report", self.path, "--json", errors="strict")
        assert answer.returncode == 0, answer.stderr
        self.report = json.loads(answer.stdout)
        self.processes = self.report["processes"]
        self.warnings = {it["code"]: it["message"] for it in self.report["warnings"]}
        # Whether stripped code takes enough of a run to get this depends on the machine's load.
        self.no_symbols = self.warnings.pop("no-symbols", None)
        for process in self.processes:
            assert_adds_up(process)

    @property
    def process(self):
        (process,) = self.processes
        return process

    def row(self, name, kind=None):
        rows = self.process["rows"]
        found = [row for row in rows if row["name"] == name and kind in (None, row["kind"])]
        assert len(found) == 1, f"{name!r} among {[row['name'] for row in rows]}"
        return found[0]

    def rows(self, kind):
        return [row for row in self.process["rows"] if row["kind"] == kind]

    def space(self, name):
        (space,) = [space for space in self.process["memory"] if space["space"] == name]
        return space

    def paths(self):
        """The tree, by each node's names from the top."""
        paths = []
        for node in self.process["tree"]:
            paths.append((*(() if node["parent"] is None else paths[node["parent"]]), node["name"]))
        return dict(zip(paths, self.process["tree"], strict=True))

    def text(self, *options):
        answer = wakeline("report", self.path, *options, errors="strict")
        assert answer.returncode == 0, answer.stderr
        # A command to paste stays on one line, however long its paths are.
        lines = re.sub(r": +(wakeline \w+|cuda-gdb) .*", "", answer.stdout).split("\n")
        assert all(len(line) <= 100 for line in lines), answer.stdout
        return answer.stdout


def assert_adds_up(process):
    rows, tree = process["rows"], process["tree"]
    assert sum(row["wall_ns"] for row in rows) == process["wall_ns"]
    assert all(
        row["wall_ns"] == row["host_ns"] + row["exposed_ns"] + row["stall_ns"] for row in rows
    )
    top = [node for node in tree if node["parent"] is None]
    assert sum(node["wall_total_ns"] for node in top) == process["wall_ns"]
    if len(process["gpus"]) == 1:
        assert (
            sum(row["exposed_ns"] + row["hidden_ns"] for row in rows)
            == process["gpus"][0]["busy_ns"]
        )


def record(*command, options=(), into="run", **run_options):
    result = wakeline("run", "-o", into, *options, "--", *command, **run_options)
    assert Path(into).exists(), result.stderr
    return Recording(Path(into).resolve(), result)


def outcome(result):
    return result.returncode, result.stdout, result.stderr


def same_as_without_us(*command, options=(), **run_options):
    run = record(*command, options=["--quiet", *options], **run_options)
    assert outcome(run.result) == outcome(execute(*command, **run_options))
    return run


def marked_lines(source):
    """The number of each line that a comment marks with an @ and a word."""
    lines = enumerate((PROGRAMS / source).read_text().splitlines(), 1)
    return {word: number for number, line in lines for word in re.findall(r"@([\w-]+)", line)}


def labels(holdings):
    return {held["label"]: held["bytes"] for held in holdings}


def words(text):
    """Undoes line wrapping."""
    return " ".join(text.split())
