"""Rewrite a whole program in other words, so that it computes what it did before."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

import torch

UPDATE_CALLS = {"zero_grad", "backward", "step"}
TORCH_ATTRIBUTES = {*dir(torch.Tensor), *dir(torch.nn.Linear(1, 1)), *UPDATE_CALLS}


def statement(text: str) -> ast.stmt:
    return ast.parse(text).body[0]


def variables(tree: ast.AST) -> set[str]:
    """The names that are assigned or are parameters. Imports and definitions are left out."""
    nodes = list(ast.walk(tree))
    assigned = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return assigned | {n.arg for n in nodes if isinstance(n, ast.arg)}


class Annotations(ast.NodeTransformer):
    """`a = b` becomes `a: object = b`."""

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        (target,) = node.targets
        if isinstance(target, ast.Tuple):
            return node
        return statement(f"{ast.unparse(target)}: object = {ast.unparse(node.value)}")


class Tuples(ast.NodeTransformer):
    """`a = b` becomes `_, a = None, b`."""

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        (target,) = node.targets
        return statement(f"_, {ast.unparse(target)} = None, {ast.unparse(node.value)}")


class Walruses(ast.NodeTransformer):
    """`a = b` becomes `(a := b)`."""

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        (target,) = node.targets
        return ast.Expr(ast.NamedExpr(target, node.value)) if isinstance(target, ast.Name) else node


class StarredArguments(ast.NodeTransformer):
    """`f(a, k=b)` becomes `f(*[a], **{"k": b})`."""

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        if node.args:
            node.args = [ast.Starred(ast.List(node.args))]
        if node.keywords:
            keys = [ast.Constant(each.arg) if each.arg else None for each in node.keywords]
            node.keywords = [ast.keyword(None, ast.Dict(keys, [k.value for k in node.keywords]))]
        return node


class Substitution(ast.NodeTransformer):
    def __init__(self, spellings: dict[str, str]) -> None:
        self.spellings = spellings

    def visit_Name(self, node: ast.Name) -> ast.Name:
        return ast.Name(self.spellings.get(node.id, node.id), node.ctx)


class StarredParameters(ast.NodeTransformer):
    """Lambdas, hooks and all other functions take `*args`."""

    def collapse(self, parameters: ast.arguments) -> list[str]:
        names = [each.arg for each in parameters.args if each.arg != "self"]
        if not names or parameters.defaults or parameters.vararg:
            return []
        del parameters.args[-len(names) :]
        parameters.vararg = ast.arg("args")
        return names

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        spellings = {name: f"args[{n}]" for n, name in enumerate(self.collapse(node.args))}
        return Substitution(spellings).visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self.generic_visit(node)
        if names := self.collapse(node.args):
            node.body.insert(0, statement(f"{', '.join(names)}, = args"))
        return node


class Helpers(ast.NodeTransformer):
    """Each statement that keeps or changes something moves into a function of its own.

    The three calls of an update stay where they are, because a natural fix edits or moves them.
    """

    def visit_Module(self, node: ast.Module) -> ast.Module:
        self.variables, self.helpers = variables(node), []
        self.generic_visit(node)
        imports = sum(isinstance(each, ast.Import | ast.ImportFrom) for each in node.body)
        node.body[imports:imports] = self.helpers
        return node

    def extract(self, node: ast.stmt, result: str | None = None) -> ast.stmt:
        used = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        given = (used & self.variables) - (variables(node) - {result})
        call = f"helper_{len(self.helpers)}({', '.join(sorted(given))})"
        ending = f"\n    return {result}" if result else ""
        self.helpers.append(statement(f"def {call}:\n    {ast.unparse(node)}{ending}"))
        return statement(f"{result} = {call}" if result else call)

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        is_store = isinstance(node.targets[0], ast.Attribute | ast.Subscript)
        return self.extract(node) if is_store else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        return self.extract(node, node.target.id if isinstance(node.target, ast.Name) else None)

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        callee = ast.unparse(node.value.func).rpartition(".")[2]
        return node if callee in {*UPDATE_CALLS, "print", "__init__"} else self.extract(node)


class OtherNames(ast.NodeTransformer):
    """The program's own variables, functions, classes and attributes get meaningless names."""

    def visit_Module(self, node: ast.Module) -> ast.Module:
        nodes = list(ast.walk(node))
        defined = {n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)}
        stored = {
            n.attr for n in nodes if isinstance(n, ast.Attribute) and type(n.ctx) is ast.Store
        }
        attributes = (defined | stored) - TORCH_ATTRIBUTES
        names = (variables(node) | attributes) - {"self"}
        other = {name: f"v{number}" for number, name in enumerate(sorted(names))}
        for each in nodes:
            if isinstance(each, ast.Name):
                each.id = other.get(each.id, each.id)
            elif isinstance(each, ast.arg):
                each.arg = other.get(each.arg, each.arg)
            elif isinstance(each, ast.Attribute) and each.attr in attributes:
                each.attr = other[each.attr]
            elif isinstance(each, ast.FunctionDef | ast.ClassDef) and each.name in attributes:
                each.name = other[each.name]
        return node


def respell(transformers: list[type[ast.NodeTransformer]], text: str) -> str:
    tree = ast.parse(text)
    for transformer in transformers:
        tree = transformer().visit(tree)
    return ast.unparse(ast.fix_missing_locations(tree)) + "\n"


SPELLINGS: dict[str, Callable[[str], str]] = {
    "plain": partial(respell, []),
    "annotated": partial(respell, [Annotations]),
    "tuple": partial(respell, [Tuples]),
    "starred": partial(respell, [StarredArguments, StarredParameters]),
    "walrus": partial(respell, [Walruses]),
    "helper": partial(respell, [Helpers]),
    "renamed": partial(respell, [OtherNames]),
}
