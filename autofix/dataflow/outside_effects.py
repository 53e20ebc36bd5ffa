"""What a call outside the project reads and changes.

Torch's ops and layers are looked up in their tables. So `self.norm(x)` for a BatchNorm reads `x`
and the layer's weights, and writes its running statistics. Other code touches only its own object
and what it is handed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Protocol

from autofix.dataflow.arguments import enter
from autofix.dataflow.calls import functions_run, targets
from autofix.dataflow.classes import is_module_class
from autofix.dataflow.containers import is_container, items, layer_name
from autofix.dataflow.fields import DETACHED, LISTS_MODULES, LISTS_WEIGHTS, is_data
from autofix.dataflow.groups import (
    EVERY_PARAMETER,
    is_optimizer,
    owners_of,
)
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import (
    AVERAGED_MODEL,
    SEQUENCES,
    is_in_place,
    may_set_option,
    op_named,
    tensor_method,
)
from autofix.dataflow.library_summaries import library_summary, may_write_input
from autofix.dataflow.partials import may_have_option
from autofix.dataflow.pointees import (
    NONE,
    PLAIN,
    CallContext,
    Placed,
    Pointee,
    PointeeKind,
)
from autofix.dataflow.program import Program
from autofix.dataflow.side_effects import Aspect, SideEffect, random_draw, read, touch
from autofix.libraries import op_traits, tables
from autofix.libraries.tables import Spec

_LOGGERS = (
    "builtins.print",
    "comet_ml",
    "logging",
    "loguru",
    "matplotlib",
    "mlflow",
    "neptune",
    "sys.std",
    "tensorboardX",
    "torch.utils.tensorboard",
    "tqdm",
    "wandb",
    "warnings",
)
_LOGGING_METHODS = ("log", "log_dict", "print")
"""The logging methods that a framework's base class gives to a module."""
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
_HARMLESS_METHODS = (
    *LISTS_WEIGHTS,
    *LISTS_MODULES,
    "optimizers",
    "lr_schedulers",
    "__init__",
    "flatten_parameters",
)
_LISTS_PARTS = (LISTS_WEIGHTS | LISTS_MODULES) - {"state_dict"}
_USES_GENERATOR = (
    "torch.nn.init",
    "torch.random",
    "torch.manual_seed",
    "torch.seed",
    "torch.cuda.manual_seed",
)
_OP_MODULES = ("torch", "torch.nn.functional")
_NOT_OPS = (
    *("Size", "autocast", "device", "enable_grad", "finfo", "get_", "iinfo", "inference_mode"),
    *("is_", "load", "no_grad", "save", "set_"),
)
"""How the names begin that stand among torch's ops and compute no tensor."""


class ProjectWalk(Protocol):
    """The walk over the project's code, which outside code may call back into."""

    def enter(self, context: CallContext, where: Placed) -> Iterator[SideEffect]: ...

    def hooks(self, module: Pointee, where: Placed) -> Iterator[SideEffect]: ...

    def iterate(self, objects: Iterable[Pointee], where: Placed) -> Iterator[SideEffect]: ...


