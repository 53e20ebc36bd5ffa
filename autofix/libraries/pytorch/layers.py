"""torch.nn's layers, as the table describes them, and its containers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from autofix.domain.graph import Node
from autofix.domain.storage import Role
from autofix.domain.tensors import UNSEEN_DTYPE, Tensor, detached, fresh
from autofix.domain.values import (
    FALSE,
    NONE,
    Arguments,
    Class,
    Const,
    Dict,
    Instance,
    OpenDefault,
    ProgramPoint,
    Seq,
    Slice,
    Value,
    constant,
    likely,
    tuple_of,
)
from autofix.interpreter import containers
from autofix.interpreter.builtins import BUILTINS
from autofix.interpreter.classes import new_instance
from autofix.interpreter.conditions import note_setting
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Builtin, Method, native_class, nothing
from autofix.libraries import tables
from autofix.libraries.pytorch import extents, lineage, ops, shapes
from autofix.libraries.pytorch.modules import MODULE
from autofix.libraries.pytorch.saving import HALF, is_raised, record, save_results
from autofix.libraries.pytorch.writes import renormalise
from autofix.libraries.tables import Spec
from autofix.model.hazards import WriteKind


@dataclass(slots=True)
class InPlaceFlag:
    """Where a layer's `inplace` was last set."""

    point: ProgramPoint


def make_parameter(m: Machine, data: Value, *, requires_grad: bool = True) -> Tensor:
    tensor = detached(data) if isinstance(data, Tensor) else fresh(m.unique(data.term()))
    if tensor.storage.role is not Role.PARAMETER:
        tensor = fresh(tensor.term(), None, tensor.dtype)
        lineage.copy_of(m, tensor, data)
    return _as_parameter(m, tensor, requires_grad=requires_grad)


def _as_parameter(m: Machine, tensor: Tensor, *, requires_grad: bool = True) -> Tensor:
    tensor.storage.role = Role.PARAMETER
    m.autograd.make_leaf(tensor).requires_grad = requires_grad
    return tensor


@cache
def _defaults(layer: str) -> dict[str, Value]:
    spec = tables.layer(layer)
    return {name: Const(value) for name, value in spec.defaults.items()} if spec else {}


def _weights(spec: Spec) -> Sequence[str]:
    """The names of a layer's weights.

    The table has the defaults, where an instance norm has none.
    """
    return ("weight", "bias") if spec.name.startswith("InstanceNorm") else spec.weights


def _build(m: Machine, spec: Spec, layer: Instance, arguments: Arguments) -> Value:
    settings = _defaults(spec.name).copy()
    settings.update(zip(spec.init, arguments.positional, strict=False))
    settings.update(arguments.named)
    is_affine = likely(settings.get("affine") or settings.get("elementwise_affine"), True)
    has_bias = likely(settings.pop("bias", None), True)
    layer.attributes.update(settings)
    if arguments.is_open and extents.is_loss(spec.name):
        layer.attributes.setdefault("reduction", m.unknown())
    layer.made = m.here()
    if likely(settings.get("max_norm")) is not None:
        m.touch(layer.made, None, is_sure=False)
    for name in _weights(spec):
        is_present = is_affine and (has_bias or "bias" not in name)
        layer.attributes[name] = _as_parameter(m, fresh(m.autograd.draw())) if is_present else NONE
    for name in spec.buffers:
        buffer = layer.attributes[name] = fresh(m.unique(hash(name)))
        buffer.storage.role = Role.BUFFER
    if "inplace" in settings:
        layer.state = InPlaceFlag(m.here())
        rate = settings.get("p")
        never_drops = constant(rate) == 0 and not isinstance(rate, OpenDefault)
        if likely(settings["inplace"]) is True and not never_drops:
            m.touch(layer.state.point, None, is_sure=False)
            note_setting(m, settings["inplace"], layer)
    return NONE


