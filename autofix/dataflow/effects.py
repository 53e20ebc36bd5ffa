"""What running some instructions reads and changes, so that two statements can be seen to commute.

Calls of the project's functions are followed, each in its own context. For `opt.step()` the effects
are a STEP on the optimizer's group, a write to the values of that group, and a write to the
optimizer's own state. Code outside the project touches only its own object and what it is handed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from autofix import limits
from autofix.dataflow.arguments import enter
from autofix.dataflow.calls import callees, entered, functions_run
from autofix.dataflow.classes import field_access, is_module_class
from autofix.dataflow.containers import is_container, items, layer_name
from autofix.dataflow.fields import DETACHED, LISTS_MODULES, LISTS_WEIGHTS, SETTINGS, is_data
from autofix.dataflow.graphs import loss_of
from autofix.dataflow.groups import (
    EVERY_PARAMETER,
    ParameterGroup,
    group_of,
    is_optimizer,
    owners_of,
)
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import (
    MODEL_PACKAGES,
    is_in_place,
    op_named,
    tensor_method,
)
from autofix.dataflow.library_summaries import may_write_input
from autofix.dataflow.pointees import (
    NONE,
    PLAIN,
    TENSORS,
    UNSEEN,
    CallContext,
    Placed,
    Pointee,
    PointeeKind,
)
from autofix.dataflow.program import Program
from autofix.dataflow.variables import decorators_of, owner_of
from autofix.dataflow.watchers import forward_hooks
from autofix.libraries import op_traits, tables
from autofix.libraries.tables import Spec

CLIPS = ("clip_grad_norm_", "clip_grad_value_", "clip_grad_norm", "clip_gradients", "unscale_")
_LOGGERS: tuple[str, ...] = (
    "logging",
    "wandb",
    "tensorboardX",
    "torch.utils.tensorboard",
    "tqdm",
    "loguru",
    "mlflow",
)
_LOGGERS += ("builtins.print", "sys.std", "warnings", "matplotlib", "comet_ml", "neptune")
_LOGGING_METHODS = ("log", "log_dict", "print")
"""Those that a framework's base class has."""
_PURE = (
    "builtins.",
    "math.",
    "itertools.",
    "collections.",
    "copy.",
    "torch.",
    "einops.",
    "operator.",
)
_CONTAINER_READS = ("get", "items", "keys", "values", "copy", "index", "count")
_MODES = ("train", "eval")
_TOGGLES = ("requires_grad_", "toggle_optimizer", "untoggle_optimizer", "freeze", "unfreeze")


class Subject(Enum):
    VALUE = auto()
    """The numbers in tensors and weights, or the members of a container."""
    FIELD = auto()
    VARIABLE = auto()
    MODE = auto()
    """A module's training flag and running statistics."""
    TRAINABLE = auto()
    """The `requires_grad` flags, which a backward pass reads too."""
    SETTINGS = auto()
    """An optimizer's learning rates and state."""
    RANDOM = auto()
    OUTPUT = auto()
    UNKNOWN = auto()
    BACKWARD = auto()
    ZERO = auto()
    GRADIENTS = auto()
    """A step, a clip or another read of `.grad`. A write changes the gradients."""


class SideEffect(NamedTuple):
    subject: Subject
    is_write: bool
    where: Placed
    owners: frozenset[Pointee] = frozenset()
    name: object = None
    """Which field, variable or generator it concerns."""
    group: ParameterGroup | None = None
    """For ZERO and GRADIENTS, and for a pass that has `inputs=`."""
    is_checked: bool = True
    """Whether the write moves the version counter, so that torch would notice it."""


def effects_of(
    program: Program, instructions: Iterable[Instruction], context: CallContext | None = None
) -> list[SideEffect]:
    """In the order of the source."""
    return list(_Walk(program).of(instructions, context))


