"""Why the bot could not do its work."""

from __future__ import annotations


class BotError(Exception):
    """The message names the cause and is shown as it is."""


class RefusalError(BotError):
    """The forge understood a request and said no."""

    def __init__(self, message: str, status: int, reason: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason.lower()


class NoAnswerError(BotError):
    """The forge failed or fell silent, so the request may or may not have taken effect."""
