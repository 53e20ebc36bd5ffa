"""Failures whose cause the user can act on."""

from __future__ import annotations


class WorkspaceError(Exception):
    """A file or folder cannot be used. The message names the cause and is shown as it is."""


def cause_of(error: OSError) -> str:
    """The system's reason, without the error number and path that `str` would add."""
    reason = error.strerror or str(error) or type(error).__name__
    return reason[:1].lower() + reason[1:]
