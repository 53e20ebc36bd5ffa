"""torch.autograd: backward passes, gradient modes and custom functions."""

from __future__ import annotations

import ast
from functools import partial

from autofix.domain.cuts import CutKind
from autofix.domain.graph import MODULUS, Backward, Edge, Node
from autofix.domain.journal import Seeded
from autofix.domain.tensors import GradHistory, Restriction, Tensor, Unknown, alias, fresh
from autofix.domain.trace import tensors_in
from autofix.domain.values import (
    FALSE,
    NONE,
    TRUE,
    Arguments,
    Const,
    Consumer,
    Frame,
    Function,
    Instance,
    Seq,
    Stream,
    Value,
    constant,
    tuple_of,
)
from autofix.index.sites import sites_in
from autofix.interpreter.classes import new_instance
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Builtin, Handler, native_class
from autofix.libraries.pytorch.writes import grad_mode
from autofix.syntax.source import Located

_SEED_KEYWORDS = ("gradient", "grad_tensors", "grad_outputs")


def _nodes(value: Value | None) -> list[Node]:
    return [node for each in tensors_in(value or NONE, width=None) if (node := each.node)]


def _is_set(m: Machine, flag: Value | None) -> bool:
    """Whether a flag is on.

    One that we cannot read is taken to be, which keeps the analysis quiet.
    """
    return flag is not None and bool(constant(flag, True))


def _is_guessed(m: Machine) -> bool:
    """Whether `retain_graph` rests on a guessed test, as in `True if i < last else False`."""
    flags = (k.value for k in getattr(m.node, "keywords", ()) if k.arg == "retain_graph")
    tests = [each.test for each in flags if isinstance(each, ast.IfExp)]
    return any(m.log.tests.get((test, outcome)) for test in tests for outcome in (True, False))


def _start(m: Machine, outputs: Value | None, arguments: Arguments, position: int) -> Backward:
    retain = arguments.get(position, "retain_graph") or arguments.named.get("retain_variables")
    if retain is None or constant(retain, True) is None:
        retain = arguments.get(position + 1, "create_graph")
    retains = _is_set(m, retain) or arguments.is_open or _is_guessed(m)
    run = Backward(m.here(), _nodes(outputs), tuple(m.nesting.iterations), retains)
    seeds = [arguments.get(position - 1), *map(arguments.named.get, _SEED_KEYWORDS)]
    if seed := next((each for each in seeds if constant(each or NONE, True) is not None), None):
        run.seed = seed.term() % MODULUS
        if isinstance(seed, Tensor) and seed.extent and seed.extent.rank:
            m.journal.seeds.append(Seeded(run.point, seed.extent, getattr(outputs, "extent", None)))
    run.loss, run.latest_guess = outputs, m.journal.latest_guess
    return run


def backward(m: Machine, arguments: Arguments) -> Value:
    run = _start(m, arguments.get(0, "tensors"), arguments, 2)
    inputs = arguments.get(4, "inputs")
    if constant(inputs or NONE, True) is None:
        inputs = None
    if inputs is not None and any(each.node is None for each in tensors_in(inputs, width=None)):
        m.fault("inputs= names a tensor that needs no gradient")
    if not run.roots and isinstance(arguments.first(), Tensor):
        m.fault("the loss has no graph")
    wanted = None if inputs is None else _nodes(inputs)
    m.autograd.accumulate(run, m.autograd.backward(run, wanted))
    return NONE


def assume_backward(m: Machine, result: Value) -> None:
    """Backpropagate what a function returns, as its unseen caller is taken to do."""
    values = list(result.items) if isinstance(result, Seq) else [result]
    for record in list(values):
        if isinstance(record, (Instance, Unknown)):
            values += record.attributes.values()
    run = Backward(
        m.here(), _nodes(Seq(values)), tuple(m.nesting.iterations), True, is_assumed=True
    )
    m.autograd.accumulate(run, m.autograd.backward(run))


