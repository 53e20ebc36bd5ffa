"""The report for people."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from autofix.model.findings import Finding, Fix, Place, Safety
from autofix.report.cells import document_name
from autofix.report.contents import Report, places_of
from autofix.report.diffs import preview
from autofix.report.excerpt import PAGE_WIDTH, Margin, Underline, excerpt, source_lines, wrapped
from autofix.report.style import Style, Tone, harmless
from autofix.report.summary import summary

_MOST_CALLS = 4
_TONES = {True: Tone.GOOD, False: Tone.WARNING}


def render_text(report: Report, *, colour: bool = False) -> str:
    style = Style(colour)
    lines = _lines(report.sources)
    first_with: dict[Fix, Finding] = {}
    blocks = []
    for finding in report.findings:
        margin = _margin(finding, style)
        first = first_with.setdefault(finding.fix, finding) if finding.fix else finding
        blocks.append(
            [
                *_heading(finding, style),
                *_excerpts(finding, lines, margin),
                *_explanation(finding, margin),
                *_remedy(finding, first, report.dry_run, margin),
            ]
        )
    if report.skipped:
        heading = style.paint("skipped", Tone.WARNING)
        blocks.append([f"{heading} {harmless(f'{s.path}: {s.reason}')}" for s in report.skipped])
    if report.notes:
        heading = style.paint("note", Tone.WARNING)
        blocks.append([f"{heading} {harmless(f'{n.path}: {n.text}')}" for n in report.notes])
    blocks.append(list(summary(report, style)))
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def render_offer(finding: Finding, sources: Mapping[str, str], *, colour: bool = False) -> str:
    """A finding and the whole of its fix, for someone who is to accept or decline it."""
    margin = _margin(finding, Style(colour))
    rows = [*_heading(finding, margin.style), *_excerpts(finding, _lines(sources), margin)]
    rows += _explanation(finding, margin)
    for number, fix in enumerate(filter(None, (finding.fix, *finding.alternatives)), 1):
        heading = f"{fix.label} fix {number}" if finding.alternatives else f"{fix.label} fix"
        rows += _fix(fix, heading, margin)
        rows += [row for change in fix.changes for row in preview(change, margin, whole=True)]
    return "\n".join(rows) + "\n"


def _lines(sources: Mapping[str, str]) -> dict[str, list[str]]:
    return {name: source_lines(text) if text else [] for name, text in sources.items()}


def _margin(finding: Finding, style: Style) -> Margin:
    last_line = max(max(place.line, place.end_line) for place in places_of(finding))
    return Margin(style, digits=max(len(str(last_line)), 2))


def _heading(finding: Finding, style: Style) -> Iterator[str]:
    title = harmless(f"{finding.severity}[{finding.rule}]")
    first, *rest = wrapped(f"{title}: {finding.message}", PAGE_WIDTH - 2)
    tone = Tone.WARNING if finding.is_warning else Tone.ERROR
    yield style.paint(title, tone) + style.paint(first.removeprefix(title), Tone.STRONG)
    yield from ("  " + style.paint(line, Tone.STRONG) for line in rest)


def _excerpts(
    finding: Finding, lines: Mapping[str, Sequence[str]], margin: Margin
) -> Iterator[str]:
    by_file: dict[str, list[Underline]] = {}
    for mark in _marks(finding):
        by_file.setdefault(document_name(mark.place), []).append(mark)
    for path, marks in by_file.items():
        place = marks[0].place
        arrow = "-->" if marks[0].primary else ":::"
        yield margin.pointer(arrow, f"{path}:{place.line}:{place.column}")
        yield margin.row()
        yield from excerpt(lines.get(path, ()), marks, margin)
        yield margin.row()


def _marks(finding: Finding) -> list[Underline]:
    """One mark for each distinct span, the finding's own first."""
    own = _span_of(finding.place)
    labels: dict[Place, list[str]] = {own: []}
    for place, default in (
        (finding.saved, "saved here for the backward pass"),
        (finding.written, "written here"),
        (finding.backward, "the backward pass runs here"),
    ):
        if place is not None:
            is_told = _span_of(place) == own and finding.place.label and not labels[own]
            fallback = finding.place.label if is_told else default
            labels.setdefault(_span_of(place), []).append(place.label or fallback)
    labels[own].append(finding.place.label)
    return [
        Underline(span, "; ".join(dict.fromkeys(filter(None, texts))), primary=span == own)
        for span, texts in labels.items()
    ]


def _span_of(place: Place) -> Place:
    return replace(place, label="", via=())


def _explanation(finding: Finding, margin: Margin) -> Iterator[str]:
    for heading, place in (
        ("saved via", finding.saved),
        ("written via", finding.written),
        ("backward via", finding.backward),
    ):
        if place is not None and place.via:
            yield from margin.note(heading, _route(place))
    if finding.why:
        yield from margin.note("why", finding.why)
    if finding.is_warning:
        yield from margin.note("torch raises", "nothing; the program runs on")
    elif finding.error is None:
        yield from margin.note("torch raises", "nothing; the program trains with wrong gradients")
    else:
        yield from margin.note("torch raises", finding.error)


def _route(place: Place) -> str:
    steps = [f"{document_name(step)}:{step.line}" for step in (*place.via, place)]
    if len(place.via) > _MOST_CALLS:
        steps[2:-2] = [f"({len(steps) - 4} more calls)"]
    return " -> ".join(steps)


def _remedy(finding: Finding, first: Finding, dry_run: bool, margin: Margin) -> Iterator[str]:
    """`first` is the first finding with the same fix, under which that fix is shown in full."""
    fix = finding.fix
    if fix is None:
        advice = finding.advice or f"See `autofix rules {finding.rule}` for the usual repairs."
        yield from margin.note("no automatic fix", advice, Tone.WARNING)
        return

    state = ("in the patch" if dry_run else "applied") if finding.fixed else "not applied"
    heading = f"{fix.label} fix ({state})"
    if first is not finding:
        shown_at = f"{document_name(first.place)}:{first.place.line}"
        yield from margin.note(
            heading, f"the same as for {shown_at}, above", _TONES[fix.is_trusted]
        )
        return
    yield from _fix(fix, heading, margin)
    if not finding.fixed:
        for change in fix.changes:
            yield from preview(change, margin)
    for other in finding.alternatives:
        yield from margin.note("or", f"{other.summary} {other.effect}")


def _fix(fix: Fix, heading: str, margin: Margin) -> Iterator[str]:
    yield from margin.note(heading, fix.summary, _TONES[fix.is_trusted])
    if fix.effect and fix.label != "verified":
        is_safe = fix.safety is Safety.SAFE
        yield from margin.note("why it is safe" if is_safe else "what changes", fix.effect)
    if fix.check:
        yield from margin.note("checked", fix.check)
