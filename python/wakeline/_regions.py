"""`wakeline.region`."""

import functools
from collections.abc import Callable
from types import TracebackType
from typing import ParamSpec, TypeVar

from . import _agent, _crashes
from ._watching import followed, refresh

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR. Importing `inspect` takes longer than we do.
_SUSPENDS = 0x20 | 0x80 | 0x200


class Region:
    """A named stretch of a thread's time. One object serves any number of threads and calls."""

    __slots__ = ("_encoded", "name")

    def __init__(self, name: str) -> None:
        self.name, self._encoded = name, _agent.encode(name)

    if _agent.api is None:

        def __enter__(self) -> None:
            pass

        def __exit__(
            self,
            kind: type[BaseException] | None,
            error: BaseException | None,
            traceback: TracebackType | None,
        ) -> None:
            pass

    else:

        def __enter__(self) -> None:
            if followed:
                refresh()
            _push(self._encoded)

        def __exit__(
            self,
            kind: type[BaseException] | None,
            error: BaseException | None,
            traceback: TracebackType | None,
        ) -> None:
            _pop()
            if error is not None:
                _crashes.note_region(error, self._encoded)

    def __call__(self, function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        if getattr(getattr(function, "__code__", None), "co_flags", 0) & _SUSPENDS:
            raise TypeError(
                f"wakeline.region({self.name!r}) cannot decorate a generator or a coroutine, whose "
                "call returns before its work begins: use `with` around the work itself"
            )
        if _agent.api is None:
            return function

        @functools.wraps(function)
        def in_region(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
            with self:
                return function(*arguments, **keywords)

        return in_region


if _agent.api is not None:
    _push, _pop = _agent.api.push, _agent.api.pop


@functools.lru_cache(maxsize=4096)
def region(name: str) -> Region:
    """A context manager and a decorator, which does nothing unless the program is recorded."""
    if callable(name):
        raise TypeError('a region needs a name: write @wakeline.region("name")')
    return Region(name)
