"""The tracer in this very process, for `autofix.watch()` and `%%autofix`. It writes no file."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from itertools import count
from typing import Any

from autofix.runtime import bounds

_TRACER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "tracer")
_HOME = os.path.dirname(os.path.dirname(os.path.dirname(_TRACER)))
"""The folder that holds the package."""
_numbers = count(1)


def is_traced_already() -> bool:
    """Whether `autofix run` or `autofix verify` has started this process."""
    return "_autofix_tracer" in sys.modules


class LiveTrace:
    """One tracing of this process. It has its own copy of the tracer's modules, and so no past."""

    def __init__(
        self, most_passes: int | None, after_pass: Callable[[BaseException | None], None] | None
    ) -> None:
        self._package = f"_autofix_live_{next(_numbers)}"
        spec = ModuleSpec(self._package, None, is_package=True)
        spec.submodule_search_locations = [_TRACER]
        sys.modules[self._package] = module_from_spec(spec)
        self._live, self._channel = self._module("live"), self._module("channel")
        self._most_passes, self._after_pass = most_passes, after_pass
        self.passes = 0
        """How many backward passes have run, those after the tracing had stopped included."""
        self.was_traced = True
        """Whether the latest pass came before that."""

    def _module(self, name: str) -> Any:
        return import_module(f"{self._package}.{name}")

    def start(self, *, sees_crashes: bool = False) -> None:
        if sees_crashes:
            self._live.watch_crashes()
        self._live.start(self._note_pass)

    def _note_pass(self, number: int, error: BaseException | None) -> None:
        self.passes, self.was_traced = number, not self.is_over
        if number == self._most_passes:
            self.stop()
        if self._after_pass:
            self._after_pass(error)

    def note_crash(self, error: BaseException | None) -> None:
        self._module("crashes").report(error)

    def stop(self, *, has_ended: bool = False) -> None:
        """Stop tracing. With `has_ended`, the program has done all that it meant to."""
        self._channel.SETTINGS["has_ended"] = has_ended
        self._live.stop()

    def close(self) -> None:
        """Stops, and no longer counts backward passes either."""
        self._live.close()
        for name in [each for each in sys.modules if each.partition(".")[0] == self._package]:
            del sys.modules[name]

    @property
    def is_over(self) -> bool:
        return bool(self._channel.SETTINGS["is_over"])

    def events(self, kind: str) -> list[dict[str, Any]]:
        return [each for each in self._channel.held if each["event"] == kind]

    def seen(self) -> dict[str, object]:
        """All that the tracer has to say, for `cli/watched.py`."""
        counts: Counter[str] = Counter()
        for name, number in self._channel.tallies.items():
            counts[name.split(".")[1]] += number
        return {"events": list(self._channel.held), "counts": counts}


def ask_for_account(question: dict[str, object]) -> subprocess.CompletedProcess[bytes]:
    """The analysis gets a process of its own. Raises OSError and TimeoutExpired."""

    def ask(*, analyses: bool) -> subprocess.CompletedProcess[bytes]:
        # The user's modules must not shadow ours, so the process does not start among them.
        return subprocess.run(
            [sys.executable, "-m", "autofix.cli.watched"],
            cwd=_HOME,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            input=json.dumps({**question, "analyses": analyses}).encode(),
            capture_output=True,
            timeout=bounds.ACCOUNT_SECONDS,
        )

    try:
        return ask(analyses=True)
    except subprocess.TimeoutExpired:
        return ask(analyses=False)
