"""The machine with Python's semantics plugged in."""

from __future__ import annotations

from autofix.analysis.machine import Machine
from autofix.analysis.python import (
    calls,
    classes,
    conditions,
    containers,
    expressions,
    iteration,
    modules,
    operators,
    statements,
)


class Interpreter(Machine):
    __slots__ = ()

    evaluate = expressions.evaluate
    execute = statements.execute
    assign = statements.assign
    call = calls.call
    call_method = calls.call_method
    attribute = classes.attribute
    set_attribute = classes.set_attribute
    item = containers.item
    operate = operators.operate
    truth = conditions.truth
    collect = iteration.collect
    each = iteration.each
    global_value = modules.global_value
