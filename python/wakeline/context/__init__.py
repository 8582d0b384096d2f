"""Private copies of native libraries, so that one process can hold several Kokkos runtimes."""

import ctypes
import operator
import os
import threading
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Self

from . import importing, machine, recorder
from .current import ContextError, current
from .namespace import Namespace

__all__ = ["Context", "ContextError"]

# The driver reads these, and the process has one driver.
_OF_THE_DRIVER = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


class Context:
    """A private copy of native libraries and their dependencies.

    `device` is the GPU that its Kokkos or OpenMP starts on, `cpus` are where a thread runs while
    it is inside, and `env` is what its libraries find in the environment, on top of the process's.
    A context lasts as long as the process.
    """

    def __init__(
        self,
        device: int | None = None,
        cpus: Iterable[int] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._device = None if device is None else operator.index(device)
        self._cpus = None if cpus is None else frozenset(map(operator.index, cpus))
        variables = dict(env or {})
        for name in _OF_THE_DRIVER:
            if name in variables:
                raise ValueError(
                    f"{name} cannot differ between contexts, which share the GPU driver: "
                    "choose the GPU with device="
                )
        if self._cpus is not None:
            machine.check_cpus(self._cpus)
        if self._device is not None:
            machine.check_device(self._device)
            for name in ("KOKKOS_DEVICE_ID", "OMP_DEFAULT_DEVICE"):
                variables.setdefault(name, str(self._device))
        self._namespace = Namespace(variables)
        self._shared: set[str] = set()
        self._modules: dict[str, ModuleType] = {}
        self._lock = threading.RLock()
        self._announced = 0
        self._number = recorder.new(self._device)
        importing.install()

    @property
    def number(self) -> int:
        """Its number in a report."""
        return self._number

    @property
    def device(self) -> int | None:
        return self._device

    def share(self, name: str) -> None:
        """Uses the process's one copy of a library (`cudart`) or of a Python package (`scipy`).

        This holds for what is loaded from now on.
        """
        if not isinstance(name, str) or not name or "\0" in name:
            raise ValueError(f"share takes the name of a library or package, not {name!r}")
        self._shared.add(name)

    def load(self, path: str | os.PathLike[str]) -> ctypes.CDLL:
        """This context's copy of a library, with its dependencies."""
        with self:
            return ctypes.CDLL(self._copy(path))

    def __enter__(self) -> Self:
        cpus = None
        if self._cpus is not None and (before := os.sched_getaffinity(0)) != self._cpus:
            os.sched_setaffinity(0, self._cpus)
            cpus = before
        current.outer.append((current.context, cpus))
        current.context = self
        if recorder.enter:
            recorder.enter(self._number)
        return self

    def __exit__(self, *_: object) -> None:
        outer, cpus = current.outer.pop()
        current.context = outer
        if recorder.enter:
            recorder.enter(recorder.NONE if outer is None else outer._number)
        if cpus is not None:
            os.sched_setaffinity(0, cpus)

    def __repr__(self) -> str:
        return f"<wakeline.Context {self._number}, device {self._device}>"

    def _copy(self, path: str | os.PathLike[str]) -> str:
        """Loads a copy, from inside this context, and gives the name by which dlopen finds it."""
        with self._lock:
            name = self._namespace.load(path, self._shared)
            while address := self._namespace.address(self._announced):
                recorder.owns(self._number, address)
                self._announced += 1
            return name
