"""A project's text, read from disk only when it is asked for."""

from __future__ import annotations

import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from autofix import limits
from autofix.model.configuration import DATA_SUFFIXES
from autofix.workspace.discovery import is_notebook
from autofix.workspace.encoding import DecodedFile, EditorText, decode
from autofix.workspace.errors import WorkspaceError, cause_of

Buffers = Mapping[Path, bytes | str]
"""What stands in for the files at these resolved paths, which need not exist."""
LARGEST_SOURCE_MB = 5
LARGEST_NOTEBOOK_MB = 200


class ProjectTexts(Mapping[str, str]):
    """Text by POSIX path relative to `root`. A file that cannot be read counts as empty.

    Each file is read once, so the analysis, the report and the patch all see the same bytes.
    """

    def __init__(self, root: Path, names: Iterable[str], buffers: Buffers | None = None) -> None:
        self._root, self._buffers = root, buffers or {}
        self._loaded: dict[str, DecodedFile | WorkspaceError | None] = dict.fromkeys(sorted(names))

    def load(self, name: str) -> DecodedFile:
        """The file as it was first read. Raises WorkspaceError if it could not be."""
        loaded = self._loaded[name]
        if loaded is None:
            try:
                loaded = self._decode(name)
            except WorkspaceError as error:
                loaded = error
            self._loaded[name] = loaded
        if isinstance(loaded, WorkspaceError):
            raise loaded
        return loaded

    def _decode(self, name: str) -> DecodedFile:
        given = self._buffers.get(self._root / name)
        if given is None:
            return _read(self._root / name)
        return EditorText(given) if isinstance(given, str) else decode_file(name, given)

    def __getitem__(self, name: str) -> str:
        try:
            return self.load(name).text
        except WorkspaceError:
            return ""

    def __contains__(self, name: object) -> bool:
        return name in self._loaded

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaded)

    def __len__(self) -> int:
        return len(self._loaded)


def decode_file(name: str, content: bytes) -> DecodedFile:
    if not is_notebook(name):
        return decode(content)
    from autofix.workspace.notebook import decode_notebook

    return decode_notebook(content)


def _read(path: Path) -> DecodedFile:
    try:
        # Reading a pipe or a device might never end.
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise WorkspaceError("it is not a regular file")
        limit = LARGEST_NOTEBOOK_MB if is_notebook(path.name) else LARGEST_SOURCE_MB
        if status.st_size > limit * 1_000_000:
            raise WorkspaceError(f"it is larger than the limit of {limit} MB")
        if path.name.endswith(DATA_SUFFIXES) and status.st_size > limits.DATA_FILE_SIZE:
            raise WorkspaceError("it is too large for a configuration")
        return decode_file(path.name, path.read_bytes())
    except OSError as error:
        raise WorkspaceError(f"it cannot be read: {cause_of(error)}") from error
