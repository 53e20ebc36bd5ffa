"""Inserting, moving and wrapping whole statements, in the file's own layout."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from autofix.index.bindings import top_level
from autofix.rewrite.edits import Edit
from autofix.rewrite.headings import is_general
from autofix.syntax.source import FunctionNode, Source, split_lines

Edits = list[Edit] | None


def newline(source: Source, line: int) -> str:
    for text in (source.lines[line - 1], source.lines[max(line - 2, 0)]):
        if ending := text[len(text.rstrip("\r\n")) :]:
            return ending
    return "\n"


def indentation(source: Source, statement: ast.stmt) -> str:
    line = source.lines[statement.lineno - 1]
    return line[: len(line) - len(line.lstrip(" \t\f"))].rpartition("\f")[2]


def _last_line(statement: ast.stmt) -> int:
    return statement.end_lineno or statement.lineno


def _starts_line(source: Source, statement: ast.stmt) -> bool:
    start = source.offsets(statement)[0]
    is_continued = statement.lineno > 1 and _is_continued(source, statement.lineno - 1)
    return (
        not source.text[source.line_starts[statement.lineno - 1] : start].strip()
        and not is_continued
    )


def _is_continued(source: Source, line: int) -> bool:
    text = source.lines[line - 1].rstrip("\r\n")
    return text.endswith("\\") and "#" not in text


def _ends_line(source: Source, statement: ast.stmt) -> bool:
    rest = source.text[source.offsets(statement)[1] : source.line_starts[_last_line(statement)]]
    return not rest.partition("#")[0].strip(" \t\r\n;")


def stand_alone(source: Source, statements: Sequence[ast.stmt]) -> bool:
    """Whether whole lines hold these statements and nothing else."""
    is_plain = not any(hasattr(each, "decorator_list") for each in statements)
    return is_plain and _starts_line(source, statements[0]) and _ends_line(source, statements[-1])


def insert_before(source: Source, statement: ast.stmt, code: str) -> Edit:
    if not _starts_line(source, statement):
        start = source.offsets(statement)[0]
        return Edit(source.path, start, start, f"{code}; ")
    text = indentation(source, statement) + code + newline(source, statement.lineno)
    return _lines_before(source, statement.lineno, [(text, statement.lineno)])


def insert_after(source: Source, statement: ast.stmt, code: str) -> Edit:
    last = _last_line(statement)
    if not stand_alone(source, [statement]):
        end = source.offsets(statement)[1]
        return Edit(source.path, end, end, f"; {code}")
    text = indentation(source, statement) + code + newline(source, last)
    return _lines_before(source, last + 1, [(text, last)])


def nested_after(
    source: Source, statement: ast.stmt, lines: Sequence[tuple[int, str]]
) -> Edit | None:
    """Inserts lines, each indented by so many levels more than the statement."""
    if not stand_alone(source, [statement]):
        return None
    unit, outer = _indent_unit(source, statement), indentation(source, statement)
    last = _last_line(statement)
    end = newline(source, last)
    rows = [(f"{outer}{unit * depth}{text}{end}", last) for depth, text in lines]
    return _lines_before(source, last + 1, rows)


def _lines_before(source: Source, line: int, lines: list[tuple[str, int]]) -> Edit:
    """Insert lines, keeping a file's lack of a final newline."""
    at, texts = source.line_starts[line - 1], [text for text, _ in lines]
    origins = [origin for _, origin in lines]
    if not texts[-1].endswith(("\n", "\r")):
        texts[-1] += newline(source, origins[-1])
    if line > len(source.lines) and not source.text.endswith(("\n", "\r")):
        texts = [newline(source, line - 1), *texts[:-1], texts[-1].rstrip("\r\n")]
        origins.insert(0, line - 1)
    return Edit(source.path, at, at, "".join(texts), tuple(origins))


def _without_lines(source: Source, first: int, last: int) -> Edit:
    start, end = source.line_starts[first - 1], source.line_starts[last]
    if first > 1 and not source.lines[last - 1].endswith(("\n", "\r")):
        start -= len(newline(source, first - 1))
    return Edit(source.path, start, end, "")


def _top(source: Source, statement: ast.stmt) -> int:
    """The statement's first line, or that of the comments that stand right above it."""
    block = source.block(statement)
    position = block.index(statement)
    floor = (
        _last_line(block[position - 1]) if position else 2 if statement in source.tree.body else 0
    )
    line, prefix = statement.lineno, indentation(source, statement) + "#"
    while line - 1 > floor and source.lines[line - 2].startswith(prefix):
        line -= 1
    return line


