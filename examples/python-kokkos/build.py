"""Builds the module: with CMake if Kokkos_ROOT is set, or else against Debian's Kokkos."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent


def build(folder: Path = HERE) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        module = f"{scratch}/summation.so"
        if "Kokkos_ROOT" in os.environ:
            python = f"-DPython_EXECUTABLE={sys.executable}"
            subprocess.run(["cmake", "-S", HERE, "-B", scratch, python], check=True)
            subprocess.run(["cmake", "--build", scratch], check=True)
        else:
            compiler = ["g++", "-std=c++14", "-O2", "-shared", "-fPIC", "-I/usr/include/trilinos"]
            files = [f"-I{sysconfig.get_path('include')}", f"{HERE}/summation.cpp", "-o", module]
            subprocess.run([*compiler, *files, "-ltrilinos_kokkoscore"], check=True)
        shutil.move(module, folder / "summation.so")


if __name__ == "__main__":
    build(*map(Path, sys.argv[1:2]))
