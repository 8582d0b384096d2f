"""One name for a module of which each context has its own copy."""

import importlib.util
import sys
import threading
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .current import ContextError, current

if TYPE_CHECKING:
    from . import Context

# What the import system and tools ask of any module, in or outside a context.
_OF_THE_NAME = {"__name__", "__spec__", "__loader__", "__package__", "__path__", "__file__"}

_ALWAYS_SHARED = sys.stdlib_module_names | {"numpy", "mpi4py", "wakeline"}

proxies: dict[str, "Proxy"] = {}
# The Python modules whose import began inside a context, and which.
begun_inside: dict[str, "Context"] = {}
_locks: dict[str, threading.RLock] = {}
# Each private extension module, by its id, and the context that made it.
_makers: dict[int, tuple[ModuleType, "Context"]] = {}


def is_shared(name: str, context: "Context") -> bool:
    return name.partition(".")[0] in _ALWAYS_SHARED or any(
        f"{name}.".startswith(f"{shared}.") for shared in tuple(context._shared)
    )


class Proxy(ModuleType):
    """Forwards to the copy of the calling thread's context, which it loads when first needed."""

    __slots__ = ("__wakeline_spec__",)
    __wakeline_spec__: ModuleSpec

    def __init__(self, spec: ModuleSpec) -> None:
        super().__init__(spec.name)
        super().__setattr__("__wakeline_spec__", spec)
        self.__spec__, self.__loader__, self.__package__ = spec, spec.loader, spec.parent
        if spec.has_location:
            self.__file__ = spec.origin
        if spec.submodule_search_locations is not None:
            self.__path__ = spec.submodule_search_locations

    def __getattr__(self, name: str) -> Any:
        if name in _OF_THE_NAME or (current.context is None and name.startswith("__")):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        module = resolve(self)
        _make_private(sys._getframe(1).f_globals)
        try:
            return getattr(module, name)
        except AttributeError:
            # Importing a submodule named it only in the copy of the context that came first.
            if submodule := sys.modules.get(f"{self.__name__}.{name}"):
                return submodule
            raise

    def __setattr__(self, name: str, value: object) -> None:
        if name in _OF_THE_NAME:
            super().__setattr__(name, value)
        elif current.context or sys.modules.get(f"{self.__name__}.{name}") is not value:
            setattr(resolve(self), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(resolve(self), name)

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        """`dir` and `from module import *` read this."""
        if current.context is None:
            return {"__name__": self.__name__}
        _make_private(sys._getframe(1).f_globals)
        return vars(resolve(self))

    def __repr__(self) -> str:
        return f"<module {self.__name__!r}, private to each wakeline.Context>"


def resolve(proxy: Proxy) -> ModuleType:
    context, spec = current.context, proxy.__wakeline_spec__
    if context is None:
        raise ContextError(
            f"{spec.name} was imported inside a context, and this thread is in none: "
            "use it under `with ctx:`"
        )
    module = context._modules.get(spec.name)
    if module is not None and not _is_initializing(module.__spec__):
        return module
    if module is None:
        # Packages run before their parts, as in an import, or circular imports would break.
        for end in (index for index, it in enumerate(spec.name) if it == "."):
            package = spec.name[:end]
            if package in proxies and package not in context._modules:
                resolve(proxies[package])
    with _locks.setdefault(spec.name, threading.RLock()):
        if spec.name not in context._modules:
            _load(spec, context)
        return context._modules[spec.name]


def _is_initializing(spec: object) -> bool:
    return getattr(spec, "_initializing", False)


def _make_private(namespace: dict[str, Any]) -> None:
    """A Python module that takes something from a proxy while it is imported would hand one
    context's functions to all, as after `from .core import start`. So it becomes private too."""
    spec = namespace.get("__spec__")
    if not isinstance(spec, ModuleSpec) or not _is_initializing(spec) or spec.name in proxies:
        return
    context = begun_inside.get(spec.name)
    if context is not None and context is current.context:
        context._modules[spec.name] = sys.modules[spec.name]
        sys.modules[spec.name] = proxies[spec.name] = Proxy(spec)


def _load(spec: ModuleSpec, context: "Context") -> None:
    if spec.loader is None:
        # A submodule that an extension module makes as it starts.
        resolve(proxies[spec.loader_state])
        if spec.name not in context._modules:
            raise ContextError(f"this context's {spec.loader_state} did not make {spec.name}")
    elif isinstance(spec.loader, ExtensionFileLoader):
        _load_extension(spec.name, spec.loader.path, context)
    else:
        own = ModuleSpec(spec.name, spec.loader, origin=spec.origin)
        own.has_location = spec.has_location
        own.submodule_search_locations = spec.submodule_search_locations
        _execute(importlib.util.module_from_spec(own), own, context)


def _load_extension(name: str, original: str, context: "Context") -> None:
    path = original if is_shared(name, context) else context._copy(original)
    spec = ModuleSpec(name, ExtensionFileLoader(name, path), origin=path)
    # An extension module may enter itself and its submodules in sys.modules, and take over
    # whatever it finds there.
    for submodule, proxy in list(proxies.items()):
        if proxy.__wakeline_spec__.loader_state == name:
            sys.modules.pop(submodule, None)
    before = set(sys.modules)
    try:
        module = importlib.util.module_from_spec(spec)
        if path != original and _makers.setdefault(id(module), (module, context))[1] is not context:
            raise ContextError(
                f"isolation did not hold: the copy of {name} handed out another context's module. "
                f"Accept that with ctx.share({name!r})"
            )
        module.__file__ = original
        _execute(module, spec, context)
    finally:
        sys.modules[name] = proxies[name]
        for submodule in set(sys.modules) - before:
            if submodule.startswith(f"{name}."):
                context._modules[submodule] = sys.modules[submodule]
                proxy = Proxy(ModuleSpec(submodule, None, loader_state=name))
                sys.modules[submodule] = proxies.setdefault(submodule, proxy)


def _execute(module: ModuleType, spec: ModuleSpec, context: "Context") -> None:
    """The module can be found as it runs, for circular imports. Other threads wait for it."""
    assert spec.loader is not None
    spec._initializing = True  # type: ignore[attr-defined]
    context._modules[spec.name] = module
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del context._modules[spec.name]
        raise
    finally:
        spec._initializing = False  # type: ignore[attr-defined]
