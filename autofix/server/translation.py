"""Findings and fixes in the protocol's terms."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from autofix.model.findings import Change, Finding, Fix, Place, Safety
from autofix.patch.matching import differences
from autofix.server.projects import Check
from autofix.syntax.source import split_lines
from autofix.workspace.discovery import is_notebook
from autofix.workspace.suppression import ignoring, mistyped

SOURCE = "autofix"


class Translation:
    def __init__(self, check: Check, codec: PositionCodec, uri_of: Callable[[Path], str]) -> None:
        self.check, self._codec, self._uri_of = check, codec, uri_of

    def uri(self, name: str) -> str:
        return self._uri_of(self.check.files.root / name)

    def findings_in(self, uri: str) -> list[Finding]:
        return [each for each in self.check.findings if self.uri(each.place.path) == uri]

    def diagnostics(self, opened: Collection[Path]) -> dict[str, list[types.Diagnostic]]:
        """By document. A notebook's lines are not those of its file, so it gets none."""
        found: dict[str, list[types.Diagnostic]] = {}
        for finding in self.check.findings:
            if not is_notebook(finding.place.path):
                found.setdefault(self.uri(finding.place.path), []).append(self.diagnostic(finding))
        files = self.check.files
        for name in (each for each in files.targets if files.root / each in opened):
            for line, text in mistyped(files.sources[name]):
                typo = types.Diagnostic(
                    self.range(Place(name, line)),
                    text,
                    types.DiagnosticSeverity.Warning,
                    source=SOURCE,
                )
                found.setdefault(self.uri(name), []).append(typo)
        return found

    def diagnostic(self, finding: Finding) -> types.Diagnostic:
        severities = types.DiagnosticSeverity
        return types.Diagnostic(
            self.range(finding.place),
            f"{finding.message[0].upper()}{finding.message[1:]}. {finding.why}",
            severities.Warning if finding.is_warning else severities.Error,
            finding.rule,
            source=SOURCE,
            related_information=[
                types.DiagnosticRelatedInformation(
                    types.Location(self.uri(each.path), self.range(each)), each.label
                )
                for each in (finding.saved, finding.written, finding.backward)
                if each and not is_notebook(each.path)
            ],
        )

    def range(self, place: Place) -> types.Range:
        lines = split_lines(self.check.files.sources[place.path])

        def position(line: int, column: int | None) -> types.Position:
            text = lines[line - 1].rstrip("\r\n")[: None if column is None else column - 1]
            return types.Position(line - 1, self._codec.client_num_units(text))

        end = position(place.end_line or place.line, place.end_column or None)
        return types.Range(position(place.line, place.column), end)

    def quick_fix(self, finding: Finding, fix: Fix) -> types.CodeAction | None:
        if any(is_notebook(change.path) for change in fix.changes):
            return None
        is_safe = fix.safety is Safety.SAFE
        edits = {self.uri(change.path): list(self._edits(change)) for change in fix.changes}
        title = fix.summary if is_safe else f"(unsafe) {fix.summary} {fix.effect}"
        return self._action(finding, title, edits, is_preferred=is_safe)

    def ignore_action(self, finding: Finding) -> types.CodeAction:
        place = finding.place
        line, comment = ignoring(self.check.files.sources[place.path], place.line, finding.rule)
        start = types.Position(line - 1, 0)
        edits = {self.uri(place.path): [types.TextEdit(types.Range(start, start), comment)]}
        return self._action(finding, f"Ignore this finding ({finding.rule})", edits)

    def _action(
        self,
        finding: Finding,
        title: str,
        edits: dict[str, list[types.TextEdit]],
        *,
        is_preferred: bool = False,
    ) -> types.CodeAction:
        return types.CodeAction(
            title,
            types.CodeActionKind.QuickFix,
            [self.diagnostic(finding)],
            is_preferred,
            edit=types.WorkspaceEdit(changes=dict(edits)),
        )

    def _edits(self, change: Change) -> Iterator[types.TextEdit]:
        before, after = split_lines(change.before), split_lines(change.after)

        def position(line: int) -> types.Position:
            if line and not before[line - 1].endswith(("\n", "\r")):
                return types.Position(line - 1, self._codec.client_num_units(before[line - 1]))
            return types.Position(line, 0)

        for start, end, new_start, new_end in differences(before, after):
            span = types.Range(position(start), position(end))
            yield types.TextEdit(span, "".join(after[new_start:new_end]))
