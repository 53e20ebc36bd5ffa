"""Sources in; findings and new sources out. No I/O happens here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from autofix import limits
from autofix.analysis.result import AnalysisResult, Witness
from autofix.analysis.run_store import RunStore
from autofix.engine.cpython import (
    collect_around_kept_runs,
    collecting_rarely,
    deep_recursion,
    on_roomy_stack,
)
from autofix.engine.database import Database
from autofix.engine.describe import describe
from autofix.engine.driver import Driver, Progress
from autofix.engine.stored_outcome import Judges, Transcript, encode, replay
from autofix.engine.workers import InProcess, Workers
from autofix.index.project import Project, Scanner, TorchVersion
from autofix.model.findings import Finding, Fix, Outcome, Safety, Skipped
from autofix.model.locations import Stack
from autofix.rule import Rule, detects, has_rule_pack, is_built_in, load_rules

if TYPE_CHECKING:
    from autofix.engine.interpreted_search import CheckedFix
    from autofix.model.hazards import Hazard

_Found = TypeVar("_Found")
Identity = tuple[str, int, str]
"""A finding's file, line and rule."""


class _Offer(NamedTuple):
    before: AnalysisResult
    proposals: list[CheckedFix]
    """The fix, and then its alternatives."""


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
    is_selected: Callable[[str, str], bool] = lambda rule, path: True
    """A pack's rule that is not selected for a file leaves its hazards to the other rules."""
    approve: Callable[[Finding], int] | None = None
    """Asked before each fix is applied: 0 or False declines, and 2 picks the first alternative."""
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
    savers: frozenset[tuple[str, int]] = frozenset()
    """See `Project.savers`. The cache knows nothing of them, so give none with it."""
    logged_stacks: tuple[Stack, ...] = ()
    """A crash's traceback, and that of its forward pass. The same goes for them."""
    database: Database | None = None
    """One that outlasts this run, in place of the cache."""
    seeks_fixes: bool = True
    reuses_runs: bool = True

    @property
    def judges(self) -> Judges:
        return {"wanted": self.wanted, "approve": self.approve}


def repair(
    sources: Mapping[str, str], targets: Collection[str], options: Options | None = None
) -> Outcome:
    """Analyse the targets, with the other sources as their context, and fix what can be fixed."""
    given = options or Options()
    project = Project(sources, given.torch_version)
    project.savers = given.savers
    with deep_recursion(), collecting_rarely():
        return on_roomy_stack(lambda: _repair(project, targets, given))


def _repair(project: Project, targets: Collection[str], options: Options) -> Outcome:
    cache = options.database or (Database(options.cache.load()) if options.cache else None)
    if cache:
        cache.begin(project)
    request = sorted(targets), options.unsafe_fixes, options.thorough, options.torch_version
    may_replay = options.rules is None and not (options.asks_user or options.database)
    if cache and may_replay and (known := _replayed(cache.outcome(request), options)):
        return known
    rules = load_rules() if options.rules is None else options.rules
    project.detectors = [rule.detect for rule in rules if detects(rule)]
    project.scanners = {Scanner(rule.words, rule.scan): set() for rule in rules if rule.words}
    if options.rules is not None or any(detects(rule) and not is_built_in(rule) for rule in rules):
        cache = None  # nothing tells when those detectors have changed
    driver = Driver(project, cache, options.workers or InProcess(), options.progress, options.debug)
    driver.is_thorough, driver.logged_stacks = options.thorough, options.logged_stacks
    store = RunStore(is_on=options.reuses_runs)
    session = _Session(replace(driver.analyse(targets), store=store), options)
    with driver.timed("repair"):
        session.register()
        if options.seeks_fixes:
            session.fix_all()
    outcome = Outcome(
        tuple(finding for _, finding in sorted(session.findings.items())),
        {path: source.text for path, source in session.analysis.project.edits.items()},
        tuple(session.applied),
        tuple(Skipped(path, reason) for path, reason in sorted(driver.failures.items())),
        {**driver.statistics, **{f"seconds.{k}": v for k, v in driver.seconds.items()}},
        driver.examination,
    )
    if cache:
        cache.finish(targets)
    if options.cache and cache:
        has_hazards = bool(session.initial.witnesses)
        is_repeatable = may_replay and driver.is_repeatable and session.is_repeatable
        data = encode(outcome, session.transcript) if is_repeatable else None
        cache.keep_outcome(request, data and _with_built_in_rules([has_hazards, data]))
        if cache.is_changed:
            options.cache.save(cache.dump())
    return outcome


def _with_built_in_rules(stored: list[Any] | None) -> list[Any] | None:
    """Nothing tells when a rule pack's code has changed, so its verdicts are never kept."""
    return None if stored is None or (stored[0] and has_rule_pack()) else stored


