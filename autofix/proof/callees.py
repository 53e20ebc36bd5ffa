"""What a call may do with its arguments: keep them, write to them, or hand them back."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_

from autofix import limits
from autofix.domain.assumptions import Assumption, Gap
from autofix.domain.values import FALSE, Bound, Class, Const, Dict, Function, Instance, Seq, Value
from autofix.domain.values import NONE as NO_VALUE
from autofix.index.mentions import Mention
from autofix.index.packages import ARRAY_LIBRARIES
from autofix.index.scopes import Scope, parameters, scope_of
from autofix.libraries import op_traits, tables
from autofix.libraries.pytorch import hooks
from autofix.libraries.pytorch.backward import FUNCTION
from autofix.libraries.pytorch.layers import CONTAINERS
from autofix.libraries.pytorch.modules import is_module
from autofix.proof import rewiring
from autofix.proof.forward_hooks import unseen_hooks
from autofix.proof.holdings import UNSEEN, VIEWED, Trait
from autofix.proof.sight import Sight
from autofix.proof.spelling import is_spelt_out
from autofix.proof.stores import assignments, is_from_torch
from autofix.syntax.source import Source

Selection = frozenset[int | str]
"""Arguments, by position or keyword. "*" stands for all."""
NONE: Selection = frozenset()
FIRST: Selection = frozenset({0, "input", "data", "obj"})
EVERY: Selection = frozenset("*")


@dataclass(frozen=True)
class Effect:
    keeps: Selection = NONE
    writes: Selection = NONE
    returns: Selection = NONE
    """The arguments that the result may share storage with."""
    is_result_held: bool = False
    """Whether something else may hold the result."""
    writes_elsewhere: bool = False
    traits: Trait = Trait.NONE
    inherits_strides: bool = False
    passes_numbers: bool = False
    """Whether a number that it is given may come back as one."""
    parts_may_overlap: bool = True
    """Of a result that is unpacked."""

    def __or__(self, other: Effect) -> Effect:
        return Effect(*map(or_, vars(self).values(), vars(other).values()))


UNKNOWN = Effect(EVERY, EVERY, EVERY, True, True, VIEWED | UNSEEN)
_NEW = Effect(inherits_strides=True)
_VIEW = Effect(returns=EVERY, traits=VIEWED)
_READS = Effect(traits=Trait.NUMBER)
_PASSES_ON = Effect(returns=EVERY, traits=Trait.CONTAINER | Trait.UNSURE)
_FUNCTIONS = {
    **dict.fromkeys(("len", "print", "float", "int", "bool", "str", "repr", "round"), _READS),
    **dict.fromkeys(("isinstance", "hasattr", "range", "type", "torch.is_tensor"), _READS),
    **dict.fromkeys(("list", "tuple", "zip", "enumerate", "reversed", "dict"), _PASSES_ON),
    **dict.fromkeys(("max", "min"), Effect(returns=EVERY, passes_numbers=True)),
    "abs": _NEW,
    "sum": Effect(returns=frozenset({1, "start"}), traits=Trait.NUMBER, inherits_strides=True),
    **dict.fromkeys(("einops.rearrange", "einops.repeat", "torch.autograd.Variable"), _VIEW),
}
_METHODS = {
    "backward": _READS,
    **dict.fromkeys(("cuda", "pin_memory"), Effect(returns=FIRST)),
    "numpy": Effect(returns=FIRST, traits=Trait.OPAQUE),
}
_OP_PREFIXES = ("torch.nn.functional.", "torch.Tensor.", "torch.")


def op_effect(name: str, call: ast.Call, *, is_method: bool) -> Effect:
    spec = (is_method and tables.op(f"{name}.method")) or tables.op(name)
    if is_method and name in _METHODS:
        return _METHODS[name]
    if spec is None or any(each.arg in ("out", None) for each in call.keywords):
        return UNKNOWN
    given = dict(zip(spec.params[is_method:], call.args, strict=False))
    flag = (given | {each.arg: each.value for each in call.keywords}).get("inplace")
    if spec.returns == "written" or (flag and getattr(flag, "value", True) is not False):
        is_reshaped = not spec.bumps and name != "requires_grad_"
        return Effect(
            writes=FIRST, returns=FIRST, traits=Trait.STRIDED if is_reshaped else Trait.NONE
        )
    if spec.returns == "python":
        return _READS
    if (
        name in ("unfold", "expand", "expand_as", "as_strided", "broadcast_to")
        and spec.returns == "view"
    ):
        return Effect(returns=FIRST, traits=VIEWED | Trait.OVERLAPPING)
    if name.startswith("atleast_"):
        return _VIEW
    if spec.returns == "same" or name in op_traits.KEEPS_ORDER:
        return Effect(returns=FIRST, traits=Trait.VIEW)
    if spec.returns in ("view", "views", "parts"):
        one_base = replace(_VIEW, returns=FIRST, parts_may_overlap=spec.returns != "parts")
        return _VIEW if spec.returns == "views" else one_base
    if name in op_traits.MAY_RETURN_INPUT:
        return _VIEW if name in ("einsum", "new", "cartesian_prod") else Effect(returns=FIRST)
    if name in op_traits.MAY_WRITE_INPUT:
        return replace(_NEW, writes=frozenset({1, 2, "weight", "running_mean", "running_var"}))
    if name in op_traits.CONTIGUOUS_RESULT:
        return Effect()
    return (
        _NEW if name in op_traits.KEEPS_STRIDES or name == "clone" else Effect(traits=Trait.STRIDED)
    )


def function_effect(dotted: str, call: ast.Call) -> Effect:
    """Of a function from outside the project."""
    if dotted == "sum" and any(isinstance(each, (ast.List, ast.Tuple)) for each in call.args[1:]):
        return _PASSES_ON  # it joins lists
    if dotted in _FUNCTIONS:
        return _FUNCTIONS[dotted]
    package = dotted.partition(".")[0]
    if package == "math":
        return _READS
    if package in ARRAY_LIBRARIES:
        return replace(UNKNOWN, traits=UNKNOWN.traits | Trait.NUMBER)
    prefix = next((each for each in _OP_PREFIXES if dotted.startswith(each)), None)
    return op_effect(dotted.removeprefix(prefix), call, is_method=False) if prefix else UNKNOWN


def layers_of(module: Value) -> list[Value] | None:
    """The members of a Sequential that runs them as torch's own does."""
    sequential = CONTAINERS["Sequential"]
    if (
        not isinstance(module, Instance)
        or _member(module, "forward") is not sequential.members["forward"]
    ):
        return None
    members = module.state.items if isinstance(module.state, Seq) else []
    return [each for each in members if each is not NO_VALUE]  # with one, it would not run at all


