"""Assertions. One on a tensor's values may fail in a later update, if a handler expects that."""

from __future__ import annotations

import ast

from autofix.backports import TryStar
from autofix.domain.tensors import Tensor
from autofix.domain.values import NonTensor
from autofix.index.function_facts import is_test_name
from autofix.index.mentions import last_name
from autofix.index.sites import names_in
from autofix.interpreter.branches import branch_key
from autofix.interpreter.conditions import test, truth
from autofix.interpreter.machine import Flow, Machine
from autofix.interpreter.state import Catcher
from autofix.interpreter.visibility import visible_term

_LEAVES = (ast.Raise, ast.Return, ast.Break, ast.Continue)
_CATCHING = frozenset({"AssertionError", "BaseException", "Exception"})


class _FailedError(Exception):
    """An assertion has failed, and the calls between it and its handler end."""


def check(m: Machine, node: ast.Assert) -> Flow | None:
    if isinstance(node.test, ast.Constant):
        return None if node.test.value else Flow.RAISE
    if m.log.is_observed and is_test_name(m.frame.name):
        _observe(m, node)
    catcher = m.nesting.catcher
    if catcher is None or catcher.passes < len(m.autograd.backwards):
        test(m, node.test, True, firm=True)
    elif _depends_on_data(m, node.test) and _is_planned(m, catcher):
        raise _FailedError
    return None


def _observe(m: Machine, node: ast.Assert) -> None:
    """Log the values that a test asserts on as effects, so that no repair may change them."""
    names, variables = sorted(names_in(m.frame.source, node.test)), m.frame.variables
    m.log.effects.append(visible_term(m, [variables[each] for each in names if each in variables]))


def _is_planned(m: Machine, catcher: Catcher) -> bool:
    """Whether the plan makes an assertion fail.

    The decision belongs to the `try`, since it is that function's update which it changes.
    """
    before, (m.frame, m.node) = (m.frame, m.node), (catcher.frame, catcher.statement)
    key = branch_key(m.frame.source, m.node)
    fails = truth(m, NonTensor(hash(("fails", key))), False)
    m.chooser.branches[key].is_failure = True
    m.frame, m.node = before
    return fails


def _depends_on_data(m: Machine, condition: ast.expr) -> bool:
    """Evaluate an asserted condition, take it to hold, and say whether it read a tensor."""
    if isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And):
        operands = [_depends_on_data(m, each) for each in condition.values]
        return any(operands)
    if not isinstance(condition, (ast.Compare, ast.Call)):
        test(m, condition, True, firm=True)
        return False
    value = m.evaluate(condition)
    m.node = condition
    truth(m, value, True, firm=True)
    return isinstance(value, Tensor) and value.is_tensor


def attempt(m: Machine, node: ast.Try | TryStar) -> tuple[Flow | None, ast.ExceptHandler | None]:
    """How a `try` block ends, and the handler that takes over from a failed assertion."""
    handler = next(filter(_catches, node.handlers), None)
    if handler is None and not node.finalbody:
        return m.execute(node.body), None
    nesting, frame, reversals = m.nesting, m.frame, m.chooser.reversals
    outer = nesting.catcher
    # A failure that only passed through would skip the `finally`, so none starts within one.
    goes_on = handler is not None and not isinstance(handler.body[-1], _LEAVES)
    # Only a failure after one update and before the next can leave an old graph in a variable.
    passes = m.autograd.backwards
    may_fail = goes_on and passes and passes[-1] in m.autograd.stepped and not frame.source.is_model
    nesting.catcher = Catcher(frame, node, len(passes)) if may_fail else None
    try:
        return m.execute(node.body), None
    except _FailedError:
        m.frame, m.chooser.reversals = frame, reversals
        return Flow.RAISE, handler
    finally:
        nesting.catcher = outer


def _catches(handler: ast.ExceptHandler) -> bool:
    kinds = getattr(handler.type, "elts", [handler.type])
    return any(each is None or last_name(each) in _CATCHING for each in kinds)
