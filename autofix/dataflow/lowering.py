"""Lowering a function's syntax tree to a control-flow graph.

Every path that Python can take is a path of the graph, exceptions included: inside a `try` or a
`with`, each instruction that has an effect may be the last before the handler. Syntax that has no
case here becomes UNKNOWN, so that no analysis can mistake it for something harmless.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from autofix import limits
from autofix.dataflow.instructions import (
    BasicBlock,
    Instruction,
    Key,
    Label,
    Opcode,
    Procedure,
    ScopeNode,
)
from autofix.index.mentions import imported_name
from autofix.syntax.source import FunctionNode, Source, per_source

_NO_GRAD = ("torch.no_grad", "torch.inference_mode", "torch.autograd.no_grad")
_SEES_VARIABLES = ("locals", "vars", "eval", "exec", "breakpoint")
_PURE = (Opcode.LOAD, Opcode.CONSTANT, Opcode.ATTRIBUTE, Opcode.BUILD, Opcode.TEST)
_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


@per_source
def lower(source: Source, node: ScopeNode) -> Procedure:
    return _Lowering(Procedure(source, node)).run()


def procedure_around(source: Source, node: ast.AST) -> Procedure | None:
    """The procedure that evaluates the node. Decorators and defaults belong to the outer one."""
    inner = node
    for outer in source.ancestors(node):
        if outer is not node and isinstance(outer, ScopeNode):
            if inner is outer.body or (isinstance(outer.body, list) and inner in outer.body):
                return lower(source, outer)
        inner = outer
    return None


def instruction_at(source: Source, node: ast.AST) -> Instruction | None:
    procedure = procedure_around(source, node)
    return procedure.at.get(node) if procedure else None


def synthetic(at: Instruction, node: ast.expr) -> Instruction | None:
    """An instruction for a dotted name that the procedure does not spell, as if it stood at `at`."""
    if isinstance(node, ast.Attribute) and (owner := synthetic(at, node.value)):
        return replace(
            at,
            opcode=Opcode.ATTRIBUTE,
            node=node,
            operands=(owner,),
            name=node.attr,
            labels=(),
            users=[],
        )
    if not isinstance(node, ast.Name):
        return None
    stores = at.procedure.stores.get(node.id, ())
    if len(stores) == 1 and stores[0].operands[0].opcode is not Opcode.PARAMETER:
        return stores[0].operands[0]
    if stores:
        return next(iter(at.procedure.loads.get(node.id, ())), None) if len(stores) == 1 else None
    return replace(
        at, opcode=Opcode.LOAD, node=node, operands=(), name=node.id, labels=(), users=[]
    )


@dataclass
class _Finally:
    entry: BasicBlock
    targets: list[BasicBlock] = field(default_factory=list)
    """Where control goes on after the block, besides the next statement."""


class _Lowering:
    def __init__(self, procedure: Procedure) -> None:
        self._procedure = procedure
        self._exit = BasicBlock(0)
        self._block = self._start(BasicBlock(0))
        self._statement: ast.AST = procedure.node
        self._guards: tuple[object, ...] = ()
        self._is_under_no_grad = False
        self._loops: list[tuple[BasicBlock, BasicBlock]] = []
        """For each, where `continue` and `break` lead."""
        self._handlers: list[BasicBlock] = []
        self._finals: list[_Finally] = []
        self._renamed: dict[str, str] = {}
        """A comprehension's variables get names of their own."""

    def run(self) -> Procedure:
        node = self._procedure.node
        if isinstance(node, FunctionNode | ast.Lambda):
            given = node.args
            starred = filter(None, (given.vararg, given.kwarg))
            for each in (*given.posonlyargs, *given.args, *given.kwonlyargs, *starred):
                value = self._emit(Opcode.PARAMETER, each, name=each.arg)
                self._procedure.parameters[each.arg] = value
                self._store(each.arg, value, each)
        if isinstance(node, FunctionNode):
            self._is_under_no_grad = any(self._manager(d) in _NO_GRAD for d in node.decorator_list)
        if isinstance(node, ast.Lambda):
            self._emit(Opcode.RETURN, node, self._value(node.body))
        else:
            self._statements(node.body)
        self._enter(self._exit)
        return self._procedure

    def _emit(
        self,
        opcode: Opcode,
        node: ast.AST,
        *operands: Instruction,
        name: str = "",
        labels: Sequence[Key] = (),
    ) -> Instruction:
        procedure, block = self._procedure, self._block
        place = procedure, block, self._statement, self._guards, self._is_under_no_grad
        made = Instruction(opcode, node, operands, name, tuple(labels), *place)
        for operand in operands:
            operand.users.append(made)
        block.instructions.append(made)
        procedure.instructions.append(made)
        if self._handlers and opcode not in _PURE:
            self._may_raise()
        return made

    def _start(self, block: BasicBlock) -> BasicBlock:
        block.number = len(self._procedure.blocks)
        self._procedure.blocks.append(block)
        self._block = block
        return block

    def _edge(self, target: BasicBlock) -> None:
        if target not in self._block.successors:
            self._block.successors.append(target)
            target.predecessors.append(self._block)

    def _enter(self, block: BasicBlock) -> BasicBlock:
        self._edge(block)
        return self._start(block)

    def _may_raise(self) -> None:
        for handler in self._handlers[-1:]:
            self._edge(handler)
        self._enter(BasicBlock(0))

    def _jump(self, target: BasicBlock) -> None:
        for final in self._finals:
            self._edge(final.entry)
            final.targets.append(target)
        self._edge(target)
        self._start(BasicBlock(0))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        outer, self._guards = self._guards, (*self._guards, object())
        yield
        self._guards = outer

    def _either(self, *arms: Callable[[], object]) -> None:
        fork, join = self._block, BasicBlock(0)
        for arm in arms:
            self._block = fork
            self._enter(BasicBlock(0))
            with self._guarded():
                arm()
            self._edge(join)
        self._start(join)

    def _loop(
        self, test: Callable[[], bool], body: Callable[[], object], orelse: Sequence[ast.stmt] = ()
    ) -> None:
        """`test` lowers the condition, and says whether it can be false."""
        head, done, after = self._enter(BasicBlock(0)), BasicBlock(0), BasicBlock(0)
        if test():
            self._edge(done)
        self._enter(BasicBlock(0))
        self._loops.append((head, after))
        with self._guarded():
            body()
        self._loops.pop()
        self._edge(head)
        self._start(done)
        with self._guarded():
            self._statements(orelse)
        self._enter(after)

    def _store(self, name: str, value: Instruction, node: ast.AST) -> Instruction:
        made = self._emit(Opcode.STORE, node, value, name=self._renamed.get(name, name))
        self._procedure.stores.setdefault(made.name, []).append(made)
        return made

    def _load(self, name: str, node: ast.AST) -> Instruction:
        made = self._emit(Opcode.LOAD, node, name=self._renamed.get(name, name))
        self._procedure.loads.setdefault(made.name, []).append(made)
        return made

    def _test(self, *nodes: ast.expr | None) -> None:
        for node in filter(None, nodes):
            self._emit(Opcode.TEST, node, self._value(node))

    def _statements(self, body: Sequence[ast.stmt]) -> None:
        outer = self._statement
        for self._statement in body:
            self._lower_statement(self._statement)
        self._statement = outer

    def _lower_statement(self, node: ast.AST) -> None:
        match node:
            case ast.Expr(value):
                self._value(value)
            case ast.Assign(targets, value):
                self._assign(targets, value)
            case ast.AnnAssign(target, _, assigned):
                if assigned:
                    self._assign([target], assigned)
            case ast.AugAssign():
                self._augment(node)
            case ast.Return(result):
                value_made = self._value(result) if result else self._emit(Opcode.CONSTANT, node)
                self._emit(Opcode.RETURN, node, value_made)
                self._jump(self._exit)
            case ast.If(test, body, orelse):
                self._test(test)
                self._either(partial(self._statements, body), partial(self._statements, orelse))
            case ast.While(test, body, orelse):
                self._loop(partial(self._condition, test), partial(self._statements, body), orelse)
            case ast.For(target, rows, body, orelse):
                self._iterate(target, rows, partial(self._statements, body), orelse)
            case ast.Break() | ast.Continue() if self._loops:
                self._jump(self._loops[-1][isinstance(node, ast.Break)])
            case ast.Raise(error, cause):
                self._test(error, cause)
                self._may_raise()
                self._start(BasicBlock(0))
            case ast.Assert(test, message):
                self._test(test, message)
            case ast.With(items, body):
                self._with(items, body)
            case ast.Try():
                self._try(node)
            case ast.Delete(targets):
                for target in targets:
                    self._bind(target, self._emit(Opcode.CONSTANT, target))
            case ast.Import(aliases) | ast.ImportFrom(_, aliases):
                for alias in aliases:
                    made = self._emit(Opcode.IMPORT, alias, name=alias.name)
                    self._procedure.at[alias] = made
                    self._store(alias.asname or alias.name.partition(".")[0], made, alias)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._definition(node)
            case ast.Global(names) | ast.Nonlocal(names):
                self._procedure.declared |= dict.fromkeys(names, type(node))
            case ast.Pass():
                pass
            case _:
                self._unknown(node)

    def _unknown(self, node: ast.AST) -> Instruction:
        """Its parts may run any number of times and in any order, and may bind anything."""
        made = self._emit(Opcode.UNKNOWN, node)

        def lower_part(part: ast.AST) -> None:
            if isinstance(part, ast.stmt):
                self._statements([part])
            elif isinstance(getattr(part, "ctx", None), ast.Store):
                self._bind(part, made)
            elif isinstance(part, ast.expr):
                self._emit(Opcode.UNKNOWN, node, self._value(part))
            else:
                for name in filter(None, (getattr(part, key, "") for key in ("name", "rest"))):
                    self._store(name, made, part)
                for inner in ast.iter_child_nodes(part):
                    lower_part(inner)

        head = self._enter(BasicBlock(0))
        self._either(*(partial(lower_part, p) for p in ast.iter_child_nodes(node)), lambda: None)
        self._edge(head)
        self._enter(BasicBlock(0))
        return made

    def _assign(self, targets: Sequence[ast.expr], value: ast.expr) -> None:
        match targets, value:
            case [ast.Tuple(left) | ast.List(left)], ast.Tuple(right) | ast.List(right) if len(
                left
            ) == len(right) and not any(isinstance(each, ast.Starred) for each in (*left, *right)):
                for target, made in zip(left, list(map(self._value, right)), strict=True):
                    self._bind(target, made)
            case _:
                made = self._value(value)
                for target in targets:
                    self._bind(target, made)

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

    def _augment(self, node: ast.AugAssign) -> None:
        target = node.target
        old = self._value(target)
        operand = self._value(node.value)
        new = self._emit(Opcode.AUGMENT, node, old, operand, name=type(node.op).__name__)
        self._procedure.at[node] = new
        if isinstance(target, ast.Name):
            self._store(target.id, new, target)
        else:
            opcode = Opcode.SET_ITEM if old.opcode is Opcode.ITEM else Opcode.SET_ATTRIBUTE
            owner, *index = old.operands
            self._emit(opcode, target, owner, new, *index, name=old.name, labels=old.labels)

    def _condition(self, test: ast.expr) -> bool:
        self._test(test)
        return not (isinstance(test, ast.Constant) and test.value)

    def _iterate(
        self,
        target: ast.expr,
        rows: ast.expr | Instruction,
        body: Callable[[], object],
        orelse: Sequence[ast.stmt] = (),
    ) -> None:
        iterable = rows if isinstance(rows, Instruction) else self._value(rows)

        def each_round() -> None:
            self._bind(target, self._emit(Opcode.ELEMENT, iterable.node, iterable))
            body()

        self._loop(lambda: True, each_round, orelse)

    def _manager(self, node: ast.expr) -> str:
        named = node.func if isinstance(node, ast.Call) else node
        return imported_name(self._procedure.source, named) or getattr(named, "id", "")

    def _with(self, items: Sequence[ast.withitem], body: Sequence[ast.stmt]) -> None:
        if not items:
            self._statements(body)
            return
        node, outer = items[0].context_expr, self._is_under_no_grad
        manager, name = self._value(node), self._manager(node)
        entered = self._emit(Opcode.CALL, node, manager, name="__enter__")
        if items[0].optional_vars:
            self._bind(items[0].optional_vars, entered)
        if name in _NO_GRAD or name.endswith(("enable_grad", "set_grad_enabled")):
            self._is_under_no_grad = name in _NO_GRAD and not getattr(node, "args", ())
        if name == "open" or name.startswith("torch."):  # These managers hide no exception.
            self._with(items[1:], body)
        else:
            self._handlers.append(after := BasicBlock(0))
            self._may_raise()
            self._with(items[1:], body)
            self._handlers.pop()
            self._enter(after)
        self._is_under_no_grad = outer
        self._emit(Opcode.CALL, node, manager, name="__exit__")

    def _try(self, node: ast.Try) -> None:
        final = _Finally(BasicBlock(0))
        if node.finalbody:
            self._finals.append(final)
            self._handlers.append(final.entry)
        self._handlers.append(caught := BasicBlock(0))
        self._may_raise()
        with self._guarded():
            self._statements(node.body)
            self._handlers.pop()
            self._statements(node.orelse)
        self._edge(final.entry)
        self._start(caught)
        self._may_raise()  # No clause may match.
        if node.handlers:
            self._either(*(partial(self._handler, each) for each in node.handlers))
            self._edge(final.entry)
        self._start(final.entry)
        if node.finalbody:
            self._finals.pop(), self._handlers.pop()
            self._statements(node.finalbody)
            for target in final.targets:
                self._edge(target)
            self._may_raise()

    def _handler(self, handler: ast.ExceptHandler) -> None:
        self._test(handler.type)
        if handler.name:
            self._store(handler.name, self._emit(Opcode.CONSTANT, handler), handler)
        self._statements(handler.body)

    def _definition(self, node: FunctionNode | ast.ClassDef) -> None:
        decorators = list(map(self._value, node.decorator_list))
        made = self._procedure.at[node] = self._define(node)
        for decorator in reversed(decorators):
            result = self._emit(Opcode.CALL, decorator.node, decorator, made, labels=[0])
            # A class's decorator is taken to register or complete the class, and to return it.
            made = made if isinstance(node, ast.ClassDef) else result
        self._store(node.name, made, node)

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
                members = [
                    self._value(getattr(p, "value", p) if _is_starred(p) else p) for p in parts
                ]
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
                    self._either(partial(self._set_temporary, node, later), lambda: None)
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
            if callee.id != "vars" or not node.args:
                return self._unknown(node)
        name = callee.attr if isinstance(callee, ast.Attribute) else ""
        operands = [self._value(callee.value if isinstance(callee, ast.Attribute) else callee)]
        operands += [
            self._value(getattr(a, "value", a) if _is_starred(a) else a) for a in node.args
        ]
        operands += [self._value(each.value) for each in node.keywords]
        labels = [*_positions(node.args), *(each.arg or Label.KEYWORDS for each in node.keywords)]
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
        """`[Adam(net.parameters()) for net in (actor, critic)]` makes two objects, not one."""
        match node:
            case ast.ListComp(member, [clause]) | ast.GeneratorExp(member, [clause]):
                rows = clause.iter.elts if isinstance(clause.iter, ast.Tuple | ast.List) else []
            case _:
                return None
        is_plain = isinstance(clause.target, ast.Name) and not clause.ifs
        if not (is_plain and 0 < len(rows) <= limits.LOOPED_CONSTANTS) or any(
            map(_is_starred, rows)
        ):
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
            self._emit(Opcode.SET_ITEM, node, result, *map(self._value, parts))

        def nest(depth: int) -> None:
            clause = node.generators[depth]
            inner = partial(nest, depth + 1) if node.generators[depth + 1 :] else add_member

            def each_round() -> None:
                self._test(*clause.ifs)
                self._either(inner, lambda: None)

            self._iterate(clause.target, clause.iter if depth else first, each_round)

        nest(0)
        self._renamed = outer
        return result


def _temporary(node: ast.expr) -> str:
    return f"%{id(node)}"


def _is_starred(node: ast.expr) -> bool:
    return isinstance(node, ast.Starred)


def _positions(parts: Sequence[ast.expr]) -> list[Key]:
    """Past a starred part, the positions are not known."""
    first = next((n for n, part in enumerate(parts) if _is_starred(part)), len(parts))
    rest = [Label.SPREAD if _is_starred(part) else Label.ANY for part in parts[first:]]
    return [*range(first), *rest]


def _known(key: Key) -> Key:
    return Label.ANY if isinstance(key, Label) else key


def _key_of(index: ast.expr) -> Key:
    value = index.value if isinstance(index, ast.Constant) else None
    return value if isinstance(value, int | str) else Label.ANY
