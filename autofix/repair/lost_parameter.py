"""Repairs for a `Parameter` that is the operand of something, and so is never registered.

What only prepares the first value moves inside the call: `Parameter(x).cuda()` becomes
`Parameter(x.cuda())`. Any other function of it constrains or ties the value for good, and moves
to where the field is read: `self.scale = Parameter(x).exp()` becomes `self.log_scale =
Parameter(x)`, with `self.log_scale.exp()` at each read.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from autofix.index.bindings import bindings
from autofix.index.ingredients import ingredients
from autofix.index.mentions import imported_name, last_name
from autofix.index.project import Project
from autofix.index.scopes import local_names
from autofix.libraries.pytorch.ops import is_cast
from autofix.repair import fields
from autofix.repair.candidates import Candidate, edits_of, quote, retraining
from autofix.rewrite import expressions, statements
from autofix.rewrite.edits import replace
from autofix.syntax.source import Located, Source

_MOVES = ("to", "cuda", "cpu")
_RESHAPES = ("view", "reshape", "flatten", "squeeze", "unsqueeze", "t", "transpose", "permute")
_SCALINGS = ("add", "sub", "mul", "div")
_PREPARES = (*_MOVES, *_RESHAPES, *_SCALINGS, "type", "type_as", "clone", "contiguous")
_DRAWS = ("bernoulli", "dropout", "gumbel_softmax", "multinomial", "normal", "poisson", "rrelu")


def repairs(project: Project, source: Source, value: Located) -> Iterator[Candidate]:
    """`value` holds the call of `Parameter`, and is assigned."""
    if not (steps := _steps(source, value)):
        return
    if all(map(_prepares, steps[1:])):
        yield from wrap_last(source, value)
    else:
        yield from _compute_at_reads(project, source, steps)


def wrap_last(source: Source, value: Located) -> Iterator[Candidate]:
    if steps := _steps(source, value):
        call, data = steps[0], getattr(steps[0], "args", [])[0]
        converted = _with(source, value, call, expressions.operand(source, data))
        edit = replace(source, value, _with(source, call, data, converted))
        change = "It then learns, and the `state_dict` gains its key."
        yield retraining((edit,), "Move the operation inside `Parameter(...)`.", change)


def _steps(source: Source, value: Located) -> list[ast.expr]:
    """The only call of `Parameter`, and then each operation on it up to the whole value."""
    calls = [e for e in ast.walk(value) if isinstance(e, ast.Call) and last_name(e) == "Parameter"]
    if len(calls) != 1 or not calls[0].args or calls[0] is value:
        return []
    inside = set(ast.walk(value))
    return [
        each
        for each in source.ancestors(calls[0])
        if each in inside and isinstance(each, ast.expr)
        if each is not getattr(source.parents[each], "func", None)
    ]


def _with(source: Source, whole: Located, part: Located, code: str) -> str:
    (start, end), (first, last) = source.offsets(whole), source.offsets(part)
    return source.text[start:first] + code + source.text[last:end]


def _prepares(step: ast.expr) -> bool:
    if isinstance(step, ast.BinOp):
        return isinstance(step.op, ast.Add | ast.Sub | ast.Mult | ast.Div)
    name = last_name(step)
    return isinstance(step, ast.UnaryOp) or name in _PREPARES or is_cast(name)


def _is_move(source: Source, node: ast.AST) -> bool:
    """Whether the node is a call that changes the device and nothing else."""
    if not isinstance(node, ast.Call) or last_name(node) not in _MOVES or len(node.args) > 1:
        return False
    given = (e for each in (*node.args, *node.keywords) for e in ingredients(source, each))
    names = (getattr(each, "attr", None) or getattr(each, "arg", None) or "" for each in given)
    return not any(name == "dtype" or is_cast(name) for name in names)


def _compute_at_reads(
    project: Project, source: Source, steps: Sequence[ast.expr]
) -> Iterator[Candidate]:
    call, value = steps[0], steps[-1]
    field = fields.set_by(project, source, source.statement(value))
    if field is None or value is not getattr(source.statement(value), "value", None):
        return
    # The moves that end or start the expression go to the data, as a module moves its parameters.
    kept = list(steps)
    while _is_move(source, kept[-1]):
        kept.pop()
    while last_name(kept[1]) in _MOVES or is_cast(last_name(kept[1])):
        del kept[0]
    moves = [each for each in steps[1:] if each not in kept[1:]]
    formula, operand = kept[-1], kept[0]
    renewals = [each for each in field.writes if _is_renewed_by_a_move(source, each)]
    if len(renewals) < len(field.writes) or not _is_repeatable(field, formula, operand):
        return
    is_logarithm = len(kept) == 2 and last_name(formula) == "exp"
    name = f"{'log' if is_logarithm else 'raw'}_{field.name.lstrip('_')}"
    if fields.is_taken(field, name):
        return
    data = getattr(call, "args", [])[0]
    suffix = "".join(_with_receiver_dropped(source, each) for each in moves)
    moved = expressions.operand(source, data) + suffix if moves else source.segment(data)
    code = _with(source, formula, operand, f"self.{name}")
    code = ast.unparse(ast.parse(f"({code})")) if "\n" in code else code
    dropped = [source.statement(each.node) for each in renewals]
    reads = fields.reading_as(field, formula, code, without=dropped)
    edits = edits_of(
        replace(source, field.target, f"self.{name}"),
        replace(source, value, _with(source, call, data, moved)),
        *(statements.remove(source, each) for each in dropped),
        reads,
    )
    summary = f"Register the parameter as `self.{name}`, and compute `{code}` at each use."
    change = (
        f"{quote(source, field.target)} then learns with the module's other parameters, and the "
        f"`state_dict` gains the key `{name}`."
    )
    change += " It then follows its module's device." * bool(dropped)
    yield retraining(edits, summary, change)


def _with_receiver_dropped(source: Source, call: ast.expr) -> str:
    arguments = source.text[
        source.offsets(getattr(call, "func", call))[1] : source.offsets(call)[1]
    ]
    return f".{last_name(call)}{arguments}"


def _is_renewed_by_a_move(source: Source, write: fields.Access) -> bool:
    """Whether a write is like `self.x = self.x.to(y.device)`, which a parameter does not need."""
    match write.source.statement(write.node):
        case ast.Assign([target], ast.Call(ast.Attribute(receiver)) as call) if write.is_own:
            return ast.unparse(receiver) == ast.unparse(target) and _is_move(source, call)
    return False


def _is_repeatable(field: fields.Field, formula: ast.expr, operand: ast.expr) -> bool:
    """Whether the formula means the same in any method and at any time, but for its operand."""
    source, skipped = field.source, set(ast.walk(operand))
    own = local_names(source, field.constructor)
    for node in (each for each in ast.walk(formula) if each not in skipped):
        if isinstance(node, ast.Name) and (node.id in own or not _is_fixed(source, node.id)):
            return False
        if isinstance(node, ast.Call):
            name, library = last_name(node), imported_name(source, node.func) or ""
            takes_operand = operand in ast.walk(node)
            is_known = library.startswith("torch." if takes_operand else "math.")
            if not (is_known or operand in ast.walk(node.func)):
                return False
            if name.endswith("_") or name.startswith(("rand", *_DRAWS)):
                return False
    return True


def _is_fixed(source: Source, name: str) -> bool:
    """Whether the file binds the global name only by imports, or once to a literal."""
    binders = bindings(source).by_name.get(name, [])
    if len(binders) == 1 and isinstance(getattr(binders[0], "value", None), ast.Constant):
        return True
    return bool(binders) and all(isinstance(e, ast.Import | ast.ImportFrom) for e in binders)
