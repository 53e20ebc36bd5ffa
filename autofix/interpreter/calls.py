"""Defining functions and calling whatever can be called."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from dataclasses import replace

from autofix import limits
from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.values import (
    NONE,
    Arguments,
    Bound,
    Class,
    Const,
    Consumer,
    Dict,
    External,
    Frame,
    Function,
    Instance,
    Kind,
    NonTensor,
    OpenDefault,
    Seq,
    Stream,
    Value,
    constant,
)
from autofix.index.function_facts import is_generator
from autofix.index.sites import names_in, nodes_in, sites_in
from autofix.interpreter import containers, defaults, texts
from autofix.interpreter.classes import attribute, instantiate, member_of
from autofix.interpreter.machine import Flow, Machine, RunEndedError
from autofix.interpreter.native import Builtin
from autofix.interpreter.state import SpentLimit
from autofix.syntax.source import FunctionNode, Source, per_source

_CUTS = frozenset({".detach", ".no_grad", "no_grad", ".data", ".item", ".numpy", ".inference_mode"})
_TURNS_GRADIENTS_OFF = re.compile(r"no_?grad|inference")
_INITIALISES = re.compile(r"_?(?:reset_parameters|init\w*_weights?|_?initialize\w*_weights)")
_BINDINGS = {
    "staticmethod": "staticmethod",
    "classmethod": "classmethod",
    "property": "property",
    "cached_property": "property",
}


def make_function(m: Machine, node: FunctionNode | ast.Lambda) -> Function:
    frame = m.frame
    scope = frame.enclosing if frame.defines and frame.enclosing else frame
    function = Function(node, scope, frame.defines)
    if frame.enclosing is not None:
        for default in node.args.defaults:
            if isinstance(default, ast.Name):
                function.captured_defaults[default] = m.evaluate(default)
    return function


def define_function(m: Machine, node: FunctionNode) -> None:
    value: Value = make_function(m, node)
    for decorator in reversed(node.decorator_list):
        name = _last_name(decorator)
        if name in _BINDINGS and isinstance(value, (Function, Builtin)):
            value = replace(value, binding=_BINDINGS[name])
            continue
        wrapped = _decorated(m, decorator, value)
        if isinstance(wrapped, (Function, Builtin)):
            value = wrapped
        else:
            m.node = decorator
            m.note_guess()  # An unseen decorator most likely calls the function.
            value = m.unknown(node.name) if is_kernel(m.frame.source, node) else value
    m.frame.variables[node.name] = value


@per_source
def is_kernel(source: Source, node: FunctionNode) -> bool:
    """Whether a decorated function only fills its arguments by element, as a GPU kernel does."""
    given, names = {each.arg for each in node.args.args}, names_in(source, node)
    targets = [getattr(each, "target", each) for each, _ in sites_in(source, node)]
    fills = all(getattr(getattr(each, "value", None), "id", "") in given for each in targets)
    fills &= all(isinstance(each, ast.Subscript) for each in targets)
    return bool(targets) and fills and names.isdisjoint(("return", "torch", "self"))


def _decorated(m: Machine, decorator: ast.expr, function: Value) -> Value | None:
    """The decorated function, or None if the decorator is unseen or runs for too long."""

    def decorate() -> Value | None:
        if _is_bookkeeping(m, decorator):
            return function
        wrapper = m.evaluate(decorator)
        if isinstance(wrapper, (External, Unknown)):
            wrapper = guessed_manager(m, decorator) or wrapper
        m.node = decorator
        is_seen = isinstance(wrapper, (Function, Builtin, Instance, Bound))
        return m.call(wrapper, Arguments([function])) if is_seen else None

    return _within_budget(m, limits.DECORATOR_STEPS, decorate)


def _is_bookkeeping(m: Machine, decorator: ast.expr) -> bool:
    """Whether a package's decorator never mentions gradients, and so only documents or checks."""
    if not m.packages.are_read:
        return False
    wrapper = m.evaluate(decorator.func if isinstance(decorator, ast.Call) else decorator)
    if not isinstance(wrapper, Function) or not wrapper.scope.source.is_installed:
        return False
    names = names_in(wrapper.scope.source, wrapper.node)
    return names.isdisjoint((*_CUTS, ".clone", ".set_grad_enabled"))


