"""What one of torch's ops or layers does to the `Memory`, going by the probed tables."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import cache

from autofix.dataflow.instructions import Instruction, Key, Label
from autofix.dataflow.library import layer_returns_input, returns_any_operand, returns_input
from autofix.dataflow.memory import (
    GAINED_GRAPH,
    NOTHING,
    NUMBER,
    Handle,
    Handles,
    Incident,
    Memory,
    Sort,
)
from autofix.libraries import op_traits, read_facts, tables
from autofix.libraries.tables import Spec
from autofix.model.ledger import Ground, WriteVerdict

Arguments = Sequence[tuple[Key, Handles]]
_OLDEST_RELEASE = (1, 0)
_OVERLAPPING = ("expand", "expand_as", "broadcast_to", "as_strided", "unfold")
_IN_SEVERAL = ("tuple", "pair", "lstm")


@cache
def _saves(name: str) -> tuple[tuple[str, str, bool], ...]:
    """Each differentiable parameter, what is saved for it, and whether today's torch saves that."""
    if name == "scaled_dot_product_attention":
        current = oldest = read_facts.fused_attention()
    else:
        current = read_facts.spec_for(name, None, is_exact=False, on_gpu=True)
        oldest = read_facts.spec_for(name, _OLDEST_RELEASE, is_exact=False, on_gpu=True)
    return tuple(
        (needing, saved, saved in current.saves.get(needing, ()))
        for needing, names in oldest.saves.items()
        for saved in dict.fromkeys(names)
    )


def overloads(spec: Spec, arguments: Arguments) -> list[Spec]:
    """The entries of the table that a call with these arguments may mean."""
    name, more = spec.name, arguments[1:]
    is_scalar = bool(more) and more[0][1] == NUMBER
    if is_scalar and (scalar := tables.op(f"{name}.scalar")):
        return [scalar]
    if more and (along := tables.op(f"{name}.dim")):
        other = tables.op(f"{name}.other")
        return [along] if is_scalar or more[0][0] == "dim" or not other else [along, other]
    further = {"pad": "pad.reflect" if more[1:] else "", "cross_entropy": f"{name}.probabilities"}
    return [spec, *filter(None, [tables.op(further.get(name, ""))])]


