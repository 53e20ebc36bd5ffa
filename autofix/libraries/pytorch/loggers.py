"""Following a gradient norm into a logger whose construction is out of sight."""

from __future__ import annotations

import ast

from autofix.domain.trace import tensors_in
from autofix.domain.values import Arguments, Instance, Seq
from autofix.index.sites import names_in
from autofix.interpreter.machine import Machine
from autofix.interpreter.namesakes import sole_class


def follow_logged_norm(m: Machine, method: str, arguments: Arguments) -> None:
    """If one class alone has the method, log to a new instance, and have that report."""
    if not any(each.norm_point for each in tensors_in(Seq(arguments.all()))):
        return
    # The excursion is ours, not the program's, so it must leave no mark on the run's behaviour.
    effects, counts, faults = list(m.log.effects), m.term_counts.copy(), set(m.log.faults)
    _log_and_report(m, method, arguments)
    m.log.effects, m.term_counts, m.log.faults = effects, counts, faults


def _log_and_report(m: Machine, method: str, arguments: Arguments) -> None:
    cls = sole_class(m, method)
    call = m.node
    logger = m.call(cls, Arguments([], is_open=True)) if cls else None
    if not (cls and cls.node and cls.scope and isinstance(logger, Instance)):
        return
    m.node = call
    m.call_method(logger, method, arguments)
    for member in cls.node.body:
        if (
            isinstance(member, ast.FunctionDef)
            and member.name not in (method, "__init__")
            and not names_in(cls.scope.source, member).isdisjoint(("np", "numpy"))
        ):
            m.node = call
            m.call_method(logger, member.name, Arguments([], is_open=True))
    m.node = call
