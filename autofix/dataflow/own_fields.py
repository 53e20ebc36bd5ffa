"""What the fields of `self` hold, as far as the class's own file shows."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from autofix import limits
from autofix.index.bindings import bindings
from autofix.index.function_facts import FunctionFacts
from autofix.index.mentions import imported_name
from autofix.index.plain_values import Plain, kind_of
from autofix.libraries import tables
from autofix.libraries.tables import Spec
from autofix.syntax.source import FunctionNode, Source

_CALL_NO_FIELD = ("Module", "LightningModule", "object", "ABC")
"""The bases from outside the file that call none of their subclasses' layers."""
_LIST_LAYERS = ("self.*", "self.children", "self.named_children", "self._modules")


class Stage(NamedTuple):
    """One layer of a chain. It has no table entry if it is not one of torch's own."""

    spec: Spec | None
    in_place: ast.Call | None = None


Chain = tuple[Stage, ...]
_UNKNOWN: Chain = (Stage(None),)
Nodes = Callable[[FunctionFacts], list[ast.AST]]


class OwnFields:
    """The fields of one class, together with its bases and its subclasses in the same file."""

    def __init__(
        self, source: Source, functions: Sequence[FunctionFacts], name: str, nodes_of: Nodes
    ) -> None:
        self._source, self._functions, self._name = source, functions, name
        self._nodes_of = nodes_of
        self._uses: dict[FunctionFacts, dict[str, list[ast.AST]]] = {}
        self._chains: dict[str, list[Chain]] = {}

    @cached_property
    def methods(self) -> list[FunctionFacts]:
        bases = {each.class_name: each.bases for each in self._functions if each.name == ""}
        family = [self._name]
        for name in family:
            family += (n for n, own in bases.items() if n and name in own and n not in family)
        for name in family:
            family += (each for each in bases.get(name, ()) if each not in family)
        return [each for each in self._functions if each.class_name in family]

    def is_closed(self) -> bool:
        """Whether the methods call the layers only by name, and no unseen base calls them."""
        own = {*(each.class_name for each in self.methods), *_CALL_NO_FIELD}
        return all(own >= {*m.bases} and m.names.isdisjoint(_LIST_LAYERS) for m in self.methods)

    def uses_in(self, method: FunctionFacts) -> dict[str, list[ast.AST]]:
        """The method's assignments to each field, and its other mentions of the field."""
        if method not in self._uses:
            found = self._uses[method] = {}
            assigned: dict[ast.AST, ast.AST] = {}
            for node in self._nodes_of(method):
                if type(node) is ast.Attribute:
                    if field := own_field(node):
                        found.setdefault(field, []).append(assigned.get(node, node))
                elif type(node) is ast.Assign and len(node.targets) == 1:
                    assigned[node.targets[0]] = node
                elif type(node) is ast.AugAssign or type(node) is ast.AnnAssign:
                    assigned[node.target] = node
        return self._uses[method]

    def uses(self, field: str) -> Iterator[tuple[FunctionFacts, ast.AST]]:
        for method in self.methods:
            if f"self.{field}" in method.names:
                yield from ((method, each) for each in self.uses_in(method).get(field, ()))

    def _stores(self, field: str) -> list[ast.AST]:
        """The stores to a field, or none if a method, the body or `setattr` may define it."""
        for each in self.methods:
            is_in_body = each.name == "" and field in each.names
            if each.name == field or is_in_body or f"'{field}" in each.names:
                return []
        return [n for _, n in self.uses(field) if type(getattr(n, "ctx", None)) is not ast.Load]

    def plain_kinds(self, field: str) -> set[Plain]:
        """The plain kinds that a field holds, or none if it may be a tensor or is only None."""
        stores = [e for e in self._stores(field) if getattr(_assigned(e), "value", 0) is not None]
        kinds = {_kind(each) for each in stores if type(each) is not ast.AugAssign}
        if Plain.NUMBER in kinds:
            kinds |= {_kind(each) for each in stores}
        return set() if None in kinds else set(filter(None, kinds))

    def chains(self, field: str) -> list[Chain]:
        """The layers that a call of the field goes through, for each thing that it may hold."""
        if field not in self._chains:
            stores = self._stores(field)
            found = [chain for each in stores for chain in self._built(_assigned(each), 0)]
            self._chains[field] = found or [_UNKNOWN]
        return self._chains[field]

    def flags(self, method: FunctionFacts) -> dict[ast.AST, str]:
        """The in-place layers that the method builds straight into a field, with that field."""
        return {
            stage.in_place: field
            for field, uses in self.uses_in(method).items()
            for store in uses
            if isinstance(store, ast.Assign)
            for chain in self._built(store.value, limits.LAYER_FACTORIES)
            for stage in chain
            if stage.in_place
        }

    def _built(self, node: ast.AST | None, depth: int) -> list[Chain]:
        match node:
            case ast.Constant(None):
                return []
            case ast.IfExp(_, body, orelse):
                return self._built(body, depth) + self._built(orelse, depth)
            case ast.Call(callee, parts):
                package, _, name = (imported_name(self._source, callee) or "").rpartition(".")
                if package == "torch.nn" and name == "Sequential":
                    each_part = (self._built(part, depth) for part in parts)
                    return [sum((c[0] if len(c) == 1 else _UNKNOWN for c in each_part), ())]
                if package == "torch.nn" and (spec := tables.layer(name)):
                    return [(Stage(spec, node if _may_be_in_place(spec, node) else None),)]
                if depth < limits.LAYER_FACTORIES and (result := self._returned(callee)):
                    return self._built(result, depth + 1)
        return [_UNKNOWN]

    def _returned(self, callee: ast.expr) -> ast.expr | None:
        """What a function of this file returns, if it does nothing else."""
        match bindings(self._source).by_name.get(getattr(callee, "id", "")):
            case [ast.FunctionDef(body=[*rest, ast.Return(result)], decorator_list=[])]:
                return result if all(isinstance(each, ast.Expr) for each in rest) else None
        return None


def own_field(node: ast.AST) -> str:
    """The field's name if the node is like `self.x`, and otherwise an empty string."""
    is_own = type(node) is ast.Attribute and getattr(node.value, "id", "") == "self"
    return getattr(node, "attr", "") if is_own else ""


def is_method(node: ast.AST) -> bool:
    return isinstance(node, FunctionNode) and [each.arg for each in node.args.args[:1]] == ["self"]


def _assigned(store: ast.AST) -> ast.expr | None:
    return store.value if isinstance(store, ast.Assign | ast.AnnAssign) else None


def _kind(store: ast.AST) -> Plain | None:
    value = store.value if isinstance(store, ast.AugAssign) else _assigned(store)
    return kind_of(value, {}) if value else None


def _may_be_in_place(spec: Spec, call: ast.Call) -> bool:
    if "inplace" not in spec.init:
        return False
    position = spec.init.index("inplace")
    given = [each.value for each in call.keywords if each.arg in ("inplace", None)]
    given += [e for n, e in enumerate(call.args) if n == position or isinstance(e, ast.Starred)]
    return any(not isinstance(each, ast.Constant) or each.value for each in given)