class _Walk:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._seen: set[CallContext] = set()
        self._depth = 0

    def of(
        self, instructions: Iterable[Instruction], context: CallContext | None
    ) -> Iterator[SideEffect]:
        for each in instructions:
            self._program.memo.spend()
            yield from self._instruction(Placed(each, context))

    def _enter(self, context: CallContext, where: Placed) -> Iterator[SideEffect]:
        if self._depth > limits.SUMMARY_DEPTH:
            yield SideEffect(Subject.UNKNOWN, True, where)
        elif context not in self._seen:
            self._seen.add(context)
            self._depth += 1
            yield from self.of(context.procedure.instructions, context)
            self._depth -= 1

    def _objects(self, value: Instruction, where: Placed) -> tuple[Pointee, ...]:
        return self._program.points_to(value, where.context)

    def _instruction(self, where: Placed) -> Iterator[SideEffect]:
        each = where.instruction
        match each.opcode:
            case Opcode.LOAD | Opcode.STORE:
                owner = owner_of(each.procedure, each.name)
                if self._depth == 0 or owner is not each.procedure:
                    is_store = each.opcode is Opcode.STORE
                    yield SideEffect(Subject.VARIABLE, is_store, where, name=(owner, each.name))
            case Opcode.ATTRIBUTE | Opcode.SET_ATTRIBUTE:
                yield from self._attribute(where)
            case Opcode.ITEM | Opcode.SET_ITEM if isinstance(each.key, str):
                objects = self._objects(each.operands[0], where)
                is_write = each.opcode is Opcode.SET_ITEM
                mappings = [
                    e for e in objects if e.kind in UNSEEN or e.kind is PointeeKind.CONTAINER
                ]
                yield from self._field(f"[{each.key}]", mappings, is_write, where)
                yield from self._touch((e for e in objects if e not in mappings), is_write, where)
            case Opcode.SET_ITEM | Opcode.AUGMENT:
                yield from self._touch(self._objects(each.operands[0], where), True, where)
                yield from self._read(each.operands[1:], where)
            case Opcode.ITEM | Opcode.OPERATOR | Opcode.TEST:
                yield from self._read(each.operands, where)
            case Opcode.ELEMENT:
                yield from self._iterate(self._objects(each.operands[0], where), where)
            case Opcode.CALL:
                yield from self._call(where)
            case Opcode.UNKNOWN | Opcode.YIELD if self._depth == 0 or each.opcode is Opcode.UNKNOWN:
                yield SideEffect(Subject.UNKNOWN, True, where)

    def _read(self, values: Iterable[Instruction], where: Placed) -> Iterator[SideEffect]:
        for value in values:
            yield from self._touch(self._objects(value, where), False, where)

    def _touch(
        self, objects: Iterable[Pointee], is_write: bool, where: Placed
    ) -> Iterator[SideEffect]:
        program = self._program
        for each in objects:
            if each.kind is PointeeKind.GRADIENT:
                group = ParameterGroup(owners_of(program, [each]))
                yield SideEffect(Subject.GRADIENTS, is_write, where, group.owners, group=group)
            elif each.root.name == SETTINGS and each.root.kind is PointeeKind.WEIGHTS:
                yield SideEffect(Subject.SETTINGS, is_write, where, owners_of(program, [each.root]))
            elif each.kind in (PointeeKind.WEIGHT, PointeeKind.WEIGHTS) and each.parent:
                owners = owners_of(program, [each])
                if is_optimizer(program, each.parent):
                    yield SideEffect(Subject.SETTINGS, is_write, where, owners)
                yield SideEffect(
                    Subject.VALUE, is_write, where, owners, is_checked=each.name != DETACHED
                )
                yield SideEffect(Subject.MODE, is_write, where, owners)
            elif each.kind in TENSORS or each.kind is PointeeKind.ARRAY:
                is_checked = each.name != DETACHED and each.kind is not PointeeKind.ARRAY
                owners = frozenset({each._replace(name="")})
                yield SideEffect(Subject.VALUE, is_write, where, owners, is_checked=is_checked)
                if each.kind is PointeeKind.ARRAY and each.site and each.site.name == "numpy":
                    tensors = program.points_to(each.site.operands[0], each.context)
                    yield from self._touch(
                        (e._replace(name=DETACHED) for e in tensors if e.kind in TENSORS),
                        is_write,
                        where,
                    )
            elif each.kind is PointeeKind.CONTAINER:
                yield SideEffect(Subject.FIELD, is_write, where, frozenset({each}), "")
                members = (e for e in items(program, [each]) if e.kind in TENSORS)
                yield from () if is_write else self._touch(members, False, where)
            elif each.kind in UNSEEN and (is_write or not is_data(each)):
                yield SideEffect(Subject.VALUE, is_write, where, frozenset({each}))
                yield SideEffect(Subject.FIELD, is_write, where, frozenset({each}), "")
            elif each.kind is PointeeKind.LAYER and is_write:
                yield SideEffect(Subject.MODE, True, where, frozenset({each}))

    def _iterate(self, objects: Iterable[Pointee], where: Placed) -> Iterator[SideEffect]:
        for each in objects:
            if each.name == "generator" and each.context:
                yield SideEffect(Subject.FIELD, True, where, frozenset({each}), "")
                yield from self._enter(each.context, where)
            elif (
                each.kind is PointeeKind.INSTANCE
                and not is_container(self._program, each)
                or each.kind is PointeeKind.OUTSIDE
                and not is_data(each)
                and each.name != "operator"
            ):
                yield SideEffect(Subject.VALUE, True, where, frozenset({each}))
                yield SideEffect(Subject.RANDOM, True, where, name="torch")
            else:
                yield from self._touch([each], False, where)

    def _attribute(self, where: Placed) -> Iterator[SideEffect]:
        program, each = self._program, where.instruction
        is_write, objects = (
            each.opcode is Opcode.SET_ATTRIBUTE,
            self._objects(each.operands[0], where),
        )
        if each.name == "grad" and not all(e.kind is PointeeKind.IMPORTED for e in objects):
            group = ParameterGroup(owners_of(program, objects))
            yield SideEffect(Subject.GRADIENTS, is_write, where, group.owners, group=group)
        elif each.name == "requires_grad":
            yield SideEffect(Subject.TRAINABLE, is_write, where, owners_of(program, objects))
        elif each.name == "data" and is_write:
            yield from self._touch(
                (e._replace(name=DETACHED) for e in objects if e.kind in TENSORS), True, where
            )
        else:
            yield from self._field(each.name, objects, is_write, where)

    def _field(
        self, name: str, objects: Iterable[Pointee], is_write: bool, where: Placed
    ) -> Iterator[SideEffect]:
        owners = frozenset(
            e for e in objects if e.kind not in PLAIN and e.kind is not PointeeKind.IMPORTED
        )
        if owners:
            yield SideEffect(Subject.FIELD, is_write, where, owners, name)
        for owner in (
            each for each in owners if each.kind is PointeeKind.INSTANCE and not is_write
        ):
            for method in self._program.functions_named(name) if name else ():
                if "property" in decorators_of(method.node):
                    yield from self._enter(self._program.context(method, owner), where)

    def _call(self, where: Placed) -> Iterator[SideEffect]:
        program, (call, context) = self._program, where
        if access := field_access(call):
            objects = self._objects(access.owner, where)
            yield from self._field(access.name, objects, access.value is not None, where)
        if (losses := loss_of(program, call, context)) is not None:
            inputs = call.argument(-1, "inputs")
            is_pure = (call.name or call.operands[0].name) == "grad"
            group = (
                ParameterGroup(frozenset())
                if is_pure
                else group_of(program, inputs, context)
                if inputs
                else None
            )
            yield SideEffect(Subject.BACKWARD, True, where, name=tuple(losses), group=group)
            return
        if (gradient := gradient_call(program, where)) is not None:
            yield from gradient
            return
        for inner in entered(program, call, context):
            yield from self._enter(inner, where)
        for callee in callees(program, call, context):
            yield from self._hooks(callee, where)
            for target in functions_run(program, callee):
                if target.kind not in (PointeeKind.FUNCTION, PointeeKind.CLASS) and target != NONE:
                    yield from self._outside(target, where)

    def _hooks(self, module: Pointee, where: Placed) -> Iterator[SideEffect]:
        program = self._program
        is_module = module.kind in (PointeeKind.LAYER, PointeeKind.INSTANCE)
        for registration in forward_hooks(program, module) if is_module else ():
            for hook in (
                p for each in registration.operands[1:2] for p in program.points_to(each, None)
            ):
                for target in functions_run(program, hook):
                    if target.kind is PointeeKind.FUNCTION:
                        yield from self._enter(enter(program, target, None, None), where)
                    else:
                        yield SideEffect(Subject.UNKNOWN, True, where)

    def _outside(self, target: Pointee, where: Placed) -> Iterator[SideEffect]:
        program, call = self._program, where.instruction
        root, name = target.root, target.name
        owner = target.parent if target.kind is PointeeKind.MEMBER else None
        spec = op_named(name) if target.kind is PointeeKind.IMPORTED else None
        spec = tensor_method(call, owner) if owner else spec
        yield from self._read(call.operands[1:], where)
        if layer_name(program, target):
            yield from self._layer(target, where)
        elif name in _TOGGLES and owner:
            is_own = name == "requires_grad_"
            yield SideEffect(
                Subject.TRAINABLE,
                True,
                where,
                owners_of(program, [owner]) if is_own else EVERY_PARAMETER.owners,
            )
        elif spec is not None:
            yield from self._op(spec, owner, where)
        elif owner is not None and self._is_module(owner):
            yield from self._module_method(owner, name, where)
        elif owner is not None and (
            is_container(program, owner) or owner.kind is PointeeKind.WEIGHTS
        ):
            yield from self._touch([owner], name not in _CONTAINER_READS, where)
        elif owner is not None and is_optimizer(program, owner):
            yield SideEffect(
                Subject.SETTINGS, name != "state_dict", where, owners_of(program, [owner])
            )
        elif root.name.startswith(_LOGGERS):
            yield SideEffect(Subject.OUTPUT, True, where)
            yield from self._handed(where, is_changed=False)
        elif target.kind in PLAIN or target.kind is PointeeKind.ARRAY:
            yield from self._read(call.operands[:1], where)
        elif root.name.startswith(("numpy.random", "random.")):
            yield SideEffect(Subject.RANDOM, True, where, name=root.name.partition(".")[0])
        elif target.kind is PointeeKind.IMPORTED and name.startswith("builtins.next"):
            yield from self._advance(where)
        elif target.kind is PointeeKind.IMPORTED and (is_data(target) or name.startswith(_PURE)):
            yield from self._function(name, where)
        elif root.kind in (PointeeKind.GIVEN, PointeeKind.ANYTHING) and owner is None:
            yield SideEffect(Subject.UNKNOWN, True, where)
        else:
            yield from self._object(target, where)

    def _is_module(self, pointee: Pointee) -> bool:
        cls = pointee.parent if pointee.kind is PointeeKind.INSTANCE else None
        return pointee.kind is PointeeKind.LAYER or bool(
            cls and is_module_class(self._program, cls)
        )

    def _layer(self, layer: Pointee, where: Placed) -> Iterator[SideEffect]:
        program, owners = self._program, frozenset({layer})
        spec = tables.layer(layer_name(program, layer))
        if spec is None:
            for member in items(program, [layer]):
                yield from self._hooks(member, where)
                for target in functions_run(program, member):
                    if target.kind is PointeeKind.FUNCTION:
                        yield from self._enter(
                            enter(program, target, where.instruction, where.context), where
                        )
                    elif target != NONE and target != layer:
                        yield from self._outside(target, where)
            return
        yield SideEffect(Subject.VALUE, False, where, owners)
        yield SideEffect(Subject.TRAINABLE, False, where, owners)
        yield SideEffect(Subject.MODE, bool(spec.buffers), where, owners)
        if spec.random or (
            "dropout" in spec.init
            and layer.site
            and layer.site.argument(spec.init.index("dropout"), "dropout")
        ):
            yield SideEffect(Subject.RANDOM, True, where, name="torch")
            yield SideEffect(Subject.MODE, False, where, EVERY_PARAMETER.owners)
        if may_write_input(program, layer, spec):
            for value in where.instruction.operands[1:2]:
                yield from self._touch(self._objects(value, where), True, where)

    def _op(self, spec: Spec, receiver: Pointee | None, where: Placed) -> Iterator[SideEffect]:
        call = where.instruction
        is_written = spec.returns == "written" or is_in_place(spec, call)
        first = (
            [receiver]
            if receiver
            else [p for e in call.operands[1:2] for p in self._objects(e, where)]
        )
        if spec.name not in op_traits.METADATA:
            yield from self._touch(first, is_written, where)
        extra = call.operands[2:4] if spec.stem in op_traits.MAY_WRITE_INPUT else ()
        for value in filter(None, (call.argument(-1, "out"), *extra)):
            yield from self._touch(self._objects(value, where), True, where)
        if spec.random:
            yield SideEffect(Subject.RANDOM, True, where, name="torch")

    def _module_method(self, module: Pointee, name: str, where: Placed) -> Iterator[SideEffect]:
        owners = frozenset({module})
        if name in _MODES:
            yield SideEffect(Subject.MODE, True, where, owners)
        elif name in _LOGGING_METHODS:
            yield SideEffect(Subject.OUTPUT, True, where)
        elif name == "state_dict":
            yield from self._touch([Pointee(PointeeKind.WEIGHTS, parent=module)], False, where)
        elif name in ("load_state_dict", "reset_parameters"):
            yield from self._touch([Pointee(PointeeKind.WEIGHTS, parent=module)], True, where)
            yield from [SideEffect(Subject.RANDOM, True, where, name="torch")] * (
                name == "reset_parameters"
            )
        elif name not in (
            *LISTS_WEIGHTS,
            *LISTS_MODULES,
            "optimizers",
            "lr_schedulers",
            "__init__",
            "flatten_parameters",
        ):
            yield SideEffect(Subject.UNKNOWN, True, where)

    def _advance(self, where: Placed) -> Iterator[SideEffect]:
        for value in where.instruction.operands[1:2]:
            objects = self._objects(value, where)
            yield from self._iterate(objects, where)
            yield from self._touch(
                (e for e in objects if e.kind is PointeeKind.CONTAINER), True, where
            )
            yield from [SideEffect(Subject.RANDOM, True, where, name="torch")] * any(
                e.kind is PointeeKind.CONTAINER and e.site and e.site.opcode is Opcode.CALL
                for e in objects
            )

    def _function(self, dotted: str, where: Placed) -> Iterator[SideEffect]:
        is_changed = dotted.endswith("_") or dotted.startswith(("torch.nn.", "torch.distributed."))
        yield from self._handed(
            where, is_changed=is_changed and not dotted.startswith("torch.nn.functional")
        )
        is_random = (
            dotted.startswith(
                (
                    "torch.nn.init",
                    "torch.random",
                    "torch.manual_seed",
                    "torch.seed",
                    "torch.cuda.manual_seed",
                )
            )
            or "rng_state" in dotted
        )
        is_built = dotted.startswith("torch.nn.") and dotted.rpartition(".")[2][:1].isupper()
        yield from [SideEffect(Subject.RANDOM, True, where, name="torch")] * (is_random or is_built)

    def _handed(self, where: Placed, *, is_changed: bool) -> Iterator[SideEffect]:
        """What outside code may do with the modules, optimizers and functions that it is handed."""
        program = self._program
        given = [
            each for value in where.instruction.operands[1:] for each in self._objects(value, where)
        ]
        given += items(program, [each for each in given if each.kind is PointeeKind.CONTAINER])
        for each in given:
            if each.kind is PointeeKind.FUNCTION:
                yield from self._enter(enter(program, each, None, None), where)
            elif self._is_module(each) or is_optimizer(program, each):
                yield from self._touch(
                    [Pointee(PointeeKind.WEIGHTS, parent=each)], is_changed, where
                )
            elif is_changed:
                yield from self._touch([each], True, where)

    def _object(self, target: Pointee, where: Placed) -> Iterator[SideEffect]:
        """A function, a module or another object from a package that is not known."""
        program, root = self._program, target.root
        if root.name.endswith("GradScaler"):  # Its scale stays the same until `update`.
            is_changed = target.name in ("update", "load_state_dict")
            yield SideEffect(Subject.MODE, is_changed, where, frozenset({root}))
            return
        is_distribution = root.name.startswith("torch.distributions")
        is_scheduler = "scheduler" in root.name or "_schedule" in root.name
        if not (is_distribution or is_scheduler) or "sample" in target.name:
            yield SideEffect(
                Subject.RANDOM, True, where, name="numpy" if is_data(root) else "torch"
            )
        if (
            is_distribution
            or target.name in ("__enter__", "__exit__")
            and root.name.startswith(("torch.", "contextlib."))
        ):
            return
        own = target.parent if target.kind is PointeeKind.MEMBER and target.parent else target
        if own.kind is not PointeeKind.IMPORTED:
            yield SideEffect(Subject.MODE, True, where, frozenset({own}))
            yield SideEffect(Subject.VALUE, False, where, frozenset({own}))
        if root.site and root.kind is PointeeKind.OUTSIDE:
            held = [
                p for each in root.site.operands[1:] for p in program.points_to(each, root.context)
            ]
            for each in held:
                if is_optimizer(program, each):
                    yield SideEffect(Subject.SETTINGS, True, where, owners_of(program, [each]))
                elif self._is_module(each) or each.kind is PointeeKind.WEIGHTS:
                    yield SideEffect(
                        Subject.VALUE, True, where, owners_of(program, [each]), is_checked=False
                    )
        is_module_call = (
            target.kind is not PointeeKind.MEMBER and target.kind is not PointeeKind.IMPORTED
        )
        yield from (
            self._handed(where, is_changed=False)
            if is_module_call or is_data(root)
            else self._handed_to_unknown(where)
        )

    def _handed_to_unknown(self, where: Placed) -> Iterator[SideEffect]:
        """It is taken to read a tensor, and to do anything with a module or an optimizer."""
        program = self._program
        yield from self._handed(where, is_changed=False)
        for value in where.instruction.operands[1:]:
            objects = self._objects(value, where)
            if any(
                self._is_module(e) or is_optimizer(program, e) or e.kind is PointeeKind.WEIGHTS
                for e in objects
            ):
                yield SideEffect(Subject.UNKNOWN, True, where)


