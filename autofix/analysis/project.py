"""The index of a project: its files, and what an import or a global name refers to."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from autofix.analysis.parsing import UnparsableError
from autofix.analysis.source import FunctionNode, Source
from autofix.semantics.libraries import is_known_library


@dataclass
class Bindings:
    """The top-level statements of a module, by the global names that they bind or change."""

    by_name: dict[str, list[ast.stmt]] = field(default_factory=dict)
    star_imports: list[ast.ImportFrom] = field(default_factory=list)


MODULE_SOUGHT, METHOD_SOUGHT = "\0?", "\0!"
"""Marks that no file's name can begin with."""
_LINE_LENGTH = 40


class Project:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._paths = frozenset(texts)
        self._lines_held = 0
        self._sources: dict[str, Source | None] = {}
        self._edited: dict[str, Source] = {}
        self.failures: dict[str, str] = {}
        self.consulted: set[str] = set()
        """The files read and, behind their marks, the modules and methods that were sought."""
        self.read: set[str] = set()
        """Every file whose text was asked for."""
        self._imports: dict[tuple[str, str], str | None] = {}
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

    @property
    def edits(self) -> Mapping[str, Source]:
        return self._edited

    @property
    def paths(self) -> list[str]:
        return sorted(self._texts)

    def original_text(self, path: str, missing: str = "") -> str:
        self.read.add(path)
        return self._texts[path] if path in self._paths else missing

    def source(self, path: str) -> Source | None:
        return self._edited.get(path) or self.original(path)

    def original(self, path: str) -> Source | None:
        self.consulted.add(path)
        if path in self._sources:
            self._sources[path] = self._sources.pop(path)  # the latest used is forgotten last
        else:
            try:
                self._sources[path] = Source(path, self.original_text(path))
                self._lines_held += len(self._texts[path]) // _LINE_LENGTH
            except UnparsableError as error:
                self._sources[path] = None
                self.failures[path] = str(error)
        return self._sources[path]

    def file_of(self, module: str) -> str | None:
        """The file of a module given as a slashed path; None for a folder with no `__init__`."""
        return self._files.get(module)

    def has_module(self, module: str) -> bool:
        name = module.rpartition("/")[2]
        self.consulted.add(MODULE_SOUGHT + name)
        return module in self._by_last_name.get(name, ())

    def modules_named(self, name: str) -> list[str]:
        return sorted(self._files.get(each, each) for each in self._by_last_name.get(name, ()))

    def files_defining(self, method: str) -> list[str]:
        self.consulted.add(METHOD_SOUGHT + method)
        return [
            path
            for path in self.paths
            if f"    def {method}(self" in self.original_text(path).expandtabs(4)
        ]

    def forget_trees(self, keep_lines: int) -> None:
        """Bound the memory: a tree that is needed again is parsed again."""
        while self._lines_held > keep_lines and self._sources:
            self.forget_tree(next(iter(self._sources)))

    def forget_tree(self, path: str) -> None:
        source = self._sources.pop(path, None)
        self._lines_held -= len(source.text) // _LINE_LENGTH if source else 0

    def resolve(self, importer: str, dotted: str | None, level: int = 0) -> str | None:
        """The project's module that an import names, as a slashed path."""
        wanted = (dotted or "").replace(".", "/")
        if level:
            module = "/".join([*importer.split("/")[:-level], wanted]).strip("/")
            return module if not module or self.has_module(module) else None
        self.consulted.add(MODULE_SOUGHT + wanted.rpartition("/")[2])
        if (importer, wanted) not in self._imports:
            self._imports[importer, wanted] = self._search(importer, wanted)
        return self._imports[importer, wanted]

    def _search(self, importer: str, wanted: str) -> str | None:
        """Any folder may be on `sys.path`, so take the match nearest to the importer."""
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


def module_path(path: str) -> str:
    return path.removesuffix(".py").removesuffix("__init__").rstrip("/")


def bindings(source: Source) -> Bindings:
    if source.bindings is None:
        found = source.bindings = Bindings()
        for statement in top_level(source.tree.body):
            if isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
                found.star_imports.append(statement)
            for name in dict.fromkeys(_names_bound(statement)):
                found.by_name.setdefault(name, []).append(statement)
    return source.bindings


def top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.Try):
            yield from top_level(statement.body + statement.orelse)
        elif isinstance(statement, ast.If) and is_main_guard(statement):
            yield from top_level(statement.body)
        else:
            yield statement


def is_main_guard(statement: ast.If) -> bool:
    test = statement.test
    return isinstance(test, ast.Compare) and getattr(test.left, "id", "") == "__name__"


def _names_bound(statement: ast.stmt) -> Iterator[str]:
    match statement:
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            yield from (alias.asname or alias.name.partition(".")[0] for alias in names)
        case ast.Assign(targets=targets):
            for target in targets:
                yield from _roots(target)
        case ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            yield from _roots(target)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=method))):
            if method in ("append", "extend", "update", "requires_grad_", "eval"):
                yield name
        case ast.If(body=body, orelse=orelse):
            for inner in top_level(body + orelse):
                yield from _names_bound(inner)
        case _ if isinstance(statement, (FunctionNode, ast.ClassDef)):
            yield statement.name


def _roots(target: ast.expr) -> Iterator[str]:
    match target:
        case ast.Name(id=name):
            yield name
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            for part in parts:
                yield from _roots(part)
        case ast.Subscript(value=inner) | ast.Attribute(value=inner) | ast.Starred(value=inner):
            yield from _roots(inner)


def statements_binding(block: list[ast.stmt], name: str) -> list[ast.stmt]:
    return [statement for statement in top_level(block) if name in _names_bound(statement)]
