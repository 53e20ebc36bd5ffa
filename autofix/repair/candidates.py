"""A proposed repair, and what a rule may look at to propose one."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from autofix.index.project import Project
from autofix.model.equivalence import Equivalence
from autofix.model.hazards import Hazard
from autofix.model.locations import Location
from autofix.repair.evidence import Evidence, Expression
from autofix.rewrite import expressions
from autofix.rewrite.edits import Edit
from autofix.syntax.source import Located, Source, span_of


@dataclass(frozen=True)
class Candidate:
    edits: tuple[Edit, ...]
    summary: str
    """What the edit does, as an imperative sentence."""
    reason: str
    """Why the gradients stay the same, should the check confirm it."""
    tolerance: Equivalence = Equivalence.SAME_IN_SIGHT
    """The worst equivalence at which it is still worth offering, as an unsafe fix."""
    change: str = ""
    """What changes in that case."""
    doubt: str = ""
    """Why it is unsafe even if the check finds no difference."""
    is_all_or_nothing: bool = False
    """Whether it is pointless unless it ends the hazard's whole cause."""
    recomputes: bool = False
    """Whether the loss then sees newer weights: the other reading of code in the wrong order."""
    needs_objection: bool = False
    """Whether it is only for when a likelier candidate was seen to do harm."""
    loops: int = 0
    """For a copy, how many loops repeat it within one update."""


def edits_of(*parts: Edit | Iterable[Edit] | None) -> tuple[Edit, ...]:
    """The parts together, or nothing if one of them could not be made."""
    edits: list[Edit] = []
    for part in parts:
        if part is None:
            return ()
        edits += [part] if isinstance(part, Edit) else part
    return tuple(edits)


@dataclass(frozen=True)
class RepairContext:
    """A hazard in the project as it stands."""

    project: Project
    hazard: Hazard
    evidence: Evidence

    def locate(self, location: Location) -> tuple[Source, Located] | None:
        """The innermost piece of syntax with the location's span."""
        source = self.project.source(location.path)
        near = source.parents.near(location.span[0]) if source else ()
        found = [
            n for n in near if isinstance(n, ast.expr | ast.stmt) and span_of(n) == location.span
        ]
        return (source, found[-1]) if source and found else None


Scene, Match = RepairContext, Equivalence
"""The names that rule packs import."""


def quote(source: Source, node: Located, limit: int = 48) -> str:
    """The code in backquotes. What is long loses its arguments, and never half a name."""
    part = node.value if isinstance(node, ast.Expr) else node
    whole = source.segment(node)
    for text in (
        ast.unparse(node) if "\n" in whole else whole,
        _outline(part, 2),
        _outline(part, 1),
    ):
        if len(text) <= limit and "\n" not in text and text != "...":
            return f"`{text}`"
    return "the statement" if isinstance(node, ast.stmt) else "the expression"


def _outline(node: ast.AST, depth: int) -> str:
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(owner, name):
            return f"{_outline(owner, depth) if depth else ''}.{name}".replace("....", "(...).")
        case ast.Call(callee, given, named) if depth:
            is_chained = any(isinstance(each, ast.Call) for each in ast.walk(callee))
            return f"{_outline(callee, depth - is_chained)}({'...' * bool(given or named)})"
        case ast.Subscript(owner) if depth:
            return f"{_outline(owner, depth)}[...]"
    return "..."


def call_on(call: str, chosen: Iterable[Expression]) -> tuple[tuple[Edit, ...], str]:
    """The edits that call a method on each expression, and those expressions as words."""
    unique = dict.fromkeys(chosen)
    edits = tuple(expressions.call_method_on(*each, call) for each in unique)
    return edits, " and ".join(dict.fromkeys(quote(*each) for each in unique))
