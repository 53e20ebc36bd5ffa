"""Applying an op from the table to abstract values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from autofix.domain import strides
from autofix.domain.cuts import CutKind
from autofix.domain.graph import Node
from autofix.domain.storage import ViewStep
from autofix.domain.tensors import (
    UNSEEN_DTYPE,
    Layout,
    Tensor,
    Unknown,
    fresh,
    lay_out_like,
    measured,
)
from autofix.domain.values import (
    NONE,
    Arguments,
    Const,
    External,
    Kind,
    NonTensor,
    ProgramPoint,
    Seq,
    Value,
    constant,
    likely,
    tuple_of,
)
from autofix.interpreter.conditions import note_setting
from autofix.interpreter.defaults import default_number
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Builtin
from autofix.libraries import tables
from autofix.libraries.op_traits import TAKES_FIRST_DTYPE
from autofix.libraries.pytorch import extents, lineage, shapes, views
from autofix.libraries.pytorch.saving import (
    HALF,
    Operands,
    is_lowered,
    is_raised,
    record,
    save_results,
)
from autofix.libraries.pytorch.writes import copy_into, renormalise, write
from autofix.libraries.tables import Spec
from autofix.model.hazards import WriteKind

_KEEPS_RANK = frozenset(
    {"add", "sub", "mul", "div", "neg", "relu", "sigmoid", "tanh", "exp", "gelu", "softmax"}
    | {"dropout", "linear", "layer_norm", "transpose", "permute", "cat", "matmul", "zeros_like"}
)
_OVERLOADED = frozenset(
    {"max", "min", "median", "nanmedian", "mul", "mul_", "div", "div_", "pow", "pow_"}
    | {"pad", "where"}
)
_KEEPS_STATISTICS = ("batch_norm", "instance_norm")
_SHAPED = frozenset({"zeros", "ones", "randn", "rand", "empty", "view", "reshape", "new_zeros"})
_DTYPES = {
    **dict.fromkeys(("float", "float32", "FloatTensor"), None),
    **dict.fromkeys(("double", "float64", "DoubleTensor"), "double"),
    **dict.fromkeys(("half", "float16", "bfloat16", "HalfTensor"), HALF),
    **dict.fromkeys(("long", "int", "int64", "int32", "uint8", "byte", "LongTensor"), "int"),
    **dict.fromkeys(("bool", "BoolTensor", "ByteTensor"), "bool"),
}
FROM_NUMPY = "numpy"
"""The dtype of a tensor made from an array, which may well be float64."""
_WIDEST_FIRST = ("double", FROM_NUMPY, UNSEEN_DTYPE, None, HALF, "int", "bool", None)
"""The dtypes in the order in which they win a promotion. The last is for an op with no tensor."""
_WIDTHS = {dtype: _WIDEST_FIRST.index(dtype) for dtype in _WIDEST_FIRST}


class UnseenDtype(External):
    """The `.dtype` of a tensor from out of sight. It compares equal to the default."""

    __slots__ = ()


def dtype_named(value: Value | None, otherwise: str | None) -> str | None:
    if isinstance(value, UnseenDtype):
        return UNSEEN_DTYPE
    if isinstance(value, External):
        return _DTYPES.get(value.name.rpartition(".")[2], otherwise)
    if isinstance(text := constant(value), str):  # as in `.type("torch.DoubleTensor")`
        return _DTYPES.get(text.rpartition(".")[2], otherwise)
    if isinstance(value, Builtin):
        return {"float": "double", "int": "int", "bool": "bool"}.get(value.name, otherwise)
    return otherwise


def dtype_given(value: Value | None, default: str | None) -> str | None:
    """The dtype that a `dtype=` argument names. One that is not recognised counts as unseen."""
    return default if value in (None, NONE) else dtype_named(value, UNSEEN_DTYPE)


def is_cast(name: str) -> bool:
    return name in _DTYPES


def cast(m: Machine, tensor: Tensor, dtype: str | None) -> Tensor:
    if dtype == tensor.dtype:
        return tensor
    if {dtype, tensor.dtype} == {None, UNSEEN_DTYPE}:
        if dtype is None and tensor.node is None and getattr(tensor, "is_data", False):
            return fresh(tensor.term(), None, UNSEEN_DTYPE)
        tensor.dtype = UNSEEN_DTYPE
        return tensor
    term = hash(("cast", dtype, tensor.term()))
    spec = _CAST if dtype not in ("int", "bool") else _CAST_TO_INTEGER
    result = fresh(term, record(m, spec, {"input": tensor}, term)[0], dtype)
    result.rank, result.extent = tensor.rank, tensor.extent
    lay_out_like(result, tensor)
    if spec is _CAST:
        lineage.follow(m, spec, [tensor], result, result.node)
    else:
        m.autograd.cuts.cut(CutKind.DISCRETE, result, tensor)
    return result


def _is_number(value: Value | None) -> bool:
    return isinstance(value, (Const, NonTensor))


def _overload(name: str, arguments: Arguments) -> Spec | None:
    if name not in _OVERLOADED:
        return tables.op(name)
    second = arguments.get(1) or arguments.named.get("dim") or arguments.named.get("other")
    suffix = ""
    if name in ("max", "min", "median", "nanmedian") and second is not None:
        is_other = isinstance(second, Tensor) and "dim" not in arguments.named
        suffix = ".other" if is_other and len(arguments.all()) == 2 else ".dim"
    elif name in ("mul", "mul_", "div", "div_", "pow", "pow_") and _is_number(second):
        suffix = ".scalar"
    elif name in ("div", "pow") and _is_number(arguments.first()):
        suffix = ".scalar_numerator" if name == "div" else ".base"
    elif name == "pad":
        suffix = f".{likely(arguments.get(2, 'mode'))}"
    elif name == "where" and second is None:
        suffix = ".condition"
    return tables.op(name + suffix) or tables.op(name)


def by_name(names: Sequence[str], arguments: Arguments) -> dict[str, Value]:
    operands: dict[str, Value] = {}
    position, count = 0, len(names)
    for value in arguments.positional:  # twice as fast as a zip
        if position < count:
            operands[names[position]] = value
        position += 1
    if arguments.spread is not None and position < count:
        operands[names[position]] = arguments.spread
    if arguments.named:
        operands.update(arguments.named)
    return operands


def _bind(spec: Spec, arguments: Arguments, is_method: bool) -> dict[str, Value]:
    names = (is_method and spec.method_params) or spec.params
    given = arguments.positional
    if spec.stem in ("div", "pow") and spec.name.endswith((".scalar_numerator", ".base")):
        return dict.fromkeys(spec.saves, given[-1])
    operands = by_name(names, arguments)
    if len(given) > len(names) and names and names[-1] == "tensors":
        operands["tensors"] = arguments.named.get("tensors") or Seq(given[len(names) - 1 :])
    return operands


def _term(m: Machine, spec: Spec, arguments: Arguments, operands: Operands) -> int:
    """The term of an op's result.

    Its in-place form has the same, so that a repair may swap them.
    """
    flag, terms = operands.get("inplace"), []
    for value in arguments.positional:
        if value is not flag:
            terms.append(value.term())
    if arguments.named:
        terms += [
            hash((k, v.term())) for k, v in arguments.named.items() if k not in ("inplace", "out")
        ]
    if spec.overwrites:
        del terms[:1]
    return hash((spec.family, m.autograd.draw() if spec.random else 0, tuple(terms)))


def apply(
    m: Machine,
    name: str,
    arguments: Arguments,
    *,
    is_method: bool = False,
    kind: WriteKind = WriteKind.METHOD,
    flag_point: ProgramPoint | None = None,
) -> Value | None:
    """The op's result, or None when the table has no such op."""
    spec = _overload(name, arguments)
    if spec is None:
        return None
    operands = _bind(spec, arguments, is_method)
    subject = operands.get(spec.params[0]) if spec.params and not is_method else arguments.first()
    is_dropout = spec.random and "training" in spec.params
    if is_dropout and isinstance(subject, Tensor) and drops_nothing(m, subject, operands):
        return subject
    flag = operands.get("inplace")
    if flag is not None and likely(flag) is True and (in_place := tables.op(f"{name}_")):
        spec, kind = in_place, WriteKind.LAYER
        operands.setdefault(spec.params[0], subject or arguments.first())
    term = _term(m, spec, arguments, operands)
    if spec.returns == "python":
        if name in ("size", "dim", "numel") and isinstance(subject, Tensor):
            term = hash((name, subject.shape, arguments.rest().term()))
        plain = NonTensor(term, Kind.ARRAY if name == "tolist" else Kind.NUMBER)
        if name == "size" and len(arguments.all()) == 1 and isinstance(subject, Tensor):
            plain.shape_of = subject
        elif name == "size" and isinstance(subject, Tensor):
            measured(plain, subject, constant(arguments.get(1, "dim")))
        return (
            m.autograd.cuts.cut(CutKind.ARRAY, plain, *arguments.all())
            if name == "tolist"
            else plain
        )
    if spec.returns in ("new", "tuple") or not isinstance(subject, Tensor):
        if name in _KEEPS_STATISTICS and likely(operands.get("training"), True):
            update_statistics([operands.get("running_mean"), operands.get("running_var")], term)
        if name == "embedding":
            renormalise(m, operands.get("weight"), operands.get("max_norm"))
        return _compute(m, spec, operands, term, arguments)
    if spec.returns == "written":
        if not spec.bumps:
            return subject
        if (twin := tables.op(spec.out_of_place or "")) and twin.returns == "view":
            return _reshape_in_place(m, spec, subject, operands, arguments)
        if spec.family not in TAKES_FIRST_DTYPE and (
            _would_promote(subject, operands) and not spec.overwrites
        ):
            term = hash(("cast", term))
        if name == "fill_" and isinstance(filling := arguments.get(1), Const):
            m.chooser.constants[term] = filling.value  # a flag that is kept in a buffer
        return write(m, subject, spec, operands, term, kind, flag_point)
    if spec.returns == "same":
        is_copied = name == "contiguous" and subject.layout is not Layout.CONTIGUOUS
        return m.autograd.clone(subject) if is_copied else subject
    family = _family(name, subject, arguments)
    if spec.returns == "view":
        view = views.view(m, name, subject, family, arguments)
        view.rank = 2 if name == "t" else _rank(name, [subject], arguments)
        return view
    count, axes = views.part_count(name, arguments), views.part_axes(name, subject, arguments)
    return views.parts(m, subject, name, family, count, axes, is_restricted=spec.returns == "parts")


