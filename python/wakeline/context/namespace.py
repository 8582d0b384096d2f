"""The binding to `crates/isolate`, which copies, rewrites and loads libraries."""

import ctypes
import functools
import os
import platform
import threading
from collections.abc import Iterable, Mapping

from .asking import ask
from .current import ContextError

# Python has no os.memfd_create when it was built for a glibc before 2.27.
_MEMFD_CREATE = {"x86_64": 319, "aarch64": 279}
# Threads that start at once must get one library, and finding the command is not thread-safe.
_FIRST_LOAD = threading.Lock()


@functools.cache
def _library() -> ctypes.PyDLL:
    """Loaded from memory, which needs no folder that is both writable and executable."""
    contents = ask("isolate-library")
    call, close_on_exec = ctypes.c_long(_MEMFD_CREATE[platform.machine()]), ctypes.c_long(1)
    number = ctypes.CDLL(None, use_errno=True).syscall(call, b"wakeline-isolate", close_on_exec)
    if number < 0:
        raise ContextError(f"contexts need memfd_create: {os.strerror(ctypes.get_errno())}")
    with open(number, "wb", closefd=False) as file:
        file.write(contents)
    # The loader goes by the name, and others may have used the plain one for a file since closed.
    # Calls keep the GIL, as Python does when it loads a module: constructors may need it.
    library = ctypes.PyDLL(f"/proc/self/./fd/{number}")
    library.wakeline_isolate_new.restype = ctypes.c_void_p
    library.wakeline_isolate_load.restype = ctypes.c_bool
    library.wakeline_isolate_address.restype = ctypes.c_size_t
    return library


def _strings(texts: Iterable[str]) -> "ctypes.Array[ctypes.c_char_p]":
    encoded = [os.fsencode(text) for text in texts]
    return (ctypes.c_char_p * (len(encoded) + 1))(*encoded)


class Namespace:
    """The private libraries of one context."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            if not isinstance(name, str) or not isinstance(value, str):
                raise TypeError(f"env takes strings, not {name!r}: {value!r}")
            if not name or "=" in name or "\0" in name + value:
                raise ValueError(f"no environment can hold {name!r}: {value!r}")
        entries = _strings(f"{name}={value}" for name, value in variables.items())
        with _FIRST_LOAD:
            self._library = _library()
        self._pointer = ctypes.c_void_p(self._library.wakeline_isolate_new(entries))

    def load(self, path: str | os.PathLike[str], shared: Iterable[str]) -> str:
        # Path("./a.so") drops its dot, and a name without a slash would be searched for.
        name = path if isinstance(path, str) else os.path.abspath(path)
        if b"\0" in os.fsencode(name):
            raise ValueError(f"no file can be called {name!r}")
        answer = ctypes.c_char_p()
        worked = self._library.wakeline_isolate_load(
            self._pointer, os.fsencode(name), _strings(list(shared)), ctypes.byref(answer)
        )
        text = os.fsdecode(answer.value or b"")
        self._library.wakeline_isolate_free(answer)
        if not worked:
            raise ContextError(f"cannot load {name} into a context: {text}")
        return text

    def address(self, index: int) -> int:
        """An address inside the library that was loaded as this one, or 0 past the last."""
        return int(self._library.wakeline_isolate_address(self._pointer, ctypes.c_size_t(index)))
