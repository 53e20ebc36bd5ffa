"""The search: each site is run in its own function, and then from callers until it is decided.

Entries run in waves. The first has the forward passes and the updates. A helper such as

    def scale(x):
        x *= 2

is then screened alone. That shows a write to an argument, which only a caller can decide, so its
callers form the next wave, and theirs the one after. A `CallerSearch` follows one function's sites
upwards like this until they are decided, or a limit on callers is reached.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from autofix import limits
from autofix.analysis.callbacks import is_callback
from autofix.analysis.entries import Entry, Mode
from autofix.analysis.launchers import (
    Start,
    callers_of,
    is_hook,
    is_trainer,
    is_update,
    on_subclasses,
    outermost_callers,
    trainers_above,
    users_of_layer,
)
from autofix.analysis.records import RunRecord, SiteStatus
from autofix.index.call_graph import CallGraph
from autofix.index.function_facts import FunctionFacts, is_test_file
from autofix.index.sites import WRITE_KINDS, SiteKind
from autofix.interpreter.branches import Reversal
from autofix.model.ledger import Ground, WriteStatus, WriteVerdict
from autofix.model.locations import Line

_HARMLESS = (SiteStatus.HARMLESS, SiteStatus.HARMLESS_WEIGHT)
_CLOSED = (*_HARMLESS, SiteStatus.PLAIN, SiteStatus.UNSAVED, SiteStatus.CUT_SHORT)
_NEEDS_EVERY_CALLER = (SiteStatus.GIVEN, SiteStatus.FAULTY)


@dataclass(eq=False)
class CallerSearch:
    """The search through one function's callers for runs that decide its sites."""

    origin: Start
    goals: frozenset[Line]
    """The function's sites, but for the writes that the dataflow analysis has cleared."""
    waiting: list[tuple[Start, Entry, frozenset[Line]]] = field(default_factory=list)
    """Each start whose runs are due, with the goals that it is asked about."""
    seen: set[tuple[object, ...]] = field(default_factory=set)
    doubted: set[Line] = field(default_factory=set)
    """The goals that one caller may turn into a bug though another does not."""
    kept: set[Line] = field(default_factory=set)
    """The goals that write to weights or state, and so matter only while a graph is waiting."""
    refused: set[Line] = field(default_factory=set)
    """The goals that torch may refuse on the spot, so that a caller fails with no backward."""
    followed: set[Line] = field(default_factory=set)
    """The goals that a caller's run has reached."""
    steps: int = 0
    """How many statements the callers have run without getting to any goal."""
    has_callers: bool = False
    is_cut: bool = False
    """Whether a limit left some callers unrun."""


