"""The names of torch's dtypes, and the places where a program leaves its usual float dtype."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.dataflow.containers import items
from autofix.dataflow.fields import is_data
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import MODEL_PACKAGES
from autofix.dataflow.pointees import (
    TENSORS,
    UNSEEN,
    Pointee,
    PointeeKind,
)
from autofix.dataflow.program import Program
from autofix.index.mentions import imported_name, last_name
from autofix.syntax.source import Source

WIDE = ("double", "float64", "DoubleTensor", "complex64", "complex128", "cfloat", "cdouble")
NARROW = ("half", "float16", "bfloat16", "HalfTensor", "BFloat16Tensor", "autocast", "GradScaler")
_NARROW_OPTIONS = ("precision", "mixed_precision", "fp16", "bf16", "opt_level")
SMALL_INTEGERS = (
    "int",
    "byte",
    "char",
    "short",
    "int32",
    "int16",
    "int8",
    "uint8",
    "IntTensor",
    "ByteTensor",
)
ORDINARY = (
    "float",
    "float32",
    "FloatTensor",
    "Tensor",
    "long",
    "int64",
    "LongTensor",
    "bool",
    *SMALL_INTEGERS,
)
NUMPY_REDUCTIONS = ("max", "mean", "min", "norm", "prod", "std", "sum")
NUMPY_ELEMENTWISE = (
    *("abs", "ceil", "clip", "cos", "exp", "float32", "float64", "floor", "log", "log10", "log2"),
    *("maximum", "minimum", "power", "sin", "sqrt", "tanh"),
)
LOADERS = ("torch.load", "pickle.load", "pickle.loads")
"""What these read may have any dtype."""
FROM_DATA = ("from_numpy", "as_tensor", "tensor", "asarray")


def narrowings(program: Program) -> Iterator[tuple[Source, ast.AST]]:
    """The casts and the options of frameworks that make half-precision tensors."""
    for name in (*NARROW, *_NARROW_OPTIONS):
        for source, node in program.syntax_named(name):
            is_option = (
                isinstance(node, ast.keyword)
                and name in _NARROW_OPTIONS
                and _is_for_framework(source.parents[node], node)
            )
            is_cast = name in NARROW and _is_torch_name(source, node)
            if (is_option or is_cast) and program.can_run(source, node):
                yield source, node


def module_cast(program: Program) -> Instruction | None:
    """A call that may give some module's weights a wider dtype."""
    for call in program.calls_of("double", "set_default_dtype"):
        objects = program.points_to(call.operands[0], None)
        if not all(each.kind in TENSORS for each in objects):
            return call
    return None


def datasets_give_arrays(program: Program) -> bool:
    returns = (
        r for each in program.functions_named("__getitem__") for r in each.all(Opcode.RETURN)
    )
    results = [each for one in returns for each in program.points_to(one.operands[0], None)]
    return any(map(_may_collate_wide, (*results, *items(program, results))))


def _may_collate_wide(pointee: Pointee) -> bool:
    """Whether a DataLoader may turn the object into float64, as it does arrays and floats."""
    root = pointee.root
    if root.kind in UNSEEN:
        return root.name.partition(".")[0] not in MODEL_PACKAGES
    return is_data(pointee) and pointee.kind not in (PointeeKind.NONE, PointeeKind.TEXT)


def is_cast_at_once(call: Instruction) -> bool:
    value = call
    while len(value.users) == 1 and value.users[0].operands[0] is value and value.users[0].name:
        value = value.users[0]
        if value.name in (*ORDINARY, "type", "type_as"):
            return True
    return False


def _is_torch_name(source: Source, node: ast.AST) -> bool:
    """Whether a word such as `half` is an attribute, an import or a dtype, not a variable."""
    if isinstance(node, ast.Attribute):
        user = source.parents[node]
        is_called = isinstance(user, ast.Call) and user.func is node
        dotted = imported_name(source, node) or ""
        return dotted.startswith(("torch.", "apex.")) or (is_called and not dotted)
    return isinstance(node, ast.Import | ast.ImportFrom) or (
        isinstance(node, ast.Constant) and node.value != "half"
    )


def _is_for_framework(call: ast.AST, option: ast.keyword) -> bool:
    is_off = ast.unparse(option.value) in ("32", "'32'", "'32-true'", "'no'", "False", "None", "64")
    return not is_off and last_name(call).endswith(
        ("Trainer", "Fabric", "Accelerator", "Arguments", "initialize")
    )
