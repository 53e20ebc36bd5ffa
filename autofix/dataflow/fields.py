"""What an attribute may hold.

Fields are taken to be set by name. So `net.encoder` may be whatever is stored by `self.encoder = `
in the methods of the object's classes, or by `other.encoder = ` anywhere, if `other` may be it.
A `setattr` with a computed name counts for each field whose name it may spell.
"""

from __future__ import annotations

import ast
import re
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator

from autofix.dataflow.arguments import enter, results
from autofix.dataflow.classes import (
    FieldAccess,
    body_of,
    class_members,
    field_access,
    is_self,
    outside_bases,
    own_accesses,
    own_ancestors,
)
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import called_name, method_named, returns_any_operand, returns_input
from autofix.dataflow.lowering import lower
from autofix.dataflow.memo import query
from autofix.dataflow.pointees import (
    DATA,
    PLAIN,
    TENSORS,
    UNSEEN,
    CallContext,
    Placed,
    Pointee,
    PointeeKind,
    may_be_same,
)
from autofix.dataflow.program import Program
from autofix.dataflow.variables import decorators_of, inner_stores
from autofix.index.bindings import bindings
from autofix.index.packages import INERT_LIBRARIES
from autofix.libraries import op_traits, tables
from autofix.syntax.source import Source

DETACHED = "detached"
"""The name of a tensor's alias that has no graph."""
SETTINGS = "settings"
"""The name of an optimizer's `param_groups` or `state`, and of each of their members."""
_STORES, _LOADS = (Opcode.SET_ATTRIBUTE,), (Opcode.ATTRIBUTE, Opcode.CALL)
HOLDER_PACKAGES = frozenset({"easydict", "random", "types"})
"""The packages whose results are plain data only as long as their arguments are."""
_DATA_PACKAGES = INERT_LIBRARIES | HOLDER_PACKAGES | {"yaml", "omegaconf", "csv"}


_CONTAINER_METHODS = frozenset().union(*map(dir, (list, set, deque, OrderedDict)))


def is_data(pointee: Pointee) -> bool:
    """Whether the object is known to be no tensor and no module, and to hold none."""
    root = pointee.root
    if root.kind in (PointeeKind.OUTSIDE, PointeeKind.IMPORTED):
        return root.name.partition(".")[0] in _DATA_PACKAGES
    return root.kind in PLAIN or root.kind is PointeeKind.ARRAY


def unseen_bases(program: Program, view: Pointee) -> Iterator[Pointee]:
    """The objects from out of sight whose memory a tensor or an array may share."""
    call = view.site
    spec = method_named(called_name(call)) if call and call.opcode is Opcode.CALL else None
    if call and spec and (call.name == "numpy" or returns_input(spec, call)):
        callees = program.points_to(call.operands[0], view.context)
        is_function = any(each.kind is PointeeKind.IMPORTED for each in callees)
        for operand in (
            call.operands if returns_any_operand(spec) else call.operands[: 1 + is_function]
        ):
            objects = program.points_to(operand, view.context)
            yield from (each for each in objects if each.kind in UNSEEN and not is_data(each))


def may_be(program: Program, value: Pointee, wanted: Pointee) -> bool:
    """Whether a value may be the wanted object, which it may also be if nothing is known of it."""
    is_alike = value.kind is wanted.kind and value.name == wanted.name
    if is_alike and may_be_same(value._replace(copied_by=None), wanted._replace(copied_by=None)):
        # A copy starts with what was stored on the original, but not the other way round.
        return value.copied_by in (None, wanted.copied_by)
    root = value.root
    if root.kind is PointeeKind.OUTSIDE and root.site and not is_data(root):
        handed = (
            p for each in root.site.operands[1:] for p in program.points_to(each, root.context)
        )
        is_wrapper = any(each.kind in (PointeeKind.INSTANCE, PointeeKind.LAYER) for each in handed)
        return is_wrapper and wanted.kind not in UNSEEN and not root.name.startswith("torch.utils.")
    is_any = root.kind in (PointeeKind.GIVEN, PointeeKind.ANYTHING)
    return is_any and not is_data(wanted) and wanted.root.kind is not PointeeKind.GIVEN


