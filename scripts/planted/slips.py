"""The slips that people make, each as an edit of one file."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

OPERATORS = {
    ast.Add: ("+", "add_"),
    ast.Sub: ("-", "sub_"),
    ast.Mult: ("*", "mul_"),
    ast.Div: ("/", "div_"),
}
METHODS = {
    "abs",
    "add",
    "clamp",
    "clamp_min",
    "div",
    "exp",
    "index_add",
    "log",
    "masked_fill",
    "masked_scatter",
    "mul",
    "pow",
    "relu",
    "scatter",
    "scatter_add",
    "sigmoid",
    "sqrt",
    "square",
    "sub",
    "tanh",
}
FLAGGED = {
    "relu",
    "leaky_relu",
    "elu",
    "silu",
    "dropout",
    "ReLU",
    "LeakyReLU",
    "ELU",
    "SiLU",
    "Dropout",
}
NAMESPACES = {"torch", "th", "np", "math", "F"}


@dataclass(frozen=True)
class Mutant:
    path: Path
    line: int
    kind: str
    start: int
    end: int
    replacement: bytes

    def applied_to(self, source: bytes) -> bytes:
        return source[: self.start] + self.replacement + source[self.end :]


def slips(node: ast.AST, text: Callable[[ast.AST], str]) -> Iterator[tuple[str, ast.AST, str]]:
    """Each as its kind, the node that it replaces, and the new code."""
    match node:
        case ast.Assign([ast.Name() as target], ast.BinOp(left, op, right)) if (
            type(op) in OPERATORS
        ):
            sides = (
                [(left, right), (right, left)]
                if isinstance(op, ast.Add | ast.Mult)
                else [(left, right)]
            )
            for kept, other in sides:
                if text(kept) == text(target):
                    operand = f"({text(other)})" if "\n" in text(other) else text(other)
                    yield "augmented", node, f"{text(target)} {OPERATORS[type(op)][0]}= {operand}"
                    break
        case ast.BinOp(ast.Name(name), op, right) if type(op) in OPERATORS:
            yield "arithmetic", node, f"{name}.{OPERATORS[type(op)][1]}({text(right)})"
        case ast.Call(ast.Attribute(receiver, "clone" | "detach" as name), [], []):
            yield (
                f"no-{name}",
                node,
                f"({text(receiver)})" if isinstance(receiver, ast.BinOp) else text(receiver),
            )
        case ast.Call(ast.Attribute(receiver, name), _, keywords) if name in FLAGGED and text(
            receiver
        ) in ("F", "nn"):
            if "inplace" not in text(node) and all(keyword.arg for keyword in keywords):
                opening = text(node)[:-1].rstrip().removesuffix(",")
                yield "flag", node, f"{opening}{'' if opening.endswith('(') else ', '}inplace=True)"
        case ast.Call(ast.Attribute(receiver, name) as method) if (
            name in METHODS and text(receiver) not in NAMESPACES
        ):
            yield "underscore", method, f"{text(method)}_"
        case ast.withitem(ast.Call(ast.Attribute(receiver, "no_grad")) as call):
            yield "no-no_grad", call, f"{text(receiver)}.enable_grad()"


def mutants_in(path: Path, lines: set[int]) -> Iterator[Mutant]:
    source = path.read_bytes()
    starts = [0, *(found.end() for found in re.finditer(b"\n", source))]

    def span(node: Any) -> tuple[int, int]:
        return starts[node.lineno - 1] + node.col_offset, starts[
            node.end_lineno - 1
        ] + node.end_col_offset

    for node in ast.walk(ast.parse(source)):
        for kind, place, code in slips(node, lambda each: source[slice(*span(each))].decode()):
            if (line := place.lineno) in lines:  # type: ignore[attr-defined]
                yield Mutant(path, line, kind, *span(place), code.encode())


def by_turns(mutants: list[Mutant]) -> list[Mutant]:
    """One of each kind, then a second of each, so that no kind crowds out the rest."""
    seen: Counter[str] = Counter()
    ranks = {}
    for mutant in mutants:
        ranks[mutant] = seen[mutant.kind]
        seen[mutant.kind] += 1
    return sorted(mutants, key=ranks.__getitem__)
