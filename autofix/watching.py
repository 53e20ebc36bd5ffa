"""`autofix.watch()`: when a program's own process gives its account."""

from __future__ import annotations

import atexit
import multiprocessing
import multiprocessing.util
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from autofix.model.hazards import HazardKind
from autofix.runtime.live_trace import LiveTrace, ask_for_account, is_traced_already
from autofix.runtime.messages import errors_in, messages_in

_current: _Watch | None = None


def watch(passes: int, file: str) -> None:
    """`file` is the one that holds the call."""
    global _current
    if not isinstance(passes, int) or passes < 1:
        raise ValueError(f"passes must be a whole number above 0, not {passes!r}")
    if is_traced_already() or _current is not None:
        return
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None:
        from autofix.jupyter import extension

        if "ipykernel_" in file or not os.path.isfile(file):
            # Loaded in this way, `%unload_ext autofix` ends it.
            shell.extension_manager.load_extension("autofix")
            extension.extension_of(shell).watch(passes)
        if extension.is_tracing(shell):
            return
    _current = _Watch(passes, file)
    _current.start(shell)


class _Watch:
    def __init__(self, passes: int, file: str) -> None:
        self._trace = LiveTrace(passes, self._after_pass)
        self._origin = {
            "script": os.path.abspath(file),
            "folder": os.getcwd(),
            "started": time.time(),
        }
        self._renew()

    def _renew(self) -> None:
        """A forked process has its own story to tell."""
        self._lock = threading.RLock()
        self._told: list[str] = []
        """The fingerprints of the findings that have been shown."""
        self._refusal = ""
        """The latest error that an account has explained."""
        self._faults = self._crashes = 0
        self._has_summed_up = self._has_missed = False

    def start(self, shell: Any) -> None:
        self._trace.start(sees_crashes=shell is None)
        if shell is not None:
            self._end_with_cell(shell)
            return
        atexit.register(self._at_exit)
        multiprocessing.util.register_after_fork(self, _Watch._in_child)
        if multiprocessing.parent_process() is not None:
            self._end_with_child()

    def _end_with_cell(self, shell: Any) -> None:
        """`%run` and the consoles of IDEs run a script in a process that outlives it."""

        def end(result: Any) -> None:
            global _current
            shell.events.unregister("post_run_cell", end)
            self._finish(getattr(result, "error_in_exec", None) or _uncaught_since(before))
            self._trace.close()
            _current = None

        before = getattr(sys, "last_value", None)
        shell.events.register("post_run_cell", end)

    def _in_child(self) -> None:
        self._renew()
        self._end_with_child()
        target = getattr(multiprocessing.current_process(), "_target", None)
        if str(getattr(target, "__module__", "")).startswith("torch.utils.data"):
            self._trace.stop()  # A loader's worker makes no backward pass that would stop it.

    def _end_with_child(self) -> None:
        """A forked child ends past `atexit`."""
        multiprocessing.util.Finalize(None, self._at_exit, exitpriority=0)

    def _after_pass(self, error: BaseException | None) -> None:
        """A fault is told before it is raised, since anything may catch it or end the process."""
        with self._lock:
            if len(self._trace.events("faults")) > self._faults:
                self._tell(is_last=self._trace.is_over)
                self._refusal = str(error) if error and self._told else self._refusal
            elif self._trace.is_over and not self._has_summed_up:
                self._tell(is_last=True)
            if error and not (self._has_missed or self._trace.was_traced):
                self._say_missed(error)

    def _say_missed(self, error: BaseException) -> None:
        if messages_in(str(error)) and not self._trace.events("compiled"):
            self._has_missed, number = True, self._trace.passes
            _write(
                f"autofix: backward pass {number} has failed, after the tracing had stopped. To "
                f"see why, run again with `autofix.watch(passes={2 * number})`.\n"
            )

    def _at_exit(self) -> None:
        # A debugger may have replaced the hook, but Python notes the error before it calls that.
        with suppress(KeyboardInterrupt):
            self._finish(sys.exc_info()[1] or getattr(sys, "last_value", None))

    def _finish(self, error: BaseException | None) -> None:
        with self._lock:
            self._trace.note_crash(error)
            self._trace.stop(has_ended=error is None)
            crashes = self._trace.events("crash")[self._crashes :]
            self._crashes += len(crashes)
            # Those two come from a backward pass, which has told of them.
            is_untold = any(
                message.kind not in (HazardKind.OVERWRITTEN, HazardKind.FREED)
                for crash in crashes
                for message in errors_in(crash["message"])
            )
            if self._refusal and any(each["message"] == self._refusal for each in crashes):
                _write("autofix: the cause of this error is shown above its traceback.\n")
            elif is_untold or not self._has_summed_up:
                self._tell(is_last=True, is_urgent=is_untold)

    def _tell(self, *, is_last: bool, is_urgent: bool = False) -> None:
        faults = len(self._trace.events("faults"))
        is_urgent, self._faults = is_urgent or faults > self._faults, faults
        self._has_summed_up |= is_last
        # Of a program's many processes, one that has seen nothing wrong speaks for all.
        is_idle_child = multiprocessing.parent_process() is not None and not self._trace.passes
        if not is_urgent and (_rank() or is_idle_child):
            return
        question = {
            **self._trace.seen(),
            **self._origin,
            "told": self._told,
            "is_last": is_last,
            "command": _command(),
            "process": _process_name(),
        }
        try:
            done = ask_for_account(question)
        except (OSError, RuntimeError, subprocess.TimeoutExpired) as failure:
            _write(f"autofix could not give its account: {failure}\n")
            return
        if done.returncode:  # Our traceback would pass for the program's own.
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            _write(f"autofix could not give its account: {cause or 'its process was killed'}\n")
            return
        self._told += done.stdout.decode().split()
        if done.stderr:  # The new line ends that of a progress bar.
            _write("\n" + done.stderr.decode(errors="replace"))


def _uncaught_since(before: object) -> BaseException | None:
    latest = getattr(sys, "last_value", None)
    return None if latest is before else latest


def _rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    return int(rank) if (rank := os.environ.get("RANK", "")).isdigit() else 0


def _process_name() -> str:
    if "RANK" in os.environ or _rank():
        return f"rank {_rank()}"
    return multiprocessing.current_process().name if multiprocessing.parent_process() else ""


def _command() -> list[str]:
    """The command line that the account suggests. A process does not know its launcher's."""
    is_script = os.path.isfile(sys.argv[0]) and not getattr(sys.modules["__main__"], "__spec__", 0)
    return ["python", *sys.argv] if is_script and not _process_name() else ["COMMAND"]


def _write(text: str) -> None:
    """Write in one piece, as other ranks write too. A closed stream must not end the training."""
    with suppress(OSError, ValueError, AttributeError):
        sys.stdout.flush()
    with suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(text)
        sys.stderr.flush()
