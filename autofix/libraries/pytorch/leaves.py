"""What the author means by a write to a leaf, which torch refuses."""

from __future__ import annotations

import ast

from autofix.domain.autograd import Violation
from autofix.domain.graph import Leaf, Node, consumers_first, point_of
from autofix.domain.storage import Role, Write
from autofix.domain.tensors import Tensor
from autofix.domain.values import Frame, Instance
from autofix.index.ingredients import ingredients
from autofix.index.mentions import imported_name, last_name
from autofix.interpreter.machine import Machine
from autofix.model.hazards import HazardKind, WriteKind
from autofix.syntax.source import Source


def refuse_leaf(
    m: Machine, target: Tensor, leaf: Leaf, event: Write, sources: list[Node]
) -> Tensor | None:
    """Note the error, and choose what the code means.

    That is None for an update or initialisation, which belongs outside the graph. Otherwise it is
    the tensor to write: a copy, when the leaf itself must survive the forward pass.
    """
    violation = Violation(HazardKind.LEAF_WRITE, event.point, write=event, storage=target.storage)
    violation.origin, violation.sources = point_of(leaf.node), sources
    violation.operation = leaf.node.operation if leaf.node else ""
    m.autograd.violations.append(violation)
    added = consumers_first(sources)
    # A gradient that was taken with `create_graph` is there to be differentiated.
    is_inner_step = any(node.operation == "grad" for node in added)
    learns = is_inner_step or any(node.leaf not in (None, leaf) for node in added)
    is_parameter = target.storage.role is Role.PARAMETER
    if _is_inner_step_of_member(m, target, leaf):
        return m.autograd.clone(target)
    is_alias = _is_alias(m, target, is_inner_step)
    if is_alias and is_parameter and _is_constraint(m, event) and not learns:
        violation.is_ambiguous = True
        return None
    is_temporary = is_alias and _is_computed_on(m)
    if not (m.nesting.forwards or is_temporary) and (is_parameter or not learns):
        violation.is_ambiguous = is_alias
        return None
    if not (is_parameter or leaf.is_owned):
        return target
    names = [name for name, value in m.frame.variables.items() if value is target]
    names = [name for name in names if name == _written_name(m.node)] if is_temporary else names
    is_expression = is_temporary or event.kind is WriteKind.LAYER
    is_expression |= event.kind is WriteKind.AUGMENTED and bool(names)
    if not learns and not is_expression:
        return None
    violation.is_ambiguous = not learns
    copy = m.autograd.clone(target)
    m.frame.variables.update(dict.fromkeys(names, copy))
    return copy


def _is_inner_step_of_member(m: Machine, target: Tensor, leaf: Leaf) -> bool:
    """Whether the write is an inner step, like `fast[name] -= lr * grad` after `autograd.grad`."""
    member = m.node.target if isinstance(m.node, ast.AugAssign) else None
    is_view = target.made is not None and target.made.node is member
    is_asked_for = any(leaf.node in each.asked_for for each in m.autograd.backwards[-1:])
    return isinstance(member, ast.Subscript) and not is_view and is_asked_for and leaf.is_owned


def _is_constraint(m: Machine, event: Write) -> bool:
    """Whether the write is a clamp whose result is dropped, and so bounds the parameter itself."""
    is_dropped = isinstance(m.frame.source.parents[m.node], ast.Expr)
    return is_dropped and event.operation.startswith(("clamp", "clip"))


def _written_name(node: ast.AST) -> str | None:
    while isinstance(inner := _receiver(node), ast.expr):
        node = inner
    return node.id if isinstance(node, ast.Name) else None


def _receiver(node: ast.AST) -> ast.expr | None:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.value
    return node.target if isinstance(node, ast.AugAssign) else getattr(node, "value", None)


def _is_alias(m: Machine, target: Tensor, is_inner_step: bool) -> bool:
    """Whether the leaf is written under a second name, by something other than an update."""
    source, name = m.frame.source, _written_name(m.node)
    if source.is_model or m.frame.variables.get(name or "") is not target:
        return False
    if any(frame.name == "__init__" for frame, _ in m.here().stack()):
        return False
    statement = source.statement(m.node)
    is_update = not is_inner_step and any(
        _is_gradient(source, each) for each in ingredients(source, statement)
    )
    return not is_update and any(
        isinstance(node, ast.Assign)
        and node.lineno < statement.lineno
        and getattr(node.targets[0], "id", None) == name
        and _is_another_variable(m, _written_name(node.value), name)
        for node in ast.walk(source.function(statement) or source.tree)
    )


def _is_gradient(source: Source, node: ast.AST) -> bool:
    is_attribute = isinstance(node, ast.Attribute) and node.attr in ("grad", "_grad")
    return is_attribute or imported_name(source, node) == "torch.autograd.grad"


def _is_computed_on(m: Machine) -> bool:
    """Whether a later statement uses the written name as an operand."""
    source, name = m.frame.source, _written_name(m.node)
    return any(
        getattr(operand, "id", None) == name
        for node in ast.walk(source.function(m.node) or source.tree)
        if isinstance(node, (ast.Assign, ast.AugAssign, ast.Return)) and node.value
        if node.lineno > m.node.lineno and "Parameter" not in map(last_name, ast.walk(node))
        for operand in ast.walk(node.value)
    )


def _is_another_variable(m: Machine, root: str | None, name: str | None) -> bool:
    frame: Frame | None = m.frame
    while frame is not None and root not in frame.variables:
        frame = frame.enclosing
    found = frame and frame.variables[root or ""]
    return root != name and isinstance(found, (Tensor, Instance))
