"""What holds a graph past its update, and in what form."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from operator import is_

from autofix import limits
from autofix.analysis.lifetimes import Lifetime
from autofix.analysis.stacks import StackEntry, stack_entries
from autofix.domain.graph import base_of, consumers_first
from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.trace import Holder, Store
from autofix.domain.values import Dict, Frame, Instance, Seq, Value
from autofix.index.mentions import mentions
from autofix.index.scopes import parameters
from autofix.interpreter.machine import Machine
from autofix.model.hazards import Retainer
from autofix.repair.blocks import Block
from autofix.repair.evidence import (
    CarriedValues,
    Cut,
    EarlyValue,
    Expression,
    Form,
    Layer,
    RefilledLists,
    Statement,
    Use,
    Variable,
)
from autofix.repair.idioms import is_average, written_by
from autofix.repair.interpreted.naming import expression_for
from autofix.repair.interpreted.replay import (
    Replay,
    can_detach,
    cuts_through,
    expression_at,
    expressions_of,
    outermost_atoms,
)
from autofix.repair.interpreted.updates import builders, with_actions
from autofix.syntax.source import Source


def stored_values(replay: Replay, life: Lifetime, *, nearby: bool) -> Iterable[Cut]:
    tainted = replay.tainted
    reads = [r for r in reversed(replay.trace.reads) if r.node in tainted and can_detach(r)]
    ways: list[list[Expression]] = []
    if not life.retainers and not nearby:  # it was only ever handed from call to call
        early = [read for read in reads if read.point.time < life.boundary.time]
        ways = [expressions_of(r for r in early[::-1] if r.node is each) for each in life.crossing]
    for store in life.retainers:
        storing = {(f, f.source.statement(node)) for f, node in stack_entries(store.point)}
        before = [read for read in reads if read.point.time < store.point.time]
        held = [read for read in before if read.node in store.nodes]
        inside = [
            read
            for read in before[: limits.READS_IN_A_STORE]
            if (read.point.frame.host, read.point.frame.source.statement(read.point.node))
            in storing
        ]
        if nearby:
            # A tuple is stored whole, and each of its members needs a detach of its own.
            members = {
                r.node: r
                for r in reversed(inside)
                if r.node in store.nodes and r.node in life.crossing
            }
            if len(members) > 1:
                ways += [[expression_at(read.point)] for read in members.values()]
                continue
        chosen = inside if nearby and isinstance(store.value, Tensor) else held
        chosen = [read for read in chosen if read in inside] if nearby else chosen or before
        # An operand reads better detached than a whole sum in parentheses.
        ways.append(sorted(expressions_of(chosen), key=lambda e: isinstance(e.node, ast.BinOp)))
    return cuts_through(ways) if all(ways) else ()


def averaged_values(replay: Replay, life: Lifetime) -> Cut:
    """What a statement such as `self.mean = 0.9 * self.mean + 0.1 * batch` takes in."""
    behind, averages = set(consumers_first(life.crossing)), dict[ast.AST, str]()
    for store in replay.trace.stores:
        statement = store.point.frame.source.statement(store.point.node)
        is_behind = store.point.time < life.boundary.time and not behind.isdisjoint(store.nodes)
        if is_behind and store.holder is Holder.ATTRIBUTE and is_average(statement):
            averages |= dict.fromkeys(ast.walk(statement), ast.unparse(store.point.node))
    reads = (r for r in replay.trace.reads if r.point.node in averages and r.node and can_detach(r))
    return [
        each
        for each in outermost_atoms(expressions_of(reads))
        if ast.unparse(each.node) != averages[each.node]
    ]


def _form(value: Value, depth: int = limits.CONTAINER_DEPTH) -> Form:
    if isinstance(value, Tensor):
        return (Layer.TENSOR,) if value.is_tensor else ()
    if isinstance(value, Instance):
        has_method = any("detach" in {**cls.members, **cls.pending} for cls in value.cls.mro)
        return (Layer.TENSOR,) if has_method else ()
    if isinstance(value, Dict):
        layer, members = Layer.DICT, value.members()
    elif isinstance(value, Seq):
        plain = Layer.TUPLE if value.kind == "tuple" else Layer.LIST
        layer, members = Layer.NAMED_TUPLE if value.fields else plain, value.items
    else:
        return ()
    forms = {_form(member, depth - 1) for member in members} if depth else set()
    return (layer, *forms.pop()) if len(forms) == 1 and all(forms) else ()


def _variable(code: str, value: Value) -> Variable:
    form = _form(value)
    is_flat = isinstance(value, Seq) and value.kind == "tuple" and form[1:] == (Layer.TENSOR,)
    is_object = isinstance(value, Unknown) and bool(value.attributes)
    return Variable(code, form, is_flat or (isinstance(value, Tensor) and not is_object))


def _reset_call(replay: Replay, store: Store, code: str) -> str:
    """A call of the method that clears this state, if the author has forgotten to make it."""
    m = replay.machine
    source, (owner, _, attribute) = store.point.frame.source, code.rpartition(".")
    classes = (n for n in source.ancestors(store.point.node) if isinstance(n, ast.ClassDef))
    methods = next((each.body for each in classes if owner), [])
    for method in (each for each in methods if isinstance(each, ast.FunctionDef)):
        targets = (t for each in method.body if isinstance(each, ast.Assign) for t in each.targets)
        if len(parameters(method)) > 1 or f"self.{attribute}" not in map(ast.unparse, targets):
            continue
        uses = mentions(m.project, m.project.paths, [method.name])
        callers = {getattr(home.function(node), "name", "") for home, node in uses}
        is_hook = method.name.startswith(("on_", "__")) or (
            method in m.log.functions and not callers
        )
        if not is_hook and (callers <= {"__init__"} or _resets_only_others(replay, store, method)):
            return f"{owner}.{method.name}()"
    return ""


def _resets_only_others(replay: Replay, store: Store, method: ast.FunctionDef) -> bool:
    """Whether the training always calls the method on other objects, and never on this one."""
    own, is_routine = store.point.frame.host.variables.get("self"), False
    for point in replay.trace.resets:
        stack = stack_entries(point)
        names = [getattr(frame.function and frame.function.node, "name", "") for frame, _ in stack]
        if method in point.frame.source.ancestors(point.node) and "__init__" not in names:
            if point.frame.variables.get("self") is own:
                return False
            for caller, call in stack[-2:-1]:
                block = caller.source.parents[caller.source.statement(call)]
                is_routine |= not isinstance(block, ast.If)
    return is_routine


def _spelling(store: Store, frame: Frame) -> str | None:
    """How a function can refer to the place that the store fills."""
    target, home = store.point.node, store.point.frame.host
    if store.owner is store.value and isinstance(written := written_by(target), ast.Attribute):
        holder = home.variables.get(getattr(written.value, "id", ""))
        owner = expression_for(frame, lambda value: value is holder)
        return owner and f"{owner}.{written.attr}"
    if store.owner is store.value:
        target = written_by(target) or target
    if frame is home:
        return home.source.segment(target)
    owner = expression_for(frame, lambda value: value is store.owner) if store.owner else None
    if owner and isinstance(target, ast.Attribute):
        return f"{owner}.{target.attr}"
    if owner and isinstance(target, ast.Subscript) and isinstance(target.slice, ast.Constant):
        return f"{owner}[{home.source.segment(target.slice)}]"
    return None


def _after_update(m: Machine, life: Lifetime) -> Iterator[tuple[Frame, ast.stmt]]:
    for frame, node in reversed(stack_entries(life.boundary.previous.point)):
        statement = frame.source.statement(node)
        block = with_actions(m, Block.around(frame.source, statement), frame)
        ending = block.statements[block.ends_of_update(block.statements.index(statement))[0]]
        if not isinstance(ending, ast.Return):
            yield frame, ending


def _after_store(life: Lifetime) -> Iterator[tuple[Frame, ast.stmt]]:
    stack: list[StackEntry] = stack_entries(life.retainers[0].point)
    for frame, node in reversed(stack):
        for statement in frame.source.ancestors(node):
            if isinstance(statement, ast.Assign | ast.Expr | ast.AugAssign | ast.For | ast.If):
                yield frame, statement
            if isinstance(statement, ast.For | ast.FunctionDef):
                break


def carried_values(replay: Replay, life: Lifetime) -> Iterator[CarriedValues]:
    is_written_into = all(each.owner is each.value for each in life.retainers)
    if not life.retainers or not (life.kind is Retainer.STATE or is_written_into):
        return
    after_store = islice(_after_store(life), limits.DETACH_PLACES)
    for frame, anchor in (*_after_update(replay.machine, life), *after_store):
        variables = [
            _variable(code, store.value)._replace(reset_call=_reset_call(replay, store, code))
            for store in life.retainers
            if (code := _spelling(store, frame))
        ]
        if len(variables) == len(life.retainers):
            yield CarriedValues(Statement(frame.source, anchor), variables)


def refilled_lists(replay: Replay, life: Lifetime) -> Iterator[RefilledLists]:
    lists = {store.owner for store in life.retainers}
    refilled = {
        store.owner for store in replay.trace.stores if store.point.time > life.boundary.time
    }
    if not lists or not all(
        isinstance(each, Seq) and not each.sampled and each in refilled for each in lists
    ):
        return
    for frame, anchor in _after_update(replay.machine, life):
        codes = [expression_for(frame, partial(is_, each)) for each in _with_siblings(frame, lists)]
        if all(codes):
            yield RefilledLists(Statement(frame.source, anchor), list(filter(None, codes)))


def _with_siblings(frame: Frame, lists: set[Value | None]) -> list[Value]:
    """Lists on one object that grow in step, such as log-probabilities and rewards."""
    found: dict[Value, None] = {}

    def note(value: Value) -> bool:
        own = [each for each in getattr(value, "attributes", {}).values() if isinstance(each, Seq)]
        lengths = {len(each.items) for each in own if each in lists}
        if isinstance(value, Instance):
            found.update(
                (each, None) for each in own if len(each.items) in lengths and not each.exact
            )
        return False

    expression_for(frame, note)
    return list({**dict.fromkeys(each for each in lists if each), **found})


def early_value(replay: Replay, life: Lifetime) -> EarlyValue | None:
    if len(life.retainers) != 1 or life.kind is Retainer.STATE:
        return None
    point, crossing = life.retainers[0].point, life.crossing
    bases = set(map(base_of, crossing))
    reads = (r for r in replay.trace.reads if r.node and base_of(r.node) in bases)
    first = next((read for read in reads if read.point.time > life.boundary.time), None)
    if first is None or not isinstance(point.node, ast.expr):
        return None
    home, source = point.frame.host, point.frame.source
    block = with_actions(replay.machine, Block.around(source, source.statement(point.node)), home)
    uses = [
        Use(statement, frame is home, _hidden(home, frame))
        for frame, node in reversed(stack_entries(first.point))
        if frame.source is source
        for statement in _with_its_managers(source, source.statement(node))
    ]
    return EarlyValue(expression_at(point), block, builders(replay, block, home), uses)


def _with_its_managers(source: Source, statement: ast.stmt) -> Iterator[ast.stmt]:
    """The statement, and then each `with` directly around it, which may turn gradients off."""
    yield statement
    if isinstance(outer := source.parents[statement], ast.With):
        yield from _with_its_managers(source, outer)


def _hidden(home: Frame, frame: Frame) -> frozenset[str]:
    return frozenset(
        k for k, value in home.variables.items() if frame.variables.get(k) is not value
    )
