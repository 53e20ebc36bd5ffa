"""The attributes and methods of tensors, and of unknowns that may be tensors."""

from __future__ import annotations

from autofix.domain.autograd import Action
from autofix.domain.cuts import CutKind
from autofix.domain.journal import EmptyRead
from autofix.domain.storage import Role
from autofix.domain.tensors import UNSEEN_DTYPE, Tensor, Unknown, detached, fresh
from autofix.domain.values import (
    FALSE,
    NONE,
    TRUE,
    Arguments,
    Const,
    External,
    Kind,
    NonTensor,
    Value,
    constant,
    likely,
)
from autofix.interpreter.classes import method_of
from autofix.interpreter.machine import Machine
from autofix.interpreter.namesakes import stand_in
from autofix.libraries import tables
from autofix.libraries.pytorch import (
    attention_processors,
    extents,
    hooks,
    lineage,
    modules,
    numpy_bridge,
    ops,
    optim,
    unseen,
)
from autofix.libraries.pytorch.backward import backward
from autofix.libraries.pytorch.loggers import follow_logged_norm
from autofix.libraries.pytorch.writes import grad_mode

_TENSOR_ONLY = frozenset(
    {"view", "view_as", "unsqueeze", "permute", "contiguous", "detach", "clone", "dim", "expand"}
    | {"expand_as", "gather", "masked_fill", "pow", "numpy", "long", "chunk", "unbind", "type_as"}
    | {"t", "clamp", "mul", "div", "numel", "new_zeros", "new_ones", "backward", "mm", "bmm"}
    | {"sigmoid", "softmax", "log_softmax", "relu", "tanh"}
)
_ALSO_ON_ARRAYS = frozenset(
    {"mean", "sum", "max", "min", "reshape", "transpose", "squeeze", "flatten", "std", "argmax"}
    | {"item", "tolist", "size", "repeat", "any", "all", "abs", "sqrt", "exp"}
)
_SPECIAL_METHODS = ("cuda", "backward", "numpy", "register_hook", "retain_grad")
_TELLING_MEMBERS = frozenset(
    {*_SPECIAL_METHODS, "item", "tolist", "detach", "cpu", "to", "data", "shape", "requires_grad"}
)
_DTYPE_NAMES = {"double": "float64", "half": "float16", "int": "int64", "bool": "bool"}


def attribute(m: Machine, tensor: Tensor, name: str) -> Value:
    if isinstance(tensor, Unknown) and name in tensor.attributes:
        return tensor.attributes[name]
    match name:
        case "shape":
            shape = NonTensor(hash(("shape", tensor.shape)), Kind.NUMBER)
            shape.shape_of = tensor
            return shape
        case "ndim" | "is_cuda" | "device" | "is_sparse" | "is_leaf":
            return NonTensor(hash(name), Kind.NUMBER if name == "ndim" else Kind.OTHER)
        case "dtype" if tensor.is_tensor and tensor.dtype == UNSEEN_DTYPE:
            return ops.UnseenDtype("torch.float32")
        case "dtype" if tensor.is_tensor and tensor.dtype != ops.FROM_NUMPY:
            return External(f"torch.{_DTYPE_NAMES.get(tensor.dtype or '', 'float32')}")
        case "data" if tensor.is_tensor or tensor.node or tensor.extent:
            data = detached(tensor)
            data.version = data
            return m.autograd.cuts.cut(CutKind.DETACH, data, tensor)
        case "grad" | "_grad":
            return _gradient(m, tensor)
        case "requires_grad" if tensor.is_tensor:
            node = tensor.node
            return (
                Const(node is not None)
                if node is None or node.is_sure
                else NonTensor(tensor.term())
            )
        case "T" | "mT" | "H" | "mH" if name[-1] == "T" or tensor.is_tensor:
            return ops.apply(m, "t", Arguments([tensor])) or tensor
        case "real" | "imag":
            return ops.apply(m, "select", Arguments([tensor, Const(name)])) or tensor
    if isinstance(tensor, Unknown) and not (tensor.is_tensor and tables.op(name)):
        return unseen.attribute(m, tensor, name)
    return method_of(tensor, name) if tables.op(name) else Unknown(hash((tensor.term(), name)))


def surely_has(tensor: Tensor, name: str) -> bool:
    """Whether `hasattr` surely holds, for a member that tells tensors from numbers."""
    return name in _TELLING_MEMBERS and tensor.is_tensor


