"""Which writes and steps were decided, and what is known about each of the others.

A write is decided if the dataflow analysis clears it, or if a finding names it. A run that shows
no bug is only a sample, so it decides nothing. It does tell how likely the write is to be at fault.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from autofix.analysis.records import SiteStatus
from autofix.analysis.result import AnalysisResult
from autofix.analysis.worklist import CallerSearch
from autofix.model.findings import Examination, Place, Unexamined
from autofix.model.ledger import Ground, WriteStatus, WriteVerdict
from autofix.model.locations import Line

_GROUNDS = {
    Ground.STEP: "this step may change weights that a backward pass still needs",
    Ground.WEIGHTS: "this line writes to weights",
    Ground.LAYER: "this layer works in place",
    Ground.SHARED_FIELD: "other code may change the attribute that this line depends on",
    Ground.STATE: "this line writes to something that outlives the call",
    Ground.HANDED_ON: "this line writes to a tensor that other code also holds",
    Ground.UNSEEN: "this line writes to a tensor that was made elsewhere",
    Ground.ARGUMENT: "this line writes to an argument",
    Ground.VIEW: "this line writes to a view that torch may protect",
    Ground.LEAF: "this line writes to a tensor that may be a leaf",
    Ground.MAYBE_SAVED: "this line writes to a tensor that {saves} may have saved",
    Ground.SAVED: "this line writes to a tensor that {saves} has saved",
}
_HARMLESS = "autofix saw no bug here, but cannot rule one out", 0
_RUNS = {
    None: ("the check found no way to reach this line", 1),
    SiteStatus.PLAIN: ("what it writes to does not seem to be a tensor", -2),
    SiteStatus.IDLE: ("no call of the layer was found", 0),
    SiteStatus.VAGUE: ("what it writes to may be only a number or an array", 1),
    SiteStatus.BLIND_STEP: ("the optimizer's parameters are not known", 1),
    SiteStatus.UNSEEN_MAKER: ("the tensor comes from code that autofix cannot read", 2),
    SiteStatus.CUT_SHORT: ("the code from there to the backward pass is too long to check", 2),
    SiteStatus.FAULTY: ("a crash is not ruled out", 3),
}
"""The words for what the runs showed of a write, and how much that adds to the suspicion."""
_TOO_MANY = "its function has too many callers to check them all", 1
_SUSPICION = {Ground.SAVED: 2, Ground.MAYBE_SAVED: 1, Ground.LEAF: 1, Ground.VIEW: 1}


def examine(
    writes: Mapping[Line, WriteVerdict],
    caller_searches: Iterable[CallerSearch],
    result: AnalysisResult,
) -> Examination:
    shown: dict[Line, SiteStatus] = {}
    for record in result.records:
        for site, status in record.sites.items():
            shown[site] = max(status, shown.get(site, status))
    reported = {
        (place.path, line)
        for each in result.witnesses
        if not each.hazard.is_latent
        for place in (each.hazard.blame, *each.hazard.written)
        for line in (place.line, place.statement_line)
    }
    abandoned = {site for each in caller_searches if each.is_cut for site in each.doubted}
    decided, harmless, left = 0, 0, []
    for site, write in sorted(writes.items()):
        if site[0] not in result.targets or write.ground is Ground.NO_TENSOR:
            continue
        if site in reported or write.status is WriteStatus.CLEARED:
            decided += 1
            harmless += site not in reported
            continue
        seen, suspicion = _TOO_MANY if site in abandoned else _RUNS.get(shown.get(site), _HARMLESS)
        ground = _GROUNDS[write.ground].format(saves=_nearest_save(write))
        suspicion += _SUSPICION.get(write.ground, 0)
        left.append(Unexamined(Place(*site), f"{ground}; {seen}", max(suspicion, 0)))
    return Examination(decided, tuple(left), harmless)


def _nearest_save(write: WriteVerdict) -> str:
    """Name the nearest save by its distance, which is the same in a notebook as in our text."""
    above = min((write.line - line for line in write.saves if line <= write.line), default=None)
    if above is None:
        return "other code"
    return ("the same line", "the line above")[above] if above < 2 else f"code {above} lines above"
