"""Follows tensors through the expressions of one function, to see who else may hold them."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations

from autofix.domain.tensors import Tensor
from autofix.domain.values import Dict, Instance, Seq
from autofix.index.bindings import bindings
from autofix.index.mentions import imported_name, last_name
from autofix.index.scopes import Scope, captured_names, local_names, parameters
from autofix.libraries import op_traits
from autofix.proof.callees import UNKNOWN, Callees, Effect, Selection, function_effect, op_effect
from autofix.proof.doubts import code_at, place
from autofix.proof.holdings import (
    MISSING,
    NOTHING,
    NUMBER,
    OUTSIDE,
    VIEWED,
    Holders,
    Holding,
    Origin,
    Trait,
    union,
)
from autofix.syntax.source import Source

_METADATA = frozenset({"shape", "dtype", "device", "ndim", "is_cuda", "size", "dim", "numel"})
_VIEWS = frozenset({"T", "mT", "H", "mH", "data", "real", "imag", "values", "indices"})
_SEES_VARIABLES = ("locals", "vars", "globals", "eval", "exec")
Copier = tuple[ast.AST, ast.expr | None]
"""An operation, and the operand that it gets a copy of. None stands for the first."""
_COPIES_IF_GAPPED = ("contiguous", "flatten", "ravel", "reshape", "reshape_as", "rearrange")
_RESHAPED = "<reshaped>"
_Given = dict[int | str, Holding]


@dataclass
class CopyReport:
    """What stands against giving one operation a copy of its first operand."""

    sharers: list[str] = field(default_factory=list)
    """Who else holds the original, and would miss a write to the copy."""
    users: list[str] = field(default_factory=list)
    """What does more with the copy than read it."""
    traits: Trait = Trait.NONE
    parameters: set[ast.arg] = field(default_factory=set)
    """Those that the original may have come in by."""
    original: Holding | None = None
    """None if the operation was not met."""


class Ownership:
    """Every branch counts, whether or not a run took it."""

    def __init__(
        self, callees: Callees, source: Source, scope: Scope, copier: Copier | None
    ) -> None:
        self.callees, self.source, self.scope = callees, source, scope
        self.state = Holders()
        self.report = CopyReport()
        self.kept: set[Origin] = set()
        self.written: set[Origin] = set()
        self.result = NOTHING
        self.disjoint: set[ast.AST] = set()
        """The calls and tuples whose members share no memory."""
        self._copier = copier and copier[0]
        self._copied = copier and copier[1]
        self._copy = Origin(ast.Pass())
        self._locals = local_names(source, scope)
        self._captured = captured_names(source, scope)
        self._pending: list[Holding] = []
        """Operands that are computed, and wait for the rest of their expression."""

    def keep(self, holding: Holding, by: ast.AST) -> None:
        self.use(holding, by)
        self._check_reshaped(holding, by)
        self.kept |= holding.origins
        for origin in holding.origins:
            self.state.kept.setdefault(origin, by)

    def use(self, holding: Holding, by: ast.AST) -> None:
        if self._copy in holding.origins:
            self.report.users.append(f"{code_at(self.source, by)} may keep or change the copy")

    def write(self, holding: Holding, by: ast.AST, waiting: Iterable[Holding] = ()) -> None:
        self.use(holding, by)
        self._check_reshaped(holding, by)
        self.written |= holding.origins
        if self.report.original and holding.overlaps(self.report.original):
            self.use(union([*self._pending, *waiting]), by)

    def _reshape(self, holding: Holding, by: ast.AST) -> None:
        """What copies a view with gaps may hand back its compact copy as it is."""
        makers = (self._copier, self._copy.maker)
        compact = frozenset(each for each in holding.regions if each.origin.maker in makers)
        if compact and Trait.GAPPED in self.report.traits:
            self.state.names[_RESHAPED] = self.state.names.get(_RESHAPED, NOTHING) | Holding(
                compact
            )
            if not holding.origins.isdisjoint(self.state.kept):
                self._check_reshaped(holding, by)

    def _check_reshaped(self, holding: Holding, by: ast.AST) -> None:
        if holding.overlaps(self.state.names.get(_RESHAPED, NOTHING)):
            code = code_at(self.source, by)
            self.report.sharers.append(f"a reshape may now be a view, which {code} would notice")

    def bind(self, name: str, holding: Holding, by: ast.AST) -> None:
        self.use(holding, by)
        self.state.names[name] = holding
        if name in self._captured or name not in self._locals:
            self.keep(holding, by)

    def read(self, name: str, node: ast.AST) -> Holding:
        holding = self.state.names.get(name, OUTSIDE)
        if Trait.STALE in holding.traits:
            reader = f"`{name}`" if name.isidentifier() else "a loop"
            where = place(self.source, node)
            self.report.sharers.append(f"{reader} may share its memory, and is used at {where}")
        if name in self._captured:
            holding |= OUTSIDE  # an inner function may have rebound it
        return holding.minus(Trait.STALE)

    def _split(self, original: Holding) -> Holding:
        report, state = self.report, self.state
        report.original, report.traits = original, report.traits | original.traits
        origins = original.origins
        passers = [by for origin, by in state.kept.items() if origin.maker and origin in origins]
        report.sharers += [f"{code_at(self.source, by)} may keep it" for by in passers]
        if Origin(None) in origins:
            report.sharers.append("something outside this function may hold the tensor")
        for parameter in (each for each in parameters(self.scope) if Origin(each) in origins):
            report.parameters.add(parameter)
            report.sharers.append(f"a caller may still hold `{parameter.arg}`")
        if Trait.OVERLAPPING in original.traits:
            report.sharers.append("its elements may overlap, and those of a copy do not")
        if original.overlaps(union(self._pending)):
            report.sharers.append("the same expression uses the tensor twice")
        for name, holding in state.names.items():
            if holding.overlaps(original):
                state.names[name] = holding.plus(Trait.STALE)
        assert self._copy.maker is not None
        state.age(self._copy.maker)
        return Holding.made_by(self._copy.maker, original.traits)

    def new(self, maker: ast.AST, traits: Trait) -> Holding:
        self.state.age(maker)
        return Holding.made_by(maker, traits)

    def value(self, node: ast.expr) -> Holding:
        holding, sight = self._value(node), self.callees.sight
        if sight.is_always_tensor(node):
            return holding.minus(Trait.OPAQUE | Trait.CONTAINER)
        seen = sight.coverage.values.get(node, ())
        if any(isinstance(each, (Seq, Dict)) for each in seen):
            return holding.plus(Trait.CONTAINER)
        return holding

    def operands(self, nodes: Iterable[ast.expr]) -> list[Holding]:
        start = len(self._pending)
        for node in nodes:
            holding = self.value(node)
            self._pending.append(holding)
        found, self._pending[start:] = self._pending[start:], []
        return found

    def _value(self, node: ast.expr) -> Holding:
        match node:
            case ast.Name(name):
                return self.read(name, node)
            case ast.Constant(value):
                is_number = isinstance(value, (int, float))
                return NUMBER if is_number else MISSING if value is None else NOTHING
            case ast.Attribute(owner, name):
                return self._attribute(owner, name)
            case ast.Subscript(owner, key):
                holding = self.operands([owner, key])[0]
                is_tensor = isinstance(key, ast.Tuple)
                is_member = Trait.CONTAINER in holding.traits
                holding = holding.plus(VIEWED | (Trait.UNSURE if is_member else Trait.NONE))
                return holding.minus(Trait.UNSURE) if is_tensor else holding
            case ast.Call():
                return self._call(node)
            case ast.BinOp(left, _, right):
                return self.arithmetic(node, [left, right], self.operands([left, right]))
            case ast.UnaryOp(ast.USub() | ast.Invert(), operand):
                return self.arithmetic(node, [operand], [self.value(operand)])
            case ast.Compare(left, _, rest):
                self.operands([left, *rest])
                return self.new(node, Trait.STRIDED)
            case ast.IfExp(test, body, orelse):
                self.value(test)
                return self.value(body) | self.value(orelse)
            case ast.NamedExpr(ast.Name(name), value):
                holding = self.value(value)
                # It may lie in an arm that is not taken, so the old value stays possible.
                self.bind(name, holding | self.state.names.get(name, NOTHING), node)
                return holding
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.Lambda():
                return OUTSIDE
        parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        members = self.operands(parts)
        holding = union(members)
        if isinstance(node, ast.Tuple) and not any(isinstance(p, ast.Starred) for p in parts):
            is_disjoint = not any(a.overlaps(b) for a, b in combinations(members, 2))
            (self.disjoint.add if is_disjoint else self.disjoint.discard)(node)
        if isinstance(node, (ast.JoinedStr, ast.FormattedValue, ast.Slice)):
            return NOTHING
        if isinstance(node, (ast.List, ast.Tuple, ast.Set, ast.Dict)):
            return holding | self.new(node, Trait.CONTAINER)
        if isinstance(node, (ast.Yield, ast.YieldFrom, ast.Await)):
            self.keep(holding, node)
            self.result |= OUTSIDE
            return OUTSIDE
        return holding

    def _attribute(self, owner: ast.expr, name: str) -> Holding:
        if name in _METADATA:
            if not isinstance(owner, ast.Name):  # a stale name still has the right shape
                self.value(owner)
            return NUMBER
        holding = self.value(owner)
        return holding.plus(Trait.STRIDED) if name in _VIEWS else holding | OUTSIDE

    def arithmetic(self, node: ast.AST, nodes: list[ast.expr], operands: list[Holding]) -> Holding:
        if node is self._copier:
            operands[0] = self._split(operands[0])
        together, seen = union(operands), self.callees.sight.coverage.values
        if any(isinstance(each, Instance) for one in nodes for each in seen.get(one, ())):
            self.keep(together, node)
            return together | OUTSIDE
        if Trait.CONTAINER in together.traits:
            return together.minus(Trait.NUMBER)
        is_number = all(Trait.NUMBER in each.traits for each in operands)
        traits = together.traits & Trait.STRIDED | (Trait.NUMBER if is_number else Trait.NONE)
        if all(each.traits & (Trait.NUMBER | Trait.UNSURE) for each in operands):
            traits |= Trait.UNSURE
        return self.new(node, traits)

    def _comprehension(
        self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
    ) -> Holding:
        names, members = self.state.names, f"<members {id(node)}>"
        targets = [
            n for each in node.generators for n in ast.walk(each.target) if isinstance(n, ast.Name)
        ]
        outer = {each.id: names.get(each.id) for each in targets}
        names[members] = NOTHING
        for _ in range(2):  # the second pass sees what the first has left
            for generator in node.generators:
                member = self.value(generator.iter).plus(VIEWED)
                for target in ast.walk(generator.target):
                    if isinstance(target, ast.Name):
                        names[target.id] = member
                self.operands(generator.ifs)
            made = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
            holding = union(self.operands(made))
            names[members] |= holding
        result = self.read(members, node)
        for name, before in {**outer, members: None}.items():
            names.pop(name, None)
            names.update({name: before} if before else {})
        return result.plus(Trait.CONTAINER)

    def _call(self, call: ast.Call) -> Holding:
        method = call.func if isinstance(call.func, ast.Attribute) else None
        if method is not None and method.attr in _METADATA and not call.args:
            return self._attribute(method.value, method.attr)
        nodes = [
            method.value if method else call.func,
            *call.args,
            *(k.value for k in call.keywords),
        ]
        owner, *arguments = self.operands(nodes)
        if method is not None and method.attr == "save_for_backward":
            return NOTHING  # a save, which sees the old values by definition
        effect, is_receiver_given = self._effect(call, owner)
        keys: list[int | str] = list(range(len(call.args) + is_receiver_given))
        keys += [each.arg or f"**{n}" for n, each in enumerate(call.keywords)]
        given = dict(zip(keys, [*[owner] * is_receiver_given, *arguments], strict=True))
        if call is self._copier and self._copied is not None:
            key = keys[nodes[1:].index(self._copied) + is_receiver_given]
            others = [each for other, each in given.items() if other != key]
            self._pending += [owner, *others]
            given[key] = self._split(given[key])
            del self._pending[-1 - len(others) :]
        elif call is self._copier and given:
            given[keys[0]] = self._split(given[keys[0]])
            if method is not None and method.attr == "clone":
                return given[keys[0]]
        is_ours = any(each.maker in (self._copier, self._copy.maker) for each in owner.origins)
        if (
            last_name(call) in op_traits.TENSOR_HOOKS
            and is_ours
            and Trait.VIEW in self.report.traits
        ):
            # A write drops the hooks of a view, and keeps those of any other tensor.
            self.report.sharers.append(f"{code_at(self.source, call)} would act on a view no more")
        if not is_receiver_given:
            self.keep(owner, call)
        if getattr(call.func, "id", "") in _SEES_VARIABLES:
            self.keep(union(self.state.names.values()), call)
            self.report.sharers.append(f"{code_at(self.source, call)} may read any variable")
        first = nodes[not is_receiver_given :][:1] if given and call is not self._copier else []
        if not effect.passes_numbers and not effect.traits & (Trait.UNSURE | Trait.NUMBER):
            for name in (each.id for each in first if isinstance(each, ast.Name)):
                if name in self.state.names:  # an op has taken it, so it is a tensor
                    self.state.names[name] = self.state.names[name].minus(Trait.UNSURE)
        return self._apply(call, effect, given)

    def _effect(self, call: ast.Call, owner: Holding) -> tuple[Effect, bool]:
        """Also whether the receiver counts as the first argument."""
        callee, seen = call.func, self.callees.sight.coverage.values
        if isinstance(callee, ast.Attribute):
            receivers = seen.get(callee.value, ())
            is_tensor = not owner.traits & (Trait.OPAQUE | Trait.CONTAINER)
            is_added = call is self._copier and callee.attr in ("clone", "detach", "item")
            if is_added or (is_tensor and all(isinstance(each, Tensor) for each in receivers)):
                return op_effect(callee.attr, call, is_method=True), True
        if (effect := self.callees.effect(self.source, call)) is not None:
            return effect, False
        name = getattr(callee, "id", "")
        is_builtin = name and name not in {*self._locals, *bindings(self.source).by_name}
        dotted = name if is_builtin else imported_name(self.source, callee)
        return function_effect(dotted, call) if dotted else UNKNOWN, False

    def _apply(self, call: ast.Call, effect: Effect, given: _Given) -> Holding:
        is_spread = any(isinstance(each, ast.Starred) for each in call.args) or any(
            each.arg is None for each in call.keywords
        )

        def selected(selection: Selection) -> Holding:
            is_all = "*" in selection or (is_spread and selection)
            return union(each for key, each in given.items() if is_all or key in selection)

        if last_name(call) in _COPIES_IF_GAPPED:
            self._reshape(selected(effect.returns), call)
        self.keep(selected(effect.keeps), call)
        is_one_op = effect.writes == effect.returns and not effect.keeps
        self.write(selected(effect.writes), call, () if is_one_op else given.values())
        if effect.writes_elsewhere:
            self.write(OUTSIDE, call, given.values())
        traits = effect.traits
        if effect.inherits_strides:
            traits |= union(given.values()).traits & Trait.STRIDED
        # Aged last, as an argument may be what this call made the time before.
        passed = selected(effect.returns)
        if not effect.passes_numbers:
            passed = passed.minus(Trait.NUMBER | Trait.MISSING | Trait.UNSURE)
        if not effect.parts_may_overlap:
            self.disjoint.add(call)
        self.state.names["<result>"] = passed
        result = self.new(call, traits) | self.state.names.pop("<result>")
        if getattr(call.func, "attr", "") == "contiguous":
            result = result.minus(Trait.STRIDED)
        if effect.is_result_held:
            self.keep(result, call)
        return result
