"""Telling the recorder of an uncaught exception, and of how to get the stack at a signal.

Nothing is imported once the exception is there: an import can make CPython forget that it must die
of SIGINT after a KeyboardInterrupt.
"""

import atexit
import ctypes
import json
import os
import sys
from collections.abc import Iterator
from types import FrameType, TracebackType

from . import _agent
from ._watching import refresh

_REGIONS = "_wakeline_regions"
_MOST_FRAMES = 2000
_LONGEST_MESSAGE = 10_000


def note_region(error: BaseException, name: bytes) -> None:
    """The regions are closed by the time that the exception turns out to be uncaught."""
    vars(error).setdefault(_REGIONS, []).append(name)


def attach(hooks: _agent.Hooks) -> None:
    previous, has_told = sys.excepthook, False

    def tell(error: BaseException) -> None:
        nonlocal has_told
        if not has_told and _ends_the_program(error):
            has_told = True
            refresh()
            hooks.uncaught(_account(error))

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        try:
            tell(error)
        finally:
            previous(kind, error, trace)

    def at_exit() -> None:
        # The program may have replaced our hook. The traceback still keeps its arrays alive.
        error = getattr(sys, "last_value", None)
        if isinstance(error, BaseException):
            tell(error)

    sys.excepthook = hook
    atexit.register(at_exit)
    if not hasattr(ctypes.pythonapi, "_Py_DumpTraceback"):
        _lend_stack_writer(hooks)


def _ends_the_program(error: BaseException) -> bool:
    """Prompts, test runners and event loops also report exceptions, and then go on."""
    trace, oldest = error.__traceback__, sys._getframe()
    if trace is None or sys.flags.inspect or hasattr(sys, "ps1"):
        return False
    while oldest.f_back is not None:
        oldest = oldest.f_back
    return trace.tb_frame.f_back is None and trace.tb_frame is not oldest


def _frames(trace: TracebackType | None) -> Iterator[tuple[FrameType, int | None]]:
    while trace is not None:
        yield trace.tb_frame, trace.tb_lineno
        trace = trace.tb_next


def _account(error: BaseException) -> bytes:
    def text(encoded: bytes) -> str:
        return encoded.decode(errors="backslashreplace")

    try:
        message = str(error)[:_LONGEST_MESSAGE]
    except Exception:
        message = ""
    stack = [
        {
            "function": text(_agent.encode(frame.f_code.co_name)),
            "file": text(_agent.encode(frame.f_code.co_filename)),
            "line": line if line and line > 0 else None,
        }
        for frame, line in _frames(error.__traceback__)
        if frame.f_globals.get("__package__") != __package__
    ]
    account = {
        "exception": text(_agent.encode(type(error).__name__ + (message and f": {message}"))),
        "regions": [text(name) for name in reversed(vars(error).get(_REGIONS, []))],
        "stack": stack[::-1][:_MOST_FRAMES],
    }
    return json.dumps(account).encode()


def _lend_stack_writer(hooks: _agent.Hooks) -> None:
    """Has `faulthandler` make a handler for a spare signal, and hands it over uninstalled."""
    import faulthandler
    import signal

    spare = signal.SIGRTMAX - 3
    if signal.getsignal(spare) != signal.SIG_DFL:
        return
    descriptor = os.open(os.devnull, os.O_WRONLY)
    faulthandler.register(spare, descriptor)
    install = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
    hooks.lend_stack_writer(install(("signal", ctypes.pythonapi))(spare, None), spare, descriptor)
    atexit.register(hooks.lend_stack_writer, None, 0, 0)
