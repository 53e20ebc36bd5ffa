"""What each imported name means, and the glue between Python's semantics and torch's."""

from __future__ import annotations

import ast
from functools import cache, partial

from autofix.domain.cuts import CutKind
from autofix.domain.reach import reachable
from autofix.domain.storage import Role
from autofix.domain.tensors import UNSEEN_DTYPE, Tensor, Unknown, detached, fresh
from autofix.domain.values import (
    NONE,
    TRUE,
    Arguments,
    Class,
    Const,
    External,
    Instance,
    Kind,
    NonTensor,
    Seq,
    Value,
    likely,
)
from autofix.index.packages import ARRAY_LIBRARIES, INERT_LIBRARIES, may_be_read
from autofix.interpreter.machine import Library, Machine
from autofix.interpreter.native import Builtin, Handler
from autofix.interpreter.visibility import visible_term
from autofix.libraries import descriptions, tables
from autofix.libraries.descriptions import model_value
from autofix.libraries.package_lookup import described_base, read_value, replacement
from autofix.libraries.pytorch import (
    einops,
    extents,
    indexing,
    lineage,
    modules,
    numpy_bridge,
    ops,
    optim,
    package_needs,
    shapes,
    tensor_api,
    unseen,
)
from autofix.libraries.pytorch.abstract import ABSTRACT
from autofix.libraries.pytorch.backward import AUTOGRAD, CPU_AUTOCAST, CUDA_AUTOCAST, FUNCTION
from autofix.libraries.pytorch.functional_call import functional_call
from autofix.libraries.pytorch.introspection import INTROSPECTION
from autofix.libraries.pytorch.layers import InPlaceFlag, layer_class, make_parameter
from autofix.libraries.pytorch.writes import overwrite
from autofix.libraries.stdlib import STDLIB
from autofix.model.hazards import WriteKind

_OP_PREFIXES = ("torch.nn.functional.", "torch.Tensor.", "torch.")
_TENSOR_TYPES = ("Tensor", "Variable", "Parameter")


class Torch(Library):
    attribute = staticmethod(tensor_api.attribute)
    surely_has = staticmethod(tensor_api.surely_has)
    call_method = staticmethod(tensor_api.call_method)
    deep_copy = staticmethod(tensor_api.deep_copy)
    construct = staticmethod(modules.stand_in)
    item = staticmethod(indexing.item)
    set_item = staticmethod(indexing.set_item)
    members = staticmethod(indexing.members)
    operate = staticmethod(indexing.operate)
    augment = staticmethod(indexing.augment)

    def imported(self, m: Machine, name: str) -> Value:
        found = m.globals.externals.get(name)
        if found is None:
            model, last, native = _meaning(name)
            is_read = m.packages.are_read and type(native) is External
            found = m.globals.externals[name] = (
                (replacement(m, name) if is_read else None)
                or (model_value(m, model, last) if model else None)
                or (read_value(m, name) if is_read else None)
                or native
            )
        return found

    def call_external(self, m: Machine, name: str, arguments: Arguments) -> Value:
        package, last = name.partition(".")[0], name.rpartition(".")[2]
        if package == "numpy":
            return numpy_bridge.call(m, name, arguments)
        m.autograd.uses_accelerator |= name.startswith("torch.cuda")
        if package == "torch" and last.endswith("Tensor"):
            tensor = _new_tensor(m, arguments, ops.dtype_named(External(last), None))
            if not isinstance(arguments.first(), Seq):
                tensor.extent = tensor.axes = None
            if isinstance(arguments.first(), Tensor):
                m.autograd.cuts.doubt(tensor)  # it keeps the graph of one float tensor
            return tensor
        if package in INERT_LIBRARIES or name.startswith(_INERT_TORCH):
            term = hash((name, visible_term(m, arguments.all())))
            if package not in ("math", "os"):
                m.log.effects.append(term)
            is_array = package in ARRAY_LIBRARIES
            if package == "math":
                number = NonTensor(term, Kind.NUMBER)
                return m.autograd.cuts.cut(CutKind.NUMBER, number, *arguments.all())
            return NonTensor(term, Kind.ARRAY if is_array else Kind.OTHER)
        result = unseen.call_unseen(m, hash(name), arguments, None)
        return package_needs.note_call(m, name, arguments, result) if may_be_read(name) else result

    def call(self, m: Machine, callee: Tensor, arguments: Arguments) -> Value:
        if isinstance(callee, Unknown):
            return unseen.call(m, callee, arguments)
        result = unseen.call_unseen(m, callee.term(), arguments, callee)
        # A slice of a package's layers, as in `vgg.features[:4]`, is held as a view.
        package = callee.storage.package
        return package_needs.note_call(m, package, arguments, result) if package else result

    def as_base(self, m: Machine, base: Value) -> Value:
        return described_base(m, base) or base

    def implied_base(self, node: ast.ClassDef) -> Class | None:
        defined = {getattr(statement, "name", "") for statement in node.body}
        return modules.MODULE if "forward" in defined and "backward" not in defined else None

    def is_instance(self, tensor: Tensor, wanted: Value) -> bool | None:
        name = getattr(wanted, "name", "").rpartition(".")[2]
        if not tensor.is_tensor:
            is_module = isinstance(tensor, Unknown) and tensor.weights is not None
            if is_module and wanted is modules.MODULE:
                return True
            return False if tensor.node and isinstance(wanted, Class) else None
        if name == "Parameter":
            return tensor.storage.role is Role.PARAMETER
        return name.endswith(_TENSOR_TYPES)

    def set_attribute(self, m: Machine, owner: Tensor | Instance, name: str, value: Value) -> None:
        if isinstance(owner, Tensor):
            tensor_api.set_attribute(m, owner, name, value)
        elif name.isdigit():
            modules.replace_member(owner, name, value)
        elif name == "inplace" and isinstance(owner.state, InPlaceFlag):
            owner.state = InPlaceFlag(m.here())
        elif isinstance(value, Tensor) and isinstance(old := owner.attributes.get(name), Tensor):
            role = old.storage.role
            if (
                role is Role.PARAMETER
                and value.storage.role is not role
                and modules.is_module(owner)
            ):
                m.fault("a parameter is replaced by a plain tensor")
            elif role is Role.BUFFER and value.storage.role is Role.ACTIVATION and not value.node:
                value.storage.role, value.made = role, None


