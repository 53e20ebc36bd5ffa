"""Which variable of a loop runs over the members of which collection."""

from __future__ import annotations

import ast
from typing import NamedTuple


class MemberVariable(NamedTuple):
    name: str
    collection: ast.expr
    is_mapping: bool

    @property
    def members(self) -> str:
        """The code that lists the same members, with no key or count."""
        return ast.unparse(self.collection) + ".values()" * self.is_mapping


def member_variable(target: ast.expr, iterable: ast.expr) -> MemberVariable | None:
    """The variable of a loop that takes each member of a named list or dictionary exactly once."""
    match target, iterable:
        case (ast.Name(name), ast.Call(ast.Attribute(collection, "values"), [], [])) | (
            ast.Tuple([_, ast.Name(name)]),
            ast.Call(ast.Attribute(collection, "items"), [], []),
        ):
            found = MemberVariable(name, collection, True)
        case ast.Tuple([_, inner]), ast.Call(ast.Name("enumerate"), [counted], []):
            return member_variable(inner, counted)
        case ast.Name(name), _:
            found = MemberVariable(name, iterable, False)
        case _:
            return None
    return found if isinstance(found.collection, ast.Name | ast.Attribute) else None
