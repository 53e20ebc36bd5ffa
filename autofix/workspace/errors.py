"""Failures whose cause the user can act on."""

from __future__ import annotations

from collections.abc import Collection

_LEAST_SIMILARITY = 75


class WorkspaceError(Exception):
    """A file or folder cannot be used. The message names the cause and is shown as it is."""


def cause_of(error: OSError) -> str:
    """The system's reason, without the error number and path that `str` would add."""
    reason = error.strerror or str(error) or type(error).__name__
    return reason[:1].lower() + reason[1:]


def did_you_mean(name: str, known: Collection[str]) -> str:
    """A question that offers the closest name, or nothing if none is close."""
    from rapidfuzz import process, utils

    match = process.extractOne(
        name, list(known), processor=utils.default_process, score_cutoff=_LEAST_SIMILARITY
    )
    return f"Did you mean `{match[0]}`?" if match else ""
