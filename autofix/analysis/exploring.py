"""Running an entry along enough paths to take each arm that may matter."""

from __future__ import annotations

import ast

from autofix.analysis.entries import Entry, Mode
from autofix.analysis.paths import Branch, Plan
from autofix.analysis.project import Project
from autofix.analysis.records import BranchKey, Record
from autofix.analysis.runs import Run, run
from autofix.analysis.source import Located, Source
from autofix.analysis.syntax import may_write, text_of

_MOST_RUNS = 12
_STEPS = {Mode.TRAIN: 3_000, Mode.FRAMEWORK: 3_000, Mode.FORWARD: 400, Mode.PROBE: 6_000}
"""No further path of an entry is begun once its runs have taken this many statements."""


def explore(project: Project, entry: Entry) -> list[Record]:
    """First the likeliest path, then all untaken arms together, then each on its own."""
    records: list[Record] = []
    taken: set[tuple[BranchKey, bool]] = set()
    queue: list[Plan] = [{}]
    is_probe = entry.mode is Mode.PROBE
    while queue and len(records) < _MOST_RUNS:
        plan = queue.pop(0)
        if any(plan == record.plan for record in records):
            continue
        latest = run(project, entry, plan, observed=is_probe)
        records.append(latest.record)
        every = latest.machine.chooser.branches
        taken.update((key, branch.taken) for key, branch in every.items())
        branches = every if is_probe else _worth_flipping(latest)
        untaken = {k: not b.taken for k, b in branches.items() if (k, not b.taken) not in taken}
        is_spent = sum(record.steps for record in records) > _STEPS[entry.mode]
        # However long the runs are, an arm that holds a write gets one of its own.
        hiding = {k: flip for k, flip in untaken.items() if _other_arm_writes(branches[k])}
        if is_spent and (len(records) > 1 or not hiding):
            break
        if is_spent:
            queue = [hiding]
        elif untaken:
            queue.insert(0 if len(records) < 3 else len(queue), {**plan, **untaken})
        if not plan and not is_spent:
            singles = sorted(reversed(branches), key=lambda key: key not in hiding)
            queue += [{key: not branches[key].taken} for key in singles]
            queue = [hiding, *queue] if hiding else queue
    return records


def _writes(source: Source, node: Located | None) -> bool:
    if node is None:
        return True
    if node not in source.writers:
        source.writers[node] = may_write(text_of(source, node))
    return source.writers[node]


def _other_arm_writes(branch: Branch) -> bool:
    statement = branch.statement
    if not isinstance(statement, ast.If):
        return False
    arm = statement.orelse if branch.taken else statement.body
    return statement in branch.source.expectations and any(
        _writes(branch.source, each) for each in arm
    )


def _worth_flipping(latest: Run) -> dict[BranchKey, Branch]:
    """Branches in functions that write. If the run got to no backward pass, any may be to blame."""
    record, branches = latest.record, latest.machine.chooser.branches
    if record.entry.mode is not Mode.FORWARD and not record.backward_passes and not record.plan:
        return branches
    own = latest.machine.entry_function
    has_written = latest.machine.autograd.writes > 0
    return {
        key: branch
        for key, branch in branches.items()
        if (_writes(branch.source, branch.function) and (has_written or _other_arm_writes(branch)))
        or (has_written and own is not None and branch.function is own.node)
    }