def accesses(
    program: Program, owner: Pointee, name: str, *, are_stores: bool
) -> Iterator[tuple[FieldAccess, CallContext | None]]:
    """The accesses that may concern this object's field, each with the context in which it does."""
    if owner.kind is PointeeKind.INSTANCE and owner.parent:
        for cls in own_ancestors(program, owner.parent):
            for access in own_accesses(cls).get(name, ()):
                if (access.value is not None) == are_stores:
                    yield access, program.context(access.instruction.procedure, owner)
    if name and program.on_others(name, _STORES if are_stores else _LOADS):
        yield from ((each, None) for each in _outside_accesses(program, owner, name, are_stores))
    if name and are_stores and owner.kind is PointeeKind.INSTANCE:
        for store in _computed_stores(program):
            if _may_spell(store, name) and _gives_part(program, store, owner):
                yield store, None


def _computed_stores(program: Program) -> list[FieldAccess]:
    def find() -> list[FieldAccess]:
        stores = filter(None, map(field_access, program.calls_of("setattr")))
        return [each for each in stores if each.value and not each.name]

    return program.remembered("computed stores", find)


def _may_spell(store: FieldAccess, name: str) -> bool:
    """Whether a store's computed name may be this one, going by its literal beginning.

    `"conv%d" % n`, `"conv" + n`, `f"conv{n}"` and `"conv{}".format(n)` all begin with `conv`.
    """
    label = store.instruction.argument(1)
    node = label.node if label else None
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "format":
        node = getattr(node.func, "value", None)
    while isinstance(node, ast.BinOp):
        node = node.left
    if isinstance(node, ast.JoinedStr) and node.values:
        node = node.values[0]
    start = node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
    return name.startswith(re.split("[%{]", start)[0])


def _is_made_of_parts(program: Program, unseen: Pointee) -> bool:
    """Whether code out of sight made it of something that is known to be more than data."""
    site = unseen.root.site if unseen.root.kind is PointeeKind.OUTSIDE else None
    operands = site.operands[1:] if site else ()
    handed = (each for value in operands for each in program.points_to(value, None))
    return any(each.kind not in UNSEEN and not is_data(each) for each in handed)


def _gives_part(program: Program, store: FieldAccess, owner: Pointee) -> bool:
    """Whether a store may put a tensor or a module of the project's making on the owner.

    Most stores under a computed name copy options, and would otherwise make every field unknown.
    """
    assert store.value is not None
    return any(may_be_same(each, owner) for each in program.points_to(store.owner, None)) and any(
        not is_data(each) and (each.kind not in UNSEEN or _is_made_of_parts(program, each))
        for each in program.points_to(store.value, None)
    )


@query
def _outside_accesses(
    program: Program, owner: Pointee, name: str, are_stores: bool
) -> Iterator[FieldAccess]:
    for each in program.on_others(name, _STORES if are_stores else _LOADS):
        other = field_access(each)
        if other and other.name == name and (other.value is not None) == are_stores:
            candidates = () if is_self(other.owner) else program.points_to(other.owner, None)
            if any(may_be(program, candidate, owner) for candidate in candidates):
                yield other


def stores_of(program: Program, owner: Pointee, name: str) -> list[Placed]:
    """The values that are stored in a field."""
    found = accesses(program, owner, name, are_stores=True)
    return [Placed(access.value, context) for access, context in found if access.value]


def objects_of(program: Program, values: Iterable[Placed]) -> Iterator[Pointee]:
    return (each for value in values for each in program.points_to(*value))


