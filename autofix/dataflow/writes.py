"""The verdict on each write of a file, from that file alone.

Each function is followed along all its paths, in a `Memory` of what may have been saved:

    y = x.exp()
    y += 1           # a suspect: `exp` has saved its result
    z = x.clone()
    z += 1           # cleared: `z` is fresh, and nothing has saved it
    x += 1           # open: a caller may have saved the argument
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, partial, reduce

from autofix.dataflow.instructions import Instruction, Opcode, ScopeNode
from autofix.dataflow.lowering import lowered_once
from autofix.dataflow.op_effects import line_of
from autofix.dataflow.own_fields import OwnFields, is_method, own_field
from autofix.dataflow.write_flow import Surroundings, judge
from autofix.index.function_facts import FileFacts, FunctionFacts, top_level_parts
from autofix.index.mentions import imported_name, last_name
from autofix.index.plain_values import Plain, stores_of_no_tensor
from autofix.index.scopes import captured_names
from autofix.index.sites import WRITE_KINDS, SiteKind, nodes_in, sites_among
from autofix.model.ledger import Ground, Premise, WriteVerdict
from autofix.syntax.source import FunctionNode, Source

_DECLARATION = re.compile(
    r"(?:global|nonlocal) +([\w, \\\n]+?)(?<![,\\])\s*(?:$|[#;])", re.MULTILINE
)
_LOADERS = ("load_state_dict", "update_parameters")
_JUDGED = (SiteKind.WRITE, SiteKind.FLAG)
_Verdicts = dict[tuple[ast.AST, ast.AST], WriteVerdict]


def with_verdicts(source: Source, facts: FileFacts) -> FileFacts:
    """The facts, in which each function now has its `writes`."""
    file = _File(source, facts.functions)
    judged = [
        f._replace(writes=file.writes(f)) if f.has(*WRITE_KINDS) else f for f in facts.functions
    ]
    return facts._replace(functions=judged)


class _Syntax:
    """A file's syntax, kept apart from `_File` so that no reference cycle holds the tree."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._nodes: dict[int, list[ast.AST]] = {}

    @cached_property
    def _roots(self) -> dict[tuple[int, bool], list[ast.AST]]:
        """The syntax of each function, by its line and by whether it is a class's own body."""
        found: dict[tuple[int, bool], list[ast.AST]] = {(0, False): []}
        for node in top_level_parts(self._source.tree.body):
            if isinstance(node, ast.ClassDef):
                methods = [each for each in node.body if isinstance(each, FunctionNode)]
                found |= {(each.lineno, False): [each] for each in methods}
                rest = [each for each in ast.iter_child_nodes(node) if each not in methods]
                found[node.lineno, True] = rest
            elif isinstance(node, FunctionNode):
                found[node.lineno, False] = [node]
            else:
                found[0, False].append(node)
        return found

    def roots_of(self, function: FunctionFacts) -> list[ast.AST]:
        return self._roots[function.line, function.name == ""]

    def nodes_of(self, function: FunctionFacts) -> list[ast.AST]:
        if id(function) not in self._nodes:
            roots = self.roots_of(function)
            self._nodes[id(function)] = [node for root in roots for node in nodes_in(root)]
        return self._nodes[id(function)]


