"""The parts of an update, read off the syntax, for evidence that has only stacks."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from itertools import takewhile

from autofix.dataflow.own_fields import own_field
from autofix.domain.autograd import Action
from autofix.index.scopes import own_nodes, scope_of
from autofix.model.locations import Stack
from autofix.repair.blocks import Block
from autofix.repair.evidence import Expression
from autofix.repair.idioms import actions_in, stepped_by
from autofix.runtime.locator import Locator
from autofix.syntax.source import Source


def read_actions(block: Block) -> None:
    """An optimizer's name stands in for its parameters."""
    scalers: set[str] = set()
    for statement, actions, parameters in zip(
        block.statements, block.actions, block.parameters, strict=True
    ):
        for action, call in actions_in(statement):
            actions.add(action)
            if action in (Action.ZERO, Action.STEP):
                parameters.add(_receiver(call))
    optimizers = {str(name) for each in block.parameters for name in each}
    for position, statement in enumerate(block.statements):
        # Under mixed precision the step is `scaler.step(optimizer)`, and `scaler.update()` follows.
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(owner, "step"), [given])) if (
                ast.unparse(given) in optimizers
            ):
                scalers.add(ast.unparse(owner))
                block.actions[position].add(Action.STEP)
                block.parameters[position].add(ast.unparse(given))
            case ast.Expr(ast.Call(ast.Attribute(owner, "update"))) if (
                ast.unparse(owner) in scalers
            ):
                block.actions[position].add(Action.SCHEDULE)


def _receiver(call: ast.AST) -> str:
    callee = getattr(call, "func", call)
    return ast.unparse(getattr(callee, "value", callee))


def building(locator: Locator, stacks: Iterable[Stack], block: Block) -> dict[ast.stmt, int]:
    """The statements in the block that the stacks go through, each with its position."""
    places = {each for stack in stacks for each in stack if each.path == block.source.path}
    statements = (block.source.statement(locator.syntax(each)[1]) for each in places)
    return {each: n for each in statements if (n := block.position(each)) is not None}


def shadowed_fields(source: Source, node: ast.AST) -> Iterator[Expression]:
    """Reads of `self.x` in a function that has computed a local `x`, and sets no such field."""
    own = list(own_nodes(scope_of(source, node)))
    stores = [each for each in own if isinstance(getattr(each, "ctx", None), ast.Store)]
    variables = {each.id for each in stores if isinstance(each, ast.Name)}
    variables -= {each.attr for each in stores if isinstance(each, ast.Attribute)}
    for each in ast.walk(node):
        if isinstance(each, ast.Attribute) and own_field(each) in variables:
            yield Expression(source, each)


def stepping_after(source: Source, backward: ast.Call) -> list[str]:
    """The optimizers that step between this backward pass and the next."""
    block = Block.around(source, source.statement(backward))
    read_actions(block)
    later = range((block.position(backward) or 0) + 1, len(block.statements))
    own = takewhile(lambda n: Action.BACKWARD not in block.actions[n], later)
    zeroed = {_receiver(call) for a, call in actions_in(source.tree) if a is Action.ZERO}
    stepped = [ast.unparse(each) for n in own if (each := stepped_by(block.statements[n]))]
    # A scheduler steps too, and is never zeroed.
    return [each for each in stepped if each in zeroed] or stepped[:1]


def shared_terms(block: Block, backward: int) -> list[Expression]:
    """The variables that are summed into this pass's loss, and into that of the pass before it."""
    earlier = [n for n in range(backward) if Action.BACKWARD in block.actions[n]][-1:]
    known = {each.id for n in earlier for each in _terms_of_loss(block, n)}
    return [Expression(block.source, e) for e in _terms_of_loss(block, backward) if e.id in known]


def _terms_of_loss(block: Block, backward: int) -> Iterator[ast.Name]:
    calls = (call for a, call in actions_in(block.statements[backward]) if a is Action.BACKWARD)
    for call in calls:
        loss = call.args[0] if call.args else getattr(call.func, "value", call)
        for statement in block.statements[:backward]:
            match statement:
                case ast.Assign([target], value) if ast.unparse(target) == ast.unparse(loss):
                    yield from _terms(value)
        yield from _terms(loss) if isinstance(loss, ast.BinOp) else ()


def _terms(value: ast.expr) -> Iterator[ast.Name]:
    match value:
        case ast.Name():
            yield value
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            yield from (*_terms(left), *_terms(right))
        case ast.BinOp(ast.Constant(), ast.Mult(), term) | ast.BinOp(term, _, ast.Constant()):
            yield from _terms(term)
