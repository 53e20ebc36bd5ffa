"""Fixes and overrulings, as the memo keeps them from one version of a project to the next."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

from autofix.analysis.records import RunRecord
from autofix.analysis.result import AnalysisResult, Witness, is_overruled
from autofix.analysis.topics import blame_topic
from autofix.engine.memo import Memo
from autofix.engine.rows import record_from, record_row
from autofix.engine.search import changes_between
from autofix.engine.stamps import digest
from autofix.model.findings import Fix, Safety
from autofix.model.hazards import Hazard
from autofix.rewrite.edits import Edit, apply_edits


class FixStep(NamedTuple):
    edits: tuple[Edit, ...]
    replaced: Mapping[int, RunRecord]


class CheckedFix(NamedTuple):
    fix: Fix
    after: AnalysisResult
    steps: tuple[FixStep, ...]
    """They lead from the analysis before the fix to that after it."""


def kept_overruling(memo: Memo, analysis: AnalysisResult, hazard: Hazard, by: RunRecord) -> bool:
    asked = hazard, by.entry, by.start, [by.entry[:2] in each for each in analysis.uses]
    question = f"{hazard.blame.path}\0{digest(repr(asked))}"
    if known := memo.recall(analysis, question):
        return bool(known.row)
    with analysis.project.consulting() as consulted:
        answer = is_overruled(analysis, hazard, by)
    memo.keep(analysis, question, consulted, answer)
    return answer


def kept_fixes(
    memo: Memo,
    analysis: AnalysisResult,
    name: str,
    witnesses: Sequence[Witness],
    search: Callable[[], list[CheckedFix]],
) -> list[CheckedFix]:
    """What the named search finds for witnesses that blame one file."""
    path, keys = witnesses[0].hazard.blame.path, [each.hazard.key for each in witnesses]
    # What proofs have spent on a hazard bears on the next search for it.
    spent = analysis.proof_steps
    question = f"{path}\0{digest(repr((name, [(key, spent[key]) for key in keys])))}"
    if known := memo.recall(analysis, question):
        steps, rows = known.row
        for key, count in zip(keys, steps, strict=True):
            spent[key] = count
        positions = analysis.index.positions(known.consulted)
        return [_fix_from(row, analysis, positions) for row in rows]
    with analysis.project.consulting() as consulted:
        analysis.project.consult([blame_topic(path)])
        found = search()
    ranks = {position: n for n, position in enumerate(analysis.index.positions(consulted))}
    rows = [_fix_row(each, ranks) for each in found]
    memo.keep(analysis, question, consulted, [[spent[key] for key in keys], rows])
    return found


def _fix_row(checked: CheckedFix, ranks: Mapping[int, int]) -> list[Any]:
    """A record is known by its rank among those consulted, as other entries come and go."""
    steps = [
        [[*map(astuple, edits)], [[ranks[n], record_row(each)] for n, each in replaced.items()]]
        for edits, replaced in checked.steps
    ]
    return [checked.fix.safety, checked.fix.summary, checked.fix.effect, steps]


def _fix_from(row: list[Any], before: AnalysisResult, positions: Sequence[int]) -> CheckedFix:
    safety, summary, effect, rows = row
    after, steps = before, []
    for edit_rows, record_rows in rows:
        edits = tuple(Edit(path, a, b, text, tuple(lines)) for path, a, b, text, lines in edit_rows)
        edited = apply_edits(after.project, edits)
        assert edited is not None
        replaced = {
            positions[rank]: record_from(before.records[positions[rank]].entry, record)
            for rank, record in record_rows
        }
        after = after.after(edited, replaced)
        steps.append(FixStep(edits, replaced))
    changes = changes_between(before.project, after.project)
    return CheckedFix(Fix(Safety(safety), summary, effect, changes), after, tuple(steps))
