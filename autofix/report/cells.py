"""Findings in notebooks: places by cell, and changes as changes of the file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from autofix import limits
from autofix.model.findings import Change, Finding, Place

if TYPE_CHECKING:
    from autofix.workspace.notebook import Notebook


@dataclass(frozen=True)
class CellPlace(Place):
    """A place whose lines count within a notebook's cell."""

    cell: int = 0
    """The cell's position from 1, counting cells of every kind."""
    line_in_file: int = 0
    """Where the line stands in the JSON, for tools that know nothing of cells."""


@dataclass(frozen=True)
class NotebookChange(Change):
    """`before` and `after` are the notebook's code as one program. `in_file` gives the JSON."""

    cells: tuple[tuple[int, str, str], ...]
    """The number of each changed cell, and its code before and after."""
    notebook: Notebook = field(compare=False, repr=False)


def diff_in_file(change: Change) -> str:
    """The change as a patch of the file, or nothing if that would quote a notebook's outputs."""
    from autofix.patch.build import diff_text

    whole = in_file(change)
    diff = diff_text(whole.path, whole.before, whole.after)
    return "" if quotes_outputs(change, len(diff)) else diff


def in_file(change: Change) -> Change:
    """The change of the file's own text. For a notebook it holds every output, so keep none."""
    if not isinstance(change, NotebookChange):
        return change
    document_of = change.notebook.document_of
    return Change(change.path, document_of(change.before), document_of(change.after))


def quotes_outputs(change: Change, quoted: int) -> bool:
    """Whether so many characters are too many for one fix, as when the JSON is on one line."""
    return isinstance(change, NotebookChange) and quoted > limits.QUOTED_FROM_NOTEBOOK


def cell_name(path: str, cell: int) -> str:
    return f"{path}:cell {cell}"


def document_name(place: Place) -> str:
    """The file, or the cell, in which the place's lines count."""
    return cell_name(place.path, place.cell) if isinstance(place, CellPlace) else place.path


def in_cell(place: Place, notebooks: Mapping[str, Notebook]) -> Place:
    place = replace(place, via=tuple(in_cell(each, notebooks) for each in place.via))
    if (notebook := notebooks.get(place.path)) is None:
        return place
    cell, line = notebook.locate(place.line)
    end_line = place.end_line and place.end_line - place.line + line
    fields = vars(replace(place, line=line, end_line=end_line))
    return CellPlace(**fields, cell=cell.number, line_in_file=notebook.line_in_file(cell, line))


def in_cells(finding: Finding, notebooks: Mapping[str, Notebook]) -> Finding:
    """The engine sees a notebook as one program; this is the finding as its author sees it."""
    move = partial(in_cell, notebooks=notebooks)
    return replace(
        finding,
        place=move(finding.place),
        saved=finding.saved and move(finding.saved),
        written=finding.written and move(finding.written),
        backward=finding.backward and move(finding.backward),
    ).with_fixes(
        lambda fix: replace(fix, changes=tuple(_change(c, notebooks) for c in fix.changes))
    )


def _change(change: Change, notebooks: Mapping[str, Notebook]) -> Change:
    if (notebook := notebooks.get(change.path)) is None:
        return change
    pairs = zip(notebook.cells_of(change.before), notebook.cells_of(change.after), strict=True)
    cells = tuple((old.number, old.body, new.body) for old, new in pairs if old != new)
    return NotebookChange(change.path, change.before, change.after, cells, notebook)
