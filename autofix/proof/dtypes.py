"""Whether an operation, taken out of place, gives the dtype that its in-place form keeps."""

from __future__ import annotations

import ast

from autofix.domain.tensors import UNSEEN_DTYPE, Tensor
from autofix.domain.values import NONE, Const, NonTensor, Value
from autofix.index.function_facts import is_test_file
from autofix.index.mentions import last_name
from autofix.libraries import op_traits, tables
from autofix.libraries.pytorch.ops import FROM_NUMPY
from autofix.proof.callees import Callees
from autofix.proof.doubts import Doubts, code_at
from autofix.proof.numbers import is_from_sizes, is_number
from autofix.proof.same_dtype import have_one_dtype
from autofix.proof.sight import Sight, called_as
from autofix.proof.stores import assignments
from autofix.syntax.source import Source

_OPERATORS: dict[type[ast.operator], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.Pow: "pow",
    ast.Mod: "remainder",
    ast.FloorDiv: "floor_divide",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
}
_AUTOCAST = ("autocast", "amp")
_OTHER_PRECISIONS = (
    *("double", "float64", "half", "float16", "bfloat16", "DoubleTensor", "HalfTensor"),
    *("complex", "complex64", "cfloat", "set_default_dtype", "set_default_tensor_type"),
    *("torch_dtype", "bf16", "fp16", "mixed_precision"),
    # These take their precision from the command line, or from a file.
    *("accelerate", "apex", "deepspeed", "fastai", "lightning", "mmengine", "pytorch_lightning"),
    *("lightning_fabric", "TrainingArguments"),
)


_WIDER = ("double", FROM_NUMPY, UNSEEN_DTYPE)


def operation_name(operation: ast.BinOp | ast.Call) -> str:
    if isinstance(operation, ast.BinOp):
        return _OPERATORS.get(type(operation.op), "this operator")
    return last_name(operation)


def operands_of(operation: ast.BinOp | ast.Call) -> list[ast.expr]:
    """The one that the in-place form writes comes first."""
    if isinstance(operation, ast.BinOp):
        return [operation.left, operation.right]
    receiver = getattr(operation.func, "value", operation.func)
    return [receiver, *operation.args, *(each.value for each in operation.keywords)]


def dtype_doubts(callees: Callees, source: Source, operation: ast.BinOp | ast.Call) -> Doubts:
    sight, name = callees.sight, operation_name(operation)
    spec = tables.op(name)
    if spec is None or spec.dtype is not None:
        yield f"`{name}` may give another dtype"
    target, *operands = operands_of(operation)
    if name in op_traits.TAKES_FIRST_DTYPE:
        operands = []

    def is_alike(operand: ast.expr, *, under_autocast: bool) -> bool:
        return have_one_dtype(callees, source, target, operand, under_autocast=under_autocast)

    operands = [each for each in operands if not _is_sure_number(sight, source, each)]
    tensors = [each for each in operands if _may_be_tensor(sight, each)]
    unlike = [each for each in operands if not is_alike(each, under_autocast=False)]
    yield from _other_values(sight, source, unlike)
    for operand in unlike if not callees.trusts_runs else ():
        if operand in tensors or not is_number(sight, source, operand):
            yield f"the dtype of {code_at(source, operand)} is not known"
    is_uncast = name in op_traits.KEEPS_DTYPE_UNDER_AUTOCAST
    if not tensors and is_uncast:
        return
    minds_autocast = not (is_uncast and all(is_alike(e, under_autocast=True) for e in tensors))
    if minds_autocast and sight.hazard.is_assumed and not _has_trainer(sight):
        yield "no caller is in sight, and under autocast the result may have another dtype"
    for home, node in sight.library_mentions(*_OTHER_PRECISIONS, *_AUTOCAST * minds_autocast):
        yield f"with {code_at(home, node)}, the result may have another dtype"
    tensors = [each for each in tensors if each in unlike]
    if tensors:
        yield from _other_values(sight, source, [target])
    own = _dtypes(sight, target)
    for operand in tensors:
        theirs = _dtypes(sight, operand)
        is_float = own <= {None} and theirs <= {None, "int", "bool"}
        if not (is_float or theirs == {"bool"}):
            unknown = operand if theirs & {UNSEEN_DTYPE, FROM_NUMPY} or own <= {None} else target
            yield f"the dtype of {code_at(source, unknown)} is not known"


def _has_trainer(sight: Sight) -> bool:
    """Whether the program holds its own training, and so would show any autocast."""
    return any(
        called_as(home, node) and not is_test_file(home.path)
        for home, node in sight.mentions("backward")
        if isinstance(node, ast.Attribute)
    )


def _is_sure_number(sight: Sight, source: Source, node: ast.expr) -> bool:
    seen = sight.coverage.values.get(node, ())
    return not any(map(_is_tensor, seen)) and is_from_sizes(sight, source, node)


def _may_be_tensor(sight: Sight, node: ast.expr) -> bool:
    seen = sight.coverage.values.get(node, ())
    is_literal = not any(isinstance(each, ast.Name) for each in ast.walk(node))
    return any(isinstance(each, Tensor) for each in seen) or not (seen or is_literal)


def _dtypes(sight: Sight, node: ast.expr) -> set[str | None]:
    seen = sight.coverage.values.get(node, ())
    return {each.dtype for each in seen if isinstance(each, Tensor)} or {UNSEEN_DTYPE}


def _other_values(sight: Sight, source: Source, operands: list[ast.expr]) -> Doubts:
    """On a branch that no run took, or later than the runs go, an operand may be something else."""
    coverage, pending = sight.coverage, list(operands)
    followed: set[str] = set()
    while pending:
        expression = pending.pop()
        yield from (f"{code_at(source, each)} was not run" for each in coverage.unrun([expression]))
        for node in ast.walk(expression):
            if not isinstance(node, (ast.Name, ast.Attribute)) or ast.unparse(node) in followed:
                continue
            followed.add(ast.unparse(node))
            if not any(
                isinstance(v, (Tensor, Const, NonTensor)) for v in coverage.values.get(node, [NONE])
            ):
                continue  # a module, or a table
            for home, statement, value in assignments(sight, source, node):
                has_run = coverage.has_run(value or statement) or isinstance(value, ast.Constant)
                seen = (
                    coverage.values.get(value, ())
                    if value and isinstance(node, ast.Attribute)
                    else ()
                )
                if not has_run or any(
                    getattr(v, "dtype", None) in _WIDER for v in seen if _is_tensor(v)
                ):
                    yield f"{code_at(home, statement)} may bring in another dtype"
                elif value and isinstance(node, ast.Name) and home is source:
                    pending.append(value)


def _is_tensor(value: Value) -> bool:
    return isinstance(value, Tensor) and value.is_tensor
