"""Repairs read from the syntax alone, for hazards that the interpreter does not see."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from autofix.model.equivalence import Equivalence
from autofix.model.hazards import Hazard, HazardKind, Retainer, WriteKind
from autofix.model.locations import Stack
from autofix.repair.candidates import Candidate, RepairContext, edits_of, quote
from autofix.repair.updates import may_cross
from autofix.rewrite import expressions, statements
from autofix.runtime.claims import Claim
from autofix.runtime.locator import Locator, shared_depth, written_by
from autofix.runtime.retention import Retention
from autofix.syntax.source import Source

_OPENS_UPDATE = re.compile(r"zero_grad\(|backward\(|clip_grad|unscale_\(")
_CLOSES_UPDATE = re.compile(r"clip_grad|unscale_\(|\.step\(|scaler\.update\(")
_TRUNCATES = "The values are kept, but gradients stop at the boundary between updates."


def candidates_for(locator: Locator, claim: Claim) -> list[Candidate]:
    """The most readable first. None has been checked."""
    hazard = claim.hazard
    found = list(claim.rule.repairs(RepairContext(locator.project, hazard, None)))
    if claim.retention:
        found += _cut_graph(locator, hazard, claim.retention)
    elif hazard.kind is HazardKind.FREED:
        found += _detach_operands(locator, hazard)
    elif hazard.kind is HazardKind.TO_NUMPY:
        found += _detach_for_numpy(locator, hazard)
    elif hazard.on_weights:
        found += _reorder(locator, hazard)
        found += _detach_operands(locator, hazard)
        found += _clone_at_save(locator, hazard) if hazard.write is not WriteKind.STEP else ()
    elif hazard.written:
        clones = [_clone_before_write(locator, hazard), _clone_at_save(locator, hazard)]
        for group in clones[:: -1 if hazard.saves_and_writes_in_one_statement else 1]:
            found += group
    return list({each.edits: each for each in found if each.edits}.values())


def _operands(source: Source, node: ast.AST) -> list[ast.expr]:
    """The expressions that may hand a tensor to the operation."""
    given: list[ast.AST | None] = [getattr(node, name, None) for name in ("left", "right", "slice")]
    if isinstance(node, ast.AugAssign):
        given = [node.value]
    elif isinstance(node, ast.Call):
        given = [*node.args, getattr(node.func, "value", None), *(k.value for k in node.keywords)]
    imported = {
        (alias.asname or alias.name).partition(".")[0]
        for alias in ast.walk(source.tree)
        if isinstance(alias, ast.alias)
    }
    return [
        each
        for each in given
        if isinstance(each, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
        if isinstance(each, ast.Call) or source.segment(each).partition(".")[0] not in imported
        if source.segment(each) != "self"
    ]


def _clone_before_write(locator: Locator, hazard: Hazard) -> Iterator[Candidate]:
    source, node = locator.syntax(hazard.written[-1])
    reason = "The write goes to a copy, and everything after it reads that copy."
    target = written_by(node)
    if target is None or source.segment(target) == "self":
        return
    name = source.segment(target)
    edit = statements.insert_before(source, source.statement(node), f"{name} = {name}.clone()")
    yield Candidate((edit,), f"Clone `{name}` before it is written.", reason)


def _clone_at_save(locator: Locator, hazard: Hazard) -> Iterator[Candidate]:
    reason = "The backward pass gets a copy, which the later write leaves alone."
    target = hazard.written and written_by(locator.syntax(hazard.written[-1])[1])
    word = re.split(r"\W", ast.unparse(target))[-1] if target else ""
    for place in hazard.saved[:-3:-1]:
        source, node = locator.syntax(place)
        is_call = isinstance(node, ast.Call | ast.BinOp)
        result = [node] if isinstance(node, ast.expr) and is_call else []
        operands = sorted(_operands(source, node), key=lambda n: word not in source.segment(n))
        for each in result if hazard.saved_result else operands:
            edit = expressions.call_method_on(source, each, "clone()")
            yield Candidate((edit,), f"Clone {quote(source, each)} where it is saved.", reason)


def _detach_operands(locator: Locator, hazard: Hazard) -> Iterator[Candidate]:
    """The gradient that flows into the saving call may be one that nothing uses."""
    if not hazard.saved or not hazard.backward:
        return
    source, node = locator.syntax(hazard.saved[shared_depth(hazard.saved, hazard.backward)])
    reason = "No step uses the gradient that flowed there."
    bound = {
        each.id
        for target in getattr(source.statement(node), "targets", ())
        for each in ast.walk(target)
        if isinstance(each, ast.Name)
    }
    uses = [
        each
        for each in ast.walk(source.function(node) or source.tree)
        if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)
        if each.id in bound and each.lineno > node.lineno
        if not isinstance(source.parents[each], ast.Attribute)
    ]
    for each in [*([node] if isinstance(node, ast.Call) else []), *uses[:2]]:
        edit = expressions.call_method_on(source, each, "detach()")
        yield Candidate((edit,), f"Detach {quote(source, each)}.", reason)


def _detach_for_numpy(locator: Locator, hazard: Hazard) -> Iterator[Candidate]:
    source, node = locator.syntax(hazard.blame)
    for each in _operands(source, node):
        edit = expressions.call_method_on(source, each, "detach()")
        yield Candidate((edit,), f"Detach {quote(source, each)}.", "The values are the same.")


def _siblings(
    locator: Locator, first: Stack, second: Stack
) -> tuple[Source, list[ast.stmt], int, int] | None:
    """The block in which two places lie in different statements, and their positions."""
    if not first or not second:
        return None
    depth = shared_depth(first, second)
    (source, node), (_, other) = locator.syntax(first[depth]), locator.syntax(second[depth])
    around_other = set(source.ancestors(other))
    for statement in source.ancestors(node):
        if isinstance(statement, ast.stmt) and statement not in around_other:
            block = source.block(statement)
            if holder := next((each for each in block if each in around_other), None):
                return source, block, block.index(statement), block.index(holder)
    return None


def _reorder(locator: Locator, hazard: Hazard) -> Iterator[Candidate]:
    layout = _siblings(locator, hazard.written, hazard.backward)
    if layout is None or layout[2] > layout[3]:
        return
    source, block, write, backward = layout
    texts = [source.segment(statement) for statement in block]
    reason = "Every step still gets the gradients of the same losses."

    def moved(first: int, last: int, anchor: int, summary: str) -> Candidate:
        is_down, own = anchor > last, block[first : last + 1]
        crossed = block[last + 1 : anchor + 1] if is_down else block[anchor:first]
        edits = statements.move(source, own, block[anchor], after=is_down)
        return Candidate(edits_of(edits) if may_cross(own, crossed) else (), summary, reason)

    def start_of(position: int, floor: int) -> int:
        while position > floor and _OPENS_UPDATE.search(texts[position - 1]):
            position -= 1
        return position

    end = _end_of_update(source, block, backward)
    top = start_of(write, 0)
    while top and re.search(r"\.step\(", texts[top - 1]):  # updates that stand in a row
        top = start_of(top - 1, 0)
    if hazard.write is WriteKind.STEP:
        summary = f"Run the update with {quote(source, block[backward])} first."
        for anchor in dict.fromkeys((start_of(write, 0), top)):
            yield moved(start_of(backward, write + 1), end, anchor, summary)
        summary = f"Move the update with {quote(source, block[write])} below the other."
        yield moved(start_of(write, 0), write, end, summary)
    yield moved(
        write, write, backward, f"Move {quote(source, block[write])} below the backward pass."
    )


def _end_of_update(source: Source, block: list[ast.stmt], position: int) -> int:
    while position + 1 < len(block) and _CLOSES_UPDATE.search(source.segment(block[position + 1])):
        position += 1
    return position


def _cut_graph(locator: Locator, hazard: Hazard, retention: Retention) -> Iterator[Candidate]:
    source, node = locator.syntax(retention.place)
    cut = Candidate(
        (), "", "No step uses the gradient that flowed there.", Equivalence.SAME_PARAMETERS
    )
    if retention.retainer is Retainer.STORE:
        members = [each for value in retention.values for each in getattr(value, "elts", [value])]
        members = [each for each in members if not isinstance(each, ast.Constant | ast.Starred)]
        for chosen in (members, *([each] for each in members)):
            edits = tuple(expressions.call_method_on(source, each, "detach()") for each in chosen)
            codes = " and ".join(quote(source, each) for each in chosen)
            change = "The stored values become constants: no gradient flows back through them."
            yield replace(
                cut, edits=edits, summary=f"Detach {codes} before it is kept.", change=change
            )
        return
    statement = source.statement(node)
    anchors = [statement]
    same_function = [
        s for s in hazard.backward if (s.path, s.scope) == (source.path, retention.place.scope)
    ]
    if retention.retainer is Retainer.STATE and (
        layout := _siblings(locator, (retention.place,), tuple(same_function[-1:]))
    ):
        # After the update, so that gradients still flow through time within it.
        anchors.insert(0, layout[1][_end_of_update(source, layout[1], layout[3])])
    # What a recurrent call is given and gives back is the state.
    read = {
        source.segment(n)
        for n in ast.walk(getattr(statement, "value", statement))
        if isinstance(n, ast.expr)
    }
    names = sorted(
        map(source.segment, reversed(retention.values)), key=lambda name: name not in read
    )
    carried = [name for name in names if name in read] or names[:1]
    forms = ["{0} = {0}.detach()", "{0} = tuple(part.detach() for part in {0})"]
    if any(_is_given_a_tuple(source, name) for name in carried):
        forms.reverse()
    for anchor in anchors:
        for form in forms:
            edits = tuple(statements.insert_after(source, anchor, form.format(n)) for n in carried)
            codes = " and ".join(f"`{name}`" for name in carried)
            yield replace(
                cut, edits=edits, summary=f"Detach {codes} between updates.", change=_TRUNCATES
            )


def _is_given_a_tuple(source: Source, name: str) -> bool:
    return any(
        isinstance(node.value, ast.Tuple) and name in map(source.segment, node.targets)
        for node in ast.walk(source.tree)
        if isinstance(node, ast.Assign)
    )
