"""Finds the `wakeline` command that goes with this package."""

import os
import shutil
import sysconfig


def executable() -> str:
    """$WAKELINE, else the command installed beside this Python, else the one on PATH."""
    if chosen := os.environ.get("WAKELINE"):
        if found := shutil.which(chosen):
            return found
        raise FileNotFoundError(f"WAKELINE={chosen} names no program: correct it, or unset it")
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    beside = os.pathsep.join(sysconfig.get_path("scripts", scheme) for scheme in schemes)
    if found := shutil.which("wakeline", path=beside) or shutil.which("wakeline"):
        return found
    raise FileNotFoundError(
        "cannot find the wakeline command: install it with pip, or set WAKELINE to its path"
    )
