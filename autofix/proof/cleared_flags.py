"""Cleared flag: an `inplace` flag may go if nothing else holds the tensor that it overwrote.

    self.act = nn.ReLU(inplace=True)
    y = self.act(self.conv(x))            # exact without the flag, as nothing keeps the input

This is the argument of `sole_holder.py`, made at every call of the layer or function.
"""

from __future__ import annotations

import ast

from autofix.dataflow.calls import targets
from autofix.dataflow.holders import HolderSearch
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import op_named
from autofix.dataflow.pointees import Pointee, PointeeKind
from autofix.dataflow.program import Program
from autofix.index.mentions import last_name
from autofix.libraries import tables
from autofix.proof.changes import Difference
from autofix.proof.doubts import Doubts, code_of, doubt
from autofix.proof.sole_holder import replacement_doubts, worded
from autofix.proof.subject import ProofSubject, instruction_of

_FOLLOWED = (PointeeKind.LAYER, PointeeKind.INSTANCE, PointeeKind.LEAF, PointeeKind.NONE)


def cleared_flag(subject: ProofSubject, change: Difference) -> Doubts:
    program, setter = subject.program, instruction_of(change.before, change.old[0])
    search = HolderSearch(program)
    if setter.opcode is Opcode.SET_ATTRIBUTE:
        yield from _assigned_flag_doubts(program, change, setter)
        return
    for target in targets(program, setter, None):
        name = target.name if target.kind is PointeeKind.IMPORTED else ""
        if op_named(name) and (given := setter.argument(0, "input")):
            yield from replacement_doubts(subject, change, setter, given)
        elif name.startswith("torch.nn.") and tables.layer(name.rpartition(".")[2]):
            yield from worded(search.of_layer_input(setter))
        else:
            yield doubt("{} may use the `inplace` flag for something else", code_of(setter))


def _assigned_flag_doubts(program: Program, change: Difference, setter: Instruction) -> Doubts:
    """The doubts about an edit of `m.inplace = True`, for each layer that `m` may be."""
    objects = program.points_to(setter.operands[0], None)
    if any(each.kind not in _FOLLOWED for each in objects):
        yield doubt(
            "other code may call the layers of {}, and rely on their working in place",
            code_of(setter),
        )
    layers = [each for each in objects if _has_flag(each) and _loses_flag(change, each.name)]
    search = HolderSearch(program)
    for site in dict.fromkeys(each.site for each in layers if each.site):
        yield from worded(search.of_layer_input(site))


def _has_flag(pointee: Pointee) -> bool:
    spec = tables.layer(pointee.name) if pointee.kind is PointeeKind.LAYER else None
    return spec is not None and "inplace" in spec.init


def _loses_flag(change: Difference, layer: str) -> bool:
    """Whether an edited `if isinstance(m, (A, B)): m.inplace = True` concerns such a layer."""
    old_store, new_store = (
        change.before.statement(change.old[0]),
        change.after.statement(change.new[0]),
    )
    old = _classes_tested(change.before.parents[old_store])
    new = _classes_tested(change.after.parents[new_store])
    flag = new_store.value if isinstance(new_store, ast.Assign | ast.AnnAssign) else None
    is_still_set = isinstance(flag, ast.Constant) and flag.value is True
    return not old or (layer in old and not (is_still_set and layer in new))


def _classes_tested(guard: ast.AST) -> set[str]:
    """The layers that an `if` lets through, if it only asks `isinstance` about torch's own."""
    test = guard.test if isinstance(guard, ast.If) and not guard.orelse else None
    parts = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or) else [test]
    names = set()
    for part in parts:
        match part:
            case ast.Call(ast.Name("isinstance"), [_, classes]):
                names |= {last_name(each) for each in getattr(classes, "elts", [classes])}
            case _:
                return set()
    return names if all(map(tables.layer, names)) else set()
