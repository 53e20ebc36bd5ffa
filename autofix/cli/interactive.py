"""`--interactive`: ask about one fix at a time."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import TextIO

from autofix.cli.streams import wants_colour, write_text
from autofix.report.style import Style, Tone
from autofix.workspace.errors import WorkspaceError

_QUESTION = "Apply this fix? [y]es, {}[n]o, [a]ll, [q]uit: "
_HELP = "y applies it, n leaves it, a applies it and all the rest, q leaves it and all the rest.\n"
_ANSWERS = ("yes", "no", "all", "quit")


class Prompter:
    """Talks on standard error, since standard output may be a patch or a report for a program."""

    def __init__(self, *, input_is_taken: bool = False) -> None:
        """Raises WorkspaceError if there is no terminal."""
        keyboard: TextIO | None = sys.stdin
        if input_is_taken:
            keyboard = None
            with suppress(OSError):
                keyboard = os.fdopen(os.open("CON" if os.name == "nt" else "/dev/tty", os.O_RDONLY))
        if keyboard is None or not keyboard.isatty() or not sys.stderr.isatty():
            raise WorkspaceError(
                "--interactive needs a terminal to ask on. Without one, save a patch with "
                "--dry-run, delete the hunks that you do not want, and `autofix apply` it."
            )
        self._keyboard = keyboard
        self._answer_to_all: bool | None = None
        self.style = Style(wants_colour(sys.stderr))

    def accepts(self, offer: str) -> bool:
        return bool(self.picks(offer, 1))

    def picks(self, offer: str, count: int) -> int:
        """Which of the offer's fixes to apply, counting from 1; 0 for none."""
        if self._answer_to_all is not None:
            return self._answer_to_all
        write_text(sys.stderr, offer)
        answer = self._ask([str(n) for n in range(1, count + 1)] if count > 1 else [])
        write_text(sys.stderr, "\n")
        is_accepted = answer in ("yes", "all")
        if answer in ("all", "quit"):
            self._answer_to_all = is_accepted
        return int(answer) if answer.isdigit() else is_accepted

    def _ask(self, numbers: list[str]) -> str:
        others = "".join(f"fix [{each}] instead, " for each in numbers[1:])
        while True:
            write_text(sys.stderr, self.style.paint(_QUESTION.format(others), Tone.FRAME))
            line = self._keyboard.buffer.readline()
            typed = line.decode(errors="replace").strip().lower() if line else "quit"
            for answer in (*_ANSWERS, *numbers):
                if typed in (answer, answer[0]):
                    return answer
            write_text(sys.stderr, _HELP + "A number applies that other repair.\n" * bool(numbers))
