"""Turn the engine's findings into those that the user sees, with the text that they point at."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from autofix.model.findings import Examination, Finding, Fix, Outcome
from autofix.report.cells import cell_name, in_cell, in_cells
from autofix.report.contents import Note, places_of
from autofix.report.relocate import relocated
from autofix.syntax.parsing import UnparsableError, old_syntax
from autofix.workspace.discovery import is_notebook
from autofix.workspace.project_files import ProjectFiles, Workspace

if TYPE_CHECKING:
    from autofix.workspace.notebook import Notebook


def shown_findings(
    workspace: Workspace, project: ProjectFiles, findings: Sequence[Finding]
) -> list[Finding]:
    """With paths as the user should see them, and with places in notebooks given by cell."""
    if notebooks := _notebooks(project, _mentioned(findings)):
        findings = [in_cells(finding, notebooks) for finding in findings]
        findings = [each.with_fixes(partial(_with_cells_in_effect, project)) for each in findings]
    return relocated(findings, partial(workspace.shown_path, project))


def _with_cells_in_effect(project: ProjectFiles, fix: Fix) -> Fix:
    return replace(fix, effect=with_cells(project, fix.effect))


def shown_examination(
    workspace: Workspace, results: Iterable[tuple[ProjectFiles, Outcome]]
) -> Examination:
    """Of all the projects together."""
    decided, harmless, left = 0, 0, []
    for project, outcome in results:
        decided += outcome.examination.decided
        harmless += outcome.examination.harmless
        unexamined = outcome.examination.unexamined
        notebooks = _notebooks(project, (each.place.path for each in unexamined))
        for each in unexamined:
            path = workspace.shown_path(project, each.place.path)
            left.append(replace(each, place=replace(in_cell(each.place, notebooks), path=path)))
    return Examination(decided, tuple(left), harmless)


def shown_sources(
    workspace: Workspace, project: ProjectFiles, findings: Sequence[Finding]
) -> dict[str, str]:
    """The text of each file and cell that the engine's findings mention."""
    names = _mentioned(findings)
    sources = {workspace.shown_path(project, name): project.sources.get(name, "") for name in names}
    for name, notebook in _notebooks(project, names).items():
        path = workspace.shown_path(project, name)
        sources[path] = notebook.document
        sources |= {
            cell_name(path, each.number): each.header + each.body for each in notebook.cells
        }
    return sources


def notes(
    workspace: Workspace, project: ProjectFiles, findings: Sequence[Finding]
) -> Iterator[Note]:
    """What else stops a file with a finding from running, cells that were left out, and typos."""
    for name in (each for each in project.targets if "autofix" in project.sources[each]):
        from autofix.workspace.suppression import mistyped

        for line, text in mistyped(project.sources[name]):
            where = text.replace(f" on line {line}", "") if is_notebook(name) else text
            yield Note(workspace.shown_path(project, name), where, 1 if is_notebook(name) else line)
    with_findings = {finding.place.path for finding in findings}
    notebooks = _notebooks(project, project.targets)
    for name in sorted(with_findings | notebooks.keys()):
        path, notebook = workspace.shown_path(project, name), notebooks.get(name)
        for number, cause in notebook.broken if notebook else ():
            yield Note(path, f"cell {number} was left out ({cause})")
        kinds = _old_syntax(project.sources[name], notebook) if name in with_findings else []
        if any(each.rule == "async-argument" and each.place.path == name for each in findings):
            kinds = [each for each in kinds if not each.startswith("`async`")]
        if kinds:
            yield Note(path, f"Python no longer takes {', '.join(kinds)}. That is left as it is.")


def _old_syntax(text: str, notebook: Notebook | None) -> list[str]:
    try:
        found = old_syntax(text)
    except UnparsableError:
        return []  # a traced run may point into a file that the analysis cannot read
    kinds: dict[str, str] = {}
    for line, description in found:
        where = f"cell {notebook.locate(line)[0].number}" if notebook else f"line {line}"
        kinds.setdefault(description, f"{description} ({where})")
    return list(kinds.values())


def _mentioned(findings: Sequence[Finding]) -> set[str]:
    places = (each for f in findings for place in places_of(f) for each in (place, *place.via))
    fixes = (fix for finding in findings for fix in (finding.fix, *finding.alternatives) if fix)
    changes = (change for fix in fixes for change in fix.changes)
    return {place.path for place in places} | {change.path for change in changes}


def with_cells(project: ProjectFiles, text: str) -> str:
    """A sentence in which each line of a notebook's program is given by its cell instead."""
    for name, notebook in _notebooks(project, (e for e in project.sources if e in text)).items():
        for place, number in set(re.findall(rf"({re.escape(name)}:(\d+)\b)", text)):
            cell, line = notebook.locate(int(number))
            shown = f"{cell_name(name, cell.number)}, line {line}"
            text = shown.join(re.split(rf"{re.escape(place)}\b", text))
    return text


def _notebooks(project: ProjectFiles, names: Iterable[str]) -> dict[str, Notebook]:
    candidates = set(filter(is_notebook, names))
    if not candidates:
        return {}
    from autofix.workspace.notebook import Notebook

    loaded = {name: project.sources.load(name) for name in candidates & set(project.targets)}
    return {name: source for name, source in loaded.items() if isinstance(source, Notebook)}
