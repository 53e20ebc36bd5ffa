"""A project's files, and which of them an import refers to."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from autofix.index.data_files import DataFiles
from autofix.index.dependencies import Dependency, DependencyKind
from autofix.index.function_facts import FileFacts, Import, file_facts
from autofix.index.installed import Environment, InstalledPackages, NoEnvironment
from autofix.index.packages import is_known_library
from autofix.index.searches import ALL_FILES, FileSet, Query, Searches
from autofix.index.trees import Trees
from autofix.model.hazards import Hazard
from autofix.syntax.parsing import UnparsableError
from autofix.syntax.source import Source, per_source


class TorchVersion(NamedTuple):
    release: tuple[int, int]
    is_exact: bool
    """Whether the version is certain. A pin is not, as old code is often run on a newer torch."""


class Scanner(NamedTuple):
    words: tuple[str, ...]
    """The words of which a file must have one to be parsed for this scanner."""
    scan: Callable[[Project, Source], Iterable[Hazard]]


class Project:
    """One version of a project's files, and every question that an analysis may ask about them.

    It parses files on demand and resolves imports. Within `recording`, it notes each question as a
    `Dependency`, so that the work can be kept until one of the answers changes. A fix does not
    change it: `edited` gives a new project that shares all other files.
    """

    def __init__(
        self,
        texts: Mapping[str, str],
        torch_version: TorchVersion | None = None,
        environment: Environment | None = None,
        data_texts: Mapping[str, str] | None = None,
    ) -> None:
        self.torch_version = torch_version
        self.installed = InstalledPackages(
            environment or NoEnvironment(), partial(self._note, DependencyKind.INSTALLED)
        )
        self.savers: frozenset[tuple[str, int]] = frozenset()
        """The lines at which, says a crash log, a call that we cannot see saves a tensor."""
        self.reuses_work = True
        self.detectors: Sequence[Callable[[Any], Iterable[Hazard]]] = ()
        """The rules' `detect` functions, each of which is given the `Observation` of every run."""
        self.scanners: dict[Scanner, set[str]] = {}
        """The rules' scanners, each with the files in which it has found nothing."""
        self._texts = texts
        self._paths = frozenset(texts)
        self._trees = Trees()
        self._edited: dict[str, Source] = {}
        self.failures: dict[str, str] = {}
        self._recordings: list[set[Dependency]] = []
        """One set for each `recording` that is under way."""
        self.data_files = DataFiles(data_texts or {}, self._recordings)
        self.searches = Searches(sorted(texts), self._text)
        self.facts: dict[str, FileFacts] = {}
        """The facts about the files as the user gave them."""
        self.scan: Callable[[str], FileFacts] = self.scan_anew
        """The function that scans a file.

        The engine replaces it with one that asks its cache first.
        """
        self._imports: dict[tuple[str, str], str | None] = {}
        self.imported: dict[object, tuple[frozenset[str], set[Dependency]]] = {}
        """The answers of `imported_files`, by a file's path and imports, with what each asked."""
        self._files = {module_path(path): path for path in texts if path.endswith(".py")}
        self._by_last_name: dict[str, set[str]] = {}
        for module in self._files:
            while module:
                folder, name = posixpath.split(module)
                self._by_last_name.setdefault(name, set()).add(module)
                module = folder

    def edited(self, sources: Mapping[str, Source]) -> Project:
        """A project in which these files are replaced. Everything else is shared."""
        clone = object.__new__(Project)
        clone.__dict__.update(self.__dict__)
        clone._edited = {**self._edited, **sources}
        return clone

    def inherit(self, earlier: Project) -> None:
        """Take over the trees of the files that have not changed."""
        self._trees = Trees(
            each for each in earlier._trees if self._text(each.path, "\0") == each.text
        )
        if earlier._paths == self._paths:
            self._imports = earlier._imports

    def uses_torch_before(self, release: tuple[int, int]) -> bool:
        return self.torch_version is not None and self.torch_version.release < release

    @property
    def edits(self) -> Mapping[str, Source]:
        return self._edited

    @property
    def paths(self) -> list[str]:
        return list(self.searches.paths)

    @contextmanager
    def recording(self) -> Iterator[set[Dependency]]:
        """Gather what the block asks of the project, and hide that from any outer recording."""
        self._recordings.append(dependencies := set[Dependency]())
        try:
            yield dependencies
        finally:
            self._recordings.pop()

    def depend_on(self, dependencies: Iterable[Dependency]) -> None:
        """Note the questions of some work that is reused, as if it had asked them again."""
        if self._recordings:
            self._recordings[-1].update(dependencies)

    def _note(
        self, kind: DependencyKind, subject: str, pattern: str = "", among: FileSet = ALL_FILES
    ) -> None:
        if self._recordings:
            self._recordings[-1].add(Dependency(kind, subject, pattern, among))

    def has_file(self, path: str) -> bool:
        return path in self._paths

    def original_text(self, path: str, missing: str = "") -> str:
        self._note(DependencyKind.FILE, path)
        return self._text(path, missing)

    def _text(self, path: str, missing: str = "") -> str:
        return self._texts[path] if path in self._paths else missing

    def source(self, path: str) -> Source | None:
        self._note(DependencyKind.FILE, path)
        return self._edited.get(path) or self.original(path)

    def original(self, path: str) -> Source | None:
        self._note(DependencyKind.FILE, path)
        source = self._trees.get(path)
        if source is None and path not in self.failures:
            try:
                self._trees.add(source := Source(path, self._text(path)))
            except UnparsableError as error:
                self.failures[path] = str(error)
        return source

    def scan_anew(self, path: str) -> FileFacts:
        source = self.original(path)
        return file_facts(source) if source else FileFacts([], [], self.failures[path])

    def facts_of(self, path: str) -> FileFacts:
        self._note(DependencyKind.FILE, path)
        if path not in self.facts:
            self.facts[path] = self.scan(path)
        return self.facts[path]

    def imports_of(self, path: str) -> list[Import]:
        self._note(DependencyKind.IMPORTS, path)
        with self.recording():
            edited = self._edited.get(path)
            return _edited_imports(edited, edited.tree) if edited else self.facts_of(path).imports

    def file_of(self, module: str) -> str | None:
        """The file of a module given as a slashed path; None for a folder with no `__init__`."""
        return self._files.get(module)

    def has_module(self, module: str) -> bool:
        name = module.rpartition("/")[2]
        self._note(DependencyKind.MODULE, name)
        return module in self._by_last_name.get(name, ())

    def modules_named(self, name: str) -> list[str]:
        return sorted(self._files.get(each, each) for each in self._by_last_name.get(name, ()))

    def files_with(self, query: Query, among: Iterable[str] | FileSet = ALL_FILES) -> list[str]:
        """The files whose original texts match the query, in the order of their paths."""
        files = among if isinstance(among, FileSet) else self.searches.file_set(among)
        self._note(DependencyKind.SEARCH, query.text, query.pattern, files)
        return self.searches.files(query, files)

    def files_defining(self, method: str) -> list[str]:
        heading = f"def {method}(self"
        return self.files_with(Query(heading, rf"(?: {{4}}|\t *){re.escape(heading)}"))

    def forget_trees(self, keep_lines: int) -> None:
        """Bound the memory: a tree that is needed again is parsed again."""
        self._trees.forget(keep_lines)

    def resolve(self, importer: str, dotted: str | None, level: int = 0) -> str | None:
        """The project's module that an import names, as a slashed path."""
        wanted = (dotted or "").replace(".", "/")
        if level:
            module = "/".join([*importer.split("/")[:-level], wanted]).strip("/")
            return module if not module or self.has_module(module) else None
        self._note(DependencyKind.MODULE, wanted.rpartition("/")[2])
        if (importer, wanted) not in self._imports:
            self._imports[importer, wanted] = self._search(importer, wanted)
        return self._imports[importer, wanted]

    def _search(self, importer: str, wanted: str) -> str | None:
        """The matching module nearest to the importer, as any folder may be on `sys.path`."""
        if is_known_library(wanted.partition("/")[0]):
            return None
        named = self._by_last_name.get(posixpath.basename(wanted), ())
        roots = [m[: -len(wanted)].rstrip("/") for m in named if f"/{m}".endswith(f"/{wanted}")]
        own = module_path(importer)
        roots = [root for root in roots if posixpath.join(root, wanted) != own]
        if not roots:
            return None

        def distance(root: str) -> tuple[bool, bool, bool, int, int, str]:
            is_above = not root or importer.startswith(f"{root}/")
            is_package = self._files.get(root, "").endswith("__init__.py")
            is_bare_folder = posixpath.join(root, wanted) not in self._files
            shared = len(posixpath.commonpath([root, importer]))
            return (
                not is_above,
                is_bare_folder,
                is_package and not is_above,
                -shared,
                len(root),
                root,
            )

        return posixpath.join(min(roots, key=distance), wanted)


@per_source
def _edited_imports(source: Source, tree: ast.Module) -> list[Import]:
    return file_facts(source).imports


def module_path(path: str) -> str:
    return path.removesuffix(".py").removesuffix("__init__").rstrip("/")
