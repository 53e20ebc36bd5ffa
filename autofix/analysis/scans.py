"""The hazards that rules read off the syntax, with no run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from autofix.index.project import Project
from autofix.model.hazards import Hazard


def scanned(project: Project, targets: Iterable[str]) -> Iterator[tuple[str, Hazard]]:
    """Each hazard that a rule's `scan` finds, with the file that it was scanning.

    No fix brings such a hazard about, so a file that is clear once is not read again.
    """
    for scanner, clear in project.scanners.items():
        for path in sorted(set(targets) - clear):
            text = project.original_text(path)
            source = project.source(path) if any(w in text for w in scanner.words) else None
            found = list(scanner.scan(project, source)) if source else []
            if not found and path not in project.edits:
                clear.add(path)
            yield from ((path, each) for each in found)
