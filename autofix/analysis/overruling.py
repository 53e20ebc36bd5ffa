"""What a function shows when it is run alone yields to what its real callers show.

Run alone, `def shift(x): y = x.exp(); y += 1; return y` is taken to be backpropagated, and so shows
a hazard. If every caller in the project runs it under `no_grad`, or trains through it without the
fault, the assumption was wrong and the hazard is dropped.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from autofix import limits
from autofix.analysis.entries import Mode
from autofix.analysis.records import ClassUses, RunRecord, SiteStatus, trust
from autofix.index.function_facts import is_test_file
from autofix.model.hazards import Hazard, HazardKind
from autofix.model.locations import Line


@dataclass(frozen=True)
class Overruling:
    """Judges a hazard that a function showed alone against the runs of its callers."""

    callers: Callable[[Line | None], list[RunRecord]]
    uses: ClassUses
    trains: bool
    """Whether any run of the project trains."""

    def refutes(self, hazard: Hazard, shown_by: RunRecord, depth: int = 0) -> bool:
        if not hazard.yields_to_callers:
            return False
        is_carried = hazard.kind is HazardKind.OUTLIVED
        place = hazard.written[-1] if hazard.written and not is_carried else hazard.blame
        line = place.path, place.statement_line
        every = self._callers(shown_by, hazard)
        callers = [r for r in every[: limits.OVERRULING_CALLERS] if line in r.executed]
        # A caller that trains with another configuration says nothing of this one.
        files = {each.path for each in hazard.settings}
        callers = [
            r for r in callers if files <= r.setting_files or line not in r.executed_with_grad
        ]
        training = [
            r for r in callers if r.backward_passes > is_carried and r.entry.mode is not Mode.SCREEN
        ]
        if training or is_carried or (hazard.on_weights and hazard.kind is HazardKind.OVERWRITTEN):
            return bool(training) and not any(_shows(each, hazard) for each in training)
        if (
            hazard.needs_optional_argument
            and not callers
            and any(not _is_test(each) for each in every)
        ):
            return True  # no caller passes it
        is_fed_with_data = (
            hazard.is_in_whole_network or shown_by.entry.owner in self.uses.fed_with_data
        )
        is_refuted = hazard.rests_on_argument and is_fed_with_data
        is_offered = hazard.rests_on_argument and shown_by.entry.owner in self.uses.exported
        for caller in callers:
            if line not in caller.executed_with_grad:
                is_refuted |= not _is_test(caller) and not self._is_trained_elsewhere(
                    hazard, shown_by, caller
                )
            elif (
                SiteStatus.PLAIN in map(caller.sites.get, _sites(hazard)) and not hazard.on_weights
            ):
                is_refuted = True
            elif is_offered and not is_fed_with_data and _shows(caller, hazard):
                return False  # A library's users need not go through a network that is fed data.
            elif caller.entry.mode is Mode.FORWARD or _shows(caller, hazard):
                own = next((h for h in caller.hazards if h.cause == hazard.cause), hazard)
                is_faulty = SiteStatus.FAULTY in map(caller.sites.get, _sites(hazard))
                if not (hazard.rests_on_argument and not is_faulty) and (
                    depth > limits.CALLER_DEPTH or not self.refutes(own, caller, depth + 1)
                ):
                    return False
                is_refuted = True
        return is_refuted

    def _callers(self, callee: RunRecord, hazard: Hazard) -> list[RunRecord]:
        """The runs of the callee's callers, those that are known to have met the write first."""
        sites = _sites(hazard)

        def rank(record: RunRecord) -> tuple[object, ...]:
            is_silent = not _shows(record, hazard)
            return (
                sites.isdisjoint(record.sites),
                is_silent,
                record.entry.mode is Mode.SCREEN,
                trust(record),
            )

        ranked = sorted(self.callers(callee.start), key=rank)
        # Each entry is heard before the further paths of any.
        first = {each.entry.bare: each for each in reversed(ranked)}
        return sorted(ranked, key=lambda each: first[each.entry.bare] is not each)

    def _is_trained_elsewhere(self, hazard: Hazard, shown_by: RunRecord, caller: RunRecord) -> bool:
        """Whether the code may be trained on another path, by users, or by code left out."""
        if hazard.rests_on_argument:
            return False
        entered = {caller.start or (caller.entry.path, 0), *caller.called}
        if not (caller.backward_passes or entered.isdisjoint(self.uses.trainers)):
            return True
        if caller.entry.mode is not Mode.TRAIN and shown_by.entry.owner in self.uses.exported:
            return True
        return caller.loads_weights and not self.trains


def _sites(hazard: Hazard) -> set[Line]:
    return {(each.path, each.line) for each in (*hazard.written[-1:], hazard.blame)}


def _shows(record: RunRecord, hazard: Hazard) -> bool:
    return any(each.fault == hazard.fault for each in record.hazards if not each.is_latent)


def _is_test(record: RunRecord) -> bool:
    """Whether the run is a test's, which may turn gradients off where real users would not."""
    return record.entry.is_test or is_test_file(record.entry.path)
