"""Cheap facts about functions, read from their text, that decide what is worth running."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from autofix.index.bindings import top_level
from autofix.syntax.source import FunctionNode, Source, per_source

_BACKWARD = re.compile(
    r"(?<!def )(?<!def manual_)(?<!save_for_)backward\s*\(|autograd\.grad\b|\.fit\("
)
# A pattern that starts with a literal is sought many times faster than an alternation.
_WRITES = (
    # Not onto a list, a string or a counter.
    re.compile(r"""=(?<=[-+*/%]=)(?!\s*(?:[\["']|f["']|len\(|1\s*$))""", re.MULTILINE),
    re.compile(r"_\((?<=[a-z0-9]_\()"),
    *map(re.compile, (r"out=(?<!\wout=)", r", out = \w+\)", "load_state_dict", r"\.step\(")),
)
_ITEM_TARGET = re.compile(r"""\](?<=[^"']\])(,[^=\n]*)?[\s\\]*=(?!=)""")
"""Not a dictionary's entry."""
_ANNOTATED = re.compile(r"\s*(?!(?:else|try|finally|except)\b)[\w.]+\s*:")
_STRING = re.compile(r"""(["']).*?\1""")
_NAMED_FLAG = re.compile(r"inplace\s*(?::\s*bool\s*)?=\s*(?:True|[A-Z_]+\b|(?!self\.)\w+[.[])")
_IN_PLACE_FUNCTION = re.compile(r"\.(?:\w*elu|tanh|sigmoid)_\b(?!\()")
"""One that is handed on, and not called on the spot."""
_POSITIONAL_FLAG = re.compile(r"(?:LU|lu|out\w*|ish)\((?:.*,\s*)?True\)")
_LAST_TRUE = re.compile(r"True\)(?<!=True\))")
_INITIALISER = re.compile(r"init\.\w+_\(|\.data\b.*|(?:trunc_normal|requires_grad|zeros|ones)_\(")
_WEIGHT = re.compile(r"\.(?:weight|bias)\b")
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign)
_HANDED_ON = re.compile(r"[(,] ?self\.(\w+)[,)]")
_CALLED = re.compile(r"\b(\w++)\(")


class FunctionFacts(NamedTuple):
    """A top-level function, a method, or with no name the other statements of a module."""

    path: str
    class_name: str | None
    name: str | None
    spans: tuple[tuple[int, int], ...]
    """Where its text lies in the file."""
    has_backward: bool
    has_write: bool
    has_flag: bool
    """Whether it asks for an in-place layer."""
    bases: tuple[str, ...] = ()


def is_test_name(name: str | None) -> bool:
    return (name or "").startswith(("test_", "_test_"))


def text_of(source: Source, node: ast.stmt | ast.expr) -> str:
    return "".join(source.lines[node.lineno - 1 : node.end_lineno])


def called_names(text: str) -> set[str]:
    return {*_CALLED.findall(text), *_HANDED_ON.findall(text)}


def has_backward(text: str) -> bool:
    is_possible = "backward" in text or "autograd.grad" in text or ".fit(" in text
    return is_possible and _BACKWARD.search(text) is not None


def _touches_parameters(text: str) -> bool:
    return "Parameter(" in text or "parameters()" in text or _WEIGHT.search(text) is not None


def _has_write(text: str, name: str | None) -> bool:
    if name and ("init" in name or "reset" in name):
        # While a module is being built, only a write to a parameter can go wrong.
        if not _touches_parameters(text):
            return False
        text = _INITIALISER.sub("", text)
        if not _touches_parameters(text) or "no_grad" in text:
            return False
    return any(pattern.search(text) for pattern in _WRITES) or _assigns_item(text)


def _assigns_item(text: str) -> bool:
    """`x[i] = y`, as against `x: list[int] = y` and `cat([x, y], dim=1)`."""
    for match in _ITEM_TARGET.finditer(text):
        line = text[text.rfind("\n", 0, match.start()) + 1 : match.end()]
        line = _STRING.sub("", line).rpartition(";")[2]
        depth = sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))
        is_continued = depth < 0 or line.lstrip().startswith("[")
        is_keyword = is_continued and match[1] is not None and not line.endswith(" =")
        if not is_keyword and (depth < 0 or (depth == 0 and not _ANNOTATED.match(line))):
            return True
    return False


def has_flag(text: str) -> bool:
    return bool(
        ("inplace" in text and _NAMED_FLAG.search(text))
        or ("True)" in text and _LAST_TRUE.search(text) and _POSITIONAL_FLAG.search(text))
        or _IN_PLACE_FUNCTION.search(text)
    )


def may_write(text: str) -> bool:
    return _has_write(text, None) or has_flag(text) or has_backward(text)


def function_facts(source: Source) -> list[FunctionFacts]:
    starts, text = source.line_starts, source.text

    def routine(
        nodes: list[ast.stmt], owner: ast.ClassDef | None, name: str | None
    ) -> FunctionFacts:
        spans = tuple((starts[node.lineno - 1], starts[node.end_lineno or 0]) for node in nodes)
        own = "".join(text[start:end] for start, end in spans)
        bases = (
            getattr(b, "id", "") or getattr(b, "attr", "") for b in (owner.bases if owner else ())
        )
        writes = name is not None and _has_write(own, name)
        trains = has_backward(own) or ("rainer.train(" in own and "transformers" in text)
        facts = trains, writes, has_flag(own)
        return FunctionFacts(
            source.path, owner.name if owner else None, name, spans, *facts, tuple(bases)
        )

    def scan() -> Iterator[FunctionFacts]:
        loose: list[ast.stmt] = []
        for node in top_level(source.tree.body):
            if isinstance(node, FunctionNode):
                yield routine(_code_of(node), None, node.name)
            elif isinstance(node, ast.ClassDef):
                methods = [each for each in node.body if isinstance(each, FunctionNode)]
                yield from (routine(_code_of(each), node, each.name) for each in methods)
                fields: list[ast.stmt] = [
                    each for each in node.body if isinstance(each, _ASSIGNMENTS)
                ]
                if not methods or any(has_flag(text_of(source, each)) for each in fields):
                    yield routine(fields, node, "")._replace(has_backward=False, has_write=False)
            elif not isinstance(node, (ast.Import, ast.ImportFrom)):
                loose.append(node)
        yield routine(loose, None, None)

    return list(scan())


def _code_of(function: FunctionNode) -> list[ast.stmt]:
    """The function without its docstring, whose examples would count as code."""
    first = function.body[0]
    if not (
        isinstance(first, ast.Expr) and isinstance(first.value, ast.Constant) and function.body[1:]
    ):
        return [function]
    signature = ast.Pass(lineno=function.lineno, end_lineno=max(first.lineno - 1, function.lineno))
    return [signature, ast.Pass(lineno=function.body[1].lineno, end_lineno=function.end_lineno)]


@per_source
def is_generator(source: Source, node: FunctionNode | ast.Lambda) -> bool:
    return "yield" in text_of(source, node) and _yields(node)


def _yields(node: ast.AST) -> bool:
    return any(
        isinstance(child, (ast.Yield, ast.YieldFrom))
        or (not isinstance(child, (FunctionNode, ast.Lambda)) and _yields(child))
        for child in ast.iter_child_nodes(node)
    )
