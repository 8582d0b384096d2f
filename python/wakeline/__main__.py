"""`python -m wakeline`, for where the command is not on PATH."""

import os
import signal
import sys

from ._command import executable

if __name__ == "__main__":
    # Python ignores these, and the recorded program must not inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        command = executable()
    except FileNotFoundError as why:
        print(f"wakeline: {why}", file=sys.stderr)
        sys.exit(2)
    os.execv(command, [command, *sys.argv[1:]])
