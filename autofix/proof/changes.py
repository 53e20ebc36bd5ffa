"""What an edit does, read from the two syntax trees. Whoever proposed it is not asked."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from autofix.index.mentions import imported_name, last_name
from autofix.index.project import Project
from autofix.libraries import tables
from autofix.proof import regroupings
from autofix.syntax.source import Source


class EditKind(Enum):
    CLONE = auto()
    DETACH = auto()
    """A `.detach()`, a `.detach().cpu()` or an `.item()` is added."""
    OUT_OF_PLACE = auto()
    OUT_OF_PLACE_AND_CAST = auto()
    """`x += y` has become `x = (x + y).to(x.dtype)`."""
    CLEARED_FLAG = auto()
    INDEXED_LOOP = auto()
    NO_GRAD = auto()
    MOVE = auto()
    RETAIN_GRAPH = auto()
    RELEASED_GRAPH = auto()
    """A `retain_graph=True` is gone."""
    DROPPED_PASS = auto()
    INPUTS = auto()
    ADDED_ZERO = auto()
    """A `zero_grad()` is new. The old node is the statement that it stands above."""
    JOINED_PASSES = auto()
    """Two passes have become one, of the sum of their losses."""
    GATHERED_PASSES = auto()
    """The passes of a loop have become one after it."""
    SPLIT_PASS = auto()
    """The pass of a running sum has become one for each term."""
    DEFERRED_STEPS = auto()
    """The steps of a loop over optimizers have got a second loop, and its pass `inputs=`."""
    RENAMED_ARGUMENT = auto()
    ITEM = auto()
    """`x.data[0]` has become `x.item()`."""
    OTHER = auto()


@dataclass(frozen=True, eq=False)
class Difference:
    kind: EditKind
    before: Source
    after: Source
    old: tuple[ast.AST, ...]
    new: tuple[ast.AST, ...]
    """The new syntax: one expression or, for a move, every statement that passes another."""
    inserted_before: ast.stmt | None = None
    """For a statement such as `h = h.clone()`, the old statement that it stands above."""
    new_order: tuple[ast.stmt, ...] = ()
    """For a move, the old statements in the order that they now have."""


_Found = Iterator[tuple[Any, ...]]
"""The fields of each `Difference`, without its two sources."""
_BLOCKS = ("body", "orelse", "finalbody")
_RENAMED_ARGUMENTS = {"retain_variables": "retain_graph", "async": "non_blocking"}
_ADDED_CALLS = {
    ("clone",): EditKind.CLONE,
    **dict.fromkeys([("detach",), ("detach", "cpu"), ("item",)], EditKind.DETACH),
}


def differences(before: Source, after: Source) -> list[Difference]:
    found = _Comparison(before, after).blocks(before.tree.body, after.tree.body)
    return [Difference(kind, before, after, *rest) for kind, *rest in found]


def differences_between(before: Project, after: Project, paths: Iterable[str]) -> list[Difference]:
    pairs = [(before.source(each), after.source(each)) for each in sorted(paths)]
    return [each for old, new in pairs if old and new for each in differences(old, new)]


def _shape(node: ast.AST) -> str:
    return ast.dump(node).replace("Store()", "Load()")


def _same(old: ast.AST, new: ast.AST) -> bool:
    return type(old) is type(new) and _shape(old) == _shape(new)


def _is_read(source: Source, node: ast.AST) -> bool:
    is_augmented = isinstance(source.parents[node], ast.AugAssign)
    return is_augmented or isinstance(getattr(node, "ctx", None), ast.Load)


def _added_calls(old: ast.AST, new: ast.AST) -> EditKind | None:
    """The kind of edit by which `x` has become `x.clone()` or the like, if it has."""
    names: tuple[str, ...] = ()
    while isinstance(new, ast.Call) and isinstance(new.func, ast.Attribute):
        if new.args or new.keywords:
            break
        names, new = (new.func.attr, *names), new.func.value
        if names in _ADDED_CALLS and _same(old, new):
            return _ADDED_CALLS[names]
    return None


def _keywords(call: ast.Call) -> dict[str | None, str]:
    return {each.arg: ast.unparse(each.value) for each in call.keywords}


def _changed_call(old: ast.Call, new: ast.Call) -> EditKind | None:
    was, now = _keywords(old), _keywords(new)
    given, kept = [_shape(each) for each in old.args], [_shape(each) for each in new.args]
    if not _same(old.func, new.func):
        spec = tables.op(last_name(old))
        receivers = [getattr(call.func, "value", call) for call in (old, new)]
        is_twin = spec is not None and spec.out_of_place == last_name(new)
        is_chain = all(isinstance(each.func, ast.Attribute) for each in (old, new)) and all(
            isinstance(each, ast.Call) for each in receivers
        )
        is_rest_same = (was, given) == (now, kept) and (
            _same(*receivers) or (is_chain and _changed_call(*receivers) is EditKind.OUT_OF_PLACE)
        )
        return EditKind.OUT_OF_PLACE if is_twin and is_rest_same else None
    changed = {name for name in was.keys() | now.keys() if was.get(name) != now.get(name)}
    if not changed and old.args and given[:-1] == kept and ast.unparse(old.args[-1]) == "True":
        return EditKind.CLEARED_FLAG
    if given != kept:
        return None
    if changed == {"inplace"} and now.get("inplace", "False") == "False":
        return EditKind.CLEARED_FLAG
    if changed == {"retain_graph"} and now.get("retain_graph") == "True":
        return EditKind.RETAIN_GRAPH
    if changed == {"retain_graph"} and was.get("retain_graph") == "True":
        return None if "retain_graph" in now else EditKind.RELEASED_GRAPH
    if changed == {"inputs"} and "inputs" not in was:
        return EditKind.INPUTS
    for former, name in _RENAMED_ARGUMENTS.items():
        if changed == {former, name} and name not in was and was.get(former) == now[name]:
            return EditKind.RENAMED_ARGUMENT
    return None


def _written_tensor(source: Source, call: ast.expr) -> ast.expr:
    """The `x` of `x.mul_(2).add_(1)`, `torch.relu_(x)` and `F.relu(x, inplace=True)`."""
    while isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
        if call.args and (imported_name(source, call.func) or "").startswith("torch."):
            is_flagged = _keywords(call).get("inplace") == "True"
            return call.args[0] if is_flagged or call.func.attr.endswith("_") else call
        spec = tables.op(call.func.attr)
        if spec is None or spec.returns != "written":
            break
        call = call.func.value
    return call


def _expansion(old: ast.AugAssign, new: ast.Assign) -> EditKind | None:
    if not _same(old.target, new.targets[0]):
        return None
    expanded = ast.BinOp(old.target, old.op, old.value)
    match new.value:
        case ast.Call(ast.Attribute(value, "to"), [ast.Attribute(like, "dtype")], []):
            is_cast_back = _same(expanded, value) and _same(old.target, like)
            return EditKind.OUT_OF_PLACE_AND_CAST if is_cast_back else None
    return EditKind.OUT_OF_PLACE if _same(expanded, new.value) else None


def _is_indexed_loop(old: ast.For, new: ast.For) -> bool:
    """Whether `for row in rows:` has become a loop over `i` with `row = rows[i]`."""
    match new.body[0]:
        case ast.Assign([ast.Name(row)], ast.Subscript(rows, ast.Name(index))):
            names, counted = ast.unparse(old.target), ast.unparse(rows)
            return (
                ast.unparse(new.target).replace(index, row) == names.replace(index, row)
                and ast.unparse(new.iter).replace(f"range(len({counted}))", counted)
                == ast.unparse(old.iter)
                and not _same(old.iter, new.iter)
                and list(map(_shape, old.body + old.orelse))
                == list(map(_shape, new.body[1:] + new.orelse))
            )
    return False


def _sets_fewer_flags(old: ast.If, new: ast.If) -> bool:
    """Whether a test like `if isinstance(m, (A, B)): m.inplace = True` has lost a class."""
    match old:
        case ast.If(_, [ast.Assign([ast.Attribute(attr="inplace")], ast.Constant(True))], []):
            is_rest_same = not new.orelse and [*map(_shape, new.body)] == [_shape(old.body[0])]
            return is_rest_same and set() < _class_tests(new.test) < _class_tests(old.test)
    return False


def _class_tests(test: ast.expr) -> set[str]:
    match test:
        case ast.BoolOp(ast.Or(), parts):
            return {each for part in parts for each in _class_tests(part)}
        case ast.Call(ast.Name("isinstance"), [subject, classes], []):
            named = classes.elts if isinstance(classes, ast.Tuple) else [classes]
            return {f"{_shape(subject)} is {_shape(each)}" for each in named}
    return {_shape(test)}


@dataclass
class _Comparison:
    before: Source
    after: Source

    def blocks(self, old: list[ast.stmt], new: list[ast.stmt]) -> _Found:
        for kind, passes in (
            (EditKind.JOINED_PASSES, regroupings.joined_passes(old, new)),
            (
                EditKind.GATHERED_PASSES,
                regroupings.gathered_passes(self.before, self.after, old, new),
            ),
            (EditKind.DEFERRED_STEPS, regroupings.deferred_steps(old, new)),
            (EditKind.SPLIT_PASS, regroupings.split_pass(self.before, old, new)),
        ):
            if passes:
                yield kind, passes, tuple(new)
                return
        unmatched: dict[int, list[ast.stmt]] = {}
        for statement in old:
            unmatched.setdefault(self.before.origin(statement.lineno), []).append(statement)
        partners: dict[ast.stmt, ast.stmt] = {}
        for is_partner in (self._is_untouched, self._is_edited):
            for statement in new:
                near = unmatched.get(self.after.origin(statement.lineno), [])
                found = [each for each in near if is_partner(each, statement)]
                if found and statement not in partners:
                    near.remove(partners.setdefault(statement, found[0]))
        left = [statement for near in unmatched.values() for statement in near]
        for position, statement in enumerate(new):
            if statement not in partners:
                following = next((partners[s] for s in new[position:] if s in partners), None)
                yield from self._added(statement, left, following)
            elif not self._is_untouched(partners[statement], statement):
                yield from self._nodes(partners[statement], statement)
        for each in left:
            if new and isinstance(each, ast.Expr) and last_name(each.value) == "backward":
                yield EditKind.DROPPED_PASS, (each,), (new[0],)
            else:
                yield EditKind.OTHER, (each,), ()
        kept = set(partners.values())
        order = [each for each in old if each in kept]
        pairs = zip(order, [each for each in new if each in partners], strict=True)
        if moved := [now for was, now in pairs if partners[now] is not was]:
            window = new[new.index(moved[0]) : new.index(moved[-1]) + 1]
            now = tuple(partners[each] for each in window if each in partners)
            yield EditKind.MOVE, tuple(sorted(now, key=order.index)), tuple(window), None, now

    def _is_untouched(self, old: ast.stmt, new: ast.stmt) -> bool:
        is_same_text = self.before.segment(old) == self.after.segment(new)
        return is_same_text and not hasattr(old, "decorator_list")

    def _is_edited(self, old: ast.stmt, new: ast.stmt) -> bool:
        if isinstance(new, ast.Assign) and _added_calls(new.targets[0], new.value):
            return isinstance(old, ast.Assign) and _same(old.value, new.targets[0])
        is_rebinding = isinstance(old, (ast.AugAssign, ast.Expr)) and isinstance(new, ast.Assign)
        return type(old) is type(new) or is_rebinding

    def _added(self, new: ast.stmt, left: list[ast.stmt], following: ast.stmt | None) -> _Found:
        match new:
            case ast.Import([ast.alias("torch", None)]):
                return
            case ast.Assign([target], value) if kind := _added_calls(target, value):
                later = ast.walk(following) if following else ()
                uses = [e for e in later if isinstance(e, ast.expr) and _same(e, target)]
                uses.sort(key=lambda each: (each.lineno, each.col_offset))
                reads = (each for each in uses if _is_read(self.before, each))
                yield kind, tuple(reads), (value,), following
                return
            case ast.With([ast.withitem(ast.Call(manager, [], []), None)], body):
                wrapped = left[: len(body)]
                is_whole = list(map(_shape, wrapped)) == list(map(_shape, body))
                if is_whole and imported_name(self.after, manager) == "torch.no_grad":
                    del left[: len(body)]
                    yield EditKind.NO_GRAD, tuple(wrapped), tuple(body)
                    return
            case ast.Expr(ast.Call(ast.Attribute(_, "zero_grad"), [], [])) if following:
                yield EditKind.ADDED_ZERO, (following,), (new,)
                return
        yield EditKind.OTHER, (), (new,)

    def _nodes(self, old: ast.AST, new: ast.AST) -> _Found:
        if isinstance(old, ast.expr) and _same(old, new):
            return
        if isinstance(old, ast.expr) and (kind := _added_calls(old, new)):
            yield kind, (old,), (new,)
            return
        match old, new:
            case ast.Call(), ast.Call() if kind := _changed_call(old, new):
                yield kind, (old,), (new,)
                if isinstance(old.func, ast.Attribute) and isinstance(new.func, ast.Attribute):
                    yield from self._nodes(old.func.value, new.func.value)
            case ast.AugAssign(), ast.Assign([_]) if kind := _expansion(old, new):
                yield kind, (old,), (new.value,)
            case ast.Expr(call), ast.Assign([name]) if _same(
                _written_tensor(self.before, call), name
            ):
                yield from self._nodes(call, new.value)
            case ast.Assign([ast.Attribute(attr="inplace") as flag]), ast.Assign(
                [same], ast.Constant(False)
            ) if _same(flag, same):
                yield EditKind.CLEARED_FLAG, (flag,), (same,)
            case ast.Subscript(ast.Attribute(tensor, "data"), ast.Constant(0)), ast.Call(
                ast.Attribute(same, "item"), [], []
            ) if _same(tensor, same):
                yield EditKind.ITEM, (old,), (new,)
            case ast.If(), ast.If() if _sets_fewer_flags(old, new):
                flags = [getattr(each.body[0], "targets", ()) for each in (old, new)]
                yield EditKind.CLEARED_FLAG, tuple(flags[0]), tuple(flags[1])
            case ast.For(), ast.For() if _is_indexed_loop(old, new):
                yield EditKind.INDEXED_LOOP, (old,), (new,)
            case _ if type(old) is type(new):
                yield from self._fields(old, new)
            case _:
                yield EditKind.OTHER, (old,), (new,)

    def _fields(self, old: ast.AST, new: ast.AST) -> _Found:
        for name, was in ast.iter_fields(old):
            now = getattr(new, name)
            if name in _BLOCKS and isinstance(was, list):
                yield from self.blocks(was, now)
                continue
            olds, news = (each if isinstance(each, list) else [each] for each in (was, now))
            if len(olds) != len(news):
                yield EditKind.OTHER, (old,), (new,)
                continue
            for one, other in zip(olds, news, strict=True):
                if isinstance(one, ast.AST) and isinstance(other, ast.AST):
                    yield from self._nodes(one, other)
                elif repr(one) != repr(other):
                    yield EditKind.OTHER, (old,), (new,)