def _forward(m: Machine, spec: Spec, layer: Instance, arguments: Arguments) -> Value:
    subject, settings = arguments.first(), layer.attributes
    if isinstance(subject, Tensor):
        subject.is_tensor |= spec.returns != "same" and not spec.name.startswith(
            ("LSTM", "GRU", "RNN")
        )
    if spec.returns == "same":
        return subject
    if spec.random and "p" in settings and ops.drops_nothing(m, subject, settings):
        return subject
    if spec.op is not None and ("inplace" in settings or spec.returns == "view"):
        # The layer itself stands for its settings, whatever its flag.
        flag = layer.state
        in_place = likely(settings.get("inplace")) is True and isinstance(flag, InPlaceFlag)
        result = ops.apply(
            m,
            spec.op + "_" * (in_place and tables.op(f"{spec.op}_") is not None),
            Arguments([subject], {"layer": Const(layer.identity)}),
            kind=WriteKind.LAYER,
            flag_point=flag.point if isinstance(flag, InPlaceFlag) else None,
        )
        if result is not None:
            return result
    return _run(m, spec, layer, arguments)


def _run(m: Machine, spec: Spec, layer: Instance, arguments: Arguments) -> Value:
    operands = ops.by_name(spec.params, arguments)
    weights = operands["weights"] = Seq([])
    renormalise(m, layer.attributes.get("weight"), layer.attributes.get("max_norm"), layer.made)
    for name in _weights(spec):
        weight = operands[name] = layer.attributes.get(name, NONE)
        weights.items.append(weight)
    for name in spec.buffers:
        operands[name] = layer.attributes.get(name, NONE)
    is_training = likely(layer.attributes.get("training"), True)
    has_dropout = is_training and likely(layer.attributes.get("dropout") or FALSE, True)
    draw = m.autograd.draw() if spec.random or has_dropout else 0
    buffers = Seq([operands[name] for name in spec.buffers])
    statistics = 0 if is_training else buffers.term()
    term = hash((layer.identity, draw, arguments.term(), weights.term(), statistics))
    if is_training:
        ops.update_statistics(buffers.items, term)
    node, saved = record(m, spec, operands, term)
    subject = arguments.first()
    dtype = (_unusual_dtype(weights.items[0]) if weights.items else None) or _unusual_dtype(subject)
    if m.autograd.autocast and spec.autocast:
        dtype = HALF
    elif is_raised(m, spec):
        dtype = UNSEEN_DTYPE
    elif dtype is None and isinstance(subject, Tensor) and subject.dtype == UNSEEN_DTYPE:
        # A product raises unless its input has the dtype of its weights.
        subject.dtype = None if spec.autocast else UNSEEN_DTYPE
        dtype = None if weights.items else UNSEEN_DTYPE
    elif dtype is None and not weights.items and getattr(subject, "dtype", "") == ops.FROM_NUMPY:
        dtype = UNSEEN_DTYPE
    first = fresh(term, node, dtype)
    save_results(m, node, saved, first)
    first.extent = extents.of_loss(layer.attributes) if extents.is_loss(spec.name) else None
    lineage.follow(m, spec, operands.values(), first, node)
    if spec.returns not in ("pair", "lstm"):
        if isinstance(subject, Tensor) and ("Norm" in spec.name or spec.name == "Linear"):
            first.rank = subject.rank
            shapes.of_layer(first, spec.name, subject, layer.attributes.get("out_features"))
        return first
    second, third = (fresh(hash((term, n)), _output_of(m, first, n), dtype) for n in (1, 2))
    return tuple_of(first, tuple_of(second, third) if spec.returns == "lstm" else second)


def _unusual_dtype(value: Value) -> str | None:
    return value.dtype if isinstance(value, Tensor) and value.dtype in (HALF, "double") else None


def _output_of(m: Machine, first: Tensor, number: int) -> Node | None:
    """A node of its own for each output, so that a repair can tell them apart."""
    node = first.node
    return node and Node([(node, hash(("output", number)))], node.point, "view")


@cache
def layer_class(name: str) -> Class | None:
    spec = tables.layer(name)
    if spec is None:
        return CONTAINERS.get(name)
    methods: dict[str, Method] = {
        "__init__": lambda m, layer, arguments: _build(m, spec, layer, arguments),
        "forward": lambda m, layer, arguments: _forward(m, spec, layer, arguments),
        "reset_parameters": nothing,
        "flatten_parameters": nothing,
    }
    cls = native_class(name, methods, MODULE)
    cls.members["from_pretrained"] = Builtin(lambda m, a: _pretrained(m, cls, a), "staticmethod")
    if name == "SyncBatchNorm":
        # The converted model has the same parameters, and its norms save the same tensors.
        cls.members["convert_sync_batchnorm"] = Builtin(lambda m, a: a.first(), "staticmethod")
    return cls