def _gradient(m: Machine, tensor: Tensor) -> Value:
    leaf = tensor.history.leaf
    if leaf is None and tensor in m.autograd.retained:
        gradient = m.autograd.retained[tensor]
        return NONE if gradient is None else fresh(gradient)
    if leaf is None:
        return m.unknown("grad")
    m.autograd.use_gradient(leaf)
    m.note_handled(leaf)
    if leaf.gradient is None:
        m.journal.empty_reads.append(EmptyRead(m.here(), leaf, leaf.cleared_at))
        return NONE
    return m.autograd.gradient_tensor(leaf)


def set_attribute(m: Machine, tensor: Tensor, name: str, value: Value) -> None:
    leaf = tensor.history.leaf
    if name == "requires_grad":
        if tensor.is_tensor or not unseen.may_be_module(tensor):
            m.autograd.set_requires_grad(tensor, m.truth(value, True))
    elif name in ("grad", "_grad") and leaf is not None:
        is_cleared = constant(value, True) is None
        m.autograd.note(Action.ZERO if is_cleared else Action.CLIP)
        leaf.gradient, leaf.pending = None if is_cleared else value.term(), []
        leaf.cleared_at = None
        m.note_handled(leaf)
    elif name == "data" and tensor.is_tensor:
        # The tensor gets new storage. What was saved keeps the old, or is changed on purpose.
        tensor.storage.store(tensor.path, value.term())
        tensor.axes = None
        if leaf is not None:
            leaf.replaced_at = m.time
        if getattr(value, "dtype", None) in ("double", ops.FROM_NUMPY):
            tensor.dtype = UNSEEN_DTYPE
    elif isinstance(tensor, Unknown):
        tensor.attributes[name] = value


def call_method(m: Machine, tensor: Tensor, name: str, arguments: Arguments) -> Value:
    if isinstance(tensor, Unknown) and not tensor.is_tensor:
        result = _on_unknown(m, tensor, name, arguments)
        if result is not None:
            return result
    if name in _TENSOR_ONLY:
        tensor.is_tensor = True
    if tensor.may_be_number and name in ("detach", "clone"):
        m.fault(f"a number has no {name}")
    result = special_method(m, tensor, name, arguments)
    if result is None:
        op = own if tables.op(own := f"{name}.method") else name
        result = ops.apply(m, op, arguments.after(tensor), is_method=True)
        if isinstance(result, Tensor) and not tensor.is_tensor and result.made is None:
            result = ops.as_unknown(m, result)
    return result or unseen.call_unseen(m, hash(name), arguments, tensor)


def _on_unknown(m: Machine, unknown: Unknown, name: str, arguments: Arguments) -> Value | None:
    """The result, unless the method is to be taken for a tensor's."""
    unknown.is_used = True
    known = unknown.attributes.get(name)
    if known is not None and not (isinstance(known, Unknown) and known.owner is unknown):
        return m.call(known, arguments)
    if not tables.op(name) and (instance := stand_in(m, unknown, name, arguments)):
        return m.call_method(instance, name, arguments)
    if name == "float" and unknown.is_data:
        return None
    if (name in modules.MOVES or name in ("eval", "train")) and unknown.node is None:
        m.autograd.uses_accelerator |= name == "cuda"
        is_move = name not in ("eval", "train") or len(arguments.all()) < 2
        if is_move:
            modules.note_mode(m, name, arguments)
            return unknown
    result = optim.unknown_method(m, unknown, name, arguments)
    result = result or attention_processors.unknown_method(m, unknown, name, arguments)
    if (
        result is None
        and unseen.may_be_module(unknown)
        and unknown.optimizer_state is None
        and (
            name != "requires_grad_"
            or unknown.weights is not None
            or not m.truth(arguments.get(0) or TRUE)
        )
    ):
        result = modules.shared_method(m, unknown, name, arguments)
    if result is not None:
        return result
    if name == "backward" and any(isinstance(each, Tensor) for each in arguments.positional):
        # `engine.backward(loss)`, as distributed wrappers offer it.
        return backward(m, arguments) if unknown.node is None else None
    is_op = tables.op(name) is not None or name in _SPECIAL_METHODS
    # A tensor's `relu` takes no argument, so with one it is the call of a layer.
    is_op &= not (name in ("relu", "sigmoid", "tanh") and bool(arguments.positional))
    unknown.is_tensor |= is_op and "dim" in arguments.named  # numpy says `axis`
    is_evident = (
        unknown.is_tensor or name in _TENSOR_ONLY or name in _ALSO_ON_ARRAYS or name.endswith("_")
    )
    has_text = any(isinstance(constant(each), str) for each in arguments.positional)
    if is_op and (is_evident or (unknown.node is not None and not has_text)):
        return None
    if name == "sample" and unknown.node is not None and not arguments.all():
        with grad_mode(m, False):  # as that of a distribution
            return unseen.call_unseen(m, hash(name), arguments, unknown)
    if name == "get" and arguments.positional:
        return unseen.member(unknown, arguments.first())
    follow_logged_norm(m, name, arguments)
    method = unknown if name == "forward" else unseen.attribute(m, unknown, name)
    assert isinstance(method, Unknown)
    return unseen.call(m, method, arguments, is_forward=name == "forward")


