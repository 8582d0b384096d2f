"""Tells the agent about contexts, if the process is being recorded."""

import ctypes
import itertools
from collections.abc import Callable

NONE = 0xFFFF_FFFF

# These calls are short, so they keep the GIL.
_agent = ctypes.PyDLL(None)
_is_recorded = hasattr(_agent, "wakeline_context_new")
_numbers = itertools.count()

enter: Callable[[int], object] | None = _agent.wakeline_context_enter if _is_recorded else None


def new(device: int | None) -> int:
    if not _is_recorded:
        return next(_numbers)
    return int(_agent.wakeline_context_new(-1 if device is None else device)) & NONE


def owns(context: int, address: int) -> None:
    if _is_recorded:
        _agent.wakeline_context_owns(context, ctypes.c_size_t(address))