def _pretrained(m: Machine, cls: Class, arguments: Arguments) -> Value:
    layer = m.call(cls, Arguments([]))
    if likely(arguments.get(1, "freeze"), True):
        m.invoke(layer, "requires_grad_", FALSE)
    return layer


def _members(container: Instance) -> Seq | Dict:
    if not isinstance(container.state, (Seq, Dict)):
        container.state = Dict() if container.cls.inherits(_MODULE_DICT) else Seq([])
    return container.state


def _init_sequential(m: Machine, container: Instance, arguments: Arguments) -> Value:
    first = arguments.first()
    if isinstance(first, Dict):
        container.attributes.update(first.named())
        container.state = Seq(first.members(), exact=first.exact)
    else:
        unseen = [arguments.spread] if arguments.spread else []
        container.state = Seq([*arguments.positional, *unseen], exact=not arguments.is_open)
    return NONE


def _forward_sequential(m: Machine, container: Instance, arguments: Arguments) -> Value:
    value, node = arguments.first(), m.node
    for layer in m.collect(_members(container)).items:
        m.node = node
        start, value = m.time, m.call(layer, Arguments([value]))
        made = value.node if isinstance(value, Tensor) and isinstance(layer, Instance) else None
        if made is not None and made.point.time > start and made.point.node is node:
            made.layer_point = made.layer_point or getattr(layer, "made", None)
    return value


def _init_list(m: Machine, container: Instance, arguments: Arguments) -> Value:
    container.state = (
        Seq([]) if constant(arguments.first(), 0) is None else m.collect(arguments.first())
    )
    return NONE


def _init_dictionary(m: Machine, container: Instance, arguments: Arguments) -> Value:
    members = container.state = Dict()
    if constant(arguments.first(), 0) is not None:
        containers.update(m, members, Arguments([arguments.first()]))
    container.attributes.update(members.named())
    return NONE


def _item(m: Machine, container: Instance, arguments: Arguments) -> Value:
    found = m.item(_members(container), arguments.first())
    if isinstance(arguments.first(), Slice):
        part = new_instance(m, _SEQUENTIAL if container.cls.inherits(_SEQUENTIAL) else _MODULE_LIST)
        part.state = found
        return part
    return found


def _set_item(m: Machine, container: Instance, arguments: Arguments) -> Value:
    containers.set_item(m, _members(container), arguments.first(), arguments.get(1) or NONE)
    return NONE


def _length(m: Machine, container: Instance, arguments: Arguments) -> Value:
    return m.call(BUILTINS["len"], Arguments([_members(container)]))


def _joined(m: Machine, container: Instance, arguments: Arguments) -> Value:
    both = new_instance(m, _SEQUENTIAL if container.cls.inherits(_SEQUENTIAL) else _MODULE_LIST)
    both.state = m.operate("add", _members(container), m.collect(arguments.first()))
    return both


def _delegate(name: str) -> Method:
    def delegate(m: Machine, container: Instance, arguments: Arguments) -> Value:
        result = m.call_method(_members(container), name, arguments)
        return container if result is NONE else result

    return delegate


_COLLECTION: dict[str, Method] = {
    "__getitem__": _item,
    "__setitem__": _set_item,
    "__len__": _length,
    "__iter__": lambda m, container, _: _members(container),
}
_LIST = {
    **_COLLECTION,
    **{name: _delegate(name) for name in ("append", "extend", "insert", "pop")},
    "__add__": _joined,
    "__iadd__": _delegate("extend"),
}
_DICTIONARY = {**_COLLECTION, **{n: _delegate(n) for n in ("keys", "values", "items", "update")}}
_SEQUENTIAL = native_class(
    "Sequential", {**_LIST, "__init__": _init_sequential, "forward": _forward_sequential}, MODULE
)
_MODULE_LIST = native_class("ModuleList", {**_LIST, "__init__": _init_list}, MODULE)
_MODULE_DICT = native_class("ModuleDict", {**_DICTIONARY, "__init__": _init_dictionary}, MODULE)
CONTAINERS = {
    "Module": MODULE,
    "ScriptModule": MODULE,
    "Sequential": _SEQUENTIAL,
    "ModuleList": _MODULE_LIST,
    "ParameterList": _MODULE_LIST,
    "ModuleDict": _MODULE_DICT,
    "ParameterDict": _MODULE_DICT,
}
