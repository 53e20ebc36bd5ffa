"""Modules and their members, when a string names them."""

from __future__ import annotations

import posixpath

from autofix.domain.values import Arguments, Const, Namespace, Value
from autofix.interpreter.conditions import note_pick
from autofix.interpreter.imports import module_named, namespace
from autofix.interpreter.machine import Machine
from autofix.interpreter.texts import likely_value
from autofix.model.configuration import GAP
from autofix.syntax.source import Source


def _dotted(m: Machine, name: Value) -> str | None:
    text = likely_value(m, name)
    if not isinstance(name, Const):
        m.note_guess()
    is_name = isinstance(text, str) and all(map(str.isidentifier, text.lstrip(".").split(".")))
    return text if is_name else None


def _user_source(m: Machine) -> Source:
    return (m.here().user_stack() or m.here().stack())[-1][0].source


def import_module(m: Machine, arguments: Arguments) -> Value:
    """A relative name is taken to start from the importing file's package."""
    dotted = _dotted(m, arguments.first())
    if dotted is None:
        return m.unknown("module")
    name = dotted.lstrip(".")
    return module_named(m, _user_source(m), name, len(dotted) - len(name))


def locate(m: Machine, name: Value) -> Value:
    """`package.module.Class`, as Hydra and `pydoc` find it."""
    dotted = _dotted(m, name)
    if dotted is None or "." not in dotted.lstrip("."):
        return m.unknown("located")
    parts = dotted.lstrip(".").split(".")
    # Unlike an import, the name may lead back to the file that is running.
    beside = posixpath.join(posixpath.dirname(_user_source(m).path), GAP)
    lengths = range(len(parts) - 1, 0, -1)
    modules = ((n, m.project.resolve(beside, ".".join(parts[:n]))) for n in lengths)
    length, module = next((each for each in modules if each[1]), (1, None))
    found = namespace(m, module) if module else m.library.imported(m, parts[0])
    for part in parts[length:]:
        found = m.attribute(found, part)
    return note_pick(m, name, found)


def evaluate_name(m: Machine, arguments: Arguments) -> Value:
    """`eval` of a dotted name. Any other text gives an unknown."""
    m.note_guess()
    first, *rest = (_dotted(m, arguments.first()) or "").split(".")
    frame = m.frame
    while frame.enclosing is not None and first not in frame.variables:
        frame = frame.enclosing
    found = m.global_value(Namespace(frame.source.path, frame), first) if first else None
    if found is None:
        return m.unknown("eval")
    for part in rest:
        found = m.attribute(found, part)
    return note_pick(m, arguments.first(), found)
