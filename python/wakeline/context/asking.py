"""Asks the `wakeline` command for something, without that showing in a recording."""

import os
import subprocess

from .._command import executable
from .current import ContextError

_ATTACHING = ("LD_PRELOAD", "CUDA_INJECTION64_PATH", "ROCP_TOOL_LIBRARIES", "WAKELINE_OUTPUT")


def ask(*arguments: str) -> bytes:
    command = [executable(), *arguments]
    env = {name: value for name, value in os.environ.items() if name not in _ATTACHING}
    answer = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if answer.returncode != 0 or not answer.stdout:
        raise ContextError(
            f"`{' '.join(command)}` failed, so check that the command is of this package's "
            f"version: {answer.stderr.decode(errors='replace').strip()}"
        )
    return answer.stdout
