"""A notebook's code cells as one program, and an edit of that program as an edit of the file."""

from __future__ import annotations

import codecs
import json
import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from autofix.syntax.dialects.marks import CELL_MARK, WRITTEN_MODULE
from autofix.syntax.parsing import UnparsableError, parse
from autofix.syntax.source import split_lines
from autofix.workspace import jsontext
from autofix.workspace.encoding import DecodedFile
from autofix.workspace.errors import WorkspaceError

# A statement opens each cell, since a comment would move along with the code below it.
_OPENER, _OPENER_OF_INDENTED = f"pass  {CELL_MARK}\n", f"if 1:  {CELL_MARK}\n"
_OPENERS = re.compile(
    rf"^(?:{_OPENER}|{_OPENER_OF_INDENTED}|{WRITTEN_MODULE} = '\w+'  {CELL_MARK}\n)", re.MULTILINE
)
_WRITES_A_MODULE = re.compile(r"\s*%%(?:writefile|file)\s.*?(\w+)\.py\W*$")
_CELL_TYPES = frozenset({"code", "heading", "markdown", "raw"})
_CELL_MAGIC = re.compile(r"\s*%%(\w*)[^\n]*\n?")
_MAGICS_THAT_RUN_THE_CELL = frozenset({"autofix", "capture", "prun", "time", "timeit", "wandb"})
_INDENTED = re.compile(r"(?:[ \t]*(?:#[^\r\n]*)?\r?\n)*[ \t]+[^#\s]")


class Cell(NamedTuple):
    number: int
    """The cell's position from 1, counting cells of every kind."""
    header: str
    """A line such as `%%time`, which must stay the first."""
    body: str

    @property
    def code(self) -> str:
        opener = _OPENER_OF_INDENTED if _INDENTED.match(self.body) else _OPENER
        if written := _WRITES_A_MODULE.match(self.header):
            opener = f"{WRITTEN_MODULE} = '{written[1]}'  {CELL_MARK}\n"
        return opener + self.body + self.added_ending

    @property
    def added_ending(self) -> str:
        return "" if self.body.endswith("\n") else "\r\n" if "\r\n" in self.body else "\n"


@dataclass(frozen=True)
class Notebook(DecodedFile):
    """`text` is the program: the cells that hold valid Python, each after an opening line."""

    document: str = ""
    """The notebook's JSON text."""
    cells: tuple[Cell, ...] = ()
    broken: tuple[tuple[int, str], ...] = ()
    """The number of each cell that is left out because it does not parse, and the cause."""

    def locate(self, line: int) -> tuple[Cell, int]:
        """The cell of a line of the program, and the line within that cell."""
        index = max(bisect_right(self._opening_lines, line) - 1, 0)
        cell = self.cells[index]
        return cell, max(line - self._opening_lines[index], 1) + cell.header.count("\n")

    def opening_line(self, cell: Cell) -> int:
        """The line of the program that stands right above the cell's body."""
        return self._opening_lines[self.cells.index(cell)]

    def line_in_file(self, cell: Cell, line: int) -> int:
        start = self._spans[cell.number - 1].start
        if self.document[start] == "[":
            spans = list(jsontext.items(self.document, start))
            start = spans[min(line, len(spans)) - 1].start
        return self.document.count("\n", 0, start) + 1

    def cells_of(self, text: str) -> list[Cell]:
        """The cells of an edited program."""
        above, *bodies = _OPENERS.split(text)
        if len(bodies) != len(self.cells) or any(CELL_MARK in body for body in bodies):
            raise WorkspaceError("the fix would span the border between two cells")
        if bodies:
            bodies[0] = above + bodies[0]
        return [
            cell._replace(body=body.removesuffix(cell.added_ending))
            for cell, body in zip(self.cells, bodies, strict=True)
        ]

    def document_of(self, text: str) -> str:
        document, pieces, copied = self.document, list[str](), 0
        for old, new in zip(self.cells, self.cells_of(text), strict=True):
            if new != old:
                if _cause_of_failure(new):
                    raise WorkspaceError(f"the fix would leave cell {new.number} incomplete")
                start, end = self._spans[new.number - 1]
                lines = split_lines(new.header + new.body)
                literal = jsontext.with_lines(
                    document[start:end], lines, ascii_only=document.isascii()
                )
                pieces += document[copied:start], literal
                copied = end
        return "".join([*pieces, document[copied:]])

    def encode(self, text: str) -> bytes:
        if text == self.text:
            return self.content
        return self.document_of(text).encode(self.encoding)

    @cached_property
    def _opening_lines(self) -> list[int]:
        return list(accumulate((len(split_lines(c.code)) for c in self.cells[:-1]), initial=1))

    @cached_property
    def _spans(self) -> list[jsontext.Span]:
        """Where each cell's source stands in the document."""
        text = self.document
        top = jsontext.members(text, text.index("{"))
        if "cells" not in top:
            top = jsontext.members(text, next(jsontext.items(text, top["worksheets"].start)).start)
        cells = (jsontext.members(text, c.start) for c in jsontext.items(text, top["cells"].start))
        return [cell.get("source") or cell.get("input") or jsontext.Span(0, 0) for cell in cells]


def decode_notebook(content: bytes) -> Notebook:
    encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
    try:
        document = content.decode(encoding)
        data = json.loads(document)
    except UnicodeDecodeError as error:
        raise WorkspaceError("it is not saved as UTF-8, which Jupyter requires") from error
    except (ValueError, RecursionError) as error:
        raise WorkspaceError(f"it is not valid JSON, as a notebook must be ({error})") from error
    try:
        language, cells = _language(data), _code_cells(data)
    except (AttributeError, LookupError, TypeError) as error:
        raise WorkspaceError(
            "it does not hold cells as a notebook of format 3 or 4 does"
        ) from error
    if "python" not in language.lower():
        raise WorkspaceError(f"its language is {language}, not Python")
    causes = {cell: _cause_of_failure(cell) for cell in cells}
    valid = tuple(cell for cell in cells if not causes[cell])
    return Notebook(
        content,
        "".join(cell.code for cell in valid),
        encoding,
        document=document,
        cells=valid,
        broken=tuple((cell.number, cause) for cell, cause in causes.items() if cause),
    )


def _language(data: Any) -> str:
    metadata = data.get("metadata") or {}
    kernel, info = metadata.get("kernelspec") or {}, metadata.get("language_info") or {}
    return str(info.get("name") or kernel.get("language") or "python")


def _code_cells(data: Any) -> list[Cell]:
    cells = []
    for number, cell in enumerate((data if "cells" in data else data["worksheets"][0])["cells"], 1):
        if cell["cell_type"] not in _CELL_TYPES:
            raise WorkspaceError(f"cell {number} has the unknown type {cell['cell_type']!r}")
        if cell["cell_type"] == "code":
            source = "".join(cell.get("source", cell.get("input")) or "")
            magic = _CELL_MAGIC.match(source)
            header = magic[0] if magic else ""
            if source[len(header) :].strip() and (
                not magic or magic[1] in _MAGICS_THAT_RUN_THE_CELL or _WRITES_A_MODULE.match(header)
            ):
                cells.append(Cell(number, header, source[len(header) :]))
    return cells


def _cause_of_failure(cell: Cell) -> str:
    try:
        parse(cell.code + _OPENER)
    except UnparsableError as error:
        return re.sub(r" \(?(?:at|on|detected at) line \d+\)?", "", str(error))
    return ""
