"""The facts of a project's files. A file is read only once it may bear on a question."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from autofix import limits
from autofix.index.function_facts import FileFacts, FunctionFacts
from autofix.index.project import Project, module_path
from autofix.index.searches import Query

Owner = tuple[str, str]
"""A class: its file and its name."""


class Catalogue:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._files: dict[str, FileFacts] = {}
        self._members: dict[tuple[str, str | None], dict[str | None, FunctionFacts]] = {}
        self._mentioning: dict[str, list[str]] = {}
        self._nearby: dict[str, tuple[set[str], set[str]]] = {}
        self._imports: dict[str, list[tuple[str, str, str]]] = {}
        self._importers: dict[str, dict[str, list[tuple[str, str]]]] = {}

    def facts(self, path: str) -> FileFacts:
        if path not in self._files:
            self._files[path] = self.project.facts_of(path)
            for each in self._files[path].functions:
                self._members.setdefault((path, each.class_name), {})[each.name] = each
        return self._files[path]

    def members(self, path: str, class_name: str | None) -> dict[str | None, FunctionFacts]:
        self.facts(path)
        return self._members.get((path, class_name), {})

    def defines(self, path: str, name: str) -> bool:
        return name in self.members(path, None) or bool(self.members(path, name))

    def files_mentioning(self, word: str) -> list[str]:
        """The files that mention the word.

        No other can use that name, so no other need be parsed.
        """
        if word not in self._mentioning:
            self._mentioning[word] = self.project.files_with(Query.word(word))
        return self._mentioning[word]

    def imports(self, path: str) -> list[tuple[str, str, str]]:
        """Each imported file of the project, the name that is taken from it, and its new name."""
        if path not in self._imports:
            self._imports[path] = list(self._resolved_imports(path))
        return self._imports[path]

    def _resolved_imports(self, path: str) -> Iterator[tuple[str, str, str]]:
        project = self.project
        for dotted, level, name, alias in self.facts(path).imports:
            module = project.resolve(path, dotted, level)
            if module is None:
                continue
            if inner := name and project.file_of(posixpath.join(module, name)):
                yield inner, "", alias
            while (file := project.file_of(module)) or module:
                if file:
                    yield file, name, alias
                if name or not module:
                    break
                module = posixpath.dirname(module)  # `import a.b` binds `a` too

    def importers(
        self, path: str, word: str, *, takes_any: bool = True
    ) -> Iterator[tuple[str, str, str]]:
        """The imports of this file by others. Only packages and files with the word are read."""
        near, taking_any = self._near(path)
        wanted = near.intersection(self.files_mentioning(word)) if word else near
        if word and path.endswith("__init__.py"):  # a relative import need not name its package
            wanted |= {
                each for each in self.files_mentioning(word) if each.startswith(module_path(path))
            }
        for other in sorted((wanted | taking_any if takes_any else wanted) - {path}):
            if other not in self._importers:
                self._importers[other] = {}
                for file, name, alias in self.imports(other):
                    self._importers[other].setdefault(file, []).append((name, alias))
            yield from ((other, *each) for each in self._importers[other].get(path, ()))

    def _near(self, path: str) -> tuple[set[str], set[str]]:
        """The files that mention a module's name, and those of them that may use any name in it."""
        stem = posixpath.basename(module_path(path))
        if stem not in self._nearby:
            near = self.files_mentioning(stem)
            self._nearby[stem] = set(near), set(self.project.files_with(_taking_any(stem), near))
        return self._nearby[stem]

    def all_importers(self, path: str) -> list[str]:
        """The files that import this one. If there are a great many, only those that may train."""
        stem = posixpath.basename(module_path(path))
        is_common = len(self.files_mentioning(stem)) > limits.RELATED_FILES
        found = self.importers(path, "backward" if is_common else "", takes_any=False)
        return list(dict.fromkeys(each for each, _, _ in found))

    def imported_files(self, path: str) -> list[str]:
        return list(dict.fromkeys(each for each, _, _ in self.imports(path)))

    def origin(self, path: str, name: str) -> tuple[str, str]:
        """The file and the name of a global, past the imports that hand it on."""
        for _ in range(limits.REEXPORTS):
            found = ((file, taken) for file, taken, alias in self.imports(path) if alias == name)
            path, name = next((each for each in found if each[1]), (path, name))
        return path, name

    def home(self, path: str, name: str, depth: int = limits.REEXPORTS) -> Owner | None:
        """Where a class that a file calls by this name is defined."""
        if self.members(path, name):
            return path, name
        for file, taken, alias in self.imports(path) if depth else ():
            if alias == name and taken:
                return self.home(file, taken, depth - 1)
        for file, taken, _ in self.imports(path) if depth else ():
            may_hold = taken in ("", "*") and self.project.files_with(Query.word(name), [file])
            if may_hold and (found := self.home(file, name, depth - 1)):
                return found
        return None


def _taking_any(module: str) -> Query:
    """A search for the ways to use what a module defines without mentioning its name."""
    name = re.escape(module)
    return Query(module, rf"{name}(?: import \*|\.__dict__| as |,(?<=getattr\({name},))")
