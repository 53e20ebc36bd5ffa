"""Running an entry along enough paths to take each arm of its branches."""

from __future__ import annotations

from autofix.analysis.entries import Entry, Mode
from autofix.analysis.paths import BranchKey, Plan
from autofix.analysis.project import Project
from autofix.analysis.runs import Record, Run, run
from autofix.analysis.syntax import may_write

_MOST_RUNS = 14
_STEPS = {Mode.TRAIN: 12_000, Mode.FRAMEWORK: 8_000, Mode.FORWARD: 1_500, Mode.PROBE: 6_000}
"""No further path of an entry is begun once its runs have taken this many statements."""


def explore(project: Project, entry: Entry) -> list[Record]:
    """First the likeliest path, then all untaken arms together, then each on its own."""
    records: list[Record] = []
    taken: set[tuple[BranchKey, bool]] = set()
    queue: list[Plan] = [{}]
    while queue and len(records) < _MOST_RUNS:
        plan = queue.pop(0)
        if any(plan == record.plan for record in records):
            continue
        latest = run(project, entry, plan)
        records.append(latest.record)
        branches = latest.machine.chooser.branches
        taken.update((key, branch.taken) for key, branch in branches.items())
        if len(records) > 1 and sum(record.steps for record in records) > _STEPS[entry.mode]:
            break
        if not _is_promising(latest):
            continue
        untaken = {k: not b.taken for k, b in branches.items() if (k, not b.taken) not in taken}
        if untaken:
            queue.insert(0 if len(records) < 3 else len(queue), {**plan, **untaken})
        if not plan:
            queue += [
                {key: not branch.taken}
                for key, branch in reversed(branches.items())
                if entry.mode is Mode.PROBE or may_write(branch.source, branch.function)
            ]
    return records


def _is_promising(latest: Run) -> bool:
    m = latest.machine
    if latest.record.entry.mode is Mode.PROBE or latest.record.entry.name is None:
        return True
    return any(may_write(source, node) for node, source in m.touched.items() if not source.is_model)
