"""One step of following a value forwards: where an instruction that uses it passes it on to.

For `pair = (h, 1)` the step from `h` reaches the tuple, under the key 0. The next reaches each load
of `pair`, and the step through `pair[0]` takes the key off again.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from autofix.dataflow.arguments import (
    calls_into,
    is_starred,
    parameters_given,
    procedure_of,
)
from autofix.dataflow.calls import AUTOGRAD_CONTEXT, entered, targets
from autofix.dataflow.classes import field_access, own_accesses, own_ancestors, subclasses
from autofix.dataflow.containers import ADDS_MANY, ADDS_ONE, is_container, layer_name, parts
from autofix.dataflow.fields import LISTS_MODULES, RETURNS_MODULE, accesses, is_data, may_be
from autofix.dataflow.flows import Arrival, Following, ValueFlow
from autofix.dataflow.instructions import Instruction, Key, Label, Opcode, Procedure
from autofix.dataflow.library import (
    AVERAGED_MODEL,
    BACKWARD_CALLS,
    FRAMEWORK_SETUP,
    FRAMEWORKS,
    PARTIAL,
    PICKS,
    SEQUENCES,
    WRAPPERS,
    is_differentiable,
    is_plain_decorator,
    method_named,
    op_named,
    tensor_method,
)
from autofix.dataflow.memo import query
from autofix.dataflow.partials import partial_flows
from autofix.dataflow.pointees import TENSORS, UNSEEN, CallContext, Placed, Pointee, PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.records import (
    attribute_keys,
    field_position,
    is_record,
    packed_key,
    row_of_zip,
    spread_position,
)
from autofix.dataflow.variables import (
    decorators_of,
    definition_of,
    definitions,
    inner_loads,
    loads_in_file,
    owner_of,
)
from autofix.index.bindings import bindings
from autofix.libraries import op_traits

_READING_BUILTINS = (
    "bool",
    "format",
    "hasattr",
    "id",
    "isinstance",
    "issubclass",
    "len",
    "print",
    "range",
    "repr",
    "str",
    "super",
    "type",
)
_READERS = (
    *(f"builtins.{name}" for name in _READING_BUILTINS),
    "torch.is_tensor",
    "torch.save",
    "torch.nn.init.",
    "logging.",
    "warnings.",
    "json.",
)
_TO_NUMBER = ("math.", "builtins.float", "builtins.int", "builtins.round")
_COLLECTS = ("Sequential", "ModuleList", "ModuleDict", "ParameterList", "dict", "OrderedDict")
_READS = (Opcode.ATTRIBUTE, Opcode.CALL)
_CUTS_GRAPH = ("detach", "data", "grad", "item", "tolist", "numpy")


def _read(flow: ValueFlow, load: Instruction, context: CallContext | None) -> ValueFlow:
    """The flow after a read of a field, which `self.layer(x)` also calls in one instruction."""
    is_call = load.opcode is Opcode.CALL and bool(load.name)
    return ValueFlow(load, context, flow.keys, Arrival.CALLEE if is_call else Arrival.RESULT)


class FlowStep(NamedTuple):
    program: Program
    following: Following
    is_module: bool
    """Whether the value may be registered in a module, whose `children()` then lists it."""

    @property
    def is_derived(self) -> bool:
        """Whether results count too. Then a flow with no keys may stand anywhere in its value."""
        return self.following is not Following.OBJECT

    def _members(self, flow: ValueFlow, key: Key = Label.ANY) -> list[ValueFlow]:
        return [flow] if self.is_derived and not flow.keys else flow.unwrapped(key)

    def _wrapped(self, flow: ValueFlow, key: Key = Label.ANY) -> ValueFlow:
        wrapped = flow.wrapped(key)
        return flow.under(()) if self.is_derived and wrapped.keys == flow.keys else wrapped

    def _computed(self, flow: ValueFlow, user: Instruction) -> list[ValueFlow]:
        is_cut = self.following is Following.GRAPH and user.is_under_no_grad
        return [ValueFlow(user, flow.context)] if self.is_derived and not is_cut else []

    def through(self, flow: ValueFlow, user: Instruction) -> Iterable[ValueFlow]:
        if user.opcode is Opcode.CALL:
            return self._call(flow, user)
        value, result = flow.value, flow.to(user)
        is_first = user.operands[0] is value
        match user.opcode:
            case Opcode.STORE:
                return (_read(flow, *load) for load in self._loads(user, flow.context))
            case Opcode.SET_ATTRIBUTE if user.operands[1] is value:
                return self._field(flow, user)
            case Opcode.SET_ITEM if user.operands[1] is value:
                is_spliced = user.is_sliced and flow.keys
                return self._added(flow if is_spliced else self._wrapped(flow, user.key), user)
            case Opcode.BUILD:
                return self._built(flow, user)
            case Opcode.ITEM if is_first and user.is_sliced:
                return [result.shuffled()] if flow.keys else self._members(result)
            case Opcode.ITEM | Opcode.ELEMENT if is_first:
                return self._members(result, user.key)
            case Opcode.ATTRIBUTE if user.name == "module":
                return [result]
            case Opcode.ATTRIBUTE if user.name not in op_traits.METADATA:
                is_cut = self.following is Following.GRAPH and user.name in _CUTS_GRAPH
                keys = () if is_cut else attribute_keys(self.program, flow, user.name)
                return [each for key in keys for each in self._members(result, key)]
            case Opcode.OPERATOR if user.name != "Compare":
                return [result.shuffled()] if flow.keys else self._computed(flow, user)
            case Opcode.AUGMENT if is_first:
                return [result]
            case Opcode.AUGMENT if flow.keys or self.is_derived:
                return [result.shuffled(), *self._added(flow.shuffled(), user, is_quiet=True)]
            case Opcode.RETURN | Opcode.YIELD:
                return self._returned(flow if user.opcode is Opcode.RETURN else self._wrapped(flow))
            case Opcode.DEFINE if not isinstance(user.node, ast.ClassDef):
                function = procedure_of(Pointee(PointeeKind.FUNCTION, site=user))
                name = str(user.labels[user.operands.index(value)])
                return [flow._replace(value=function.parameters[name], context=None)]
            case Opcode.UNKNOWN:
                return [flow.to(user, Arrival.HANDED)]
        return ()

    def _built(self, flow: ValueFlow, build: Instruction) -> Iterator[ValueFlow]:
        for label, operand in zip(build.labels, build.operands, strict=True):
            if operand is flow.value and label in (Label.SPREAD, Label.KEYWORDS):
                yield from map(self._wrapped, self._members(flow.to(build)))
            elif operand is flow.value:
                is_fixed = build.name in ("tuple", "dict") and not isinstance(label, Label)
                yield self._wrapped(flow.to(build), label if is_fixed else Label.ANY)

    def _loads(self, store: Instruction, context: CallContext | None) -> Iterator[Placed]:
        program, name = self.program, store.name
        owner = owner_of(store.procedure, name)
        if owner is store.procedure:
            yield from (Placed(e, context) for e in definitions(owner).loads_of.get(store, ()))
            others = inner_loads(owner, name)
        else:
            others = loads_in_file(owner, name)
        yield from (Placed(each, None) for each in others)
        if isinstance(owner.node, ast.ClassDef):
            yield from (Placed(each, None) for each in self._member_loads(owner, name))
        elif isinstance(owner.node, ast.Module) and name.isidentifier() and len(program.files) > 1:
            for each in program.named(name, Opcode.IMPORT, Opcode.LOAD, *_READS):
                is_elsewhere = each.procedure.source is not owner.source and each.name == name
                if is_elsewhere and self._may_import(each, owner):
                    yield Placed(each, None)

    def _member_loads(self, body: Procedure, name: str) -> Iterator[Instruction]:
        program = self.program
        own = Pointee(PointeeKind.CLASS, body.name, definition_of(body))
        classes = (c for each in subclasses(program, own) for c in own_ancestors(program, each))
        for cls in dict.fromkeys(classes):
            yield from (e.instruction for e in own_accesses(cls).get(name, ()) if e.value is None)
        yield from program.on_others(name, _READS)

    def _may_import(self, each: Instruction, module: Procedure) -> bool:
        """Whether an instruction with the name of a module's variable may mean that variable."""
        if not self.program.imports(each.procedure.source.path, module.source.path):
            return False
        if each.opcode is Opcode.LOAD:
            is_own = each.name in owner_of(each.procedure, each.name).stores
            return bool(bindings(each.procedure.source).star_imports) and not is_own
        root = each
        while root.operands and root.opcode in (Opcode.ATTRIBUTE, each.opcode):
            root = root.operands[0]
        stores = owner_of(root.procedure, root.name).stores.get(root.name, ())
        is_imported = all(store.operands[0].opcode is Opcode.IMPORT for store in stores)
        return root is each or (root.opcode is Opcode.LOAD and is_imported)

    def _field(self, flow: ValueFlow, setter: Instruction) -> Iterator[ValueFlow]:
        program, access = self.program, field_access(setter)
        assert access is not None
        yield flow.to(setter, Arrival.FIELD)
        for owner in program.points_to(access.owner, flow.context):
            if is_container(program, owner) and owner.site:
                yield self._wrapped(ValueFlow(owner.site, owner.context, flow.keys))
            if owner.kind in (*UNSEEN, PointeeKind.IMPORTED) and not is_data(owner):
                yield flow.to(setter, Arrival.HANDED)
            for name in [access.name, ""] if access.name else self._unset_names(owner):
                found = accesses(program, owner, name, are_stores=False)
                yield from (_read(flow, load.instruction, context) for load, context in found)
            if self.is_module and owner.kind is PointeeKind.INSTANCE:
                yield from _listings(program, owner)

    def _unset_names(self, owner: Pointee) -> list[str]:
        """The names under which a field that was set by a computed name may be read."""
        cls = owner.parent if owner.kind is PointeeKind.INSTANCE else None
        classes = own_ancestors(self.program, cls) if cls else []
        named = (item for each in classes for item in own_accesses(each).items())
        return ["", *(name for name, found in named if not any(each.value for each in found))]

    def _added(
        self, flow: ValueFlow, change: Instruction, *, is_quiet: bool = False
    ) -> Iterator[ValueFlow]:
        """The flows once a container holds the value, and so all that means the same object."""
        for holder in self.program.points_to(change.operands[0], flow.context):
            if is_container(self.program, holder) and holder.site:
                placed = flow if holder.name == "dict" else flow.shuffled()
                yield placed._replace(value=holder.site, context=holder.context)
            elif holder.kind in TENSORS or holder.kind is PointeeKind.ARRAY:
                is_kept = self.following is Following.NUMBERS or holder.kind in TENSORS
                if holder.site and is_kept and self._computed(flow, change):
                    yield ValueFlow(holder.site, holder.context)
            elif not (is_data(holder) or is_quiet):
                yield flow.to(change, Arrival.HANDED)

    def _returned(self, flow: ValueFlow) -> Iterator[ValueFlow]:
        procedure = flow.value.procedure
        if "property" in decorators_of(procedure.node):
            loads = self.program.named(procedure.name, Opcode.ATTRIBUTE)
            yield from (flow._replace(value=each, context=None) for each in loads)
            return
        for each in calls_into(self.program, procedure, flow.context):
            if each is None or each.call is None:
                yield flow._replace(arrival=Arrival.HANDED)
            else:
                yield flow._replace(value=each.call, context=each.caller)

    def _call(self, flow: ValueFlow, call: Instruction) -> Iterator[ValueFlow]:
        if call.operands[0] is flow.value:
            yield from self._as_receiver(flow, call)
        for index, label in enumerate(call.labels):
            if call.operands[index + 1] is flow.value:
                is_spread = label in (Label.SPREAD, Label.KEYWORDS)
                key = spread_position(flow, call, index) if is_spread else label
                for each in self._members(flow) if is_spread else [flow]:
                    yield from self._as_argument(each, call, key)

    def _as_receiver(self, flow: ValueFlow, call: Instruction) -> Iterable[ValueFlow]:
        name, result = call.name, flow.to(call)
        if name in ("", "forward", "__call__"):
            return [flow.to(call, Arrival.CALLEE), *self._computed(flow, call)]
        if name in RETURNS_MODULE or name in ("__enter__", "copy"):
            return [result]
        if flow.keys and name in ("get", "pop", "popleft", "setdefault"):
            key = call.argument(0)
            return result.unwrapped(
                key.literal if key and isinstance(key.literal, str) else Label.ANY
            )
        if flow.keys and name in ("values", "children", "modules"):
            return [result.shuffled()]
        if flow.keys and name in ("items", "named_children", "named_modules"):
            return [each.wrapped(1).wrapped() for each in result.unwrapped()]
        spec = method_named(name)
        is_cut = name in _CUTS_GRAPH or (spec is not None and not is_differentiable(spec))
        if name in ("backward", "append", "extend", *op_traits.METADATA):
            return ()
        return () if is_cut and self.following is Following.GRAPH else self._computed(flow, call)

    def _as_argument(self, flow: ValueFlow, call: Instruction, label: Key) -> Iterator[ValueFlow]:
        program, context = self.program, flow.context
        if (access := field_access(call)) and access.value is flow.value:
            yield from self._field(flow, call)
            return
        contexts = list(entered(program, call, context))
        for inner in contexts:
            for parameter in parameters_given(program, call, flow.value, inner):
                given = ValueFlow(parameter, inner, flow.keys)
                key = packed_key(parameter, label, inner.skipped)
                yield self._wrapped(given, key) if is_starred(parameter) else given
        for target in targets(program, call, context):
            if target.parent == AUTOGRAD_CONTEXT:
                yield from self._computed(flow, call)
            elif is_record(target) and not contexts:
                yield self._wrapped(flow.to(call), field_position(program, target, label))
            elif target.kind not in (PointeeKind.FUNCTION, PointeeKind.CLASS, PointeeKind.NONE):
                yield from self._outside(flow, call, target, label)

    def _outside(
        self, flow: ValueFlow, call: Instruction, target: Pointee, label: Key
    ) -> Iterable[ValueFlow]:
        name, result, root = target.name, flow.to(call), target.root
        owner = target.parent if target.kind is PointeeKind.MEMBER else None
        if owner and is_container(self.program, owner):
            found = [result] if name in ("get", "pop", "setdefault") else []
            if name in ADDS_ONE:
                found += self._added(self._wrapped(flow), call)
            elif name in ADDS_MANY:
                found += self._added(flow.shuffled(), call)
            return found
        is_function = target.kind is PointeeKind.IMPORTED
        spec = op_named(name) if is_function else None
        if owner:
            spec = tensor_method(call, owner)
        if spec is not None or layer_name(self.program, target):
            is_cut = spec is not None and not is_differentiable(spec)
            written = (
                self._added(flow, call) if spec and spec.returns == "written" and owner else ()
            )
            is_lost = is_cut and self.following is Following.GRAPH
            return [] if is_lost or not self.is_derived else [*self._computed(flow, call), *written]
        if is_function and name == PARTIAL:
            return partial_flows(self.program, flow, call, label)
        if is_function and (known := self._built_in(result, name, label)) is not None:
            return known
        if is_plain_decorator(root.name):
            return [result]
        if root.name.startswith(FRAMEWORKS) and name in FRAMEWORK_SETUP:
            return [result if len(call.labels) == 1 else result.wrapped(label)]
        if self.following is Following.NUMBERS:
            return () if _is_simulator_step(call) else self._computed(flow, call)
        if self.following is Following.OBJECT:
            return [flow.to(call, Arrival.HANDED)]
        is_torch = root.name.startswith("torch.") or name in BACKWARD_CALLS
        handed = [] if is_torch else [flow.to(call, Arrival.HANDED)]
        return () if is_data(target) else [*self._computed(flow, call), *handed]

    def _built_in(self, result: ValueFlow, dotted: str, label: Key) -> Iterable[ValueFlow] | None:
        """Where a known function passes its argument on to. For any other function it is None."""
        last = dotted.rpartition(".")[2]
        if dotted.startswith(_READERS):
            return ()
        if dotted.startswith(_TO_NUMBER):
            return [result._replace(keys=())] if self.following is Following.NUMBERS else []
        if dotted == AVERAGED_MODEL and label in (0, "model"):
            return [result]
        if dotted in ("copy.copy", "copy.deepcopy") or (
            dotted.startswith("torch.") and last in WRAPPERS
        ):
            return [result]
        if dotted in ("builtins.zip", "builtins.enumerate"):
            position = 1 if last == "enumerate" else label
            row, members = row_of_zip(result), self._members(result)
            return [self._wrapped(self._wrapped(each, position), row) for each in members]
        if dotted in PICKS or dotted in ("builtins.sum", "builtins.abs"):
            return [result, *self._members(result)]
        if dotted == "builtins.getattr":
            return self._members(result)
        if dotted in SEQUENCES and (result.keys or self.is_derived):
            return [result.shuffled()]
        if last in _COLLECTS and dotted.startswith(("torch.nn.", "builtins.", "collections.")):
            is_member = isinstance(label, str) or (last == "Sequential" and not result.keys)
            found = [self._wrapped(result) if is_member else result.shuffled()]
            if last.lower().endswith("dict"):
                values = (each for pair in result.unwrapped() for each in pair.unwrapped(1))
                found += map(self._wrapped, values)
            return found
        return () if dotted in SEQUENCES and last != "filter" else None


def _is_simulator_step(call: Instruction) -> bool:
    """Whether the call is a Gym `step`, which is unpacked into four or five results."""
    is_unpacked = len(call.users) in (4, 5) and call.users[0].opcode is Opcode.ELEMENT
    return call.name == "step" and is_unpacked


@query
def _listings(program: Program, owner: Pointee) -> Iterator[ValueFlow]:
    """The calls such as `children()` that may list the modules in the owner's fields."""
    for call in program.calls_of(*sorted(LISTS_MODULES)):
        listed = program.points_to(call.operands[0], None)
        below = (p for e in listed for p in (parts(program, e) if "modules" in call.name else [e]))
        if any(may_be(program, each, owner) for each in below):
            yield ValueFlow(call, None, (Label.ANY, 1) if "_" in call.name else (Label.ANY,))
