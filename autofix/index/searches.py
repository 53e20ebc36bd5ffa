"""Which of a project's files hold a text. A file is searched for it at most once."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

FileSet = int
"""A set of files, as one bit for each in the order of their paths."""
ALL_FILES: FileSet = -1
"""The set of all files. Every bit is set, so it includes those that a project gains later."""

_WORD = re.compile(r"\w+")
_SET_BIT = re.compile("1")
_WHOLE_WORD = r"\b"


class Query(NamedTuple):
    text: str
    pattern: str = ""
    """A regular expression that a file which holds the text must match too."""

    @classmethod
    def word(cls, word: str) -> Query:
        return cls(word, _WHOLE_WORD)

    def matches(self, text: str) -> bool:
        if self.text not in text:
            return False
        if self.pattern != _WHOLE_WORD:
            return not self.pattern or re.search(self.pattern, text) is not None
        word = re.escape(self.text)  # a pattern that starts with plain text is much the fastest
        return re.search(rf"{word}(?!\w)(?<!\w{word})", text) is not None


class Hits(NamedTuple):
    searched: FileSet = 0
    found: FileSet = 0


class Searches:
    def __init__(self, paths: Sequence[str], text: Callable[[str], str]) -> None:
        self.paths = paths
        self.hits: dict[Query, Hits] = {}
        self._text = cache(lambda position: text(paths[position]))
        self._existing: FileSet = (1 << len(paths)) - 1
        self._positions = {path: n for n, path in enumerate(paths)}
        self._indexed: FileSet = 0
        self._by_word: defaultdict[str, list[int]] = defaultdict(list)
        """The positions of the indexed files that mention each word."""

    def inherit(self, hits: Mapping[Query, Hits], unchanged: Iterable[str]) -> None:
        """Take over what was found among the same paths, so that only the others are searched."""
        kept = self.file_set(unchanged)
        self.hits = {query: Hits(s & kept, f & kept) for query, (s, f) in hits.items()}

    def file_set(self, paths: Iterable[str]) -> FileSet:
        positions = {self._positions[each] for each in paths if each in self._positions}
        return ALL_FILES if len(positions) == len(self.paths) else sum(1 << n for n in positions)

    def files(self, query: Query, among: FileSet = ALL_FILES) -> list[str]:
        searched, found = self.hits.get(query) or Hits()
        if new := among & ~searched & self._existing:
            found |= self._search(query, new)
            self.hits[query] = Hits(searched | new, found)
        return [self.paths[n] for n in _positions_in(found & among)]

    def _search(self, query: Query, files: FileSet) -> FileSet:
        if query.pattern != _WHOLE_WORD or not _WORD.fullmatch(query.text):
            return sum(1 << n for n in _positions_in(files) if query.matches(self._text(n)))
        for position in _positions_in(files & ~self._indexed):
            if query.text in self._text(position):
                self._index(position)
        return files & sum(1 << n for n in self._by_word.get(query.text, ()))

    def _index(self, position: int) -> None:
        self._indexed |= 1 << position
        for word in set(_WORD.findall(self._text(position))):
            self._by_word[word].append(position)


def _positions_in(files: FileSet) -> list[int]:
    return [bit.start() for bit in _SET_BIT.finditer(f"{files:b}"[::-1])]
