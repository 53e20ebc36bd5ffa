"""The report for people."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from autofix.model.findings import Finding, Fix, Place
from autofix.report.cells import document_name
from autofix.report.contents import Report, effect_heading, places_of
from autofix.report.diffs import changed_lines, preview
from autofix.report.entries import entries
from autofix.report.excerpt import PAGE_WIDTH, Margin, Underline, excerpt, source_lines, wrapped
from autofix.report.style import Style, Tone, counted, harmless
from autofix.report.summary import summary

_MOST_CALLS = 4
_MOST_REPEATS = 5
_LONGEST_CODE = 60
_TONES = {True: Tone.GOOD, False: Tone.WARNING}


def render_text(report: Report, *, colour: bool = False) -> str:
    style = Style(colour)
    lines = _lines(report.sources)
    first_with: dict[Fix, Finding] = {}
    blocks = []
    for finding, repeats in entries(report):
        margin = _margin(finding, style)
        first = first_with.setdefault(finding.fix, finding) if finding.fix else finding
        blocks.append(
            [
                *_heading(finding, style),
                *_excerpts(finding, lines, margin),
                *(_details if report.is_verbose else _reason)(finding, margin),
                *_remedy(finding, first, report, margin),
                *_repeats(finding, repeats, lines, margin),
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
    rows += _details(finding, margin)
    for number, fix in enumerate(filter(None, (finding.fix, *finding.alternatives)), 1):
        heading = f"{fix.label} fix {number}" if finding.alternatives else f"{fix.label} fix"
        rows += _fix(fix, heading, margin, is_verbose=True)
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
        caller = "" if marks[0].primary else _caller(finding, place)
        yield margin.pointer(arrow, f"{path}:{place.line}:{place.column}{caller}")
        yield margin.row()
        yield from excerpt(lines.get(path, ()), marks, margin)
        yield margin.row()


def _caller(finding: Finding, span: Place) -> str:
    """The line of the finding's own file from which a place in another file is reached."""
    calls = (call for place in places_of(finding) if _span_of(place) == span for call in place.via)
    own = [call for call in calls if call.path == finding.place.path]
    return f", reached from {_line_of(own[-1])}" if own else ""


def _line_of(place: Place) -> str:
    return f"{document_name(place)}:{place.line}"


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


def _reason(finding: Finding, margin: Margin) -> Iterator[str]:
    if reason := finding.why.removeprefix(finding.said_by_labels).strip():
        yield from margin.note("why", reason)


def _details(finding: Finding, margin: Margin) -> Iterator[str]:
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
    steps = [_line_of(step) for step in (*place.via, place)]
    if len(place.via) > _MOST_CALLS:
        steps[2:-2] = [f"({len(steps) - 4} more calls)"]
    return " -> ".join(steps)


def _remedy(finding: Finding, first: Finding, report: Report, margin: Margin) -> Iterator[str]:
    """`first` is the first finding with the same fix, under which that fix is shown in full."""
    fix = finding.fix
    if fix is None:
        advice = finding.advice or f"See `autofix rules {finding.rule}` for the usual repairs."
        yield from margin.note("no automatic fix", advice, Tone.WARNING)
        return

    heading = f"{fix.label} fix ({_state(finding, report)})"
    if first is not finding:
        text = f"the same as for the {first.rule} {first.severity} at {_line_of(first.place)}"
        yield from margin.note(heading, text, _TONES[fix.is_trusted])
        return
    yield from _fix(fix, heading, margin, is_verbose=report.is_verbose)
    if not finding.fixed and report.is_verbose:
        yield from (row for change in fix.changes for row in preview(change, margin))
    elif len(fix.changes) == 1 and not (finding.fixed and (report.dry_run or fix.is_trusted)):
        # The reader has to judge this edit, and no printed patch shows it.
        (change,) = fix.changes
        rows = list(changed_lines(change, margin))
        if rows and change.path != finding.place.path:
            yield margin.pointer(":::", change.path)
        yield from rows
    for other in finding.alternatives:
        yield from margin.note(f"or ({other.label})", f"{other.summary} {other.effect}")


def _state(finding: Finding, report: Report) -> str:
    if not finding.fixed:
        return "not applied"
    return "available" if report.is_check else "in the patch" if report.dry_run else "applied"


def _fix(fix: Fix, heading: str, margin: Margin, *, is_verbose: bool) -> Iterator[str]:
    yield from margin.note(heading, fix.summary, _TONES[fix.is_trusted])
    if fix.effect and fix.label != "verified" and (is_verbose or not fix.is_trusted):
        yield from margin.note(effect_heading(fix), fix.effect)
    if fix.check:
        yield from margin.note("checked", fix.check)


def _repeats(
    first: Finding, repeats: Sequence[Finding], lines: Mapping[str, Sequence[str]], margin: Margin
) -> Iterator[str]:
    """The first few places are shown with their code, or with their message if that differs."""
    if not repeats:
        return
    yield from margin.note(f"the same in {counted(len(repeats), 'more place')}", "")
    for each in repeats[:_MOST_REPEATS]:
        source = lines.get(document_name(each.place), ())
        code = "".join(source[each.place.line - 1 : each.place.line]).strip()
        code = code if len(code) <= _LONGEST_CODE else f"{code[:_LONGEST_CODE]}..."
        text = code if each.message == first.message else each.message
        yield margin.item(f"{_line_of(each.place)}: {text}")
    if rest := [_line_of(each.place) for each in repeats[_MOST_REPEATS:]]:
        yield from map(
            margin.item, wrapped(f"and {', '.join(rest)}", PAGE_WIDTH - margin.digits - 3)
        )