def members_of(table: Value) -> list[Value]:
    """Of a list, a dictionary, or torch's modules of those."""
    inner = table.state if isinstance(table, Instance) else table
    return (
        inner.items
        if isinstance(inner, Seq)
        else inner.members()
        if isinstance(inner, Dict)
        else []
    )


def _member(instance: Instance, name: str) -> Value | None:
    found = (cls.members[name] for cls in instance.cls.mro if name in cls.members)
    return instance.attributes.get(name) or next(found, None)


def in_turn(effects: list[Effect]) -> Effect:
    """Of calling each on the result of the last."""
    total = Effect(returns=FIRST)
    for effect in effects:
        is_input, is_passed = bool(total.returns), bool(effect.returns)
        traits = effect.traits | (
            total.traits if is_passed or effect.inherits_strides else Trait.NONE
        )
        total = Effect(
            FIRST if total.keeps or (is_input and effect.keeps) else NONE,
            FIRST if total.writes or (is_input and effect.writes) else NONE,
            FIRST if is_input and is_passed else NONE,
            effect.is_result_held or (is_passed and (total.is_result_held or bool(effect.keeps))),
            total.writes_elsewhere or effect.writes_elsewhere,
            traits,
            (is_input or total.inherits_strides) and (is_passed or effect.inherits_strides),
        )
    return total


Summariser = Callable[["Callees", Source, Scope, int], Effect]
"""Reads a function's effect off its source. The number of parameters to skip is given."""


