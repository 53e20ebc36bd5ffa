"""From a traced run to findings and checked fixes.

The likeliest fixes are tried together, in one run. Only a bug that this leaves gets a search.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import takewhile

from autofix.engine.describe import describe
from autofix.model.findings import Finding, Fix, Identity, Outcome, Safety
from autofix.model.hazards import HazardKind
from autofix.report.style import counted
from autofix.runtime.claims import Claim
from autofix.runtime.tracing.checker import find_traced_fix
from autofix.runtime.tracing.findings import shows
from autofix.runtime.tracing.together import UntriedFix, check_together, from_analysis, guesses
from autofix.runtime.tracing.versions import TracedVersion

_FAILED = "autofix tested an edit on your program, and dropped it because it did not work."
_WORKED_AROUND = " Another bug still crashes the program, so the test worked around that one."
_UNCHECKED = "The fixes could not be checked, as the fixed program stops elsewhere, with {}."


class RunRepairer:
    def __init__(
        self,
        start: TracedVersion,
        static: Outcome,
        editable: Collection[str],
        wants: Callable[[Finding], bool],
        *,
        unsafe_fixes: bool,
    ) -> None:
        """`static` has the fixes applied that may be exact, whether or not they are proved."""
        self._version, self._static, self._editable = start, static, editable
        self._wants, self._unsafe_fixes = wants, unsafe_fixes
        self._findings = {each.fingerprint: replace(each, fixed=False) for each in static.findings}
        self._taken = set(self._findings)
        self._owners: dict[Identity, str | None] = {}
        """The fingerprint of each bug's finding, or None if the user does not want it."""
        self._applied: list[Fix] = []
        self.notes: list[str] = []

    def outcome(self) -> Outcome:
        self._describe()
        self._apply_likeliest()
        sought: set[Identity] = set()
        while claim := next((each for each in self._open() if each.identity not in sought), None):
            sought.add(claim.identity)
            self._search(claim)
        self._note_what_ran()
        sources = {change.path: change.after for fix in self._applied for change in fix.changes}
        in_order = sorted(self._findings.values(), key=lambda f: (f.place.path, f.place.line))
        return replace(
            self._static, findings=tuple(in_order), sources=sources, applied=tuple(self._applied)
        )

    def _note_what_ran(self) -> None:
        """Say how far the trial went, and whether the program needed help to get there."""
        if self._version.is_users_run or not self._owners or self._version.recording.has_failed:
            return
        steps = counted(self._version.recording.counts["step"], "optimizer step")
        check = f"In a test of the patch, the bug did not come back in {steps}."

        is_helped = any(not each.hazard.is_silent for each in self._version.claims)
        for key in set(filter(None, self._owners.values())):
            if (finding := self._findings[key]).fixed and (fix := finding.fix):
                told = (fix.check or check) + _WORKED_AROUND * is_helped
                self._findings[key] = replace(finding, fix=replace(fix, check=told))

    def _describe(self) -> None:
        """Gives each new bug its finding: the analysis's, if that has one."""
        for claim in self._version.claims:
            if claim.identity not in self._owners:
                known = (f for f in self._static.findings if not f.is_warning and shows(claim, f))
                # Two bugs may share a line, and then the rule tells which finding is whose.
                best = max(known, key=lambda each: each.rule == claim.rule.name, default=None)
                finding = best or self._own_finding(claim)
                self._owners[claim.identity] = finding.fingerprint if finding else None

    def _own_finding(self, claim: Claim) -> Finding | None:
        finding = describe(self._version.project, claim.rule, claim.hazard, self._taken)
        if finding.place.path not in self._editable or not self._wants(finding):
            return None
        return self._findings.setdefault(finding.fingerprint, finding)

    def _open(self) -> list[Claim]:
        return [each for each in self._version.claims if self._owners.get(each.identity)]

    def _from_analysis(self) -> Iterator[UntriedFix]:
        project = self._version.project
        for fix in self._static.applied:
            cured = {each.fingerprint for each in self._static.findings if each.fix == fix}
            claims = [each for each in self._open() if self._owners[each.identity] in cured]
            yield (proposal := from_analysis(project, fix, claims))
            project = proposal.project

    def _apply_likeliest(self) -> None:
        start, analysed = self._version, list(self._from_analysis())
        safe = list(takewhile(lambda each: each.fix.safety is Safety.SAFE, analysed))
        guessed: list[UntriedFix] = []
        if all(each.fix.safety is Safety.SAFE or each.fix.may_be_exact for each in analysed):
            offered = {each.fingerprint for each in self._static.findings if each.fix}
            left = [each for each in self._open() if self._owners[each.identity] not in offered]
            base = analysed[-1].project if analysed else start.project
            guessed = list(guesses(start, base, left, self._editable))
        for count in sorted({len(analysed + guessed), len(analysed), len(safe)} - {0})[::-1]:
            proposals = (analysed + guessed)[:count]
            if checked := check_together(start, proposals, unsafe_fixes=self._unsafe_fixes):
                self._advance(proposals, *checked)
                return
        standing = analysed if self._unsafe_fixes else safe
        watched = frozenset().union(*(each.obligation.lines for each in standing))
        after = start.edited(standing[-1].project, watched) if standing else start
        if after is None or (after is not start and after.fails_elsewhere()):
            # No run can judge these fixes, so they stand as the analysis gave them.
            self._advance(standing, [each.fix for each in standing], None)
            failure = after and after.recording.failure.rstrip(". ")
            self.notes += [_UNCHECKED.format(failure)] if failure else []
        else:
            for each in safe:
                self._withdraw(each.fix)

    def _advance(
        self, proposals: list[UntriedFix], fixes: list[Fix], version: TracedVersion | None
    ) -> None:
        for proposal, fix in zip(proposals, fixes, strict=True):
            owners = {self._owners[each.identity] for each in proposal.claims}
            for key, finding in self._findings.items():
                if key in owners or finding.fix == proposal.fix:
                    self._findings[key] = replace(finding, fix=fix, fixed=True)
        self._applied += fixes
        if version is None:
            self._owners.clear()  # A further fix would have no run to stand on.
        else:
            self._move_to(version, fixes[-1])

    def _move_to(self, version: TracedVersion, fix: Fix) -> None:
        """The fix also gets the findings that it has cured along the way."""
        before, self._version = self._open(), version
        self._describe()
        left = {self._owners[each.identity] for each in self._open()}
        for key in filter(None, {self._owners[each.identity] for each in before} | left):
            finding, is_cured = self._findings[key], key not in left
            if is_cured and not finding.fixed and self._repeats_a_fixed_bug(finding):
                del self._findings[key]
                self._owners = {k: None if v == key else v for k, v in self._owners.items()}
                continue
            own = finding.fix if finding.fixed else fix
            self._findings[key] = replace(
                finding, fix=own if is_cured else finding.fix, fixed=is_cured
            )

    def _repeats_a_fixed_bug(self, finding: Finding) -> bool:
        """Whether the finding is only a further write to a saved tensor whose bug is fixed."""
        # The analysis may end a save's stack at the layer, one level below a run's.
        saves = [each.saved for each in self._findings.values() if each.fixed and each.saved]
        lines = {(e.path, e.line) for save in saves for e in (*save.via[-1:], save)}
        return finding.saved is not None and (finding.saved.path, finding.saved.line) in lines

    def _withdraw(self, fix: Fix) -> None:
        for key, finding in self._findings.items():
            if finding.fix == fix:
                advice = f"{_FAILED} {finding.advice}"
                self._findings[key] = replace(finding, fix=None, alternatives=(), advice=advice)

    def _bear_out(self, claim: Claim, finding: Finding) -> None:
        """The analysis may fear a change, such as shared weights, that this program lacks."""
        version = self._version
        if finding.fix is None or claim.hazard.kind is HazardKind.LEAF_WRITE:
            return  # A write to a leaf has no reference to be compared with.
        claims = version.of_identity(claim.identity)
        for guess in guesses(version, version.project, claims, self._editable):
            is_same = guess.fix.changes == finding.fix.changes
            if is_same and (checked := check_together(version, [guess], unsafe_fixes=False)):
                self._advance([guess], *checked)

    def _search(self, claim: Claim) -> None:
        key = self._owners[claim.identity]
        assert key is not None
        finding = self._findings[key]
        is_deliberate = finding.fix and not (finding.fix.may_be_exact or finding.fix.is_trusted)
        if is_deliberate and not self._unsafe_fixes:
            # The analysis knows more of what the code means, so a run may only bear its edit out.
            self._bear_out(claim, finding)
            return
        found = find_traced_fix(self._version, claim.identity, self._editable)
        if found and (found[0].is_trusted or self._unsafe_fixes):
            self._applied.append(found[0])
            self._findings[key] = replace(finding, fix=found[0], alternatives=())
            # A bug that this fix leaves needs its own finding, or it would hide the applied fix.
            for left in (e for e in found[1].claims if self._owners.get(e.identity) == key):
                own = self._own_finding(left)
                self._owners[left.identity] = own.fingerprint if own else None
            self._move_to(found[1], found[0])
        elif found:
            self._findings[key] = replace(finding, fix=found[0])
        elif finding.fix and self._unsafe_fixes and not self._version.runs.is_spent:
            self._withdraw(finding.fix)
