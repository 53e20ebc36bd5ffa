"""Whether an edit has harmed a program, as real torch shows it."""

from __future__ import annotations

from functools import cached_property

from ..judge import Disagreement
from ..oracle import Record, Run, difference, execute, execute_with_untracked_writes
from .script import WideProgram

TOLERANCE = 1e-4
BFLOAT16_TOLERANCE = 5e-2
"""A clone can change the order in which gradients are summed, and bfloat16 has eight bits."""


def in_any_order(results: Record) -> Record:
    """A safe fix may change the order of log lines."""
    lines = results.get("printed output", [])
    return {**results, "printed output": sorted(lines, key=lambda t: (len(t), t.tolist()))}


class Baseline:
    """What a program does, and what it is meant to do."""

    def __init__(self, program: WideProgram) -> None:
        self.program = program
        self.before = execute(program.text)
        self.meant = execute(program.twin, reference=True)
        self.tolerance = BFLOAT16_TOLERANCE if "bfloat16" in program.text else TOLERANCE

    @property
    def invalidity(self) -> str | None:
        """Why there is no reference to hold a fix to."""
        if self.before.error and not self.before.autograd_error:
            return self.before.error
        return self.meant.error or (None if self.meant.is_finite else "The numbers are not finite.")

    @cached_property
    def faults(self) -> set[str | None]:
        """The errors that the program has in it, of which a run shows only the first."""
        text, twin = self.program.text, self.program.twin
        runs = [
            self.before,
            execute(text, reference=True),
            execute(twin, keep_graphs=True),
            execute(twin, reference=True, keep_graphs=False),
        ]
        return {run.autograd_error for run in runs} - {None}

    @cached_property
    def hides_faults(self) -> bool:
        """A write through `.data` excuses a fix only if it spoils a gradient before the fix too."""
        if self.program.hides_faults or ".data" not in self.program.twin:
            return self.program.hides_faults
        return bool(self.difference(execute_with_untracked_writes(self.program.twin), self.meant))

    def difference(self, run: Run, expected: Run) -> str | None:
        what = difference(in_any_order(run.results), in_any_order(expected.results), self.tolerance)
        what = what or difference(run.modules, expected.modules, self.tolerance)
        return what and what.partition(" from ")[0]

    def harm(self, patched: str) -> Disagreement | None:
        """A fault that the edit leaves in place is a miss, and no harm."""
        after = execute(patched)
        if after.error and (not self.before.error or after.autograd_error not in self.faults):
            return Disagreement("fails in a new way", after.error)
        if not self.before.error and (what := self.difference(after, self.before)):
            return Disagreement("changes a running program", f"Other {what} than before.")
        if after.error or self.hides_faults:
            # With the faults that are left taken away, the edit itself must still be right.
            after = execute(patched, reference=True)
        if after.error:
            is_known = after.autograd_error in self.faults
            return None if is_known else Disagreement("fails in a new way", after.error)
        what = self.difference(after, self.meant)
        return Disagreement(f"other {what}", "Compared with the reference.") if what else None
