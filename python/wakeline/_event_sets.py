"""`wakeline.EventSet`: counters that the program starts, reads and stops itself."""

import ctypes
from typing import Self

from . import _agent
from ._errors import CounterError

_NOT_RECORDED = 401


class EventSet:
    """Counts within a `with`: the entering thread for the processor, all kernels for a GPU.

    It takes the names that `wakeline counters` lists. `values` has the counts afterwards.
    """

    def __init__(self, *counters: str) -> None:
        self._names = {counter: _agent.encode(counter) for counter in counters}
        self._handle: int | None = None
        self.values: dict[str, int] = {}

    def __enter__(self) -> Self:
        if self._handle is not None:
            raise RuntimeError("this event set is counting already: make a second one to nest them")
        handle = ctypes.c_int()
        _ask("events_create", handle)
        try:
            for name in self._names.values():
                _ask("events_add", handle, name)
            _ask("events_start", handle)
        except BaseException:
            _ask("events_destroy", handle)
            raise
        self._handle, self.values = handle.value, {}
        return self

    def __exit__(self, *_: object) -> None:
        handle = self._running()
        try:
            self.values = self._counts("events_stop")
        finally:
            self._handle = None
            if _agent.api:
                _agent.api.events_destroy(handle)

    def read(self) -> dict[str, int]:
        """The counts so far."""
        return self._counts("events_read")

    def reset(self) -> None:
        """Counts on from zero."""
        _ask("events_reset", self._running())

    def _counts(self, function: str) -> dict[str, int]:
        values = (ctypes.c_int64 * len(self._names))()
        _ask(function, self._running(), values)
        return dict(zip(self._names, values, strict=True))

    def _running(self) -> int:
        if self._handle is None:
            raise RuntimeError("this event set is not counting: use `with`, and .values after it")
        return self._handle


def _ask(function: str, *arguments: object) -> None:
    if _agent.api is None:
        message = "the program is not being recorded; start it with `wakeline run`"
        raise CounterError(message, _NOT_RECORDED)
    if status := getattr(_agent.api, function)(*arguments):
        code = ctypes.c_int()
        raise CounterError(_agent.api.last_error(code).decode(errors="replace"), status, code.value)