class Worklist:
    """Decides which entries run in each wave, from the records of the earlier ones."""

    def __init__(
        self,
        graph: CallGraph,
        functions: Collection[FunctionFacts],
        writes: Mapping[Line, WriteVerdict],
        *,
        is_thorough: bool,
    ) -> None:
        self._graph = graph
        self._is_thorough = is_thorough
        self._scale = limits.THOROUGH if is_thorough else 1
        self._suspects = {
            site: each.saves for site, each in writes.items() if each.status is WriteStatus.SUSPECT
        }
        """The lines that may have saved the tensor of each suspect write."""
        self._saved = {site for site, each in writes.items() if each.ground is Ground.SAVED}
        """The suspects that an operation surely saves, if they are tensors."""
        cleared = {site for site, each in writes.items() if each.status is WriteStatus.CLEARED}
        starts = (Start.of(each) for each in functions)
        self.caller_searches = [
            CallerSearch(start, goals)
            for start in starts
            if _needs_run(start, goals := _goals(start.function, cleared))
        ]
        self._trains = any(map(is_trainer, functions))
        self._records: dict[Entry, list[RunRecord]] = {}
        """The records so far, by the entry without its goals."""
        self._asked: dict[Entry, set[Line]] = {}
        self._explored: set[Entry] = set()
        """The entries that were run in full, and not only as probes."""
        self._wave: dict[Entry, Entry] = {}
        self._helpers: list[CallerSearch] = []
        self._harmless: set[Line] = set()
        """The sites that did no harm in some run, which does not clear them."""
        self._settled: set[Line] = set()
        """The sites that no other caller can make a bug of."""
        self._seen_updates: set[Line] = set()
        self._met_in_training: dict[Line, set[Line]] = {}
        """The sites that a run of a whole training has met, by each function that it called."""
        self._update_callers: dict[FunctionFacts, list[Start]] = {}

    def first_wave(self) -> list[Entry]:
        """The forward passes and the updates, which decide much for the helpers below them."""
        for search in self.caller_searches:
            origin = search.origin
            if origin.entry.mode is Mode.SCREEN:
                self._helpers.append(search)
                continue
            self._send(search, origin, origin.entry, search.goals)
            for subclass in (
                () if origin.function.name == "__init__" else on_subclasses(self._graph, origin)
            ):
                self._send(
                    search, subclass, subclass.entry, _sites(origin.function, SiteKind.BACKWARD)
                )
        return self._take_wave() or self.next_wave(())

    def next_wave(self, records: Iterable[RunRecord]) -> list[Entry]:
        """The entries to run next, given the last wave's records. An empty wave ends the search."""
        for record in records:
            self._note(record)
        while True:
            for search in self.caller_searches:
                self._advance(search)
                self._seek_caller_of_update(search.origin)
            for search in self._helpers:
                if goals := search.goals - self._settled:
                    self._send(search, search.origin, search.origin.entry, goals)
            self._helpers = []
            if not self._wave and not any(each.waiting for each in self.caller_searches):
                for search in self.caller_searches:
                    self._trust_call_graph(search)
            if self._wave or not any(each.waiting for each in self.caller_searches):
                return self._take_wave()

    def _note(self, record: RunRecord) -> None:
        self._records.setdefault(record.entry.bare, []).append(record)
        for site, status in record.sites.items():
            if status in _HARMLESS:
                self._harmless.add(site)
            if (
                status in (SiteStatus.PLAIN, SiteStatus.HARMLESS_WEIGHT)
                and site not in self._suspects
            ):
                self._settled.add(site)
        for hazard in record.hazards:
            for user in users_of_layer(self._graph, hazard):
                self._ask(user.entry, frozenset())
        if record.sees_updates or record.is_whole:
            self._seen_updates |= record.updates - {record.start}
        for function in record.called if record.is_whole and record.sees_updates else ():
            self._met_in_training.setdefault(function, set()).update(record.sites)
        if record.is_whole and record.start:
            self._seen_updates.add(record.start)

    def _take_wave(self) -> list[Entry]:
        wave, self._wave = list(self._wave.values()), {}
        return wave

    def _send(
        self, search: CallerSearch, start: Start, entry: Entry, goals: frozenset[Line]
    ) -> None:
        search.seen.add(entry.bare)
        search.waiting.append((start, entry, goals))
        self._ask(entry, goals | frozenset(entry.goals))

    def _ask(self, entry: Entry, goals: frozenset[Line]) -> None:
        """Add the entry to the wave, unless its earlier runs met these goals or were sent to."""
        bare = entry.bare
        met = {
            line
            for record in self._records.get(bare, ())
            for line in (*record.sites, *record.called)
        }
        new = goals - met - self._asked.get(bare, set())
        is_first = bare not in self._asked or not (entry.is_probe or bare in self._explored)
        self._explored.update([] if entry.is_probe else [bare])
        is_untried = entry.is_suspect and all(
            dict(entry.hint) != r.plan for r in self._records.get(bare, ())
        )
        if is_first or is_untried or (new and self._has_patience(bare)):
            self._asked.setdefault(bare, set()).update(new)
            known = self._wave.get(bare, bare)
            self._wave[bare] = known._replace(
                goals=tuple(sorted({*known.goals, *new})),
                via=tuple(sorted({*known.via, *entry.via})),
                hint=tuple((dict(entry.hint) | dict(known.hint)).items()),
                is_probe=entry.is_probe and (known.is_probe or bare not in self._wave),
                is_thorough=self._is_thorough,
                pairs=tuple(sorted({*known.pairs, *self._pairs(bare, new)})),
            )

    def _pairs(self, entry: Entry, goals: Iterable[Line]) -> Iterator[tuple[int, int]]:
        for path, line in goals:
            saves = self._suspects.get((path, line), ()) if path == entry.path else ()
            yield from ((save, line) for save in saves)

    def _has_patience(self, entry: Entry) -> bool:
        """Whether the entry is cheap enough for a further goal, which costs all its runs again."""
        return _steps(self._records.get(entry, ())) < limits.ENTRY_STEPS * self._scale

    def _advance(self, search: CallerSearch) -> None:
        answered, search.waiting = search.waiting, []
        for start, entry, goals in answered:
            if entry.bare in self._wave and entry.bare not in self._records:
                search.waiting.append((start, entry, goals))
                continue
            records = self._records.get(entry.bare, [])
            shown = {goal: highest(records, goal) for goal in goals}
            if start.function is search.origin.function and entry.mode is Mode.SCREEN:
                search.kept.update(goal for goal in goals if shown[goal] is SiteStatus.KEPT)
                search.refused.update(line for each in records for line in each.refused)
            if start.function is not search.origin.function:
                search.steps += 0 if any(shown.values()) else _steps(records)
                search.followed.update(goal for goal in goals if shown[goal])
            is_sure = entry.mode in (Mode.TRAIN, Mode.FRAMEWORK)
            if is_sure and any(each.sees_updates for each in records):
                shown = {goal: status for goal, status in shown.items() if not status}
            search.doubted.update(g for g, status in shown.items() if status in _NEEDS_EVERY_CALLER)
            left = frozenset(
                goal
                for goal, status in shown.items()
                if (status not in _CLOSED or (status is SiteStatus.PLAIN and goal in self._saved))
                and (goal in search.doubted or goal not in self._harmless)
            )
            left |= _open_idioms(search.origin.function, records).intersection(shown)
            met = self._met_in_training.get((start.function.path, start.function.line), set())
            mode = self._better_mode(start, entry, records)
            if mode is Mode.TRAIN and entry.is_probe and goals <= met:
                continue  # Its own caller has already trained through it.
            if mode:
                self._send(search, start, entry._replace(mode=mode), goals)
            elif left and not entry.is_test and not any(each.is_whole for each in records):
                # A caller may meet the site through another callee, so this one is a goal too.
                is_doubted = any(shown[goal] in _NEEDS_EVERY_CALLER for goal in left)
                passed = tuple({r.start for r in records if r.start and is_doubted}) or entry.goals
                hint = _telling_plan(records, left) or entry.hint
                self._climb(
                    search,
                    start,
                    left,
                    entry._replace(
                        goals=passed, hint=hint, is_suspect=any(r.hazards for r in records)
                    ),
                )

    def _better_mode(self, start: Start, entry: Entry, records: list[RunRecord]) -> Mode | None:
        """What runs show a function to be: part of the training, a loss, a layer or a callback."""
        if entry.mode is Mode.TRAIN and entry.name == "forward" and entry.class_name:
            # A layer may train a part of itself under some option, and is still a layer.
            is_optional = any(not each.backward_passes for each in records)
            return Mode.FORWARD if is_optional and "return" in start.function.names else None
        if entry.mode is not Mode.SCREEN or entry.is_test:
            return None
        if any(each.backward_passes for each in records):
            return Mode.TRAIN
        if any(each.is_trainable for each in records):
            return Mode.FORWARD
        is_faulty = any(SiteStatus.FAULTY in each.sites.values() for each in records)
        if is_faulty and self._trains and is_callback(self._graph, start.function, start.owner):
            return Mode.FORWARD
        return None

    def _climb(
        self, search: CallerSearch, start: Start, goals: frozenset[Line], below: Entry
    ) -> None:
        is_doubted = not search.doubted.isdisjoint(goals)
        most = limits.CALLERS_OF_A_WRITE if is_doubted else limits.CALLERS_OF_STATE
        is_kept = search.kept >= goals
        if is_kept and start.function is not search.origin.function:
            return
        for caller in (trainers_above if is_kept else callers_of)(self._graph, start):
            entry = caller.entry._replace(
                goals=below.goals, hint=below.hint, is_suspect=below.is_suspect, is_probe=True
            )
            is_test = is_test_file(caller.function.path) and not is_test_file(start.function.path)
            # A test says nothing about training, unless it backpropagates.
            is_telling = not is_test or is_update(caller.function)
            if not is_telling and entry.is_test and not search.refused.isdisjoint(goals):
                is_telling, entry = True, entry._replace(mode=Mode.TRAIN)
            if entry.bare in search.seen or not is_telling:
                continue
            search.has_callers = True
            if (
                len(search.seen) > most * self._scale
                or search.steps > limits.LOST_STEPS * most * self._scale
            ):
                search.is_cut = True
                return
            self._send(search, caller, entry, goals)

    def _trust_call_graph(self, search: CallerSearch) -> None:
        """Run a helper that no run got to as backpropagated, if a forward pass may call it."""
        origin, lost = search.origin, search.doubted - search.followed
        entry = origin.entry._replace(mode=Mode.FORWARD)
        if not lost or entry.bare in search.seen or origin.entry.mode is not Mode.SCREEN:
            return
        if origin.owner is not None:
            return  # a method's callers are only guessed
        records = self._records.get(origin.entry.bare, [])
        if any(highest(records, goal) in (SiteStatus.FAULTY, SiteStatus.VAGUE) for goal in lost):
            trainers = trainers_above(self._graph, origin, by_parts=True)
            if trainers and not any(is_update(each.function) for each in trainers):
                self._send(search, origin, entry, frozenset(lost))

    def _seek_caller_of_update(self, update: Start) -> None:
        """Run a caller of the update, which may carry a graph over or know the optimizer."""
        function = update.function
        is_seen = (function.path, function.line) in self._seen_updates
        if is_seen or function.name is None or update.entry.is_test:
            return
        if not is_update(function) and function.name != "compute_loss":
            return
        if function not in self._update_callers:
            callers = outermost_callers(self._graph, update)
            self._update_callers[function] = callers[: limits.CALLERS_OF_AN_UPDATE * self._scale]
        waiting = self._update_callers[function]
        while waiting:
            entry = waiting.pop(0).entry
            entry = entry._replace(mode=Mode.TRAIN) if entry.mode is not Mode.FRAMEWORK else entry
            self._ask(entry, _sites(function, SiteKind.BACKWARD))
            if entry.bare in self._wave:
                return


