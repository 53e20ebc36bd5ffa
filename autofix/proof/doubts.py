"""Wording what stands in the way of a proof."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from autofix import limits
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.pointees import Pointee
from autofix.model.locations import Line
from autofix.syntax.source import Source

Doubts = Iterator[str]
"""An argument yields a clause for each thing that stands in its way. With none, it holds."""


def place(source: Source, node: ast.AST) -> str:
    line = next((n.lineno for n in source.ancestors(node) if hasattr(n, "lineno")), 1)
    return f"{source.path}:{source.origin(line)}"


def places_in(doubt: str) -> list[Line]:
    """The places that `place` has put in the doubt."""
    found = re.findall(r"(?:\(|the code at )([^()`\n]+):(\d+)", doubt)
    return [(path, int(line)) for path, line in found]


def code_at(source: Source, node: ast.AST) -> str:
    """The code and its place, as in "`log(h)` (train.py:12)". Long code is not quoted."""
    text = source.segment(node) if isinstance(node, (ast.expr, ast.stmt)) else ""
    if 0 < len(text) <= limits.QUOTED_IN_A_DOUBT and text.isprintable():
        return f"`{text}` ({place(source, node)})"
    return f"the code at {place(source, node)}"


def code_of(instruction: Instruction) -> str:
    """The instruction's expression or, for a store, its whole statement."""
    source = instruction.procedure.source
    if isinstance(instruction.node, ast.arg):
        return f"the parameter `{instruction.name}` ({place(source, instruction.node)})"
    is_store = instruction.opcode in (Opcode.STORE, Opcode.SET_ATTRIBUTE, Opcode.SET_ITEM)
    return code_at(source, instruction.statement if is_store else instruction.node)


def in_source_order(objects: Iterable[Pointee]) -> list[Pointee]:
    """A set's order differs between runs, and the first doubt must not."""
    return sorted(objects, key=lambda each: each.site.position if each.site else ("", 0, 0))
