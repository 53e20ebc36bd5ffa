"""Calls into code that we cannot see, and what use tells us about an unknown."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from autofix.domain.cuts import CutKind
from autofix.domain.graph import Edge, Node
from autofix.domain.storage import Role
from autofix.domain.tensors import OptimizerState, Tensor, Unknown, fresh
from autofix.domain.trace import tensors_in
from autofix.domain.values import Arguments, Const, Instance, NonTensor, Seq, Value, likely
from autofix.interpreter.loops import endless
from autofix.interpreter.machine import Machine
from autofix.interpreter.visibility import visible_term
from autofix.libraries.pytorch import attention_processors, package_needs
from autofix.libraries.pytorch.input_embeddings import hooked_output

MODULE_CALL = "module"
METHOD_CALL = "method"
UNSEEN_CALL = "call"


def _child(parent: Unknown, label: int) -> Unknown:
    node, identity = parent.node, hash((parent.identity, label))
    if node is not None and node.operation in (MODULE_CALL, METHOD_CALL):
        # The outputs of one call need not share a graph, nor use the same submodules.
        own = Node(node.edges, node.point, node.operation)
        own.saved, own.holds_buffers = node.saved[:1] * (len(node.saved) == 1), True
        own.whole, node = node, own
    elif node is not None:
        whole, node = node, Node([(node, identity)], node.point, UNSEEN_CALL)
        node.is_sure &= whole.leaf is None
        node.whole = whole if whole.operation == UNSEEN_CALL else None
    child = Unknown(identity, node)
    child.owner, child.is_data, parent.is_used = parent, parent.is_data, True
    child.storage.package = parent.storage.package
    return child


def batches(m: Machine, arguments: Arguments) -> Value:
    def batch() -> Value:
        made = m.unknown()
        made.is_data = True
        return made

    return endless(m, batch)


def item_label(key: Value) -> int:
    hint = likely(key)
    return key.term() if hint is None else Const(hint).term()


def member(parent: Unknown, key: Value) -> Value:
    label = item_label(key)
    if label not in parent.items:
        parent.items[label] = _child(parent, label)
    return parent.items[label]


def attribute(m: Machine, parent: Unknown, name: str) -> Value:
    if name not in parent.attributes:
        child = parent.attributes[name] = _child(parent, hash(name))
        is_layer = name == "bias" or (name == "weight" and _module_above(parent) is not None)
        if is_layer and parent.node is None:
            take_for_parameter(m, child)
    return parent.attributes[name]


def take_for_parameter(m: Machine, unknown: Unknown) -> None:
    unknown.is_tensor = True
    _make_parameter(m, unknown)


def _make_parameter(m: Machine, tensor: Tensor) -> Tensor:
    tensor.storage.role = Role.PARAMETER
    m.autograd.make_leaf(tensor).is_foreign = True
    return tensor


def _module_above(unknown: Unknown | None) -> Unknown | None:
    while unknown is not None and unknown.weights is None:
        unknown = unknown.owner
    return unknown


def _weights_below(unknown: Unknown) -> Iterator[Tensor]:
    for child in (*unknown.attributes.values(), *unknown.items.values()):
        if isinstance(child, Unknown) and child.owner is unknown:
            if child.weights is not None:
                yield child.weights
            yield from _weights_below(child)


def parameters(m: Machine, unknown: Unknown) -> list[Tensor]:
    """The parameters of an unknown. Asking for them is what shows it to be a module."""
    if unknown.weights is None:
        unknown.weights = _make_parameter(m, fresh(hash((unknown.identity, "weights"))))
    return [unknown.weights, *_weights_below(unknown)]


def may_be_module(value: Value) -> bool:
    return isinstance(value, Unknown) and not (value.is_tensor or value.is_computed or value.node)


def parameter_list(value: Value | None) -> list[Tensor]:
    """The leaves in an optimizer's first argument."""
    if not isinstance(value, Seq):
        return []
    return [each for each in tensors_in(value, 4, None) if each.history.leaf is not None]


def call_module(m: Machine, weights: list[Tensor], arguments: Arguments, term: int) -> Unknown:
    """Call a module that we cannot follow. It depends on its inputs, and saves its own weights."""
    term = hash((term, m.autograd.draw(), arguments.term(), *[each.term() for each in weights]))
    inputs = list(tensors_in(Seq(arguments.all()), 4, None))
    node = _link(m, inputs + weights, term, MODULE_CALL)
    if node is not None and not m.autograd.autocast:
        for tensor in weights:
            m.autograd.save(node, tensor)
    result = Unknown(term, node)
    result.is_used = result.is_computed = True
    if m.autograd.grad_enabled:
        _hand_over(m, inputs, result)
    else:
        m.autograd.cuts.cut(CutKind.NO_GRAD, result, *inputs, *weights)
    _save_as_logged(m, inputs, result)
    return result


