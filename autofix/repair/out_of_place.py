"""Repairs that compute a new tensor where the program wrote to an old one."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator

from autofix.index.mentions import imported_name, last_name, mentions
from autofix.libraries import tables
from autofix.model.equivalence import Equivalence
from autofix.model.hazards import WriteKind
from autofix.repair.candidates import Candidate, RepairContext, edits_of, quote
from autofix.repair.idioms import called_name, is_operand, is_repeatable
from autofix.rewrite import expressions, statements
from autofix.rewrite.edits import Edit, replace
from autofix.syntax.source import Located, Source

_SAME_VALUES = "The values are the same; the result just lives in a new tensor."
_SAME_LAYER = (
    "The layer computes the same values, and nothing relies on its input being overwritten."
)
_SAME_DISTRIBUTION = (
    "Any other masks have the same distribution, and nothing relies on the overwritten input."
)
_UNSEEN_WRITE = "After the fix, later code that reads the tensor gets its old values."
_OTHER_RESULTS = (
    "Results may change: other names for the tensor keep the old values, or the dtype widens."
)
_MAKERS = {
    ("zero_", 0): "zeros_like",
    ("fill_", 1): "full_like",
    ("normal_", 0): "randn_like",
    ("uniform_", 0): "rand_like",
}
"""The function that makes a tensor anew, by the method that refills it and its arity."""


def compute_anew(context: RepairContext) -> Iterator[Candidate]:
    located = context.hazard.written and context.locate(context.hazard.written[-1])
    if not located:
        return
    source, node = located
    if isinstance(node, ast.AugAssign) and context.hazard.write is WriteKind.AUGMENTED:
        target: ast.expr = node.target
        if isinstance(target, ast.Attribute) and target.attr == "data":
            target = target.value
        if is_repeatable(target):
            edits = edits_of(expressions.expand_augmented(source, node, target))
            summary = f"Compute {quote(source, target)} out of place."
            yield Candidate(edits, summary, _SAME_VALUES)
    elif isinstance(node, ast.Call):
        yield from _noting_masks(context, _out_of_place_call(source, node))


def compute_and_cast(context: RepairContext) -> Iterator[Candidate]:
    """Where the operand may be wider, a cast gives the dtype that `x += y` would have kept."""
    match context.locate(context.hazard.written[-1]) if context.hazard.written else None:
        case source, ast.AugAssign(ast.Name(name) as target) as write:
            if expanded := expressions.expand_augmented(source, write, target):
                code = f"{name} = ({_assigned_text(expanded)}).to({name}.dtype)"
                summary = f"Compute `{name}` out of place, in the dtype that it had."
                yield Candidate((replace(source, write, code),), summary, _SAME_VALUES)


def _assigned_text(assignment: Edit) -> str:
    return assignment.text.partition("=")[2].strip()


def rebuild_list(context: RepairContext) -> Iterator[Candidate]:
    """Rebuild the list in `for h in hs: h *= c`, which a new `h` alone would never reach."""
    located = context.hazard.written and context.locate(context.hazard.written[-1])
    if not located:
        return
    source, loop = located[0], located[0].parents[located[1]]
    match loop:
        case ast.For(
            ast.Name(member), ast.Name(listed), [ast.AugAssign(ast.Name() as target) as write], []
        ) if target.id == member and "#" not in source.segment(loop):
            expanded = expressions.expand_augmented(source, write, target)
        case _:
            return
    if expanded is None:
        return
    members = f"[{_assigned_text(expanded)} for {member} in {listed}]"
    for place in (listed, f"{listed}[:]"):  # The second is for a list that others hold too.
        edits = (replace(source, loop, f"{place} = {members}"),)
        yield Candidate(edits, f"Compute the members of `{listed}` out of place.", _SAME_VALUES)


def _noting_masks(context: RepairContext, found: Iterator[Candidate]) -> Iterator[Candidate]:
    """Warn in a dropout's summary that on CUDA the out-of-place form draws other masks."""
    for each in found:
        if context.hazard.writer == "dropout_":
            summary = f"{each.summary[:-1]} (on CUDA, dropout may then draw other random masks)."
            each = dataclasses.replace(each, summary=summary, reason=_SAME_DISTRIBUTION)
        yield each


