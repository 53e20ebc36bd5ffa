"""Read unified diffs: ours, and those of `git diff` and `diff -u`."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from os import fsdecode
from os.path import isabs

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

from autofix.patch.hunks import ADDED, CONTEXT, REMOVED, FilePatch, Hunk, PatchError

_HUNK_HEADER = re.compile(rb"@@ -\d{1,9}(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@")
_UNSUPPORTED = {
    (b"rename from ", b"copy from "): "renames or copies a file",
    (b"old mode ", b"new file mode 1007", b"deleted file mode 1007"): "sets a file's mode",
    (b"new file mode 12", b"deleted file mode 12"): "adds or removes a symbolic link",
    (b"GIT binary patch", b"Binary files "): "changes a binary file",
    (b"index 0000000..e69de29", b"index e69de29..0000000"): "adds or removes an empty file",
    (b"diff --cc ", b"diff --combined "): "is the combined diff of a merge",
}
_CODE_PAGES = ("cp437", "cp850", "cp852", "cp866", "cp1252")
_NO_FILE = "/dev/null"
_BACKUP_SUFFIXES = (".orig", ".bak", ".old", ".new", "~")
_GIT_PREFIXES = ("a/", "b/", "c/", "i/", "w/")


def read_patch(content: bytes) -> list[FilePatch]:
    """Raises PatchError for text that is no patch, or is damaged. Blank text is an empty patch."""
    lines = io.BytesIO(_as_written(content)).readlines()
    files: list[tuple[str, str, list[Hunk]]] = []
    index, follows_patch = 0, False
    while index < len(lines):
        line = lines[index]
        if _is_file_header(lines, index):
            files.append((_name(line), _name(lines[index + 1]), []))
            index, follows_patch = index + 2, True
        elif files and _HUNK_HEADER.match(line):
            hunk, index = _hunk(lines, index)
            files[-1][2].append(hunk)
            follows_patch = True
        else:
            _require_commentary(line, index + 1, follows_patch=follows_patch)
            index, follows_patch = index + 1, follows_patch and not line.strip()
    if not files and any(line.strip() for line in lines):
        raise PatchError("it is not a unified diff: no `---` line is followed by a `+++` line")
    return [
        FilePatch(_candidates(old, new), tuple(hunks), old == _NO_FILE, new == _NO_FILE)
        for old, new, hunks in files
        if hunks
    ]


def _as_written(content: bytes) -> bytes:
    """Undo what PowerShell's `>` and editors do to a saved patch."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            content = _before_code_page(content.decode("utf-16"))
        except UnicodeError as error:
            raise PatchError("it starts as UTF-16 text does, but is none") from error
    elif content.startswith(codecs.BOM_UTF8):
        content = content.removeprefix(codecs.BOM_UTF8)
        with suppress(UnicodeError):
            content = _before_code_page(content.decode())
    if b"\0-\0-\0" in content[:4096] and b"\n+++ " not in content:
        raise PatchError("it seems to be saved as UTF-16 or UTF-32; save it as UTF-8")
    if b"\n" not in content:
        content = content.replace(b"\r", b"\n")
    # A header never ends in CRLF as it is written, so every line end was converted.
    if re.search(rb"^\+\+\+ .*\r\n@@ ", content, re.MULTILINE):
        content = content.replace(b"\r\n", b"\n")
    return content if content.endswith(b"\n") else content + b"\n"


def _before_code_page(text: str) -> bytes:
    """PowerShell reads a command's UTF-8 in the console's code page. Real text seldom undoes so."""
    readings = set()
    for page in () if text.isascii() else _CODE_PAGES:
        with suppress(UnicodeError):
            readings.add(text.encode(page).decode())
    return min(readings, key=max, default=text).encode()  # the commonest letters come first


def _is_file_header(lines: Sequence[bytes], index: int) -> bool:
    return [line[:4] for line in lines[index : index + 2]] == [b"--- ", b"+++ "]


