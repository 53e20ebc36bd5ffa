"""Sources in; findings and new sources out. No I/O happens here."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from autofix.analysis.memory import Memory
from autofix.analysis.project import Project
from autofix.analysis.survey import Sighting, Survey
from autofix.analysis.surveying import Progress, Surveyor, is_debugging
from autofix.analysis.tuning import collect_if_due, collecting_rarely, on_roomy_stack
from autofix.describing import describe
from autofix.findings import Finding, Fix, Outcome, Safety, Skipped
from autofix.replaying import Judges, Transcript, encode, replay
from autofix.rule import Rule, has_rule_pack, load_rules

if TYPE_CHECKING:
    from autofix.analysis.hazards import Hazard

_RECURSION_LIMIT = 12_000
"""Python frames: each call in the user's program takes a dozen or more of ours."""
_SEARCH_BUDGET = 10_000_000
"""A file's size times the searches for a fix in it, as each search parses it again."""
_TOO_MANY = (
    "This file has more findings than one run can fix. Apply the fixes so far, and run again."
)

Identity = tuple[str, int, str]
"""A finding's file, line and rule."""


class Cache(Protocol):
    """Keeps one project's analysis between runs. The engine checks what it gets back."""

    def load(self) -> bytes | None: ...

    def save(self, data: bytes) -> None: ...


@dataclass(frozen=True)
class Options:
    unsafe_fixes: bool = False
    rules: Sequence[Rule] | None = None
    """None stands for every installed rule."""
    wanted: Callable[[Finding], bool] | None = None
    """Asked before a fix is sought. A finding that is not wanted is dropped."""
    approve: Callable[[Finding], bool] | None = None
    """Asked before each fix is applied."""
    jobs: int = 1
    cache: Cache | None = None
    progress: Progress | None = None
    asks_user: bool = False
    """Whether a callback asks a person, who must not get a question twice."""

    @property
    def judges(self) -> Judges:
        return {"wanted": self.wanted, "approve": self.approve}


def repair(
    sources: Mapping[str, str], targets: Collection[str], options: Options | None = None
) -> Outcome:
    """Analyse the targets, with the other sources as their context, and fix what can be fixed."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    with collecting_rarely():
        return on_roomy_stack(lambda: _repair(Project(sources), targets, options or Options()))


def _repair(project: Project, targets: Collection[str], options: Options) -> Outcome:
    memory = Memory(project, options.cache.load()) if options.cache else None
    request = sorted(targets), options.unsafe_fixes
    may_replay = options.rules is None and not options.asks_user
    if memory and may_replay and (known := _replayed(memory.outcome(request), options)):
        return known
    surveyor = Surveyor(project, memory, options.jobs, options.progress)
    session = _Session(surveyor.survey(targets), options)
    with surveyor.timed("repair"):
        session.fix_all()
    outcome = Outcome(
        tuple(finding for _, finding in sorted(session.findings.items())),
        {path: source.text for path, source in session.survey.project.edits.items()},
        tuple(session.applied),
        tuple(Skipped(path, reason) for path, reason in sorted(surveyor.failures.items())),
        {**surveyor.statistics, **{f"seconds.{k}": v for k, v in surveyor.seconds.items()}},
    )
    if options.cache and memory:
        has_hazards = bool(session.initial.sightings)
        is_repeatable = may_replay and surveyor.is_repeatable and session.is_repeatable
        data = encode(outcome, session.transcript) if is_repeatable else None
        memory.keep_outcome(request, data and _with_built_in_rules([has_hazards, data]))
        if memory.is_changed:
            options.cache.save(memory.dump(frozenset(targets)))
    return outcome


def _with_built_in_rules(stored: list[Any] | None) -> list[Any] | None:
    """Nothing tells when a rule pack's code has changed, so its verdicts are never kept."""
    return None if stored is None or (stored[0] and has_rule_pack()) else stored


def _replayed(stored: list[Any] | None, options: Options) -> Outcome | None:
    stored = _with_built_in_rules(stored)
    return replay(stored[1], options.judges) if stored else None


