"""Work out what a patch does to the files of a folder, changing none."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from autofix.patch.applying import apply_hunks
from autofix.patch.hunks import FilePatch, Hunk, PatchError
from autofix.syntax.parsing import UnparsableError, old_syntax
from autofix.workspace.discovery import has_source_suffix
from autofix.workspace.errors import WorkspaceError, cause_of
from autofix.workspace.notebook import Notebook
from autofix.workspace.texts import decode_file
from autofix.workspace.writing import Replacement, read_if_present


@dataclass(frozen=True)
class Application:
    replacements: tuple[Replacement, ...]
    applied: frozenset[Hunk]
    """The hunks that were not there already."""


def application(folder: Path, files: Sequence[FilePatch]) -> Application:
    """Raises PatchError unless every hunk fits and every result parses. `folder` is resolved."""
    results: dict[Path, Replacement] = {}
    applied: set[Hunk] = set()
    for file in files:
        name = target_name(folder, file)
        path = Path(os.path.realpath(folder / name))
        try:
            if path not in results:
                content = _read(path)
                results[path] = Replacement(path, name, content, content)
            after, hunks = _patched(results[path].after, file)
        except PatchError as error:
            raise PatchError(f"{name}: {error}") from error
        results[path] = Replacement(path, name, results[path].before, after)
        applied.update(hunks)
    replacements = tuple(each for each in results.values() if each.after != each.before)
    for replacement in replacements:
        _require_parsing(replacement)
    return Application(replacements, frozenset(applied))


def target_name(folder: Path, file: FilePatch) -> str:
    refusals = {name: _refusal(folder, name) for name in file.names}
    for name, refusal in refusals.items():
        if not refusal and os.path.lexists(folder / name):
            return name
    for name, refusal in refusals.items():
        if refusal:
            raise PatchError(f"{name}: {refusal}")
    return file.names[0]


def _refusal(folder: Path, name: str) -> str:
    # Windows' reading of a name finds both kinds of slash, and drives.
    written = PureWindowsPath(name)
    if not name or "\0" in name:
        return "this is no file's name"
    if written.root:
        return "the path is absolute, and so may be outside the folder"
    if ".." in written.parts:
        return "the path leaves the folder through `..`"
    real = Path(os.path.realpath(folder / name))
    if not real.is_relative_to(folder):
        return "the path leaves the folder through a symbolic link"
    if ".git" in (part.lower() for part in real.relative_to(folder).parts):
        return "the path is inside git's own folder"
    return ""


def _read(path: Path) -> bytes | None:
    try:
        if path.exists() and not path.is_file():
            raise PatchError("it is not a regular file")
        return read_if_present(path)
    except OSError as error:
        raise PatchError(f"it cannot be read: {cause_of(error)}") from error


def _patched(content: bytes | None, file: FilePatch) -> tuple[bytes | None, Sequence[Hunk]]:
    if file.creates:
        created = b"".join(line for hunk in file.hunks for line in hunk.new)
        if content not in (None, created):
            raise PatchError("the patch creates it, but it exists")
        return created, file.hunks if content is None else ()
    if content is None:
        if file.deletes:
            return None, ()
        raise PatchError("there is no such file; run this in the folder where the patch was made")
    after, applied = apply_hunks(content, file.hunks)
    if file.deletes and after:
        raise PatchError("the patch deletes it, but it has gained lines since")
    return None if file.deletes else after, applied


def _require_parsing(replacement: Replacement) -> None:
    name, before, after = replacement.shown_path, replacement.before or b"", replacement.after
    is_script = before.startswith(b"#!") and b"python" in before.partition(b"\n")[0]
    if after is None or not (is_script or has_source_suffix(name)):
        return
    try:
        earlier = _flaws(name, before) if before else {}
    except (WorkspaceError, UnparsableError):
        return  # it did not parse before either
    try:
        flaws = _flaws(name, after)
    except (WorkspaceError, UnparsableError) as error:
        raise PatchError(f"{name}: the result would no longer parse: {error}") from error
    if len(flaws) > len(earlier):
        flaw = next(text for key, text in flaws.items() if key not in earlier)
        raise PatchError(f"{name}: the result would no longer parse: {flaw}")


def _flaws(name: str, content: bytes) -> dict[object, str]:
    """What Python rejects although the analysis gets past it."""
    source = decode_file(name, content)
    if isinstance(source, Notebook):
        return {number: f"cell {number}: {cause}" for number, cause in source.broken}
    return {what: f"line {line} has {what}" for line, what in old_syntax(source.text)}
