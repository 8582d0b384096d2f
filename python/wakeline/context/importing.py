"""What `import` does inside a context. Outside one, both hooks stand aside."""

import builtins
import copy
import importlib.abc
import sys
import threading
from collections.abc import Mapping, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .current import ContextError, current
from .proxy import Proxy, begun_inside, is_shared, proxies, resolve

if TYPE_CHECKING:
    from . import Context

_installing = threading.Lock()
_plain_import = builtins.__import__


class _Loader(importlib.abc.Loader):
    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return proxies.setdefault(spec.name, Proxy(self._spec))

    def exec_module(self, module: ModuleType) -> None:
        assert isinstance(module, Proxy)
        try:
            resolve(module)
        except BaseException:
            del proxies[module.__name__]
            raise


class _Finder(importlib.abc.MetaPathFinder):
    """Answers the first import of an extension module with a proxy."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        context = current.context
        if context is None or is_shared(name, context):
            begun_inside.pop(name, None)
            return None
        others = (it for it in sys.meta_path if it is not self and hasattr(it, "find_spec"))
        spec = next(filter(None, (it.find_spec(name, path, target) for it in others)), None)
        if spec is not None and isinstance(spec.loader, ExtensionFileLoader):
            forwarding = copy.copy(spec)
            forwarding.loader = _Loader(spec)
            return forwarding
        # If an earlier import made it private and then failed, this one starts afresh.
        if name not in sys.modules:
            proxies.pop(name, None)
            begun_inside[name] = context
        return spec


_finder = _Finder()


def _import(
    name: str,
    globals: Mapping[str, Any] | None = None,
    locals: Mapping[str, Any] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    """No finder hears of a module that was imported before, so this sees to those."""
    module = _plain_import(name, globals, locals, fromlist or (), level)
    context = current.context
    if context is None:
        return module
    full = getattr(module, "__name__", name) if level else name
    importer = str((globals or {}).get("__name__", ""))
    for each in (full, *(f"{full}.{member}" for member in fromlist or ())):
        if proxy := proxies.get(each):
            resolve(proxy)
        elif globals:
            _refuse_if_shared_unasked(each, importer, context)
    # While another thread loads its copy, that may stand in sys.modules for a moment.
    return proxies.get(full if fromlist or level else name.partition(".")[0], module)


def _refuse_if_shared_unasked(name: str, importer: str, context: "Context") -> None:
    loader = getattr(getattr(sys.modules.get(name), "__spec__", None), "loader", None)
    if not isinstance(loader, ExtensionFileLoader) or is_shared(name, context):
        return
    # A package that was imported outside any context may go on importing its own parts.
    package = name.partition(".")[0]
    if importer.partition(".")[0] != package or importer in begun_inside:
        raise ContextError(
            f"{name} was first imported outside any context, so all would share it: import it "
            f"only under `with ctx:`, or accept that with ctx.share({package!r})"
        )


def install() -> None:
    global _plain_import
    with _installing:
        if _finder not in sys.meta_path:
            sys.meta_path.insert(0, _finder)
            if builtins.__import__ is not _import:
                _plain_import, builtins.__import__ = builtins.__import__, _import
