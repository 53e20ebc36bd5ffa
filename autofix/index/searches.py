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
ALL_FILES: FileSet = -1
"""Every bit is set, so it includes the files that a project gains later."""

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

    def __post_init__(self) -> None:
        self._existing: FileSet = (1 << len(self.paths)) - 1
        self._positions = {path: n for n, path in enumerate(self.paths)}
        self._words: dict[str, frozenset[str]] = {}
        self._files_searched_for_words = 0

    def inherit(self, earlier: Searches) -> None:
        """Take over the words of the unchanged files, so that an editor's next check is quick."""
        self._files_searched_for_words = earlier._files_searched_for_words
        self._words = {
            path: words
            for path, words in earlier._words.items()
            if path in self._positions and self.text(path) == earlier.text(path)
        }

    def file_set(self, paths: Iterable[str]) -> FileSet:
        positions = {self._positions[each] for each in paths if each in self._positions}
        return ALL_FILES if len(positions) == len(self.paths) else sum(1 << n for n in positions)

    def _paths_in(self, files: FileSet) -> list[str]:
        bits = reversed(f"{files & self._existing:b}")
        return list(compress(self.paths, map("1".__eq__, bits)))

    def files(self, query: Query, among: FileSet = ALL_FILES) -> list[str]:
        hits = self.hits.setdefault(query, Hits())
        if new := among & ~hits.searched:
            hits.found |= self.file_set(self._search(query, self._paths_in(new)))
            hits.searched |= new
        return self._paths_in(hits.found & among)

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
