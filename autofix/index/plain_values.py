"""What the syntax alone shows to be no tensor."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from enum import Enum, auto


class Plain(Enum):
    NUMBER = auto()
    TEXT = auto()
    CONTAINER = auto()
    ARRAY = auto()


_CALLS = {
    **dict.fromkeys(("len", "int", "float", ".item", ".numel"), Plain.NUMBER),
    **dict.fromkeys(("str", "repr", ".format"), Plain.TEXT),
    **dict.fromkeys(("list", "dict", "set", "sorted", "OrderedDict", ".tolist"), Plain.CONTAINER),
    **dict.fromkeys(("defaultdict", ".defaultdict", ".OrderedDict", "Counter"), Plain.CONTAINER),
    ".numpy": Plain.ARRAY,
}
_DISPLAYS = (ast.List, ast.ListComp, ast.Tuple, ast.Set, ast.SetComp, ast.Dict, ast.DictComp)
_SCOPES = frozenset({ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef})


def kind_of(node: ast.AST, names: Mapping[str, Plain]) -> Plain | None:
    match node:
        case ast.Constant(value):
            return Plain.TEXT if isinstance(value, (str, bytes)) else Plain.NUMBER
        case ast.JoinedStr():
            return Plain.TEXT
        case ast.Name(name):
            return names.get(name)
        case ast.Call(ast.Attribute(ast.Name("np" | "numpy"))):
            return Plain.ARRAY
        case ast.Call(ast.Name(name)):
            return _CALLS.get(name)
        case ast.Call(ast.Attribute(ast.Constant(str()))):
            return Plain.TEXT
        case ast.Call(ast.Attribute(attr=name)):
            return _CALLS.get(f".{name}")
        case ast.UnaryOp(operand=operand):
            return kind_of(operand, names)
        case ast.BinOp(left, _, right):
            return _combined(kind_of(left, names), kind_of(right, names))
    return Plain.CONTAINER if isinstance(node, _DISPLAYS) else None


def _fits_no_tensor(node: ast.AST) -> bool:
    """Whether torch refuses the node as the value of `tensor[index] = value`."""
    match node:
        case ast.Constant(None) | ast.Call(ast.Attribute(attr="numpy")):
            return True
    return isinstance(node, _DISPLAYS) or kind_of(node, {}) is Plain.TEXT


def stores_of_no_tensor(nodes: list[ast.AST]) -> set[ast.AST]:
    """The targets `owner[key]` whose value, or whose loop, shows that the owner is no tensor."""
    found: set[ast.AST] = set()
    for node in nodes:
        if type(node) is ast.Assign:
            items = (each for each in node.targets if type(each) is ast.Subscript)
            found.update(each for each in items if _fits_no_tensor(node.value))
        elif type(node) is ast.For:
            found.update(_stores_in_mapping(node))
    return found


def _stores_in_mapping(loop: ast.For) -> list[ast.AST]:
    """The stores, in a loop over `x.items()` or `x.keys()`, to that `x`, which can be no tensor."""
    match loop.iter:
        case ast.Call(ast.Attribute(ast.Name(name), "items" | "keys")):
            inner = list(ast.walk(loop))
            owners = (each for each in inner if type(each) is ast.Name and each.id == name)
            is_rebound = any(type(each.ctx) is ast.Store for each in owners)
            if not is_rebound and _SCOPES.isdisjoint(map(type, inner)):
                items = (each for each in inner if type(each) is ast.Subscript)
                return [each for each in items if getattr(each.value, "id", "") == name]
    return []


def _combined(left: Plain | None, right: Plain | None) -> Plain | None:
    if left in (Plain.TEXT, Plain.CONTAINER):
        return left
    return None if left is None or right is None else right if left is Plain.NUMBER else left


def plain_locals(nodes: list[ast.AST]) -> dict[str, Plain]:
    """The variables of a function that every one of its assignments leaves of one plain kind."""
    values: dict[ast.AST, ast.AST] = {}
    bound: dict[str, list[ast.AST]] = {}
    for node in nodes:
        if type(node) is ast.Assign:
            values |= dict.fromkeys(node.targets, node.value)
        elif type(node) is ast.AnnAssign and node.value:
            values[node.target] = node.value
        elif type(node) is ast.AugAssign:
            values[node.target] = ast.BinOp(node.target, node.op, node.value)
        elif type(node) is ast.Name and type(node.ctx) is ast.Store:
            bound.setdefault(node.id, []).append(node)
        elif type(node) is ast.arg:
            bound.setdefault(node.arg, []).append(node)
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            bound |= {name: [*bound.get(name, ()), node] for name in node.names}
    known = {name: [values[t] for t in ts] for name, ts in bound.items() if values.keys() >= {*ts}}
    kinds: dict[str, Plain] = {}
    for name, given in known.items():
        if kind := next(filter(None, (kind_of(each, {}) for each in given)), None):
            kinds[name] = kind
    while wrong := [n for n in kinds if any(kind_of(v, kinds) is not kinds[n] for v in known[n])]:
        kinds = {name: kind for name, kind in kinds.items() if name not in wrong}
    return kinds


def is_plain_write(node: ast.AST, names: Mapping[str, Plain]) -> bool:
    """Whether a write surely hits no tensor. A member may be one, so only replacing it counts."""
    target = node.target if isinstance(node, ast.AugAssign) else node
    depth = isinstance(node, ast.AugAssign) - 1
    while isinstance(target, ast.Subscript):
        target, depth = target.value, depth + 1
    kind = names.get(target.id) if isinstance(target, ast.Name) else None
    return kind is not None and (kind is not Plain.CONTAINER or depth == 0)
