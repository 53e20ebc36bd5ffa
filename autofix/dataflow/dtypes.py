"""Whether one value's dtype is no wider than another's, on every path.

`h += y` keeps the dtype of `h`, and `h + y` takes the wider of the two. They agree if `y` is a
number, is computed from what `h` was computed from, or has gone through an op that refuses mixed
dtypes. Otherwise all floats are taken to have one dtype, unless the program casts:

    h = self.conv(x)                # x has the dtype of the weights, and so has h
    h += x                          # no wider
    h += torch.from_numpy(prior)    # this may be float64
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator

from autofix.dataflow.calls import targets
from autofix.dataflow.containers import items, layer_name
from autofix.dataflow.fields import is_data
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import op_named, tensor_method
from autofix.dataflow.pointees import (
    PLAIN,
    TENSORS,
    CallContext,
    Placed,
    Pointee,
    PointeeKind,
)
from autofix.dataflow.program import Program
from autofix.dataflow.sequentials import sure_members
from autofix.dataflow.variables import definitions
from autofix.index.mentions import imported_name, last_name
from autofix.libraries import op_traits, tables
from autofix.libraries.tables import Spec
from autofix.syntax.source import Source

_WEIGHTS = "the dtype that a layer with weights gives"
_WIDE = ("double", "float64", "DoubleTensor", "complex64", "complex128", "cfloat", "cdouble")
_NARROW = ("half", "float16", "bfloat16", "HalfTensor", "BFloat16Tensor", "autocast", "GradScaler")
_NARROW_OPTIONS = ("precision", "mixed_precision", "fp16", "bf16", "opt_level")
_SMALL_INTEGERS = (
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
_ORDINARY = (
    "float",
    "float32",
    "FloatTensor",
    "Tensor",
    "long",
    "int64",
    "LongTensor",
    "bool",
    *_SMALL_INTEGERS,
)
_FROM_DATA = ("from_numpy", "as_tensor", "tensor", "asarray")
_TAKES_OTHERS_DTYPE = ("type_as", "to", "type")


class Dtypes:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.narrowing = program.remembered("narrowing", lambda: next(self._narrowings(), None))
        """Something in the program that makes half-precision tensors."""

    def _narrowings(self) -> Iterator[tuple[Source, ast.AST]]:
        program = self._program
        for name in (*_NARROW, *_NARROW_OPTIONS):
            for source, node in program.syntax_named(name):
                is_option = (
                    isinstance(node, ast.keyword)
                    and name in _NARROW_OPTIONS
                    and _is_for_framework(source.parents[node], node)
                )
                is_cast = name in _NARROW and _is_torch_name(source, node)
                if (is_option or is_cast) and program.can_run(source, node):
                    yield source, node

    def widening(self) -> Instruction | None:
        """Something in the program that may make a float64 tensor."""

        def find() -> Iterator[Instruction]:
            for name in _WIDE:
                found = self._program.named(name, Opcode.CALL, Opcode.ATTRIBUTE)
                yield from (each for each in found if not self._is_of_data(each))
            for call in self._program.calls_of(*_FROM_DATA):
                if (
                    self._spec(call, None)
                    and not _is_cast_at_once(call)
                    and self._wider(call, None, set())
                ):
                    yield call
            loaders = self._program.calls_of("DataLoader")
            yield from loaders if loaders and self._datasets_give_arrays() else ()

        return self._program.remembered("widening", lambda: next(find(), None))

    def _datasets_give_arrays(self) -> bool:
        program = self._program
        returns = (
            r for each in program.functions_named("__getitem__") for r in each.all(Opcode.RETURN)
        )
        results = [each for one in returns for each in program.points_to(one.operands[0], None)]
        return any(map(_may_collate_wide, (*results, *items(program, results))))

    def _is_of_data(self, each: Instruction) -> bool:
        return all(map(is_data, self._program.points_to(each.operands[0], None)))

    def wider(self, operand: Instruction, target: Instruction) -> Instruction | None:
        """The instruction that may make the operand wider than the target, or None."""
        self._floor = self._no_wider_than(target, frozenset())
        self._is_strict = self.narrowing is not None or "small" in self._floor
        self._home = target.procedure
        return self._wider(operand, None, set())

    _floor: frozenset[Hashable] = frozenset()
    _is_strict = False
    _home: object = None

    def _no_wider_than(
        self, value: Instruction, seen: frozenset[Instruction]
    ) -> frozenset[Hashable]:
        """What is known to be no wider than the value: variables as they stood, and `_WEIGHTS`."""
        if value in seen or len(seen) > 40:
            return frozenset()
        seen |= {value}
        if value.opcode is Opcode.LOAD:
            stores = definitions(value.procedure).stores_of.get(value, ())
            each = [
                self._no_wider_than(store.operands[0], seen)
                for store in stores
                if store.operands[0] not in seen
            ]
            return (frozenset.intersection(*each) if each else frozenset()) | {_identity(value)}
        if value.opcode is Opcode.CALL and value.name in _SMALL_INTEGERS:
            return frozenset({"small"})
        is_tied = self._gives_weights_dtype(value, None)
        operands = self._kept_from(value) if not (is_tied and self.narrowing) else ()
        found = frozenset[Hashable]().union(*(self._no_wider_than(each, seen) for each in operands))
        return found | {_WEIGHTS if is_tied else _identity(value)}

    def _kept_from(self, value: Instruction) -> tuple[Instruction, ...]:
        """The operands that the result is surely no narrower than."""
        if value.opcode in (Opcode.ITEM, Opcode.ELEMENT, Opcode.AUGMENT):
            return value.operands[:1] if self._is_tensor_like(value.operands[0]) else ()
        if value.opcode is Opcode.ATTRIBUTE:
            return value.operands if value.name in op_traits.VIEW_ATTRIBUTES else ()
        if value.opcode is Opcode.OPERATOR:
            is_lowered = value.name == "MatMult" and self.narrowing
            return () if value.name == "Compare" or is_lowered else value.operands
        if value.opcode is not Opcode.CALL:
            return ()
        spec, layers = self._spec(value, None), self._layers(value, None)
        if layers:
            is_kept = all(
                self._keeps_dtype(each) or each in op_traits.LAYERS_OF_ONE_DTYPE for each in layers
            )
            return value.operands[1:2] if is_kept else ()
        if (
            spec is None
            or spec.dtype
            or spec.stem in (*_ORDINARY, *_NARROW, *_FROM_DATA)
            or self._dtype_argument(value)
        ):
            return ()
        operands = self._operands(value, None)
        if spec.stem in op_traits.OPS_OF_ONE_DTYPE:
            return () if self.narrowing else operands
        return (
            operands[:1]
            if self._keeps_dtype(spec.stem) or spec.returns != "new" or not self.narrowing
            else ()
        )

    def _is_tensor_like(self, value: Instruction) -> bool:
        objects = self._program.points_to(value, None)
        return not any(each.kind is PointeeKind.CONTAINER for each in objects) and (
            all(each.kind in TENSORS for each in objects) or value.users[0].opcode is Opcode.AUGMENT
        )

    def _keeps_dtype(self, name: str) -> bool:
        if self.narrowing is None:
            return name != "Embedding"
        return name in op_traits.KEEPS_DTYPE or name in op_traits.KEEPS_DTYPE_UNDER_AUTOCAST

    def _layers(self, call: Instruction, context: CallContext | None) -> list[str]:
        """The names of the layers that the call may run, if it can run nothing else."""
        names = [layer_name(self._program, each) for each in targets(self._program, call, context)]
        return names if all(names) else []

    def _gives_weights_dtype(self, value: Instruction, context: CallContext | None) -> bool:
        if value.opcode is not Opcode.CALL or not self._layers(value, context):
            return False
        return all(self._is_tied(each) for each in targets(self._program, value, context))

    def _is_tied(self, layer: Pointee) -> bool:
        program, name = self._program, layer_name(self._program, layer)
        if name != "Sequential":
            spec = tables.layer(name)
            has_weights = (
                spec is not None and bool(spec.weights) and not spec.buffers and "Norm" not in name
            )
            return name in op_traits.LAYERS_OF_ONE_DTYPE or (has_weights and not self.narrowing)
        members = [layer_name(program, each) for each in items(program, [layer])]
        sure = (program.points_to(*each) for each in sure_members(program, layer))
        is_kept = all(
            n and (self._keeps_dtype(n) or n in op_traits.LAYERS_OF_ONE_DTYPE) for n in members
        )
        return is_kept and any(objects and all(map(self._is_tied, objects)) for objects in sure)

    def _spec(self, call: Instruction, context: CallContext | None) -> Spec | None:
        for target in targets(self._program, call, context):
            if target.kind is PointeeKind.IMPORTED:
                return op_named(target.name)
            if target.kind is PointeeKind.MEMBER and target.parent:
                if spec := tensor_method(call, target.parent):
                    return spec
        return None

    def _operands(self, call: Instruction, context: CallContext | None) -> tuple[Instruction, ...]:
        is_function = any(
            e.kind is PointeeKind.IMPORTED for e in targets(self._program, call, context)
        )
        return call.operands[is_function:]

    def _dtype_argument(self, call: Instruction) -> Instruction | None:
        if found := call.argument(-1, "dtype"):
            return found
        if call.name not in _TAKES_OTHERS_DTYPE:
            return None
        others = (
            value for label, value in call.arguments if label not in ("device", "non_blocking")
        )
        return next((each for each in others if not self._is_device(each)), None)

    def _is_device(self, value: Instruction) -> bool:
        objects = self._program.points_to(value, None)
        is_dtype = any(
            each.kind is PointeeKind.IMPORTED or each.kind in TENSORS for each in objects
        )
        return value.name == "device" or not (is_dtype or value.name == "dtype")

    def _wider(
        self, value: Instruction, context: CallContext | None, seen: set[object]
    ) -> Instruction | None:
        if (value, context) in seen:
            return None
        seen.add((value, context))
        self._program.memo.spend()
        is_local = context is None and value.procedure is self._home
        if is_local and (_identity(value) in self._floor or self._has_weights_dtype(value)):
            return None
        stores = definitions(value.procedure).stores_of.get(value) if is_local else None
        if stores:
            return _first(self._wider(each.operands[0], None, seen) for each in stores)
        if value.opcode is Opcode.ATTRIBUTE and value.name in ("dtype", *op_traits.VIEW_ATTRIBUTES):
            return self._wider(value.operands[0], context, seen)
        if value.opcode in (Opcode.OPERATOR, Opcode.AUGMENT, Opcode.BUILD):
            operands = () if value.name == "Compare" else value.operands
            if value.name == "MatMult" and self.narrowing and _WEIGHTS in self._floor:
                return None
            return _first(self._wider(each, context, seen) for each in operands)
        if (
            value.opcode in (Opcode.ITEM, Opcode.ELEMENT)
            and is_local
            and self._is_tensor_like(value.operands[0])
        ):
            return self._wider(value.operands[0], context, seen)
        if value.opcode is Opcode.CALL and (
            self._layers(value, context) or self._spec(value, context)
        ):
            return self._wider_result(value, context, seen)
        objects = self._program.points_to(value, context)
        return _first(self._wider_object(each, value, seen) for each in objects)

    def _has_weights_dtype(self, value: Instruction) -> bool:
        """Whether the variable has gone into a layer that refuses any other dtype."""
        if value.opcode is not Opcode.LOAD or self._is_strict:
            return False
        for load in value.procedure.loads[value.name]:
            is_sure = load.guards == value.guards[: len(load.guards)] and _identity(
                load
            ) == _identity(value)
            for call in load.users if is_sure else ():
                if call.opcode is Opcode.CALL and call.operands[1:2] == (load,):
                    layers = self._layers(call, None)
                    if layers and set(layers) <= op_traits.LAYERS_OF_ONE_DTYPE:
                        return self._ordinary(call) is None
        return False

    def _ordinary(self, value: Instruction) -> Instruction | None:
        """A value of the program's usual float dtype is too wide only for a narrowed target."""
        return value if self._is_strict else None

    def _wider_result(
        self, call: Instruction, context: CallContext | None, seen: set[object]
    ) -> Instruction | None:
        if self._gives_weights_dtype(call, context):
            return None if _WEIGHTS in self._floor else self._ordinary(call) or self._module_cast()
        spec, layers = self._spec(call, context), self._layers(call, context)
        if spec is None or layers:
            if not all(map(self._keeps_dtype, layers)) and self._is_strict:
                return call
            return _first(self._wider(each, context, seen) for each in call.operands[1:])
        name = call.name or call.operands[0].name
        if spec.returns == "python" or spec.dtype == "bool":
            return None
        if given := self._dtype_argument(call):
            named = self._program.points_to(given, context)
            if given.name != "dtype" and not all(
                e.kind in TENSORS or e.name.startswith("torch.") for e in named
            ):
                return call if call.argument(-1, "dtype") else self._wider(given, context, seen)
            return self._wider(given, context, seen)
        if spec.dtype or name in _ORDINARY or name in _NARROW:
            return None if spec.dtype and "small" not in self._floor else self._ordinary(call)
        if name in _WIDE or spec.stem.startswith(("fft.", "complex", "polar", "view_as_complex")):
            return call
        operands = self._operands(call, context)
        if name in _FROM_DATA:
            data = (p for each in operands[:1] for p in self._data_in(Placed(each, context)))
            if any(
                each.kind not in PLAIN | TENSORS or each.kind is PointeeKind.DATA for each in data
            ):
                return call
        if (
            spec.stem.startswith("new")
            or spec.stem.endswith("_like")
            or spec.returns != "new"
            or spec.stem in op_traits.TAKES_FIRST_DTYPE
        ):
            operands = operands[:1]
        elif self._is_strict and not (
            self._keeps_dtype(spec.stem) or spec.stem in ("mean", "cat", "stack", "amax", "max")
        ):
            is_lowered = spec.stem in op_traits.OPS_OF_ONE_DTYPE and _WEIGHTS in self._floor
            return None if is_lowered else call
        return _first(self._wider(each, context, seen) for each in operands)

    def _data_in(self, value: Placed) -> list[Pointee]:
        found = list(self._program.points_to(*value))
        for _ in range(3):
            lists = [each for each in found if each.kind is PointeeKind.CONTAINER]
            found = [each for each in found if each not in lists] + list(
                items(self._program, lists)
            )
        return found

    def _module_cast(self) -> Instruction | None:
        """A call that may give some module's weights a wider dtype."""
        for call in self._program.calls_of("double", "set_default_dtype"):
            objects = self._program.points_to(call.operands[0], None)
            if not all(each.kind in TENSORS for each in objects):
                return call
        return None

    def _wider_object(
        self, pointee: Pointee, value: Instruction, seen: set[object]
    ) -> Instruction | None:
        kind, site = pointee.kind, pointee.site
        if kind is PointeeKind.IMPORTED:
            last = pointee.name.rpartition(".")[2]
            return (
                value
                if last in _WIDE
                else self._ordinary(value)
                if pointee.name.startswith("torch.")
                else None
            )
        if is_data(pointee):
            return None
        if kind is PointeeKind.CONTAINER and (pointee, "members") not in seen:
            seen.add((pointee, "members"))
            return _first(
                self._wider_object(e, value, seen) for e in items(self._program, [pointee])
            )
        if kind is PointeeKind.GRADIENT and pointee.parent:
            return self._wider_object(pointee.parent, value, seen)
        if kind in (PointeeKind.WEIGHT, PointeeKind.LEAF):
            own = site and self._first_wider(site.operands[1:], pointee.context, seen)
            return (
                self._ordinary(value)
                or own
                or (None if _WEIGHTS in self._floor else self._module_cast())
            )
        if kind is PointeeKind.TENSOR and site is not None:
            if site.opcode is Opcode.CALL and not (
                self._layers(site, pointee.context) or self._spec(site, pointee.context)
            ):
                return self._ordinary(value) or self._first_wider(
                    site.operands[1:], pointee.context, seen
                )
            return self._wider(site, pointee.context, seen)
        if pointee.name == "operator" and site is not None:
            return self._wider(site, pointee.context, seen)
        return None if kind is PointeeKind.CONTAINER else self._ordinary(value) or self._unknown()

    def _first_wider(
        self, values: tuple[Instruction, ...], context: CallContext | None, seen: set[object]
    ) -> Instruction | None:
        return _first(self._wider(each, context, seen) for each in values)

    def _unknown(self) -> Instruction | None:
        """A value from out of sight may be any that the program makes."""
        if self._home is None:
            return None
        return Dtypes(self._program).widening()


def _may_collate_wide(pointee: Pointee) -> bool:
    """Whether a DataLoader may turn it into float64, as it does arrays and Python's floats."""
    return is_data(pointee) and pointee.kind not in (PointeeKind.NONE, PointeeKind.TEXT)


def _first(found: Iterator[Instruction | None]) -> Instruction | None:
    return next(filter(None, found), None)


def _identity(value: Instruction) -> Hashable:
    """Equal for two expressions that read the same variable or field, with no store between."""
    if value.opcode is Opcode.ATTRIBUTE:
        return _identity(value.operands[0]), value.name
    stores = (
        definitions(value.procedure).stores_of.get(value) if value.opcode is Opcode.LOAD else None
    )
    return value if stores is None else (value.name, *stores)


def _is_cast_at_once(call: Instruction) -> bool:
    value = call
    while len(value.users) == 1 and value.users[0].operands[0] is value and value.users[0].name:
        value = value.users[0]
        if value.name in (*_ORDINARY, "type", "type_as"):
            return True
    return False


def _is_torch_name(source: Source, node: ast.AST) -> bool:
    """Whether a word such as `half` is an attribute, an import or a dtype's name, and no variable."""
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
