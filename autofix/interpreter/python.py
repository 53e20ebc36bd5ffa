"""The machine with Python's semantics plugged in."""

from __future__ import annotations

from autofix.interpreter import (
    calls,
    classes,
    conditions,
    containers,
    expressions,
    imports,
    loops,
    operators,
    statements,
)
from autofix.interpreter.machine import Machine


class Interpreter(Machine):
    """The machine, with each operation bound to the module that implements it."""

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
    collect = loops.collect
    each = loops.each
    global_value = imports.global_value
