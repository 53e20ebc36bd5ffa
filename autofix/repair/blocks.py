"""The statements of a block, read as the parts of optimizer updates."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from dataclasses import dataclass

from autofix.domain.autograd import Action
from autofix.rewrite.headings import is_general_heading
from autofix.syntax.source import Source

ENDS_UPDATE = frozenset({Action.STEP, Action.WRITE_WEIGHTS})


@dataclass(eq=False)
class Block:
    source: Source
    statements: list[ast.stmt]
    actions: list[set[Action]]
    parameters: list[set[Hashable]]
    """Stand-ins for the parameters that each statement concerns. Only their overlap matters."""

    @classmethod
    def around(cls, source: Source, statement: ast.stmt) -> Block:
        """The block around a statement. Its actions are left for the evidence to fill in."""
        siblings = source.block(statement)
        return cls(source, siblings, [set() for _ in siblings], [set() for _ in siblings])

    def position(self, node: ast.AST) -> int | None:
        """Which of the statements holds the node."""
        inside = set(self.source.ancestors(node))
        return next((n for n, each in enumerate(self.statements) if each in inside), None)

    def start_of_update(self, position: int) -> int:
        """Back over the zero_grad, backward and clipping that lead to this statement."""
        while position and (above := self.actions[position - 1]):
            if above & {*ENDS_UPDATE, Action.SCHEDULE}:
                break
            position -= 1
        return position

    def _joins(self, above: int) -> bool:
        upper, lower = self.statements[above : above + 2]
        return lower.lineno == (upper.end_lineno or 0) + 1 and not is_general_heading(upper)

    def paragraph(self, first: int, last: int) -> tuple[int, int]:
        """The statements with those that no blank line, comment or other update sets apart."""
        start, end = first, last
        while start and self._joins(start - 1) and not self.actions[start - 1]:
            start -= 1
        while end + 1 < len(self.statements) and self._joins(end) and not self.actions[end + 1]:
            end += 1
        is_cut_above = start and self._joins(start - 1)
        is_cut_below = end + 1 < len(self.statements) and self._joins(end)
        return (first, last) if is_cut_above else (start, last if is_cut_below else end)

    def overtakes_target(self, upper: range, lower: range) -> bool:
        """Whether a swap takes a step past the write of a target network that may follow it."""
        stepped = {p for n in lower if Action.STEP in self.actions[n] for p in self.parameters[n]}
        return any(Action.STEP in self.actions[n] for n in upper) and any(
            Action.WRITE_WEIGHTS in self.actions[n]
            and (Action.STEP not in self.actions[n] and not self.parameters[n] & stepped)
            for n in lower
        )

    def ends_of_update(self, position: int) -> list[int]:
        """Where the update that this statement belongs to may end, likeliest first."""
        stepped = position if self.actions[position] & ENDS_UPDATE else None
        ends = [position]
        for later in range(position + 1, len(self.statements)):
            actions = self.actions[later]
            if not actions or (Action.BACKWARD in actions and stepped is not None):
                break
            if (
                stepped is not None
                and Action.ZERO in actions
                and not (
                    self.parameters[later] & self.parameters[stepped] and self._joins(later - 1)
                )
            ):
                break
            if actions & ENDS_UPDATE and stepped is None:
                stepped, ends = later, []
            ends.append(later)
        return ends[::-1]


def common_block(source: Source, first: ast.AST, second: ast.AST) -> tuple[Block, int, int] | None:
    """The innermost block that holds both nodes, if the first is in an earlier statement."""
    around_second = set(source.ancestors(second))
    for statement in source.ancestors(first):
        if isinstance(statement, ast.stmt) and around_second & set(source.block(statement)):
            block = Block.around(source, statement)
            above, below = block.statements.index(statement), block.position(second)
            return (block, above, below) if below is not None and above < below else None
    return None


def names(statements: list[ast.stmt], context: type[ast.expr_context]) -> set[str]:
    """The variables and attributes that the statements read, or bind."""
    found = set()
    for statement in statements:
        inner = {
            name
            for node in ast.walk(statement)
            if isinstance(node, ast.comprehension)
            for name in ast.walk(node.target)
        }
        for node in ast.walk(statement):
            if isinstance(node, ast.AugAssign) and context is ast.Load:
                found.add(ast.unparse(node.target))
            elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, context):
                found.update([] if node in inner else [ast.unparse(node)])
    return found


def _may_leave(node: ast.AST, in_loop: bool = False) -> bool:
    if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom):
        return True
    if isinstance(node, ast.Break | ast.Continue):
        return not in_loop
    in_loop |= isinstance(node, ast.For | ast.While)
    return any(_may_leave(child, in_loop) for child in ast.iter_child_nodes(node))


def may_cross(moved: list[ast.stmt], crossed: list[ast.stmt]) -> bool:
    """Whether, on any path, the two groups can trade places as far as names and jumps go."""
    if any(_may_leave(statement) for statement in (*moved, *crossed)):
        return False
    bound, other_bound = names(moved, ast.Store), names(crossed, ast.Store)
    return not (
        bound & (other_bound | names(crossed, ast.Load)) or other_bound & names(moved, ast.Load)
    )