def _within_budget(m: Machine, steps: int, work: Callable[[], Value | None]) -> Value | None:
    """The work's result, or None if it takes more than `steps`. The run then goes on without it."""
    budget, frame, node, reversals = m.budget, m.frame, m.node, m.chooser.reversals
    last_step = budget.last_step
    budget.last_step = min(last_step, budget.steps + steps * budget.scale)
    cuts = m.log.spent[SpentLimit.STEPS]
    try:
        return work()
    except RunEndedError:
        if budget.steps <= budget.last_step or budget.last_step == last_step:
            raise
        m.frame, m.node, m.chooser.reversals = frame, node, reversals
        m.log.spent[SpentLimit.STEPS] = cuts
        return None
    finally:
        budget.last_step = last_step


def _last_name(node: ast.expr) -> str:
    named = node.func if isinstance(node, ast.Call) else node
    return getattr(named, "attr", "") or getattr(named, "id", "")


def guessed_manager(m: Machine, node: ast.expr) -> Value | None:
    """`no_grad` for unseen code whose name says that it turns gradients off, else None."""
    if _TURNS_GRADIENTS_OFF.search(_last_name(node)):
        return m.call(m.library.imported(m, "torch.no_grad"), Arguments([]))
    return None


def evaluate_arguments(m: Machine, node: ast.Call) -> Arguments:
    arguments = Arguments([], {})
    for argument in node.args:
        if type(argument) is ast.Starred:
            value = m.evaluate(argument.value)
            if isinstance(value, (Unknown, NonTensor)):
                arguments.is_open = True
                arguments.spread = value
            else:
                m.node = argument.value
                arguments.positional += m.collect(value).items
        else:
            arguments.positional.append(m.evaluate(argument))
    for keyword in node.keywords:
        value = m.evaluate(keyword.value)
        if keyword.arg is not None:
            arguments.named[keyword.arg] = value
        elif isinstance(value, Dict):
            arguments.named.update(value.named())
            arguments.is_open |= not value.exact
        else:
            arguments.is_open = True
    return arguments


def call(m: Machine, callee: Value, arguments: Arguments) -> Value:
    if type(callee) is Bound:
        function, receiver = callee.function, callee.receiver
        if type(function) is Builtin and function.method and type(receiver) is Instance:
            return function.method(m, receiver, arguments)
        return call(m, function, arguments.after(receiver))
    if type(callee) is Builtin:
        return callee.handler(m, arguments)
    if type(callee) is Function:
        return call_function(m, callee, arguments)
    if type(callee) is Instance or type(callee) is Class:
        return _call_object(m, callee, arguments)
    if type(callee) is External:
        return m.library.call_external(m, callee.name, arguments)
    if isinstance(callee, Tensor):
        return m.library.call(m, callee, arguments)
    if isinstance(callee, NonTensor):
        result = m.unique(hash((callee.identity, arguments.term())))
        m.log.effects.append(result)
        m.note_guess()
        return NonTensor(result, callee.kind)
    return m.library.call(m, Unknown(callee.term()), arguments)


def _call_object(m: Machine, callee: Instance | Class, arguments: Arguments) -> Value:
    """Call a class or an object, counting the depth, since that may recur through no function."""
    if m.budget.open_calls > limits.NESTED_OBJECT_CALLS:
        raise RecursionError
    m.budget.open_calls += 1
    try:
        if isinstance(callee, Class):
            return m.library.construct(m, callee) or instantiate(m, callee, arguments)
        return call(m, attribute(m, callee, "__call__"), arguments)
    finally:
        m.budget.open_calls -= 1


