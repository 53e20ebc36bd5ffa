"""The repair for a reentrant checkpoint that frees a graph which it was not given."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.index.mentions import imported_name
from autofix.repair.candidates import Candidate, RepairContext, edits_of
from autofix.rewrite import expressions


def without_reentry(context: RepairContext) -> Iterator[Candidate]:
    located = context.hazard.freed and context.locate(context.hazard.freed[-1])
    if not located or not isinstance(call := located[1], ast.Call):
        return
    is_torchs = (imported_name(located[0], call.func) or "").startswith("torch.")
    if is_torchs and all(each.arg for each in call.keywords):
        edit = expressions.set_keyword(located[0], call, "use_reentrant", "False")
        reason = "The checkpoint then takes part in the one backward pass, and starts no other."
        yield Candidate(edits_of(edit), "Pass `use_reentrant=False` to the checkpoint.", reason)
