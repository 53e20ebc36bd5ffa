"""Getting the text of a log: of a huge one the part that matters, of a notebook its outputs."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from autofix.runtime import bounds
from autofix.runtime.messages import errors_in

_ERROR = re.compile(r"(?:Checkpoint|Runtime|Type)Error")
_MESSAGE = 1_000
"""Characters: more than any message has."""


def excerpt(log: IO[bytes]) -> str:
    """The stretch around the first of our errors, or else the end."""
    kept, chunks = "", _decoded(log)
    for chunk in chunks:
        fresh = kept[-_MESSAGE:] + chunk
        kept = kept[-bounds.LOG_CHUNK :] + chunk
        if any(_is_ours(fresh[m.start() : m.start() + _MESSAGE]) for m in _ERROR.finditer(fresh)):
            kept += "".join(islice(chunks, 1))
            break
    while log.read(bounds.LOG_CHUNK):  # a program that writes to us must not be cut off
        pass
    return kept


def _is_ours(text: str) -> bool:
    return any(errors_in(each) for each in (text, text.replace("\n", "")))


def _decoded(log: IO[bytes]) -> Iterator[str]:
    """PowerShell's `>` writes UTF-16."""
    chunk = log.read(bounds.LOG_CHUNK)
    is_wide = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16" if is_wide else "utf-8-sig")("replace")
    while chunk:
        yield decoder.decode(chunk)
        chunk = log.read(bounds.LOG_CHUNK)


def outputs_of(notebook: bytes) -> str:
    """What a notebook's cells printed and raised. Raises ValueError if it is no notebook."""
    try:
        outputs = [o for cell in json.loads(notebook)["cells"] for o in cell.get("outputs", ())]
        return "\n".join(map(_shown, outputs))
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("it does not hold cells") from error


def _shown(output: dict[str, Any]) -> str:
    if output.get("output_type") != "error":
        return "".join(output.get("text", ""))[-bounds.LOG_CHUNK :]
    return "\n".join(output.get("traceback") or [f"{output['ename']}: {output['evalue']}"])
