"""Waiting for the program to import a module, since the order of imports is its own."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any, Callable


class _AfterImport:
    """A finder that finds nothing itself, but calls back once a module has been run."""

    def __init__(self, callbacks: dict[str, Callable[[Any], None]]) -> None:
        self._callbacks = callbacks
        self._sought: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._callbacks or name in self._sought:
            return None
        self._sought.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._sought.discard(name)
        loader: Any = spec and spec.loader
        if loader is not None:
            execute = loader.exec_module

            def execute_and_call_back(module: Any) -> None:
                execute(module)
                if module.__name__ == name and name in self._callbacks:
                    self._callbacks.pop(name)(module)

            loader.exec_module = execute_and_call_back
        return spec


def after(callbacks: dict[str, Callable[[Any], None]]) -> None:
    """Call each callback with its module once that is imported, or at once if it has been."""
    for name in callbacks.keys() & sys.modules.keys():
        callbacks.pop(name)(sys.modules[name])
    sys.meta_path.insert(0, _AfterImport(callbacks))


def forget() -> None:
    # A new list leaves alone an import that is going through the old one.
    sys.meta_path = [each for each in sys.meta_path if not isinstance(each, _AfterImport)]
