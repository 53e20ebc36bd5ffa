"""Whether a tensor that is detached for numpy was only meant to be looked at."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator

from autofix.analysis.runs import Run
from autofix.domain.reach import reachable
from autofix.domain.tensors import Tensor
from autofix.domain.values import Const, Dict, Seq, Value
from autofix.index.mentions import imported_name, last_name
from autofix.index.scopes import Scope, own_nodes, scope_of
from autofix.proof.coverage import trace_of
from autofix.proof.doubts import Doubts, code_at
from autofix.proof.sight import Sight, called_as
from autofix.syntax.source import Source

_KEEPS_MEMORY = ("numpy", "cpu", "asarray", "reshape", "squeeze", "ravel", "transpose", "T")
_READING_METHODS = frozenset(
    {"abs", "all", "any", "argmax", "argmin", "argsort", "array", "astype", "average", "clip"}
    | {"concatenate", "copy", "dot", "dtype", "exp", "flatten", "float", "hstack", "int", "isnan"}
    | {"item", "len", "log", "max", "mean", "median", "min", "ndim", "norm", "percentile", "print"}
    | {"round", "save", "savetxt", "shape", "size", "sqrt", "stack", "std", "str", "sum", "tolist"}
    | {"var", "vstack"}
)
"""Functions too. Their results are new."""
_READING_PACKAGES = ("math", "matplotlib", "scipy", "seaborn", "sklearn", "wandb")
_WRITING_OPTIONS = ("out", "copy", "overwrite", "inplace")
"""How their names begin, as in `output` and `overwrite_a`."""
_READING_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.FormattedValue, ast.Expr)


def conversion_doubts(sight: Sight, source: Source, detached: ast.Call) -> Doubts:
    code = code_at(source, detached)
    if not sight.coverage.pairs:
        yield f"a loss may depend on {code}, and would get no gradient through it"
    scope, names = scope_of(source, detached), _derived_names(source, detached)

    def matters(home: Source, own: Scope, piece: ast.AST) -> bool:
        return own is scope and any(last_name(each) in names for each in ast.walk(piece))

    yield from sight.coverage.widening_doubts(matters)
    for pair in sight.coverage.pairs:
        if feeds_a_loss(sight, pair.after, detached):
            yield f"a loss depends on {code}, and gets no gradient through it"
        yield from _sharing_doubts(pair.after, source, detached)


def feeds_a_loss(sight: Sight, one: Run, detached: ast.AST) -> bool:
    passes = one.machine.autograd.backwards
    trained = {node for each in passes for node in each.visited}
    return any(isinstance(v, Tensor) and v.node in trained for v in _derived(sight, one, detached))


def _derived_names(source: Source, start: ast.AST) -> set[str]:
    """The variables of its function that it may flow into, on any branch."""
    nodes = own_nodes(scope_of(source, start))
    statements = [each for each in nodes if isinstance(each, (ast.Assign, ast.AugAssign))]
    names: set[str] = set()
    while True:
        found = {
            last_name(each)
            for statement in statements
            if any(n is start or last_name(n) in names for n in ast.walk(statement.value))
            for each in ast.walk(statement)
            if isinstance(getattr(each, "ctx", None), ast.Store)
        } - {""}
        if found <= names:
            return names
        names |= found


def _derived(sight: Sight, one: Run, start: ast.AST) -> Iterator[Value]:
    """What is computed from the expression, by any call but a simulator's step."""
    found: set[Value] = set()
    tainted: set[ast.AST] = set()
    members: set[str] = set()  # names that a loop or an unpacking binds to parts of it
    sources = {
        node: source for scope, source in sight.coverage.scopes.items() for node in ast.walk(scope)
    }
    for node, value in trace_of(one).values:
        is_simulated = node in sources and _is_simulator_step(sources[node], node)
        is_computed = not is_simulated and not tainted.isdisjoint(_operands(node))
        is_held = isinstance(value, (Seq, Dict)) and not found.isdisjoint(reachable([value]))
        is_member = isinstance(node, ast.Name) and node.id in members
        tainted.discard(node)
        if node is start or value in found or is_computed or is_held or is_member:
            tainted.add(node)
            members.update(_member_names(sources[node].parents[node]) if node in sources else ())
            if not isinstance(value, Const) and value not in found:
                found.add(value)
                yield value


def _is_simulator_step(source: Source, node: ast.AST) -> bool:
    """Gym's protocol: `step` gives an observation, a reward, one or two flags and a record."""
    match source.parents.get(node):
        case ast.Assign([ast.Tuple(results)], ast.Call(ast.Attribute(attr="step"))):
            return isinstance(node, ast.Call) and len(results) in (4, 5)
    return False