def drops_nothing(m: Machine, subject: Value, settings: Operands) -> bool:
    """Whether a dropout returns its input."""
    if not likely(settings.get("training"), True):
        return True
    rate = settings.get("p")
    # In place it returns its input at any rate, and only a rate above zero can do harm.
    if rate is None or likely(settings.get("inplace")) is True:
        return bool(constant(rate) == 0)
    if default_number(m, rate) != 0:
        return False
    note_setting(m, rate, getattr(subject, "storage", None))
    return True


def _reshape_in_place(
    m: Machine, spec: Spec, subject: Tensor, operands: Operands, arguments: Arguments
) -> Tensor:
    """Run a write like `x.unsqueeze_(0)`.

    It gets the view's term, so that a repair may swap them.
    """
    step, before = ViewStep(_family(spec.family, subject, arguments)), subject.node
    result = write(m, subject, spec, operands, hash((subject.term(), step)), WriteKind.METHOD)
    if (node := result.node) and node is not before and node.operation == spec.stem:
        node.edges = [(parent, hash(step)) for parent, _ in node.edges]
    result.axes = None
    if not result.path:
        result.storage.shape = hash((result.shape, step))
    return result


def update_statistics(buffers: Iterable[Value | None], batch: int) -> None:
    """Move a norm's running statistics, with no write that autograd would notice."""
    for buffer in buffers:
        if isinstance(buffer, Tensor):
            buffer.storage.store(buffer.path, hash((buffer.term(), batch)))


