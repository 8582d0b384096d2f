"""Which context each thread is inside."""

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import Context


class ContextError(RuntimeError):
    """A context cannot be made, cannot load something privately, or is needed and not entered."""


class _Current(threading.local):
    def __init__(self) -> None:
        self.context: Context | None = None
        # What to go back to on leaving each `with`: the context, and the CPUs if they changed.
        self.outer: list[tuple[Context | None, set[int] | None]] = []


current = _Current()
