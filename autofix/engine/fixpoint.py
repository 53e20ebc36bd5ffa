"""Sources in; findings and new sources out. No I/O happens here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from autofix import limits
from autofix.analysis.result import AnalysisResult, Witness
from autofix.engine.cache import AnalysisCache
from autofix.engine.cpython import collect_if_due, collecting_rarely, deep_recursion, on_roomy_stack
from autofix.engine.describe import describe
from autofix.engine.driver import Driver, Progress
from autofix.engine.stored_outcome import Judges, Transcript, encode, replay
from autofix.engine.workers import InProcess, Workers
from autofix.index.project import Project, TorchVersion
from autofix.model.findings import Finding, Fix, Outcome, Safety, Skipped
from autofix.rule import Rule, has_rule_pack, load_rules

if TYPE_CHECKING:
    from autofix.model.hazards import Hazard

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
    workers: Workers | None = None
    """None keeps all the work in this process."""
    cache: Cache | None = None
    progress: Progress | None = None
    asks_user: bool = False
    """Whether a callback asks a person, who must not get a question twice."""
    debug: bool = False
    """Whether a failure of our own is raised, rather than reported as a skipped file or fix."""
    thorough: bool = False
    torch_version: TorchVersion | None = None
    """None stands for a current release."""

    @property
    def judges(self) -> Judges:
        return {"wanted": self.wanted, "approve": self.approve}


def repair(
    sources: Mapping[str, str], targets: Collection[str], options: Options | None = None
) -> Outcome:
    """Analyse the targets, with the other sources as their context, and fix what can be fixed."""
    given = options or Options()
    project = Project(sources, given.torch_version)
    with deep_recursion(), collecting_rarely():
        return on_roomy_stack(lambda: _repair(project, targets, given))


def _repair(project: Project, targets: Collection[str], options: Options) -> Outcome:
    cache = AnalysisCache(project, options.cache.load()) if options.cache else None
    request = sorted(targets), options.unsafe_fixes, options.thorough, options.torch_version
    may_replay = options.rules is None and not options.asks_user
    if cache and may_replay and (known := _replayed(cache.outcome(request), options)):
        return known
    driver = Driver(project, cache, options.workers or InProcess(), options.progress, options.debug)
    driver.is_thorough = options.thorough
    session = _Session(driver.analyse(targets), options)
    with driver.timed("repair"):
        session.fix_all()
    outcome = Outcome(
        tuple(finding for _, finding in sorted(session.findings.items())),
        {path: source.text for path, source in session.analysis.project.edits.items()},
        tuple(session.applied),
        tuple(Skipped(path, reason) for path, reason in sorted(driver.failures.items())),
        {**driver.statistics, **{f"seconds.{k}": v for k, v in driver.seconds.items()}},
        driver.examination,
    )
    if options.cache and cache:
        has_hazards = bool(session.initial.witnesses)
        is_repeatable = may_replay and driver.is_repeatable and session.is_repeatable
        data = encode(outcome, session.transcript) if is_repeatable else None
        cache.keep_outcome(request, data and _with_built_in_rules([has_hazards, data]))
        if cache.is_changed:
            options.cache.save(cache.dump(frozenset(targets)))
    return outcome


def _with_built_in_rules(stored: list[Any] | None) -> list[Any] | None:
    """Nothing tells when a rule pack's code has changed, so its verdicts are never kept."""
    return None if stored is None or (stored[0] and has_rule_pack()) else stored


def _replayed(stored: list[Any] | None, options: Options) -> Outcome | None:
    stored = _with_built_in_rules(stored)
    return replay(stored[1], options.judges) if stored else None


