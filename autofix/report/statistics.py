"""`--statistics`: what a run found, and what it cost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from autofix.model.findings import Examination, Outcome
from autofix.report.cells import document_name
from autofix.report.style import harmless


@dataclass(frozen=True)
class Statistics:
    """The fields are the keys in the JSON report."""

    findings: dict[str, int]
    seconds: dict[str, float]
    spent: dict[str, int]
    entries: int
    cached_entries: int
    runs: int
    statements: int


def gather(outcomes: Sequence[Outcome], *, discovery: float, total: float) -> Statistics:
    """The sums over all projects. The keywords are the seconds that the engine does not see."""
    sums: dict[str, float] = {}
    for outcome in outcomes:
        for name, value in outcome.statistics.items():
            sums[name] = sums.get(name, 0) + value
    rules = Counter(finding.rule for outcome in outcomes for finding in outcome.findings)
    seconds = {"discover": discovery, **_under("seconds.", sums), "total": total}
    return Statistics(
        findings=dict(sorted(rules.items(), key=lambda item: (-item[1], item[0]))),
        seconds={phase: round(value, 3) for phase, value in seconds.items()},
        spent={name: int(count) for name, count in sorted(_under("spent.", sums).items())},
        entries=int(sums.get("entries", 0)),
        cached_entries=int(sums.get("entries.cached", 0)),
        runs=int(sums.get("runs", 0)),
        statements=int(sums.get("statements", 0)),
    )


def _under(prefix: str, sums: Mapping[str, float]) -> dict[str, float]:
    return {name.removeprefix(prefix): n for name, n in sums.items() if name.startswith(prefix)}


def render_statistics(statistics: Statistics, examination: Examination) -> str:
    work = {
        "entries": statistics.entries,
        "entries from the cache": statistics.cached_entries,
        "runs": statistics.runs,
        "statements": statistics.statements,
    }
    sections = {
        "Findings by rule": {rule: f"{n:,}" for rule, n in statistics.findings.items()},
        "Seconds by phase": {phase: f"{n:.2f}" for phase, n in statistics.seconds.items()},
        "Limits reached": {name: f"{n:,}" for name, n in statistics.spent.items()},
        "Work": {name: f"{n:,}" for name, n in work.items()},
    }
    width = max(len(name) for rows in sections.values() for name in rows)
    lines = [""]
    for title, rows in sections.items():
        lines.append(title if rows else f"{title}: none")
        lines += [f"  {name:<{width}} {value:>10}" for name, value in rows.items()]
    lines.append("Not proved harmless" + ("" if examination.unexamined else ": none"))
    lines += [
        harmless(f"  {document_name(each.place)}:{each.place.line}: {each.reason}")
        for each in examination.unexamined
    ]
    return "\n".join(lines) + "\n"
