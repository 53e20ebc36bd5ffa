"""Whether a tensor that is detached for numpy was only meant to be looked at."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.analysis.runs import Run
from autofix.domain.reach import reachable
from autofix.domain.tensors import Tensor
from autofix.domain.values import Const, Dict, NonTensor, Seq, Value
from autofix.index.mentions import imported_name, last_name
from autofix.model.hazards import WriteKind
from autofix.proof.coverage import trace_of
from autofix.proof.doubts import Doubts, code_at
from autofix.proof.sight import Sight
from autofix.syntax.source import Source

_COMPUTING = ("numpy.", "torch.", "math.", "scipy.")
_KEEPS_MEMORY = ("numpy", "cpu", "asarray", "reshape", "squeeze", "ravel", "transpose", "T")


def conversion_doubts(sight: Sight, source: Source, detached: ast.Call) -> Doubts:
    code = code_at(source, detached)
    if not sight.coverage.pairs:
        yield f"a loss may depend on {code}, and would get no gradient through it"
    for pair in sight.coverage.pairs:
        trained = {node for each in pair.after.machine.autograd.backwards for node in each.visited}
        if any(
            isinstance(v, Tensor) and v.node in trained
            for v in _derived(sight, pair.after, detached)
        ):
            yield f"a loss depends on {code}, and gets no gradient through it"
        yield from _sharing_doubts(sight, pair.after, source, detached)


def _derived(sight: Sight, one: Run, start: ast.AST) -> Iterator[Value]:
    """What is computed from the expression by arithmetic, as against by a simulator."""
    found: set[Value] = set()
    tainted: set[ast.AST] = set()
    sources = {
        node: source for scope, source in sight.coverage.scopes.items() for node in ast.walk(scope)
    }
    for node, value in trace_of(one).values:
        inner = [each for each in ast.iter_child_nodes(node) if each in tainted]
        is_method = isinstance(node, ast.Call) and getattr(node.func, "value", None) in tainted
        if isinstance(node, ast.Call) and not is_method and node in sources:
            name = imported_name(sources[node], node.func) or ""
            is_builtin = last_name(node) in ("float", "abs", "sum", "max", "min")
            inner = inner if is_builtin or name.startswith(_COMPUTING) else []
        is_held = isinstance(value, (Seq, Dict)) and not found.isdisjoint(reachable([value]))
        tainted.discard(node)
        if node is start or value in found or inner or is_method or is_held:
            tainted.add(node)
            if not isinstance(value, Const) and value not in found:
                found.add(value)
                yield value


def _sharing_doubts(sight: Sight, one: Run, source: Source, detached: ast.Call) -> Doubts:
    """On the CPU the array is the tensor's own memory, which the error kept the program from."""
    outer: ast.AST = detached
    while last_name(parent := source.parents[outer]) in _KEEPS_MEMORY:
        outer = parent
    values = trace_of(one).values
    arrays = {value for node, value in values if node is outer and isinstance(value, NonTensor)}
    for node, value in values:
        for home in set(sight.coverage.scopes.values()) if value in arrays else ():
            user = home.parents.get(node)
            is_stored = isinstance(getattr(user, "ctx", None), ast.Store)
            if (is_stored and getattr(user, "value", None) is node) or getattr(
                user, "target", None
            ) is node:
                yield f"{code_at(home, home.statement(node))} writes to the tensor's own memory"
    tensors = [value for node, value in values if node is detached and isinstance(value, Tensor)]
    user = source.parents[outer]
    is_kept = last_name(user) in ("append", "insert", "add") or isinstance(
        user, (ast.Assign, ast.Tuple, ast.List, ast.Dict)
    )
    if is_kept and any(w.kind is WriteKind.STEP for each in tensors for w in each.storage.writes):
        yield f"{code_at(source, outer)} is kept, and changes whenever the weights do"
