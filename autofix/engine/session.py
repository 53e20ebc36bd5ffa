"""Going through the findings of an analysis, and applying fixes until none is left to apply."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

from autofix import limits
from autofix.analysis.result import AnalysisResult, Witness
from autofix.analysis.run_store import BudgetSpentError
from autofix.collector import collect_between_searches
from autofix.engine.describe import describe
from autofix.engine.options import Options
from autofix.engine.stored_outcome import Transcript
from autofix.model.findings import Finding, Fix, Identity, Safety
from autofix.model.hazards import Hazard, HazardKind
from autofix.rule import Rule, is_built_in, load_rules

if TYPE_CHECKING:
    from autofix.engine.interpreted_search import CheckedFix


class _Offer(NamedTuple):
    before: AnalysisResult
    proposals: list[CheckedFix]
    """The fix, and then its alternatives."""
    cures: frozenset[Identity] = frozenset()
    """The findings that the fix cures, within the file of the finding for which it was sought."""


def _is_warning(hazard: Hazard) -> bool:
    return bool(hazard.rule) and hazard.is_silent


class Session:
    def __init__(self, initial: AnalysisResult, options: Options) -> None:
        self.analysis = self.initial = initial
        self.transcript = Transcript()
        self.is_repeatable = True
        self.options = options
        self.findings: dict[Identity, Finding] = {}
        self.applied: list[Fix] = []
        self._dropped: set[Identity] = set()
        self._declined: set[Identity] = set()
        self._given_up: set[Identity] = set()
        """The findings whose search has spent its budget, and is not made again."""
        self._fingerprints: set[str] = set()
        self._grouped: dict[int, tuple[AnalysisResult, dict[Identity, list[Witness]]]] = {}
        """The open findings of the current analysis, and of the latest proposed one."""
        self._batched: set[Identity] = set()

    def _rule_for(self, hazard: Hazard) -> Rule | None:
        rules = load_rules() if self.options.rules is None else self.options.rules
        is_selected, path = self.options.is_selected, hazard.blame.path
        claiming = (rule for rule in rules if rule.claims(hazard))
        return next((e for e in claiming if is_built_in(e) or is_selected(e.name, path)), None)

    def _open(self, analysis: AnalysisResult) -> dict[Identity, list[Witness]]:
        if id(analysis) not in self._grouped:
            self._grouped = {k: v for k, v in self._grouped.items() if v[0] is self.analysis}
            self._grouped[id(analysis)] = analysis, self._group(analysis.witnesses)
        return self._grouped[id(analysis)][1]

    def _group(self, shown: list[Witness]) -> dict[Identity, list[Witness]]:
        found: dict[Identity, list[Witness]] = {}
        for witness in shown:
            hazard = witness.hazard
            if (
                not hazard.is_latent
                and hazard.blame.path in self.initial.targets
                and (rule := self._rule_for(hazard))
            ):
                identity = hazard.blame.path, hazard.blame.line, rule.name
                found.setdefault(identity, []).append(witness)
        outranked = {
            (name, hazard.blame.path, hazard.blame.statement_line)
            for witnesses in found.values()
            if (hazard := witnesses[0].hazard).rule and (rule := self._rule_for(hazard))
            for name in rule.outranks
        }
        # A crash is mended first, as its repair may end a warning too, and may be safe.
        in_order = sorted(found.items(), key=lambda each: (_is_warning(each[1][0].hazard), each[0]))
        return {
            identity: witnesses
            for identity, witnesses in in_order
            if (identity[2], identity[0], witnesses[0].hazard.blame.statement_line) not in outranked
        }

    def register(self) -> list[Identity]:
        """Describe the findings that are new, and return all that are open and wanted."""
        found = self._open(self.analysis)
        for identity, witnesses in found.items():
            if identity not in self.findings and identity not in self._dropped:
                hazard = witnesses[0].hazard
                rule = self._rule_for(hazard)
                assert rule is not None
                finding = describe(self.analysis.project, rule, hazard, self._fingerprints)
                if self.transcript.ask(self.options.judges, "wanted", finding):
                    self.findings[identity] = finding
                else:
                    self._dropped.add(identity)
        return [identity for identity in found if identity in self.findings]

    def fix_all(self) -> None:
        """Apply the safe fixes first, and again after every unsafe one, until nothing changes."""
        offers: dict[Identity, _Offer | None] = {}
        sought_in: dict[Identity, int] = {}
        """How many fixes had been applied when each finding's fix was last sought."""
        while waiting := self._waiting():
            if self.options.progress:
                unsettled = sum(each not in offers for each in waiting)
                self.options.progress("Fixing", len(self.findings) - unsettled, len(self.findings))
            if self._fix_batch(waiting, offers):
                continue
            # An outdated offer waits for those never sought, whose fixes may outdate it again.
            unsought = (each for each in waiting if each not in offers)
            fresh = min(unsought, key=sought_in.__contains__, default=None)
            unsafe = next((each for each in waiting if offers.get(each)), None)
            identity = fresh or (unsafe if self.options.unsafe_fixes else None)
            if identity is None:
                # A search that failed is only made again once the others have done what they can.
                failed = (each for each in waiting if not offers[each])
                identity = fresh = next(
                    (e for e in failed if sought_in[e] < len(self.applied)), None
                )
            if identity is None:
                break
            offer = offers.get(identity)
            if not (offer and offer.before is self.analysis):
                earlier = map(offers.get, takewhile(identity.__ne__, waiting))
                current = (each for each in earlier if each and each.before is self.analysis)
                # The report shows the first fix that cures a finding, so only a safe one can win.
                shared = next((each for each in current if identity in each.cures), None)
                offer = self._propose(identity, has_unsafe_fix=shared is not None) or shared
            offers[identity], sought_in[identity] = offer, len(self.applied)
            is_due = offer and (offer.proposals[0].fix.safety is Safety.SAFE or fresh is None)
            if offer and is_due and (applied := self._apply(identity, offer)):
                edited = {change.path for change in applied.changes}
                # One that will be applied is sought again when its turn comes.
                outdated = () if self.options.unsafe_fixes else edited
                offers = {k: v for k, v in offers.items() if not v or k[0] not in outdated}
        self._show_unapplied(offers)

    def _waiting(self) -> list[Identity]:
        closed = self._declined | self._given_up
        return [each for each in self.register() if each not in closed]

    def _fix_batch(self, waiting: list[Identity], offers: dict[Identity, _Offer | None]) -> bool:
        """Try a batch in a crowded file, and say whether there was one.

        The rest get a search each.
        """
        crowds = Counter(path for path, _, _ in waiting)
        unbatched = [each for each in self._unbatched(waiting) if each not in offers]
        path = next((p for p, _, _ in unbatched if crowds[p] > limits.CROWDED_FILE), "")
        if not path or self.options.asks_user:
            return False
        chosen = [each for each in unbatched if each[0] == path]
        del chosen[limits.BATCHED_FINDINGS :]
        witnesses = [self._open(self.analysis)[each][0] for each in chosen]
        claimed = [(rule, each) for each in witnesses if (rule := self._rule_for(each.hazard))]

        def search() -> list[CheckedFix]:
            from autofix.engine.batch import fix_together

            return fix_together(self.analysis, claimed)

        proposal = next(iter(self._search(chosen[0], search)), None)
        cured = proposal and [each for each in chosen if each not in self._open(proposal.after)]
        offer = _Offer(self.analysis, [proposal] if proposal else [])
        if proposal and cured and proposal.fix.safety is Safety.UNSAFE:
            offers.update(dict.fromkeys(cured, offer))
        elif not (cured and self._apply(cured[0], offer)):
            self._batched.update(chosen)
        return True

    def _unbatched(self, waiting: list[Identity]) -> list[Identity]:
        """The writes to activations and the carried graphs, whose repairs stay close to them."""
        hazards = self._open(self.analysis)
        return [
            each
            for each in waiting
            if each not in self._batched
            and (
                (own := hazards[each][0].hazard).is_activation_write
                or own.kind is HazardKind.OUTLIVED
            )
        ]

    def _propose(self, identity: Identity, *, has_unsafe_fix: bool) -> _Offer | None:
        def in_file(analysis: AnalysisResult) -> dict[Identity, list[Witness]]:
            return self._group(analysis.witnesses_in(identity[0]))

        def remaining(analysis: AnalysisResult) -> list[Witness]:
            return in_file(analysis).get(identity, [])

        def search() -> list[CheckedFix]:
            from autofix.engine.interpreted_search import find_fixes  # it loads the interpreter

            rule = self._rule_for(witnesses[0].hazard)
            assert rule is not None
            with self.analysis.store.budget(self._fix_steps):
                return find_fixes(self.analysis, rule, remaining, has_unsafe_fix=has_unsafe_fix)

        witnesses = self._open(self.analysis)[identity]
        if not (found := self._search(identity, search)):
            return None
        cures = in_file(self.analysis).keys() - in_file(found[0].after).keys()
        return _Offer(self.analysis, found, frozenset(cures))

    @property
    def _fix_steps(self) -> int:
        return limits.FIX_STEPS * (limits.THOROUGH if self.options.thorough else 1)

    def _search(
        self, identity: Identity, search: Callable[[], list[CheckedFix]]
    ) -> list[CheckedFix]:
        self._make_room()
        try:
            return search()
        except BudgetSpentError:
            self._given_up.add(identity)
        except Exception as error:  # the finding stands, and so do the other fixes
            if self.options.debug:
                raise
            self.is_repeatable = False
            self._advise(
                identity, f"The search for a fix failed ({type(error).__name__}: {error})."
            )
        return []

    def _advise(self, identity: Identity, note: str) -> None:
        finding = self.findings[identity]
        self.findings[identity] = replace(finding, advice=f"{finding.advice} {note}".lstrip())

    def _make_room(self) -> None:
        store, project = self.analysis.store, self.analysis.project
        is_huge = len(project.paths) > limits.FILES_OF_A_HUGE_PROJECT
        if is_huge:
            store.clear()
            project.forget_trees(0)
        else:
            store.trim()
            project.forget_trees(limits.TREE_LINES_BEFORE_A_FIX)
        collect_between_searches(is_huge=is_huge)

    def _attach(self, offer: _Offer, picked: int = 0, *, fixed: bool) -> set[Identity]:
        """Give the fix to the findings that it cures, and return those."""
        fix, after = offer.proposals[picked]
        others = tuple(each.fix for each in offer.proposals if each.fix is not fix)
        cured = self._open(offer.before).keys() - self._open(after).keys()
        for each in cured & self.findings.keys():
            if fixed or self.findings[each].fix is None:
                changes: dict[str, Any] = {"fix": fix, "fixed": fixed, "alternatives": others}
                self.findings[each] = replace(self.findings[each], **changes)
        return cured

    def _apply(self, identity: Identity, offer: _Offer) -> Fix | None:
        first, *others = (each.fix for each in offer.proposals)
        shown = replace(self.findings[identity], fix=first, alternatives=tuple(others))
        if not (number := self.transcript.ask(self.options.judges, "approve", shown)):
            self._declined |= self._attach(offer, fixed=False)
            return None
        self._attach(offer, number - 1, fixed=True)
        fix, self.analysis = offer.proposals[number - 1]
        self.applied.append(fix)
        return fix

    def _show_unapplied(self, offers: dict[Identity, _Offer | None]) -> None:
        for identity in self._open(self.analysis):
            if (finding := self.findings.get(identity)) and finding.fixed:
                self.findings[identity] = replace(finding, fix=None, fixed=False, alternatives=())
            if offer := offers.get(identity):
                self._attach(offer, fixed=False)
        note = "The search for a fix took too long, and was given up."
        note += "" if self.options.thorough else " `autofix --thorough PATH` searches further."
        for identity in self._given_up:
            if self.findings[identity].fix is None:
                self._advise(identity, note)