class Callees:
    """The runs show what was called; the source shows whether it could be something else."""

    def __init__(self, sight: Sight, summarise: Summariser, *, trusts_runs: bool) -> None:
        self.trusts_runs = trusts_runs
        """Whether what the runs called counts even where the source does not spell it out."""
        self.sight = sight
        self._summarise = summarise
        self._summaries: dict[tuple[Scope, int], Effect] = {}
        self._modules: dict[Value, Effect] = {}
        self._calls: dict[ast.Call, Effect] = {}
        self._depth = 0

    def effect(self, source: Source, call: ast.Call) -> Effect | None:
        """None if no run made the call."""
        if call not in self._calls and (seen := self.sight.coverage.callees.get(call)):
            self._calls[call] = UNKNOWN  # also for a call of itself
            if not (self.trusts_runs or source.is_model or is_spelt_out(self.sight, source, call)):
                return UNKNOWN
            effects = [self._of_value(each, call) for each in dict.fromkeys(seen)]
            effects += self._alternatives(source, call) if not source.is_model else ()
            self._calls[call] = reduce(or_, effects)
        return self._calls.get(call)

    def _of_value(self, callee: Value, call: ast.Call | None) -> Effect:
        if isinstance(callee, Instance) and is_module(callee):
            return self.of_module(callee)
        if isinstance(callee, Function):
            return self._of_function(callee.scope.source, callee.node, 0)
        if isinstance(callee, Bound) and isinstance(inner := callee.function, Function):
            return self._of_function(inner.scope.source, inner.node, 1)
        if isinstance(callee, Bound) and isinstance(cls := callee.receiver, Class):
            forward = cls.members.get("forward") if cls.inherits(FUNCTION) else None
            if isinstance(forward, Function) and "setup_context" not in {
                **cls.members,
                **cls.pending,
            }:
                return self._of_function(forward.scope.source, forward.node, 1)
        name = getattr(callee, "name", "")
        return function_effect(name, call) if name and call else UNKNOWN

    def _of_function(self, source: Source, function: Scope, skip: int) -> Effect:
        if not self._unseen_decorators.isdisjoint(getattr(function, "decorator_list", ())):
            return UNKNOWN  # it may well cache the result
        if (function, skip) not in self._summaries:
            self._summaries[function, skip] = UNKNOWN  # for a call of itself
            if self._depth < limits.SUMMARY_DEPTH:
                self._depth += 1
                self._summaries[function, skip] = self._summarise(self, source, function, skip)
                self._depth -= 1
        return self._summaries[function, skip]

    @cached_property
    def _unseen_decorators(self) -> set[ast.AST]:
        return {each.point.node for each in self._assumptions(Gap.UNSEEN_DECORATOR)}

    def _assumptions(self, gap: Gap) -> Iterator[Assumption]:
        for one in self.sight.coverage.runs:
            yield from (each for each in one.machine.log.assumptions if each.gap is gap)

    def of_module(self, module: Value) -> Effect:
        if module not in self._modules:
            self._modules[module] = UNKNOWN
            if not isinstance(module, Instance) or not is_module(module):
                return UNKNOWN
            if not self.is_watched(module):
                effect = self._of_forward(module)
                if (
                    self.surgery is not None
                    and not self.trusts_runs
                    and layers_of(module) is not None
                ):
                    effect = UNKNOWN
                may_be_gone = module in self._maybe_empty or self.surgery is not None
                self._modules[module] = (
                    replace(effect, returns=effect.returns | FIRST) if may_be_gone else effect
                )
        return self._modules[module]

    def _of_forward(self, module: Instance) -> Effect:
        if (layers := layers_of(module)) is not None:
            return in_turn([self.of_module(each) for each in layers])
        forward = _member(module, "forward")
        if isinstance(_member(module, "__call__"), Function) or "forward" in module.attributes:
            return UNKNOWN
        if isinstance(forward, Function):
            return self._of_function(forward.scope.source, forward.node, 1)
        spec = next(
            filter(None, (tables.layer(c.name) for c in module.cls.mro if not c.scope)), None
        )
        if spec is None:
            return UNKNOWN
        flag = module.attributes.get("inplace", FALSE)
        if not isinstance(flag, Const) or flag.value:
            return Effect(writes=FIRST, returns=FIRST)
        if spec.returns in ("same", "view") or spec.op in op_traits.MAY_RETURN_INPUT:
            return Effect(returns=FIRST)
        if spec.name in op_traits.LAYERS_MAY_RETURN_INPUT:
            return Effect(returns=FIRST)
        if spec.name in op_traits.CONTIGUOUS_LAYERS:
            return Effect()
        return _NEW if spec.op in op_traits.KEEPS_STRIDES else Effect(traits=Trait.STRIDED)

    def runs_only(self, module: Value, forward: Scope) -> bool:
        """Whether calling the module hands its arguments to this function, and to nothing else."""
        if not isinstance(module, Instance) or not is_module(module) or self.is_watched(module):
            return False
        is_plain = not isinstance(_member(module, "__call__"), Function)
        return is_plain and getattr(_member(module, "forward"), "node", None) is forward

    def is_watched(self, module: Instance) -> bool:
        """Whether a forward hook may keep or change the module's input or output."""
        own = [
            *hooks.handles(module, hooks.BEFORE_FORWARD),
            *hooks.handles(module, hooks.AFTER_FORWARD),
        ]
        return (
            any(self._keeps(handle.attributes["hook"]) for handle in own)
            or module in self._handed_over
            or self.unseen_hook is not None
        )

    def _keeps(self, hook: Value) -> bool:
        effect = self._of_value(hook, None)
        return bool(effect.keeps or effect.returns or effect.is_result_held)

    @cached_property
    def _handed_over(self) -> set[Value]:
        """Code out of sight may put hooks on any module that it is given."""
        return {each for given in self._assumptions(Gap.UNSEEN_CALL) for each in given.objects}

    @cached_property
    def unseen_hook(self) -> Mention | None:
        return next(unseen_hooks(self.sight, self._keeps), None)

    def without_unseen_hook(self) -> Callees:
        """To tell whether that hook is all that stands in the way."""
        other = Callees(self.sight, self._summarise, trusts_runs=self.trusts_runs)
        other.unseen_hook = None
        return other

    def _alternatives(self, source: Source, call: ast.Call) -> Iterator[Effect]:
        """What else an option, or a later step, may put in the callee's place."""
        callee, values = call.func, self.sight.coverage.values
        while isinstance(callee, ast.Subscript):
            if not isinstance(callee.slice, ast.Constant):
                holders = values.get(callee.value, ())
                yield from (
                    self._of_value(each, call) for one in holders for each in members_of(one)
                )
            callee = callee.value
        found = list(assignments(self.sight, source, callee))
        for home, statement, value in found:
            if value is not None and value in values:
                given = [each for each in values[value] if each is not NO_VALUE]
                given = (
                    [m for each in given for m in members_of(each)]
                    if callee is not call.func
                    else given
                )
                yield from (self._of_value(each, call) for each in dict.fromkeys(given))
            elif is_from_torch(home, value):
                yield Effect(returns=FIRST)
            elif not isinstance(value, ast.Constant) and (
                value or not self.sight.coverage.has_run(statement)
            ):
                yield UNKNOWN
        given_names = {each.arg for each in parameters(scope_of(source, callee))}
        is_chosen = callee is not call.func or not isinstance(callee, (ast.Name, ast.Attribute))
        is_chosen |= isinstance(callee, ast.Name) and callee.id in given_names
        is_chosen |= not all(is_from_torch(home, value) for home, _, value in found)
        if is_chosen and self._has_pass_through:
            yield Effect(returns=FIRST)

    @cached_property
    def _has_pass_through(self) -> bool:
        return rewiring.has_pass_through(self.sight)

    @cached_property
    def surgery(self) -> Mention | None:
        return rewiring.surgery(self.sight)

    @cached_property
    def _maybe_empty(self) -> set[Value]:
        return rewiring.maybe_empty(self.sight)
