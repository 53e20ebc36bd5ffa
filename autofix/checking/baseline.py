"""The findings that a project had at an earlier commit."""

from __future__ import annotations

from autofix.engine.fixpoint import Options, repair
from autofix.index.installed import Environment
from autofix.model.findings import Finding
from autofix.patch.matching import differences
from autofix.syntax.source import split_lines
from autofix.workspace.debugging import is_debugging
from autofix.workspace.project_files import ProjectFiles
from autofix.workspace.revisions import sources_at


class Baseline:
    def __init__(self, project: ProjectFiles, commit: str, environment: Environment | None) -> None:
        old, old_data = sources_at(project.root, commit, project.sources, project.data_texts)
        found: list[Finding] = []

        def collect(finding: Finding) -> bool:
            found.append(finding)
            return False  # so that no fix is sought

        options = Options(
            wanted=collect, debug=is_debugging(), environment=environment, data_texts=old_data
        )
        repair(old, project.targets, options)
        self._lines: set[tuple[str, str, int]] = set()
        self._fingerprints: set[str] = set()
        for finding in found:
            path = finding.place.path
            # Lines come first: a new copy above an old finding takes over its fingerprint.
            if line := _line_now(old[path], project.sources[path], finding.place.line):
                self._lines.add((finding.rule, path, line))
            else:
                self._fingerprints.add(finding.fingerprint)

    def holds(self, finding: Finding) -> bool:
        line = finding.rule, finding.place.path, finding.place.line
        return line in self._lines or finding.fingerprint in self._fingerprints


def _line_now(then: str, now: str, line: int) -> int | None:
    """The present number of an old line, or None if it was changed, moved or removed."""
    old, new = ([each.strip() for each in split_lines(text)] for text in (then, now))
    shift = 0
    for change in differences(old, new):
        if change.old_start < line <= change.old_end:
            return None
        if change.old_end < line:
            shift = change.new_end - change.old_end
    return line + shift
