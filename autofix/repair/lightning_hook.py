"""The repair for a write in a hook that Lightning runs before the backward pass."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix import limits
from autofix.repair.blocks import names
from autofix.repair.candidates import Candidate, RepairContext
from autofix.rewrite.edits import Edit
from autofix.syntax.source import FunctionNode, Source

_EARLY_HOOKS = ("on_before_zero_grad", "on_before_backward")
_LATE_HOOK = "on_after_backward"


def after_backward(context: RepairContext) -> Iterator[Candidate]:
    for location in context.hazard.written[-limits.CALLS_IN_A_HOOK :]:
        source, node = context.locate(location) or (None, None)
        hook = source.function(node) if source and node else None
        if source is None or hook is None or not _may_be_renamed(source, hook):
            continue
        name_at = source.text.index(hook.name, source.offsets(hook)[0])
        kept_end, unused_end = (_end_of(source, each) for each in hook.args.args[-2:])
        edits = (
            Edit(source.path, name_at, name_at + len(hook.name), _LATE_HOOK),
            Edit(source.path, kept_end, unused_end, ""),
        )
        reason = "That hook runs after the backward pass and still before the step."
        yield Candidate(edits, f"Do the work of `{hook.name}` in `{_LATE_HOOK}`.", reason)


def _may_be_renamed(source: Source, hook: FunctionNode) -> bool:
    """The later hook takes one argument less, and the class must not have it already."""
    owner, parameters = source.parents[hook], hook.args.args
    if hook.name not in _EARLY_HOOKS or not isinstance(owner, ast.ClassDef) or len(parameters) < 2:
        return False
    taken = {getattr(member, "name", "") for member in owner.body} | names(owner.body, ast.Store)
    is_read = any(getattr(node, "id", None) == parameters[-1].arg for node in ast.walk(hook))
    return not is_read and _LATE_HOOK not in taken


def _end_of(source: Source, parameter: ast.arg) -> int:
    line = parameter.end_lineno or parameter.lineno
    return source.line_starts[line - 1] + source.column(line, parameter.end_col_offset or 0)