def grad(m: Machine, arguments: Arguments) -> Value:
    run = _start(m, arguments.get(0, "outputs"), arguments, 3)
    inputs = list(tensors_in(arguments.get(1, "inputs") or NONE, width=None))
    flow = m.autograd.backward(run, _nodes(Seq(list(inputs))))
    run.used.update(node.leaf for node in run.visited if node.leaf)
    run.asked_for = [node for each in inputs if (node := each.node)]
    gradients: list[Value] = []
    for tensor in inputs:
        term = hash(("grad", flow.get(tensor.node) if tensor.node else 0))
        edges: list[Edge] = [(root, term) for root in run.roots]
        is_recorded = edges and constant(arguments.get(4, "create_graph")) is True
        node = Node(edges, run.point, "grad") if is_recorded else None
        gradients.append(gradient := fresh(term, node, tensor.dtype))
        if constant(arguments.get(4, "create_graph") or FALSE, True) or arguments.is_open:
            m.autograd.cuts.doubt(gradient)
        else:
            m.autograd.cuts.cut(CutKind.GRADIENT, gradient, *tensors_in(run.loss or NONE))
    return Seq(gradients, "tuple", exact=not any(isinstance(each, Unknown) for each in inputs))


def _mode_manager(m: Machine, setting: str, value: bool) -> Instance:
    manager = new_instance(m, _MODE)
    manager.attributes.update(setting=Const(setting), value=Const(value), before=Seq([]))
    return manager


def _switch(m: Machine, manager: Instance, _: Arguments) -> Value:
    setting, before = constant(manager.attributes["setting"]), manager.attributes["before"]
    assert isinstance(before, Seq)
    if manager.attributes.pop("is_on", None) is None:
        before.items.append(Const(getattr(m.autograd, setting)))
        setattr(m.autograd, setting, constant(manager.attributes["value"]))
    return manager


def _restore(m: Machine, manager: Instance, _: Arguments) -> Value:
    before = manager.attributes["before"]
    if isinstance(before, Seq) and before.items:
        setattr(m.autograd, constant(manager.attributes["setting"]), constant(before.items.pop()))
    return NONE


def _decorate(m: Machine, manager: Instance, arguments: Arguments) -> Value:
    function = arguments.first()
    if manager.attributes.pop("is_on", None):
        _restore(m, manager, arguments)

    def call(m: Machine, arguments: Arguments) -> Value:
        _switch(m, manager, arguments)
        try:
            result = m.call(function, arguments)
        finally:
            _restore(m, manager, arguments)
        return _resumed_under(m, manager, result) if isinstance(result, Stream) else result

    return Builtin(call)


def _resumed_under(m: Machine, manager: Instance, generator: Stream) -> Stream:
    """Wrap a generator so that it runs in the manager's mode, while its consumer does not."""
    nothing = Arguments([])

    def push(consume: Consumer) -> None:
        def hand_over(item: Value) -> None:
            _restore(m, manager, nothing)
            try:
                consume(item)
            finally:
                _switch(m, manager, nothing)

        _switch(m, manager, nothing)
        try:
            generator.push(hand_over)
        finally:
            _restore(m, manager, nothing)

    return Stream(push, generator.exact)


_MODE = native_class("mode", {"__enter__": _switch, "__exit__": _restore, "__call__": _decorate})


def _fixed_mode(enabled: bool) -> Handler:
    def make(m: Machine, arguments: Arguments) -> Value:
        given = arguments.get(0, "mode")
        if isinstance(given, (Function, Builtin)):
            return _decorate(m, _mode_manager(m, "grad_enabled", enabled), arguments)
        is_off = given is not None and not m.truth(given)
        return _mode_manager(m, "grad_enabled", m.autograd.grad_enabled if is_off else enabled)

    return make


def _set_grad_enabled(m: Machine, arguments: Arguments) -> Value:
    m.chooser.forget_latest()
    manager = _mode_manager(m, "grad_enabled", is_on := m.truth(arguments.first()))
    if m.chooser.latest and not is_on:
        m.chooser.latest.hides_graph = True
    _switch(m, manager, arguments)
    manager.attributes["is_on"] = TRUE
    return manager


def _autocast(position: int, *, is_cudas: bool = False) -> Handler:
    def make(m: Machine, arguments: Arguments) -> Value:
        m.autograd.uses_accelerator |= is_cudas
        if is_cudas and _has_no_gpu(m):
            return _mode_manager(m, "autocast", False)
        enabled = arguments.get(position, "enabled")
        return _mode_manager(m, "autocast", enabled is None or m.truth(enabled, False))

    return make