def _family(name: str, subject: Tensor, arguments: Arguments) -> int:
    return hash((name, *[value.term() for value in arguments.all() if value is not subject]))


def _would_promote(target: Tensor, operands: Operands) -> bool:
    """Whether the out-of-place form may give another dtype than the in-place one keeps."""
    others = [v for v in operands.values() if isinstance(v, Tensor) and v is not target]
    if target.dtype in (HALF, "int", "bool"):
        return any(other.dtype not in (target.dtype, "bool") for other in others)
    return any(
        other.dtype in ("double", FROM_NUMPY) and other.dtype != target.dtype for other in others
    )


def _rank(name: str, tensors: list[Tensor], arguments: Arguments) -> int | None:
    if name in _KEEPS_RANK:
        rank = 0
        for tensor in tensors:
            if tensor.rank is not None and tensor.rank > rank:
                rank = tensor.rank
        return rank or None
    if name in ("argmax", "argmin") and len(arguments.all()) == 1:
        return 0
    if name not in _SHAPED or arguments.is_open:
        return None
    return _rank_of_shape(arguments, tensors[0] if tensors else None)


def _rank_of_shape(arguments: Arguments, subject: Tensor | None) -> int | None:
    sizes = [value for value in arguments.positional if value is not subject]
    if len(sizes) == 1:
        return len(sizes[0].items) if isinstance(sizes[0], Seq) and sizes[0].exact else None
    return len(sizes) or None


