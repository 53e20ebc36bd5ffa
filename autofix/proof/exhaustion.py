"""Whether the runs have met all the code of a program, so that what they saw is all there is.

Only then may an argument take a callee, a dtype or a tensor to be what the runs showed.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix import limits
from autofix.domain.assumptions import Gap
from autofix.domain.reach import reachable
from autofix.domain.tensors import Tensor
from autofix.domain.values import Dict, Function, NonTensor, Seq, Value, constant
from autofix.index.bindings import bindings
from autofix.index.mentions import last_name
from autofix.index.scopes import Scope, own_nodes, scope_of
from autofix.proof.callees import members_of
from autofix.proof.changes import Difference
from autofix.proof.coverage import Coverage
from autofix.proof.doubts import Doubts, code_at, code_of
from autofix.proof.sight import Sight, class_around
from autofix.syntax.source import FunctionNode, Source

_ONLY_SHOWS = frozenset({"print", "format", "str", "len", "float", "item", "exit"})
_CUTS_SHORT = (Gap.STEP_LIMIT, Gap.DEPTH_LIMIT, Gap.MODULE_LIMIT, Gap.SIZE_LIMIT, Gap.SHORT_SAMPLE)


def exhaustion_doubts(sight: Sight, change: Difference) -> Doubts:
    coverage = sight.coverage
    if not sight.is_whole_program:
        yield "the whole program is not in sight, and may use this code in other ways"
    for each in coverage.assumptions(*_CUTS_SHORT):
        yield f"{code_of(each.point)} could not be followed to its end"
    arms = list(coverage.open_arms(_acts))
    for source, branching, _ in arms[limits.FORCED_RUNS :]:
        yield f"{code_at(source, branching.test)}, like many other tests, went only one way"
    yield from coverage.widening_doubts(_acts)
    for source, piece in _unrun(sight):
        yield f"{code_at(source, piece)} was not run, and may change what this code is given"
    yield from _unpicked_values(coverage)
    function = scope_of(change.after, change.new[0])
    names = {getattr(each, "name", "") for each in (function, class_around(change.after, function))}
    for source, node in sight.unrun_mentions(names - {"", "forward", "__init__"}):
        if not _is_dead(coverage, source, node) and not _is_namesake(source, node, change.after):
            yield f"{code_at(source, node)} uses this code too, and was not run"


def _acts(source: Source, scope: Scope, piece: ast.AST) -> bool:
    """Whether it may do more than show something, or leave."""
    return not isinstance(piece, (ast.Raise, ast.Assert)) and (
        isinstance(piece, (ast.expr, ast.Return))
        or any(
            last_name(node) not in _ONLY_SHOWS
            if isinstance(node, ast.Call)
            else isinstance(node, (ast.IfExp, ast.Return))
            or isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))
            for node in ast.walk(piece)
        )
    )


def _unrun(sight: Sight) -> Iterator[tuple[Source, ast.AST]]:
    coverage = sight.coverage
    scopes = dict(coverage.scopes)
    for assumption in coverage.assumptions(Gap.UNSEEN_CALL):  # it may call what it is given
        functions = (each for each in assumption.objects if isinstance(each, Function))
        scopes |= {f.node: f.scope.source for f in functions if not f.scope.source.is_model}
    for scope, source in scopes.items():
        body: list[ast.AST] = [scope.body] if isinstance(scope, ast.Lambda) else [*scope.body]
        yield from ((source, each) for each in coverage.unrun(body) if _acts(source, scope, each))
    # An imported module runs on demand, so a statement that binds no name is never asked for.
    for source in {each for each in coverage.scopes.values() if each.tree not in coverage.scopes}:
        for piece in coverage.unrun(source.tree.body):
            is_binding = isinstance(piece, (FunctionNode, ast.ClassDef, ast.Import, ast.ImportFrom))
            is_binding |= all(isinstance(t, ast.Name) for t in getattr(piece, "targets", [piece]))
            if not is_binding and _acts(source, source.tree, piece):
                yield source, piece


def _is_namesake(source: Source, node: ast.AST, edited: Source) -> bool:
    binders = bindings(source).by_name.get(getattr(node, "id", ""), ())
    is_defined = all(isinstance(each, (FunctionNode, ast.ClassDef)) for each in binders)
    return source.path != edited.path and bool(binders) and is_defined


def _is_dead(coverage: Coverage, source: Source, node: ast.AST) -> bool:
    """In a file of the program, but in a function that nothing calls."""
    is_own = any(source.path == each.path for each in coverage.scopes.values())
    is_base = isinstance(source.parents[node], ast.ClassDef)
    return is_own and (is_base or scope_of(source, node) not in coverage.scopes)


def _unpicked_values(coverage: Coverage) -> Doubts:
    """A later step may pick a member of another sort than those that the runs picked."""
    for scope, source in coverage.scopes.items():
        for node in own_nodes(scope):
            match node:
                case ast.Subscript(table, key, ast.Load()):
                    default = []
                case ast.Call(ast.Attribute(table, "get" | "pop"), [key, *given]):
                    default = [each for one in given for each in coverage.values.get(one, ())]
                case ast.Call(ast.Name("getattr"), [_, key, *_]) if not isinstance(
                    key, ast.Constant
                ):
                    yield f"{code_at(source, node)} may pick something else later on"
                    continue
                case _:
                    continue
            holders = [
                each for each in coverage.values.get(table, ()) if isinstance(each, (Seq, Dict))
            ]
            members = [m for each in holders for m in members_of(each)] + default
            picked = {_sort(each) for each in reachable(coverage.values.get(node, ()))}
            is_computed = any(isinstance(each, ast.Name) for each in ast.walk(key))
            if holders and is_computed and not picked.issuperset(map(_sort, members)):
                yield f"{code_at(source, node)} may pick something else later on"


def _sort(value: Value) -> object:
    """Two numbers, or two tensors of one dtype, are as good as each other."""
    if isinstance(value, Tensor):
        return value.dtype
    is_plain = isinstance(value, NonTensor) or isinstance(constant(value), (int, float, str))
    return "plain" if is_plain else value
