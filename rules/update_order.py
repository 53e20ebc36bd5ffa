"""Gradients are zeroed or clipped at the wrong moment, or never zeroed."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import pairwise

from autofix.analysis.hazards import Hazard
from autofix.analysis.observation import Observation, around, parting
from autofix.analysis.stacks import route, stack_entries
from autofix.domain.autograd import Action, Event
from autofix.domain.graph import Backward, Leaf
from autofix.domain.tensors import OptimizerState
from autofix.domain.values import External, Instance, Value, constant, likely
from autofix.index.mentions import last_name, mentions_in
from autofix.index.sites import names_in, nodes_in
from autofix.repair.blocks import common_block, may_cross, names
from autofix.repair.candidates import Candidate, RepairContext, edits_of, retraining
from autofix.rewrite import statements
from autofix.rule import Explanation, Rule
from autofix.syntax.source import Located, Source

PAGE = """\
## The bug

An update is `zero_grad`, `backward`, clipping and `step`. One of them is missing or out of place.

```python
loss.backward()
optimizer.step()
clip_grad_norm_(model.parameters(), 1.0)  # too late: the step has been taken
```

## Why

- `backward` adds to `.grad`. Unless that is zeroed, each step uses the sum of all batches so far.
- A `zero_grad` between the backward pass and the step leaves the step nothing. If you accumulate
  gradients but call `zero_grad` for every micro-batch, only the last one counts.
- Clipping has no effect before the backward pass, or after the step.
- Under a `GradScaler`, gradients are tens of thousands of times too large until `unscale_`. If you
  clip before `unscale_`, they end up far too small, and the weights hardly move.

autofix does not report `zero_grad` after the step, a batch that is skipped on purpose, or a clip
with a limit of `inf`, which only measures the norm.

## The repair

Put the calls in this order: `zero_grad`, `backward`, `unscale_` if you use a scaler, clipping,
`step`.

## The wrong cure

If you only delete a misplaced `zero_grad`, the gradients pile up from step to step.

## When the repair is unsafe

