"""Optimizers, schedulers and gradient clipping."""

from __future__ import annotations

from autofix import limits
from autofix.domain.autograd import Action, leaves_of
from autofix.domain.graph import MODULUS, Reducer
from autofix.domain.tensors import OptimizerState, Tensor, Unknown, fresh
from autofix.domain.trace import tensors_in
from autofix.domain.values import (
    NONE,
    Arguments,
    Bound,
    Dict,
    Function,
    Instance,
    Kind,
    NonTensor,
    Seq,
    Value,
    constant,
    likely,
)
from autofix.interpreter.builtins import BUILTINS
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Builtin, native_class
from autofix.interpreter.visibility import visible_term
from autofix.libraries.pytorch import hooks, unseen
from autofix.libraries.pytorch.writes import grad_mode
from autofix.libraries.read_facts import ZERO_GRAD_GIVES_NONE


def state_of(value: Value | None) -> OptimizerState | None:
    state = value.state if isinstance(value, Instance) else getattr(value, "optimizer_state", None)
    return state if isinstance(state, OptimizerState) else None


def _owned(m: Machine, given: Value) -> list[Tensor]:
    if isinstance(given, Unknown) and given.history.leaf is None:
        return unseen.parameters(m, given)
    members = [given] if isinstance(given, Tensor) else m.collect(given).items
    tensors = [each for each in members if isinstance(each, Tensor)]
    m.journal.refused += [(m.here(), t) for t in tensors if t.node and not t.history.leaf]
    return [each for each in tensors if each.history.leaf]


def _add_group(m: Machine, optimizer: Instance, arguments: Arguments) -> Value:
    group, optimizer_state = arguments.first(), state_of(optimizer)
    groups, defaults = (
        optimizer.attributes.get("param_groups"),
        optimizer.attributes.get("defaults"),
    )
    if isinstance(group, Dict) and optimizer_state is not None and isinstance(groups, Seq):
        owned = _owned(m, group.named().get("params", Seq([])))
        for leaf in leaves_of(owned):
            leaf.is_owned = True
        optimizer_state.parameters += [
            each for each in owned if each not in optimizer_state.parameters
        ]
        settings = defaults.named() if isinstance(defaults, Dict) else {}
        groups.items.append(Dict.of({**settings, **group.named(), "params": Seq(list(owned))}))
    return NONE


def _init(m: Machine, optimizer: Instance, arguments: Arguments) -> Value:
    optimizer.state = OptimizerState([], likely(arguments.named.get("fused")) is True)
    m.autograd.optimizers[optimizer.state] = m.here()
    defaults = arguments.get(1, "defaults")
    if not isinstance(defaults, Dict):
        defaults = Dict.of({"lr": NonTensor(hash("lr"), Kind.NUMBER)})
    state = Dict()
    state.default = BUILTINS["dict"]
    optimizer.attributes.update(param_groups=Seq([]), defaults=defaults, state=state)
    given = arguments.get(0, "params") or Seq([])
    given = given if isinstance(given, Tensor) else m.collect(given)
    members = given.items if isinstance(given, Seq) else []
    groups = [each for each in members if isinstance(each, Dict)]
    for group in groups:
        _learn_parameters(m, group.named().get("params"))
    for group in groups or [Dict.of({"params": given})]:
        _add_group(m, optimizer, Arguments([group]))
    return NONE


def _learn_parameters(m: Machine, listed: Value | None) -> None:
    """Take the unknowns in a group's list for parameters. Elsewhere one may itself be a group."""
    for each in listed.items if isinstance(listed, Seq) and listed.exact else ():
        if isinstance(each, Unknown) and not (each.weights or each.node or each.history.leaf):
            unseen.take_for_parameter(m, each)


def _step(m: Machine, optimizer: Instance, arguments: Arguments) -> Value:
    closure, node, loss = arguments.get(0, "closure"), m.node, None
    if isinstance(closure, (Function, Bound, Builtin)):
        with grad_mode(m, enabled=True):  # as torch's optimizers run their closure
            loss = m.call(closure, Arguments([]))
        m.node = node
    hooks.around_step(m, optimizer, hooks.BEFORE_STEP)
    if optimizer_state := _current_state(optimizer):
        settings = [
            (name, value.term())
            for group in _groups(optimizer)
            for name, value in group.named().items()
            if name != "params"
        ]
        m.touch(m.here(), None, is_sure=bool(optimizer_state.parameters))
        m.autograd.step(optimizer_state, hash(tuple(settings)))
    hooks.around_step(m, optimizer, hooks.AFTER_STEP)
    return loss or NONE


def _groups(optimizer: Value | None) -> list[Dict]:
    groups = optimizer.attributes.get("param_groups") if isinstance(optimizer, Instance) else None
    return [g for g in groups.items if isinstance(g, Dict)] if isinstance(groups, Seq) else []


def _current_state(optimizer: Value) -> OptimizerState | None:
    """The optimizer's state with the parameters now in `param_groups`, which a program may edit."""
    state = state_of(optimizer)
    lists = [group.named().get("params") for group in _groups(optimizer)]
    listed = [each for given in lists if isinstance(given, Seq) for each in given.items]
    if state is None or not lists or listed == state.parameters:
        return state
    tensors = dict.fromkeys(each for each in listed if isinstance(each, Tensor))
    is_known = all(isinstance(given, Seq) and given.exact for given in lists)
    is_whole = is_known and all(isinstance(each, Tensor) and each.history.leaf for each in listed)
    kept = dict.fromkeys(each for each in state.parameters if each in tensors or not is_whole)
    added = [each for each in tensors if each.history.leaf and each not in kept]
    for leaf in leaves_of(added):
        leaf.is_owned = True
    state.parameters = [*kept, *added]
    return state


