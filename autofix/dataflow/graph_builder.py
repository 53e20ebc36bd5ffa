"""Building a control-flow graph block by block: branches, loops, jumps and exception edges.

The builder has a current block, to which each instruction is added. For `if c: a`, `_either` forks
that block into one for `a` and an empty one, and goes on in a block where the two join.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from autofix.dataflow.instructions import (
    BasicBlock,
    Instruction,
    Key,
    Opcode,
    Procedure,
)

_PURE = (Opcode.LOAD, Opcode.CONSTANT, Opcode.ATTRIBUTE, Opcode.BUILD, Opcode.TEST)


@dataclass
class FinallyClause:
    entry: BasicBlock
    targets: list[BasicBlock] = field(default_factory=list)
    """Where control goes on after the block, besides the next statement."""


class GraphBuilder:
    def __init__(self, procedure: Procedure) -> None:
        self._procedure = procedure
        self._exit = BasicBlock(0)
        self._block = self._start(BasicBlock(0))
        self._statement: ast.AST = procedure.node
        self._guards: tuple[object, ...] = ()
        self._is_under_no_grad = False
        self._loops: list[tuple[BasicBlock, BasicBlock]] = []
        """Where `continue` and `break` lead, for each loop around the current block."""
        self._handlers: list[BasicBlock] = []
        self._finals: list[FinallyClause] = []
        self._renamed: dict[str, str] = {}
        """The names under which the variables of the enclosing comprehensions are stored."""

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
        if self._handlers:
            self._edge(self._handlers[-1])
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
        self, test: Callable[[], bool], body: Callable[[], object], orelse: Callable[[], object]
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
            orelse()
        self._enter(after)

    def _store(self, name: str, value: Instruction, node: ast.AST) -> Instruction:
        made = self._emit(Opcode.STORE, node, value, name=self._renamed.get(name, name))
        self._procedure.stores.setdefault(made.name, []).append(made)
        return made

    def _load(self, name: str, node: ast.AST) -> Instruction:
        made = self._emit(Opcode.LOAD, node, name=self._renamed.get(name, name))
        self._procedure.loads.setdefault(made.name, []).append(made)
        return made