def _out_of_place_call(source: Source, call: ast.Call) -> Iterator[Candidate]:
    name = getattr(call.func, "attr", "")
    spec, out = tables.op(name), next((k.value for k in call.keywords if k.arg == "out"), None)
    if out is not None:
        edit, written = expressions.drop_argument(source, call, "out"), out
        summary = f"Rebind {quote(source, out)} instead of passing it as `out=`."
    elif spec is not None and spec.out_of_place and isinstance(call.func, ast.Attribute):
        edit, written = expressions.rename_method(source, call, spec.out_of_place), call.func.value
        summary = f"Use `{spec.out_of_place}` instead of `{name}`."
        if call.args and imported_name(source, written):
            written = call.args[0]  # `torch.relu_(x)` writes to its argument, not to `torch`.
        while isinstance(written, ast.Call) and getattr(written.func, "attr", "").endswith("_"):
            written = getattr(written.func, "value", written)
    else:
        return
    statement = source.statement(call)
    if getattr(written, "attr", "") == "data":
        return  # rebinding `.data` would hide the change from autograd all the same
    is_discarded = (
        isinstance(statement, ast.Expr) and source.offsets(statement)[0] == source.offsets(call)[0]
    )
    if is_discarded:
        if not (edit and isinstance(written, ast.Name | ast.Attribute) and is_repeatable(written)):
            return
        edit = Edit(edit.path, edit.start, edit.end, f"{source.segment(written)} = {edit.text}")
    if rest := list(_rest_of_chain(source, call)):
        whole = f"{summary[:-1]}, and likewise in the rest of the chain."
        yield Candidate(edits_of(edit, rest), whole, _SAME_VALUES)
    yield Candidate(edits_of(edit), summary, _SAME_VALUES)


def _rest_of_chain(source: Source, call: ast.AST) -> Iterator[Edit]:
    """The edits that take the underscore off each later call in `x.mul_(2).sub_(1)`."""
    while isinstance(method := source.parents[call], ast.Attribute):
        call, spec = source.parents[method], tables.op(method.attr)
        if not (spec and spec.out_of_place and getattr(call, "func", None) is method):
            return
        end = source.offsets(method)[1]
        yield Edit(source.path, end - len(method.attr), end, spec.out_of_place)


def clear_flag(context: RepairContext) -> Iterator[Candidate]:
    return _noting_masks(context, _cleared_flags(context))


def _cleared_flags(context: RepairContext) -> Iterator[Candidate]:
    source, node = context.locate(context.hazard.blame) or (None, None)
    if source is None:
        return
    edit = None
    if isinstance(node, ast.Call):
        flag = next((each.value for each in node.keywords if each.arg == "inplace"), None)
        last = node.args[-1] if node.args and flag is None else None
        if isinstance(flag, ast.Constant):
            edit = expressions.drop_argument(source, node, "inplace") or replace(
                source, flag, "False"
            )
        elif flag is not None:
            edit = replace(source, flag, "False")
        elif isinstance(last, ast.Constant) and last.value is True:
            edit = expressions.drop_argument(source, node, len(node.args) - 1)
    elif isinstance(node, ast.Attribute) and isinstance(
        setting := source.parents[node], ast.Assign
    ):
        edit = replace(source, setting.value, "False") if len(setting.targets) == 1 else None
        yield from _spare_class(source, setting, context.hazard.writer)
    if not (discarded := _discarded_calls(context)):
        yield Candidate(edits_of(edit), "Set `inplace=False` on the layer.", _SAME_LAYER)
        return
    uses = []
    for home, call in discarded:
        start = home.offsets(call)[0]
        uses.append(Edit(home.path, start, start, f"{home.segment(call.args[0])} = "))
    summary = "Set `inplace=False` on the layer, and use its result at each call."
    yield Candidate(edits_of(edit, uses), summary, _SAME_LAYER)


