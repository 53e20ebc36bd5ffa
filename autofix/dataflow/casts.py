"""The names of torch's dtypes, and the places where a program leaves its usual float dtype."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.dataflow.containers import items, parts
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
ALWAYS_WIDE = ("fft.", "complex", "float_power", "polar", "view_as_complex")
"""How the names of the ops begin whose result is wider than their operands."""
REDUCTIONS = ("amax", "amin", "max", "mean", "median", "min", "norm", "prod", "std", "sum", "var")
NUMPY_REDUCTIONS = ("max", "mean", "min", "norm", "prod", "std", "sum")
NUMPY_ELEMENTWISE = (
    *("abs", "ceil", "clip", "cos", "exp", "float32", "float64", "floor", "log", "log10", "log2"),
    *("maximum", "minimum", "power", "sin", "sqrt", "tanh"),
)
LOADERS = ("torch.load", "pickle.load", "pickle.loads")
"""The functions that read data, whose results may have any dtype."""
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


def module_casts(program: Program) -> list[Instruction]:
    """The calls that may give some module's weights a wider dtype."""

    def find() -> Iterator[Instruction]:
        yield from program.calls_of("set_default_dtype")
        for call in program.calls_of("double"):  # A variable of that name may hold a layer.
            called = program.points_to(call.operands[0], None)
            if call.name or any(each.kind is not PointeeKind.LAYER for each in called):
                yield call
        for dtype in (each for name in WIDE for each in program.named(name, Opcode.ATTRIBUTE)):
            for value, _ in program.uses(dtype, None):
                calls = (each for each in value.users if each.opcode is Opcode.CALL)
                yield from (each for each in calls if _sets_dtype_of_weights(program, each))

    def is_of_tensor(call: Instruction) -> bool:
        return all(each.kind in TENSORS for each in program.points_to(call.operands[0], None))

    return program.remembered("module casts", lambda: [e for e in find() if not is_of_tensor(e)])


def _sets_dtype_of_weights(program: Program, call: Instruction) -> bool:
    if call.name == "set_default_tensor_type":
        return True
    kinds = {each.kind for each in program.points_to(call, None)}
    is_cast = call.name in ("to", "type")
    return PointeeKind.LAYER in kinds or (is_cast and PointeeKind.INSTANCE in kinds)


def cast_parts(program: Program, cast: Instruction) -> list[Pointee]:
    """The modules and the parameters that one of the `module_casts` is seen to reach."""
    kinds = PointeeKind.LAYER, PointeeKind.INSTANCE
    modules = (each for each in program.points_to(cast, None) if each.kind in kinds)
    return [part for module in modules for part in parts(program, module)]


def datasets_give_arrays(program: Program) -> bool:
    returns = (
        r for each in program.functions_named("__getitem__") for r in each.all(Opcode.RETURN)
    )
    results = [each for one in returns for each in program.points_to(one.operands[0], None)]
    given = (call.argument(0, "dataset") for call in program.calls_of("DataLoader"))
    datasets = (each for value in given if value for each in program.points_to(value, None))
    pending = [*results, *(each for each in datasets if each.kind is PointeeKind.CONTAINER)]
    samples = set(pending)
    while pending:
        members = set(items(program, [pending.pop()])) - samples
        samples |= members
        pending += (each for each in members if each.kind is PointeeKind.CONTAINER)
    return any(map(_may_collate_wide, samples))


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
