"""Each way to install, from outside the checkout, gives a command that records real Kokkos,
and a job that uses everything at once.

The builds are real, but unoptimised, and they share their dependencies.
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from everything import assert_records_everything, use_the_double
from harness import ROOT, Recording, build_with_kokkos, execute

TOOLS = Path(sys.executable).parent
TARGET = ROOT / "target/installers"
QUICKLY = {
    f"CARGO_PROFILE_{profile}_{setting}": value
    for profile in ["RELEASE", "AGENT"]
    for setting, value in [("OPT_LEVEL", "0"), ("LTO", "off"), ("CODEGEN_UNITS", "16")]
}

SCRIPT = """
import sys, wakeline
assert not {"numpy", "pyarrow", "pandas"} & set(sys.modules)
with wakeline.region("solve"):
    print(wakeline.__file__)
"""


def succeed(*command, **options):
    result = execute("nice", *command, timeout=1800, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def source(monkeypatch):
    """A repository of the checkout's files as they are now."""
    folder = Path("source").resolve()
    listed = succeed(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
    )
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in [["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "test"]]:
        succeed("git", *step, cwd=folder)

    use_the_double(monkeypatch)
    for variable in ["WAKELINE", "PYTHONPATH"]:
        monkeypatch.delenv(variable, raising=False)
    path = f"{TOOLS}:{os.environ['PATH']}"
    for variable, value in {**QUICKLY, "CARGO_TARGET_DIR": str(TARGET), "PATH": path}.items():
        monkeypatch.setenv(variable, value)
    TARGET.mkdir(parents=True, exist_ok=True)
    with open(TARGET / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Cargo goes by dates, and would take another test's build for this source's.
        for ours in sorted(TARGET.rglob("*wakeline*"), reverse=True):
            shutil.rmtree(ours) if ours.is_dir() else ours.unlink()
        yield folder


def assert_records_kokkos(command):
    program = build_with_kokkos(ROOT / "examples/heat.cpp")
    succeed(command, "run", "-o", "heat", "--", program, "50", "7")
    assert Recording(Path("heat")).row("stencil")["count"] == 7
    assert "stencil" in succeed(command, "report", "heat")


def assert_pip_installs(requirement):
    """The command, and a typed package that needs nothing else."""
    venv = Path("my venv").resolve()
    python, command = venv / "bin/python", venv / "bin/wakeline"
    succeed(sys.executable, "-m", "venv", "--without-pip", venv)
    succeed(
        TOOLS / "pip", "--python", python, "install", requirement, env={"PIP_NO_CACHE_DIR": "1"}
    )
    shutil.rmtree("source")
    assert_records_kokkos(command)
    assert_records_everything(command)

    module = Path(succeed(command, "run", "-o", "run", "--", python, "-c", SCRIPT).strip())
    assert module.is_relative_to(venv) and module.with_name("py.typed").exists()
    assert "solve" in succeed(python, "-m", "wakeline", "report", "run")
    read = "import wakeline; run = wakeline.open('run'); print(run.text()); run.rows()"
    result = execute(python, "-c", read)
    assert "solve" in result.stdout
    assert "this needs pyarrow: pip install pyarrow" in result.stderr


def manylinux_wheel(source, machine):
    options = ["--release", "--zig", "--compatibility", "manylinux2014", "--compression-level=1"]
    target = f"--target={machine}-unknown-linux-gnu"
    succeed("maturin", "build", *options, target, "-o", Path.cwd(), cwd=source)
    (wheel,) = Path.cwd().glob(f"wakeline-*-py3-none-*manylinux2014_{machine}*.whl")
    return wheel


def elf_files(wheel):
    """The command, and the files inside it, which no audit of a wheel sees."""
    with zipfile.ZipFile(wheel) as archive:
        (name,) = [it for it in archive.namelist() if it.endswith("scripts/wakeline")]
        command = archive.read(name)
    # Three are compressed. zstd writes out each frame in a row before it complains of what follows,
    # so a file can be found twice.
    for found in re.finditer(rb"\x28\xb5\x2f\xfd", command):
        rest = command[found.start() :]
        command += subprocess.run(
            ["zstd", "-dc", "--no-pass-through"], input=rest, capture_output=True, check=False
        ).stdout
    # The start of the header of a 64-bit shared object.
    for found in re.finditer(rb"\x7fELF\x02\x01\x01.\0{8}\x03\0", command):
        Path("part").write_bytes(command[found.start() :])
        yield subprocess.check_output(["readelf", "-h", "-V", "part"], text=True)


def assert_fits_manylinux2014(wheel, machine):
    files = set(elf_files(wheel))
    assert len(files) == 5, "the command, the demo, the agent, the libraries for contexts and ROCm"
    assert all(machine in text for text in files)
    assert max(int(it) for text in files for it in re.findall(r"GLIBC_2\.(\d+)", text)) <= 17


def test_cargo_install_from_a_git_url(source):
    home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    clones = set(home.glob("git/*/source-*"))
    succeed("cargo", "install", "--locked", "--git", source.as_uri(), "wakeline", "--root", "a b")
    for folder in {source, *home.glob("git/*/source-*")} - clones:
        shutil.rmtree(folder)
    assert_records_kokkos("a b/bin/wakeline")
    assert_records_everything("a b/bin/wakeline")


def test_pip_install_from_a_git_url(source):
    assert_pip_installs(f"git+{source.as_uri()}")


def test_pip_install_of_the_sdist(source):
    succeed("maturin", "sdist", "-o", Path.cwd(), cwd=source)
    (archive,) = Path.cwd().glob("wakeline-*.tar.gz")
    assert_pip_installs(archive)


def test_pip_install_of_a_manylinux2014_wheel(source):
    wheel = manylinux_wheel(source, "x86_64")
    assert_fits_manylinux2014(wheel, "X86-64")
    assert_pip_installs(wheel)


def test_a_wheel_builds_for_aarch64(source):
    assert_fits_manylinux2014(manylinux_wheel(source, "aarch64"), "AArch64")
