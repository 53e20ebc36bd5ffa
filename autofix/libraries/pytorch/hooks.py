"""Hooks on modules, tensors and optimizers."""

from __future__ import annotations

import ast
from copy import copy
from dataclasses import replace

from autofix.domain.graph import MODULUS, Node
from autofix.domain.tensors import Restriction, Tensor, alias, fresh
from autofix.domain.trace import tensors_in
from autofix.domain.values import NONE, Arguments, Dict, Instance, Seq, Value, likely, tuple_of
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Method, native_class
from autofix.libraries.pytorch.writes import grad_mode
from autofix.model.hazards import HOOKED

BEFORE_FORWARD, AFTER_FORWARD = "_forward_pre_hooks", "_forward_hooks"
BEFORE_STEP, AFTER_STEP = "_optimizer_step_pre_hooks", "_optimizer_step_post_hooks"
_BACKWARD, _BEFORE_BACKWARD = "_backward_hooks", "_backward_pre_hooks"
_FULL = "_full_backward_hooks"


def _remove(m: Machine, handle: Instance, arguments: Arguments) -> Value:
    handle.attributes["is_removed"] = NONE
    return NONE


_HANDLE = native_class("RemovableHandle", {"remove": _remove})


def _handle(m: Machine, arguments: Arguments) -> Instance:
    handle = Instance(_HANDLE, m.unique(hash("handle")))
    handle.attributes.update(arguments.named, hook=arguments.first())
    return handle


def handles(owner: Instance, kind: str) -> list[Instance]:
    """The handle of each hook of this kind that was ever registered, removed or not."""
    listed = owner.attributes.get(kind)
    return [h for h in listed.items if isinstance(h, Instance)] if isinstance(listed, Seq) else []


def _call(m: Machine, handle: Instance, *given: Value) -> Value:
    node = m.node
    is_removed = "is_removed" in handle.attributes
    result = NONE if is_removed else m.call(handle.attributes["hook"], Arguments(list(given)))
    m.node = node
    return result


def _is_picked_by_a_guess(m: Machine) -> bool:
    """Whether a guess picked the module to hook, as when a loop compares names with an option."""
    stack = [(f.source, node) for f, node in m.here().user_stack() if node in f.source.parents]
    around = [outer for source, node in stack for outer in source.ancestors(node)]
    loops = [each for each in around if isinstance(each, ast.For | ast.ListComp)]
    # A function that is given to `apply` picks among the modules as a loop does.
    scopes = [*loops[-1:], *(each for each in [m.frame.definition] if each)]
    tests = (e.test for scope in scopes for e in ast.walk(scope) if isinstance(e, ast.If))
    is_filtered = any(each.ifs for loop in loops for each in getattr(loop, "generators", ()))
    return is_filtered or any(
        m.log.tests.get((test, outcome)) for test in tests for outcome in (True, False)
    )


def _registrar(kind: str, *, is_full: bool = False) -> Method:
    def register(m: Machine, owner: Instance, arguments: Arguments) -> Value:
        if kind not in (BEFORE_FORWARD, AFTER_FORWARD):
            m.note_guess()
        handle = _handle(m, arguments)
        owner.attributes[kind] = Seq([*handles(owner, kind), handle])
        if is_full and not _is_picked_by_a_guess(m):
            owner.attributes[_FULL] = Seq([*handles(owner, _FULL), handle])
        return handle

    return register


def _inputs(handle: Instance, arguments: Arguments) -> list[Value]:
    named = [Dict.of(arguments.named)] if likely(handle.attributes.get("with_kwargs")) else []
    return [tuple_of(*arguments.positional), *named]


