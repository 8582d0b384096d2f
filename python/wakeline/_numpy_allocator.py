"""Letting the recorder see when a NumPy array's memory is freed or moved.

NumPy will not resize an array that has a weak reference, so we cannot use one. But each array that
owns its memory names its allocator (NEP 49), and we put the recorder's in front of that.
"""

import ctypes
import sys
from ctypes import c_char_p, c_int, c_void_p
from typing import Any

from . import _agent

_NAME = b"mem_handler"


class Fields(ctypes.Structure):
    """`PyArrayObject_fields` after the object's head, from NumPy 1.22 to 2."""

    _fields_ = [
        ("data", c_void_p),
        ("nd", c_int),
        ("dimensions", c_void_p),
        ("strides", c_void_p),
        ("base", c_void_p),
        ("descr", c_void_p),
        ("flags", c_int),
        ("weakreflist", c_void_p),
        ("buffer_info", c_void_p),
        ("mem_handler", c_void_p),
    ]


class _Handler(ctypes.Structure):
    """`PyDataMem_Handler`."""

    _fields_ = [("name", ctypes.c_char * 127), ("version", ctypes.c_uint8), ("calls", c_void_p * 5)]


def _python(name: str, *types: Any) -> Any:
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


_is_capsule = _python("PyCapsule_IsValid", c_int, c_void_p, c_char_p)
_contents = _python("PyCapsule_GetPointer", c_void_p, c_void_p, c_char_p)
_new_capsule = _python("PyCapsule_New", c_void_p, c_void_p, c_void_p, c_void_p)
_name_of = _python("PyCapsule_GetName", c_void_p, c_void_p)
_allocate = _python("PyMem_RawMalloc", c_void_p, ctypes.c_size_t)
_hold, _release = (_python(name, None, c_void_p) for name in ("Py_IncRef", "Py_DecRef"))

# Our capsule for each of NumPy's. Neither is ever freed, since arrays outlive this module.
_wrappers: dict[int, int] = {}


def intercept(hooks: _agent.Hooks, array: Any) -> Fields | None:
    """`None` where the array has no allocator that we know."""
    version = tuple(int(part) for part in sys.modules["numpy"].__version__.split(".")[:2])
    if not array.flags.owndata or not (1, 22) <= version < (3, 0):
        return None
    fields = Fields.from_address(id(array) + object.__basicsize__)
    capsule = fields.mem_handler
    if fields.data != array.__array_interface__["data"][0] or not _is_capsule(capsule, _NAME):
        return None
    if capsule not in _wrappers:
        inner = _Handler.from_address(_contents(capsule, _NAME))
        if inner.version != 1:
            return None
        outer = _Handler.from_address(_allocate(ctypes.sizeof(_Handler)))
        outer.name, outer.version = inner.name, inner.version
        hooks.wrap_allocator(inner.calls, outer.calls)
        _hold(capsule)
        ours = _new_capsule(ctypes.addressof(outer), _name_of(capsule), None)
        _wrappers.update({capsule: ours, ours: ours})
    _hold(_wrappers[capsule])
    fields.mem_handler = _wrappers[capsule]
    _release(capsule)
    return fields
