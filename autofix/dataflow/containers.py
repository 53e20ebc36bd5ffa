"""What a list, a dictionary or one of torch's containers may hold.

A container holds what it was built from, and what is added wherever it goes. Members under
constant keys are kept apart, so `nets["actor"]` is not taken for `nets["critic"]`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from autofix.dataflow.arguments import arguments_for, calls_into, enter, results
from autofix.dataflow.classes import methods_of, outside_bases, own_accesses, own_ancestors
from autofix.dataflow.fields import (
    SETTINGS,
    attribute,
    declared_fields,
    declared_values,
    is_data,
    objects_of,
    stores_of,
    unseen_bases,
)
from autofix.dataflow.instructions import Instruction, Key, Label, Opcode, keys_match
from autofix.dataflow.memo import query
from autofix.dataflow.partials import bound_keywords
from autofix.dataflow.pointees import (
    ANYTHING,
    NUMBER,
    TENSORS,
    TEXT,
    UNSEEN,
    CallContext,
    Placed,
    Pointee,
    PointeeKind,
    may_be_same,
)
from autofix.dataflow.program import Program
from autofix.libraries import tables

LAYER_LISTS = ("Sequential", "ModuleList", "ParameterList")
LAYER_CONTAINERS = (*LAYER_LISTS, "ModuleDict", "ParameterDict")
ADDS_ONE = {"append": 0, "appendleft": 0, "add": 0, "insert": 1, "setdefault": 1, "add_module": 1}
"""The methods that add one member, each with the position of the argument that it adds."""
ADDS_MANY = ("extend", "extendleft", "update")
_REMOVES = ("clear", "discard", "pop", "popitem", "popleft", "remove")
_REORDERS = (*_REMOVES, "appendleft", "insert", "reverse", "rotate", "sort")
_MODULE_PARTS = (PointeeKind.LAYER, PointeeKind.INSTANCE, PointeeKind.LEAF, PointeeKind.WEIGHT)
_ROWS = ("zip", "enumerate", "items", "named")
"""The containers whose members are tuples, which get the same name after "row"."""

Entry = tuple[Key, Pointee]


def layer_name(program: Program, pointee: Pointee) -> str:
    """Which of torch's layers the object is, or derives from."""
    if pointee.kind is PointeeKind.INSTANCE and pointee.parent:
        bases = (b for b in outside_bases(program, pointee.parent) if b.startswith("torch.nn."))
        names = (each.rpartition(".")[2] for each in bases)
        return next((n for n in names if n in LAYER_CONTAINERS or tables.layer(n)), "")
    return pointee.name if pointee.kind is PointeeKind.LAYER else ""


def is_container(program: Program, pointee: Pointee) -> bool:
    return pointee.kind is PointeeKind.CONTAINER or layer_name(program, pointee) in LAYER_CONTAINERS


def _may_inherit_items(program: Program, cls: Pointee) -> bool:
    """Whether a base class outside the project may have `__getitem__`, which `nn.Module` lacks."""
    bases = outside_bases(program, cls)
    return not all(each.startswith("torch.nn.") and each.endswith(".Module") for each in bases)


def _is_mapping(pointee: Pointee) -> bool:
    return pointee.name in ("dict", "ModuleDict", "ParameterDict")


def items(program: Program, holders: Iterable[Pointee], key: Key = Label.ANY) -> Iterator[Pointee]:
    """What indexing one of the objects may give."""
    for holder in holders:
        if is_container(program, holder):
            for label, member in _entries(program, holder):
                if label is not Label.DICT_KEY and keys_match(label, key):
                    is_copy = holder.copied_by and not is_data(member)
                    yield member._replace(copied_by=holder.copied_by) if is_copy else member
        elif holder.kind is PointeeKind.INSTANCE:
            yield from _of_instance(program, holder, "__getitem__")
        elif holder.kind is PointeeKind.WEIGHTS and holder.name == SETTINGS:
            if key == "params":
                yield holder._replace(name="")
            else:
                yield holder.member("") if isinstance(key, str) else holder
        elif holder.kind is PointeeKind.WEIGHTS:
            yield holder._replace(kind=PointeeKind.WEIGHT, name="")
        elif holder.kind in UNSEEN:
            yield holder.member("")
        elif holder.kind is not PointeeKind.NONE:
            yield holder  # A tensor's items are views of it.


