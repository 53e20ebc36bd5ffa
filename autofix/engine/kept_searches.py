"""A project's text searches, from one run to the next. Only edited files are searched again."""

from __future__ import annotations

from typing import Any

from autofix.engine.stamps import Stamps
from autofix.index.searches import Hits, Query, Searches


def searches_row(searches: Searches, stamps: Stamps) -> list[Any]:
    used = [(query, searches.hits[query]) for query in sorted(searches.used)]
    searched = 0
    for _, hits in used:
        searched |= hits.searched
    files = {path: stamps.of_key(path) for path in searches.paths_in(searched)}
    rows = [[*query, f"{hits.searched:x}", f"{hits.found:x}"] for query, hits in used]
    return [stamps.of_paths, files, rows]


def restore_searches(row: list[Any], searches: Searches, stamps: Stamps) -> None:
    if not row or row[0] != stamps.of_paths:
        return
    _, files, rows = row
    same = searches.file_set(path for path, stamp in files.items() if stamp == stamps.of_key(path))
    for text, pattern, searched, found in rows:
        searches.hits[Query(text, pattern)] = Hits(int(searched, 16) & same, int(found, 16) & same)
