"""All that an argument may look at: the runs, and the source that no run reached."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from functools import cached_property

from autofix.domain.tensors import Tensor
from autofix.index.ingredients import is_own_name
from autofix.index.mentions import Mention, last_name, mentions
from autofix.index.neighbours import neighbours
from autofix.index.scopes import Scope
from autofix.index.searches import Query
from autofix.proof.coverage import Coverage
from autofix.proof.refutation import Trial
from autofix.syntax.source import FunctionNode, Source


class Sight:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.hazard = trial.witness.hazard
        self.assigners: dict[tuple[str, ast.ClassDef | None], set[str]] = {}
        """The files that may assign to an attribute of a class, once they were sought."""

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage.of(self.trial)

    @cached_property
    def is_whole_program(self) -> bool:
        """Whether the runs began at the top of a script, and not at a function with no caller."""
        record = self.trial.witness.record
        return record is not None and record.entry.name is None

    @cached_property
    def _ran(self) -> set[str]:
        ran = {each.path for each in self.coverage.scopes.values()}
        return ran | {edit.path for edit in self.trial.edits}

    @cached_property
    def paths(self) -> list[str]:
        """The files that can be part of one program with the edited ones, those that ran first."""
        around = neighbours(self.trial.project, self._ran, has_script=self.is_whole_program)
        return [*sorted(self._ran), *(each for each in around if each not in self._ran)]

    @cached_property
    def _linked_by_name(self) -> set[str]:
        return set(neighbours(self.trial.project, self._ran, has_script=True))

    def is_out_of_reach(self, source: Source, node: ast.AST) -> bool:
        """In a method that nothing names, of a file that only a computed import could bring in.

        A base class or a decorator may call a method unnamed, and so may Python a special one.
        """
        method = source.function(node)
        if method is None or method.decorator_list or method.name.startswith("__"):
            return False
        if not _is_plain_class(source.parents[method]):
            return False
        project = self.trial.project
        spellers = project.files_with(Query(method.name))
        spellings = sum(project.original_text(each).count(method.name) for each in spellers)
        return spellings == 1 and source.path not in self._linked_by_name

    def mentions(self, *names: str) -> Iterator[Mention]:
        return mentions(self.trial.project, self.paths, names)

    def library_mentions(self, *names: str) -> Iterator[Mention]:
        """Those that may mean something of a library's, and not a variable of the same name."""
        return (each for each in self.mentions(*names) if not is_own_name(*each))

    def unrun_mentions(self, names: Collection[str]) -> Iterator[Mention]:
        """Uses of variables and attributes of these names that no run evaluated."""
        for source, node in self.mentions(*names):
            if isinstance(node, (ast.Name, ast.Attribute)) and not self.has_run(source, node):
                yield source, node

    def has_run(self, source: Source, node: ast.AST) -> bool:
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return self.coverage.has_run(source.statement(node))
        return self.coverage.has_run(called_as(source, node) or node)

    def unrun_callers(self, function: Scope) -> Iterator[Mention]:
        """Going by its name. Any module may call a `forward`, so that has none to find."""
        if isinstance(function, FunctionNode) and function.name not in ("forward", "__init__"):
            yield from self.unrun_mentions([function.name])

    def is_always_tensor(self, node: ast.AST) -> bool:
        seen = self.coverage.values.get(node, ())
        return bool(seen) and all(isinstance(each, Tensor) and each.is_tensor for each in seen)


def _is_plain_class(node: ast.AST) -> bool:
    match node:
        case ast.ClassDef(bases=[] | [ast.Name("object")], keywords=[], decorator_list=[]):
            return True
    return False


def called_as(source: Source, node: ast.AST) -> ast.Call | None:
    """The call whose callee the node is."""
    parent = source.parents.get(node)
    return parent if isinstance(parent, ast.Call) and parent.func is node else None


def class_around(source: Source, node: ast.AST) -> ast.ClassDef | None:
    return next((each for each in source.ancestors(node) if isinstance(each, ast.ClassDef)), None)


def may_be_same_attribute(first: Mention, second: Mention, owner: ast.AST | None = None) -> bool:
    """`self.x` in two unrelated classes are two things. Any other pair may be one.

    `owner` is the object, where the second names its attribute by a string.
    """
    owners = [
        class_around(source, node)
        if last_name(given or getattr(node, "value", node)) == "self"
        else None
        for (source, node), given in ((first, None), (second, owner))
    ]
    one, other = owners
    if one is None or other is None:
        return True
    return not lineage_of(one).isdisjoint(lineage_of(other))


def lineage_of(cls: ast.ClassDef) -> set[str]:
    return {cls.name, *map(last_name, cls.bases)} - _ROOT_CLASSES


_ROOT_CLASSES = {"Module", "object", "LightningModule", "ABC", "Sequential"}