def elements(
    program: Program, holders: Iterable[Pointee], key: Key = Label.ANY
) -> Iterator[Pointee]:
    """What iterating over one of the objects may give."""
    for holder in holders:
        if _is_mapping(holder) and is_container(program, holder):
            yield TEXT
            yield from (m for label, m in _entries(program, holder) if label is Label.DICT_KEY)
        elif holder.kind is PointeeKind.INSTANCE and not is_container(program, holder):
            iterators = list(_of_instance(program, holder, "__iter__"))
            yield from elements(program, (e for e in iterators if e.kind is not holder.kind))
            yield from _of_instance(program, holder, "__next__")
            yield from _of_instance(program, holder, "__getitem__")
        else:
            yield from items(program, [holder], key)


def _of_instance(program: Program, instance: Pointee, method: str) -> Iterator[Pointee]:
    assert instance.parent is not None
    for function in attribute(program, instance, method):
        if function.kind is PointeeKind.FUNCTION:
            yield from results(program, enter(program, function, None, None))
        elif method == "__getitem__" and declared_fields(own_ancestors(program, instance.parent)):
            yield from declared_values(program, instance)
        elif method == "__getitem__" and _may_inherit_items(program, instance.parent):
            yield ANYTHING


@query
def _entries(program: Program, container: Pointee) -> Iterator[Entry]:
    if container.kind is PointeeKind.INSTANCE:
        yield from _inherited_entries(program, container)
        return
    changes = mutations(program, container)
    is_reordered = not _is_mapping(container) and any(
        each.instruction.name in _REORDERS or each.instruction.opcode is Opcode.SET_ITEM
        for each in changes
    )
    for key, member in _initial_entries(program, container):
        yield Label.ANY if is_reordered else key, member
    for change, context in changes:
        yield from _added(program, change, context)


def mutations(program: Program, container: Pointee) -> list[Placed]:
    """The instructions that may change which members it has, or their order."""
    if container.site is None or container.name.startswith(("tuple", "generator", "row", *_ROWS)):
        return []
    wanted = container._replace(copied_by=None)
    return [
        Placed(user, context)
        for value, context in program.uses(container.site, container.context)
        for user in value.users
        if (_is_mutation(user) if user.operands[0] is value else _may_fill(program, user, context))
        if any(may_be_same(each, wanted) for each in program.points_to(value, context))
    ]


def may_lose_members(program: Program, container: Pointee) -> bool:
    """Whether the container may lose a member, as by a store to an item or by `del`."""
    changes = (each.instruction for each in mutations(program, container))
    return any(each.name in _REMOVES or each.opcode is Opcode.SET_ITEM for each in changes)


def _may_fill(program: Program, call: Instruction, context: CallContext | None) -> bool:
    """Whether a function outside the project may put one of its arguments in another."""
    if call.opcode is not Opcode.CALL or call.users or len(call.labels) < 2:
        return False
    return any(
        each.kind is PointeeKind.IMPORTED
        and not is_data(each)
        and not each.name.startswith(("builtins.", "torch"))
        for each in program.points_to(call.operands[0], context)
    )


def _is_mutation(user: Instruction) -> bool:
    is_method = user.opcode is Opcode.CALL and user.name in (*ADDS_ONE, *ADDS_MANY, *_REORDERS)
    return is_method or user.opcode in (Opcode.SET_ITEM, Opcode.AUGMENT, Opcode.UNKNOWN)


def _added(program: Program, change: Instruction, context: CallContext | None) -> Iterator[Entry]:
    if change.opcode is Opcode.SET_ITEM:
        objects = program.points_to(change.operands[1], context)
        found = elements(program, objects) if change.is_sliced else objects
        yield from ((change.key, each) for each in found)
    elif change.opcode is Opcode.AUGMENT or change.name in ADDS_MANY:
        for value in change.operands[1:]:
            objects = program.points_to(value, context)
            members = items if change.name == "update" else elements
            is_keyword = change.name == "update" and change.argument(0) is not value
            yield from (
                (Label.ANY, e) for e in (objects if is_keyword else members(program, objects))
            )
    elif change.name in ADDS_ONE and (added := change.argument(ADDS_ONE[change.name], "module")):
        yield from ((Label.ANY, each) for each in program.points_to(added, context))
    elif change.opcode is Opcode.UNKNOWN:
        yield Label.ANY, ANYTHING  # `exec` fills the namespace that it is given.
    elif _may_fill(program, change, context):
        given = list(objects_of(program, (Placed(each, context) for each in change.operands[2:])))
        inside = items(program, (each for each in given if each.kind is PointeeKind.CONTAINER))
        yield from ((Label.ANY, each) for each in (*given, *inside))