def special_method(m: Machine, tensor: Tensor, name: str, arguments: Arguments) -> Value | None:
    """The methods that the table cannot describe."""
    first = arguments.first()
    match name:
        case "backward":
            return backward(m, arguments.after(tensor))
        case "clone":
            return m.autograd.clone(tensor, keeps_order=not arguments.named)
        case "detach":
            return m.autograd.cuts.cut(CutKind.DETACH, detached(tensor), tensor)
        case "detach_":
            tensor.history = detached(tensor).history
            return tensor
        case "requires_grad_":
            tensor.is_tensor = True
            m.autograd.set_requires_grad(
                tensor, m.truth(arguments.get(0, "requires_grad") or TRUE, True)
            )
            return tensor
        case "numpy":
            is_forced = constant(arguments.named.get("force") or FALSE, True)
            array = numpy_bridge.convert(m, fresh(tensor.term()) if is_forced else tensor)
            return numpy_bridge.share(m, m.autograd.cuts.cut(CutKind.ARRAY, array, tensor), tensor)
        case "item":
            number = NonTensor(tensor.term(), Kind.NUMBER)
            return m.autograd.cuts.cut(CutKind.NUMBER, number, tensor)
        case "register_hook" | "register_post_accumulate_grad_hook" | "retain_grad":
            return hooks.on_tensor(m, tensor, name, arguments)
        case "cuda" | "pin_memory" | "share_memory_":
            m.autograd.uses_accelerator |= name == "cuda"
            _note_move(m, tensor)
            return tensor
        case "cpu":
            return _to_cpu(m, tensor)
        case "to" | "type" | "type_as":
            if constant(first) == "cpu":
                return _to_cpu(m, tensor)
            dtype = first.dtype if isinstance(first, Tensor) and first.is_tensor else tensor.dtype
            for value in arguments.all():
                dtype = ops.dtype_named(value, dtype)
            moved = ops.cast(m, tensor, dtype)
            _note_move(m, moved)
            return m.autograd.clone(moved) if likely(arguments.named.get("copy")) else moved
        case "new_tensor":
            copy = ops.apply(m, name, arguments.after(tensor), is_method=True)
            if isinstance(copy, Tensor):
                copy.extent = extents.of_data(m, first)
            return copy and lineage.copy_of(m, copy, first)
        case "new":
            return fresh(hash((name, arguments.term())), None, tensor.dtype)
    if ops.is_cast(name):
        return ops.cast(m, tensor, ops.dtype_named(External(name), None))
    return None


def _note_move(m: Machine, tensor: Tensor) -> None:
    leaf = tensor.history.leaf
    is_on_gpu = m.autograd.uses_accelerator or m.entry_function is not None
    if leaf is not None and is_on_gpu and tensor.storage.role is Role.ACTIVATION:
        leaf.may_be_copy |= not leaf.is_owned


def _to_cpu(m: Machine, tensor: Tensor) -> Tensor:
    is_elsewhere = m.autograd.uses_accelerator or tensor.norm_point
    return m.autograd.clone(tensor) if is_elsewhere else tensor


def deep_copy(m: Machine, tensor: Tensor) -> Value:
    if isinstance(tensor, Unknown) and unseen.may_be_module(tensor):
        twin = m.unknown("copy")
        if tensor.weights is not None and tensor.weights.node is None:
            m.autograd.set_requires_grad(unseen.parameters(m, twin)[0], False)
        return twin
    copy = fresh(tensor.term(), None, tensor.dtype)
    copy.storage.role = tensor.storage.role
    leaf = tensor.history.leaf
    if leaf is not None and tensor.storage.role is Role.PARAMETER:
        m.autograd.make_leaf(copy).requires_grad = leaf.requires_grad
    return copy
