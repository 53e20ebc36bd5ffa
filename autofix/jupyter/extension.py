"""What the extension does in IPython. It never changes a file, nor the user's error."""

from __future__ import annotations

import linecache
import re
import subprocess
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from autofix.jupyter.bodies import run_body
from autofix.jupyter.cells import as_run, to_run_again
from autofix.jupyter.hooked import layer_holders
from autofix.jupyter.inquiry import NOTEBOOK, Evidence, Inquiry, imported_files, inquire
from autofix.jupyter.marks import marked_cells
from autofix.patch.build import diff_text
from autofix.runtime.crashlog.parser import read_log
from autofix.runtime.live_trace import LiveTrace, is_traced_already
from autofix.runtime.messages import messages_in, relatives_in
from autofix.workspace.errors import WorkspaceError

_CELL = re.compile(rf"{re.escape(NOTEBOOK)}:cell (\d+)")


class _Answer(NamedTuple):
    inquiry: Inquiry
    cells: Mapping[int, str]
    files: Mapping[str, bytes]


class Extension:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._failed: set[int] = set()
        self._explained: BaseException | None = None
        self._latest_error = getattr(sys, "last_value", None)
        self._repaired = ""
        self._trace: LiveTrace | None = None
        self._is_asked = False
        """Whether the cell that is running has `%%autofix`."""
        self._watched_passes: int | None = None
        """After `autofix.watch()`, how many backward passes of each cell are traced."""

    def register(self) -> None:
        self._shell.events.register("post_run_cell", self._after_cell)
        self._shell.register_magic_function(self._offer, "line", "autofix")
        self._shell.register_magic_function(self._run_traced, "cell", "autofix")

    def watch(self, passes: int | None) -> None:
        """Trace this cell and all later ones. None ends that."""
        self._watched_passes = passes
        if passes is None or self._trace is None:
            self._trace_anew(passes is not None, passes)

    def _trace_anew(self, is_wanted: bool, passes: int | None) -> None:
        if self._trace is not None:
            self._trace.close()
        self._trace = LiveTrace(passes, None) if is_wanted and not is_traced_already() else None
        if self._trace is not None:
            self._trace.start()

    def _after_cell(self, result: Any) -> None:
        error, is_shown = getattr(result, "error_in_exec", None), False
        # `%run` prints its script's traceback itself, and its cell then counts as a success.
        earlier, self._latest_error = self._latest_error, getattr(sys, "last_value", None)
        if error is None and self._latest_error is not earlier:
            error = self._latest_error
        if error is not None:
            self._failed.add(result.execution_count)
        trace, is_asked, self._is_asked = self._trace, self._is_asked, False
        # A cell with no backward pass may have built the graph for the next one's.
        if trace and (is_asked or trace.passes or trace.is_over):
            trace.note_crash(error)
            self._trace_anew(self._watched_passes is not None, self._watched_passes)
            if is_asked or trace.passes:
                is_shown = self._show_trace(trace, result.execution_count, error)
        if (is_shown or (error is not None and self._explain(error))) and self._repaired:
            print("Run %autofix to get the repaired code in a new cell.")

    def _run_traced(self, line: str, cell: str) -> object:
        """Run the cell under the tracer, which names the save and the write of each bug."""
        self._is_asked = True
        self._trace_anew(True, None)
        return run_body(self._shell, cell)

    def _offer(self, line: str) -> None:
        """Put the repaired code for the last autograd error in the next input."""
        error = getattr(sys, "last_value", None)  # it may be older than the extension
        if error is not None and error is not self._explained:
            self._explain(error)
        if self._repaired:
            self._shell.set_next_input(self._repaired)
        else:
            print("autofix has no repair for a cell.")

    def _show_trace(self, trace: LiveTrace, count: int, error: BaseException | None) -> bool:
        found = self._inquire(count, trace.seen())
        for note in found.inquiry.report["run"]["notes"] if found else ():
            print(f"autofix: {note}")
        print(found.inquiry.report["run"]["table"] if found else "", end="")
        crashes = found.inquiry.report["run"]["crashes"] if found else []
        for paragraph in (each for crash in crashes for part in crash.values() for each in part):
            print(f"autofix: {paragraph}")
        if found and (crashes or found.inquiry.report["findings"]):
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

    def _inquire(self, last: int, evidence: Evidence) -> _Answer | None:
        cells = as_run({n: text for n, text in self._history().items() if n <= last}, self._failed)
        try:
            files = imported_files(Path.cwd().resolve(), getattr(sys, "last_value", None))
            return _Answer(inquire(list(cells.values()), files, evidence), cells, files)
        except (WorkspaceError, OSError, ValueError, subprocess.TimeoutExpired) as failure:
            print(f"autofix could not explain this: {failure}")
            return None

    def _show(self, answer: _Answer) -> None:
        inquiry, cells, files = answer
        old = list(cells.values())
        self._repaired = ""
        if inquiry.cells != old:
            holders = layer_holders(self._shell.user_ns)
            self._repaired = to_run_again(old, marked_cells(inquiry), holders)
        print("\n".join([*_account(inquiry, list(cells)), *_diffs(inquiry, cells, files)]))


def _extensions(shell: Any) -> list[Extension]:
    owners = (getattr(each, "__self__", None) for each in shell.events.callbacks["post_run_cell"])
    return [each for each in owners if isinstance(each, Extension)]


def extension_of(shell: Any) -> Extension:
    """The one that is loaded, or else a new one."""
    if not _extensions(shell):
        Extension(shell).register()
    return _extensions(shell)[0]


def is_tracing(shell: Any) -> bool:
    return any(each._trace is not None for each in _extensions(shell))


def unregister(shell: Any) -> None:
    for extension in _extensions(shell):
        extension.watch(None)
        shell.events.unregister("post_run_cell", extension._after_cell)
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

    def by_count(text: str) -> str:
        return _CELL.sub(lambda cell: f"In [{counts[int(cell[1]) - 1]}]", text)

    log, findings = inquiry.report.get("log"), inquiry.report["findings"]
    if log and not (log["fitting"] or log["suspicions"]):
        for each in (*log["facts"], *log["notes"], *log["advice"]):
            yield f"autofix: {by_count(each)}"
    # With a log, the findings that fit it come first already.
    for finding in findings if log else sorted(findings, key=lambda each: not each["error"]):
        yield f"autofix: {where(finding)}: {finding['message']}"
        places = (finding[key] for key in ("saved", "backward"))
        yield from (f"  {where(each)}: {each['label']}" for each in places if each)
        if fix := finding["fix"]:
            yield f"  {fix['safety']} fix: {fix['summary']}"
            if fix["safety"] == "unsafe":
                yield f"  {by_count(fix['effect'])}"
        else:
            yield f"  {finding['advice']}"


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
            yield f"{name} is unchanged. Make the edits that you want, and restart the kernel."