def highest(records: Iterable[RunRecord], site: Line) -> SiteStatus | None:
    """The highest status of a site over the paths of one entry."""
    shown = {each.sites[site] for each in records if site in each.sites}
    return max(shown, default=None)


def _open_idioms(function: FunctionFacts, records: list[RunRecord]) -> frozenset[Line]:
    """The function's old idioms that a caller may yet show to fail, or to be harmless."""
    shown = (h.blame for each in records for h in each.detections if not h.rests_on_callers)
    return frozenset() if any(shown) else _sites(function, SiteKind.OLD_IDIOM)


def _telling_plan(records: list[RunRecord], goals: frozenset[Line]) -> tuple[Reversal, ...]:
    """The plan of the path on which the goals looked worst."""
    best = max(records, key=lambda r: sum(r.sites.get(goal, 0) for goal in goals), default=None)
    return tuple(best.plan.items()) if best else ()


def _steps(records: Iterable[RunRecord]) -> int:
    return sum(each.steps for each in records)


def _needs_run(start: Start, goals: frozenset[Line]) -> bool:
    function = start.function
    if is_test_file(function.path) and start.entry.is_test:
        # A test that only backpropagates shows nothing that the code under test does not.
        return not goals.isdisjoint(_sites(function, *WRITE_KINDS))
    return bool(goals) or is_hook(function) or is_update(function)


def _goals(function: FunctionFacts, cleared: Collection[Line]) -> frozenset[Line]:
    return frozenset(
        (function.path, line)
        for line, kind in function.sites
        if kind not in WRITE_KINDS or (function.path, line) not in cleared
    )


def _sites(function: FunctionFacts, *kinds: SiteKind) -> frozenset[Line]:
    return frozenset((function.path, line) for line, kind in function.sites if kind in kinds)
