"""The location of a piece of syntax."""

from __future__ import annotations

from autofix import limits
from autofix.model.locations import Location
from autofix.syntax.source import Located, Source, span_of


def location(source: Source, node: Located) -> Location:
    return Location(
        source.path,
        span_of(node),
        source.origin(node.lineno),
        source.origin(source.statement(node).lineno),
        source.scope_name(node),
        " ".join(source.segment(node).split())[: limits.QUOTED_CODE],
    )
