"""From what a run's weights did to findings, each placed at its cause."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from autofix.engine.describe import describe
from autofix.model.findings import Finding
from autofix.model.hazards import Hazard, HazardKind
from autofix.rule import Explanation, Rule, load_rules
from autofix.runtime.claims import is_at
from autofix.runtime.learning.causes import LearningCause
from autofix.runtime.learning.facts import ProcessFacts, facts_of
from autofix.runtime.learning.folding import in_words
from autofix.runtime.learning.frozen import frozen_by_accident
from autofix.runtime.learning.misordered import empty_steps, wrong_updates
from autofix.runtime.learning.starved import blank_factors, cut_graphs
from autofix.runtime.learning.uncalled import passed_over
from autofix.runtime.learning.unheld import left_out
from autofix.runtime.locator import Locator
from autofix.runtime.recording import Recording

_NAN_RULE = "nan-gradient"
_FEWEST_SKIPS = 3
_MOST_BACK_OFFS = 20
"""A scaler that halves 65536 this often has passed 1, so its scale is not what overflows."""


class _Worded(Rule):
    """Lends a rule's name to words that only a run can find."""

    warns = True

    def __init__(self, name: str, text: Explanation) -> None:
        self.name, self._text = name, text

    def explain(self, hazard: Hazard) -> Explanation:
        return self._text


def learning_findings(
    locator: Locator, recording: Recording, known: Sequence[Finding] = ()
) -> list[Finding]:
    """The findings on what learns, but for those that the known findings already make."""
    taken = {each.fingerprint for each in known}
    found: dict[tuple[str, str, int], Finding] = {}
    for facts in facts_of(recording):
        for rule, hazard in _hazards(facts, locator, recording.has_failed):
            key = rule.name, hazard.blame.path, hazard.blame.line
            if key not in found and not any(_tells(each, rule, hazard) for each in known):
                found[key] = describe(locator.project, rule, hazard, taken)
    return list(found.values())


def _tells(finding: Finding, rule: Rule, hazard: Hazard) -> bool:
    """The source and the run may blame different lines for what spoils one backward pass."""
    calls = (*finding.backward.via, finding.backward) if finding.backward else ()
    pairs = list(zip(reversed(calls), reversed(hazard.related), strict=False))
    is_same_pass = bool(pairs) and all((a.path, a.line) == (b.path, b.line) for a, b in pairs)
    return finding.rule == rule.name and (is_same_pass or is_at(finding.place, (hazard.blame,)))


def _hazards(
    facts: ProcessFacts, locator: Locator, has_failed: bool
) -> Iterator[tuple[Rule, Hazard]]:
    yield from _overflow(facts, locator, has_failed)
    causes = [
        *cut_graphs(facts, locator),
        *blank_factors(facts),
        *left_out(facts),
        *passed_over(facts, locator),
        *frozen_by_accident(facts, locator),
        *wrong_updates(facts),
    ]
    for cause in _joined(causes or empty_steps(facts)):
        if blamed := locator.stack(cause.stack):
            text = Explanation(
                cause.message.replace("{}", in_words(facts, cause.weights)),
                cause.why,
                None,
                cause.advice,
                written=cause.label,
                backward="the backward pass",
            )
            other, backward = locator.stack(cause.other)[-1:], locator.stack(cause.backward)
            hazard = Hazard(
                HazardKind.DETECTED,
                blamed[-1],
                written=other,
                backward=backward[-1:],
                related=backward,
            )
            yield _Worded(cause.rule, text), hazard


def _joined(causes: Iterable[LearningCause]) -> list[LearningCause]:
    """One line that is reached in several ways is one cause."""
    joined: dict[object, LearningCause] = {}
    for cause in causes:
        key = tuple(map(str, cause.stack[-1:]))
        first = joined.setdefault(key, cause)
        if first is not cause and first.message == cause.message:
            joined[key] = replace(first, weights=first.weights + cause.weights)
    return list(joined.values())


def _overflow(
    facts: ProcessFacts, locator: Locator, has_failed: bool
) -> Iterator[tuple[Rule, Hazard]]:
    found = facts.overflow
    if found is None or not (blamed := locator.stack(found.stack)):
        return
    is_stuck = found.streak >= _MOST_BACK_OFFS or (
        not found.is_half and (found.streak >= _FEWEST_SKIPS or has_failed)
    )
    if found.harm or is_stuck:
        hazard = Hazard(
            HazardKind.DETECTED,
            blamed[-1],
            backward=locator.stack(found.backward)[-1:],
            saver=found.operation,
            rule=_NAN_RULE,
            form="own" if found.has_finite_operands else "given",
            subject=found.error,
        )
        yield from ((rule, hazard) for rule in load_rules() if rule.claims(hazard))
