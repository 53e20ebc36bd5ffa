"""Executing statements."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from autofix import limits
from autofix.backports import TryStar
from autofix.domain.tensors import Tensor
from autofix.domain.trace import Holder
from autofix.domain.values import NONE, Const, Frame, Instance, NonTensor, Seq, Stream, Value
from autofix.index.sites import nodes_in, sites_in
from autofix.interpreter import (
    assertions,
    calls,
    classes,
    containers,
    idle,
    imports,
    loops,
    operators,
)
from autofix.interpreter.branches import branch_key
from autofix.interpreter.conditions import choose_arm, compare, test, truth
from autofix.interpreter.expressions import evaluate
from autofix.interpreter.machine import Flow, Machine
from autofix.syntax.source import Source, per_source


def execute(m: Machine, block: list[ast.stmt]) -> Flow | None:
    budget, log = m.budget, m.log
    for statement in block:
        steps = budget.steps = budget.steps + 1
        if steps > budget.last_step:
            m.check_budget()
        m.node, began = statement, m.time
        log.statements[statement] = source = m.frame.source
        if m.autograd.grad_enabled:
            log.statements_with_grad[statement] = source
        if statement in m.idle.statements and (earlier := idle.pass_over(m, statement)):
            flow = None if earlier.result is None else Flow.RETURN
        else:
            flow = _HANDLERS.get(type(statement), _nothing)(m, statement)
            if budget.steps - steps >= limits.IDLE_STEPS and m.idle.is_allowed:
                idle.note_if_idle(m, statement, flow, began, steps)
        if flow is not None:
            return flow
    return None


def _nothing(m: Machine, statement: ast.stmt) -> None:
    return None


def assign(m: Machine, target: ast.expr, value: Value) -> None:
    if type(target) is ast.Name:
        frame = m.frame
        if frame.outer_names is not None:
            frame = frame.outer_names.get(target.id, frame)
        frame.variables[target.id] = value
        if m.log.trace is not None:
            m.node = target
            m.note_store(Holder.VARIABLE, None, value)
    elif isinstance(target, ast.Attribute):
        owner = evaluate(m, target.value)
        m.node = target
        classes.set_attribute(m, owner, target.attr, value)
    elif isinstance(target, ast.Subscript):
        owner, key = evaluate(m, target.value), evaluate(m, target.slice)
        m.node = target
        containers.set_item(m, owner, key, value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        m.node = target
        for inner, part in zip(target.elts, _spread(m, target.elts, value), strict=True):
            assign(m, inner.value if type(inner) is ast.Starred else inner, part)


def _spread(m: Machine, targets: list[ast.expr], value: Value) -> list[Value]:
    kinds = list(map(type, targets))
    if ast.Starred not in kinds:
        return loops.unpack(m, value, len(targets))
    star = kinds.index(ast.Starred)
    if isinstance(value, NonTensor):
        return [NonTensor(hash((value.identity, n)), value.kind) for n in range(len(targets))]
    is_known = isinstance(value, Seq) and len(value.items) >= len(targets) - 1
    items = m.collect(value).items if is_known else loops.unpack(m, value, len(targets))
    end = len(items) - (len(targets) - star - 1)
    return [*items[:star], Seq(items[star:end], exact=is_known), *items[end:]]


def _expression(m: Machine, node: ast.Expr) -> None:
    if not isinstance(node.value, ast.Constant):
        evaluate(m, node.value)


_COMPUTES_A_FLAG = frozenset({ast.Compare, ast.BoolOp, ast.UnaryOp})


def _assign(m: Machine, node: ast.Assign) -> None:
    value = evaluate(m, node.value)
    if type(node.value) is ast.BinOp and type(node.value.op) is ast.Add:
        if m.nesting.is_later and _counts(m.frame.source, node):
            value = loops.widened(m, evaluate(m, node.value.left), value)
        if isinstance(value, Tensor) and _adds_to_itself(m.frame.source, node):
            m.node = node
            m.note_growth(None, value)
    elif type(node.value) in _COMPUTES_A_FLAG:
        m.log.flags.add((node, bool(value.value) if type(value) is Const else None))
    for target in node.targets:
        assign(m, target, value)


@per_source
def _adds_to_itself(source: Source, node: ast.Assign) -> bool:
    match node:
        case ast.Assign([ast.Name(name)], ast.BinOp(ast.Name(same), ast.Add())):
            return name == same
        case ast.Assign([ast.Attribute(attr=name)], ast.BinOp(ast.Attribute(attr=same), ast.Add())):
            return name == same
    return False


@per_source
def _counts(source: Source, node: ast.Assign) -> bool:
    """Whether the statement has the form `n = n + 1`."""
    match node:
        case ast.Assign([target], ast.BinOp(left, ast.Add(), ast.Constant())):
            return isinstance(left, (ast.Name, ast.Attribute)) and ast.unparse(left) == ast.unparse(
                target
            )
    return False


def _annotated(m: Machine, node: ast.AnnAssign) -> None:
    if node.value is not None:
        assign(m, node.target, evaluate(m, node.value))


def _augmented(m: Machine, node: ast.AugAssign) -> None:
    target = node.target
    old, operand = evaluate(m, target), evaluate(m, node.value)
    m.node = node
    new = operators.augment(m, operators.NAMES[type(node.op)], old, operand)
    if type(node.op) is ast.Add and isinstance(new, Tensor):
        m.note_growth(None, new)
    if m.nesting.is_later:
        new = loops.widened(m, old, new)
    is_view = isinstance(old, Tensor) and old.made is not None and old.made.node is target
    if new is not old or (isinstance(target, ast.Subscript) and not is_view):
        assign(m, target, new)
    elif isinstance(target, (ast.Name, ast.Attribute)):
        m.node = target
        is_name = isinstance(target, ast.Name)
        if m.log.trace is not None:
            owner = None if isinstance(target, ast.Name) else evaluate(m, target.value)
            m.node = target
            m.note_store(Holder.VARIABLE if is_name else Holder.ATTRIBUTE, owner, new)


def _return(m: Machine, node: ast.Return) -> Flow:
    m.frame.result = evaluate(m, node.value) if node.value else NONE
    if type(m.frame.result) is Tensor and _should_be_a_tuple(m.frame):
        m.frame.result = m.unknown()
    return Flow.RETURN


def _should_be_a_tuple(frame: Frame) -> bool:
    """Whether the caller unpacks the result, and so means the option that returns a tuple."""
    if not (frame.definition and _returns_a_tuple(frame.source, frame.definition) and frame.caller):
        return False
    match frame.call and frame.caller.source.parents.get(frame.call):
        case ast.Assign([ast.Tuple()]):
            return True
    return False


@per_source
def _returns_a_tuple(source: Source, function: ast.AST) -> bool:
    returns = (each for each in nodes_in(function) if type(each) is ast.Return)
    return any(type(each.value) is ast.Tuple for each in returns)


def _gives_up(arm: list[ast.stmt]) -> bool:
    """Whether an arm only leaves: an error, a guard clause, or a skipped round."""
    last = arm[-1] if arm else None
    if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call):
        called = last.value.func
        return (getattr(called, "attr", "") or getattr(called, "id", "")) in ("exit", "quit")
    if isinstance(last, ast.Assert):
        return isinstance(last.test, ast.Constant) and not last.test.value
    is_bare = isinstance(last, (ast.Break, ast.Continue)) or (
        isinstance(last, ast.Return) and isinstance(last.value, ast.Constant | None)
    )
    return isinstance(last, ast.Raise) or (is_bare and len(arm) == 1)


def _saves_less(arm: list[ast.stmt]) -> bool:
    """Whether a short arm checkpoints or freezes, and so hides what the other would show."""
    for node in (each for statement in arm[:3] if len(arm) <= 3 for each in nodes_in(statement)):
        match node:
            case ast.Call(ast.Attribute(attr="checkpoint") | ast.Name("checkpoint")):
                return True
            case ast.Call(ast.Attribute(attr="requires_grad_"), [ast.Constant(False)]):
                return True
            case ast.Assign([ast.Attribute(attr="requires_grad")], ast.Constant(False)):
                return True
    return False


@per_source
def _expectation(source: Source, node: ast.If) -> tuple[bool | None, bool]:
    """The likelier outcome, and whether the other is not worth a run."""
    if _gives_up(node.body) or _gives_up(node.orelse):
        return not _gives_up(node.body), True
    arms = [_saves_less(arm) for arm in (node.body, node.orelse)]
    if arms[0] != arms[1]:
        return arms[1], False
    last = node.body[-1]
    leaves = isinstance(last, (ast.Return, ast.Continue)) and not node.orelse
    if isinstance(last, ast.Return) and (function := source.function(node)):
        # In a row of `if ...: return`, with nothing or an error at its end, one of them is taken.
        leaves &= not isinstance(function.body[-1], (ast.Raise, ast.If))
    return False if leaves else None, isinstance(last, ast.Break)


def _if(m: Machine, node: ast.If) -> Flow | None:
    default, firm = _expectation(m.frame.source, node)
    if firm and default is None:
        default = (
            m.nesting.is_later_iteration
        )  # what ends an episode does happen, but not before its first step
    m.chooser.forget_latest()
    taken = choose_arm(m, node.test, default, firm=firm)
    if m.chooser.latest and not node.orelse and taken == (default is False) and not firm:
        m.chooser.latest.hides_code = True
        m.chooser.latest.hides_write |= not taken and bool(sites_in(m.frame.source, node))
    return execute(m, node.body if taken else node.orelse)


def _match(m: Machine, node: ast.Match) -> Flow | None:
    subject = evaluate(m, node.subject)
    for case in node.cases:
        pattern = case.pattern
        if isinstance(pattern, ast.MatchValue):
            matches = compare(m, ast.Eq(), subject, evaluate(m, pattern.value))
        elif isinstance(pattern, ast.MatchAs) and pattern.pattern is None:
            matches = Const(True)
        else:
            matches = NonTensor(hash((subject.term(), ast.dump(pattern))))
        m.node = case.body[0]
        if truth(m, matches):
            for capture in ast.walk(pattern):
                if isinstance(capture, ast.MatchAs) and capture.name:
                    m.frame.variables[capture.name] = subject if capture is pattern else m.unknown()
            if case.guard is None or test(m, case.guard):
                return execute(m, case.body)
    return None


def _within(m: Machine, manager: Value, body: Callable[[Value], None]) -> None:
    if isinstance(manager, Stream):
        entered: list[Value] = []

        def once(value: Value) -> None:
            if not entered:
                entered.append(value)
                body(value)

        manager.push(once)
        once(NONE)
    elif isinstance(manager, Instance) and classes.member_of(m, manager.cls, "__enter__"):
        node = m.node
        entered_value = m.invoke(manager, "__enter__")
        try:
            body(entered_value)
        finally:
            m.node = node
            m.invoke(manager, "__exit__", NONE, NONE, NONE)
    else:
        body(manager)


def _with(m: Machine, node: ast.With | ast.AsyncWith, level: int = 0) -> Flow | None:
    if level == len(node.items):
        return execute(m, node.body)
    item, frame = node.items[level], m.frame
    flow: Flow | None = None

    def body(entered: Value) -> None:
        nonlocal flow
        manager_frame, m.frame = m.frame, frame
        if item.optional_vars is not None:
            assign(m, item.optional_vars, entered)
        flow = _with(m, node, level + 1)
        m.frame = manager_frame

    manager = evaluate(m, item.context_expr)
    m.node = item.context_expr
    if isinstance(manager, Tensor):
        m.note_guess()
        manager = calls.guessed_manager(m, item.context_expr) or manager
    _within(m, manager, body)
    return flow


def _try(m: Machine, node: ast.Try | TryStar) -> Flow | None:
    if node.handlers:
        m.note_guess()
    source, chooser = m.frame.source, m.chooser
    planned = [
        each
        for each in node.handlers
        if chooser.planned_outcome(branch_key(source, each.body[0]), False)
    ]
    planned = node.handlers if imports.fails_to_import(m, node) else planned
    # What is planned to fail does so at once, so that no part of the work is done twice.
    nesting, overlooked = m.nesting, m.nesting.overlooks_guards
    nesting.overlooks_guards &= not node.handlers
    flow, handler = (Flow.RAISE, planned[0]) if planned else assertions.attempt(m, node)
    nesting.overlooks_guards = overlooked
    if node.handlers and flow is Flow.RAISE:
        handler = handler or node.handlers[0]
        if handler.name:
            m.frame.variables[handler.name] = NonTensor(hash("error"))
        flow = execute(m, handler.body)
    elif flow is None:
        flow = execute(m, node.orelse)
    return execute(m, node.finalbody) or flow


def _raise(m: Machine, node: ast.Raise) -> Flow | None:
    source = m.frame.source
    # A package that rejects a working program's arguments has been misread.
    is_overlooked = m.nesting.overlooks_guards or (
        source.is_installed and ast.Try not in map(type, source.ancestors(node))
    )
    if is_overlooked and isinstance(source.parents.get(node), ast.If):
        m.note_guess()
        return None
    return Flow.RAISE


def _delete(m: Machine, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Name):
            m.frame.variables.pop(target.id, None)
        elif isinstance(target, ast.Subscript):
            containers.delete_item(m, evaluate(m, target.value), evaluate(m, target.slice))
        elif isinstance(target, ast.Attribute):
            owner = evaluate(m, target.value)
            if isinstance(owner, Instance):
                owner.attributes.pop(target.attr, None)


def _outer_names(m: Machine, node: ast.Global | ast.Nonlocal) -> None:
    frame = m.frame
    frame.outer_names = frame.outer_names or {}
    for name in node.names:
        home: Frame = frame
        while home.enclosing is not None:
            home = home.enclosing
            if isinstance(node, ast.Nonlocal) and name in home.variables:
                break
        if home.enclosing is None:
            imports.global_in(m, home, name)
        frame.outer_names[name] = home


_HANDLERS: dict[type[ast.stmt], Callable[[Machine, Any], Flow | None]] = {
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Return: _return,
    ast.If: _if,
    ast.Match: _match,
    ast.For: loops.run_for,
    ast.AsyncFor: loops.run_for,
    ast.While: loops.run_while,
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.Try: _try,
    TryStar: _try,
    ast.Assert: assertions.check,
    ast.Delete: _delete,
    ast.Global: _outer_names,
    ast.Nonlocal: _outer_names,
    ast.Break: lambda m, node: Flow.BREAK,
    ast.Continue: lambda m, node: Flow.CONTINUE,
    ast.Raise: _raise,
    ast.FunctionDef: calls.define_function,
    ast.AsyncFunctionDef: calls.define_function,
    ast.ClassDef: classes.define_class,
    ast.Import: imports.import_modules,
    ast.ImportFrom: imports.import_from,
}
