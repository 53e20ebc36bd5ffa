"""Code that a run cannot trace back to its definition, and of which the project has only one.

`self.field.warp(x)`, on a constructor's argument, most likely runs the project's only `warp`. A
method is only followed like this on the way to the entry's goals.
"""

from __future__ import annotations

import ast
import re

from autofix.domain.tensors import Unknown
from autofix.domain.values import Arguments, Class, Instance, Namespace, Value
from autofix.index.bindings import bindings
from autofix.index.callees import filled_parameters
from autofix.index.project import module_path
from autofix.index.searches import Query
from autofix.interpreter.imports import namespace
from autofix.interpreter.machine import Machine
from autofix.syntax.source import FunctionNode

_SETS_OWN_NAMES = re.compile(r"\b(?:setattr|globals|__getattr__)\(")


def sole_class(m: Machine, method: str) -> Class | None:
    """The one class of the project that defines the method."""
    paths = m.project.files_defining(method)
    source = m.project.source(paths[0]) if len(paths) == 1 else None
    if source is None:
        return None
    classes = [node for node in source.tree.body if isinstance(node, ast.ClassDef)]
    owners = [c for c in classes if any(getattr(each, "name", "") == method for each in c.body)]
    space = namespace(m, module_path(source.path))
    found = m.global_value(space, owners[0].name) if len(owners) == 1 else None
    return found if isinstance(found, Class) else None


def stand_in(m: Machine, unknown: Unknown, method: str, arguments: Arguments) -> Instance | None:
    """An instance for an argument of the entry, or for a part of one, that has the method."""
    if method not in m.chooser.wanted_names or not _is_given(m, unknown):
        return None
    known = m.globals.stand_ins
    if unknown.identity not in known and (cls := sole_class(m, method)):
        definitions = (
            each for each in getattr(cls.node, "body", ()) if _takes(each, method, arguments)
        )
        if any(definitions):
            call = m.node
            built = m.call(cls, Arguments([], is_open=True))
            m.node, known[unknown.identity] = call, built if isinstance(built, Instance) else None
    return known.get(unknown.identity)


def _is_given(m: Machine, unknown: Unknown) -> bool:
    """What a package has made is the package's, whatever its methods are called."""
    while unknown.owner is not None:
        unknown = unknown.owner
    return unknown.identity in m.globals.given


def _takes(statement: ast.stmt, method: str, arguments: Arguments) -> bool:
    if not (isinstance(statement, FunctionNode) and statement.name == method):
        return False
    count, named = len(arguments.positional), arguments.named
    return filled_parameters(statement, count, named, is_open=arguments.is_open) is not None


def sole_function(m: Machine, space: Namespace, name: str) -> Value | None:
    """The only function of this name that uses torch, for a module that a backend fills."""
    if space.frame is None or not _SETS_OWN_NAMES.search(space.frame.source.text):
        return None
    paths = m.project.files_with(Query(f"def {name}(", rf"(?m)^def {name}\("))
    sources = [s for s in map(m.project.source, paths) if s and "torch" in bindings(s).by_name]
    if len(sources) != 1:
        return None
    return m.global_value(namespace(m, module_path(sources[0].path)), name)