def _hand_over(m: Machine, inputs: list[Tensor], result: Unknown) -> None:
    """Note that what an unseen module returns may have a graph, whatever it was given."""
    cuts = m.autograd.cuts
    if result.node is not None:
        cuts.carry(result, *inputs)
    else:
        cuts.meet(cuts.behind(inputs), m.here())
        cuts.doubt(result)


def _save_as_logged(m: Machine, inputs: list[Tensor], result: Unknown) -> None:
    source, savers = m.frame.source, m.project.savers
    if savers and result.node and (source.path, source.origin(m.node.lineno)) in savers:
        result.is_tensor = True
        for tensor in (*inputs, result):
            m.autograd.save(result.node, tensor, is_result=tensor is result)


def _link(m: Machine, tensors: list[Tensor], term: int, operation: str) -> Node | None:
    if not m.autograd.grad_enabled:
        return None
    nodes = [tensor.node for tensor in tensors]
    edges: list[Edge] = [(node, hash((term, n))) for n, node in enumerate(nodes) if node]
    return Node(edges, m.here(), operation) if edges else None


def _is_built_here(m: Machine, callee: Unknown) -> bool:
    """Whether a constructor is calling something that it has just made a part of its object."""
    receiver, is_constructor = m.frame.variables.get("self"), m.frame.name == "__init__"
    return (
        is_constructor and isinstance(receiver, Instance) and callee in receiver.attributes.values()
    )


def call(m: Machine, callee: Unknown, arguments: Arguments, *, is_forward: bool = True) -> Value:
    result = _call(m, callee, arguments, is_forward=is_forward)
    if m.packages.processors.get(callee.identity) and m.autograd.grad_enabled:
        given = [*arguments.positional, *attention_processors.outputs(m, callee, result)]
        result = _call(m, callee, replace(arguments, positional=given), is_forward=is_forward)
    if leaf := hooked_output(m, callee, arguments, result):
        return leaf
    package = callee.storage.package
    if not package:
        return result
    return package_needs.note_call(m, package, arguments, result, callee.holder)


def _call(m: Machine, callee: Unknown, arguments: Arguments, *, is_forward: bool) -> Unknown:
    callee.is_used = True
    if m.log.trace is not None and callee.owner is not None:
        named = callee.owner.attributes.items()
        names = (name for name, each in named if each is callee)
        m.log.unseen_methods += [(m.here().time, callee.owner, name) for name in names]
    is_tentative = is_forward and _is_built_here(m, callee) and _module_above(callee) is None
    if is_tentative and any(each.is_tensor for each in tensors_in(Seq(arguments.all()))):
        # No optimizer has shown it to be a module yet, so only a step on it can prove a bug.
        result = call_module(m, parameters(m, callee), arguments, callee.identity)
        if result.node is not None:
            result.node.is_freeable = False
        return result
    module = _module_above(callee)
    weights = list(_weights_below(callee)) or (
        [module.weights] if module and module.weights else []
    )
    has_input = any(each.is_tensor or each.node for each in tensors_in(Seq(arguments.all())))
    if weights and (is_forward or has_input):
        result = call_module(m, weights, arguments, callee.identity)
        if result.node is not None and not is_forward:
            result.node.operation = METHOD_CALL
        return result
    is_module = is_forward and any(tensors_in(Seq(arguments.all())))
    return call_unseen(m, callee.identity, arguments, callee.owner, is_module=is_module)


def _are_plain(values: list[Value]) -> bool:
    return all(type(each) is Const or type(each) is NonTensor for each in values)


def call_unseen(
    m: Machine,
    identity: int,
    arguments: Arguments,
    receiver: Value | None,
    *,
    is_module: bool = False,
) -> Unknown:
    given = arguments.all()
    may_read = m.log.is_observed or (m.autograd.backwards and not _are_plain(given))
    seen = visible_term(m, given, with_gradients=True) if may_read else 0
    own = visible_term(m, [receiver]) if receiver and m.log.is_observed else 0
    term = m.unique(hash((identity, seen, own)))
    m.log.effects.append(term)
    owned = parameter_list(arguments.get(0, "params"))
    inputs = [each for each in tensors_in(Seq(given)) if each.storage.role is not Role.PARAMETER]
    # A method of something that has a graph, such as a distribution, most likely uses it.
    inputs += [receiver] if isinstance(receiver, Tensor) else []
    result = Unknown(term, None if owned else _link(m, inputs, term, UNSEEN_CALL))
    result.optimizer_state = OptimizerState(owned) if owned else None
    m.note_guess()
    _save_as_logged(m, inputs, result)
    if is_module and m.autograd.grad_enabled:
        _hand_over(m, inputs, result)
    elif inputs and result.node is None and m.autograd.grad_enabled:
        m.autograd.cuts.doubt(result)
    for value in given:
        state = (
            value.state if isinstance(value, Instance) else getattr(value, "optimizer_state", None)
        )
        result.wraps = state if isinstance(state, OptimizerState) else result.wraps
    return result