class _Session:
    def __init__(self, initial: Survey, options: Options) -> None:
        self.survey = self.initial = initial
        self.transcript = Transcript()
        self.is_repeatable = True
        self.options = options
        self.findings: dict[Identity, Finding] = {}
        self.applied: list[Fix] = []
        self._dropped: set[Identity] = set()
        self._declined: set[Identity] = set()
        self._fingerprints: set[str] = set()
        self._grouped: dict[int, tuple[Survey, dict[Identity, list[Sighting]]]] = {}
        """The open findings of the current survey, and of the latest proposed one."""
        self._searched: Counter[str] = Counter()

    def _rule_for(self, hazard: Hazard) -> Rule | None:
        rules = load_rules() if self.options.rules is None else self.options.rules
        return next((rule for rule in rules if rule.claims(hazard)), None)

    def _open(self, survey: Survey) -> dict[Identity, list[Sighting]]:
        if id(survey) not in self._grouped:
            self._grouped = {k: v for k, v in self._grouped.items() if v[0] is self.survey}
            self._grouped[id(survey)] = survey, self._group(survey)
        return self._grouped[id(survey)][1]

    def _group(self, survey: Survey) -> dict[Identity, list[Sighting]]:
        found: dict[Identity, list[Sighting]] = {}
        for sighting in survey.sightings:
            hazard = sighting.hazard
            if (
                not hazard.is_latent
                and hazard.blame.path in survey.targets
                and (rule := self._rule_for(hazard))
            ):
                identity = hazard.blame.path, hazard.blame.line, rule.name
                found.setdefault(identity, []).append(sighting)
        return dict(sorted(found.items()))

    def _register(self) -> list[Identity]:
        """Describe the findings that are new, and return all that are open and wanted."""
        found = self._open(self.survey)
        for identity, sightings in found.items():
            if identity not in self.findings and identity not in self._dropped:
                hazard = sightings[0].hazard
                rule = self._rule_for(hazard)
                assert rule is not None
                finding = describe(self.survey.project, rule, hazard, self._fingerprints)
                if self.transcript.ask(self.options.judges, "wanted", finding):
                    self.findings[identity] = finding
                else:
                    self._dropped.add(identity)
        return [identity for identity in found if identity in self.findings]

    def fix_all(self) -> None:
        """Safe fixes first, and again after every unsafe one, until nothing changes."""
        proposals: dict[Identity, tuple[Survey, Fix, Survey] | None] = {}
        while waiting := [each for each in self._register() if each not in self._declined]:
            fresh = next((each for each in waiting if each not in proposals), None)
            unsafe = next((each for each in waiting if proposals.get(each)), None)
            identity = fresh or (unsafe if self.options.unsafe_fixes else None)
            if identity is None:
                break
            known = proposals.get(identity)
            proposal = known if known and known[0] is self.survey else self._propose(identity)
            proposals[identity] = proposal
            if (
                proposal
                and (proposal[1].safety is Safety.SAFE or fresh is None)
                and self._apply(identity, *proposal[1:])
            ):
                edited = {change.path for change in proposal[1].changes}
                proposals = {k: v for k, v in proposals.items() if k[0] not in edited}
        self._show_unapplied(proposals)

    def _propose(self, identity: Identity) -> tuple[Survey, Fix, Survey] | None:
        from autofix.repair.search import find_fix  # loads libcst, which a clean run never needs

        collect_if_due()
        path = identity[0]
        self._searched[path] += len(self.survey.project.original_text(path))
        if self._searched[path] > _SEARCH_BUDGET:
            self.findings[identity] = replace(self.findings[identity], advice=_TOO_MANY)
            return None
        rule = self._rule_for(self._open(self.survey)[identity][0].hazard)
        assert rule is not None
        try:
            found = find_fix(self.survey, rule, lambda state: self._open(state).get(identity, []))
        except Exception as error:  # the finding stands, and so do the other fixes
            if is_debugging():
                raise
            finding, self.is_repeatable = self.findings[identity], False
            note = f"The search for a fix failed ({type(error).__name__}: {error})."
            self.findings[identity] = replace(finding, advice=f"{finding.advice} {note}")
            return None
        return found and (self.survey, *found)

    def _attach(self, fix: Fix, before: Survey, after: Survey, *, fixed: bool) -> None:
        for cured in self._open(before).keys() - self._open(after).keys():
            if cured in self.findings and (fixed or self.findings[cured].fix is None):
                self.findings[cured] = replace(self.findings[cured], fix=fix, fixed=fixed)

    def _apply(self, identity: Identity, fix: Fix, after: Survey) -> bool:
        offer = replace(self.findings[identity], fix=fix)
        if not self.transcript.ask(self.options.judges, "approve", offer):
            self._attach(fix, self.survey, after, fixed=False)
            self._declined.update(self._open(self.survey).keys() - self._open(after).keys())
            return False
        self._attach(fix, self.survey, after, fixed=True)
        self.survey = after
        self.applied.append(fix)
        return True

    def _show_unapplied(self, proposals: dict[Identity, tuple[Survey, Fix, Survey] | None]) -> None:
        for identity in self._open(self.survey):
            if identity in self.findings and self.findings[identity].fixed:
                self.findings[identity] = replace(self.findings[identity], fix=None, fixed=False)
            if proposal := proposals.get(identity):
                self._attach(proposal[1], proposal[0], proposal[2], fixed=False)
