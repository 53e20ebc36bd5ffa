"""Recognising the edits that backpropagate the same losses in other passes, or step later.

Each function builds the block that such an edit would give, and compares it with the new one.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence

from autofix.index.loops import member_variable
from autofix.index.loss_sums import Loop, is_free, plain_loss, running_sum, statements_in
from autofix.index.mentions import imported_name
from autofix.syntax.source import Source

_Block = list[ast.stmt]
_Replacements = Mapping[ast.stmt, Sequence[ast.stmt]]


def joined_passes(old: _Block, new: _Block) -> tuple[ast.stmt, ...]:
    """The `a.backward()` and the later `b.backward()` that have become `(a + b).backward()`."""
    losses = {each: loss for each in old if (loss := plain_loss(each))}
    for first, upper in losses.items() if len(new) == len(old) - 1 else ():
        for second, lower in losses.items():
            joined = _backward(ast.BinOp(upper, ast.Add(), lower))
            if first.lineno < second.lineno and _gives(old, {first: [], second: [joined]}, new):
                return first, second
    return ()


def gathered_passes(
    before: Source, after: Source, old: _Block, new: _Block
) -> tuple[ast.stmt, ...]:
    """A loop and its pass, whose losses now go into a new list that one pass starts from."""
    for statement in new if len(new) == len(old) + 2 else ():
        match statement:
            case ast.Expr(ast.Call(function, [ast.Name(name)], [])) if imported_name(
                after, function
            ) == "torch.autograd.backward" and is_free(before, name):
                empty = ast.parse(f"{name} = []").body[0]
                for loop in (each for each in old if isinstance(each, Loop)):
                    for inner in statements_in(loop):
                        if loss := plain_loss(inner):
                            kept = _method_call(ast.Name(name), "append", loss)
                            if _gives(old, {loop: [empty, loop, statement], inner: [kept]}, new):
                                return loop, inner
    return ()


def split_pass(before: Source, old: _Block, new: _Block) -> tuple[ast.stmt, ...]:
    """The pass of a running sum, in place of which each term is backpropagated in the loop."""
    for statement in old if len(new) == len(old) - 1 else ():
        if (found := running_sum(old, statement)) is None:
            continue
        term, adding = found.term, [found.addition]
        if not isinstance(term, ast.Name):
            bound = {e.id for each in new for e in ast.walk(each) if isinstance(e, ast.Name)}
            term = ast.Name(next((each for each in sorted(bound) if is_free(before, each)), "_"))
            sign = "+=" if isinstance(found.addition, ast.AugAssign) else f"= {found.name} +"
            code = f"{term.id} = ({ast.unparse(found.term)})\n{found.name} {sign} {term.id}"
            adding = ast.parse(code).body if is_free(before, term.id) else []
        share = ast.BinOp(term, found.scaling.op, found.scaling.right) if found.scaling else term
        replacements: dict[ast.stmt, Sequence[ast.stmt]] = {
            found.loop: [*found.zeroes, found.loop],
            found.addition: [*adding, _backward(share)],
            **dict.fromkeys([*found.zeroes, statement], ()),
        }
        if adding and _gives(old, replacements, new):
            return (statement,)
    return ()


def deferred_steps(old: _Block, new: _Block) -> tuple[ast.stmt, ...]:
    """A loop over optimizers and its pass, which is confined while the steps get a second loop."""
    for loop in old if len(new) == len(old) + 1 else ():
        if not isinstance(loop, ast.For) or loop.orelse:
            continue
        member = member_variable(loop.target, loop.iter)
        if member is None or ast.unparse(loop.body[-1]) != f"{member.name}.step()":
            continue
        steps = ast.parse(f"for {member.name} in {member.members}: {member.name}.step()").body
        for statement in loop.body:
            for confined in _confined(statement, member.name):
                changes = {loop: [loop, *steps], statement: [confined], loop.body[-1]: []}
                if _gives(old, changes, new):
                    return loop, statement
    return ()


def _confined(statement: ast.stmt, optimizer: str) -> Iterator[ast.stmt]:
    """The ways to give a backward pass the optimizer's parameters as its `inputs=`."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(_, "backward") as method, given, named)):
            for test in ("", " if p.requires_grad"):
                code = f"[p for group in {optimizer}.param_groups for p in group['params']{test}]"
                inputs = ast.keyword("inputs", ast.parse(code, mode="eval").body)
                yield ast.Expr(ast.Call(method, given, [*named, inputs]))


def _method_call(owner: ast.expr, name: str, *arguments: ast.expr) -> ast.stmt:
    return ast.Expr(ast.Call(ast.Attribute(owner, name), list(arguments), []))


def _backward(loss: ast.expr) -> ast.stmt:
    return _method_call(loss, "backward")


def _gives(old: _Block, replacements: _Replacements, new: _Block) -> bool:
    return _outline(old, replacements) == _outline(new, {})


def _outline(block: _Block, replacements: _Replacements) -> list[object]:
    """The block's code without its layout, once the replacements are made at every depth."""
    found: list[object] = []
    for each in (now for was in block for now in replacements.get(was, [was])):
        if isinstance(each, ast.For | ast.While | ast.If):
            head = [each.target, each.iter] if isinstance(each, ast.For) else [each.test]
            arms = (_outline(arm, replacements) for arm in (each.body, each.orelse))
            found.append((type(each), *map(ast.unparse, head), *arms))
        else:
            found.append(ast.unparse(each))
    return found