class _Session:
    def __init__(self, initial: AnalysisResult, options: Options) -> None:
        self.analysis = self.initial = initial
        self.transcript = Transcript()
        self.is_repeatable = True
        self.options = options
        self.findings: dict[Identity, Finding] = {}
        self.applied: list[Fix] = []
        self._dropped: set[Identity] = set()
        self._declined: set[Identity] = set()
        self._fingerprints: set[str] = set()
        self._grouped: dict[int, tuple[AnalysisResult, dict[Identity, list[Witness]]]] = {}
        """The open findings of the current analysis, and of the latest proposed one."""
        self._searched: Counter[str] = Counter()

    def _rule_for(self, hazard: Hazard) -> Rule | None:
        rules = load_rules() if self.options.rules is None else self.options.rules
        return next((rule for rule in rules if rule.claims(hazard)), None)

    def _open(self, analysis: AnalysisResult) -> dict[Identity, list[Witness]]:
        if id(analysis) not in self._grouped:
            self._grouped = {k: v for k, v in self._grouped.items() if v[0] is self.analysis}
            self._grouped[id(analysis)] = analysis, self._group(analysis)
        return self._grouped[id(analysis)][1]

    def _group(self, analysis: AnalysisResult) -> dict[Identity, list[Witness]]:
        found: dict[Identity, list[Witness]] = {}
        for witness in analysis.witnesses:
            hazard = witness.hazard
            if (
                not hazard.is_latent
                and hazard.blame.path in analysis.targets
                and (rule := self._rule_for(hazard))
            ):
                identity = hazard.blame.path, hazard.blame.line, rule.name
                found.setdefault(identity, []).append(witness)
        return dict(sorted(found.items()))

    def _register(self) -> list[Identity]:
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
        """Safe fixes first, and again after every unsafe one, until nothing changes."""
        proposals: dict[Identity, tuple[AnalysisResult, Fix, AnalysisResult] | None] = {}
        while waiting := [each for each in self._register() if each not in self._declined]:
            fresh = next((each for each in waiting if each not in proposals), None)
            unsafe = next((each for each in waiting if proposals.get(each)), None)
            identity = fresh or (unsafe if self.options.unsafe_fixes else None)
            if identity is None:
                break
            known = proposals.get(identity)
            proposal = known if known and known[0] is self.analysis else self._propose(identity)
            proposals[identity] = proposal
            if (
                proposal
                and (proposal[1].safety is Safety.SAFE or fresh is None)
                and self._apply(identity, *proposal[1:])
            ):
                edited = {change.path for change in proposal[1].changes}
                proposals = {k: v for k, v in proposals.items() if k[0] not in edited}
        self._show_unapplied(proposals)

    def _propose(self, identity: Identity) -> tuple[AnalysisResult, Fix, AnalysisResult] | None:
        from autofix.engine.search import find_fix  # loads libcst, which a clean run never needs

        collect_if_due()
        path = identity[0]
        self._searched[path] += len(self.analysis.project.original_text(path))
        if self._searched[path] > limits.SEARCHED_CHARACTERS:
            self.findings[identity] = replace(self.findings[identity], advice=_TOO_MANY)
            return None
        rule = self._rule_for(self._open(self.analysis)[identity][0].hazard)
        assert rule is not None
        try:
            found = find_fix(self.analysis, rule, lambda state: self._open(state).get(identity, []))
        except Exception as error:  # the finding stands, and so do the other fixes
            if self.options.debug:
                raise
            finding, self.is_repeatable = self.findings[identity], False
            note = f"The search for a fix failed ({type(error).__name__}: {error})."
            self.findings[identity] = replace(finding, advice=f"{finding.advice} {note}")
            return None
        return found and (self.analysis, *found)

    def _attach(
        self, fix: Fix, before: AnalysisResult, after: AnalysisResult, *, fixed: bool
    ) -> None:
        for cured in self._open(before).keys() - self._open(after).keys():
            if cured in self.findings and (fixed or self.findings[cured].fix is None):
                self.findings[cured] = replace(self.findings[cured], fix=fix, fixed=fixed)

    def _apply(self, identity: Identity, fix: Fix, after: AnalysisResult) -> bool:
        offer = replace(self.findings[identity], fix=fix)
        if not self.transcript.ask(self.options.judges, "approve", offer):
            self._attach(fix, self.analysis, after, fixed=False)
            self._declined.update(self._open(self.analysis).keys() - self._open(after).keys())
            return False
        self._attach(fix, self.analysis, after, fixed=True)
        self.analysis = after
        self.applied.append(fix)
        return True

    def _show_unapplied(
        self, proposals: dict[Identity, tuple[AnalysisResult, Fix, AnalysisResult] | None]
    ) -> None:
        for identity in self._open(self.analysis):
            if identity in self.findings and self.findings[identity].fixed:
                self.findings[identity] = replace(self.findings[identity], fix=None, fixed=False)
            if proposal := proposals.get(identity):
                self._attach(proposal[1], proposal[0], proposal[2], fixed=False)
