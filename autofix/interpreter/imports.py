"""Imports and global names. A module's statements run when one of their names is asked for."""

from __future__ import annotations

import ast
import posixpath

from autofix.backports import TryStar
from autofix.domain.values import External, Frame, Namespace, Value
from autofix.index.bindings import bindings, statements_binding
from autofix.index.installed import absolute_name
from autofix.index.packages import is_always_there
from autofix.interpreter.machine import Machine
from autofix.interpreter.state import Nesting
from autofix.syntax.dialects.marks import WRITTEN_MODULE
from autofix.syntax.source import Source


def on_demand(module: str, source: Source | None) -> Namespace:
    frame = Frame(source) if source else None
    if frame:
        frame.resolved = set()
    return Namespace(module, frame)


def namespace(m: Machine, module: str) -> Namespace:
    if module not in m.globals.namespaces:
        path = m.project.file_of(module)
        m.globals.namespaces[module] = on_demand(module, m.project.source(path) if path else None)
    return m.globals.namespaces[module]


def global_value(m: Machine, space: Namespace, name: str) -> Value | None:
    found = global_in(m, space.frame, name) if space.frame else None
    if found is None and m.project.has_module(inner := posixpath.join(space.module, name)):
        return namespace(m, inner)
    return found


def global_in(m: Machine, frame: Frame, name: str) -> Value | None:
    done = frame.resolved
    if done is not None and name not in done:
        done.add(name)
        statements = bindings(frame.source).by_name.get(name)
        if statements and len(statements) == 1 and type(statements[0]) is ast.ImportFrom:
            # Most globals are of this kind, and need no context of their own.
            _import_name(m, frame, statements[0], name)
        elif statements:
            _run_at_import_time(m, frame, statements, name)
        if name not in frame.variables and (starred := _starred(m, frame, name)):
            frame.variables[name] = starred
    elif done is None and name not in frame.variables:
        return _starred(m, frame, name)
    return frame.variables.get(name)


def _run_at_import_time(m: Machine, frame: Frame, statements: list[ast.stmt], name: str) -> None:
    context = m.frame, m.node, m.nesting, m.autograd.grad_enabled
    m.frame, m.nesting, m.autograd.grad_enabled = frame, Nesting(), True
    try:
        _run_bindings(m, statements, name)
    finally:
        m.frame, m.node, m.nesting, m.autograd.grad_enabled = context


def _run_bindings(m: Machine, statements: list[ast.stmt], name: str) -> None:
    done = m.frame.resolved
    assert done is not None
    for statement in statements:
        if isinstance(statement, ast.If):
            test = m.evaluate(statement.test)
            m.node = statement.test
            arm = statement.body if m.truth(test) else statement.orelse
            _run_bindings(m, statements_binding(arm, name), name)
        elif isinstance(statement, ast.Try):
            arm = (
                statement.handlers[0].body
                if fails_to_import(m, statement)
                else statement.body + statement.orelse
            )
            _run_bindings(m, statements_binding(arm, name), name)
        elif isinstance(statement, ast.ImportFrom):
            _import_name(m, m.frame, statement, name)
        elif statement not in done:
            done.add(statement)
            m.execute([statement])


def fails_to_import(m: Machine, node: ast.Try | TryStar) -> bool:
    """Whether a package's `try` block imports an optional package that is not installed."""
    if not (m.frame.source.is_installed and node.handlers):
        return False
    names = [a.name for each in node.body if isinstance(each, ast.Import) for a in each.names]
    names += [e.module or "" for e in node.body if isinstance(e, ast.ImportFrom) and not e.level]
    return not all(is_importable(m, name) for name in names)


def is_importable(m: Machine, dotted: str) -> bool:
    package = dotted.partition(".")[0]
    return is_always_there(package) or m.project.installed.has(package)


def _starred(m: Machine, frame: Frame, name: str) -> Value | None:
    for statement in reversed(bindings(frame.source).star_imports):
        source, dotted, level = frame.source, statement.module, statement.level
        module = None if source.is_model else m.project.resolve(source.path, dotted, level)
        if module is not None:
            inner = namespace(m, module).frame
            found = None if inner is None or inner.resolved is None else global_in(m, inner, name)
        else:
            dotted = absolute_name(source, dotted, level) if source.is_installed else dotted
            found = m.library.imported(m, f"{dotted}.{name}")
            found = None if isinstance(found, External) else found
        if found is not None:
            return found
    return None


def module_named(m: Machine, source: Source, dotted: str | None, level: int = 0) -> Value:
    written = bindings(source).by_name.get(WRITTEN_MODULE, ())
    last = (dotted or "").rpartition(".")[2]
    if any(isinstance(s, ast.Assign) and getattr(s.value, "value", "") == last for s in written):
        frame = m.frame
        while frame.enclosing is not None:
            frame = frame.enclosing
        return Namespace(last, frame)  # its cell is part of the notebook's program
    module = None if source.is_model else m.project.resolve(source.path, dotted, level)
    if module is not None:
        return namespace(m, module)
    if source.is_installed:
        dotted, level = absolute_name(source, dotted, level), 0
    name = "." * level + (dotted or "")
    if m.packages.are_read and m.project.installed.is_readable(name):
        return External(name)  # its package may bind the same name to something in it
    return m.library.imported(m, name)


def import_modules(m: Machine, node: ast.Import) -> None:
    for alias in node.names:
        top_level = alias.name.partition(".")[0]
        module = module_named(m, m.frame.source, alias.name if alias.asname else top_level)
        m.frame.variables[alias.asname or top_level] = module


def import_from(m: Machine, node: ast.ImportFrom) -> None:
    module = module_named(m, m.frame.source, node.module, node.level)
    for alias in node.names:
        if alias.name != "*":
            m.frame.variables[alias.asname or alias.name] = m.attribute(module, alias.name)


def _import_name(m: Machine, frame: Frame, node: ast.ImportFrom, name: str) -> None:
    module = module_named(m, frame.source, node.module, node.level)
    for alias in node.names:
        if (alias.asname or alias.name) == name:
            frame.variables[name] = m.attribute(module, alias.name)
