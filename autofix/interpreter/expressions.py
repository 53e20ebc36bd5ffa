"""Evaluating expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from autofix import limits
from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.values import (
    NONE,
    Const,
    Dict,
    External,
    Frame,
    Instance,
    Kind,
    NonTensor,
    Seq,
    Slice,
    Value,
    constant,
    tuple_of,
)
from autofix.index.scopes import local_names
from autofix.interpreter import (
    calls,
    classes,
    conditions,
    containers,
    dotted_names,
    loops,
    operators,
    registries,
    texts,
)
from autofix.interpreter.builtins import BUILTINS
from autofix.interpreter.imports import global_in
from autofix.interpreter.machine import Machine

# A constant that is used again need not work out its term again.
_text, _integer = lru_cache(4096)(Const), lru_cache(4096)(Const)


def evaluate(m: Machine, node: ast.expr) -> Value:
    if type(node) is ast.Name:  # half of all expressions
        value = m.frame.variables.get(node.id) or _name(m, node)
    elif type(node) is ast.Attribute:
        owner = evaluate(m, node.value)
        m.node = node
        own = owner.attributes.get(node.attr) if type(owner) is Instance else None
        value = own or classes.attribute(m, owner, node.attr)
    else:
        value = _HANDLERS[type(node)](m, node)
    if m.log.trace is not None:
        m.node = node
        if node in m.chooser.known_tensors and isinstance(value, Tensor):
            value.is_tensor = True
        m.log.trace.read(m.here, value)
    return value


def _unsupported(m: Machine, node: ast.expr) -> Value:
    m.note_guess()
    return m.unknown()


def _constant(m: Machine, node: ast.Constant) -> Value:
    value = node.value
    if type(value) is str:
        m.autograd.uses_accelerator |= value.startswith("cuda")
        return _text(value)
    return _integer(value) if type(value) is int else NONE if value is None else Const(value)


def _name(m: Machine, node: ast.Name) -> Value:
    name = node.id
    frame: Frame = m.frame
    if m.log.is_observed and _is_unbound(frame, name):
        m.node = node
        m.fault(f"{name} is local, and has no value yet")
    while frame.enclosing is not None:
        if name in frame.variables:
            return frame.variables[name]
        if frame.defines and (member := classes.own_member(m, frame.defines, name)):
            return member
        frame = frame.enclosing
    is_resolved = frame.resolved is not None and name in frame.resolved
    found = frame.variables.get(name) if is_resolved else global_in(m, frame, name)
    found = found or BUILTINS.get(name)
    if found is not None:
        return found
    if name in ("object", "__name__"):
        return External(name) if name == "object" else dotted_names.own_name(frame.source)
    m.node = node
    m.fault(f"{name} is not defined")
    return m.globals.externals.setdefault(f"global {name}", Unknown(hash(name)))


def _is_unbound(frame: Frame, name: str) -> bool:
    function = frame.definition
    return (
        function is not None and frame.host is frame and name in local_names(frame.source, function)
    )


def _call(m: Machine, node: ast.Call) -> Value:
    target = node.func
    if type(target) is ast.Attribute:
        receiver = evaluate(m, target.value)
        arguments = calls.evaluate_arguments(m, node)
        m.node = node
        return calls.call_method(m, receiver, target.attr, arguments)
    callee = evaluate(m, target)
    arguments = calls.evaluate_arguments(m, node)
    m.node = node
    return calls.call(m, callee, arguments)


def _binary(m: Machine, node: ast.BinOp) -> Value:
    left, right = evaluate(m, node.left), evaluate(m, node.right)
    m.node = node
    result = operators.operate(m, operators.NAMES[type(node.op)], left, right)
    is_unknown = type(result) is NonTensor or type(result) is Unknown
    if is_unknown and type(node.op) is ast.Sub and constant(right) == 1:
        m.chooser.last_indices.add(result)
    return result


def _unary(m: Machine, node: ast.UnaryOp) -> Value:
    operand = evaluate(m, node.operand)
    m.node = node
    if isinstance(node.op, ast.Not):
        return conditions.negate(operand)
    if isinstance(node.op, ast.UAdd):
        return operand
    is_negation = isinstance(node.op, ast.USub)
    if isinstance(operand, Tensor):
        return m.library.operate(m, "neg" if is_negation else "invert", [operand])
    if not is_negation and isinstance(operand, NonTensor) and operand.kind is not Kind.NUMBER:
        return NonTensor(
            hash(("invert", operand.identity)), operand.kind
        )  # a mask, and no position
    if is_negation and type(operand) is Const and type(operand.value) is int:
        return _integer(-operand.value)
    return operators.operate(m, "sub", Const(0 if is_negation else -1), operand)


def _boolean(m: Machine, node: ast.BoolOp) -> Value:
    for operand in node.values[:-1]:
        value = evaluate(m, operand)
        m.node = operand
        if conditions.truth(m, value) == isinstance(node.op, ast.Or):
            return value
    return evaluate(m, node.values[-1])


def _compare(m: Machine, node: ast.Compare) -> Value:
    left = evaluate(m, node.left)
    result: Value = NONE
    for position, op in enumerate(node.ops):
        if position and not conditions.truth(m, result):
            break
        right = evaluate(m, node.comparators[position])
        m.node = node
        result, left = conditions.compare(m, op, left, right), right
    return result


def _conditional(m: Machine, node: ast.IfExp) -> Value:
    return evaluate(m, node.body if conditions.choose_arm(m, node.test) else node.orelse)


def _subscript(m: Machine, node: ast.Subscript) -> Value:
    owner, key = evaluate(m, node.value), evaluate(m, node.slice)
    m.node = node
    return containers.item(m, owner, key)


def _slice(m: Machine, node: ast.Slice) -> Value:
    lower = evaluate(m, node.lower) if node.lower else NONE
    upper = evaluate(m, node.upper) if node.upper else NONE
    return Slice((lower, upper, evaluate(m, node.step) if node.step else NONE))


def _fits(m: Machine, members: list[ast.expr]) -> bool:
    if len(members) > limits.LITERAL_LENGTH:
        m.note_guess()
    return len(members) <= limits.LITERAL_LENGTH


def _sequence(m: Machine, node: ast.List | ast.Tuple | ast.Set) -> Value:
    result = Seq([], "tuple" if isinstance(node, ast.Tuple) else "list")
    result.exact = _fits(m, node.elts)
    for element in node.elts[: limits.LITERAL_LENGTH]:
        if type(element) is ast.Starred:
            spread = m.collect(evaluate(m, element.value))
            result = operators.joined(
                m, result.items + spread.items, result.kind, result.exact and spread.exact
            )
        else:
            result.items.append(evaluate(m, element))
    return result


def _dictionary(m: Machine, node: ast.Dict) -> Value:
    result = Dict()
    result.exact = _fits(m, node.values)
    result.is_registry = not node.values and registries.is_import_time(m)
    for key_node, value_node in zip(node.keys[: limits.LITERAL_LENGTH], node.values, strict=False):
        key = evaluate(m, key_node) if key_node else None
        value = evaluate(m, value_node)
        if key is not None:
            result.entries[key.term()] = key, value
        elif isinstance(value, Dict):
            result.entries.update(value.entries)
            if value.loaded is not None:
                result.exact, result.loaded = False, value.loaded
        else:
            result.exact = False
    return result


def _generator(m: Machine, node: ast.GeneratorExp | ast.ListComp | ast.SetComp) -> Value:
    stream = loops.comprehension(m, node.generators, lambda: evaluate(m, node.elt))
    return stream if isinstance(node, ast.GeneratorExp) else m.collect(stream)


def _dictionary_comprehension(m: Machine, node: ast.DictComp) -> Value:
    def entry() -> Value:
        return tuple_of(evaluate(m, node.key), evaluate(m, node.value))

    pairs, result = m.collect(loops.comprehension(m, node.generators, entry)), Dict()
    for pair in pairs.items:
        assert isinstance(pair, Seq)
        result.entries[pair.items[0].term()] = pair.items[0], pair.items[1]
    result.exact = pairs.exact
    return result


def _formatted(m: Machine, node: ast.JoinedStr) -> Value:
    parts = [
        evaluate(m, getattr(p, "value", p) if type(p) is not ast.Constant else p)
        for p in node.values
    ]
    is_formatted = any(
        isinstance(p, ast.FormattedValue) and (p.format_spec or p.conversion != -1)
        for p in node.values
    )
    is_plain = not is_formatted and all(isinstance(part, Const) for part in parts)
    if is_plain and containers.can_fold_text(*map(constant, parts)):
        return Const("".join(str(getattr(part, "value", "")) for part in parts))
    identity = tuple_of(*[classes.shown(m, part) for part in parts]).term()
    return NonTensor(identity) if is_formatted else texts.joined(m, identity, parts)


def _named(m: Machine, node: ast.NamedExpr) -> Value:
    value = m.frame.host.variables[node.target.id] = evaluate(m, node.value)
    return value


def _yield(m: Machine, node: ast.Yield) -> Value:
    return loops.run_yield(m, evaluate(m, node.value) if node.value else NONE)


def _yield_from(m: Machine, node: ast.YieldFrom) -> Value:
    frame = m.frame

    def pass_on(item: Value) -> None:
        producer, m.frame = m.frame, frame
        loops.run_yield(m, item)
        m.frame = producer

    m.each(evaluate(m, node.value), pass_on)
    return NONE


def _inner(m: Machine, node: ast.Await | ast.Starred) -> Value:
    return evaluate(m, node.value)


_HANDLERS: dict[type[ast.expr], Callable[[Machine, Any], Value]] = {
    **dict.fromkeys(ast.expr.__subclasses__(), _unsupported),
    ast.Constant: _constant,
    ast.Call: _call,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.List: _sequence,
    ast.Tuple: _sequence,
    ast.Set: _sequence,
    ast.Dict: _dictionary,
    ast.GeneratorExp: _generator,
    ast.ListComp: _generator,
    ast.SetComp: _generator,
    ast.DictComp: _dictionary_comprehension,
    ast.JoinedStr: _formatted,
    ast.NamedExpr: _named,
    ast.Lambda: calls.make_function,
    ast.Yield: _yield,
    ast.YieldFrom: _yield_from,
    ast.Await: _inner,
    ast.Starred: _inner,
}
