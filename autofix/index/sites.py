"""The places that the search has to decide, read off the syntax tree."""

from __future__ import annotations

import ast
from typing import TypeGuard

from autofix.backports import StrEnum
from autofix.index.packages import CONVERTS_ITS_ARGUMENT
from autofix.index.plain_values import Plain, is_plain_write, kind_of, plain_locals
from autofix.syntax.children import LEAVES, children
from autofix.syntax.source import Source, per_source


class SiteKind(StrEnum):
    WRITE = "write"
    FLAG = "flag"
    """The site asks for an in-place layer or function."""
    STEP = "step"
    BACKWARD = "backward"
    CONVERSION = "conversion"
    """`.numpy()` or a function of numpy, which a tensor with a graph refuses."""
    OLD_IDIOM = "old idiom"
    """`.data[0]` or `volatile=`, whose effect depends on the values."""


WRITE_KINDS = (SiteKind.WRITE, SiteKind.FLAG, SiteKind.STEP)
_METHODS = {
    **dict.fromkeys(("backward", "manual_backward", "fit"), SiteKind.BACKWARD),
    **dict.fromkeys(("load_state_dict", "update_parameters"), SiteKind.WRITE),
    "step": SiteKind.STEP,
}
_KEEP_VALUES = frozenset(
    {"requires_grad_", "detach_", "share_memory_", "rename_", "clip_grad_norm_", "clip_grad_value_"}
)
"""The names that end as in-place operations do, but change no value that a graph saves."""
_FLAG_IS_LAST = frozenset(
    {"relu", "relu6", "leakyrelu", "rrelu", "elu", "celu", "selu", "silu", "mish", "threshold"}
    | {"hardtanh", "hardswish", "hardsigmoid", "dropout", "dropout1d", "dropout2d", "dropout3d"}
)
"""torch's layers and functions that take `inplace` by position, without case and underscores."""
_IN_PLACE_FUNCTIONS = frozenset({"relu_", "leaky_relu_", "elu_", "selu_", "tanh_", "sigmoid_"})

Site = tuple[ast.expr | ast.stmt, SiteKind]


def nodes_in(root: ast.AST) -> list[ast.AST]:
    """All nodes below the root, as `ast.walk` gives them, at a fifth of its cost."""
    nodes = [root]
    for node in nodes:
        if type(node) not in LEAVES:
            nodes += children(node)
    return nodes


def sites_among(nodes: list[ast.AST]) -> list[Site]:
    found: list[Site] = []
    named: set[ast.AST] = set()
    """Callees and augmented targets, which count with the node around them."""
    for node in nodes:
        if type(node) is ast.Call:
            named.add(node.func)
            if kind := _kind_of_call(node):
                found.append((node, kind))
        elif type(node) is ast.Attribute:
            is_set = node.attr == "inplace" and type(node.ctx) is ast.Store
            if is_set or (node.attr in _IN_PLACE_FUNCTIONS and node not in named):
                found.append((node, SiteKind.FLAG))
        elif type(node) is ast.AugAssign:
            named.add(node.target)
            if kind_of(node.value, {}) not in (Plain.TEXT, Plain.CONTAINER):
                found.append((node, SiteKind.WRITE))
        elif type(node) is ast.Subscript and _is_item_write(node) and node not in named:
            found.append((node, SiteKind.WRITE))
        elif type(node) is ast.Subscript and _is_first_of_data(node):
            found.append((node, SiteKind.OLD_IDIOM))
    if not any(type(node) in (ast.AugAssign, ast.Subscript) for node, _ in found):
        return found
    plain = plain_locals(nodes)
    return [
        (node, kind)
        for node, kind in found
        if kind is SiteKind.OLD_IDIOM or not is_plain_write(node, plain)
    ]


@per_source
def sites_in(source: Source, node: ast.AST) -> list[Site]:
    return sites_among(nodes_in(node))


def array_calls(source: Source, root: ast.AST) -> list[Site]:
    """The calls that hand numpy a value, in a file that starts graphs of its own.

    Elsewhere nearly all are given arrays, and a run for each would cost more than it finds.
    """
    if not _makes_leaves(source, source.tree):
        return []
    return [(node, SiteKind.CONVERSION) for node in nodes_in(root) if _is_array_call(node)]


@per_source
def _makes_leaves(source: Source, tree: ast.Module) -> bool:
    """Whether a call that names torch asks for a gradient, other than to make a `Parameter`."""
    nodes = nodes_in(tree) if "requires_grad" in source.text else ()
    calls = (each for each in nodes if type(each) is ast.Call)
    return any(
        any(getattr(each, "id", "") == "torch" for each in nodes_in(call))
        and not any("Parameter" in _called_name(each) for each in source.ancestors(call))
        for call in calls
        for keyword in call.keywords
        if keyword.arg == "requires_grad" and getattr(keyword.value, "value", None) is True
    )