def sets_to_none(m: Machine, arguments: Arguments) -> bool:
    """Whether a `zero_grad` with these arguments leaves None, and not zeros."""
    default = not m.project.uses_torch_before(ZERO_GRAD_GIVES_NONE)
    return bool(constant(arguments.get(0, "set_to_none"), default))


def _zero_grad(m: Machine, optimizer: Value, arguments: Arguments) -> Value:
    optimizer_state = _current_state(optimizer) or getattr(optimizer, "wraps", None)
    to_none = sets_to_none(m, arguments)
    owned = optimizer_state.parameters if optimizer_state else []
    if m.autograd.is_accumulating:
        m.autograd.note(Action.ZERO, leaves_of(owned))
    else:
        m.autograd.zero(leaves_of(owned), to_none=to_none, subject=optimizer_state or optimizer)
    return NONE


def _advance(m: Machine, optimizer_state: OptimizerState | None, by: int) -> Value:
    m.autograd.note(
        Action.SCHEDULE, leaves_of(optimizer_state.parameters if optimizer_state else [])
    )
    if optimizer_state is not None:
        optimizer_state.schedule = hash((optimizer_state.schedule, by))
    return NONE


def unknown_method(m: Machine, unknown: Unknown, name: str, arguments: Arguments) -> Value | None:
    """Model `step` and `zero_grad` on an unknown that may be an optimizer or a scheduler."""
    if name == "zero_grad" and unknown.weights is None:
        return _zero_grad(m, unknown, arguments)
    if name != "step":
        return None
    if unknown.optimizer_state is not None:
        for leaf in leaves_of(unknown.optimizer_state.parameters):
            leaf.is_owned = True
        m.touch(m.here(), None)
        m.autograd.step(unknown.optimizer_state, 0)
    elif unknown.wraps is not None:
        _advance(m, unknown.wraps, arguments.term())
    elif not arguments.all():
        m.note_guess()
        m.touch(m.here(), None, is_sure=False)
        m.autograd.note(Action.STEP, subject=unknown)
        for leaf in m.autograd.leaves:
            if not leaf.is_owned:
                m.autograd.use_gradient(leaf)
        steps = sum(
            event.action is Action.STEP for event in m.autograd.events[-limits.RECENT_EVENTS :]
        )
        m.log.effects.append(hash((unknown.identity, steps)))
    else:
        return None
    return NONE


def _init_scheduler(m: Machine, scheduler: Instance, arguments: Arguments) -> Value:
    scheduler.attributes["optimizer"] = arguments.get(0, "optimizer") or NONE
    return NONE


def _step_scheduler(m: Machine, scheduler: Instance, arguments: Arguments) -> Value:
    optimizer = scheduler.attributes.get("optimizer")
    for group in _groups(optimizer):
        rate = hash((group.named().get("lr", NONE).term(), scheduler.identity, arguments.term()))
        group.entries.update(Dict.of({"lr": NonTensor(rate, Kind.NUMBER)}).entries)
    return _advance(m, state_of(optimizer), arguments.term())


def _rates(m: Machine, scheduler: Instance, arguments: Arguments) -> Value:
    optimizer_state = state_of(scheduler.attributes.get("optimizer"))
    return NonTensor(hash(("rates", optimizer_state and optimizer_state.schedule)), Kind.NUMBER)


def _load_state(m: Machine, optimizer: Instance, arguments: Arguments) -> Value:
    if state := state_of(optimizer):
        state.schedule = arguments.term()
    return NONE


def _state_dict(m: Machine, optimizer: Instance, arguments: Arguments) -> Value:
    return NonTensor(visible_term(m, [optimizer]))


def clip_gradients(m: Machine, arguments: Arguments, *, by_value: bool) -> Value:
    given = arguments.get(0, "parameters") or NONE
    tensors = tensors_in(given if isinstance(given, Tensor) else m.collect(given), width=None)
    if by_value and all(leaf.gradient is None for leaf in leaves_of(tensors)):
        m.fault("clip_grad_value_ is given no gradient")
    node = m.node
    norm = fresh(m.autograd.clip(leaves_of(tensors), arguments.rest()))
    m.node = node
    norm.norm_point = m.here()
    return norm


def wrap_for_ranks(m: Machine, arguments: Arguments) -> Value:
    """What DistributedDataParallel does to a module's parameters when it is built."""
    m.note_guess()
    reducer, arming = Reducer(), Instance(_REDUCER, 0)
    for leaf in leaves_of(tensors_in(m.collect(arguments.first()), width=None)):
        leaf.reducer = reducer
    arming.state = reducer
    return arming


def _arm(m: Machine, arming: Instance, arguments: Arguments) -> Value:
    if isinstance(arming.state, Reducer) and m.autograd.grad_enabled:
        arming.state.is_armed = True
    return NONE


_REDUCER = native_class("Reducer", {"arm": _arm})


def rescale(m: Machine, arguments: Arguments) -> Value:
    """What a GradScaler does to an optimizer's gradients."""
    m.autograd.note(Action.CLIP)
    optimizer_state = state_of(arguments.first())
    for leaf in leaves_of(optimizer_state.parameters if optimizer_state else []):
        if leaf.gradient:
            leaf.gradient = leaf.gradient * arguments.rest().term() % MODULUS
    return NONE


OPTIMIZER = native_class(
    "Optimizer",
    {
        "__init__": _init,
        "step": _step,
        "zero_grad": _zero_grad,
        "add_param_group": _add_group,
        "state_dict": _state_dict,
        "load_state_dict": _load_state,
        **hooks.OPTIMIZER_HOOKS,
    },
)
SCHEDULER = native_class(
    "LRScheduler",
    {"__init__": _init_scheduler, "step": _step_scheduler, "get_last_lr": _rates, "get_lr": _rates},
)
