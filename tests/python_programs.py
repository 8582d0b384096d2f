"""Recording Python programs that use the package in this repository."""

import sys
import textwrap
from pathlib import Path

from harness import ROOT, record

PRELUDE = "import ctypes, gc, os, sys, weakref, numpy as np, wakeline\n"
PATH = {"PYTHONPATH": str(ROOT / "python")}


def script(text):
    """Its first line is line 2 of the file."""
    Path("script.py").write_text(PRELUDE + textwrap.dedent(text).lstrip("\n"))
    return sys.executable, "script.py"


def record_script(text, *options):
    return record(*script(text), options=options, env=PATH)
