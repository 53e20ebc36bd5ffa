"""Modules and their members, when a string names them."""

from __future__ import annotations

import posixpath

from autofix.domain.values import Arguments, Const, Namespace, NonTensor, Value
from autofix.index.project import module_path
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


def _beside_user(m: Machine) -> str:
    """An importer for a name that, unlike an import, may lead back to the file that is running."""
    return posixpath.join(posixpath.dirname(_user_source(m).path), GAP)


def own_name(source: Source) -> Const:
    """`__name__` in a module that is imported, as its path from the project's root spells it."""
    dotted = module_path(source.path).replace("/", ".")
    return Const("imported" if source.is_model or dotted == "__main__" else dotted)


def import_module(m: Machine, arguments: Arguments) -> Value:
    dotted = _dotted(m, arguments.first())
    if dotted is None:
        return m.unknown("module")
    name = dotted.lstrip(".")
    if module := _relative_module(m, dotted, arguments.get(1, "package")):
        return namespace(m, module)
    return module_named(m, _user_source(m), name, len(dotted) - len(name))


def _relative_module(m: Machine, dotted: str, package: Value | None) -> str | None:
    """A relative name starts from the given package, if that is known, or else from the file's."""
    name, importer = dotted.lstrip("."), _beside_user(m)
    given = likely_value(m, package) if package else None
    if isinstance(given, str) and (home := m.project.resolve(importer, given)):
        importer = posixpath.join(home, GAP)
    return m.project.resolve(importer, name, len(dotted) - len(name)) if name != dotted else None


def find_spec(m: Machine, arguments: Arguments) -> Value:
    """Model `find_spec`. Whether a module exists is known only within the project's packages."""
    found = NonTensor(hash(("spec", arguments.term())))
    dotted, importer = _dotted(m, arguments.first()) or "", _beside_user(m)
    if dotted.startswith("."):
        found.hint = bool(_relative_module(m, dotted, arguments.get(1, "package"))) or None
    elif "." in dotted and m.project.resolve(importer, dotted.rpartition(".")[0]):
        found.hint = bool(m.project.resolve(importer, dotted)) or None
    return found


def locate(m: Machine, name: Value) -> Value:
    """The value that a string like `package.module.Class` names, as Hydra and `pydoc` find it."""
    dotted = _dotted(m, name)
    if dotted is None or "." not in dotted.lstrip("."):
        return m.unknown("located")
    parts = dotted.lstrip(".").split(".")
    beside = _beside_user(m)
    lengths = range(len(parts) - 1, 0, -1)
    modules = ((n, m.project.resolve(beside, ".".join(parts[:n]))) for n in lengths)
    length, module = next((each for each in modules if each[1]), (1, None))
    found = namespace(m, module) if module else m.library.imported(m, parts[0])
    for part in parts[length:]:
        found = m.attribute(found, part)
    return note_pick(m, name, found)


def evaluate_name(m: Machine, arguments: Arguments) -> Value:
    """Model `eval` of a dotted name. Any other text gives an unknown."""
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