def _operands(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        is_wrapper = not isinstance(child, ast.expr) or isinstance(child, ast.Starred)
        if is_wrapper or (isinstance(child, ast.Attribute) and child is getattr(node, "func", 0)):
            yield from _operands(child)


def _member_names(user: ast.AST) -> set[str]:
    match user:
        case ast.For(target) | ast.comprehension(target) | ast.Assign([ast.Tuple() as target]):
            return {each.id for each in ast.walk(target) if isinstance(each, ast.Name)}
    return set()


def _sharing_doubts(one: Run, source: Source, detached: ast.Call) -> Doubts:
    """On the CPU the array is the tensor's own memory, which the error kept the program from."""
    autograd = one.machine.autograd
    values = trace_of(one).values
    storages = {v.storage for node, v in values if node is detached and isinstance(v, Tensor)}
    saved = {s.storage for each in autograd.backwards for node in each.visited for s in node.saved}
    lasting = {leaf.storage for leaf in autograd.leaves} | {
        each for each in storages if each.writes
    }
    reads = [read for read in trace_of(one).reads if read.storage in storages]
    is_read_on = any(read.point.node.lineno > (detached.end_lineno or 0) for read in reads)
    if storages.isdisjoint(saved | lasting) and not is_read_on:
        return
    for use in _other_uses(source, detached, may_name=storages.isdisjoint(lasting)):
        yield f"{code_at(source, use)} may keep or change the array, which is the tensor's memory"


def _other_uses(source: Source, array: ast.AST, *, may_name: bool) -> Iterator[ast.AST]:
    """Those that may do more than read it on the spot. A name is followed within its function."""
    user = source.parents[array]
    if isinstance(user, ast.Attribute):
        is_called = called_as(source, user)
        if user.attr in _KEEPS_MEMORY:
            yield from _other_uses(source, is_called or user, may_name=may_name)
        elif user.attr not in _READING_METHODS or (is_called and not _only_reads(is_called)):
            yield is_called or user
    elif isinstance(user, (ast.List, ast.Tuple)):
        is_argument = isinstance(source.parents[user], ast.Call)
        yield from _other_uses(source, user, may_name=False) if is_argument else [user]
    elif (isinstance(user, ast.Subscript) and isinstance(user.ctx, ast.Load)) or (
        isinstance(user, ast.Call) and last_name(user) in _KEEPS_MEMORY
    ):
        yield from _other_uses(source, user, may_name=may_name)
    elif isinstance(user, ast.Call):
        name = last_name(user)
        package = (imported_name(source, user.func) or "").partition(".")[0]
        is_builtin = isinstance(user.func, ast.Name) and name in vars(builtins)
        is_reading = name in _READING_METHODS and (is_builtin or package == "numpy")
        is_shown = package in _READING_PACKAGES and not _asks_to_write(user)
        if not (is_shown or (is_reading and _only_reads(user))):
            yield user
    elif (
        isinstance(user, ast.Assign) and may_name and isinstance(bound := user.targets[0], ast.Name)
    ):
        scope = scope_of(source, user)
        is_repeated = any(isinstance(n, (ast.For, ast.While)) for n in source.ancestors(user))
        earlier = set() if is_repeated else set(ast.walk(user.value))  # as in `x = x.numpy()`
        for node in ast.walk(scope):
            if isinstance(node, ast.Name) and node.id == bound.id and node not in earlier:
                is_bound = isinstance(node.ctx, ast.Store)
                if not is_bound or isinstance(source.parents[node], ast.AugAssign):
                    yield from _other_uses(source, node, may_name=False)
    elif not isinstance(user, _READING_SYNTAX) and array is not _operand_of(user):
        yield user


def _only_reads(call: ast.Call) -> bool:
    """numpy takes `out` and `overwrite_input` by position too, after the operands and the axis."""
    most = {"clip": 3, "percentile": 3, "exp": 1, "log": 1, "sqrt": 1, "abs": 1}
    is_extra = last_name(call) != "print" and len(call.args) > most.get(last_name(call), 2)
    return not is_extra and not _asks_to_write(call)


def _asks_to_write(call: ast.Call) -> bool:
    return any(each.arg is None or each.arg.startswith(_WRITING_OPTIONS) for each in call.keywords)


def _operand_of(statement: ast.AST) -> ast.expr | None:
    return statement.value if isinstance(statement, ast.AugAssign) else None