def _replayed(stored: list[Any] | None, options: Options) -> Outcome | None:
    stored = _with_built_in_rules(stored)
    return replay(stored[1], options.judges) if stored else None


def _is_warning(hazard: Hazard) -> bool:
    return bool(hazard.rule) and hazard.is_silent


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
        self._batched: set[Identity] = set()

    def _rule_for(self, hazard: Hazard) -> Rule | None:
        rules = load_rules() if self.options.rules is None else self.options.rules
        is_selected, path = self.options.is_selected, hazard.blame.path
        claiming = (rule for rule in rules if rule.claims(hazard))
        return next((e for e in claiming if is_built_in(e) or is_selected(e.name, path)), None)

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
        """Safe fixes first, and again after every unsafe one, until nothing changes."""
        offers: dict[Identity, _Offer | None] = {}
        sought_in: dict[Identity, AnalysisResult] = {}
        while waiting := [each for each in self.register() if each not in self._declined]:
            if not offers and self._fix_batch(waiting):
                continue
            fresh = next((each for each in waiting if each not in offers), None)
            unsafe = next((each for each in waiting if offers.get(each)), None)
            identity = fresh or (unsafe if self.options.unsafe_fixes else None)
            if identity is None:
                # A search that failed is only made again once the others have done what they can.
                failed = (each for each in waiting if not offers[each])
                identity = fresh = next(
                    (e for e in failed if sought_in[e] is not self.analysis), None
                )
            if identity is None:
                break
            known = offers.get(identity)
            offer = known if known and known.before is self.analysis else self._propose(identity)
            offers[identity], sought_in[identity] = offer, self.analysis
            is_due = offer and (offer.proposals[0].fix.safety is Safety.SAFE or fresh is None)
            if offer and is_due and (applied := self._apply(identity, offer)):
                edited = {change.path for change in applied.changes}
                # One that will be applied is sought again when its turn comes.
                outdated = () if self.options.unsafe_fixes else edited
                offers = {k: v for k, v in offers.items() if not v or k[0] not in outdated}
        self._show_unapplied(offers)

    def _fix_batch(self, waiting: list[Identity]) -> bool:
        """Whether it has tried one. What a batch leaves gets a search of its own."""
        crowds = Counter(path for path, _, _ in waiting)
        path = next(
            (p for p, _, _ in self._unbatched(waiting) if crowds[p] > limits.CROWDED_FILE), ""
        )
        if not path or self.options.asks_user:
            return False
        from autofix.engine.batch import fix_together

        chosen = [each for each in self._unbatched(waiting) if each[0] == path]
        del chosen[limits.BATCHED_FINDINGS :]
        witnesses = [self._open(self.analysis)[each][0] for each in chosen]
        claimed = [(rule, each) for each in witnesses if (rule := self._rule_for(each.hazard))]
        proposal = self._guarded(chosen[0], lambda: fix_together(self.analysis, claimed))
        cured = proposal and [each for each in chosen if each not in self._open(proposal.after)]
        if not (proposal and cured and self._apply(cured[0], _Offer(self.analysis, [proposal]))):
            self._batched.update(chosen)
        return True

    def _unbatched(self, waiting: list[Identity]) -> list[Identity]:
        """The writes to activations, whose repairs stay close to them."""
        hazards = self._open(self.analysis)
        return [
            each
            for each in waiting
            if each not in self._batched and hazards[each][0].hazard.is_activation_write
        ]

    def _propose(self, identity: Identity) -> _Offer | None:
        from autofix.engine.interpreted_search import (
            find_fixes,  # loads libcst, which a clean run spares
        )

        def remaining(analysis: AnalysisResult) -> list[Witness]:
            return self._open(analysis).get(identity, [])

        rule = self._rule_for(remaining(self.analysis)[0].hazard)
        assert rule is not None
        found = self._guarded(identity, lambda: find_fixes(self.analysis, rule, remaining))
        return _Offer(self.analysis, found) if found else None

    def _guarded(self, identity: Identity, search: Callable[[], _Found]) -> _Found | None:
        self.analysis.store.trim()
        self.analysis.project.forget_trees(limits.TREE_LINES_BEFORE_A_FIX)
        collect_around_kept_runs()
        try:
            return search()
        except Exception as error:  # the finding stands, and so do the other fixes
            if self.options.debug:
                raise
            finding, self.is_repeatable = self.findings[identity], False
            note = f"The search for a fix failed ({type(error).__name__}: {error})."
            self.findings[identity] = replace(finding, advice=f"{finding.advice} {note}")
            return None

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