class OutsideEffects:
    def __init__(self, program: Program, walk: ProjectWalk) -> None:
        self._program = program
        self._walk = walk

    def _objects(self, value: Instruction, where: Placed) -> tuple[Pointee, ...]:
        return self._program.points_to(value, where.context)

    def of(self, target: Pointee, where: Placed) -> Iterator[SideEffect]:
        program, call = self._program, where.instruction
        root, name = target.root, target.name
        owner = target.parent if target.kind is PointeeKind.MEMBER else None
        spec = op_named(name) if target.kind is PointeeKind.IMPORTED else None
        spec = tensor_method(call, owner) if owner else spec
        yield from read(self._program, call.operands[1:], where)
        if is_data(target):
            yield from self._data_written(target, where)
        if layer_name(program, target):
            yield from self._layer(target, where)
        elif name in _TOGGLES and owner:
            is_own = name == "requires_grad_"
            owners = owners_of(program, [owner]) if is_own else EVERY_PARAMETER.owners
            yield SideEffect(Aspect.TRAINABLE, True, where, owners)
        elif spec is not None:
            yield from self._op(spec, owner, where)
        elif owner is not None and self._is_module(owner):
            yield from self._module_method(owner, name, where)
        elif owner is not None and (
            is_container(program, owner) or owner.kind is PointeeKind.WEIGHTS
        ):
            yield from touch(self._program, [owner], name not in _CONTAINER_READS, where)
        elif owner is not None and is_optimizer(program, owner):
            yield SideEffect(
                Aspect.SETTINGS, name != "state_dict", where, owners_of(program, [owner])
            )
        elif owner is not None and name in _LISTS_PARTS and not is_data(owner):
            return  # Another package's module lists its parts as torch's own do.
        elif root.name.startswith(_LOGGERS):
            yield SideEffect(Aspect.OUTPUT, True, where)
            yield from self._handed(where, is_changed=False)
        elif target.kind in PLAIN or target.kind is PointeeKind.ARRAY:
            yield from read(self._program, call.operands[:1], where)
        elif root.name.startswith(("numpy.random", "random.")):
            yield random_draw(where, root.name.partition(".")[0])
        elif target.kind is PointeeKind.IMPORTED and name.startswith("builtins.next"):
            yield from self._advance(where)
        elif target.kind is PointeeKind.IMPORTED and (is_data(target) or name.startswith(_PURE)):
            yield from self._function(name, where)
        elif root.kind in (PointeeKind.GIVEN, PointeeKind.ANYTHING) and owner is None:
            yield SideEffect(Aspect.UNKNOWN, True, where)
        else:
            yield from self._object(target, where)

    def _data_written(self, target: Pointee, where: Placed) -> Iterator[SideEffect]:
        """The lists that a call shuffles, and the arrays that numpy writes to."""
        call = where.instruction
        if (call.name or target.name).endswith("shuffle"):
            written = [each for value in call.operands[1:2] for each in self._objects(value, where)]
        else:
            regions = library_summary(self._program, call, target).written
            operands = (e for e in call.operands if any(region.site is e for region in regions))
            given = (each for value in operands for each in self._objects(value, where))
            written = [each for each in given if each.kind is PointeeKind.ARRAY]
        yield from touch(self._program, written, True, where)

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
                yield from self._walk.hooks(member, where)
                for target in functions_run(program, member):
                    if target.kind is PointeeKind.FUNCTION:
                        yield from self._walk.enter(
                            enter(program, target, where.instruction, where.context), where
                        )
                    elif target != NONE and target != layer:
                        yield from self.of(target, where)
            return
        yield SideEffect(Aspect.VALUE, False, where, owners)
        yield SideEffect(Aspect.TRAINABLE, False, where, owners)
        has_state = bool(spec.buffers) or self._has_spectral_norm(layer)
        yield SideEffect(Aspect.MODE, has_state, where, owners)
        if may_have_option(program, layer, spec, "max_norm"):
            yield SideEffect(Aspect.VALUE, True, where, owners, is_checked=False)
        if spec.random or may_have_option(program, layer, spec, "dropout"):
            yield random_draw(where)
            yield SideEffect(Aspect.MODE, False, where, EVERY_PARAMETER.owners)
        if may_write_input(program, layer, spec):
            for value in where.instruction.operands[1:2]:
                yield from touch(self._program, self._objects(value, where), True, where)

    def _has_spectral_norm(self, layer: Pointee) -> bool:
        """Whether each call of the layer may update the vectors of a power iteration."""
        program = self._program
        if layer.site is None or not program.syntax_named("spectral_norm"):
            return False
        return any(
            target.kind is PointeeKind.IMPORTED and target.name.endswith(".spectral_norm")
            for value, context in program.uses(layer.site, layer.context)
            for user in value.users
            if user.opcode is Opcode.CALL and user.operands[0] is not value
            for target in targets(program, user, context)
        )

    def _op(self, spec: Spec, receiver: Pointee | None, where: Placed) -> Iterator[SideEffect]:
        call = where.instruction
        is_written = spec.returns == "written" or is_in_place(spec, call)
        if receiver:
            first = [receiver]
        else:
            first = [each for value in call.operands[1:2] for each in self._objects(value, where)]
        if spec.name not in op_traits.METADATA:
            yield from touch(self._program, first, is_written, where)
        extra = call.operands[2:4] if spec.stem in op_traits.MAY_WRITE_INPUT else ()
        for value in filter(None, (call.argument(-1, "out"), *extra)):
            yield from touch(self._program, self._objects(value, where), True, where)
        if spec.random or may_set_option(call, spec.params, "dropout_p"):
            yield random_draw(where)

    def _module_method(self, module: Pointee, name: str, where: Placed) -> Iterator[SideEffect]:
        owners = frozenset({module})
        if name in _CONTAINER_READS and is_container(self._program, module):
            return
        if name in _MODES:
            yield SideEffect(Aspect.MODE, True, where, owners)
        elif name in _LOGGING_METHODS:
            yield SideEffect(Aspect.OUTPUT, True, where)
        elif name == "state_dict":
            yield from touch(
                self._program, [Pointee(PointeeKind.WEIGHTS, parent=module)], False, where
            )
        elif name in ("load_state_dict", "reset_parameters"):
            yield from touch(
                self._program, [Pointee(PointeeKind.WEIGHTS, parent=module)], True, where
            )
            if name == "reset_parameters":
                yield random_draw(where)
        elif name == "update_parameters" and module.copied_by:
            yield from self._average(module, module.copied_by, where)
        elif name not in _HARMLESS_METHODS:
            yield SideEffect(Aspect.UNKNOWN, True, where)

    def _average(self, copy: Pointee, made: Instruction, where: Placed) -> Iterator[SideEffect]:
        """The effects of an AveragedModel, which reads the given weights and changes its own."""
        program = self._program
        if any(each.name != AVERAGED_MODEL for each in targets(program, made, None)):
            yield SideEffect(Aspect.UNKNOWN, True, where)
        yield from self._handed(where, is_changed=False)
        yield from touch(
            program, [Pointee(PointeeKind.WEIGHTS, DETACHED, parent=copy)], True, where
        )
        yield SideEffect(Aspect.FIELD, True, where, frozenset({copy}), "n_averaged")
        for rule in filter(None, (made.argument(2, "avg_fn"), made.argument(3, "multi_avg_fn"))):
            for each in program.points_to(rule, None):
                if each.kind is PointeeKind.FUNCTION:
                    yield from self._walk.enter(enter(program, each, None, None), where)
                elif each != NONE and not each.name.startswith("torch.optim.swa_utils."):
                    yield SideEffect(Aspect.UNKNOWN, True, where)

    def _advance(self, where: Placed) -> Iterator[SideEffect]:
        for value in where.instruction.operands[1:2]:
            objects = self._objects(value, where)
            yield from self._walk.iterate(objects, where)
            containers = [each for each in objects if each.kind is PointeeKind.CONTAINER]
            yield from touch(self._program, containers, True, where)
            if any(each.site and each.site.opcode is Opcode.CALL for each in containers):
                yield random_draw(where)

    def _function(self, dotted: str, where: Placed) -> Iterator[SideEffect]:
        is_changed = dotted.endswith("_") or dotted.startswith(
            ("operator.", "torch.nn.", "torch.distributed.")
        )
        yield from self._handed(
            where, is_changed=is_changed and not dotted.startswith("torch.nn.functional")
        )
        is_random = dotted.startswith(_USES_GENERATOR) or "rng_state" in dotted
        module, _, name = dotted.rpartition(".")
        is_built = dotted.startswith("torch.nn.") and name[:1].isupper()
        is_unlisted_op = module in _OP_MODULES and not name.startswith(_NOT_OPS)
        if is_random or is_built or is_unlisted_op:
            yield random_draw(where)
        for value in where.instruction.operands[1:] if dotted in SEQUENCES else ():
            yield from self._walk.iterate(self._objects(value, where), where)

    def _handed(self, where: Placed, *, is_changed: bool) -> Iterator[SideEffect]:
        """What outside code may do with the modules, optimizers and functions that it is handed."""
        program = self._program
        given = [
            each for value in where.instruction.operands[1:] for each in self._objects(value, where)
        ]
        given += items(program, [each for each in given if each.kind is PointeeKind.CONTAINER])
        for each in given:
            if each.kind is PointeeKind.FUNCTION:
                yield from self._walk.enter(enter(program, each, None, None), where)
            elif self._is_module(each) or is_optimizer(program, each):
                yield from touch(
                    self._program, [Pointee(PointeeKind.WEIGHTS, parent=each)], is_changed, where
                )
            elif is_changed:
                yield from touch(self._program, [each], True, where)

    def _object(self, target: Pointee, where: Placed) -> Iterator[SideEffect]:
        """The effects of calling a function, a module or an object of an unknown package."""
        program, root = self._program, target.root
        if root.name.endswith("GradScaler"):  # A scaler's scale stays the same until `update`.
            is_changed = target.name in ("update", "load_state_dict")
            yield SideEffect(Aspect.MODE, is_changed, where, frozenset({root}))
            return
        is_distribution = root.name.startswith("torch.distributions")
        is_scheduler = "scheduler" in root.name or "_schedule" in root.name
        if not (is_distribution or is_scheduler) or "sample" in target.name:
            yield random_draw(where, "numpy" if is_data(root) else "torch")
        is_manager = target.name in ("__enter__", "__exit__")
        if is_distribution or (is_manager and root.name.startswith(("torch.", "contextlib."))):
            return
        own = target.parent if target.kind is PointeeKind.MEMBER and target.parent else target
        if own.kind is not PointeeKind.IMPORTED:
            yield SideEffect(Aspect.MODE, True, where, frozenset({own}))
            yield SideEffect(Aspect.VALUE, False, where, frozenset({own}))
        if root.site and root.kind is PointeeKind.OUTSIDE:
            held = [
                p for each in root.site.operands[1:] for p in program.points_to(each, root.context)
            ]
            held += items(program, [each for each in held if each.kind is PointeeKind.CONTAINER])
            for each in held:
                if each.kind is PointeeKind.FUNCTION:
                    yield from self._walk.enter(enter(program, each, None, None), where)
                elif is_optimizer(program, each):
                    yield SideEffect(Aspect.SETTINGS, True, where, owners_of(program, [each]))
                elif self._is_module(each) or each.kind is PointeeKind.WEIGHTS:
                    yield SideEffect(
                        Aspect.VALUE, True, where, owners_of(program, [each]), is_checked=False
                    )
        is_module_call = target.kind not in (PointeeKind.MEMBER, PointeeKind.IMPORTED)
        if is_module_call or is_data(root):
            yield from self._handed(where, is_changed=False)
        else:
            yield from self._handed_to_unknown(where)

    def _handed_to_unknown(self, where: Placed) -> Iterator[SideEffect]:
        """The effects of unknown code, which reads tensors and may change modules or optimizers."""
        program = self._program
        yield from self._handed(where, is_changed=False)
        for value in where.instruction.operands[1:]:
            objects = self._objects(value, where)
            if any(
                self._is_module(e) or is_optimizer(program, e) or e.kind is PointeeKind.WEIGHTS
                for e in objects
            ):
                yield SideEffect(Aspect.UNKNOWN, True, where)