class _File:
    def __init__(self, source: Source, functions: list[FunctionFacts]) -> None:
        self._source, self._functions = source, functions
        self._syntax = _Syntax(source)
        self._flows: dict[int, _Verdicts] = {}
        self._fields: dict[str, OwnFields] = {}

    def writes(self, function: FunctionFacts) -> tuple[WriteVerdict, ...]:
        by_line: dict[int, WriteVerdict] = {}
        nodes = self._syntax.nodes_of(function)
        plain = dict.fromkeys(stores_of_no_tensor(nodes), WriteVerdict(0, Ground.NO_TENSOR))
        unpacked = _unpacked(nodes) if function.has(SiteKind.STEP) else ()
        for node, kind in sites_among(nodes):
            # An optimizer takes at most a closure, and gives at most a loss.
            is_other_step = kind is SiteKind.STEP and (
                node in unpacked or len(getattr(node, "args", ())) > 1
            )
            if kind not in WRITE_KINDS or is_other_step:
                continue
            found = plain.get(node) or self._verdict(function, node, kind)
            found = found._replace(line=node.lineno)
            by_line[node.lineno] = by_line.get(node.lineno, found).joined(found)
        return tuple(sorted(by_line.values()))

    def _verdict(
        self, function: FunctionFacts, site: ast.expr | ast.stmt, kind: SiteKind
    ) -> WriteVerdict:
        if kind is SiteKind.STEP:
            return WriteVerdict(0, Ground.STEP)
        if last_name(site) in _LOADERS:
            return WriteVerdict(0, Ground.WEIGHTS)
        if kind is SiteKind.FLAG and last_name(site)[:1].isupper():
            return self._of_layer(function, site)
        if found := self._of_plain_field(function, site):
            return found
        shown = [each for key, each in self._flow(function).items() if key[0] is site]
        default = Ground.LAYER if kind is SiteKind.FLAG else Ground.UNSEEN
        found = _joined(shown) if shown else WriteVerdict(0, default)
        is_from_outside = found.ground in (Ground.STATE, Ground.UNSEEN, Ground.ARGUMENT)
        is_weight = is_from_outside and self._names_a_weight(site)
        return WriteVerdict(0, Ground.WEIGHTS) if is_weight else found

    def _names_a_weight(self, site: ast.AST) -> bool:
        node = getattr(site, "func", None) or getattr(site, "target", site)
        if (imported_name(self._source, node) or "").startswith("torch.nn.init."):
            return True
        return any(getattr(each, "attr", "") == "data" for each in nodes_in(node))

    def _of_plain_field(self, function: FunctionFacts, site: ast.AST) -> WriteVerdict | None:
        """The verdict on a write to a plain field, like `self.count += 1`, which needs no flow."""
        target, depth = (site.target, 0) if isinstance(site, ast.AugAssign) else (site, -1)
        while isinstance(target, ast.Subscript):
            target, depth = target.value, depth + 1
        fields, field = self._fields_of(function), own_field(target)
        kinds = fields.plain_kinds(field) if fields and field else set()
        if not kinds or (depth and Plain.CONTAINER in kinds):
            return None
        return WriteVerdict(0, Ground.NO_TENSOR, (), ((Premise.SET_HERE, field),))

    def _of_layer(self, function: FunctionFacts, site: ast.AST) -> WriteVerdict:
        """The verdict on all the calls of the field that holds an in-place layer."""
        unknown, fields = WriteVerdict(0, Ground.LAYER), self._fields_of(function)
        field = fields.flags(function).get(site) if fields else None
        if not (fields and field):
            return unknown
        calls = []
        for method, use in fields.uses(field):
            if not isinstance(use, ast.stmt):
                shown = self._flow(method).items()
                at_use = (v for (s, c), v in shown if s is site and getattr(c, "func", 0) is use)
                calls.append(next(at_use, unknown))
        if not calls or not fields.is_closed():
            calls.append(unknown)
        return _joined([*calls, WriteVerdict(0, Ground.FRESH, (), ((Premise.CALLED_HERE, field),))])

    def _fields_of(self, function: FunctionFacts) -> OwnFields | None:
        name = function.class_name
        if not (name and function.name and is_method(self._syntax.roots_of(function)[0])):
            return None
        if name not in self._fields:
            self._fields[name] = OwnFields(
                self._source, self._functions, name, self._syntax.nodes_of
            )
        return self._fields[name]

    @cached_property
    def _rebound(self) -> frozenset[str]:
        listed = " ".join(_DECLARATION.findall(self._source.text))
        return frozenset(re.findall(r"\w+", listed))

    @cached_property
    def _methods(self) -> frozenset[str | None]:
        return frozenset(each.name for each in self._functions if each.class_name)

    def _flow(self, function: FunctionFacts) -> _Verdicts:
        """The verdicts in one function.

        A class's own body is not judged, so its writes stay open.
        """
        if id(function) not in self._flows:
            found = self._flows[id(function)] = {}
            scope = self._syntax.roots_of(function)[0] if function.name else self._source.tree
            if function.name != "" and isinstance(scope, ScopeNode):
                lines = {line for line, kind in function.sites if kind in _JUDGED}
                for each in self._judged(scope, self._fields_of(function), frozenset(), lines):
                    found |= each
        return self._flows[id(function)]

    def _judged(
        self,
        scope: ScopeNode,
        fields: OwnFields | None,
        outer: frozenset[str],
        lines: Collection[int],
    ) -> Iterator[_Verdicts]:
        """The verdicts in a scope, and in the scopes inside it that hold one of the lines."""
        with lowered_once(self._source, scope) as procedure:
            inner = [each.node for each in procedure.all(Opcode.DEFINE)]
            is_module = isinstance(scope, ast.Module)
            if isinstance(scope, ast.ClassDef):
                captured = frozenset(procedure.stores)
            elif inner or any(procedure.all(Opcode.UNKNOWN)):
                captured = captured_names(self._source, scope)
            else:
                captured = frozenset()
            around = Surroundings(fields, self._methods, outer, self._rebound, captured)
            yield judge(procedure, around, partial(_may_write, lines, fields))
            outer = outer if is_module else outer.union(procedure.stores)
        for each in inner:
            assert isinstance(each, FunctionNode | ast.Lambda | ast.ClassDef)
            if any(each.lineno <= line <= (each.end_lineno or 0) for line in lines):
                yield from self._judged(each, None, outer, lines)


def _unpacked(nodes: list[ast.AST]) -> set[ast.AST]:
    """The values that are assigned to several names at once."""
    return {e.value for e in nodes if type(e) is ast.Assign and type(e.targets[0]) is ast.Tuple}


def _may_write(lines: Collection[int], fields: OwnFields | None, at: Instruction) -> bool:
    """Whether the instruction is on one of the lines, or may call a field's in-place layer."""
    field = own_field(getattr(at.node, "func", at.node))
    chains = fields.chains(field) if fields and field else ()
    return line_of(at) in lines or any(stage.in_place for chain in chains for stage in chain)


def _joined(verdicts: Iterable[WriteVerdict]) -> WriteVerdict:
    return reduce(WriteVerdict.joined, verdicts)