@query
def attribute(program: Program, owner: Pointee, name: str) -> Iterator[Pointee]:
    kind = owner.kind
    if kind is PointeeKind.IMPORTED:
        yield owner._replace(
            name=f"{owner.name}.{name}" if owner.name.count(".") < 6 else owner.name
        )
    elif kind is PointeeKind.FILE:
        yield from of_module(program, owner.name, name)
    elif kind in TENSORS:
        yield _of_tensor(owner, name)
    elif kind in PLAIN or kind is PointeeKind.ARRAY:
        if kind is not PointeeKind.NONE:
            yield DATA if name in op_traits.METADATA else owner
    elif kind is PointeeKind.CONTAINER and owner.name in ("list", "tuple", "dict"):
        yield from objects_of(program, stores_of(program, owner, name))
        # Asking a list for a method of tensors or of modules raises, and so gives no value.
        is_foreign = tables.op(name) is not None or name in (*MODULE_METHODS, *op_traits.METADATA)
        if name in _CONTAINER_METHODS or not is_foreign:
            yield owner.member(name)
    elif kind is PointeeKind.SUPER:
        assert owner.parent is not None and owner.parent.parent is not None
        classes = own_ancestors(program, owner.parent.parent)
        start = next((n + 1 for n, cls in enumerate(classes) if cls.site is owner.site), 0)
        found = class_members(program, classes[start:], name)
        yield from (
            [owner.parent.member(name)] if found is None else _bound(program, found, owner.parent)
        )
    else:
        stored = stores_of(program, owner, name)
        yield from objects_of(program, stored)
        if kind is PointeeKind.INSTANCE:
            yield from _of_instance(
                program, owner, name, is_stored=_has_own_store(program, owner, name)
            )
        elif kind is PointeeKind.CLASS:
            found = class_members(program, own_ancestors(program, owner), name)
            yield from [owner.member(name)] if found is None else _bound(program, found, owner)
        elif kind is PointeeKind.LAYER and _is_weight(owner, name):
            yield Pointee(PointeeKind.WEIGHT, parent=owner)
        elif kind is PointeeKind.OPTIMIZER and name in ("param_groups", "state", "defaults"):
            yield Pointee(PointeeKind.WEIGHTS, SETTINGS, parent=owner)
        elif kind is PointeeKind.LAYER and name == "module":
            yield owner  # Wrappers such as DataParallel are left out.
        elif not (stored and is_data(owner)):
            yield owner.member(name)


def called_objects(
    program: Program, call: Instruction, context: CallContext | None
) -> Iterator[Pointee]:
    """What the expression before a call's parentheses may be."""
    for each in program.points_to(call.operands[0], context):
        yield from attribute(program, each, call.name) if call.name else [each]


def _of_tensor(tensor: Pointee, name: str) -> Pointee:
    if name == "grad":
        return Pointee(PointeeKind.GRADIENT, parent=tensor)
    if name == "data":
        return tensor._replace(name=DETACHED)
    if name in op_traits.VIEW_ATTRIBUTES or name in ("values", "indices"):
        return tensor
    is_plain = name in op_traits.METADATA or name in ("requires_grad", "is_leaf")
    return DATA if is_plain and tables.op(name) is None else tensor.member(name)


def _is_weight(layer: Pointee, name: str) -> bool:
    spec = tables.layer(layer.name)
    is_listed = spec is not None and name in (*spec.weights, *spec.buffers)
    return is_listed or name.startswith(("weight", "bias"))


def _has_own_store(program: Program, instance: Pointee, name: str) -> bool:
    assert instance.parent is not None
    classes = own_ancestors(program, instance.parent)
    return any(each.value for cls in classes for each in own_accesses(cls).get(name, ()))


def _of_instance(
    program: Program, instance: Pointee, name: str, *, is_stored: bool
) -> Iterator[Pointee]:
    cls = instance.parent
    assert cls is not None
    classes = own_ancestors(program, cls)
    members = class_members(program, classes, name)
    yield from _bound(program, members or (), instance)
    yield from objects_of(program, stores_of(program, cls, name))
    declared = declared_fields(classes)
    if name in declared and class_members(program, classes, "__init__") is None:
        yield from declared_values(program, instance, declared.index(name), name)
    elif name == "__class__":
        yield cls
    elif members is None and not is_stored:
        computed = stores_of(program, instance, "")
        yield from objects_of(program, computed)
        bases = outside_bases(program, cls)
        if name == "module" and bases:
            yield instance  # Wrappers such as DataParallel are left out.
        elif name in ("param_groups", "state") and any(b.startswith("torch.optim.") for b in bases):
            yield Pointee(PointeeKind.WEIGHTS, SETTINGS, parent=instance)
        elif name.startswith(("weight", "bias")) and any(b.startswith("torch.nn") for b in bases):
            yield Pointee(PointeeKind.WEIGHT, parent=instance)
        elif not (computed or stores_of(program, instance, name)) or (
            bases and name in MODULE_METHODS
        ):
            yield instance.member(name)


