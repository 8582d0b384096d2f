"""The recorder's functions, if this process has a recorder in it.

They are called with the GIL held. That is faster, and keeps other threads off the arrays during a
snapshot.
"""

import ctypes
from ctypes import POINTER, PYFUNCTYPE, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64
from typing import TypeVar

_Table = TypeVar("_Table", bound=ctypes.Structure)

# Checking arguments would double the cost of a region.
_Unchecked = PYFUNCTYPE(None)
# Reading a GPU's counters waits for its kernels.
_Waiting = ctypes.CFUNCTYPE


class Api(ctypes.Structure):
    """`struct wakeline_table` in wakeline.h."""

    _fields_ = [
        ("size", c_size_t),
        ("push", _Unchecked),
        ("pop", _Unchecked),
        ("unused", ctypes.c_void_p * 7),
        ("events_create", _Waiting(c_int, POINTER(c_int))),
        ("events_add", _Waiting(c_int, c_int, c_char_p)),
        ("events_start", _Waiting(c_int, c_int)),
        ("events_read", _Waiting(c_int, c_int, POINTER(c_int64))),
        ("events_reset", _Waiting(c_int, c_int)),
        ("events_stop", _Waiting(c_int, c_int, POINTER(c_int64))),
        ("events_destroy", _Waiting(c_int, c_int)),
        ("last_error", PYFUNCTYPE(c_char_p, POINTER(c_int))),
    ]


class Described(ctypes.Structure):
    """This and `Hooks` are as in crates/agent/src/sources/api/python.rs."""

    _fields_ = [
        ("space", c_char_p),
        ("label", c_char_p),
        ("start", c_uint64),
        ("element", c_int),
        ("rank", c_uint32),
        ("shape", POINTER(c_uint64)),
        ("strides", POINTER(c_int64)),
        ("block", c_uint64),
        ("header", c_uint64),
        ("guards", POINTER(c_uint64)),
        ("guard_count", c_size_t),
    ]


class Hooks(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("wants_arrays", PYFUNCTYPE(c_int)),
        ("watch", PYFUNCTYPE(None, POINTER(Described))),
        ("unwatch", PYFUNCTYPE(None, c_char_p)),
        ("uncaught", PYFUNCTYPE(None, c_char_p)),
        ("wrap_allocator", PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)),
        ("lend_stack_writer", PYFUNCTYPE(None, ctypes.c_void_p, c_int, c_int)),
    ]


def _find(table: type[_Table], symbol: str) -> _Table | None:
    """A recorder that is older than this package has a table too short, or none."""
    try:
        size = c_size_t.in_dll(ctypes.pythonapi, symbol)
    except ValueError:
        return None
    return (
        table.from_address(ctypes.addressof(size)) if size.value >= ctypes.sizeof(table) else None
    )


api = _find(Api, "wakeline_api")
hooks = _find(Hooks, "wakeline_python")


def recording() -> bool:
    """Whether this process is being recorded."""
    return api is not None


def encode(name: str) -> bytes:
    """As a C string, which holds no zero byte. Bytes that `os.fsdecode` kept come back."""
    if not isinstance(name, str):
        raise TypeError(f"a name must be a str, not {type(name).__name__}")
    name = name.replace("\0", "\\x00")
    try:
        return name.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return name.encode(errors="backslashreplace")
