"""The wheel and the sdist, as pip installs them."""

import json
import sys
import tarfile
import zipfile
from pathlib import Path

from harness import ROOT, WAKELINE, execute

MATURIN = Path(sys.executable).parent / "maturin"

# Cargo, but for the compiling: it answers with the command that the tests have already.
CARGO = """#!{python}
import json, os, subprocess, sys
if sys.argv[1] != "rustc":
    os.execvp("cargo", ["cargo", *sys.argv[1:]])
metadata = ["cargo", "metadata", "--no-deps", "--format-version=1"]
packages = json.loads(subprocess.check_output(metadata))
(package,) = [it for it in packages["packages"] if it["name"] == "wakeline"]
print(json.dumps({{
    "reason": "compiler-artifact", "package_id": package["id"], "features": [], "fresh": True,
    "manifest_path": package["manifest_path"], "executable": {built!r}, "filenames": [{built!r}],
    "target": next(it for it in package["targets"] if it["kind"] == ["bin"]),
    "profile": dict(opt_level="3", debug_assertions=False, overflow_checks=False, test=False),
}}))
"""

SCRIPT = """
import sys, wakeline
assert not {"numpy", "pyarrow", "pandas"} & set(sys.modules)
with wakeline.region("solve"):
    print(wakeline.__file__)
"""


def succeed(*command, **options):
    result = execute(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_a_wheel_gives_the_command_and_a_typed_package(tmp_path, monkeypatch):
    # Maturin moves the file that it packs.
    built, cargo = tmp_path / "wakeline", tmp_path / "cargo"
    succeed("strip", "-o", built, WAKELINE)
    cargo.write_text(CARGO.format(python=sys.executable, built=str(built)))
    cargo.chmod(0o755)
    options = ["-o", tmp_path, "--target-dir", tmp_path / "target", "--compression-level=1"]
    succeed(MATURIN, "build", *options, cwd=ROOT, env={"CARGO": str(cargo)})
    (wheel,) = tmp_path.glob("wakeline-*-py3-none-*.whl")
    assert "wakeline/py.typed" in zipfile.ZipFile(wheel).namelist()

    for variable in ["WAKELINE", "PYTHONPATH"]:
        monkeypatch.delenv(variable, raising=False)
    python = tmp_path / "venv/bin/python"
    succeed(sys.executable, "-m", "venv", "--without-pip", "venv")
    succeed(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", wheel)
    printed = succeed("venv/bin/wakeline", "run", "-o", "run", "--", python, "-c", SCRIPT)
    assert printed.startswith(str(tmp_path / "venv"))
    assert "solve" in succeed(python, "-m", "wakeline", "report", "run")
    read = "import wakeline; run = wakeline.open('run'); print(run.text()); run.rows()"
    result = execute(python, "-c", read)
    assert "solve" in result.stdout
    assert "this needs pyarrow: pip install pyarrow" in result.stderr


def test_the_sdist_holds_every_crate_and_agrees_with_the_lock_file(tmp_path):
    succeed(MATURIN, "sdist", "-o", tmp_path, cwd=ROOT)
    (archive,) = tmp_path.glob("wakeline-*.tar.gz")
    with tarfile.open(archive) as tar:
        tar.extractall()
    top = tmp_path / archive.name.removesuffix(".tar.gz")
    for path in [*ROOT.glob("crates/*/src/**/*.*"), *ROOT.glob("python/**/*.py")]:
        assert (top / path.relative_to(ROOT)).exists()
    metadata = succeed("cargo", "metadata", "--locked", "--format-version=1", cwd=top)
    assert "wakeline-agent" in [it["name"] for it in json.loads(metadata)["packages"]]
