"""Whether one value's dtype is no wider than another's, on every path.

`h += y` keeps the dtype of `h`, and `h + y` takes the wider of the two. They agree if `y` is a
number, is computed from what `h` was computed from, or has gone through an op that refuses mixed
dtypes. Otherwise all floats are taken to have one dtype, unless the program casts:

    h = self.conv(x)                # x has the dtype of the weights, and so has h
    h += x                          # no wider
    h += torch.from_numpy(prior)    # this may be float64

The answer is the instruction that may widen the operand, so that a message can point to it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator

from autofix.dataflow.calls import targets
from autofix.dataflow.casts import (
    ALWAYS_WIDE,
    FROM_DATA,
    LOADERS,
    NARROW,
    NUMPY_ELEMENTWISE,
    NUMPY_REDUCTIONS,
    ORDINARY,
    WIDE,
    cast_parts,
    datasets_give_arrays,
    is_cast_at_once,
    module_casts,
    narrowings,
)
from autofix.dataflow.containers import items, layer_name
from autofix.dataflow.dtype_sources import (
    data_in,
    drops_dimensions,
    dtype_argument,
    is_tensor_like,
    layers_called,
    makes_small_integers,
    op_called,
    op_operands,
)
from autofix.dataflow.fields import is_data
from autofix.dataflow.instructions import Instruction, Opcode, Procedure
from autofix.dataflow.pointees import (
    PLAIN,
    TENSORS,
    CallContext,
    Placed,
    Pointee,
    PointeeKind,
    may_be_same,
)
from autofix.dataflow.products import factors, other_factors
from autofix.dataflow.program import Program
from autofix.dataflow.sequentials import sure_members
from autofix.dataflow.value_numbers import setters, value_number
from autofix.dataflow.variables import definitions
from autofix.libraries import op_traits, tables

_WEIGHTS = "the dtype that a layer with weights gives"
_SMALL = "an integer dtype that is narrower than int64"
_SCALAR = "a tensor that may have no dimensions"
_WARNINGS = frozenset({_SMALL, _SCALAR})
"""The marks that hold for a value if they do on one path. Others must hold on every path."""
_LONGEST_CHAIN = 40
"""How many instructions the search for what a target was computed from goes back."""


class Dtypes:
    """Answers which instruction, if any, may make an operand wider than a write's target."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.narrowing = program.remembered("narrowing", lambda: next(narrowings(program), None))
        """A place in the program that makes half-precision tensors, if there is one."""
        self._floor: frozenset[Hashable] = frozenset()
        """What is known to be no wider than the target of the current question."""
        self._is_strict = False
        """Whether the target may be narrower than the program's usual float dtype."""
        self._home: Procedure | None = None
        """The procedure that the target stands in."""
        self._is_in_tie = False
        """Whether the search is about a factor that is to excuse the other one."""
        self._wide_factors: set[Hashable] = set()
        """The factors that may be wider than the target of the current question."""

    def widening(self) -> Instruction | None:
        """An instruction of the program that may make a float64 tensor, if there is one."""

        def find() -> Iterator[Instruction]:
            for name in WIDE:
                found = self._program.named(name, Opcode.CALL, Opcode.ATTRIBUTE)
                yield from (each for each in found if not self._is_of_data(each))
            for call in self._program.calls_of(*FROM_DATA):
                if (
                    op_called(self._program, call, None)
                    and not is_cast_at_once(call)
                    and self._wider(call, None, set())
                ):
                    yield call
            loaders = self._program.calls_of("DataLoader")
            if loaders and datasets_give_arrays(self._program):
                yield from loaders

        return self._program.remembered("widening", lambda: next(find(), None))

    def _is_of_data(self, each: Instruction) -> bool:
        return all(map(is_data, self._program.points_to(each.operands[0], None)))

    def wider(self, operand: Instruction, target: Instruction) -> Instruction | None:
        """The instruction that may make the operand wider than the target, or None."""
        self._is_strict = False
        self._floor = self._no_wider_than(target, frozenset())
        self._is_strict = self.narrowing is not None or _SMALL in self._floor
        self._home, self._wide_factors = target.procedure, set()
        return self._wider(operand, None, set())

    def _no_wider_than(
        self, value: Instruction, seen: frozenset[Instruction]
    ) -> frozenset[Hashable]:
        """What is known to be no wider than the value: variables as they stood, and `_WEIGHTS`."""
        if value in seen or len(seen) > _LONGEST_CHAIN:
            return frozenset()
        seen |= {value}
        if value.opcode is Opcode.LOAD:
            stores = definitions(value.procedure).stores_of.get(value, ())
            each = [
                self._no_wider_than(store.operands[0], seen)
                for store in stores
                if store.operands[0] not in seen
            ]
            common = frozenset.intersection(*each) if each else frozenset()
            return common.union(*(one & _WARNINGS for one in each), [value_number(value)])
        if value.opcode is Opcode.CALL and makes_small_integers(self._program, value):
            return frozenset({_SMALL})
        is_tied = self._gives_weights_dtype(value, None)
        operands = self._kept_from(value) if not (is_tied and self.narrowing) else ()
        floors = [self._no_wider_than(each, seen) for each in operands if each.literal is ...]
        if len(floors) > 1:  # A tensor with no dimensions does not widen one that has some.
            floors = [each for each in floors if _SCALAR not in each] or [
                each & _WARNINGS for each in floors
            ]
        found = frozenset[Hashable]().union(*floors)
        if is_tied:
            return found | {_WEIGHTS, *targets(self._program, value, None)}
        return (
            found
            | {value_number(value)}
            | ({_SCALAR} if drops_dimensions(self._program, value) else set())
        )

    def _kept_from(self, value: Instruction) -> tuple[Instruction, ...]:
        """The operands that the result is surely no narrower than."""
        if value.opcode in (Opcode.ITEM, Opcode.ELEMENT, Opcode.AUGMENT):
            return value.operands[:1] if is_tensor_like(self._program, value.operands[0]) else ()
        if value.opcode is Opcode.ATTRIBUTE:
            return value.operands if value.name in op_traits.VIEW_ATTRIBUTES else ()
        if value.opcode is Opcode.OPERATOR:
            is_lowered = value.name == "MatMult" and self.narrowing
            return () if value.name == "Compare" or is_lowered else value.operands
        if value.opcode is not Opcode.CALL:
            return ()
        spec, layers = (
            op_called(self._program, value, None),
            layers_called(self._program, value, None),
        )
        if layers:
            is_kept = all(
                self._keeps_dtype(each) or each in op_traits.LAYERS_OF_ONE_DTYPE for each in layers
            )
            return value.operands[1:2] if is_kept else ()
        if (
            spec is None
            or spec.dtype
            or spec.returns == "python"
            or spec.stem in (*ORDINARY, *NARROW, *FROM_DATA)
            or dtype_argument(self._program, value)
        ):
            return ()
        operands = op_operands(self._program, value, None)
        if spec.stem in op_traits.OPS_OF_ONE_DTYPE:
            return () if self.narrowing else operands
        if self._keeps_dtype(spec.stem) or spec.returns != "new" or not self.narrowing:
            return operands[:1]
        return ()

    def _keeps_dtype(self, name: str) -> bool:
        if self.narrowing is None and not self._is_strict:
            return name != "Embedding"
        return name in op_traits.KEEPS_DTYPE or name in op_traits.KEEPS_DTYPE_UNDER_AUTOCAST

    def _gives_weights_dtype(self, value: Instruction, context: CallContext | None) -> bool:
        if value.opcode is not Opcode.CALL or not layers_called(self._program, value, context):
            return False
        return all(self._is_tied(each) for each in targets(self._program, value, context))

    def _is_tied(self, layer: Pointee, around: tuple[Pointee, ...] = ()) -> bool:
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
        holders = (*around, layer)  # After `net = Sequential(net, act)`, it seems to hold itself.
        return is_kept and any(
            objects and all(each in holders or self._is_tied(each, holders) for each in objects)
            for objects in sure
        )

    def _wider(
        self, value: Instruction, context: CallContext | None, seen: set[object]
    ) -> Instruction | None:
        if (value, context) in seen:
            return None
        seen.add((value, context))
        self._program.memo.spend()
        if self._has_narrow_factor(value, context, seen):
            return None
        is_local = context is None and value.procedure is self._home
        if is_local and (value_number(value) in self._floor or self._has_weights_dtype(value)):
            return None
        stores = definitions(value.procedure).stores_of.get(value) if is_local else None
        if stores:
            assigned = (each.operands[-1] for each in (*stores, *setters(value)))
            return self._first_wider(tuple(assigned), None, seen)
        if value.opcode is Opcode.ATTRIBUTE and value.name in ("dtype", *op_traits.VIEW_ATTRIBUTES):
            return self._wider(value.operands[0], context, seen)
        if value.opcode in (Opcode.OPERATOR, Opcode.AUGMENT, Opcode.BUILD):
            operands = () if value.name == "Compare" else value.operands
            if value.name == "MatMult" and self.narrowing and _WEIGHTS in self._floor:
                return None
            return self._first_wider(operands, context, seen)
        if (
            value.opcode in (Opcode.ITEM, Opcode.ELEMENT)
            and is_local
            and is_tensor_like(self._program, value.operands[0])
        ):
            return self._wider(value.operands[0], context, seen)
        if value.opcode is Opcode.CALL and (
            layers_called(self._program, value, context) or op_called(self._program, value, context)
        ):
            return self._wider_result(value, context, seen)
        objects = self._program.points_to(value, context)
        return _first(self._wider_object(each, value, seen) for each in objects)

    def _has_narrow_factor(
        self, value: Instruction, context: CallContext | None, seen: set[object]
    ) -> bool:
        """Whether the value is a product with, or is multiplied with, one that is no wider.

        No factor is excused through another's tie, or two wide ones would excuse each other.
        """
        if self._is_strict:
            return False
        if own := factors(self._program, value, context):
            return any(self._is_narrow(each, context, seen) for each in reversed(own))
        if self._is_in_tie:
            return False
        self._is_in_tie = True
        try:
            others = other_factors(self._program, value, context)
            return any(self._is_narrow(each, context, set()) for each in others)
        finally:
            self._is_in_tie = False

    def _is_narrow(
        self, value: Instruction, context: CallContext | None, seen: set[object]
    ) -> bool:
        """Whether a factor is no wider than the target.

        The search uses a copy of `seen`, so that one which fails marks no value as harmless.
        """
        key, met = (value, context, self._is_in_tie), set(seen)
        if key in self._wide_factors or self._wider(value, context, met) is not None:
            self._wide_factors.add(key)
            return False
        seen |= met
        return True

    def _has_weights_dtype(self, value: Instruction) -> bool:
        """Whether the variable has gone into a layer that refuses any other dtype."""
        if value.opcode is not Opcode.LOAD or self._is_strict:
            return False
        for load in value.procedure.loads[value.name]:
            is_always_run = load.guards == value.guards[: len(load.guards)]
            if not is_always_run or value_number(load) != value_number(value):
                continue
            for call in load.users:
                if call.opcode is Opcode.CALL and call.operands[1:2] == (load,):
                    layers = layers_called(self._program, call, None)
                    if layers and set(layers) <= op_traits.LAYERS_OF_ONE_DTYPE:
                        return self._cast_apart(targets(self._program, call, None)) is None
        return False

    def _wider_weights(self, owners: Iterable[Pointee]) -> Instruction | None:
        """The cast that may make these layers or parameters wider than the target."""
        if _WEIGHTS in self._floor:
            return self._cast_apart(owners)
        return next(iter(module_casts(self._program)), None)

    def _cast_apart(self, owners: Iterable[Pointee]) -> Instruction | None:
        """A cast that reaches one of the owners, and none of the layers behind the target."""
        own, behind = list(owners), [each for each in self._floor if isinstance(each, Pointee)]
        for cast in module_casts(self._program):
            reached = cast_parts(self._program, cast)
            if _overlap(reached, own) and not _overlap(reached, behind):
                return cast
        return None

    def _ordinary(self, value: Instruction) -> Instruction | None:
        """Blame a value of the usual float dtype, but only if the target may be narrower."""
        return value if self._is_strict else None

    def _wider_result(
        self, call: Instruction, context: CallContext | None, seen: set[object]
    ) -> Instruction | None:
        if self._gives_weights_dtype(call, context):
            ordinary = None if _WEIGHTS in self._floor else self._ordinary(call)
            return ordinary or self._wider_weights(targets(self._program, call, context))
        spec, layers = (
            op_called(self._program, call, context),
            layers_called(self._program, call, context),
        )
        if spec is None or layers:
            if not all(map(self._keeps_dtype, layers)) and self._is_strict:
                return call
            return self._first_wider(call.operands[1:], context, seen)
        name = call.name or call.operands[0].name
        if spec.returns == "python" or spec.dtype == "bool":
            return None
        if given := dtype_argument(self._program, call):
            named = self._program.points_to(given, context)
            if any(each.kind is PointeeKind.TEXT for each in named):
                is_ordinary = str(given.literal).rpartition(".")[2] in ORDINARY
                return self._ordinary(call) if is_ordinary else call
            is_known = given.name == "dtype" or all(
                each.kind in TENSORS or each.name.startswith("torch.") for each in named
            )
            if not is_known and call.argument(-1, "dtype"):
                return call
            return self._wider(given, context, seen)
        if spec.dtype or name in ORDINARY or name in NARROW:
            return None if spec.dtype and _SMALL not in self._floor else self._ordinary(call)
        if name in WIDE or spec.stem.startswith(ALWAYS_WIDE):
            return call
        operands = op_operands(self._program, call, context)
        if name in FROM_DATA:
            data = (
                p for each in operands[:1] for p in data_in(self._program, Placed(each, context))
            )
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
        return self._first_wider(operands, context, seen)

    def _wider_object(
        self, pointee: Pointee, value: Instruction, seen: set[object]
    ) -> Instruction | None:
        kind, site = pointee.kind, pointee.site
        if kind is PointeeKind.IMPORTED:
            if pointee.name.rpartition(".")[2] in WIDE:
                return value
            return self._ordinary(value) if pointee.name.startswith("torch.") else None
        if kind is PointeeKind.ARRAY and site is not None:
            return self._wider_array(site, pointee.context, seen)
        if pointee.root.kind is PointeeKind.OUTSIDE and pointee.root.name in LOADERS:
            return pointee.root.site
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
            if found := self._ordinary(value) or own:
                return found
            return self._wider_weights([pointee.parent or pointee])
        if kind is PointeeKind.TENSOR and site is not None:
            if site.opcode is Opcode.CALL and not (
                layers_called(self._program, site, pointee.context)
                or op_called(self._program, site, pointee.context)
            ):
                return self._ordinary(value) or self._first_wider(
                    site.operands[1:], pointee.context, seen
                )
            return self._wider(site, pointee.context, seen)
        if pointee.name == "operator" and site is not None:
            return self._wider(site, pointee.context, seen)
        return None if kind is PointeeKind.CONTAINER else self._ordinary(value) or self._unknown()

    def _wider_array(
        self, site: Instruction, context: CallContext | None, seen: set[object]
    ) -> Instruction | None:
        """What may widen an array: it is float64 by default, but numpy's scalars widen nothing."""
        if site.opcode is not Opcode.CALL:
            return self._first_wider(site.operands, context, seen)
        name = site.name or site.operands[0].name
        if name in NUMPY_REDUCTIONS and len(site.labels) == 1:
            return None
        is_listed = any(each.opcode is Opcode.BUILD for each in site.operands[1:])
        if name in NUMPY_ELEMENTWISE and not is_listed:
            return self._first_wider(site.operands[1:], context, seen)
        return site

    def _first_wider(
        self, values: tuple[Instruction, ...], context: CallContext | None, seen: set[object]
    ) -> Instruction | None:
        return _first(self._wider(each, context, seen) for each in values)

    def _unknown(self) -> Instruction | None:
        """What may widen a value from out of sight, which may be any that the program makes."""
        if self._home is None:
            return None
        return Dtypes(self._program).widening()


def _first(found: Iterator[Instruction | None]) -> Instruction | None:
    return next(filter(None, found), None)


def _overlap(ones: list[Pointee], others: list[Pointee]) -> bool:
    return any(may_be_same(one, other) for one in ones for other in others)
