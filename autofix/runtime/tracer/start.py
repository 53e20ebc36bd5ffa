"""Runs as the interpreter starts, and waits for the program to import torch."""

from __future__ import annotations

import os
import sys
from typing import Any, Callable

from . import crashes, files, imports, instruments, reference, seeds, trackers, versions
from .channel import SETTINGS, emit, emit_once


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
    imports.after(callbacks)


def _note_input(event: str, arguments: tuple[Any, ...]) -> None:
    """Later runs get the typed answers from a pipe, and a finding may name a setting's file."""
    if event == "builtins.input/result":
        emit("typed", line=arguments[0])
    elif event == "open" and str(arguments[0]).endswith((".yaml", ".yml", ".toml", "config.json")):
        emit_once("settings", path=os.path.realpath(arguments[0]))


def _start(torch: Any) -> None:
    if not instruments.attach(torch):
        # Nothing could stop this run at its limit.
        sys.stdout.flush()
        os._exit(1)
    files.watch_torch(torch)

    from . import compiler, determinism, writable_views

    seeds.seed_torch(torch)
    if SETTINGS["scratch"]:
        determinism.ask_for()
    if SETTINGS["allows_view_writes"]:
        writable_views.allow()
    if not SETTINGS["compiles"]:
        compiler.watch()