def call_method(m: Machine, receiver: Value, name: str, arguments: Arguments) -> Value:
    if isinstance(receiver, Tensor):
        return m.library.call_method(m, receiver, name, arguments)
    if name in ("detach", "clone"):
        if isinstance(receiver, (Seq, Dict)):
            m.fault(f"a container has no {name}")
            return m.unknown()
        if isinstance(receiver, NonTensor) or (
            isinstance(receiver, Instance) and not member_of(m, receiver.cls, name)
        ):
            m.fault(f"no tensor, so no {name}")
    if type(receiver) is Seq and name not in receiver.fields:
        return containers.sequence_method(m, receiver, name, arguments)
    if type(receiver) is Dict and hasattr(dict, name):
        return containers.dictionary_method(m, receiver, name, arguments)
    if isinstance(receiver, Const):
        return containers.constant_method(m, receiver, name, arguments)
    if name == "__get__" and isinstance(receiver, Function):
        return Bound(receiver, arguments.first())
    if type(receiver) is NonTensor and (text := texts.text_method(m, receiver, name, arguments)):
        return text
    node = m.node
    method = attribute(m, receiver, name)
    m.node = node
    result = call(m, method, arguments)
    if type(receiver) is NonTensor and name in defaults.PARSER_METHODS:
        defaults.note_parser_call(m, name, arguments, result)
    return result


def call_function(m: Machine, function: Function, arguments: Arguments) -> Value:
    if function.scope.source.is_installed:
        return _call_installed(m, function, arguments)
    return _enter(m, function, arguments)


def _call_installed(m: Machine, function: Function, arguments: Arguments) -> Value:
    """Call a package's function. One that takes too long is given up on, and counts as unseen."""
    source, node = function.scope.source, function.node
    is_setup = not (m.autograd.backwards or m.nesting.forwards)
    is_initialiser = is_setup and _INITIALISES.fullmatch(getattr(node, "name", ""))
    if is_initialiser and "return" not in names_in(source, node):
        return NONE
    is_helper = all(isinstance(each, (Const, NonTensor)) for each in arguments.all())
    if m.frame.source.is_installed and not is_helper:
        return _enter(m, function, arguments)
    is_helper &= m.frame.source.is_installed and function.owner is None
    steps = limits.PACKAGE_HELPER_STEPS if is_helper else limits.PACKAGE_CALL_STEPS
    result = _within_budget(m, steps, lambda: _enter(m, function, arguments))
    return result or m.library.call(m, Unknown(hash((source.path, node.lineno))), arguments)


def _enter(m: Machine, function: Function, arguments: Arguments) -> Value:
    node, caller, call_node = function.node, m.frame, m.node
    if caller.depth >= limits.CALL_DEPTH + limits.PACKAGE_DEPTH * m.packages.are_read or (
        node in m.log.functions and _is_too_recursive(caller, function, arguments)
    ):
        m.note_limit(SpentLimit.DEPTH)
        return m.unknown("deep")
    if (
        m.nesting.forwards
        and caller.depth > limits.HELPER_DEPTH[m.budget.is_brief] * m.budget.scale
        and _is_deep_helper(function, arguments)
        and getattr(node, "name", "") not in m.chooser.wanted_names
    ):
        m.note_limit(SpentLimit.DEPTH)
        return m.library.call(m, Unknown(function.scope.source.origin(node.lineno)), arguments)
    if arguments.named and _is_meant_for_another(m, function, arguments):
        m.note_guess()
        return m.unknown("raised")
    frame = Frame(function.scope.source, function.scope, caller, call_node, function)
    if node in m.log.functions:
        m.log.calls[node].add(call_node)
    else:
        m.log.calls[node], m.log.functions[node] = {call_node}, frame.source
    bind_parameters(m, frame, function, arguments)
    if not is_generator(frame.source, node):
        return _run(m, frame, node)

    def push(consume: Consumer) -> None:
        frame.on_yield = consume
        _run(m, frame, node)

    return Stream(push, exact=False)


def _is_meant_for_another(m: Machine, function: Function, arguments: Arguments) -> bool:
    """Whether the call means another class's method: it lacks a keyword and has a foreign one."""
    node = function.node
    if function.owner is None or len(arguments.positional) != 1 or arguments.is_open:
        return False
    is_decorated = not isinstance(node, ast.Lambda) and bool(node.decorator_list)
    if is_decorated or m.frame.source.is_model or function.scope.source.is_model:
        return False  # a decorator may supply the rest, and a description is not that exact
    required = node.args.args[1 : len(node.args.args) - len(node.args.defaults)]
    names = {each.arg for each in (*node.args.args, *node.args.kwonlyargs)}
    is_foreign = not names.issuperset(arguments.named)
    return is_foreign and any(each.arg not in arguments.named for each in required)


