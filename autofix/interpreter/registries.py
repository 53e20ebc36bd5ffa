"""Tables that decorators fill. A definition is entered only once its name is looked up."""

from __future__ import annotations

import ast
import re

from autofix import limits
from autofix.domain.values import Arguments, Bound, Class, Dict, Frame, Function, Instance, Value
from autofix.index.project import module_path
from autofix.index.searches import Query
from autofix.interpreter.imports import namespace
from autofix.interpreter.machine import Machine
from autofix.interpreter.texts import likely_value
from autofix.syntax.source import FunctionNode, Source, per_source


def is_import_time(m: Machine) -> bool:
    """Whether a module's or a class's own statements run, or a constructor that they call."""
    frame = m.frame
    while frame.name == "__init__" and frame.caller is not None:
        frame = frame.caller
    is_entry = isinstance(m.frame.call, FunctionNode)
    return frame.function is None and (frame is m.frame or not is_entry)


def register(m: Machine, cls: Class) -> None:
    """Run the class's decorators, unless they have run."""
    node = m.globals.unregistered.pop(cls, None)
    if node is None or cls.scope is None or cls.scope.enclosing is None:
        return
    context = m.frame, m.node, m.globals.is_registering
    m.frame, m.globals.is_registering = cls.scope.enclosing, True
    try:
        for decorator in node.decorator_list:
            if isinstance(function := m.evaluate(decorator), (Function, Bound)):
                m.node = decorator
                m.call(function, Arguments([cls]))
    finally:
        m.frame, m.node, m.globals.is_registering = context


def complete(m: Machine, table: Dict, key: Value) -> None:
    """Enter the definitions that the key may name, whichever file holds them."""
    if not table.is_registry or m.globals.is_registering or key.term() in table.entries:
        return
    word = likely_value(m, key)
    if not isinstance(word, str) or not word or word in m.globals.looked_up:
        return
    m.globals.looked_up.add(word)
    for path in m.project.files_with(Query(word, _decorated(word)))[: limits.REGISTERING_FILES]:
        source = m.project.source(path)
        if source and not _is_running(m.frame, source):
            for name in _registered(source, source.tree).get(word, ()):
                m.global_value(namespace(m, module_path(path)), name)
    for cls, node in list(m.globals.unregistered.items()):
        if word in _keys(node):
            register(m, cls)


def fills_any_slot(m: Machine, table: Dict) -> bool:
    """Whether a member of the registry is building one of its parts from the same registry.

    Such a table holds classes of every role, so being in it does not make a class fit the slot.
    """
    if not table.is_registry:
        return False
    frames = (frame for frame, _ in m.here().stack() if frame.name == "__init__")
    built = [next(iter(frame.variables.values()), None) for frame in frames]
    classes = [cls for each in built if isinstance(each, Instance) for cls in each.cls.mro]
    for cls in classes:
        register(m, cls)
    return any(each in classes for each in table.members())


def _is_running(frame: Frame | None, source: Source) -> bool:
    """Whether the file is the running script, which has made its own definitions already."""
    while frame is not None and frame.caller is not None:
        frame = frame.caller
    return frame is not None and frame.source is source and "__name__" in frame.variables


def _decorated(word: str) -> str:
    """A pattern for a definition or a decorator with the word, which spares parsing mere users."""
    return rf"(?:class|def) {re.escape(word)}\b|@.*['\"]{re.escape(word)}['\"]"


@per_source
def _registered(source: Source, tree: ast.Module) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for node in tree.body:
        if isinstance(node, (ast.ClassDef, FunctionNode)) and node.decorator_list:
            for key in _keys(node):
                found.setdefault(key, []).append(node.name)
    return found


def _keys(node: ast.ClassDef | FunctionNode) -> set[str]:
    """The keys that a definition may be registered under: its name, and its decorators' strings."""
    parts = (each for decorator in node.decorator_list for each in ast.walk(decorator))
    values = (each.value for each in parts if isinstance(each, ast.Constant))
    return {node.name, *(each for each in values if isinstance(each, str))}
