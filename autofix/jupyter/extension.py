"""What the extension does in IPython. It never changes a file, nor the user's error."""

from __future__ import annotations

import subprocess
import sys
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from autofix.jupyter.cells import as_run, to_run_again
from autofix.jupyter.inquiry import NOTEBOOK, Inquiry, imported_files, inquire
from autofix.patch.build import diff_text
from autofix.runtime.messages import messages_in, relatives_in
from autofix.workspace.errors import WorkspaceError


class Extension:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._failed: set[int] = set()
        self._explained: BaseException | None = None
        self._repaired = ""

    def register(self) -> None:
        self._shell.events.register("post_run_cell", self._after_cell)
        self._shell.register_magic_function(self._offer, "line", "autofix")

    def _after_cell(self, result: Any) -> None:
        if (error := getattr(result, "error_in_exec", None)) is not None:
            self._failed.add(result.execution_count)
            if self._explain(error) and self._repaired:
                print("Run %autofix to get the repaired code in a new cell.")

    def _offer(self, line: str) -> None:
        """Put the repaired code for the last autograd error in the next input."""
        error = getattr(sys, "last_value", None)  # it may be older than the extension
        if error is not None and error is not self._explained:
            self._explain(error)
        if self._repaired:
            self._shell.set_next_input(self._repaired)
        else:
            print("autofix has no repair for a cell.")

    def _explain(self, error: BaseException) -> bool:
        if not (messages_in(str(error)) or relatives_in(str(error))):
            return False
        self._explained, self._repaired = error, ""
        history = dict(enumerate(self._shell.history_manager.input_hist_raw))
        failed = _cell_of(error, history)
        self._failed.add(failed)
        cells = as_run({n: text for n, text in history.items() if n <= failed}, self._failed)
        try:
            files = imported_files(Path.cwd().resolve())
            inquiry = inquire(list(cells.values()), files, _log_of(error))
        except (WorkspaceError, OSError, ValueError, subprocess.TimeoutExpired) as failure:
            print(f"autofix could not explain this: {failure}")
            return False
        if inquiry.cells != list(cells.values()):
            self._repaired = to_run_again(list(cells.values()), inquiry.cells)
        print("\n".join([*_account(inquiry, list(cells)), *_diffs(inquiry, cells, files)]))
        return True


def _cell_of(error: BaseException, history: Mapping[int, str]) -> int:
    """The latest that holds the outermost of the user's lines."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [each.line for each in frames if each.line and each.name == "<module>"][:1]
    return max(
        (n for n, text in history.items() if lines and lines[0] in text), default=max(history)
    )


def _log_of(error: BaseException) -> str:
    """With each cell's file named so that `explain` knows it for a cell."""
    frames = traceback.extract_tb(error.__traceback__)
    rows = [
        f'  File "{each.filename if Path(each.filename).is_file() else "<ipython-input>"}", '
        f"line {each.lineno}, in {each.name}\n    {each.line}"
        for each in frames
    ]
    return "\n".join(["Traceback (most recent call last):", *rows, f"RuntimeError: {error}"])


def _account(inquiry: Inquiry, counts: list[int]) -> Iterator[str]:
    def where(place: Mapping[str, Any]) -> str:
        if place["path"] == NOTEBOOK:
            return f"In [{counts[place['cell'] - 1]}], line {place['line']}"
        return f"{place['path']}:{place['line']}"

    log = inquiry.report["log"]
    if not (log["fitting"] or log["suspicions"]):
        yield from (f"autofix: {each}" for each in (*log["facts"], *log["notes"], *log["advice"]))
    for finding in inquiry.report["findings"]:
        yield f"autofix: {where(finding)}: {finding['message']}"
        places = (finding[key] for key in ("saved", "backward"))
        yield from (f"  {where(each)}: {each['label']}" for each in places if each)
        fix = finding["fix"]
        yield (
            f"  {fix['safety']} fix: {fix['summary']} {fix['effect']}"
            if fix
            else f"  {finding['advice']}"
        )


def _diffs(inquiry: Inquiry, cells: Mapping[int, str], files: Mapping[str, bytes]) -> Iterator[str]:
    for (count, before), after in zip(cells.items(), inquiry.cells, strict=True):
        if before != after:
            texts = (each.rstrip("\n") + "\n" for each in (before, after))
            yield f"In [{count}]:\n" + diff_text("cell", *texts).split("\n", 2)[2]
    for name, content in inquiry.files.items():
        if content != files[name]:
            yield diff_text(
                name, *(each.decode(errors="replace") for each in (files[name], content))
            )
            yield f"{name} is as it was. `!autofix --unsafe-fixes {name}` repairs it; then restart."
