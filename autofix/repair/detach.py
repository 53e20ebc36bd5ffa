"""Repairs that keep a backward pass out of a part of the graph."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from autofix import limits
from autofix.model.equivalence import Equivalence
from autofix.repair.candidates import Candidate, RepairContext, call_on

UNUSED = "No step uses the gradient that flowed there."


def unused_paths(context: RepairContext) -> Iterator[Candidate]:
    """Cut where a backward pass enters a part of the graph whose gradients nothing uses."""
    if context.evidence.lost_parameter():
        return  # No step uses its gradient, but one was meant to.
    for cut in context.evidence.unused_paths():
        edits, codes = call_on("detach()", cut)
        yield Candidate(edits, f"Detach {codes}.", UNUSED)


def shared_term(context: RepairContext) -> Iterator[Candidate]:
    """A term that was added to two losses has done its work in the first."""
    for term in islice(context.evidence.shared_terms(), limits.SHARED_TERM_PLACES):
        edits, code = call_on("detach()", [term])
        summary = f"Detach {code} in the second loss."
        change = f"{code} then counts in the first update only, not in the second."
        yield Candidate(edits, summary, UNUSED, Equivalence.SAME_LOSSES, change)
