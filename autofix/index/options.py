"""Command-line options, as the syntax declares them."""

from __future__ import annotations

import ast

from autofix.index.bindings import top_level
from autofix.index.sites import nodes_in
from autofix.model.configuration import Setting
from autofix.syntax.source import Source, per_source


def option_names(flags: list[str], dest: object) -> tuple[str, str] | None:
    """The attribute that argparse gives an option, and the flag that a user types."""
    flag = next((each for each in flags if each.startswith("--")), next(iter(flags), None))
    return (str(dest or flag).lstrip("-").replace("-", "_"), flag) if flag else None


@per_source
def declared_options(source: Source, tree: ast.Module) -> dict[str, Setting]:
    """The literal defaults that a module's own statements declare, by attribute."""
    found = {}
    for statement in top_level(tree.body):
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(attr="add_argument"), given, keywords)):
                named = {k.arg: k.value.value for k in keywords if type(k.value) is ast.Constant}
                flags = [str(each.value) for each in given if type(each) is ast.Constant]
                if names := option_names(flags, named.get("dest")):
                    found[names[0]] = Setting(source.path, names[1], named.get("default"))
    return found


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
