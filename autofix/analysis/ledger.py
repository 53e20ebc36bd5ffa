"""The verdict on each write, once the project has answered what its own file could not."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, cached_property, partial

from autofix.index.function_facts import FunctionFacts
from autofix.index.project import Project
from autofix.index.searches import Query
from autofix.model.ledger import Ground, Premise, WriteVerdict
from autofix.model.locations import Line

_CHANGES_LAYERS = (
    Query("_hook", r"register_(?:module_)?(?:forward|backward|full_backward)(?:_pre)?_hook"),
    Query(".inplace", r"\.inplace(?<!self\.inplace) *=(?!=)"),
)
_CLASS = re.compile(r"class +(\w+)\s*(?:\(([^:]*)\))?\s*:")
_STORED = re.compile(r" *(?:[-+*/|]?|:[^=\n]+|(?:, *[\w.]+)+[])]? )=(?!=)")
"""What follows the target of a plain, an augmented, an annotated or an unpacking assignment."""
_TORCH_IMPORT = re.compile(r"(?m)^[ \t]*(?:from torch\b[\w.]* import|import(?= torch\b))([^#;\n]*)")
_ROOT = re.compile(r"(?<![\w.])(\w+)(?:\.\w+)*$")


class Ledger:
    """The verdicts on writes. It reads other files only for the premises that it is asked about."""

    def __init__(self, project: Project, functions: Sequence[FunctionFacts]) -> None:
        self._project, self._functions = project, functions
        self._fields = {n for f in functions for each in f.writes for _, n in each.premises}
        self._families: dict[str, set[str]] = {}

    def by_line(self) -> dict[Line, WriteVerdict]:
        return {(f.path, each.line): each for f in self._functions for each in self.writes(f)}

    def writes(self, function: FunctionFacts) -> list[WriteVerdict]:
        """The verdict on each line that has a write, an in-place flag or a step, in order."""
        return [
            each
            if each.status or all(self._holds(function, *premise) for premise in each.premises)
            else WriteVerdict(each.line, Ground.SHARED_FIELD)
            for each in function.writes
        ]

    def _holds(self, function: FunctionFacts, premise: Premise, field: str) -> bool:
        if premise is Premise.UNHOOKED:
            return not self._changes_layers
        if field not in self._fields or (premise, field) in self._reached:
            return False
        for path in self._files_of_family(function.class_name or "") - {function.path}:
            text = self._project.original_text(path)
            uses = re.finditer(rf"self\.{field}\b", text)
            if any(premise is Premise.CALLED_HERE or _STORED.match(text, m.end()) for m in uses):
                return False
        return True

    @cached_property
    def _changes_layers(self) -> bool:
        return any(map(self._project.files_with, _CHANGES_LAYERS))

    @cached_property
    def _reached(self) -> set[tuple[Premise, str]]:
        """The premises that `model.field` breaks, wherever it stands. `F.relu` names no field."""
        found = set()
        pattern = re.compile(rf"\.(?<!\bself\.)({'|'.join(sorted(self._fields))})\b")
        for path in self._project.paths:
            text = self._project.original_text(path)
            is_package = cache(partial(_only_names_torch, text))
            for use in pattern.finditer(text):
                root = _ROOT.search(text, text.rfind("\n", 0, use.start()) + 1, use.start())
                if root and is_package(root[1]):
                    continue
                found.add((Premise.CALLED_HERE, use[1]))
                if _STORED.match(text, use.end()):
                    found.add((Premise.SET_HERE, use[1]))
        return found

    @cached_property
    def _classes(self) -> tuple[dict[str, set[str]], dict[str, set[tuple[str, str]]]]:
        """Two tables by a class's name: the files that define one, and its subclasses."""
        files: dict[str, set[str]] = {}
        subclasses: dict[str, set[tuple[str, str]]] = {}
        for path in self._project.paths:
            for name, bases in _CLASS.findall(self._project.original_text(path)):
                files.setdefault(name, set()).add(path)
                for base in re.findall(r"\w+", bases):
                    subclasses.setdefault(base, set()).add((name, path))
        return files, subclasses

    @cached_property
    def _bases(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for base, subclasses in self._classes[1].items():
            for subclass, _ in subclasses:
                found.setdefault(subclass, set()).add(base)
        return found

    def _files_of_family(self, name: str) -> set[str]:
        """The files of a class's subclasses, and of all their bases.

        A class is known by its name.
        """
        if name not in self._families:
            (files, subclasses), names, paths = self._classes, [name], set[str]()
            for each in names:
                paths |= {path for _, path in subclasses.get(each, ())}
                names += {subclass for subclass, _ in subclasses.get(each, ())} - {*names}
            for each in names:
                bases = self._bases.get(each, set()) - {*names}
                paths = paths.union(*(files.get(base, ()) for base in bases))
                names += bases
            self._families[name] = paths
        return self._families[name]


def _only_names_torch(text: str, name: str) -> bool:
    """Whether the file imports the name from torch, and has nothing that may bind it again.

    The text is asked, not the syntax tree, so that a check after an edit parses no other file.
    """
    imports = [each for each in _TORCH_IMPORT.finditer(text) if name in re.findall(r"\w+", each[1])]
    bound = re.finditer(rf"{name}(?<![\w.]{name})(?: *[=,):\]]| in\b|(?<=as {name})\b)", text)
    return bool(imports) and all(
        any(each.start() < use.start() < each.end() for each in imports) for use in bound
    )