def _spare_class(source: Source, setting: ast.Assign, writer: str) -> Iterator[Candidate]:
    """Where one `if` makes several kinds of layer in-place, the others can stay so."""
    match source.parents[setting]:
        case ast.If(ast.BoolOp(ast.Or(), [one, other]) as whole, [_], []):
            classes = [getattr(each, "args", [each])[-1] for each in (one, other)]
        case ast.If(ast.Call(_, [_, ast.Tuple([one, other]) as whole]), [_], []):
            classes = [one, other]
        case _:
            return
    for dropped, kept in zip(classes, (other, one), strict=True):
        layer = tables.layer(last_name(dropped))
        if layer and f"{layer.op}_" == writer:
            edits = edits_of(replace(source, whole, source.segment(kept)))
            yield Candidate(edits, f"Stop making {quote(source, dropped)} in-place.", _SAME_LAYER)


def despite_readers(context: RepairContext) -> Iterator[Candidate]:
    """The last resort for `y = x.exp_()`, which may never have been meant to change `x`.

    `x += y` is more often meant to, so its plain form is only offered beside a clone.
    """
    located = context.hazard.written and context.locate(context.hazard.written[-1])
    if not located:
        return
    is_value_used = isinstance(located[1], ast.Call) and is_operand(*located)
    if is_value_used or _is_read_later(*located):
        is_layer = context.hazard.write is WriteKind.LAYER
        for each in clear_flag(context) if is_layer else compute_anew(context):
            yield Candidate(
                each.edits,
                each.summary,
                each.reason,
                Equivalence.SAME_LOSSES,
                _UNSEEN_WRITE if is_value_used else _OTHER_RESULTS,
                is_second_choice=not is_value_used,
                is_likely_meant=is_value_used and _is_inner_term(*located),
            )


def _is_inner_term(source: Source, write: Located) -> bool:
    """Whether a write is there for its value, as in `relu(x.sub_(y))`."""
    is_method = called_name(write).endswith("_")
    return is_method and isinstance(source.parents[write], ast.Call | ast.BinOp)


def _is_read_later(source: Source, write: Located) -> bool:
    if not (isinstance(write, ast.AugAssign) and isinstance(write.target, ast.Name)):
        return False
    nodes = ast.walk(source.function(write) or source.tree)
    later = (each for each in nodes if isinstance(each, ast.Name) and each.lineno > write.lineno)
    return any(each.id == write.target.id and isinstance(each.ctx, ast.Load) for each in later)


def _discarded_calls(context: RepairContext) -> list[tuple[Source, ast.Call]]:
    """If the write is a statement like `self.drop(x)`, all those of the same layer."""
    located = context.hazard.written and context.locate(context.hazard.written[-1])
    if not located or not isinstance(call := located[1], ast.Call) or not _is_discarded(*located):
        return []
    project, name = context.project, called_name(call)
    if getattr(getattr(call.func, "value", None), "id", "") != "self":
        return [(located[0], call)]
    found = [
        (s, n) for s, n in mentions(project, project.paths, [name]) if isinstance(n, ast.Attribute)
    ]
    if sum(isinstance(node.ctx, ast.Store) for _, node in found) > 1:
        return [(located[0], call)]  # the others may be other layers
    calls = ((source, source.parents[node]) for source, node in found)
    return [(s, each) for s, each in calls if isinstance(each, ast.Call) and _is_discarded(s, each)]


def _is_discarded(source: Source, call: ast.AST) -> bool:
    given = getattr(call, "args", [])[:1]
    is_named = any(isinstance(each, ast.Name) for each in given)
    return is_named and isinstance(source.parents[call], ast.Expr)


def fresh_buffer(context: RepairContext) -> Iterator[Candidate]:
    """A buffer that is refilled whole needs no copy of its old values."""
    located = context.hazard.written and context.locate(context.hazard.written[-1])
    if not located:
        return
    source, statement = located[0], located[0].statement(located[1])
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Attribute() as buffer, method), given, [])):
            if (maker := _MAKERS.get((method, len(given)))) and buffer.attr != "data":
                function, imports = statements.torch_name(source, maker)
                name, *rest = map(source.segment, (buffer, *given))
                code = f"{name} = {function}({', '.join([name, *rest])})"
                yield Candidate(
                    edits_of(replace(source, statement, code), imports),
                    f"Give `{name}` a new tensor instead of refilling it.",
                    _SAME_VALUES,
                    Equivalence.SAME_LOSSES,
                    "Code that keeps the old tensor no longer sees the new values.",
                )
