"""Runs as the interpreter starts, and waits for the program to import torch."""

from __future__ import annotations

import os
import re
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any, Callable

from . import crashes, files, reference, seeds, trackers, versions
from .channel import SETTINGS, emit, emit_once

OLDEST_TORCH = (2, 0)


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


def install() -> None:
    emit("python")
    files.watch()
    sys.addaudithook(_note_input)
    crashes.watch_threads()
    if SETTINGS["scratch"]:
        versions.redirect_imports()
        versions.watch_changed_data()
    elif sys.stdout is not None:
        reference.watch_output()
    if SETTINGS["changed_lines"]:
        versions.watch_changed_lines()
    callbacks: dict[str, Callable[[Any], None]] = {
        **seeds.CALLBACKS,
        "torch": _start,
        "safetensors": files.watch_safetensors,
        "multiprocessing.process": crashes.watch_processes,
        **(trackers.CALLBACKS if SETTINGS["scratch"] else {}),
    }
    for name in callbacks.keys() & sys.modules.keys():
        callbacks.pop(name)(sys.modules[name])
    sys.meta_path.insert(0, _AfterImport(callbacks))


def _note_input(event: str, arguments: tuple[Any, ...]) -> None:
    """Later runs get the typed answers from a pipe, and a finding may name a setting's file."""
    if event == "builtins.input/result":
        emit("typed", line=arguments[0])
    elif event == "open" and str(arguments[0]).endswith((".yaml", ".yml", ".toml", "config.json")):
        emit_once("settings", path=os.path.realpath(arguments[0]))


def _start(torch: Any) -> None:
    version = str(getattr(torch, "__version__", "0.0"))
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_TORCH:
        emit("old-torch", version=version)
        # Nothing could stop this run at its limit.
        sys.stdout.flush()
        os._exit(1)
    files.watch_torch(torch)

    from . import compiler, gradients, hooks, signs, steps, writable_views

    steps.watch_optimizers()
    seeds.seed_torch(torch)
    if SETTINGS["scratch"]:
        gradients.ask_for_determinism()
    if SETTINGS["allows_view_writes"]:
        writable_views.allow()
    if SETTINGS["traces"]:
        hooks.trace()
        signs.watch()
    steps.watch_passes()
    if not SETTINGS["compiles"]:
        compiler.watch()
    emit("torch", version=version)