def _is_deep_helper(function: Function, arguments: Arguments) -> bool:
    """Whether the callee is a plain function on tensors that neither writes nor cuts a graph."""
    source, node = function.scope.source, function.node
    if function.owner is not None or source.is_model or function.scope.enclosing is not None:
        return False
    return _is_inert(source, node) and any(
        isinstance(v, Tensor) and v.is_tensor for v in arguments.positional
    )


@per_source
def _is_inert(source: Source, node: FunctionNode | ast.Lambda) -> bool:
    returns = isinstance(node, ast.Lambda) or ast.Return in map(type, nodes_in(node))
    return returns and not sites_in(source, node) and _CUTS.isdisjoint(names_in(source, node))


def _is_too_recursive(frame: Frame | None, function: Function, arguments: Arguments) -> bool:
    source = function.scope.source
    if source.is_model and (not source.is_installed or isinstance(arguments.first(), Instance)):
        return False
    depth, node = 0, function.node
    while frame is not None:
        if frame.function is not None and frame.function.node is node:
            depth += 1
        frame = frame.caller
    # A walk down an unknown only meets more unknowns.
    is_blind = getattr(arguments.first(), "owner", None) is not None
    return depth >= limits.RECURSION - is_blind


def _run(m: Machine, frame: Frame, node: FunctionNode | ast.Lambda) -> Value:
    caller, call_node = m.frame, m.node
    m.frame = frame
    try:
        if isinstance(node, ast.Lambda):
            return m.evaluate(node.body)
        # A path that raises is not the one that the program takes, so its result is anything.
        return m.unknown("raised") if m.execute(node.body) is Flow.RAISE else frame.result
    finally:
        m.frame, m.node = caller, call_node


def bind_parameters(m: Machine, frame: Frame, function: Function, arguments: Arguments) -> None:
    signature, variables = function.node.args, frame.variables
    ordered = signature.posonlyargs + signature.args if signature.posonlyargs else signature.args
    given, named = arguments.positional, arguments.named.copy()
    defaults, count = signature.defaults, len(given)
    first_default = len(ordered) - len(defaults)
    for position, parameter in enumerate(ordered):
        name = parameter.arg
        if position < count:
            variables[name] = given[position]
        elif name in named:
            variables[name] = named.pop(name)
        elif position >= first_default:
            value = default_value(m, function, defaults[position - first_default])
            variables[name] = _as_option(function, name, value) if arguments.is_open else value
        elif arguments.spread is not None:
            variables[name] = m.item(arguments.spread, Const(position - count))
        else:
            variables[name] = m.unknown(name)
    for position, parameter in enumerate(signature.kwonlyargs):
        name, default = parameter.arg, signature.kw_defaults[position]
        if name in named:
            variables[name] = named.pop(name)
        else:
            variables[name] = default_value(m, function, default) if default else m.unknown(name)
    if signature.vararg:
        extra = given[len(ordered) :]
        variables[signature.vararg.arg] = (not extra and arguments.spread) or Seq(extra, "tuple")
    if signature.kwarg:
        rest = variables[signature.kwarg.arg] = Dict.of(named)
        rest.exact = not arguments.is_open


def _as_option(function: Function, name: str, default: Value) -> Value:
    """A constructor's default as an option, which keywords from out of sight may have replaced."""
    is_own = getattr(function.node, "name", "") == "__init__" and not function.scope.source.is_model
    value = constant(default)
    if is_own and isinstance(value, bool):
        return NonTensor(hash((function.scope.source.path, name)), Kind.OTHER, value)
    return OpenDefault(value) if is_own and isinstance(value, float) else default


def default_value(m: Machine, function: Function, default: ast.expr) -> Value:
    if isinstance(default, ast.Constant):
        return NONE if default.value is None else Const(default.value)
    if default not in function.captured_defaults:
        frame, node = m.frame, m.node
        m.frame = function.scope
        try:
            function.captured_defaults[default] = m.evaluate(default)
        finally:
            m.frame, m.node = frame, node
    return function.captured_defaults[default]
