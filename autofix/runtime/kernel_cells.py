"""Finding the cell of a notebook that a kernel has run, by its code."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from autofix.syntax.source import split_lines
from autofix.workspace.discovery import Listing, is_notebook
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.notebook import Notebook, decode_notebook

_MAGIC = re.compile(r"get_ipython\(\)|^\s*(?:[\w, ]+=\s*)?[%!]")
"""A line that IPython rewrites, after it has done so or before."""


class CellOrigin(NamedTuple):
    path: str
    offset: int
    """Added to a line of the kernel's, it gives that of the notebook's program."""


def place_of(code: str, root: Path, arguments: Iterable[str] = ()) -> CellOrigin | None:
    """A notebook that the command names comes first, as another may be its executed copy."""
    wanted = _plain(code)
    for name, notebook in _notebooks(root, [Path(each).name for each in arguments]):
        for cell in notebook.cells:
            if _plain(cell.body) == wanted:
                offset = _blank_lines(cell.body) - _blank_lines(code)
                return CellOrigin(name, notebook.opening_line(cell) + offset)
    return None


def _notebooks(root: Path, named: list[str]) -> Iterator[tuple[str, Notebook]]:
    listing = Listing(root)
    listing.add(root)

    def rank(name: str) -> tuple[int, str]:
        return [*named, Path(name).name].index(Path(name).name), name

    for name in sorted(filter(is_notebook, listing.files), key=rank):
        with suppress(OSError, WorkspaceError):
            yield name, decode_notebook((root / name).read_bytes())


def _plain(code: str) -> str:
    lines = ("%" if _MAGIC.search(each) else each.rstrip() for each in split_lines(code))
    return "\n".join(lines).strip("\n")


def _blank_lines(code: str) -> int:
    lines = split_lines(code)
    return len(lines) - len(list(dropwhile(str.isspace, lines)))
