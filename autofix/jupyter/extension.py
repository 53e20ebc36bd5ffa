"""What the extension does in IPython. It never changes a file, nor the user's error."""

from __future__ import annotations

import linecache
import subprocess
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from autofix.jupyter.cells import as_run, to_run_again
from autofix.jupyter.inquiry import NOTEBOOK, Inquiry, imported_files, inquire
from autofix.jupyter.marks import marked_cells
from autofix.jupyter.tracing import run_traced
from autofix.patch.build import diff_text
from autofix.runtime.crashlog.parser import read_log
from autofix.runtime.messages import messages_in, relatives_in
from autofix.workspace.errors import WorkspaceError


class _Answer(NamedTuple):
    inquiry: Inquiry
    cells: Mapping[int, str]
    files: Mapping[str, bytes]


class Extension:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._failed: set[int] = set()
        self._explained: BaseException | None = None
        self._repaired = ""
        self._events: TemporaryDirectory[str] | None = None
        """The tracer's, until the traced cell has ended."""

    def register(self) -> None:
        self._shell.events.register("post_run_cell", self._after_cell)
        self._shell.register_magic_function(self._offer, "line", "autofix")
        self._shell.register_magic_function(self._trace, "cell", "autofix")

    def _after_cell(self, result: Any) -> None:
        events, self._events = self._events, None
        error, is_shown = getattr(result, "error_in_exec", None), False
        if error is not None:
            self._failed.add(result.execution_count)
        if events is not None:
            with events as folder:
                is_shown = self._show_trace(Path(folder).resolve(), result.execution_count, error)
        if (is_shown or (error is not None and self._explain(error))) and self._repaired:
            print("Run %autofix to get the repaired code in a new cell.")

    def _trace(self, line: str, cell: str) -> object:
        """Run the cell under the tracer, which names the save and the write of each bug."""
        self._events = TemporaryDirectory(prefix="autofix-", ignore_cleanup_errors=True)
        return run_traced(self._shell, cell, Path(self._events.name).resolve())

    def _offer(self, line: str) -> None:
        """Put the repaired code for the last autograd error in the next input."""
        error = getattr(sys, "last_value", None)  # it may be older than the extension
        if error is not None and error is not self._explained:
            self._explain(error)
        if self._repaired:
            self._shell.set_next_input(self._repaired)
        else:
            print("autofix has no repair for a cell.")

    def _show_trace(self, events: Path, count: int, error: BaseException | None) -> bool:
        found = self._inquire(count, events)
        if found and found.inquiry.report["findings"]:
            self._explained = error or getattr(sys, "last_value", None)
            self._show(found)
            return True
        if found and error is None:
            passes = found.inquiry.report["run"]["backward_passes"]
            print(f"autofix saw no bug in this cell. Backward passes traced: {passes}.")
        return False

    def _explain(self, error: BaseException) -> bool:
        if not (messages_in(str(error)) or relatives_in(str(error))):
            return False
        if read_log(log := _log_of(error)) is None:
            return False
        self._explained, self._repaired = error, ""
        failed = _cell_of(error, self._shell.history_manager.input_hist_parsed)
        self._failed.add(failed)
        if found := self._inquire(failed, log):
            self._show(found)
        return found is not None

    def _history(self) -> dict[int, str]:
        return dict(enumerate(self._shell.history_manager.input_hist_raw))

    def _inquire(self, last: int, evidence: str | Path) -> _Answer | None:
        cells = as_run({n: text for n, text in self._history().items() if n <= last}, self._failed)
        try:
            files = imported_files(Path.cwd().resolve())
            return _Answer(inquire(list(cells.values()), files, evidence), cells, files)
        except (WorkspaceError, OSError, ValueError, subprocess.TimeoutExpired) as failure:
            print(f"autofix could not explain this: {failure}")
            return None

    def _show(self, answer: _Answer) -> None:
        inquiry, cells, files = answer
        old = list(cells.values())
        self._repaired = "" if inquiry.cells == old else to_run_again(old, marked_cells(inquiry))
        print("\n".join([*_account(inquiry, list(cells)), *_diffs(inquiry, cells, files)]))


def unregister(shell: Any) -> None:
    for callback in list(shell.events.callbacks["post_run_cell"]):
        if isinstance(getattr(callback, "__self__", None), Extension):
            shell.events.unregister("post_run_cell", callback)
    for kind in ("line", "cell"):
        shell.magics_manager.magics[kind].pop("autofix", None)


def _cell_of(error: BaseException, history: Sequence[str]) -> int:
    """By the whole source of the outermost cell's frame, whose names differ between kernels."""
    counts = {text.strip(): count for count, text in enumerate(history) if text.strip()}
    frames = traceback.extract_tb(error.__traceback__)
    sources = ("".join(linecache.getlines(each.filename)).strip() for each in frames)
    return next((counts[each] for each in sources if each in counts), len(history) - 1)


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

    log = inquiry.report.get("log")
    if log and not (log["fitting"] or log["suspicions"]):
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
