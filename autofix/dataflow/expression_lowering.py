"""Lowering expressions and assignment targets to instructions.

An expression that branches is given a temporary variable. So `a if c else b` becomes a TEST of `c`,
two blocks that each STORE the temporary, and a LOAD of it where they join.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial

from autofix import limits
from autofix.dataflow.graph_builder import GraphBuilder
from autofix.dataflow.instructions import (
    BasicBlock,
    Instruction,
    Key,
    Label,
    Opcode,
)
from autofix.syntax.source import FunctionNode

_SEES_VARIABLES = ("locals", "vars", "eval", "exec", "breakpoint")
_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


def _nothing() -> None:
    """Lower the empty arm of a branch."""


class ExpressionLowering(GraphBuilder):
    def _value(self, node: ast.expr) -> Instruction:
        made = self._procedure.at[node] = self._lower_expression(node)
        return made

    def _lower_expression(self, node: ast.expr) -> Instruction:
        match node:
            case ast.Name(name):
                return self._load(name, node)
            case ast.Attribute(owner, name):
                return self._emit(Opcode.ATTRIBUTE, node, self._value(owner), name=name)
            case ast.Constant():
                return self._emit(Opcode.CONSTANT, node)
            case ast.Call():
                return self._call(node)
            case ast.Subscript(owner, index):
                operands = self._value(owner), self._value(index)
                return self._emit(Opcode.ITEM, node, *operands, labels=[_key_of(index)])
            case ast.BinOp(left, operator, right):
                operands = self._value(left), self._value(right)
                return self._emit(Opcode.OPERATOR, node, *operands, name=type(operator).__name__)
            case ast.UnaryOp(unary, operand):
                opcode = Opcode.TEST if isinstance(unary, ast.Not) else Opcode.OPERATOR
                return self._emit(opcode, node, self._value(operand), name=type(unary).__name__)
            case ast.Compare(left, operators, rest):
                is_test = isinstance(operators[0], ast.Is | ast.IsNot | ast.In | ast.NotIn)
                opcode = Opcode.TEST if is_test else Opcode.OPERATOR
                return self._emit(opcode, node, *map(self._value, (left, *rest)), name="Compare")
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
                members = [self._value(_unstarred(part)) for part in parts]
                kind = type(node).__name__.lower()
                return self._emit(Opcode.BUILD, node, *members, name=kind, labels=_positions(parts))
            case ast.Dict():
                return self._dictionary(node)
            case ast.Slice(lower_bound, upper_bound, step):
                self._test(lower_bound, upper_bound, step)
                return self._emit(Opcode.BUILD, node, name="slice")
            case ast.IfExp(test, body, orelse):
                self._test(test)
                return self._choice(node, body, orelse)
            case ast.BoolOp(_, [first, *rest]):
                self._store(name := _temporary(node), self._value(first), node)
                for later in rest:
                    self._emit(Opcode.TEST, node, self._load(name, node))
                    self._either(partial(self._set_temporary, node, later), _nothing)
                return self._load(name, node)
            case ast.NamedExpr(target, value):
                self._bind(target, made := self._value(value))
                return made
            case ast.JoinedStr(parts):
                for part in parts:
                    if isinstance(part, ast.FormattedValue):
                        self._test(part.value, part.format_spec)
                return self._emit(Opcode.CONSTANT, node)
            case ast.Lambda():
                return self._define(node)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.Yield(given):
                made = self._value(given) if given else self._emit(Opcode.CONSTANT, node)
                return self._emit(Opcode.YIELD, node, made)
            case ast.YieldFrom(rows):
                made = self._emit(Opcode.ELEMENT, node, self._value(rows))
                return self._emit(Opcode.YIELD, node, made)
        return self._unknown(node)

    def _set_temporary(self, node: ast.expr, value: ast.expr) -> None:
        self._store(_temporary(node), self._value(value), node)

    def _choice(self, node: ast.expr, *arms: ast.expr) -> Instruction:
        self._either(*(partial(self._set_temporary, node, each) for each in arms))
        return self._load(_temporary(node), node)

    def _call(self, node: ast.Call) -> Instruction:
        callee = node.func
        if isinstance(callee, ast.Name) and callee.id in _SEES_VARIABLES:
            is_about_argument = callee.id == "vars" and bool(node.args)
            if not is_about_argument:
                return self._unknown(node)
        name = callee.attr if isinstance(callee, ast.Attribute) else ""
        operands = [self._value(callee.value if isinstance(callee, ast.Attribute) else callee)]
        arguments = [each for given in node.args for each in _spread_arguments(given)]
        keywords = [each for given in node.keywords for each in _spread_keywords(given)]
        operands += [self._value(_unstarred(each)) for each in arguments]
        operands += [self._value(value) for _, value in keywords]
        labels = [*_positions(arguments), *(label for label, _ in keywords)]
        made = self._emit(Opcode.CALL, node, *operands, name=name, labels=labels)
        self._procedure.at.setdefault(callee, made)
        return made

    def _dictionary(self, node: ast.Dict) -> Instruction:
        members: list[tuple[Key, Instruction]] = []
        for key, value in zip(node.keys, node.values, strict=True):
            if key is not None and not isinstance(key, ast.Constant):
                members.append((Label.DICT_KEY, self._value(key)))
            members.append((Label.KEYWORDS if key is None else _key_of(key), self._value(value)))
        labels, operands = [key for key, _ in members], [value for _, value in members]
        return self._emit(Opcode.BUILD, node, *operands, name="dict", labels=labels)

    def _unrolled(self, node: _Comprehension) -> Instruction | None:
        """Unroll a comprehension over a literal, so that each round makes an object of its own."""
        match node:
            case ast.ListComp(member, [clause]) | ast.GeneratorExp(member, [clause]):
                rows = clause.iter.elts if isinstance(clause.iter, ast.Tuple | ast.List) else []
            case _:
                return None
        is_plain = isinstance(clause.target, ast.Name) and not clause.ifs
        is_short = 0 < len(rows) <= limits.LOOPED_CONSTANTS
        if not (is_plain and is_short) or any(map(_is_starred, rows)):
            return None
        name, outer, members = ast.unparse(clause.target), self._renamed, []
        values = list(map(self._value, rows))
        self._renamed = outer | {name: f"{name}{_temporary(node)}"}
        for value in values:
            start = len(self._procedure.instructions)
            self._bind(clause.target, value)
            members.append(self._value(member))
            for each in self._procedure.instructions[start:]:
                self._procedure.copies.setdefault(each.node, []).append(each)
        self._renamed = outer
        return self._emit(Opcode.BUILD, node, *members, name="list", labels=range(len(members)))

    def _comprehension(self, node: _Comprehension) -> Instruction:
        is_lazy = isinstance(node, ast.GeneratorExp) and _is_kept(
            self._procedure.source.parents[node]
        )
        if is_lazy and not _is_whole_body(node, self._procedure.node):
            return self._unknown(node)  # Its body runs later, at a time that is not known.
        if unrolled := self._unrolled(node):
            return unrolled
        first = self._value(node.generators[0].iter)
        kind = "dict" if isinstance(node, ast.DictComp) else "list"
        result, outer = self._emit(Opcode.BUILD, node, name=kind), self._renamed
        names = (n for each in node.generators for n in ast.walk(each.target))
        own = {n.id: f"{n.id}{_temporary(node)}" for n in names if isinstance(n, ast.Name)}
        self._renamed = outer | own

        def add_member() -> None:
            parts = [node.value, node.key] if isinstance(node, ast.DictComp) else [node.elt]
            if is_lazy:
                self._emit(Opcode.YIELD, node, *map(self._value, parts))
            else:
                self._emit(Opcode.SET_ITEM, node, result, *map(self._value, parts))

        def each_round(clause: ast.comprehension, inner: Callable[[], object]) -> None:
            self._test(*clause.ifs)
            self._either(inner, _nothing)

        loops: Callable[[], object] = add_member
        for clause in reversed(node.generators):
            rows = first if clause is node.generators[0] else clause.iter
            loops = partial(self._iterate, clause.target, rows, partial(each_round, clause, loops))
        loops()
        self._renamed = outer
        return result

    def _define(self, node: FunctionNode | ast.Lambda | ast.ClassDef) -> Instruction:
        if isinstance(node, ast.ClassDef):
            return self._emit(Opcode.DEFINE, node, *map(self._value, node.bases), name=node.name)
        given = node.args
        positional = [*given.posonlyargs, *given.args]
        defaults = [
            *zip(reversed(positional), reversed(given.defaults), strict=False),
            *zip(given.kwonlyargs, given.kw_defaults, strict=True),
        ]
        values = {each.arg: self._value(value) for each, value in defaults if value}
        name = getattr(node, "name", "")
        return self._emit(Opcode.DEFINE, node, *values.values(), name=name, labels=list(values))

    def _bind(self, target: ast.AST, value: Instruction) -> None:
        match target:
            case ast.Name(name):
                made = self._store(name, value, target)
            case ast.Attribute(owner, name):
                made = self._emit(
                    Opcode.SET_ATTRIBUTE, target, self._value(owner), value, name=name
                )
            case ast.Subscript(owner, index):
                operands = self._value(owner), value, self._value(index)
                made = self._emit(Opcode.SET_ITEM, target, *operands, labels=[_key_of(index)])
            case ast.Tuple(parts) | ast.List(parts):
                keys = _positions(parts)
                members = [
                    self._emit(Opcode.ELEMENT, target, value, labels=[_known(k)]) for k in keys
                ]
                for part, member in zip(parts, members, strict=True):
                    self._bind(part, member)
                return
            case ast.Starred(inner):
                made = self._emit(Opcode.BUILD, target, value, name="list", labels=[Label.ANY])
                self._bind(inner, made)
            case _:
                made = self._emit(Opcode.UNKNOWN, target, value)
        self._procedure.at[target] = made

    def _iterate(
        self,
        target: ast.expr,
        rows: ast.expr | Instruction,
        body: Callable[[], object],
        orelse: Callable[[], object] = _nothing,
    ) -> None:
        iterable = rows if isinstance(rows, Instruction) else self._value(rows)

        def each_round() -> None:
            self._bind(target, self._emit(Opcode.ELEMENT, iterable.node, iterable))
            body()

        self._loop(lambda: True, each_round, orelse)

    def _test(self, *nodes: ast.expr | None) -> None:
        for node in filter(None, nodes):
            self._emit(Opcode.TEST, node, self._value(node))

    def _unknown(self, node: ast.AST) -> Instruction:
        """Lower unknown syntax, whose parts may run in any order and number, and bind anything."""
        made = self._emit(Opcode.UNKNOWN, node)
        head = self._enter(BasicBlock(0))
        arms = (partial(self._part_of_unknown, made, part) for part in ast.iter_child_nodes(node))
        self._either(*arms, _nothing)
        self._edge(head)
        self._enter(BasicBlock(0))
        return made

    def _part_of_unknown(self, unknown: Instruction, part: ast.AST) -> None:
        if isinstance(getattr(part, "ctx", None), ast.Store):
            self._bind(part, unknown)
        elif isinstance(part, ast.expr):
            self._emit(Opcode.UNKNOWN, unknown.node, self._value(part))
        else:
            for name in filter(None, (getattr(part, key, "") for key in ("name", "rest"))):
                self._store(name, unknown, part)
            for inner in ast.iter_child_nodes(part):
                self._part_of_unknown(unknown, inner)


def _temporary(node: ast.expr) -> str:
    return f"%{id(node)}"


def _is_starred(node: ast.expr) -> bool:
    return isinstance(node, ast.Starred)


def _unstarred(node: ast.expr) -> ast.expr:
    return node.value if isinstance(node, ast.Starred) else node


def _positions(parts: Sequence[ast.expr]) -> list[Key]:
    """The position of each part. Those after a starred part are not known."""
    first = next((n for n, part in enumerate(parts) if _is_starred(part)), len(parts))
    rest = [Label.SPREAD if _is_starred(part) else Label.ANY for part in parts[first:]]
    return [*range(first), *rest]


def _known(key: Key) -> Key:
    return Label.ANY if isinstance(key, Label) else key


def _key_of(index: ast.expr) -> Key:
    value = index.value if isinstance(index, ast.Constant) else None
    return value if isinstance(value, int | str) else Label.ANY


def _is_kept(user: ast.AST) -> bool:
    """Whether the user of a generator may keep it, and not run through it at once."""
    if isinstance(user, ast.Assign):
        return not all(isinstance(each, ast.Tuple | ast.List) for each in user.targets)
    return not isinstance(user, ast.Call | ast.For | ast.comprehension | ast.Starred | ast.keyword)


def _is_whole_body(generator: _Comprehension, function: ast.AST) -> bool:
    """Whether a function only returns this generator over its `*args`, as if it had `yield`."""
    match function, generator.generators[0].iter:
        case ast.FunctionDef(args=ast.arguments(vararg=ast.arg(rows))), ast.Name(name):
            last, *rest = function.body[::-1]
            is_alone = len(rest) == bool(ast.get_docstring(function))
            return (
                name == rows
                and is_alone
                and isinstance(last, ast.Return)
                and last.value is generator
            )
    return False


def _spread_arguments(argument: ast.expr) -> list[ast.expr]:
    """The arguments that one argument stands for: `f(*[a, b])` is `f(a, b)`."""
    match argument:
        case ast.Starred(ast.List(members) | ast.Tuple(members)):
            return members
    return [argument]


def _spread_keywords(keyword: ast.keyword) -> list[tuple[Key, ast.expr]]:
    """The keywords that one keyword stands for: `f(**{"k": v})` is `f(k=v)`."""
    if keyword.arg is None and isinstance(keyword.value, ast.Dict):
        keys = [_key_of(each) if each else Label.ANY for each in keyword.value.keys]
        if all(isinstance(each, str) for each in keys):
            return list(zip(keys, keyword.value.values, strict=True))
    return [(keyword.arg or Label.KEYWORDS, keyword.value)]
