"""What stands in the way of a proof: its words, and the code that it is about."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from autofix import limits
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.pointees import Pointee
from autofix.model.locations import Line
from autofix.syntax.source import Source


@dataclass(frozen=True)
class Doubt:
    """A clause, or a phrase of one. Verdicts rest on its other fields, and never on its text."""

    text: str
    places: tuple[Line, ...] = ()
    variables: tuple[str, ...] = ()
    is_grave: bool = False
    """Whether another repair should come first."""


Doubts = Iterator[Doubt]
"""An argument yields a doubt for each thing that stands in its way. With none, it holds."""


def doubt(template: str, *parts: Doubt | str, is_grave: bool = False) -> Doubt:
    """Each `{}` takes the words of a part, and the whole is about all that the parts are about."""
    phrases = [each if isinstance(each, Doubt) else Doubt(each) for each in parts]
    return Doubt(
        template.format(*(each.text for each in phrases)),
        tuple(place for each in phrases for place in each.places),
        tuple(name for each in phrases for name in each.variables),
        is_grave,
    )


def sentence(clause: str) -> str:
    """A doubt's words as a sentence of their own."""
    return f"{clause[0].upper()}{clause[1:].rstrip('.')}."


def variable_named(name: str) -> Doubt:
    return Doubt(f"`{name}`", variables=(name,))


def _line_of(source: Source, node: ast.AST) -> Line:
    line = next((n.lineno for n in source.ancestors(node) if hasattr(n, "lineno")), 1)
    return source.path, source.origin(line)


def place(source: Source, node: ast.AST) -> str:
    return ":".join(map(str, _line_of(source, node)))


def code_at(source: Source, node: ast.AST) -> Doubt:
    """The code and its place, as in "`log(h)` (train.py:12)". Long code is not quoted."""
    text = source.segment(node) if isinstance(node, (ast.expr, ast.stmt)) else ""
    is_quoted = 0 < len(text) <= limits.QUOTED_IN_A_DOUBT and text.isprintable()
    where = place(source, node)
    return Doubt(
        f"`{text}` ({where})" if is_quoted else f"the code at {where}",
        (_line_of(source, node),),
        (node.id,) if isinstance(node, ast.Name) else (),
    )


def code_of(instruction: Instruction) -> Doubt:
    """The instruction's expression or, for a store, its whole statement."""
    source, node, name = instruction.procedure.source, instruction.node, instruction.name
    if isinstance(node, ast.arg):
        text = f"the parameter `{name}` ({place(source, node)})"
        return Doubt(text, (_line_of(source, node),), (name,))
    is_store = instruction.opcode in (Opcode.STORE, Opcode.SET_ATTRIBUTE, Opcode.SET_ITEM)
    return code_at(source, instruction.statement if is_store else node)


def in_source_order(objects: Iterable[Pointee]) -> list[Pointee]:
    """The objects in the order of the source, so that the first doubt is the same in each run."""
    return sorted(objects, key=lambda each: each.site.position if each.site else ("", 0, 0))