def _is_blank(source: Source, line: int) -> bool:
    return 1 <= line <= len(source.lines) and not source.lines[line - 1].strip(" \t\r\n")


def _numbered(source: Source, first: int, last: int) -> list[tuple[str, int]]:
    return [(source.lines[line - 1], line) for line in range(first, last + 1)]


def move(source: Source, statements: Sequence[ast.stmt], anchor: ast.stmt, *, after: bool) -> Edits:
    """Move adjacent statements, with their comments, to before or after a sibling."""
    if not stand_alone(source, statements) or not stand_alone(source, [anchor]):
        return None
    first, last = _top(source, statements[0]), _last_line(statements[-1])
    lines, target = (
        _numbered(source, first, last),
        _last_line(anchor) + 1 if after else _top(source, anchor),
    )
    heading = "".join(source.lines[target - 1 : anchor.lineno - 1])
    target = anchor.lineno if not after and is_general(heading) else target
    closes = _is_blank(source, last + 1) or source.block(anchor)[-1] is statements[-1]
    # A paragraph of its own stays one: the blank line that sets it off moves with it.
    if (
        after
        and _is_blank(source, last + 1)
        and (_is_blank(source, first - 1) or len(statements) > 1)
    ):
        last += 1
        lines = _numbered(source, last, last) + lines
    elif not after and closes and _is_blank(source, first - 1):
        first -= 1
        if not lines[-1][0].endswith(("\n", "\r")):
            lines[-1] = lines[-1][0] + newline(source, last), last
        lines += _numbered(source, first, first)
    return [_without_lines(source, first, last), _lines_before(source, target, lines)]


def remove(source: Source, statement: ast.stmt) -> Edits:
    """Remove a statement with its comments, unless it is alone in its block."""
    if not stand_alone(source, [statement]) or len(source.block(statement)) == 1:
        return None
    return [_without_lines(source, _top(source, statement), _last_line(statement))]


def close_gap(source: Source, upper: ast.stmt, lower: ast.stmt) -> list[Edit]:
    """Remove the blank lines between two statements."""
    between = range(_last_line(upper) + 1, lower.lineno)
    return [_without_lines(source, line, line) for line in between if _is_blank(source, line)]


def unwrap(source: Source, branching: ast.If) -> Edits:
    """Put the body of an `if` in its place."""
    body = branching.body
    if not stand_alone(source, body) or _has_multiline_string(body):
        return None
    inner, outer = indentation(source, body[0]), indentation(source, branching)
    lines = _numbered(source, _top(source, body[0]), _last_line(branching))
    texts = (outer + text[len(inner) :] if text.startswith(inner) else text for text, _ in lines)
    span = source.line_starts[branching.lineno - 1], source.line_starts[_last_line(branching)]
    return [Edit(source.path, *span, "".join(texts), tuple(line for _, line in lines))]


def remove_definition(source: Source, definition: ast.stmt) -> list[Edit]:
    """Remove a definition with the blank lines that set it off from the next."""
    last = _last_line(definition)
    while _is_blank(source, last + 1) and source.following(definition):
        last += 1
    return [_without_lines(source, definition.lineno, last)]


def block_after(source: Source, anchor: ast.stmt, header: str, inner: ast.stmt) -> Edits:
    """A new compound statement below the anchor, that holds one of the anchor's own."""
    if not stand_alone(source, [anchor]) or not stand_alone(source, [inner]):
        return None
    first = _top(source, inner)
    opening = indentation(source, anchor) + header + newline(source, first)
    lines = [(opening, first), *_numbered(source, first, _last_line(inner))]
    return [_lines_before(source, _last_line(anchor) + 1, lines)]


def property_after(source: Source, method: FunctionNode, name: str, code: str) -> Edits:
    """A property that returns the code, below a method of the same class."""
    last, indent = _last_line(method), indentation(source, method)
    inner = indentation(source, method.body[0])
    if inner == indent:
        return None
    while last < len(source.lines) and source.lines[last].startswith(f"{inner}#"):
        last += 1
    texts = ["", f"{indent}@property", f"{indent}def {name}(self):", f"{inner}return {code}"]
    return [_lines_before(source, last + 1, [(t + newline(source, last), last) for t in texts])]


