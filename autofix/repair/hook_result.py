"""A hook that works by writing to what it is given writes to a copy instead, and returns that.

torch puts a forward hook's result in place of the module's output, and a pre-hook's in place of
the inputs.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.index.scopes import own_nodes
from autofix.index.searches import Query
from autofix.index.sites import names_in
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rewrite import statements
from autofix.syntax.source import FunctionNode, Source

_REGISTRARS = {2: "register_forward_pre_hook", 3: "register_forward_hook"}
"""The method that registers a hook, by the number of the hook's parameters."""
_REASON = "The write goes to a copy, which torch then passes on in the original's place."
_DOUBT = "Other code may keep the original tensor, and expect it to change in place."


def return_a_copy(context: RepairContext) -> Iterator[Candidate]:
    for place in reversed(context.hazard.written):
        source, node = context.locate(place) or (None, None)
        hook = source.function(node) if source and node else None
        if source and isinstance(hook, FunctionNode) and _is_silent_hook(context, source, hook):
            yield from _candidates(source, hook)


def _is_silent_hook(context: RepairContext, source: Source, hook: FunctionNode) -> bool:
    """Whether a hook returns nothing, and it or the function that makes it is registered."""
    is_method = isinstance(source.parents[hook], ast.ClassDef)
    registrar = _REGISTRARS.get(len(hook.args.args) - is_method)
    if not registrar or any(isinstance(each, ast.Return) for each in own_nodes(hook)):
        return False
    names = (each.name for each in source.ancestors(hook) if isinstance(each, FunctionNode))
    pattern = rf"{registrar}\(\s*[^\n]*\b(?:{'|'.join([hook.name, *names])})\b"
    return bool(context.project.files_with(Query(registrar, pattern)))


def _candidates(source: Source, hook: FunctionNode) -> Iterator[Candidate]:
    """A candidate for a tensor and one for a tuple. The checking run refutes the wrong one."""
    name = hook.args.args[-1].arg
    first_use = next((each for each in hook.body if name in names_in(source, each)), None)
    if first_use is None or not statements.stand_alone(source, hook.body):
        return
    for copy in (f"{name}.clone()", f"({name}[0].clone(), *{name}[1:])"):
        edits = (
            statements.insert_before(source, first_use, f"{name} = {copy}"),
            statements.insert_after(source, hook.body[-1], f"return {name}"),
        )
        summary = f"Have the hook write to a copy of `{name}`, and return that."
        yield Candidate(edits, summary, _REASON, doubt=_DOUBT, copies=True)