class OpEffects:
    """The ops and the writes of one procedure."""

    def __init__(self) -> None:
        self.memory = Memory({}, {})
        self.verdicts: dict[tuple[ast.AST, ast.AST], WriteVerdict] = {}
        """The verdicts by site and by writing syntax, which differ for an in-place layer."""

    def write(
        self,
        at: Instruction,
        target: Handles,
        site: ast.AST | None = None,
        at_most: Ground = Ground.SAVED,
    ) -> None:
        key, found = (site or at.node, at.node), self.memory.verdict(target, line_of(at))
        found = found._replace(ground=min(found.ground, at_most))
        self.verdicts[key] = self.verdicts[key].joined(found) if key in self.verdicts else found

    def unseen(self, at: Instruction, handed: Handles, number: int = 0) -> Handles:
        self.memory.hand_on(handed, line_of(at))
        result = self.memory.made(at, Sort.UNSEEN, number)
        self.memory.note(result, Incident(Ground.UNSEEN, line_of(at)))
        return result

    def apply(
        self,
        at: Instruction,
        spec: Spec,
        arguments: Arguments,
        *,
        in_place: ast.AST | None = None,
        names: Sequence[str] = (),
        number: int = 0,
        sort: Sort = Sort.TENSOR,
    ) -> Handles:
        """Apply an op to the memory, and return its result.

        `in_place` is the site that has the op write to its input, and `number` names its result.
        """
        memory = self.memory
        bound = self._bound(at, names or spec.params, arguments)
        first = next(iter(bound.values()), NOTHING)
        if spec.returns == "python":
            return self._converted(at, spec, first)
        needing = self._needing(at, spec, bound)
        saves = [each for each in _saves(spec.name) if each[0] in needing]
        for cause, saved, is_current in saves:
            operand = cause if saved == "others" else saved
            is_sure = saved == cause or cause not in bound or _has_result(bound[cause])
            self._save(at, bound.get(operand, NOTHING), is_current, is_sure)
        if in_place or spec.returns == "written":
            if needing:
                memory.note(first, GAINED_GRAPH)
            self.write(at, first, in_place)
            results = [first]
        elif spec.returns in _IN_SEVERAL:
            inner = Sort.TENSOR if spec.outputs else Sort.UNSEEN
            results = [
                memory.made(at, inner, number + place, has_graph=bool(needing) and kind == "float")
                for place, kind in enumerate(spec.outputs or ["float"], 1)
            ]
        else:
            results = [self._result(at, spec, bound, bool(needing), sort, number)]
        for _, saved, is_current in saves:
            if saved.startswith("result"):
                for each in results[int(saved.removeprefix("result") or 0) :]:
                    self._save(at, each, is_current, is_sure=True)
        return self.container(at, enumerate(results)) if spec.outputs else results[0]

    def container(
        self, at: Instruction, members: Iterator[tuple[Key, Handles]] | Arguments, number: int = 0
    ) -> Handles:
        made = Handle(Sort.CONTAINER, (at, "members", number))
        for key, handles in members:
            self.memory.add(made, key, handles, line_of(at))
        return frozenset({made})

    def _bound(
        self, at: Instruction, names: Sequence[str], arguments: Arguments
    ) -> dict[str, Handles]:
        """The arguments by parameter, in order. The last takes those that are left over."""
        bound = dict.fromkeys(names[:1], NOTHING)
        for position, (label, given) in enumerate(arguments):
            handles = self.memory.within(given)
            if isinstance(label, int):
                meant = names[min(label, len(names) - 1) :][:1]
            elif label in names:
                meant = [str(label)]
            elif label in (Label.SPREAD, Label.ANY):
                meant = names[min(position, len(names) - 1) if label is Label.SPREAD else 0 :]
            else:
                meant = []
            if not meant:
                self.memory.hand_on(handles, line_of(at))
            for name in meant:
                bound[name] = bound.get(name, NOTHING) | handles
        return bound

    def _needing(self, at: Instruction, spec: Spec, bound: dict[str, Handles]) -> set[str]:
        """The parameters whose saves take place."""
        if at.is_under_no_grad or not spec.saves:
            return set()
        found = {name for name, handles in bound.items() if self.memory.needs_gradient(handles)}
        if spec.returns in ("new", "written", "tuple"):
            # The probe gave a number for some that may be tensors, such as the bounds of `clamp`.
            listed = {name for each in _saves(spec.name) for name in each[:2]} | set(spec.saves)
            for name in bound.keys() - listed:
                self.memory.hand_on(bound[name], line_of(at))
            if found - listed:
                return set(spec.saves)
        return found | {"weights"} if "weights" in spec.saves else found

    def _save(self, at: Instruction, handles: Handles, is_current: bool, is_sure: bool) -> None:
        ground = Ground.SAVED if is_sure else Ground.MAYBE_SAVED
        tensors = (each for each in handles if each.sort >= Sort.TENSOR)
        self.memory.note(tensors, Incident(ground if is_current else Ground.HANDED_ON, line_of(at)))

    def _converted(self, at: Instruction, spec: Spec, tensor: Handles) -> Handles:
        if spec.name == "numpy":
            return frozenset(
                each._replace(sort=Sort.ARRAY) if each.sort in (Sort.TENSOR, Sort.SUM) else each
                for each in tensor
            )
        return self.container(at, [(Label.ANY, NUMBER)]) if spec.name == "tolist" else NUMBER

    def _result(
        self,
        at: Instruction,
        spec: Spec,
        bound: dict[str, Handles],
        has_graph: bool,
        sort: Sort,
        number: int,
    ) -> Handles:
        is_new = spec.returns == "new"
        if is_new and not _may_return_input(spec, at):
            return self.memory.made(at, sort, number, has_graph=has_graph)
        given = list(bound.values())
        is_any = returns_any_operand(spec)
        bases = NOTHING.union(
            *(given[1:] if spec.stem == "new" else given if is_any else given[:1])
        )
        shared = frozenset(
            Handle(Sort.TENSOR, each.root, has_graph=False) if each.sort is Sort.ARRAY else each
            for each in bases
            if each.sort not in (Sort.PLAIN, Sort.CONTAINER)
        )
        if spec.stem == "detach":
            return detached(shared)
        is_refused = spec.returns in ("parts", "views") or spec.stem in _OVERLAPPING
        if is_refused or (at.is_under_no_grad and spec.returns == "view"):
            self.memory.note(shared, Incident(Ground.VIEW))
        if shared and not is_new:
            return shared
        # In a loop the input may be this op's earlier result, whose root must then stay.
        fresh = Handle(sort, (at, number), (), has_graph)
        if any(each.root == fresh.root for each in shared):
            return shared | {fresh}
        return shared | self.memory.made(at, sort, number, has_graph=has_graph)


def _may_return_input(spec: Spec, at: Instruction) -> bool:
    if spec.stem == "einsum":
        return returns_input(spec, at)
    if spec.stem == "new":
        return at.labels == (0,)
    return spec.stem in op_traits.MAY_RETURN_INPUT or layer_returns_input(spec)


def _has_result(handles: Handles) -> bool:
    return any(each.sort is Sort.TENSOR for each in handles)


def detached(handles: Handles) -> Handles:
    return frozenset(each._replace(has_graph=False) for each in handles)


def line_of(at: Instruction) -> int:
    return getattr(at.node, "lineno", 0)