RETURNS_MODULE = frozenset(
    {"apply", "bfloat16", "cpu", "cuda", "double", "eval", "float", "half", "requires_grad_"}
    | {"share_memory", "to", "train", "type"}
)
LISTS_WEIGHTS = frozenset(
    {"buffers", "named_buffers", "named_parameters", "parameters", "state_dict"}
)
LISTS_MODULES = frozenset({"children", "modules", "named_children", "named_modules"})
MODULE_METHODS = (
    RETURNS_MODULE
    | LISTS_WEIGHTS
    | LISTS_MODULES
    | {"__init__", "add_module", "load_state_dict", "register_buffer", "zero_grad"}
)


def declared_fields(classes: list[Pointee]) -> list[str]:
    """The fields that a dataclass or a named tuple declares, those of its bases first."""
    definitions = (body_of(cls).node for cls in reversed(classes))
    statements = (each for node in definitions for each in ast.iter_child_nodes(node))
    targets = (each.target for each in statements if isinstance(each, ast.AnnAssign))
    return [each.id for each in targets if isinstance(each, ast.Name)]


def declared_values(program: Program, instance: Pointee, *labels: int | str) -> Iterator[Pointee]:
    """What the constructor was given under these labels or, with none, at all."""
    if instance.site is None:
        yield Pointee(PointeeKind.ANYTHING)
        return
    for label, value in instance.site.arguments:
        if not isinstance(label, int | str):
            yield Pointee(PointeeKind.ANYTHING)
        elif label in labels or not labels:
            yield from program.points_to(value, instance.context)


def _bound(program: Program, members: Iterable[Pointee], receiver: Pointee) -> Iterator[Pointee]:
    is_class = receiver.kind is PointeeKind.CLASS
    for member in members:
        if member.kind is not PointeeKind.FUNCTION or member.parent or member.site is None:
            yield member
            continue
        decorators = decorators_of(member.site.node)
        if "classmethod" in decorators:
            yield member._replace(parent=receiver if is_class else receiver.parent)
        elif "staticmethod" in decorators or is_class:
            yield member
        elif {"property", "cached_property"}.isdisjoint(decorators):
            if "setter" not in decorators:
                yield member._replace(parent=receiver)
        else:
            yield from results(
                program, enter(program, member._replace(parent=receiver), None, None)
            )


@query
def of_module(program: Program, module: str, name: str) -> Iterator[Pointee]:
    """What a name of the project's module means: a global variable, or else a submodule."""
    path = program.project.file_of(module)
    source = program.project.source(path) if path else None
    found = list(of_global(program, source, name)) if source else []
    inner = f"{module}/{name}".lstrip("/")
    is_package = not path or path.endswith("__init__.py")
    if is_package and program.project.has_module(inner):
        found.append(Pointee(PointeeKind.FILE, inner))
    yield from found
    yield from objects_of(program, stores_of(program, Pointee(PointeeKind.FILE, module), name))
    if not found and not (source and lower(source, source.tree).stores.get(name)):
        yield Pointee(PointeeKind.ANYTHING)


@query
def of_global(program: Program, source: Source, name: str) -> Iterator[Pointee]:
    """What a module's variable may hold. Built-ins and outside star imports give nothing."""
    module = lower(source, source.tree)
    stores = [*module.stores.get(name, ()), *inner_stores(module, name)]
    yield from objects_of(program, (Placed(each.operands[0], None) for each in stores))
    if stores:
        return
    for star in bindings(source).star_imports:
        inner = program.project.resolve(source.path, star.module, star.level)
        path = None if inner is None else program.project.file_of(inner)
        if other := path and program.project.source(path):
            yield from of_global(program, other, name)


def imported(program: Program, instruction: Instruction) -> Iterable[Pointee]:
    alias, statement = instruction.node, instruction.statement
    assert isinstance(alias, ast.alias)
    path, project = instruction.procedure.source.path, program.project
    if isinstance(statement, ast.ImportFrom):
        module = project.resolve(path, statement.module, statement.level)
        if module is None:
            return [Pointee(PointeeKind.IMPORTED, f"{statement.module or ''}.{alias.name}")]
        return of_module(program, module, alias.name)
    dotted = alias.name if alias.asname else alias.name.partition(".")[0]
    module = project.resolve(path, dotted)
    kind = PointeeKind.IMPORTED if module is None else PointeeKind.FILE
    return [Pointee(kind, dotted if module is None else module)]
