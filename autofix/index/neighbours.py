"""Which files can be part of one program with a given file."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable

from autofix import limits
from autofix.index.mentions import mentions
from autofix.index.project import Project, module_path
from autofix.index.searches import Query

_DYNAMIC_IMPORTS = (
    "import_module",
    "__import__",
    "spec_from_file_location",
    "instantiate",
    "runpy",
)


class _TooManyFilesError(Exception):
    pass


def neighbours(project: Project, paths: Iterable[str], *, with_loaders: bool) -> list[str]:
    """The files that import these, directly or not, and all that any of those import.

    `with_loaders` starts also from the files that import by a computed name, and so may load these.
    """
    everything = project.paths
    is_large = len(everything) > limits.FILES_IN_IMPORT_GRAPH
    if with_loaders and is_large:
        return everything
    words = _DYNAMIC_IMPORTS if with_loaders else ()
    spelling = {path for word in words for path in project.files_with(Query.word(word))}
    paths = [*paths, *(source.path for source, _ in mentions(project, spelling, words))]
    read: dict[str, frozenset[str]] = {}

    def imports(path: str) -> frozenset[str]:
        if path not in read:
            if is_large and len(read) >= limits.FILES_OF_A_SMALL_PROGRAM:
                raise _TooManyFilesError
            read[path] = imported_files(project, path)
        return read[path]

    def importers(path: str) -> Iterable[str]:
        stem = posixpath.basename(module_path(path))
        is_package = path.endswith("__init__.py")
        likely = everything if is_package else project.files_with(Query(stem))
        return (each for each in likely if path in imports(each))

    try:
        return sorted(_closure(_closure(paths, importers), imports))
    except _TooManyFilesError:
        return everything


def import_closure(project: Project, path: str) -> set[str]:
    return _closure([path], lambda each: imported_files(project, each))


def _closure(start: Iterable[str], step: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(start)
    pending = list(found)
    while pending:
        new = set(step(pending.pop())) - found
        found |= new
        pending += new
    return found


def imported_files(project: Project, path: str) -> frozenset[str]:
    """Each version of a file is resolved once, as a proof asks for the closures of hundreds."""
    key = path, *project.imports_of(path)
    if key not in project.imported:
        with project.recording() as asked:
            project.imported[key] = _resolved(project, path), asked
    files, asked = project.imported[key]
    project.depend_on(asked)
    return files


def _resolved(project: Project, path: str) -> frozenset[str]:
    files = set()
    for dotted, level, name, _ in project.imports_of(path):
        for imported in (dotted, f"{dotted}.{name}".lstrip(".")) if name else (dotted,):
            module = project.resolve(path, imported, level)
            while module:  # each package on the way is imported too
                files.add(project.file_of(module))
                module = posixpath.dirname(module)
    return frozenset(filter(None, files))
