"""Repairs for a first backward pass whose gradients the second one uses.

Keeping the graph would end the error and train something else, so it is only a second choice.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from autofix.repair import retain_graph
from autofix.repair.candidates import Candidate, RepairContext, edits_of, retraining
from autofix.rewrite import expressions
from autofix.rewrite.edits import replace as rewrite


def derivative_in_loss(context: RepairContext) -> Iterator[Candidate]:
    located = context.locate(context.hazard.freed[-1])
    if located and isinstance(call := located[1], ast.Call):
        edits = edits_of(expressions.set_keyword(located[0], call, "create_graph", "True"))
        summary = "Give the derivative a graph with `create_graph=True`."
        change = "The loss term that uses the derivative then trains the network too."
        yield replace(retraining(edits, summary, change), recomputes=True)
    yield from _kept(context, "The derivative stays a constant in the loss, and trains nothing.")


def handed_on(context: RepairContext) -> Iterator[Candidate]:
    """As in split learning: the first pass is meant to end where the second takes over."""
    change = "The layers before it then get their gradient once, from the second pass."
    for source in sorted(context.evidence.sources(), key=lambda each: each.path):
        for statement in ast.walk(source.tree):
            match statement:
                case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "retain_grad"))):
                    edit = rewrite(source, statement, f"{name} = {name}.detach().requires_grad_()")
                    summary = f"Let the first backward pass end at `{name}`."
                    yield replace(retraining((edit,), summary, change), recomputes=True)
    yield from _kept(context, "The layers that both passes reach then get a gradient from each.")


def _kept(context: RepairContext, doubt: str) -> Iterator[Candidate]:
    for each in retain_graph.for_second_pass(context):
        yield replace(each, doubt=doubt, is_second_choice=True)
