"""Digests of what some work has read. The work holds for as long as its stamp is the same."""

from __future__ import annotations

from collections.abc import Iterable
from hashlib import blake2b

from autofix.index.dependencies import Dependency, DependencyKind
from autofix.index.project import Project
from autofix.index.searches import ALL_FILES, Query


def digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=12).hexdigest()


class Stamps:
    """The stamps of work on a project as the user gave it, before any fix."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._digests: dict[Dependency, str] = {}
        self._of_paths = digest("\0".join(project.paths))

    def of(self, dependencies: Iterable[Dependency]) -> str:
        known = self._digests
        return digest("\n".join([known.get(each) or self._digest(each) for each in dependencies]))

    def by_file(self) -> dict[str, str]:
        paths = self._project.paths
        return {path: self.of([Dependency(DependencyKind.FILE, path)]) for path in paths}

    def of_all_files(self) -> str:
        return self._of_paths + digest("".join(self.by_file().values()))

    def _digest(self, dependency: Dependency) -> str:
        with self._project.recording():  # checking a stamp adds nothing to the work under way
            self._digests[dependency] = digest(self._answer(dependency))
        return self._digests[dependency]

    def _answer(self, dependency: Dependency) -> str:
        project, (kind, subject, pattern, among) = self._project, dependency
        match kind:
            case DependencyKind.FILE:
                return project.original_text(subject, missing="\0")
            case DependencyKind.IMPORTS:
                return repr(project.imports_of(subject)) if project.has_file(subject) else ""
            case DependencyKind.MODULE:
                return "\0".join(project.modules_named(subject))
            case DependencyKind.INSTALLED:
                return project.installed.environment.stamp(subject)
            case DependencyKind.DATA:
                return project.data_files.text(subject)
            case DependencyKind.DATA_SEARCH:
                files = project.data_files
                return "\0".join(files.mentioning(subject) if subject else files.paths())
            case DependencyKind.SEARCH:
                # A subset's bits stand for other files once one is added.
                numbering = "" if among == ALL_FILES else self._of_paths
                found = project.searches.files(Query(subject, pattern), among)
                return "\0".join([numbering, *found])