def _has_no_gpu(m: Machine) -> bool:
    """Whether the program has asked for a GPU, and this path has taken the answer to be no."""
    answer = m.library.call_external(m, "torch.cuda.is_available", Arguments([]))
    return m.chooser.facts.get(answer.term()) is False


def _apply_function(m: Machine, arguments: Arguments) -> Value:
    cls, inputs = arguments.first(), arguments.rest()
    context = new_instance(m, _CONTEXT)
    context.is_open = True
    edges: list[Edge] = [(node, hash(n)) for n, node in enumerate(_nodes(Seq(inputs.all())))]
    decided = len(m.chooser.facts)
    with grad_mode(m, False):
        has_setup = isinstance(m.attribute(cls, "setup_context"), Function)
        output = m.call_method(cls, "forward", inputs if has_setup else inputs.after(context))
        if has_setup:
            m.invoke(cls, "setup_context", context, Seq(inputs.positional, "tuple"), output)
    if not edges or not m.autograd.grad_enabled:
        return output
    node = Node([(p, hash((output.term(), n))) for p, n in edges], m.here(), "custom function")
    for tensor in tensors_in(context.attributes.get("saved_tensors", NONE)):
        m.autograd.save(node, tensor, is_result=tensor in list(tensors_in(output)))
    node.backward_method = method = m.attribute(cls, "backward")
    if isinstance(method, Function) and sites_in(method.scope.source, method.node):
        node.own_backward = partial(_run_own_backward, m, method, context, m.frame, m.node)
    dirty = list(tensors_in(context.attributes.get("dirty", NONE)))

    def attach(value: Value) -> Value:
        if not isinstance(value, Tensor) or value.dtype in ("int", "bool"):
            return value
        if value in dirty:
            value.history.store(value.path[value.history.depth :], node, node.point)
            return value
        result = alias(value, GradHistory(node, len(value.path)))
        result.is_tensor = True
        # Whether it hands back its own input often hangs on a guess about its other arguments.
        is_input = value in inputs.positional and len(m.chooser.facts) == decided
        if value.is_tensor and (
            is_input or value.may_be_view or (value.path and value not in inputs.positional)
        ):
            result.restriction = Restriction(node.point, "custom function")
        return result

    return tuple_of(*map(attach, output.items)) if isinstance(output, Seq) else attach(output)


def _run_own_backward(
    m: Machine, method: Function, context: Instance, frame: Frame, call: Located, gradient: int
) -> None:
    """Interpret a custom `backward` for its writes, which may spoil what an earlier op saved."""
    count = max(1, len(method.node.args.args) - 1)
    gradients: list[Value] = [fresh(hash((gradient, n))) for n in range(count)]
    before, (m.frame, m.node) = (m.frame, m.node), (frame, call)
    with grad_mode(m, False):
        m.call(method, Arguments([context, *gradients]))
    m.frame, m.node = before


def _keep(name: str) -> Handler:
    def keep(m: Machine, arguments: Arguments) -> Value:
        m.set_attribute(arguments.first(), name, Seq(arguments.positional[1:], "tuple"))
        return NONE

    return keep


_CONTEXT = native_class("context", {})
_CONTEXT.members.update(
    save_for_backward=Builtin(_keep("saved_tensors")), mark_dirty=Builtin(_keep("dirty"))
)
FUNCTION = native_class("Function", {})
FUNCTION.members["apply"] = Builtin(_apply_function, "classmethod")

AUTOGRAD: dict[str, Handler] = {
    "no_grad": _fixed_mode(False),
    "inference_mode": _fixed_mode(False),
    "enable_grad": _fixed_mode(True),
    "set_grad_enabled": _set_grad_enabled,
    "is_grad_enabled": lambda m, _: Const(m.autograd.grad_enabled),
    "backward": backward,
    "grad": grad,
    "autocast": _autocast(2),
}
CPU_AUTOCAST, CUDA_AUTOCAST = _autocast(0), _autocast(0, is_cudas=True)