def _labelled(
    program: Program, members: Iterable[tuple[Key, Instruction]], context: CallContext | None
) -> Iterator[Entry]:
    for label, value in members:
        objects = program.points_to(value, context)
        if label is Label.SPREAD:
            yield from ((Label.ANY, each) for each in elements(program, objects))
        elif label is Label.KEYWORDS:
            yield from _mapping_entries(program, objects)
        else:
            yield from ((label, each) for each in objects)


def _mapping_entries(program: Program, sources: Iterable[Pointee]) -> Iterator[Entry]:
    """The entries of a mapping, or of a list of pairs."""
    for source in sources:
        if _is_mapping(source):
            yield from _entries(program, source)
        else:
            yield from ((Label.ANY, e) for e in items(program, elements(program, [source]), 1))


def _initial_entries(program: Program, container: Pointee) -> Iterator[Entry]:
    site, context, name = container.site, container.context, container.name
    assert site is not None
    if site.opcode is Opcode.BUILD:
        yield from _labelled(program, zip(site.labels, site.operands, strict=True), context)
    elif site.opcode is Opcode.PARAMETER:
        for each in calls_into(program, site.procedure, context):
            if each is None or each.call is None:
                yield Label.ANY, Pointee(PointeeKind.GIVEN, site=site)
                continue
            given = arguments_for(each.call, site, each.skipped)
            start = min((label for label, _ in given if isinstance(label, int)), default=0)
            for key, member in _labelled(program, given, each.caller):
                yield key - start if isinstance(key, int) else key, member
            for label, (value, outer) in bound_keywords(program, each.call, each.caller, site):
                yield from _labelled(program, [(label, value)], outer)
    elif name == "generator":
        yields = (Placed(each.operands[0], context) for each in site.procedure.all(Opcode.YIELD))
        yield from ((Label.ANY, each) for each in objects_of(program, yields))
    elif name in _ROWS:
        yield Label.ANY, container._replace(name=f"row {name}")
    elif name.startswith("row "):
        yield from _row_entries(program, container, site)
    elif name == "tuple of tensors":
        yield Label.ANY, Pointee(PointeeKind.TENSOR, "", site, context)
    elif name in ("tuple of arguments", "tuple of fields"):
        for key, member in _labelled(program, site.arguments, context):
            yield key if name == "tuple of arguments" else Label.ANY, member
    elif name in ("modules", "children"):
        assert container.parent is not None
        below = parts if name == "modules" else children
        yield from ((Label.ANY, each) for each in below(program, container.parent))
    else:
        yield from _copied_entries(program, container, site)


def _copied_entries(program: Program, container: Pointee, site: Instruction) -> Iterator[Entry]:
    """The entries of a container made from others, as by `list(a)`, `a + b` or `a.values()`."""
    context = container.context
    if container.parent is not None:
        found = items(program, [container.parent])
        yield from ((Label.ANY, each) for each in found)
    elif site.opcode is not Opcode.CALL or site.name in ("values", "copy"):
        operands = objects_of(program, (Placed(each, context) for each in site.operands))
        sequences = (
            e
            for e in operands
            if e.kind in UNSEEN or e.kind is PointeeKind.WEIGHTS or is_container(program, e)
        )
        yield from ((Label.ANY, each) for each in items(program, sequences))
    elif container.name == "Sequential":
        yield from _sequential_entries(program, site, context)
    else:
        for label, value in site.arguments:
            objects = program.points_to(value, context)
            if _is_mapping(container) and isinstance(label, str):
                yield from ((label, each) for each in objects)
            elif _is_mapping(container):
                yield from _mapping_entries(program, (e for e in objects if not _is_callable(e)))
            elif not isinstance(label, str):
                sources = elements(program, objects) if label is Label.SPREAD else objects
                found = elements(program, (each for each in sources if not _is_callable(each)))
                yield from ((Label.ANY, each) for each in found)


def _is_callable(pointee: Pointee) -> bool:
    return pointee.kind in (PointeeKind.FUNCTION, PointeeKind.IMPORTED, PointeeKind.CLASS)


def _sequential_entries(
    program: Program, call: Instruction, context: CallContext | None
) -> Iterator[Entry]:
    for key, member in _labelled(program, call.arguments, context):
        if member.kind is PointeeKind.CONTAINER:
            yield from ((Label.ANY, each) for each in items(program, [member]))
        else:
            yield key, member


