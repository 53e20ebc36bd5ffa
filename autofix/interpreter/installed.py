"""Installed packages' modules, which are read as a type checker reads them."""

from __future__ import annotations

import ast
import re

from autofix import limits
from autofix.domain.values import Namespace, Value
from autofix.index.bindings import bindings
from autofix.index.installed import absolute_name
from autofix.interpreter.imports import global_in, on_demand
from autofix.interpreter.machine import Machine
from autofix.syntax.source import Source


def installed_value(m: Machine, dotted: str) -> Value | None:
    """What a module binds to the name's last part. None for a submodule, or if it is not found."""
    module, _, name = dotted.rpartition(".")
    frame = _namespace(m, module).frame if module else None
    if frame is None:
        return None
    if name in bindings(frame.source).by_name:
        return global_in(m, frame, name)
    if m.project.installed.has(dotted):
        return None
    origin = _exporter(m, module, name, set())
    return m.library.imported(m, f"{origin}.{name}") if origin else None


def _namespace(m: Machine, module: str) -> Namespace:
    key, installed = f"<{module}>", m.project.installed
    if key not in m.packages.namespaces:
        source = installed.source(module) if installed.is_readable(module) else None
        m.packages.namespaces[key] = on_demand(key, source)
    return m.packages.namespaces[key]


def _exporter(m: Machine, module: str, name: str, seen: set[str]) -> str | None:
    """The module that binds a name which reaches this one through `import *`."""
    installed = m.project.installed
    if module in seen or not installed.is_readable(module):
        return None
    seen.add(module)
    text = installed.text(module)
    is_spelled = name in text and re.search(rf"\b{re.escape(name)}\b", text)
    source = installed.source(module) if is_spelled or "import *" in text else None
    if source is None:
        return None
    if name in bindings(source).by_name:
        return module
    found = (_exporter(m, each, name, seen) for each in _starred_modules(source, name))
    return next(filter(None, found), None)


def _starred_modules(source: Source, name: str) -> list[str]:
    """The modules of a file's `import *`, those whose names are most like the wanted one first.

    Where there are very many, the unlike ones are left out.
    """

    def likeness(statement: ast.ImportFrom) -> int:
        last = (statement.module or "").rpartition(".")[2].replace("_", "")
        return len(last) if name.lower().replace("_", "").startswith(last) else 0

    latest_first = reversed(bindings(source).star_imports)
    stars = sorted(latest_first, key=likeness, reverse=True)
    if len(stars) > limits.STAR_IMPORTS:
        stars = list(filter(likeness, stars))
    return [absolute_name(source, each.module, each.level) for each in stars]
