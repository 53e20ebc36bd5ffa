"""Confining a backward pass to the parameters that it is meant to train."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from autofix.analysis.locations import route, stack_entries
from autofix.domain.tensors import OptimizerState, Tensor, Unknown
from autofix.domain.values import Frame, Instance, Seq, Value
from autofix.interpreter.machine import Machine
from autofix.libraries.pytorch.modules import is_module, parameters_of
from autofix.libraries.pytorch.optim import state_of
from autofix.repair.candidates import RepairContext
from autofix.repair.naming import expression_for
from autofix.rewrite import expressions
from autofix.rewrite.edits import Edit

_CHECKPOINTING = re.compile(r"utils\.checkpoint|import checkpoint|checkpointing_enable")
_FREEZING = re.compile(r"requires_grad\s*=\s*(?!True)|requires_grad_\((?!\)|True)|freeze|toggle")


def isolated(context: RepairContext) -> Iterator[tuple[Edit, str]]:
    """The edit that adds `inputs=`, with the reason why it is unsafe, if there is one."""
    backward = context.diagnosis and context.diagnosis.violations[0].backward
    if not backward or context.replay is None or not stack_entries(backward.point):
        return
    m = context.replay.machine
    # Variables hold their last values, so go by the last time that this backward pass ran.
    alike = [each for each in m.autograd.backwards if route(each.point) == route(backward.point)]
    last = next((each for each in reversed(alike) if each in m.autograd.stepped), None)
    if last is None:
        return
    frame, call = stack_entries(last.point)[-1]
    if not isinstance(call, ast.Call) or not getattr(call.func, "attr", "").endswith("backward"):
        return
    if any(keyword.arg in ("inputs", None) for keyword in call.keywords):
        return
    texts = [
        source.text for source in {*m.log.functions.values(), frame.source} if not source.is_model
    ]
    owned = [
        each for optimizer_state in m.autograd.stepped[last] for each in optimizer_state.parameters
    ]
    is_foreign = any(each.history.leaf and each.history.leaf.is_foreign for each in owned)
    may_be_frozen = is_foreign or any(_FREEZING.search(text) for text in texts)
    parts = [
        _parameters(m, frame, optimizer_state, may_be_frozen)
        for optimizer_state in dict.fromkeys(m.autograd.stepped[last])
    ]
    code = " + ".join(part for part in parts if part)
    edit = expressions.set_keyword(frame.source, call, "inputs", code) if all(parts) else None
    if edit is not None:
        doubt = "Under reentrant checkpointing, `inputs=` silently drops the gradients inside it."
        yield edit, doubt if any(_CHECKPOINTING.search(text) for text in texts) else ""


def _parameters(
    m: Machine, frame: Frame, optimizer_state: OptimizerState, may_be_frozen: bool
) -> str | None:
    wanted = set(optimizer_state.parameters)

    def is_their_module(value: Value) -> bool:
        is_known = is_module(value) or (isinstance(value, Unknown) and value.weights is not None)
        return is_known and set(parameters_of(m, value)) == wanted

    def is_their_list(value: Value) -> bool:
        tensors = {each for each in getattr(value, "items", ()) if isinstance(each, Tensor)}
        return isinstance(value, Seq) and value.kind in ("list", "tuple") and tensors == wanted

    def is_their_optimizer(value: Value) -> bool:
        inner = value.attributes.get("optimizer") if isinstance(value, Instance) else None
        return state_of(value) is optimizer_state or (
            isinstance(value, Instance)
            and "param_groups" in value.attributes
            and state_of(inner) is optimizer_state
        )

    trainable = " if p.requires_grad" if may_be_frozen else ""
    if module := expression_for(frame, is_their_module):
        return (
            f"[p for p in {module}.parameters(){trainable}]"
            if trainable
            else f"list({module}.parameters())"
        )
    if listed := expression_for(frame, is_their_list):
        return f"[p for p in {listed}{trainable}]" if trainable else listed
    if optimizer := expression_for(frame, is_their_optimizer):
        quote = "'" if frame.source.text.count("'") > frame.source.text.count('"') else '"'
        groups = f"for group in {optimizer}.param_groups"
        return f"[p {groups} for p in group[{quote}params{quote}]{trainable}]"
    return None
