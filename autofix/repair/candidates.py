"""A proposed repair, and what a rule may look at to propose one."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterable
from dataclasses import dataclass

from autofix.index.project import Project
from autofix.model.equivalence import Equivalence
from autofix.model.hazards import Hazard
from autofix.model.locations import Location
from autofix.repair.evidence import Evidence, Expression
from autofix.rewrite import expressions
from autofix.rewrite.edits import Edit
from autofix.syntax.locating import location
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
    """Why the candidate is unsafe even if the check finds no difference."""
    is_all_or_nothing: bool = False
    """Whether the candidate is pointless unless it ends the hazard's whole cause."""
    recomputes: bool = False
    """Whether the loss then sees newer weights: the other reading of code in the wrong order."""
    needs_objection: bool = False
    """Whether the candidate is only for when a likelier one was seen to do harm."""
    only_ends_leaks: bool = False
    """Whether the candidate is wrong if a loss then reaches a parameter that it did not."""
    copies: bool = False
    """Whether the candidate adds a clone. The repair without one is then offered beside it."""
    is_likely_meant: bool = False
    """Whether the candidate precedes all other unproved ones, though it changes the results."""
    is_second_choice: bool = False
    """Whether the candidate is only ever offered beside another."""
    loops: int = 0
    """For a copy, how many loops repeat it within one update."""

    @property
    def retrains(self) -> bool:
        """Whether the candidate is meant to change the program, or is a poorer second choice."""
        return self.is_second_choice or (bool(self.doubt) and self.doubt == self.change)


def retraining(edits: tuple[Edit, ...], summary: str, change: str) -> Candidate:
    """A repair that is meant to change what the program does, and so is never safe."""
    return Candidate(edits, summary, "", Equivalence.SAME_PARAMETERS, change, doubt=change)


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
    targets: Container[str] | None = None
    """The files that may be edited, if not all."""

    def locate(self, place: Location) -> tuple[Source, Located] | None:
        """The innermost piece of syntax with the place's span."""
        source = self.project.source(place.path)
        near = source.parents.near(place.span[0]) if source else ()
        found = [n for n in near if isinstance(n, ast.expr | ast.stmt) and span_of(n) == place.span]
        if source and source.origins is not None:  # an earlier fix may have moved it
            found = [each for each in found if _is_at(source, each, place)] or _moved(source, place)
        return (source, found[-1]) if source and found else None

    def related(self) -> list[tuple[Source, Located]]:
        """The syntax at a detected hazard's related places, or nothing if one has gone."""
        found = [located for each in self.hazard.related if (located := self.locate(each))]
        return found if len(found) == len(self.hazard.related) else []


def _is_at(source: Source, node: Located, wanted: Location) -> bool:
    return source.origin(node.lineno) == wanted.line


def _moved(source: Source, wanted: Location) -> list[Located]:
    lines = source.lines_from(wanted.line)
    near = (node for line in lines for node in source.parents.near(line))
    return [
        node
        for node in dict.fromkeys(near)
        if isinstance(node, ast.expr | ast.stmt) and _is_at(source, node, wanted)
        if location(source, node).code == wanted.code
    ]


Scene = RepairContext
"""The manual gives rule packs this name too."""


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


def listed_codes(codes: Iterable[str]) -> str:
    return " and ".join(f"`{code}`" for code in dict.fromkeys(codes))