@cache
def _meaning(name: str) -> tuple[str | None, str, Value]:
    """The model that describes a dotted name, its last part, and what it stands for otherwise."""
    model, last = descriptions.model_for(name), name.rpartition(".")[2]
    return model, last, _native(name, last)


def _native(name: str, last: str) -> Value:
    if name in ("sys.argv", "os.environ"):
        return NonTensor(hash(name))
    handler = STDLIB.get(name) or _FUNCTIONS.get(name)
    if handler is None and name.startswith("torch."):
        found = _torch_class(name, last)
        if found is not None:
            return found
        handler = _torch_function(name, last)
    return Builtin(handler, "staticmethod", name) if handler else External(name)


def _torch_class(name: str, last: str) -> Class | None:
    if not last.lstrip("_")[:1].isupper():
        return None
    if name.startswith("torch.optim."):
        return optim.SCHEDULER if "lr_scheduler" in name or last == "SWALR" else optim.OPTIMIZER
    if name.startswith("torch.autograd.") and last == "Function":
        return FUNCTION
    return layer_class(last) if name.startswith(("torch.nn.", "torch.jit.")) else None


def _torch_function(name: str, last: str) -> Handler | None:
    if last in AUTOGRAD and not name.startswith("torch.nn"):
        by_device = {"cuda": CUDA_AUTOCAST, "cpu": CPU_AUTOCAST}
        return by_device.get(name.split(".")[1], AUTOGRAD[last])
    if name.startswith("torch.nn.init.") and not last.startswith(("calculate", "_calculate")):
        return _initialise
    if last.startswith("clip_grad_"):
        return partial(optim.clip_gradients, by_value=last == "clip_grad_value_")
    if last.startswith("_foreach_"):
        return partial(_for_each, last.removeprefix("_foreach_"))
    if last == "Parameter":
        return _parameter
    if last == "Variable":
        return _variable
    prefix = next(prefix for prefix in _OP_PREFIXES if name.startswith(prefix))
    op = _SPARSE_PRODUCTS.get(name) or name.removeprefix(prefix)
    spec = tables.op(op)
    if spec is None or op in ("float", "double", "half", "long", "int", "bool", "bfloat16"):
        return None
    wants_tensor = bool(spec.saves) and "tensors" not in spec.params

    def apply(m: Machine, arguments: Arguments) -> Value:
        subject = arguments.first()
        if wants_tensor and isinstance(subject, Tensor):
            subject.is_tensor = True
        if op in ("clone", "detach") and isinstance(subject, Tensor):
            return m.invoke(subject, op)
        result = ops.apply(m, op, arguments) or NONE
        if op == "linear" and isinstance(result, Tensor):
            # With a bias, a batch of sequences is folded into a matrix and viewed back.
            result.may_be_view = isinstance(arguments.get(2, "bias"), Tensor) and result.rank != 2
        return result

    return apply


