"""Which of a project's data files a path means, when only parts of it are known."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from autofix import limits
from autofix.index.data_files import DataFiles, per_project
from autofix.model.configuration import GAP

_UNKNOWN_START = re.compile(rf"^(?:(?:{GAP}+|\.\.?)/+)+")
_WILDCARD = re.compile(r"[*?[]")


def is_whole_name(spelling: str) -> bool:
    return GAP not in posixpath.basename(spelling)


@per_project
def files_at(files: DataFiles, spelling: str, user: str, suffixes: Collection[str]) -> list[str]:
    """The files that the path may mean, the nearest to the file that uses it first.

    The folder in which a program starts is not known, so any path that ends alike will do.
    """
    wanted = _UNKNOWN_START.sub("", posixpath.normpath(spelling.replace("\\", "/")))
    pattern = "*/" + _WILDCARD.sub(r"[\g<0>]", wanted).replace(GAP, "*")
    found = [
        path
        for path in files.paths()
        if posixpath.splitext(path)[1] in suffixes and fnmatchcase(f"/{path}", pattern)
    ]
    found.sort(key=lambda path: -len(posixpath.commonpath([path, user])))
    return found[: limits.DATA_CANDIDATES]
