"""Which of the project's tensor writes and steps were decided, and why the others were not."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from autofix.analysis.entries import Entry, Mode
from autofix.analysis.records import RunRecord, Standing
from autofix.analysis.worklist import CLEARED, Pursuit
from autofix.index.sites import SiteKind
from autofix.model.findings import Examination, Place, Unexamined
from autofix.model.locations import Line

UNREACHED = "no run reached it"
_REASONS = {
    Standing.IDLE: "no run called the layer",
    Standing.VAGUE: "it may write to a saved tensor, or to a number or an array",
    Standing.BLIND_STEP: "the optimizer's parameters are not known",
    Standing.UNSEEN_MAKER: "the tensor comes from code that is out of sight",
    Standing.CUT_SHORT: "a limit ended the run before the backward pass",
}
_LOST = "no run got to it from its callers"
_TOO_MANY = "it has more callers than were run"
_UNTRAINED = "it fails if the result is backpropagated, and no caller shows whether it is"
_COUNTED = (SiteKind.WRITE, SiteKind.FLAG, SiteKind.STEP)
_NO_TENSOR, _DECIDED = "no tensor", ""


def examine(
    pursuits: Iterable[Pursuit], records: Iterable[RunRecord], targets: Collection[str]
) -> Examination:
    shown: dict[Line, dict[Entry, tuple[Standing, RunRecord]]] = {}
    for record in records:
        for site, standing in record.sites.items():
            by_entry = shown.setdefault(site, {})
            if record.entry not in by_entry or standing > by_entry[record.entry][0]:
                by_entry[record.entry] = standing, record
    verdicts = {
        site: _verdict(pursuit, site, list(shown.get(site, {}).values()))
        for pursuit in pursuits
        if (function := pursuit.origin.function).path in targets
        for line, kind in function.sites
        if kind in _COUNTED and (site := (function.path, line))
    }
    left = [Unexamined(Place(*site), why) for site, why in sorted(verdicts.items())]
    return Examination(
        sum(each.reason == _DECIDED for each in left),
        tuple(each for each in left if each.reason not in (_DECIDED, _NO_TENSOR)),
    )


def _verdict(pursuit: Pursuit, site: Line, shown: list[tuple[Standing, RunRecord]]) -> str:
    standings = {standing for standing, _ in shown}
    faulty = [record for standing, record in shown if standing is Standing.FAULTY]
    if any(each.entry.mode is not Mode.SCREEN for each in faulty):
        return _DECIDED
    if site in pursuit.doubted and pursuit.is_cut:
        return _TOO_MANY
    if not standings.isdisjoint(CLEARED):
        return _DECIDED
    is_plain = Standing.PLAIN in standings and max(standings) <= Standing.BLIND_STEP
    if is_plain or (standings and standings <= {Standing.UNSAVED, Standing.GIVEN_VAGUE}):
        return _NO_TENSOR
    if faulty:
        return _UNTRAINED
    if not standings.isdisjoint((Standing.GIVEN, Standing.KEPT)):
        return _LOST if pursuit.has_callers and site not in pursuit.followed else _DECIDED
    reasons = (_REASONS[each] for each in sorted(standings, reverse=True) if each in _REASONS)
    return next(reasons, _NO_TENSOR if standings else UNREACHED)
