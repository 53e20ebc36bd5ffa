"""Where to look first for the cause of a crash, in a project too large to search at once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from statistics import median

from autofix import limits
from autofix.index.neighbours import imported_files
from autofix.index.project import Project
from autofix.runtime import bounds
from autofix.runtime.crashlog.ranking import PlacedLog
from autofix.workspace.project_files import ProjectFiles


def likely_files(project: ProjectFiles, placed: PlacedLog) -> Iterator[set[str]]:
    """The files of the log, then those edited last, then those that the log's files import."""
    logged = {each.path for each in (*placed.raised, *placed.forward)}
    yield logged
    yield _edited_last(project)
    index = Project(project.sources)
    innermost_first = dict.fromkeys(each.path for each in (*placed.raised, *placed.forward)[::-1])
    imported = [name for path in innermost_first for name in sorted(imported_files(index, path))]
    yield set([*dict.fromkeys(imported)][: limits.RELATED_FILES])


def _edited_last(project: ProjectFiles) -> set[str]:
    """The files that were edited last. A fresh clone has none, as all are of one age."""
    times: dict[str, float] = {}
    for name in project.targets:
        with suppress(OSError):
            times[name] = (project.root / name).stat().st_mtime
    usual = median(times.values() or [0]) + bounds.CHECKOUT_SECONDS
    newer = sorted((each for each in times if times[each] > usual), key=times.__getitem__)
    return set(newer[-bounds.LATEST_EDITS :])
