"""Digests of what some work has consulted. The work holds for as long as its stamp is the same."""

from __future__ import annotations

from collections.abc import Iterable
from hashlib import blake2b

from autofix.index.project import IMPORTS_SOUGHT, MODULE_SOUGHT, TEXT_SOUGHT, Project
from autofix.index.searches import Query


def digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=12).hexdigest()


class Stamps:
    """For a project as the user gave it."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._by_key: dict[str, str] = {}
        self.of_paths = digest("\0".join(project.paths))

    def of(self, consulted: Iterable[str]) -> str:
        known = self._by_key
        return digest("\n".join([known.get(key) or self.of_key(key) for key in consulted]))

    def of_key(self, key: str) -> str:
        if key not in self._by_key:
            with self._project.consulting(is_private=True):
                self._by_key[key] = digest(self._answer(key))
        return self._by_key[key]

    def _answer(self, key: str) -> str:
        project, mark, name = self._project, key[:2], key[2:]
        if mark == MODULE_SOUGHT:
            return "\0".join(project.modules_named(name))
        if mark == IMPORTS_SOUGHT:
            return repr(project.imports_of(name)) if project.has_file(name) else ""
        if mark == TEXT_SOUGHT:
            subset, text, pattern = name.split("\0", 2)
            among = project.searches.all_files & (int(subset, 16) if subset else -1)
            found = project.searches.files(Query(text, pattern), among)
            # A subset's bits stand for other files once one is added.
            return "\0".join([subset and self.of_paths, *found])
        return project.original_text(key, missing="\0")