def before_forward(m: Machine, module: Instance, arguments: Arguments) -> Arguments:
    for handle in handles(module, BEFORE_FORWARD):
        inputs = _inputs(handle, arguments)
        changed, named = _call(m, handle, module, *inputs), arguments.named
        if len(inputs) == 2 and isinstance(changed, Seq) and len(changed.items) == 2:
            changed, keywords = changed.items
            named = keywords.named() if isinstance(keywords, Dict) else named
        if isinstance(changed, (Tensor, Seq)):
            given = list(changed.items) if isinstance(changed, Seq) else [changed]
            arguments = Arguments(list(given), named, arguments.is_open)
    if _has_full_hook(m, module):
        return replace(arguments, positional=[_watched(m, each) for each in arguments.positional])
    return arguments


def _has_full_hook(m: Machine, module: Instance) -> bool:
    is_registered = _FULL in module.attributes and m.autograd.grad_enabled
    return is_registered and any("is_removed" not in h.attributes for h in handles(module, _FULL))


def _watched(m: Machine, value: Value) -> Value:
    """The view that a full backward hook makes of a module's input or output."""
    if not isinstance(value, Tensor) or not value.is_tensor or value.node is None:
        return value
    view = alias(value, value.history)
    view.extent, view.restriction = value.extent, Restriction(m.here(), HOOKED)
    return view


def after_forward(m: Machine, module: Instance, arguments: Arguments, result: Value) -> Value:
    if module.attributes.keys().isdisjoint((AFTER_FORWARD, _BEFORE_BACKWARD, _BACKWARD, _FULL)):
        return result
    for handle in handles(module, AFTER_FORWARD):
        changed = _call(m, handle, module, *_inputs(handle, arguments), result)
        result = changed if isinstance(changed, (Tensor, Seq)) else result
    for kind, count in ((_BEFORE_BACKWARD, 1), (_BACKWARD, 2)):
        for handle in handles(module, kind):
            for node in [each.node for each in tensors_in(result) if each.node][:1]:
                _attach(m, node, handle, module, count)
    if not _has_full_hook(m, module):
        return result
    if not isinstance(result, Seq) or result.kind != "tuple":
        return _watched(m, result)
    watched = copy(result)
    watched.items = [_watched(m, each) for each in result.items]
    return watched


def _attach(m: Machine, node: Node, handle: Instance, module: Instance | None, count: int) -> None:
    """Put a hook on a node.

    A module's gets `count` tuples of gradients, and a tensor's just one.
    """

    def hook(gradient: int) -> int:
        tensor = fresh(gradient)
        given = [module, *[tuple_of(tensor)] * count] if module else [tensor]
        with grad_mode(m, False):
            changed = _call(m, handle, *given)
        return (tensor if changed is NONE else changed).term() % MODULUS

    node.hooks += (hook,)


def on_tensor(m: Machine, tensor: Tensor, name: str, arguments: Arguments) -> Value:
    """Model `register_hook`, `register_post_accumulate_grad_hook` and `retain_grad`."""
    m.note_guess()
    node, leaf = tensor.node, tensor.history.leaf
    if name == "retain_grad":
        m.autograd.retained.setdefault(tensor, None)
        return NONE
    handle = _handle(m, arguments)

    def after_accumulation() -> None:
        with grad_mode(m, False):
            _call(m, handle, tensor)

    if node is None:
        m.fault("a hook on a tensor that needs no gradient")
    elif name == "register_hook":
        _attach(m, node, handle, None, 1)
    elif leaf is not None:
        leaf.hooks += (after_accumulation,)
    return handle


def around_step(m: Machine, optimizer: Instance, kind: str) -> None:
    for handle in handles(optimizer, kind):
        _call(m, handle, optimizer, tuple_of(), Dict())


MODULE_HOOKS = {
    "register_forward_pre_hook": _registrar(BEFORE_FORWARD),
    "register_forward_hook": _registrar(AFTER_FORWARD),
    "register_backward_hook": _registrar(_BACKWARD),
    "register_full_backward_hook": _registrar(_BACKWARD, is_full=True),
    "register_full_backward_pre_hook": _registrar(_BEFORE_BACKWARD, is_full=True),
}
OPTIMIZER_HOOKS = {
    "register_step_pre_hook": _registrar(BEFORE_STEP),
    "register_step_post_hook": _registrar(AFTER_STEP),
}