def gradient_call(program: Program, where: Placed) -> list[SideEffect] | None:
    """The effects of a `zero_grad`, a step or a clip outside the project. None for another call."""
    call, context = where
    name = call.name or call.operands[0].name
    if name not in ("zero_grad", "step", *CLIPS):
        return None
    owners = (
        [e for e in program.points_to(call.operands[0], context) if e != NONE] if call.name else []
    )
    called = callees(program, call, context)
    is_own = any(each.kind is PointeeKind.FUNCTION for each in called)
    if is_own and not all(is_optimizer(program, each) for each in owners or [NONE]):
        return None
    if name in CLIPS:
        given = call.argument(0, "parameters", "optimizer")
        group = group_of(program, given, context) if given else EVERY_PARAMETER
        found = [SideEffect(Subject.GRADIENTS, True, where, group.owners, group=group)]
        return found + _wrapper_state(owners, where)
    if name == "zero_grad":
        group = group_of(program, call.operands[0], context)
        is_module = all(
            each.kind is PointeeKind.OUTSIDE and each.name.partition(".")[0] in MODEL_PACKAGES
            for each in owners
        )
        group = group if is_module else _known(group)
        return [SideEffect(Subject.ZERO, True, where, group.owners, group=group)]
    subject = _stepped(program, where, owners)
    if subject is None:
        return None
    group = _known(group_of(program, *subject))
    optimizers = group.optimizer.objects if group.optimizer else ()
    is_checked = bool(optimizers) and all(
        each.kind is PointeeKind.OPTIMIZER and each.site and not each.site.argument(-1, "fused")
        for each in optimizers
    )
    has_closure = subject.instruction is call.operands[0] and bool(call.labels)
    return [
        SideEffect(Subject.GRADIENTS, False, where, group.owners, group=group),
        SideEffect(Subject.VALUE, True, where, group.owners, is_checked=is_checked),
        SideEffect(Subject.SETTINGS, True, where, group.owners),
        *([SideEffect(Subject.UNKNOWN, True, where)] * has_closure),
        *([] if subject.instruction is call.operands[0] else _wrapper_state(owners, where)),
    ]


