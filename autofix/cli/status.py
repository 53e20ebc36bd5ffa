"""The exit statuses."""

from enum import IntEnum


class Status(IntEnum):
    SUCCESS = 0
    FINDINGS = 1
    FAILURE = 2
    INTERRUPTED = 130
