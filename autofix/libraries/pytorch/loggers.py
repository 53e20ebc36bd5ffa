"""Following a gradient norm into a logger whose construction is out of sight."""

from __future__ import annotations

import ast

from autofix.domain.trace import tensors_in
from autofix.domain.values import Arguments, Class, Instance, Seq
from autofix.index.project import module_path
from autofix.index.sites import names_in
from autofix.interpreter.imports import namespace
from autofix.interpreter.machine import Machine


def follow_logged_norm(m: Machine, method: str, arguments: Arguments) -> None:
    """If one class alone has the method, log to a new instance, and have that report."""
    if not any(each.norm_point for each in tensors_in(Seq(arguments.all()))):
        return
    # The excursion is ours, not the program's, so it must leave no mark on the run's behaviour.
    effects, counts, faults = list(m.log.effects), m.term_counts.copy(), set(m.log.faults)
    _log_and_report(m, method, arguments)
    m.log.effects, m.term_counts, m.log.faults = effects, counts, faults


def _log_and_report(m: Machine, method: str, arguments: Arguments) -> None:
    paths = m.project.files_defining(method)
    source = m.project.source(paths[0]) if len(paths) == 1 else None
    if source is None:
        return
    classes = [node for node in source.tree.body if isinstance(node, ast.ClassDef)]
    owners = [c for c in classes if any(getattr(each, "name", "") == method for each in c.body)]
    cls = (
        m.global_value(namespace(m, module_path(source.path)), owners[0].name)
        if len(owners) == 1
        else None
    )
    call = m.node
    logger = m.call(cls, Arguments([], is_open=True)) if isinstance(cls, Class) else None
    if not isinstance(logger, Instance):
        return
    m.node = call
    m.call_method(logger, method, arguments)
    for member in owners[0].body:
        if (
            isinstance(member, ast.FunctionDef)
            and member.name not in (method, "__init__")
            and not names_in(source, member).isdisjoint(("np", "numpy"))
        ):
            m.node = call
            m.call_method(logger, member.name, Arguments([], is_open=True))
    m.node = call
