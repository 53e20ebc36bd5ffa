"""The counts of a survey, and its smallest failures, as text."""

from __future__ import annotations

from ..judge import Verdict
from .judge import KINDS, Tally


def counts(tally: Tally) -> str:
    lines = [
        f"{tally.invalid} invalid, {tally.raising} raise, {tally.missed} of them missed, "
        f"{tally.false_alarms} false alarms",
        f"{tally.patched} get a safe fix, {tally.harmed.total()} are harmed",
        f"{'kind of fix':14}{'applied':>8}{'harmed':>8}",
        *(f"{kind:14}{tally.fixes[kind]:8}{tally.harmed[kind]:8}" for kind in KINDS),
        *(f"{number:6}  {symptom}" for symptom, number in tally.symptoms.most_common()),
    ]
    return "\n".join(lines)


def example(verdict: Verdict) -> str:
    text = f"{verdict.explain()}\n{verdict.program.text}"
    return f"{text}\n# After the safe fixes:\n{verdict.patched}" if verdict.patched else text


def failures(tally: Tally, keep: int = 1) -> str:
    return "\n".join(
        f"==== {kind}, {rank} of {len(group)} ====\n{example(verdict)}"
        for kind, group in tally.groups.items()
        for rank, verdict in enumerate(group[:keep], 1)
    )