def _require_commentary(line: bytes, number: int, *, follows_patch: bool) -> None:
    """Text between hunks is passed over, unless a part of the change would be lost with it."""
    for starts, action in _UNSUPPORTED.items():
        if line.startswith(starts):
            raise PatchError(f"it {action} (line {number}), which is for `git apply` to do")
    if line.startswith(b"\x1b["):
        raise PatchError("it holds colour codes; make it again with --no-color")
    if line.startswith(b"@@"):
        raise PatchError(f"the hunk header on line {number} is damaged, or follows no file's name")
    is_signature = line.rstrip() == b"--"
    if follows_patch and line[:1] in b"+- " and line.strip() and not is_signature:
        raise PatchError(
            f"line {number} belongs to no hunk: the counts in the `@@` line above it are too low, "
            "or a header is missing"
        )


def _hunk(lines: Sequence[bytes], header: int) -> tuple[Hunk, int]:
    """The hunk, and the index of the line after it."""
    end = _end_of_hunk(lines, header)
    # unidiff misreads some file headers, and so is shown none of the real ones.
    alone = ["--- old\n", "+++ new\n", *(line.decode("latin-1") for line in lines[header:end])]
    try:
        parsed = PatchSet(alone)[0][0]
    except UnidiffParseError as error:
        raise PatchError(
            f"the hunk on line {header + 1} does not have the lines that its `@@` line counts; "
            "it is cut short, or was edited"
        ) from error
    body: list[tuple[str, bytes]] = []
    for line in parsed:
        if line.line_type in (CONTEXT, REMOVED, ADDED):
            body.append((line.line_type, line.value.encode("latin-1")))
        elif body:
            body[-1] = body[-1][0], body[-1][1].removesuffix(b"\n")
    # An empty range is numbered by the line before it.
    old_start = max(parsed.source_start - bool(parsed.source_length), 0)
    new_start = max(parsed.target_start - bool(parsed.target_length), 0)
    heading = parsed.section_header.encode("latin-1").decode(errors="replace").strip()
    return Hunk(old_start, new_start, tuple(body), heading), end


def _end_of_hunk(lines: Sequence[bytes], header: int) -> int:
    """Where a hunk ends. Only its counts tell a removed `-- x` from the next file's header."""
    counts = _HUNK_HEADER.findall(lines[header])[0]
    old, new = (int(count or 1) for count in counts)
    for index in range(header + 1, len(lines)):
        sign = lines[index][:1]
        if sign != b"\\":
            if old <= 0 and new <= 0:
                return index
            old, new = old - (sign != b"+"), new - (sign != b"-")
    return len(lines)


def _name(header: bytes) -> str:
    field = header[4:].rstrip(b"\r\n")
    if quoted := re.match(rb'"((?:[^"\\]|\\[0-7]{3}|\\[abfnrtv"\\])*)"', field):
        return fsdecode(quoted[1].decode("unicode_escape").encode("latin-1", "replace"))
    name, _, stamp = field.partition(b"\t")
    # `diff -N` dates an absent file at the epoch.
    is_absent = re.match(rb"1970-01-01 00:00:00(?:\.0+)? \+0000", stamp)
    return _NO_FILE if is_absent else fsdecode(name.rstrip(b" "))


def _candidates(old: str, new: str) -> tuple[str, ...]:
    names = [name for name in dict.fromkeys((old, new)) if name != _NO_FILE]
    if not names:
        raise PatchError("a file's header names no file")
    rests = {name.partition("/")[2] for name in names}
    if len(rests) == 1 and old != new and all(name.startswith(_GIT_PREFIXES) for name in names):
        return tuple(rests)
    # `diff -ru old new` compares two trees, and is applied inside one.
    is_of_trees = len(names) == 2 and len(rests) == 1 and not any(map(isabs, names))
    inside = [rest for rest in rests if rest and is_of_trees]
    return (*inside, *sorted(names, key=lambda name: name.endswith(_BACKUP_SUFFIXES)))