def _row_entries(program: Program, row: Pointee, site: Instruction) -> Iterator[Entry]:
    if row.name == "row zip":
        for label, value in site.arguments:
            objects = program.points_to(value, row.context)
            sources = elements(program, objects) if label is Label.SPREAD else objects
            key = label if isinstance(label, int) else Label.ANY
            yield from ((key, each) for each in elements(program, sources))
    elif row.name == "row enumerate":
        yield 0, NUMBER
        for value in site.operands[1:2]:
            yield from ((1, e) for e in elements(program, program.points_to(value, row.context)))
    else:
        assert row.parent is not None
        keys = elements(program, [row.parent]) if row.name == "row items" else [TEXT]
        yield from ((0, each) for each in keys)
        yield from ((1, each) for each in items(program, [row.parent]))


def _inherited_entries(program: Program, instance: Pointee) -> Iterator[Entry]:
    """The entries of an instance of a subclass of one of torch's containers."""
    assert instance.parent is not None
    for cls in own_ancestors(program, instance.parent):
        for method in methods_of(cls):
            context = program.context(method, instance)
            for call in method.all(Opcode.CALL):
                if call.name == "__init__":
                    yield from _sequential_entries(program, call, context)
        for name in (*ADDS_ONE, *ADDS_MANY):
            for access in own_accesses(cls).get(name, ()):
                context = program.context(access.instruction.procedure, instance)
                yield from _added(program, access.instruction, context)
    yield from ((Label.ANY, each) for each in _fields(program, instance))


def _fields(program: Program, instance: Pointee) -> Iterator[Pointee]:
    """The modules and parameters in an instance's fields. Unknowns count if they are called."""
    assert instance.parent is not None
    accesses = [own_accesses(cls) for cls in own_ancestors(program, instance.parent)]
    for name in dict.fromkeys(name for own in accesses for name in own):
        uses = (each.instruction for own in accesses for each in own.get(name, ()))
        is_called = any(each.opcode is Opcode.CALL and each.name == name for each in uses)
        for member in objects_of(program, stores_of(program, instance, name)):
            if member.kind in UNSEEN:
                is_part = is_called or not name
            elif member.kind is PointeeKind.INSTANCE and member.parent:
                is_part = bool(outside_bases(program, member.parent))
            else:
                is_part = member.kind in (PointeeKind.LAYER, PointeeKind.LEAF, PointeeKind.WEIGHT)
            if is_part:
                yield member


@query
def children(program: Program, module: Pointee) -> Iterator[Pointee]:
    """The modules and the parameters that are registered in a module, or tied into it."""
    if layer_name(program, module) in LAYER_CONTAINERS:
        yield from (each for each in items(program, [module]) if each.kind is not PointeeKind.NONE)
    elif module.kind is PointeeKind.INSTANCE:
        yield from _fields(program, module)
    elif module.kind is PointeeKind.LAYER and (spec := tables.layer(module.name)) and spec.weights:
        for name in ("weight", "bias"):
            yield from objects_of(program, stores_of(program, module, name))
    elif module.kind is PointeeKind.WEIGHT and module.parent:
        yield module.parent
    elif (root := module.root).kind is PointeeKind.OUTSIDE and root.site:
        yield from _held_outside(program, root, root.site)


def _held_outside(program: Program, made: Pointee, call: Instruction) -> Iterator[Pointee]:
    """What an outside object may hold: all that its maker or methods got, or its maker held."""
    handed = [Placed(each, made.context) for each in call.operands]
    if call.opcode is Opcode.CALL and call.name:
        receivers = objects_of(program, handed[:1])
        yield from (each.root for each in receivers if each.root.kind is PointeeKind.OUTSIDE)
    for value, context in () if is_data(made) else program.uses(call, made.context):
        for user in value.users:
            if user.opcode is Opcode.CALL and user.name and user.operands[0] is value:
                handed += (Placed(each, context) for each in user.operands[1:])
    objects = list(dict.fromkeys(objects_of(program, handed)))
    for each in objects:
        if each.kind is PointeeKind.CONTAINER:
            objects += (member for member in items(program, [each]) if member not in objects)
        elif each.kind in _MODULE_PARTS:
            yield each
        elif each.kind is PointeeKind.WEIGHTS:
            yield each._replace(kind=PointeeKind.WEIGHT)
        elif each.kind is PointeeKind.TENSOR:
            objects += (base for base in unseen_bases(program, each) if base not in objects)
        elif each.root.kind is PointeeKind.OUTSIDE and not is_data(each):
            # The result of another unseen call may be a weight that was handed to that call.
            yield from (part for part in parts(program, each.root) if part.kind in TENSORS)


@query
def parts(program: Program, module: Pointee) -> Iterator[Pointee]:
    """The module and all that lies below it."""
    found = {module: None}
    pending = [module]
    while pending:
        new = [each for each in children(program, pending.pop()) if each not in found]
        found.update(dict.fromkeys(new))
        pending += new
    yield from found
