"""The statements of a block, read as the parts of optimizer updates."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass

from autofix.analysis.locations import stack_entries
from autofix.domain.autograd import Action
from autofix.domain.graph import Leaf
from autofix.domain.values import Frame, ProgramPoint
from autofix.interpreter.machine import Machine
from autofix.syntax.source import Located, Source

_BY_TEXT = {
    Action.ZERO: re.compile(r"zero_grad\("),
    Action.BACKWARD: re.compile(r"backward\("),
    Action.CLIP: re.compile(r"clip_grad|unscale_\("),
    Action.STEP: re.compile(r"\.step\(\)"),
}
ENDS_UPDATE = frozenset({Action.STEP, Action.WRITE_WEIGHTS})


@dataclass(eq=False)
class Block:
    frame: Frame
    statements: list[ast.stmt]
    actions: list[set[Action]]
    leaves: list[set[Leaf]]

    @property
    def source(self) -> Source:
        return self.frame.source

    def position(self, node: ast.AST) -> int | None:
        """Which of the statements holds the node."""
        inside = set(self.source.ancestors(node))
        return next((n for n, each in enumerate(self.statements) if each in inside), None)

    def position_of(self, point: ProgramPoint) -> int | None:
        node = next((node for frame, node in stack_entries(point) if frame is self.frame), None)
        return None if node is None else self.position(node)

    def start_of_update(self, position: int) -> int:
        """Back over the zero_grad, backward and clipping that lead to this statement."""
        while position and (above := self.actions[position - 1]):
            if above & {*ENDS_UPDATE, Action.SCHEDULE}:
                break
            position -= 1
        return position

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
                and not self.leaves[later] & self.leaves[stepped]
            ):
                break
            if actions & ENDS_UPDATE and stepped is None:
                stepped, ends = later, []
            ends.append(later)
        return ends[::-1]


def block_around(m: Machine, frame: Frame, statement: ast.stmt) -> Block:
    source = frame.source
    siblings = source.block(statement)
    block = Block(frame, siblings, [set() for _ in siblings], [set() for _ in siblings])
    for event in m.autograd.events:
        if (position := block.position_of(event.point)) is not None:
            block.actions[position].add(event.action)
            block.leaves[position].update(event.leaves)
    for sibling, actions in zip(siblings, block.actions, strict=True):
        # An arm that this run did not take may hold a part of the update too.
        if not actions and isinstance(sibling, ast.If | ast.Expr):
            text = source.segment(sibling)
            actions.update(action for action, pattern in _BY_TEXT.items() if pattern.search(text))
    return block


def common_block(
    m: Machine, first: ProgramPoint, second: ProgramPoint
) -> tuple[Block, int, int] | None:
    """The innermost block in which two sites lie in different statements, and their positions."""
    others: dict[Frame, Located] = dict(stack_entries(second))
    frame, node = next(
        ((f, n) for f, n in reversed(stack_entries(first)) if f in others), (None, None)
    )
    if frame is None or node is None:
        return None
    around_second = set(frame.source.ancestors(others[frame]))
    for statement in frame.source.ancestors(node):
        if isinstance(statement, ast.stmt) and around_second & set(frame.source.block(statement)):
            block = block_around(m, frame, statement)
            positions = block.position(node), block.position(others[frame])
            if positions[0] is None or positions[1] is None or positions[0] == positions[1]:
                return None
            return block, positions[0], positions[1]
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


def calls_within(block: Block, positions: range) -> frozenset[tuple[str, int]]:
    """The statements there that could observe the weights, and are no part of an update."""
    source = block.source
    return frozenset(
        (source.path, source.origin(node.lineno))
        for position in positions
        if not block.actions[position]
        for node in ast.walk(block.statements[position])
        if isinstance(node, ast.Expr | ast.Assign | ast.AugAssign)
        and any(isinstance(inner, ast.Call) for inner in ast.walk(node))
    )
