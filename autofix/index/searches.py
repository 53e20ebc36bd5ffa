"""Which of a project's files hold a text. A file is searched for it at most once."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

from autofix import limits

FileSet = int
"""One bit for each file, in the order of their paths."""

_WORD = re.compile(r"\w+")
_WHOLE_WORD = r"\b"


class Query(NamedTuple):
    text: str
    pattern: str = ""
    """A file that holds the text must match this too."""

    @classmethod
    def word(cls, word: str) -> Query:
        return cls(word, _WHOLE_WORD)

    def matches(self, text: str) -> bool:
        if self.text not in text:
            return False
        if self.pattern != _WHOLE_WORD:
            return re.search(self.pattern, text) is not None
        word = re.escape(self.text)  # a pattern that starts with plain text is much the fastest
        return re.search(rf"{word}(?!\w)(?<!\w{word})", text) is not None


@dataclass(slots=True)
class Hits:
    searched: FileSet = 0
    found: FileSet = 0


@dataclass
class Searches:
    paths: Sequence[str]
    text: Callable[[str], str]
    hits: dict[Query, Hits] = field(default_factory=dict)
    used: set[Query] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.all_files: FileSet = (1 << len(self.paths)) - 1
        self._positions = {path: n for n, path in enumerate(self.paths)}
        self._words: dict[str, frozenset[str]] = {}
        self._files_searched_for_words = 0

    def file_set(self, paths: Iterable[str]) -> FileSet:
        positions = {self._positions[each] for each in paths if each in self._positions}
        return (
            self.all_files if len(positions) == len(self.paths) else sum(1 << n for n in positions)
        )

    def paths_in(self, files: FileSet) -> list[str]:
        return list(compress(self.paths, map("1".__eq__, reversed(f"{files:b}"))))

    def files(self, query: Query, among: FileSet) -> list[str]:
        self.used.add(query)
        hits = self.hits.setdefault(query, Hits())
        if new := among & ~hits.searched:
            hits.found |= self.file_set(self._search(query, self.paths_in(new)))
            hits.searched |= new
        return self.paths_in(hits.found & among)

    def _search(self, query: Query, paths: Collection[str]) -> list[str]:
        if query.pattern == _WHOLE_WORD and _WORD.fullmatch(query.text):
            self._files_searched_for_words += len(paths)
            if self._files_searched_for_words > limits.SEARCHES_PER_INDEX * len(self.paths):
                return [path for path in paths if query.text in self._words_of(path)]
        return [path for path in paths if query.matches(self.text(path))]

    def _words_of(self, path: str) -> frozenset[str]:
        if path not in self._words:
            self._words[path] = frozenset(map(sys.intern, set(_WORD.findall(self.text(path)))))
        return self._words[path]
