"""The order of the text report, and which findings share one entry in it."""

from __future__ import annotations

import re
from enum import IntEnum
from typing import NamedTuple

from autofix.model.findings import Finding
from autofix.report.contents import Report

_ABOUT_THE_GRAPH = re.compile("in-?place|a second time|written-to tensor")
_QUOTED = re.compile("`[^`]*`")


class Urgency(IntEnum):
    """The lowest comes first."""

    GRAPH_CRASH = 0
    """A tensor is written in place, or a graph is freed too early."""
    OTHER_CRASH = 1
    WRONG_GRADIENTS = 2
    WARNING = 3


class ReportEntry(NamedTuple):
    finding: Finding
    repeats: tuple[Finding, ...] = ()
    """The same mistake in other places, which are only listed."""


def urgency(finding: Finding) -> Urgency:
    if finding.error is None:
        return Urgency.WARNING if finding.is_warning else Urgency.WRONG_GRADIENTS
    return Urgency.GRAPH_CRASH if _ABOUT_THE_GRAPH.search(finding.error) else Urgency.OTHER_CRASH


def entries(report: Report) -> list[ReportEntry]:
    findings = report.findings if report.is_ranked else sorted(report.findings, key=urgency)
    listed = {Urgency.WARNING} if report.is_ranked else {Urgency.WARNING, Urgency.OTHER_CRASH}
    groups: dict[object, list[Finding]] = {}
    for index, finding in enumerate(findings):
        may_be_listed = not report.is_verbose and urgency(finding) in listed
        groups.setdefault(_likeness(finding) if may_be_listed else index, []).append(finding)
    return [ReportEntry(first, tuple(rest)) for first, *rest in groups.values()]


def _likeness(finding: Finding) -> object:
    """What an entry says of its first finding must hold of the others, apart from their names."""
    fix = finding.fix
    remedy = (fix.label, "" if fix.is_trusted else fix.effect) if fix else finding.advice
    return finding.rule, _QUOTED.sub("", finding.message), finding.fixed, remedy
