"""The files of a project that have been parsed, of which only the latest used need be kept."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from weakref import WeakValueDictionary

from autofix.syntax.source import Source

_LINE_LENGTH = 40


class Trees:
    def __init__(self, sources: Iterable[Source] = ()) -> None:
        self._held = OrderedDict((each.path, each) for each in sources)
        self._characters = sum(len(each.text) for each in self._held.values())
        self._forgotten: WeakValueDictionary[str, Source] = WeakValueDictionary()
        """The dropped trees that a kept run still holds.

        It knows nodes by identity, so they return.
        """

    def __iter__(self) -> Iterator[Source]:
        return iter(self._held.values())

    def get(self, path: str) -> Source | None:
        if source := self._held.get(path):
            self._held.move_to_end(path)
        elif source := self._forgotten.pop(path, None):
            self.add(source)
        return source

    def add(self, source: Source) -> None:
        self._held[source.path] = source
        self._characters += len(source.text)

    def forget(self, keep_lines: int) -> None:
        while self._characters > keep_lines * _LINE_LENGTH:
            path, source = self._held.popitem(last=False)
            self._forgotten[path] = source
            self._characters -= len(source.text)
