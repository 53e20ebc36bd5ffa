"""A crash log placed in a project, and how well a finding fits it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import takewhile

from autofix.model.findings import Finding, Place
from autofix.model.hazards import HazardKind
from autofix.model.locations import Line, Stack
from autofix.runtime.claims import is_at, is_lifetime_rule
from autofix.runtime.crashlog.explain import Subject, may_be_result_of, may_be_slice, subject_of
from autofix.runtime.crashlog.frames import place_frames
from autofix.runtime.crashlog.parser import CrashLog
from autofix.runtime.locator import Locator
from autofix.runtime.messages import Relative

_WEIGHT_RULES = ("step-before-backward", "weights-overwritten")


@dataclass(frozen=True)
class PlacedLog:
    log: CrashLog
    raised: Stack
    forward: Stack

    @classmethod
    def of(cls, locator: Locator, log: CrashLog) -> PlacedLog:
        is_write = log.message.kind in (HazardKind.LEAF_WRITE, HazardKind.VIEW_WRITE)
        raised = locator.stack(place_frames(locator.project, log.raised), is_write=is_write)
        return cls(log, raised, locator.stack(place_frames(locator.project, log.forward)))

    @property
    def savers(self) -> frozenset[Line]:
        """The last line of the user's before the forward call went on in another package."""
        inner = takewhile(lambda each: each.is_library, reversed(self.log.forward))
        is_foreign = any("/torch/" not in each.path for each in inner)
        return frozenset((each.path, each.line) for each in self.forward[-1:] if is_foreign)

    def fit(self, finding: Finding) -> int:
        """Zero when the log speaks against the finding; the more it agrees, the higher."""
        fit = self._fit(finding)
        return min(fit, 1) if may_be_slice(self.log) and not _is_about_weights(finding) else fit

    def _fit(self, finding: Finding) -> int:
        if not (self._has_same_error(finding) and self._has_same_subject(finding)):
            return 0
        if isinstance(kind := self.log.message.kind, Relative):
            ends = (finding.place, finding.written, finding.backward)
            is_logged = any(is_at(place, self.raised) for place in ends)
            # These two fail far from the line that is to blame.
            is_remote = kind in (Relative.NO_PARAMETERS, Relative.LEGACY_FUNCTION)
            return 2 if is_logged else int(is_remote or not self.raised)
        if self.log.message.kind not in (HazardKind.OVERWRITTEN, HazardKind.FREED):
            places = (finding.place, finding.written)
            return int(not self.raised or any(is_at(place, self.raised) for place in places))
        is_same_pass = is_at(finding.backward, self.raised[-1:])
        if self.raised and finding.backward and not is_same_pass:
            return 0
        own_calls = tuple(location for location in self.forward if location not in self.raised)
        calls = sum(is_at(place, own_calls) for place in (*_chain(finding.saved), finding.place))
        is_lifetime = is_lifetime_rule(finding.rule)
        if own_calls and not calls and not (is_same_pass and is_lifetime):
            # One write spoils many saves, of which a finding shows only one.
            return int(is_same_pass and finding.rule in _WEIGHT_RULES)
        if self.raised and not is_same_pass and not calls:
            return int(subject_of(self.log) is not Subject.WEIGHT)
        callers = sum(is_at(place, self.raised) for place in _chain(finding.backward))
        return 1 + callers + 2 * calls

    def _has_same_error(self, finding: Finding) -> bool:
        message = self.log.message
        may_be_weight = subject_of(self.log) is Subject.WEIGHT or not message.producer
        return message.matches(finding.error) or (
            may_be_weight and message.matches(finding.other_error)
        )

    def _has_same_subject(self, finding: Finding) -> bool:
        """What an update overwrites is a weight, and what any other write does is none."""
        if finding.result_of and not may_be_result_of(self.log, finding.result_of):
            return False
        if _is_about_weights(finding):
            return subject_of(self.log) is not Subject.ACTIVATION
        # What an operation saves as its own result is no slice.
        is_slice = may_be_slice(self.log) and not finding.result_of
        return is_slice or subject_of(self.log) is not Subject.WEIGHT


def _is_about_weights(finding: Finding) -> bool:
    return finding.rule in _WEIGHT_RULES or is_lifetime_rule(finding.rule)


def _chain(place: Place | None) -> tuple[Place, ...]:
    return (*place.via, place) if place else ()
