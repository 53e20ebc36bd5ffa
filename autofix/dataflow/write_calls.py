"""What a call does to the `Memory`. Code that is not known may keep and save all it is handed."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence
from functools import cache

from autofix.dataflow.instructions import Instruction, Key, Label
from autofix.dataflow.library import method_named, op_named
from autofix.dataflow.memory import NOTHING, NUMBER, SELF, Handle, Handles, Incident, Sort
from autofix.dataflow.op_effects import Arguments, OpEffects, line_of, overloads
from autofix.dataflow.own_fields import Chain, OwnFields
from autofix.libraries import tables
from autofix.libraries.tables import Spec
from autofix.model.ledger import Ground, Premise

_GIVE_NUMBERS = frozenset(
    f"builtins.{name}"
    for name in (
        *("all", "any", "bool", "callable", "float", "format", "hasattr", "id", "int"),
        *("isinstance", "len", "ord", "print", "range", "repr", "str"),
    )
) | {"torch.device", "torch.Size", "random.random", "random.randint", "random.uniform"}
_COLLECTIONS = frozenset(
    f"builtins.{name}" for name in ("list", "tuple", "set", "sorted", "reversed", "dict")
) | {"collections.OrderedDict", "collections.deque", "collections.Counter"}
_PICKS = ("builtins.max", "builtins.min", "builtins.sum", "builtins.abs", "builtins.round")
_ARRAY_PACKAGES = ("numpy.", "cv2.", "cupy.", "jax.numpy.", "tensorflow.", "paddle.")
_LEAF_MAKERS = ("torch.nn.Parameter", "torch.nn.parameter.Parameter")
_COMPUTED = ("new", "tuple")
_ADD_ONE = ("append", "appendleft", "add", "insert", "setdefault")


class CallEffects(OpEffects):
    def __init__(self, fields: OwnFields | None, methods: Collection[str | None]) -> None:
        """`methods` are the names that the file's own classes define."""
        super().__init__()
        self._fields, self._methods = fields, methods

    def elements(self, handles: Handles, key: Key = Label.ANY) -> Handles:
        """What indexing or iterating gives. A tensor's rows are views of it."""
        found = set[Handle]()
        for each in handles:
            if each.sort is Sort.CONTAINER:
                found |= self.memory.members(each, key)
            elif each.sort is Sort.SUM:
                found |= {each, Handle(Sort.UNSEEN, each.root)}
            else:
                found.add(each.inner(key) if each.sort >= Sort.STATE else each)
        return frozenset(found)

    def rows(self, handles: Handles, key: Key = Label.ANY) -> Handles:
        """The results of iterating, which for a tensor are views that may not be written."""
        tensors = (each for each in handles if each.sort in (Sort.TENSOR, Sort.SUM))
        self.memory.note(tensors, Incident(Ground.VIEW))
        return self.elements(handles, key)

    def call(self, at: Instruction, callee: Handles, arguments: Arguments) -> Handles:
        handed = NOTHING.union(*(handles for _, handles in arguments))
        if self._fields and at.name and callee == {SELF}:
            return self._call_field(at, self._fields.chains(at.name), arguments, handed)
        result, tensors = NOTHING, NOTHING
        for each in callee:
            if each.sort is Sort.NAMED:
                dotted = f"{each.root}.{at.name}" if at.name else str(each.root)
                result |= self._call_named(at, dotted, arguments, handed)
            elif each.sort >= Sort.TENSOR or not at.name:
                tensors |= {each}
            elif each.sort is Sort.CONTAINER:
                result |= self._call_on_container(at, each, arguments, handed)
            else:
                self.write(at, NUMBER)
                is_list = at.name in ("tolist", "split", "rsplit", "splitlines")
                result |= self.container(at, [(Label.ANY, NUMBER)]) if is_list else {each}
        return result | self._call_method(at, tensors, arguments, handed) if tensors else result

    def _call_field(
        self, at: Instruction, chains: list[Chain], arguments: Arguments, handed: Handles
    ) -> Handles:
        """Call a field's layers.

        The chains are alternatives, so each starts from the same state.
        """
        before, after, result, number = self.memory, None, NOTHING, 0
        premises = [
            Incident(Ground.FRESH, premise=(each, at.name))
            for each in (Premise.SET_HERE, Premise.UNHOOKED)
        ]
        for chain in chains:
            self.memory = before.copy() if len(chains) > 1 else before
            given, value = arguments, handed
            for spec, in_place in chain:
                number += 4  # A layer has at most three results.
                if spec is None:
                    value = self.unseen(at, value, number)
                else:
                    self._rest_on(value, premises)
                    value = self.apply(at, spec, given, in_place=in_place, number=number)
                    self._rest_on(value, premises)
                given = [(0, value)]
            result |= value
            after = after.joined(self.memory) if after else self.memory
        self.memory = after or before
        return result

    def _rest_on(self, handles: Handles, premises: list[Incident]) -> None:
        tensors = [e for e in self.memory.within(handles) if e.sort in (Sort.TENSOR, Sort.SUM)]
        for premise in premises:
            self.memory.note(tensors, premise)

    def _call_named(
        self, at: Instruction, dotted: str, arguments: Arguments, handed: Handles
    ) -> Handles:
        memory = self.memory
        if spec := op_named(dotted):
            if spec.name == "new":
                arguments = [(0, NOTHING), *_shifted(arguments)]
            return self._call_op(at, spec, arguments, spec.params)
        if dotted in _GIVE_NUMBERS or dotted.startswith(("math.", "time.")):
            return NUMBER
        if dotted.startswith(_ARRAY_PACKAGES):
            arrays = frozenset(each for each in handed if each.sort is Sort.ARRAY)
            self.write(at, NUMBER)
            return arrays | {Handle(Sort.ARRAY, (at, 0), has_graph=False)}
        if dotted.startswith("torch.nn.init.") and arguments:
            self.write(at, arguments[0][1])
            return arguments[0][1]
        if dotted in _LEAF_MAKERS:
            memory.note(handed, Incident(Ground.LEAF))
        elif dotted == "collections.defaultdict" and _makes_plain_members(at):
            inner = self.container(at, [], 1)
            return self.container(at, [(Label.ANY, NUMBER | inner)])
        elif (result := self._call_builtin(at, dotted, arguments, handed)) is not None:
            return result
        return self.unseen(at, handed)

    def _call_builtin(
        self, at: Instruction, dotted: str, arguments: Arguments, handed: Handles
    ) -> Handles | None:
        if not all(isinstance(label, int) for label, _ in arguments):
            return None
        if dotted in _COLLECTIONS:
            members = self.rows(handed)
            if dotted.endswith(("dict", "Dict")):
                members |= self.rows(members)
            return self.container(at, [(Label.ANY, members)])
        if dotted in ("builtins.zip", "builtins.enumerate"):
            columns = [NUMBER] * (dotted != "builtins.zip") + [self.rows(h) for _, h in arguments]
            return self.container(at, [(Label.ANY, self.container(at, enumerate(columns), 1))])
        if dotted in _PICKS and self.memory.within(handed) - _containers(handed) <= NUMBER:
            return NUMBER
        if dotted == "builtins.sum" and len(arguments) == 1:
            self.rows(handed)
            return self.memory.made(at, Sort.TENSOR)
        return None

    def _call_on_container(
        self, at: Instruction, container: Handle, arguments: Arguments, handed: Handles
    ) -> Handles:
        memory, name = self.memory, at.name
        if name in _ADD_ONE:
            memory.add(container, Label.ANY, handed, line_of(at))
        elif name in ("extend", "extendleft"):
            memory.add(container, Label.ANY, self.rows(handed), line_of(at))
        elif name == "update":
            memory.add(container, Label.ANY, memory.within(handed | self.rows(handed)), line_of(at))
        elif name not in ("get", "pop", "items", "keys", "values", "copy", "index", "clear"):
            return self.unseen(at, handed | {container})
        members = memory.members(container)
        if name == "items":
            members = self.container(at, [(Label.ANY, members)], 1)
        if name in ("items", "keys", "values", "copy"):
            return self.container(at, [(Label.ANY, members)])
        return members | handed

    def _call_method(
        self, at: Instruction, receiver: Handles, arguments: Arguments, handed: Handles
    ) -> Handles:
        """Call a method. An outside receiver is taken for a tensor, unless it may be another's."""
        spec = method_named(at.name) if at.name else None
        if at.name == "backward" and not arguments:
            return NUMBER
        if spec is None:
            return self.unseen(at, receiver | handed)
        if at.name == "requires_grad_":
            self.memory.note(receiver, Incident(Ground.LEAF))
            return receiver
        is_own = all(each.sort <= Sort.SUM for each in receiver)
        may_be_other = not (is_own or at.name.startswith("new_")) and spec.returns in _COMPUTED
        if may_be_other and self._may_be_no_op(spec, arguments):
            return self.unseen(at, receiver | handed)
        given = [(0, receiver), *_shifted(arguments)]
        result = self._call_op(at, spec, given, spec.method_params or spec.params)
        if may_be_other:
            self.memory.hand_on(handed, line_of(at))
        return result

    def _may_be_no_op(self, spec: Spec, arguments: Arguments) -> bool:
        """Whether a call named like an op may be a layer's or a method's, as `block.dropout(x)`."""
        positional = [handles for label, handles in arguments if not isinstance(label, str)]
        takes_object = any(handles != NUMBER for handles in positional)
        if spec.stem in self._methods or spec.stem == "mode":
            return True
        return takes_object and (len(spec.params) < 2 or _names_a_layer(spec.stem))

    def _call_op(
        self, at: Instruction, spec: Spec, arguments: Arguments, names: Sequence[str]
    ) -> Handles:
        memory, options = self.memory, dict(arguments)
        operands = [each for each in arguments if each[0] not in ("out", "requires_grad")]
        in_place = at.node if _may_set(at, names, "inplace") else None
        result = NOTHING
        for number, each in enumerate(overloads(spec, operands)):
            own = names if each is spec else each.params
            result |= self.apply(
                at, each, operands, in_place=in_place, names=own, number=4 * number
            )
        if "out" in options:
            self.write(at, memory.within(options["out"]))
            return self.unseen(at, options["out"])
        if Label.KEYWORDS in options:
            memory.hand_on(result.union(*options.values()), line_of(at))
        elif _may_set(at, ["requires_grad"], "requires_grad", by_position=False) or (
            spec.name == "as_tensor" and 1 in options
        ):
            memory.note(result, Incident(Ground.LEAF))
        return result


def _shifted(arguments: Arguments) -> Arguments:
    return [(label + 1 if isinstance(label, int) else label, each) for label, each in arguments]


def _containers(handles: Handles) -> Handles:
    return frozenset(each for each in handles if each.sort is Sort.CONTAINER)


def _may_set(
    at: Instruction, names: Sequence[str], option: str, *, by_position: bool = True
) -> bool:
    if option not in names:
        return False
    value = at.argument(names.index(option) if by_position else -1, option)
    return value is not None and bool(value.literal)


def _makes_plain_members(at: Instruction) -> bool:
    match at.node:
        case ast.Call(_, [ast.Name("int" | "float" | "list" | "set" | "dict")], []):
            return True
    return False


@cache
def _names_a_layer(name: str) -> bool:
    return name.replace("_", "") in tables.layer_words() or name in ("norm", "pad", "normalize")