def _has_multiline_string(statements: Sequence[ast.stmt]) -> bool:
    return any(
        isinstance(node, ast.Constant | ast.JoinedStr) and node.lineno != node.end_lineno
        for statement in statements
        for node in ast.walk(statement)
    )


def copy_to(
    source: Source,
    statements: Sequence[ast.stmt],
    anchor: ast.stmt,
    *,
    after: bool,
    remove: bool,
    without: Sequence[ast.stmt] = (),
    reword: Callable[[str], str] = str,
) -> Edits:
    """Repeat statements, adjacent or not, beside one that may lie in another block.

    The copy leaves out the inner statements in `without`, and passes each line through `reword`.
    """
    if _has_multiline_string(statements):
        return None
    if not all(stand_alone(source, [each]) for each in (*statements, *without, anchor)):
        return None
    lines, edits, wanted = [], [], indentation(source, anchor)
    skipped = {n for each in without for n in range(_top(source, each), _last_line(each) + 1)}
    for statement in statements:
        first = _top(source, statement) if remove else statement.lineno
        own = indentation(source, statement)
        for text, line in _numbered(source, first, _last_line(statement)):
            is_indented = text.strip() and text.startswith(own)
            if line not in skipped and (text.strip() or not without):
                lines.append((reword(wanted + text[len(own) :] if is_indented else text), line))
        if remove:
            last = _last_line(statement)
            is_paragraph = _is_blank(source, first - 1) and _is_blank(source, last + 1)
            edits.append(_without_lines(source, first, last + is_paragraph))
    target = _last_line(anchor) + 1 if after else _top(source, anchor)
    if after and _is_blank(
        source, target
    ):  # the anchor ends a paragraph, and this is no part of it
        lines.insert(0, (source.lines[target - 1], target))
    return [*edits, _lines_before(source, target, lines)]


def _indent_unit(source: Source, statement: ast.stmt) -> str:
    inner = indentation(source, statement)
    for node in source.ancestors(statement):
        if isinstance(node, ast.stmt) and len(outer := indentation(source, node)) < len(inner):
            return inner[len(outer) :]
    indented = (line for line in source.lines if line[:1] in " \t" and line.strip())
    return "\t" if next(indented, "").startswith("\t") else "    "


def wrap_in(
    source: Source, statements: Sequence[ast.stmt], header: str, inner: Sequence[Edit] = ()
) -> Edits:
    """Put adjacent statements under `with ...:`, and make the inner edits to them."""
    if not stand_alone(source, statements) or _has_multiline_string(statements):
        return None
    first, last = statements[0].lineno, _last_line(statements[-1])
    indent, unit = indentation(source, statements[0]), _indent_unit(source, statements[0])
    texts = [indent + header + newline(source, first)]
    span = source.line_starts[first - 1], source.line_starts[last]
    body = source.text[slice(*span)]
    for edit in sorted(inner, key=lambda each: -each.start):
        body = body[: edit.start - span[0]] + edit.text + body[edit.end - span[0] :]
    for text in split_lines(body):
        is_indented = text.strip() and text.startswith(indent)
        texts.append(indent + unit + text[len(indent) :] if is_indented else text)
    return [Edit(source.path, *span, "".join(texts), (first, *range(first, last + 1)))]


def torch_name(source: Source, member: str) -> tuple[str, list[Edit]]:
    """How this file spells `torch.MEMBER`, and the import to add if it has no way."""
    imports = [s for s in top_level(source.tree.body) if isinstance(s, ast.Import | ast.ImportFrom)]
    anchor = None
    for statement in imports:
        for alias in statement.names:
            if isinstance(statement, ast.Import):
                if alias.name == "torch" or (alias.name.startswith("torch.") and not alias.asname):
                    return f"{alias.asname or 'torch'}.{member}", []
            elif statement.module == "torch" and alias.name == member:
                return alias.asname or member, []
            module = getattr(statement, "module", None) or alias.name
            anchor = anchor or (statement if module.partition(".")[0] == "torch" else None)
    if anchor is not None:
        return f"torch.{member}", [insert_before(source, anchor, "import torch")]
    leading = [each for each in imports if each in source.tree.body]
    if leading:
        return f"torch.{member}", [insert_after(source, leading[-1], "import torch")]
    first = source.tree.body[int(ast.get_docstring(source.tree) is not None)]
    line = min([first.lineno, *(each.lineno for each in getattr(first, "decorator_list", ()))])
    return f"torch.{member}", [
        _lines_before(source, line, [("import torch" + newline(source, line), line)])
    ]
