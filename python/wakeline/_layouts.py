"""Where an array's elements are, whichever library made it. None of them is imported here."""

import os
import sys
from typing import Any, NamedTuple

# In the order of `enum wakeline_type`, from 1.
_ELEMENTS = (
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *(["float128"] if os.uname().machine == "x86_64" else []),
)


class Layout(NamedTuple):
    space: bytes
    start: int
    element: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""


def is_a(array: object, module: str, name: str) -> bool:
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


def of(array: Any) -> Layout:
    if is_a(array, "torch", "Tensor"):
        return _of_tensor(array)
    if is_a(array, "numpy", "ndarray"):
        space, start = b"Host", array.__array_interface__["data"][0]
    elif is_a(array, "cupy", "ndarray"):
        space = b"HIP" if sys.modules["cupy"].cuda.runtime.is_hip else b"Cuda"
        start = array.data.ptr
    else:
        raise TypeError(f"it takes a NumPy, CuPy or PyTorch array, not {type(array).__name__}")
    element = _element(array.dtype.name if array.dtype.isnative else array.dtype.str)
    return Layout(space, start, element, array.shape, array.strides)


def _of_tensor(tensor: Any) -> Layout:
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError("the tensor is sparse or nested; watch its .values()")
    if tensor.is_conj() or tensor.is_neg():
        raise TypeError("the tensor is a lazy conjugate or negation; watch the one that it views")
    if tensor.device.type not in ("cpu", "cuda"):
        raise TypeError(f"the device {tensor.device.type} cannot be read; only cpu and cuda can")
    space = b"Host" if not tensor.is_cuda else b"HIP" if torch.version.hip else b"Cuda"
    element, size = _element(str(tensor.dtype).removeprefix("torch.")), tensor.element_size()
    strides = tuple(stride * size for stride in tensor.stride())
    try:
        start = tensor.data_ptr()
    except RuntimeError:
        start = 0
    if not start and tensor.numel():
        raise TypeError("the tensor has no memory of its own; watch the one that it wraps")
    if len(strides) > 64:
        raise TypeError("NumPy cannot read a tensor of over 64 dimensions; watch a flatter view")
    return Layout(space, start, element, tuple(tensor.shape), strides)


def _element(name: str) -> int:
    if name not in _ELEMENTS:
        raise TypeError(
            f"{name} is no plain number in this machine's byte order; watch one field, or a "
            ".view() with another type"
        )
    return _ELEMENTS.index(name) + 1
