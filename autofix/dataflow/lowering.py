"""Lowering a function's syntax tree to a control-flow graph.

Every path that Python can take is a path of the graph, exceptions included: inside a `try` or a
`with`, each instruction that has an effect may be the last before the handler. Syntax that has no
case here becomes UNKNOWN, so that no analysis can mistake it for something harmless.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from autofix.dataflow.expression_lowering import ExpressionLowering
from autofix.dataflow.graph_builder import FinallyClause
from autofix.dataflow.instructions import (
    BasicBlock,
    Instruction,
    Opcode,
    Procedure,
    ScopeNode,
)
from autofix.index.mentions import imported_name
from autofix.syntax.source import FunctionNode, Source, per_source

_NO_GRAD = ("torch.no_grad", "torch.inference_mode", "torch.autograd.no_grad")


@per_source
def lower(source: Source, node: ScopeNode) -> Procedure:
    return _Lowering(Procedure(source, node)).run()


@contextmanager
def lowered_once(source: Source, node: ScopeNode) -> Iterator[Procedure]:
    """A procedure that is not kept. Its cycles are cut, as the collector rests during a scan."""
    procedure = _Lowering(Procedure(source, node)).run()
    yield procedure
    for instruction in procedure.instructions:
        instruction.users.clear()
    for block in procedure.blocks:
        del block.instructions, block.successors, block.predecessors
    vars(procedure).clear()


def procedure_around(source: Source, node: ast.AST) -> Procedure | None:
    """The procedure that evaluates the node. Decorators and defaults belong to the outer one."""
    inner = node
    for outer in source.ancestors(node):
        if outer is not node and isinstance(outer, ScopeNode):
            body = outer.body if isinstance(outer.body, list) else [outer.body]
            if inner in body:
                return lower(source, outer)
        inner = outer
    return None


def instruction_at(source: Source, node: ast.AST) -> Instruction | None:
    procedure = procedure_around(source, node)
    return procedure.at.get(node) if procedure else None


def synthetic(at: Instruction, node: ast.expr) -> Instruction | None:
    """An instruction for a dotted name that the procedure lacks, as if it stood at `at`."""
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


class _Lowering(ExpressionLowering):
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

    def _statements(self, body: Sequence[ast.stmt]) -> None:
        outer = self._statement
        for statement in body:
            self._statement = statement
            self._lower_statement(statement)
        self._statement = outer

    def _later(self, body: Sequence[ast.stmt]) -> Callable[[], None]:
        return partial(self._statements, body)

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
                self._either(self._later(body), self._later(orelse))
            case ast.While(test, body, orelse):
                self._loop(partial(self._condition, test), self._later(body), self._later(orelse))
            case ast.For(target, rows, body, orelse):
                self._iterate(target, rows, self._later(body), self._later(orelse))
            case ast.Break() | ast.Continue() if self._loops:
                head, after = self._loops[-1]
                self._jump(after if isinstance(node, ast.Break) else head)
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

    def _part_of_unknown(self, unknown: Instruction, part: ast.AST) -> None:
        if isinstance(part, ast.stmt):
            self._statements([part])
        else:
            super()._part_of_unknown(unknown, part)

    def _assign(self, targets: Sequence[ast.expr], value: ast.expr) -> None:
        if len(targets) == 1 and (pairs := _pairs(targets[0], value)) is not None:
            values = [self._value(right) for _, right in pairs]
            for (left, _), made in zip(pairs, values, strict=True):
                self._bind(left, made)
        else:
            made = self._value(value)
            for target in targets:
                self._bind(target, made)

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
        final = FinallyClause(BasicBlock(0))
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
            self._finals.pop()
            self._handlers.pop()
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


def _pairs(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]] | None:
    """Each target of `a, b = x, y` with its value, or None for any other form of assignment."""
    if not (isinstance(target, ast.Tuple | ast.List) and isinstance(value, ast.Tuple | ast.List)):
        return None
    has_star = any(isinstance(each, ast.Starred) for each in (*target.elts, *value.elts))
    if has_star or len(target.elts) != len(value.elts):
        return None
    return list(zip(target.elts, value.elts, strict=True))
