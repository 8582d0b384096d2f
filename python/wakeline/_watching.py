"""`wakeline.watch`. The recorder gets plain addresses, so it must learn when each stops being true.

A watch lasts as long as the memory does, and holds no strong reference.
"""

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any, TypeVar

from . import _agent, _layouts
from ._layouts import Layout, is_a

_Array = TypeVar("_Array")

# An address, and the word that it must hold.
_Guard = tuple[int, int]

# The references whose callbacks end each watch. Dropping one cancels its callback.
_references: dict[bytes, list[weakref.ref[Any]]] = {}
# The tensors to look at again before a snapshot, each with its layout and storage as last seen.
followed: dict[bytes, tuple[weakref.ref[Any], tuple[Layout, int, int]]] = {}


def watch(array: _Array, label: str) -> _Array:
    """Has dumps and snapshots include this NumPy, CuPy or PyTorch array, and returns it.

    It takes the place of any array that was watched under the same label.
    """
    name = _agent.encode(label)
    try:
        layout = _layouts.of(array)
    except TypeError as why:
        raise TypeError(f"wakeline.watch cannot watch {label!r}: {why}") from None
    if hooks := _agent.hooks:
        followed.pop(name, None)
        _references.pop(name, None)
        (_watch_tensor if is_a(array, "torch", "Tensor") else _watch_array)(
            hooks, name, array, layout
        )
    return array


def unwatch(label: str) -> None:
    """Ends a watch early. A label that is not watched is no error."""
    name = _agent.encode(label)
    if hooks := _agent.hooks:
        _end(hooks, name)


def refresh() -> None:
    """PyTorch tells nobody of `resize_`, `set_` or an assignment to `.data`."""
    for name, (reference, seen) in list(followed.items()):
        if (tensor := reference()) is not None and (hooks := _agent.hooks):
            try:
                if (now := _state(tensor, _layouts.of(tensor))) != seen:
                    _watch_tensor(hooks, name, tensor, now[0])
            except TypeError:
                _end(hooks, name)


def _end(hooks: _agent.Hooks, name: bytes) -> None:
    hooks.unwatch(name)
    followed.pop(name, None)
    _references.pop(name, None)


def _watch_array(hooks: _agent.Hooks, name: bytes, array: Any, layout: Layout) -> None:
    from . import _numpy_allocator

    library = "numpy" if layout.space == b"Host" else "cupy"
    owner = base = array
    while (base := getattr(base, "base", None)) is not None:
        owner = base if is_a(base, library, "ndarray") else owner
    fields = _numpy_allocator.intercept(hooks, owner) if library == "numpy" else None
    if fields is None:
        _references[name] = [weakref.ref(owner, lambda _: _end(hooks, name))]
        _tell(hooks, name, layout)
    elif owner is array:
        header = ctypes.addressof(fields)
        same_type = (header + _numpy_allocator.Fields.descr.offset, fields.descr)
        _tell(hooks, name, layout, [same_type], fields.data, header)
    else:
        _tell(hooks, name, layout, [], fields.data)


def _watch_tensor(hooks: _agent.Hooks, name: bytes, tensor: Any, layout: Layout) -> None:
    storage = tensor.untyped_storage()
    # The recorder itself must notice a change that comes just before a crash or a native kernel.
    same_storage = _guard(tensor._cdata, storage._cdata)
    same_memory = _guard(storage._cdata, storage.data_ptr()) + _guard(
        storage._cdata, storage.nbytes()
    )
    if layout.start and (not same_storage or len(same_memory) < 2):
        import warnings

        warnings.warn(
            f"wakeline.watch cannot follow this PyTorch's tensors, so {name!r} is left out",
            stacklevel=3,
        )
        return _end(hooks, name)
    if storage.nbytes() < _reach(tensor):
        # FSDP and others shrink a storage under its tensor, and grow it again later.
        same_memory.append((0, 0))

    def after_tensor(_: object) -> None:
        followed.pop(name, None)
        if of_storage() is not None:
            _tell(hooks, name, layout, same_memory)
        else:
            _end(hooks, name)

    def after_storage(_: object) -> None:
        # A tensor that has moved on fails its guard, until `refresh` finds it again.
        if name not in followed:
            _end(hooks, name)

    of_tensor, of_storage = weakref.ref(tensor, after_tensor), weakref.ref(storage, after_storage)
    _references[name] = [of_tensor, of_storage]
    if hooks.wants_arrays():
        followed[name] = (of_tensor, _state(tensor, layout))
    _tell(hooks, name, layout, same_storage + same_memory)


def _state(tensor: Any, layout: Layout) -> tuple[Layout, int, int]:
    storage = tensor.untyped_storage()
    return layout, storage._cdata, storage.nbytes()


def _reach(tensor: Any) -> int:
    """How many bytes of its storage the tensor needs."""
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    last = tensor.storage_offset() + sum((extent - 1) * stride for extent, stride in axes)
    return int((last + 1) * tensor.element_size()) if tensor.numel() else 0


def _guard(instance: int, word: int) -> list[_Guard]:
    """Finds a field of one of PyTorch's C++ objects by its value, past the table and the counts."""
    return [(at, word) for at in range(instance + 16, instance + 80, 8) if _word(at) == word][:1]


def _word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def _tell(
    hooks: _agent.Hooks,
    name: bytes,
    layout: Layout,
    guards: Sequence[_Guard] = (),
    block: int = 0,
    header: int = 0,
) -> None:
    rank, words = len(layout.shape), [word for guard in guards for word in guard]
    described = _agent.Described(
        space=layout.space,
        label=name,
        start=layout.start,
        element=layout.element,
        rank=rank,
        shape=(ctypes.c_uint64 * rank)(*layout.shape),
        strides=(ctypes.c_int64 * rank)(*layout.strides),
        block=block,
        header=header,
        guards=(ctypes.c_uint64 * len(words))(*words),
        guard_count=len(guards),
    )
    hooks.watch(described)