def _wrapper_state(receivers: list[Pointee], where: Placed) -> list[SideEffect]:
    """A gradient scaler keeps what each call finds until its next `update`."""
    objects = frozenset(each for each in receivers if each.kind is PointeeKind.OUTSIDE)
    is_changed = not all(each.name.endswith("GradScaler") for each in objects)
    return [SideEffect(Subject.MODE, is_changed, where, objects)] * bool(objects)


def _known(group: ParameterGroup) -> ParameterGroup:
    """An object from out of sight may be an optimizer, and then have any parameters."""
    if group.optimizer or not any(each.kind in UNSEEN for each in group.owners):
        return group
    return ParameterGroup(EVERY_PARAMETER.owners, group.wholes, next(iter(group.wholes), None))


def _stepped(program: Program, where: Placed, receivers: list[Pointee]) -> Placed | None:
    """The optimizer that a call named `step` steps. None for a scheduler or a simulator."""
    call, context = where
    if any(is_optimizer(program, each) for each in receivers):
        return Placed(call.operands[0], context)
    given = call.argument(0, "optimizer")
    if given and any(is_optimizer(program, each) for each in program.points_to(given, context)):
        return Placed(given, context)
    for each in receivers:
        inner = (
            each.site.argument(0, "optimizer")
            if each.kind is PointeeKind.OUTSIDE and each.site
            else None
        )
        if inner and any(is_optimizer(program, e) for e in program.points_to(inner, each.context)):
            if "schedule" not in each.name.lower():
                return Placed(inner, each.context)
        elif (
            each.kind in UNSEEN
            and not call.labels
            and not is_data(each)
            and "schedule" not in each.root.name
        ):
            return Placed(call.operands[0], context)
    return None