def _called_name(node: ast.AST) -> str:
    callee = getattr(node, "func", None)
    return getattr(callee, "attr", "") or getattr(callee, "id", "")


def _is_array_call(node: ast.AST) -> TypeGuard[ast.Call]:
    match node:
        case ast.Call(ast.Attribute(ast.Name("np" | "numpy"), name), [first, *_]):
            is_held = isinstance(first, (ast.Name, ast.Attribute)) and not _is_detached(first)
            return is_held and name in CONVERTS_ITS_ARGUMENT
    return False


def _is_item_write(node: ast.Subscript) -> bool:
    return type(node.ctx) is ast.Store and kind_of(node.slice, {}) is not Plain.TEXT


def _is_first_of_data(node: ast.Subscript) -> bool:
    match node:
        case ast.Subscript(ast.Attribute(attr="data"), ast.Constant(0)):
            return True
    return False


def _kind_of_call(call: ast.Call) -> SiteKind | None:
    callee, name = call.func, _called_name(call)
    if name in _METHODS and (type(callee) is ast.Attribute or name == "backward"):
        return _METHODS[name]
    if name == "grad" and len(call.args) + len(call.keywords) > 1:
        return SiteKind.BACKWARD
    if name == "numpy":
        inner = getattr(callee, "value", None)
        return None if _is_detached(inner) or call.keywords else SiteKind.CONVERSION
    if name[-1:] == "_" and name[-2:-1] not in ("_", "") and name not in _KEEP_VALUES:
        return SiteKind.WRITE
    for keyword in call.keywords:
        if getattr(keyword.value, "value", True) in (False, None):
            continue
        if keyword.arg == "out" or (keyword.arg == "max_norm" and "mbedding" in name):
            return SiteKind.WRITE if keyword.arg == "out" else SiteKind.FLAG
        if keyword.arg in ("inplace", "volatile"):
            return SiteKind.FLAG if keyword.arg == "inplace" else SiteKind.OLD_IDIOM
    if call.args and name.lower().replace("_", "") in _FLAG_IS_LAST:
        last = call.args[-1]
        is_layer = name[0].isupper() and "ReLU" in name[:4]
        is_true = getattr(last, "value", None) is True
        return SiteKind.FLAG if is_true or (is_layer and type(last) is not ast.Constant) else None
    return None


def _is_detached(node: ast.AST | None) -> bool:
    while isinstance(node, (ast.Call, ast.Attribute, ast.Subscript)):
        if getattr(node, "attr", "") in ("detach", "data", "grad"):
            return True
        node = node.func if isinstance(node, ast.Call) else node.value
    return False


def names_among(nodes: list[ast.AST]) -> set[str]:
    """The names that the nodes use, each marked with how.

    They are `x`, `.x` and `self.x` as written, `'x` for a string, and `x.*` for a computed
    attribute. `return` is among them if a value is returned.
    """
    names = set()
    for node in nodes:
        if type(node) is ast.Name:
            names.add(node.id)
        elif type(node) is ast.Attribute:
            names.add(f".{node.attr}")
            if type(node.value) is ast.Name and node.value.id in ("self", "cls"):
                names.add(f"self.{node.attr}")
            elif node.attr == "__dict__":
                names.add(f"{getattr(node.value, 'id', '')}.*")
        elif type(node) is ast.Call and getattr(node.func, "id", "") == "getattr":
            if len(node.args) > 1 and type(node.args[1]) is not ast.Constant:
                names.add(f"{getattr(node.args[0], 'id', '')}.*")
        elif type(node) is ast.Constant and type(node.value) is str and node.value.isidentifier():
            names.add(f"'{node.value}")
        elif type(node) is ast.Return and node.value is not None:
            names.add("return")
    return names


@per_source
def names_in(source: Source, node: ast.AST) -> frozenset[str]:
    return frozenset(names_among(nodes_in(node)))


def lists_weights(node: ast.expr) -> bool:
    """Whether the node is `net.parameters()`, or a `zip` of such calls."""
    match node:
        case ast.Call(ast.Name("zip"), parts, []):
            return all(map(lists_weights, parts))
        case ast.Call(ast.Attribute(owner, "parameters" | "named_parameters"), [], []):
            return not any(isinstance(each, ast.Call) for each in ast.walk(owner))
    return False
