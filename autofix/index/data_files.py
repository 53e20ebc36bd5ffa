"""A project's YAML, JSON and TOML files. One is read only once a question bears on it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from autofix import limits
from autofix.index.data_formats import interpolated, parse_data
from autofix.index.dependencies import Dependency, DependencyKind
from autofix.model.configuration import Tree

Asked = ParamSpec("Asked")
Answer = TypeVar("Answer")

_WORD = re.compile(r"\w+")


class DataFiles:
    def __init__(self, texts: Mapping[str, str], recordings: list[set[Dependency]]) -> None:
        self._texts = texts
        self._recordings = recordings
        """The project's open recordings. Each question is added to the last of them."""
        self.asked: set[Dependency] = set()
        """Every question so far. A whole outcome holds while their answers do."""
        self._answers: dict[Hashable, tuple[Any, set[Dependency]]] = {}

    def _note(self, *dependencies: Dependency) -> None:
        self.asked.update(dependencies)
        if self._recordings:
            self._recordings[-1].update(dependencies)

    def recall(self, question: Hashable, work: Callable[[], Answer]) -> Answer:
        """Answer a question once, and note what the answer has read each time that it is asked."""
        if question not in self._answers:
            self._recordings.append(dependencies := set[Dependency]())
            try:
                self._answers[question] = work(), dependencies
            finally:
                self._recordings.pop()
        answer, dependencies = self._answers[question]
        self._note(*dependencies)
        return cast(Answer, answer)

    def paths(self) -> list[str]:
        self._note(Dependency(DependencyKind.DATA_SEARCH, ""))
        return self._paths

    def text(self, path: str) -> str:
        """The text of a data file, which is empty if the file does not exist."""
        self._note(Dependency(DependencyKind.DATA, path))
        return self._texts.get(path, "")

    def mentioning(self, word: str) -> list[str]:
        """The files that hold the word."""
        self._note(Dependency(DependencyKind.DATA_SEARCH, word))
        return self._by_word.get(word, [])

    @cached_property
    def _paths(self) -> list[str]:
        """The data files to search. JSON is more often a data set, and so comes last."""
        ranked = sorted(self._texts, key=lambda p: (p.endswith(".json"), p.count("/"), p))
        return ranked[: limits.DATA_FILES]

    @cached_property
    def _by_word(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        left = limits.SEARCHED_DATA
        for path in self._paths:
            if (left := left - len(text := self._texts[path])) < 0:
                break
            for word in set(_WORD.findall(text)):
                found.setdefault(word, []).append(path)
        return found


def per_project(
    work: Callable[Concatenate[DataFiles, Asked], Answer],
) -> Callable[Concatenate[DataFiles, Asked], Answer]:
    """Cache a function of the data files and of hashable, positional arguments."""

    @wraps(work)
    def kept(files: DataFiles, /, *given: Asked.args, **named: Asked.kwargs) -> Answer:
        return files.recall((work, *given), lambda: work(files, *given, **named))

    return kept


@per_project
def written_tree(files: DataFiles, path: str) -> Tree | None:
    return parse_data(files.text(path), posixpath.splitext(path)[1], path)


@per_project
def loaded_tree(files: DataFiles, path: str) -> Tree | None:
    tree = written_tree(files, path)
    return tree and interpolated(tree)