def _for_each(name: str, m: Machine, arguments: Arguments) -> Value:
    """`torch._foreach_mul_` and its like: the op on each member of the lists in turn."""
    first = arguments.first()
    if not isinstance(first, Seq) or tables.op(name) is None:
        return unseen.call_unseen(m, hash(name), arguments, None)
    results = []
    for number in range(len(first.items)):
        row = [m.item(v, Const(number)) if isinstance(v, Seq) else v for v in arguments.positional]
        results.append(ops.apply(m, name, Arguments(row, arguments.named)) or NONE)
    return Seq(results, exact=first.exact)


def _initialise(m: Machine, arguments: Arguments) -> Value:
    target = arguments.first()
    if isinstance(target, Tensor):
        overwrite(m, target, m.autograd.draw(), WriteKind.METHOD, "nn.init")
    return target


def _parameter(m: Machine, arguments: Arguments) -> Value:
    wanted = m.truth(arguments.get(1, "requires_grad") or TRUE, True)
    return make_parameter(m, arguments.first(), requires_grad=wanted)


def _variable(m: Machine, arguments: Arguments) -> Value:
    data = arguments.first()
    tensor = detached(data) if isinstance(data, Tensor) else fresh(data.term())
    tensor.is_tensor = True
    lineage.copy_of(m, tensor, data)
    if likely(arguments.named.get("volatile")) is True and m.autograd.grad_enabled:
        m.autograd.cuts.flag(tensor)
    if likely(arguments.named.get("requires_grad")) is True:
        m.autograd.make_leaf(tensor)
    return tensor


def _new_tensor(m: Machine, arguments: Arguments, dtype: str | None = None) -> Tensor:
    data = arguments.first()
    dtype = ops.dtype_given(arguments.named.get("dtype"), dtype)
    tensor = fresh(hash(("tensor", arguments.term())), None, dtype)
    tensor.extent, tensor.axes = extents.of_data(m, data), shapes.of_integers(data)
    lineage.copy_of(m, tensor, data)
    if likely(arguments.named.get("requires_grad")) is True:
        m.autograd.make_leaf(tensor)
    return tensor if data is not NONE else fresh(m.unique(0))


def _dtype_of_data(data: Value) -> str | None:
    if isinstance(data, Tensor):
        return data.dtype
    if isinstance(data, NonTensor) and data.kind is Kind.ARRAY:
        return ops.FROM_NUMPY
    is_literal = all(isinstance(each, (Const, Seq)) for each in reachable([data]))
    return None if is_literal else UNSEEN_DTYPE


def _as_tensor(m: Machine, arguments: Arguments) -> Value:
    data = arguments.first()
    if isinstance(data, Tensor) and (data.is_tensor or data.node):
        return m.call_method(data, "to", arguments.rest())
    return _new_tensor(m, arguments, _dtype_of_data(data))


def _from_numpy(m: Machine, arguments: Arguments) -> Value:
    return numpy_bridge.tensor_on(m, arguments.first(), _new_tensor(m, arguments, ops.FROM_NUMPY))


def _is_tensor(m: Machine, arguments: Arguments) -> Value:
    value = arguments.first()
    if isinstance(value, Tensor) and not value.is_tensor:
        return NonTensor(hash((value.term(), "is a tensor")))
    return Const(isinstance(value, Tensor))


_SPARSE_PRODUCTS = {"torch.sparse.mm": "mm", "torch.spmm": "mm"}
"""The products with a sparse matrix, and the dense op that saves the same operands."""
_INERT_TORCH = (
    *("torch.cuda.", "torch.backends.", "torch.device", "torch.manual_seed", "torch.save"),
    *("torch.utils.tensorboard.", "torch.set_", "torch.finfo", "torch.Size", "torch.jit.is_"),
    *("torch.distributed.get_", "torch.distributed.is_", "torch.autograd.set_detect_anomaly"),
)
_FUNCTIONS: dict[str, Handler] = {
    "torch.tensor": lambda m, a: _new_tensor(m, a, _dtype_of_data(a.first())),
    "torch.as_tensor": _as_tensor,
    "torch.from_numpy": _from_numpy,
    "torch.is_tensor": _is_tensor,
    "torch.jit.is_scripting": lambda m, a: Const(False),
    "torch.jit.is_tracing": lambda m, a: Const(False),
    "torch.utils.data.DataLoader": unseen.batches,
    "einops.rearrange": einops.rearrange,
    "einops.repeat": einops.rearrange,
    "torch.func.functional_call": functional_call,
    "torch.nn.utils.stateless.functional_call": functional_call,
    **ABSTRACT,
    **INTROSPECTION,
}