def _compute(m: Machine, spec: Spec, operands: Operands, term: int, arguments: Arguments) -> Value:
    node, saved = record(m, spec, operands, term)
    tensors = [value for value in operands.values() if isinstance(value, Tensor)]
    if "tensors" in operands and isinstance(listed := operands["tensors"], Seq):
        tensors += [value for value in listed.items if isinstance(value, Tensor)]
    dtype = spec.dtype or _promoted(m, spec, tensors)
    if "dtype" in operands:
        dtype = spec.dtype or dtype_given(operands["dtype"], dtype)
    if spec.returns == "tuple":
        results = _outputs(spec, term, node, dtype)
        save_results(m, node, saved, *results)
        lineage.follow(m, spec, operands.values(), results[0], node)
        if spec.name == "where.condition":
            for each in results:
                each.axes = strides.contiguous([None])
        if results[-1].dtype == "int":
            m.autograd.cuts.cut(CutKind.DISCRETE, results[-1], *tensors)
        outputs = tuple_of(*results)
        outputs.fields = tuple(spec.fields)
        return outputs
    if node is not None:
        node.is_total = "dim" not in operands and "axis" not in operands
    result = fresh(term, node, dtype)
    if tensors and tables.has_in_place_form(spec.stem):
        result.storage.shape = tensors[0].shape  # as its in-place form would leave it
    result.rank = _rank(spec.stem, tensors, arguments)
    result.extent = extents.of_op(m, spec.stem, arguments, operands)
    lineage.follow(m, spec, operands.values(), result, node)
    shapes.of_op(result, spec.stem, tensors, arguments)
    if "out" in operands and isinstance(out := operands["out"], Tensor):
        copy_into(m, out, result, WriteKind.METHOD, None)
        return out
    if saved:
        save_results(m, node, saved, result)
    if "requires_grad" in operands and likely(operands["requires_grad"]) is True:
        m.autograd.set_requires_grad(result, True)
    return result


def _outputs(spec: Spec, term: int, node: Node | None, dtype: str | None) -> list[Tensor]:
    return [
        fresh(hash((term, n)), node, dtype)
        if kind == "float"
        else fresh(hash((term, n)), None, kind)
        for n, kind in enumerate(spec.outputs)
    ]


def _promoted(m: Machine, spec: Spec, tensors: list[Tensor]) -> str | None:
    if m.autograd.autocast and is_lowered(m, spec):
        return HALF
    if m.autograd.autocast and is_raised(m, spec):
        return UNSEEN_DTYPE  # the device is only a guess
    if spec.name == "embedding":
        return None
    if spec.autocast and any(each.dtype is None for each in tensors):
        return None  # a product's operands have one dtype
    widest = len(_WIDEST_FIRST) - 1
    for tensor in tensors:
        if (width := _WIDTHS.get(tensor.dtype, widest)) < widest:
            widest = width
    return _WIDEST_FIRST[widest]


def as_unknown(m: Machine, value: Value) -> Value:
    """The result of arithmetic on things that may be numbers or arrays."""
    if not isinstance(value, Tensor):
        return value
    if value.node is not None and value.node.saved:
        value.is_tensor = False
        return value
    unknown = Unknown(value.term(), value.node)
    unknown.storage.shape = value.shape
    unknown.is_computed, unknown.is_used, unknown.extent = True, True, value.extent
    return m.autograd.cuts.carry(unknown, value)


_CAST = Spec("cast", saves={"input": ()})
_CAST_TO_INTEGER = Spec("cast")