Always, since the program runs today and will train differently. A learning rate that was tuned
with the bug may need tuning again.
"""
_ZEROING = ("zero_grad", "zero_grads", "clear_grad", "grad", "_grad")
_NO_LIMIT = 1e4
"""A clip with a larger limit only measures the norm."""
_TEXTS = {
    "unzeroed": (
        "this step also uses the gradients of every earlier step",
        "Nothing zeroes them in between, and each backward pass adds to what is there.",
        "Call `zero_grad` once for each step.",
    ),
    "zeroed": (
        "this drops the gradients before their step, which then changes no weight",
        "A step skips every parameter whose gradient is None.",
        "Zero the gradients before the backward pass, or after the step.",
    ),
    "accumulated": (
        "this drops the accumulated gradients, so the step uses only the last batch",
        "The zeroing runs for every batch, but the step does not.",
        "Zero the gradients only after a step.",
    ),
    "early": (
        "this clips before the backward pass, so it limits nothing",
        "The gradients that the step uses do not exist yet.",
        "Clip between the backward pass and the step.",
    ),
    "late": (
        "this clips after the step, so it limits nothing",
        "The step has already used the gradients as they were.",
        "Clip between the backward pass and the step.",
    ),
    "scaled": (
        "this clips gradients that are still scaled, so the step is almost zero",
        "The scaler divides the clipped gradients by its factor, which starts at 65536.",
        "Call the scaler's `unscale_` before the clip, once for each step.",
    ),
}


class UpdateOrder(Rule):
    name = "update-order"
    summary = "Gradients are zeroed or clipped at the wrong moment, or never zeroed."
    page = PAGE
    warns = True

    def detect(self, run: Observation) -> Iterator[Hazard]:
        if run.passes:
            found = (*_unzeroed(run), *_dropped(run), *_idle_clips(run), *_scaled_clips(run))
            for form, blamed, backward, step in found:
                shared = parting(blamed.point, backward.point, step.point) or []
                is_local = form != "unzeroed" and bool(shared)
                if form == "zeroed" and shared and shared[0] == shared[2]:
                    shared = parting(blamed.point, step.point) or []  # one helper holds both
                yield from run.hazard(
                    self.name,
                    blamed.point,
                    form=form,
                    written=step.point,
                    backward=backward.point,
                    related=shared,
                    rests_on_callers=not is_local,
                )

    def explain(self, hazard: Hazard) -> Explanation:
        message, why, advice = _TEXTS[hazard.form]
        return Explanation(
            message, why, None, advice, written="the step", backward="the backward pass"
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        located = context.related()
        if len(located) < 2:
            return
        source, form = located[0][0], context.hazard.form
        if form == "unzeroed":
            yield from _add_zeroing(source, backward=located[1][1], step=located[0][1])
        elif len(located) == 2 and form == "zeroed":
            yield from _zero_last(source, located[0][1], None, located[1][1])
        elif len(located) == 3:
            blamed, backward, step = (node for _, node in located)
            repair = {"scaled": _unscale, "zeroed": _zero_first, "accumulated": _zero_last}
            yield from repair.get(form, _move_clip)(source, blamed, backward, step)


_Fault = tuple[str, Event, Event, Event]
"""Its form, what to blame, the backward pass and the step."""


def _reached(backward: Event) -> set[Leaf]:
    return set(backward.subject.gradients) if isinstance(backward.subject, Backward) else set()


def _of(events: list[Event], *actions: Action) -> list[Event]:
    return [each for each in events if each.action in actions]


def _unzeroed(run: Observation) -> Iterator[_Fault]:
    """One backward pass feeds two steps of one optimizer."""
    latest: dict[object, int] = {}
    first_reached = {
        leaf: position
        for position, each in reversed([*enumerate(run.updates)])
        for leaf in _reached(each)
    }
    for position, step in enumerate(run.updates):
        if step.action is not Action.STEP or not isinstance(step.subject, OptimizerState):
            continue
        key = step.subject, route(step.point)
        start, latest[key] = latest.get(key), position
        if start is None:
            continue
        between = run.updates[start:position]
        zeros = _of(between, Action.ZERO)
        if not all(each.leaves for each in zeros):
            continue
        stale = {each for each in step.leaves if first_reached.get(each, start) < start}
        fed = [each for each in between if _reached(each) & stale]
        # A parameter that a partial zeroing leaves out may be meant to be, or be one that we guess.
        if not fed or any(stale.intersection(each.leaves) for each in zeros):
            continue
        is_handled = any(run.was_handled(each, between[0].point, step.point) for each in stale)
        if not is_handled and not _may_be_zeroed(run, fed[0], step):
            yield "unzeroed", step, fed[0], step


def _may_be_zeroed(run: Observation, backward: Event, step: Event) -> bool:
    """On another path: by code that did not run, or under a condition that the step is not."""
    tests = set(around(step.point, ast.If))
    for zero in _of(run.updates, Action.ZERO):
        is_ours = not zero.leaves or not set(zero.leaves).isdisjoint(step.leaves)
        own = set(around(zero.point, ast.If)) - tests
        if is_ours and not all(_picks_a_loss(zero.point.frame.source, each) for each in own):
            return True
    for source, node in run.unrun(_ZEROING, backward.point, step.point):
        statement = source.statement(node)
        names_used = {name for each in source.block(statement) for name in names_in(source, each)}
        is_apart = {".backward", ".step"} <= names_used or _picks_a_loss(
            source, source.parents[statement]
        )
        if isinstance(node, ast.Attribute) and not is_apart:
            return True
    return False


def _picks_a_loss(source: Source, branch: ast.AST) -> bool:
    """Whether both arms of an `if` compute the loss: it is not there to time the zeroing."""
    if (
        not isinstance(branch, ast.If)
        or branch not in source.parents
        or _is_periodic(source, branch)
    ):
        return False
    computed = [
        names(
            [each for each in arm if isinstance(getattr(each, "value", 0), ast.Call | ast.BinOp)],
            ast.Store,
        )
        for arm in (branch.body, branch.orelse)
    ]
    losses = {
        ast.unparse(each.value)
        for each in mentions_in(source, ["backward"])
        if isinstance(each, ast.Attribute)
    }
    return bool(computed[0] & computed[1] & losses)


def _dropped(run: Observation) -> Iterator[_Fault]:
    """A `zero_grad` that runs whenever a backward pass does discards it unused."""
    latest: dict[int, int] = {}
    for position, step in enumerate(run.updates):
        if step.action is not Action.STEP:
            continue
        earlier = run.updates[latest.get(id(step.subject), 0) : position]
        latest[id(step.subject)] = position
        zeros = (e for e in reversed(earlier) if e.action is Action.ZERO and _clears(e, step))
        passes = (e for e in reversed(earlier) if e.action is Action.BACKWARD and _feeds(e, step))
        zero, backward = next(zeros, None), next(passes, None)
        if zero is None or backward is None:
            continue
        if not set(around(backward.point, ast.If)).issuperset(around(zero.point, ast.If)):
            continue
        if zero.point.time > backward.point.time:
            later = [e for e in earlier if e.point.time > backward.point.time]
            is_refilled = _of(later, Action.BACKWARD, Action.STEP) or any(
                run.was_handled(leaf, backward.point, step.point) for leaf in step.leaves
            )
            if not is_refilled and _is_one_round(run, backward, zero, step):
                yield "zeroed", zero, backward, step
        elif step.leaves and _accumulates(zero, backward, step):
            *_, first = backward, *passes
            if _feeds_only(run, first, step):
                yield "accumulated", zero, backward, step


def _clears(zero: Event, step: Event) -> bool:
    return zero.subject is step.subject or bool(
        step.leaves and set(zero.leaves) >= set(step.leaves)
    )


def _feeds(backward: Event, step: Event) -> bool:
    return not step.leaves or not _reached(backward).isdisjoint(step.leaves)


def _feeds_only(run: Observation, backward: Event, step: Event) -> bool:
    """A pass that serves something else too may be run more often than this step on purpose."""
    assert isinstance(backward.subject, Backward)
    is_read = any(run.was_handled(leaf, backward.point, step.point) for leaf in _reached(backward))
    return not is_read and backward.subject.used <= set(step.leaves)


def _is_one_round(run: Observation, *events: Event) -> bool:
    """Whether one block holds them in this order, with no part of an update that did not run."""
    shared = parting(*(each.point for each in events))
    if shared is None:
        return False
    source, nodes = shared[0][0].source, [node for _, node in shared]
    if nodes[0] is nodes[-1]:
        return False  # two calls from one place, and so two rounds
    if not all(common_block(source, *pair) for pair in pairwise(dict.fromkeys(nodes))):
        return False
    scope = source.function(nodes[0])
    unrun = run.unrun(("backward", "step", "manual_backward"), events[0].point)
    return not any(other is source and source.function(node) is scope for other, node in unrun)


def _accumulates(zero: Event, backward: Event, step: Event) -> bool:
    """Whether the step comes once in every few rounds of the loop that holds the other two."""
    loops = [around(each.point, ast.For, ast.While) for each in (zero, backward, step)]
    if set(loops[0]) != set(loops[1]) or not loops[0]:
        return False
    if set(loops[2]) < set(loops[1]):
        return isinstance(next(each for each in loops[1] if each not in loops[2]), ast.For)
    tests = set(around(step.point, ast.If)) - set(around(backward.point, ast.If))
    source = stack_entries(step.point)[-1][0].source
    return any(each in source.parents and _is_periodic(source, each) for each in tests)


def _is_periodic(source: Source, branch: ast.AST) -> bool:
    """Whether an `if` tests a remainder, itself or through a variable."""
    parts = nodes_in(branch.test) if isinstance(branch, ast.If) else []
    tested = {each.id for each in parts if isinstance(each, ast.Name)}
    for node in nodes_in(source.function(branch) or source.tree):
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") in tested:
            parts = parts + nodes_in(node.value) * isinstance(node.value, ast.Compare | ast.BoolOp)
    return any(isinstance(getattr(each, "op", None), ast.Mod) for each in parts)


def _is_clip(event: Event) -> bool:
    if event.action is not Action.CLIP or not isinstance(event.subject, Value):
        return False
    limit = likely(event.subject)
    is_infinite = isinstance(event.subject, External) and event.subject.name.endswith(".inf")
    return not is_infinite and not (isinstance(limit, int | float) and limit >= _NO_LIMIT)


def _idle_clips(run: Observation) -> Iterator[_Fault]:
    """In every round, it comes after one step and before the next backward pass."""
    events = [e for e in run.updates if e.action in (Action.BACKWARD, Action.STEP) or _is_clip(e)]
    faults: list[_Fault] = []
    working = set()
    for position, clip in enumerate(events):
        if clip.action is not Action.CLIP:
            continue
        before = _of(events[:position], Action.BACKWARD, Action.STEP)
        after = _of(events[position:], Action.BACKWARD, Action.STEP)
        is_fresh = before and before[-1].action is Action.BACKWARD
        if is_fresh or (after and after[0].action is Action.STEP):
            working.add(clip.point.node)
        elif (steps := _of(after, Action.STEP)) and _is_one_round(run, clip, after[0], steps[0]):
            faults.append(
                ("early", clip, _of(after[: after.index(steps[0])], Action.BACKWARD)[-1], steps[0])
            )
        elif passes := _of(before, Action.BACKWARD):
            step = before[before.index(passes[-1]) + 1]
            if _is_one_round(run, passes[-1], step, clip):
                faults.append(("late", clip, passes[-1], step))
    for fault in faults:
        source, call = fault[1].point.frame.source, fault[1].point.node
        is_gauge = working and not isinstance(source.parents.get(call), ast.Expr)
        if call not in working and not is_gauge:
            yield fault


def _scaler_method(event: Event) -> str:
    scaler = event.point.frame.variables.get("self")
    is_scaler = isinstance(scaler, Instance) and event.point.frame.source.is_model
    is_on = is_scaler and constant(getattr(scaler, "attributes", {}).get("is_off")) is False
    return event.point.frame.name if is_on and event.action is Action.CLIP else ""


def _scaled_clips(run: Observation) -> Iterator[_Fault]:
    for position, step in enumerate(run.updates):
        earlier = run.updates[:position]
        if _scaler_method(step) != "step" or not (passes := _of(earlier, Action.BACKWARD)):
            continue
        for event in earlier[earlier.index(passes[-1]) :]:
            if _scaler_method(event) or event.action is Action.STEP:
                break
            if _is_clip(event) and not any(run.unrun(["unscale_"], event.point, step.point)):
                sources = {frame.source for frame, _ in stack_entries(event.point)}
                if not any(mentions_in(each, ["get_scale"]) for each in sources):
                    yield "scaled", event, passes[-1], step


def _optimizer(source: Source, step: ast.AST) -> str | None:
    """From `optimizer.step()` or `scaler.step(optimizer)`."""
    match step:
        case ast.Call(ast.Attribute(owner, "step"), given):
            return source.segment(given[0] if given else owner)
    return None


def _add_zeroing(source: Source, backward: Located, step: Located) -> Iterator[Candidate]:
    optimizer, shared = _optimizer(source, step), common_block(source, backward, step)
    if optimizer is None or shared is None:
        return
    code, (block, first, last) = f"{optimizer}.zero_grad()", shared
    change = "Each step then uses only its own gradients, and not the sum of all so far."
    holder = block.statements[last]
    in_loop = any(
        isinstance(e, ast.For | ast.While) for e in source.ancestors(step) if e in nodes_in(holder)
    )
    if not in_loop and not (isinstance(holder, ast.If) and _is_periodic(source, holder)):
        edit = statements.insert_before(source, block.statements[first], code)
        yield retraining((edit,), f"Call `{code}` before the backward pass.", change)
    else:
        edit = statements.insert_after(source, source.statement(step), code)
        yield retraining((edit,), f"Call `{code}` after the step.", change)


def _zero_first(
    source: Source, zero: Located, backward: Located, step: Located
) -> Iterator[Candidate]:
    if _may_accumulate(source, zero, backward, step):
        yield from _zero_last(source, zero, backward, step)
    elif (shared := common_block(source, backward, zero)) and last_name(zero) == "zero_grad":
        block, above, below = shared
        edits = statements.move(
            source, [block.statements[below]], block.statements[above], after=False
        )
        change = "The weights then change; today they do not."
        yield retraining(edits_of(edits), "Zero the gradients before the backward pass.", change)


def _may_accumulate(source: Source, zero: Located, backward: Located, step: Located) -> bool:
    """If so, zeroing before each backward pass would drop all batches of a step but the last."""
    zeroing, passing, stepping = (source.block(source.statement(e)) for e in (zero, backward, step))
    managers = (item for outer in source.ancestors(zero) for item in getattr(outer, "items", ()))
    is_managed = any(last_name(each.context_expr) == "accumulate" for each in managers)
    return zeroing == stepping and (is_managed or zeroing != passing)


def _zero_last(
    source: Source, zero: Located, backward: Located | None, step: Located
) -> Iterator[Candidate]:
    moved, anchor = source.statement(zero), source.statement(step)
    if last_name(zero) == "zero_grad" and len(source.block(moved)) > 1:
        rest = source.following(anchor)
        anchor = rest[0] if rest and ".update" in names_in(source, rest[0]) else anchor
        is_there = any(ast.dump(each) == ast.dump(moved) for each in rest)
        edits = (
            statements.remove(source, moved)
            if is_there
            else statements.copy_to(source, [moved], anchor, after=True, remove=True)
        )
        change = "Each step then uses all the gradients since the step before it."
        yield retraining(edits_of(edits), "Zero the gradients only after the step.", change)


def _move_clip(
    source: Source, clip: Located, backward: Located, step: Located
) -> Iterator[Candidate]:
    early, late = common_block(source, clip, backward), common_block(source, step, clip)
    if not (shared := early or late):
        return
    block, above, below = shared
    moved, anchor = (
        block.statements[above if early else below],
        block.statements[below if early else above],
    )
    crossed = block.statements[above + 1 : below + 1] if early else block.statements[above:below]
    holds_both = {backward, step} <= set(nodes_in(anchor))
    if may_cross([moved], crossed) and not holds_both:
        edits = statements.move(source, [moved], anchor, after=bool(early))
        change = "The clip then limits the steps; today it does not."
        yield retraining(edits_of(edits), "Clip between the backward pass and the step.", change)


def _unscale(
    source: Source, clip: Located, backward: Located, step: Located
) -> Iterator[Candidate]:
    """A second `unscale_` before a step raises, so the clip must not run more often than that."""
    shared = common_block(source, clip, step)
    if shared and isinstance(step, ast.Call) and isinstance(step.func, ast.Attribute) and step.args:
        block, above, below = shared
        if block.statements[below] is source.statement(step) and last_name(step) == "step":
            code = f"{source.segment(step.func.value)}.unscale_({source.segment(step.args[0])})"
            own = source.statement(clip)
            is_looped = any(isinstance(e, ast.For) for e in nodes_in(block.statements[above]))
            edit = statements.insert_before(
                source, block.statements[above] if is_looped else own, code
            )
            change = "With the scaler on, the steps then get gradients of the intended size."
            yield retraining((edit,), f"Call `{code}` before the clip.", change)


RULE = UpdateOrder()
