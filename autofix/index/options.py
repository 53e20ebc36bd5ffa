"""Command-line options that cannot be given together."""

from __future__ import annotations

import ast

from autofix.index.sites import nodes_in
from autofix.syntax.source import Source, per_source


@per_source
def exclusive_options(source: Source, tree: ast.Module) -> dict[str, str]:
    """The switches in each of argparse's exclusive groups, with the variable of that group."""
    groups, members = set(), {}
    for node in nodes_in(tree) if "add_mutually_exclusive_group" in source.text else ():
        match node:
            case ast.Assign(
                [ast.Name(name)], ast.Call(ast.Attribute(attr="add_mutually_exclusive_group"))
            ):
                groups.add(name)
            case ast.Call(
                ast.Attribute(ast.Name(group), "add_argument"), [*_, ast.Constant(str(flag))]
            ):
                if any(getattr(each.value, "value", "") == "store_true" for each in node.keywords):
                    members[flag.lstrip("-").replace("-", "_")] = group
    return {name: group for name, group in members.items() if group in groups}
