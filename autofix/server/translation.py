"""Findings in the protocol's terms."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from autofix.model.findings import Finding, Place
from autofix.server.projects import Check
from autofix.syntax.source import split_lines
from autofix.workspace.discovery import is_notebook
from autofix.workspace.suppression import mistyped

SOURCE = "autofix"


class Translation:
    def __init__(self, check: Check, codec: PositionCodec, uri_of: Callable[[Path], str]) -> None:
        self.check, self.codec, self._uri_of = check, codec, uri_of

    def uri(self, name: str) -> str:
        return self._uri_of(self.check.files.root / name)

    def findings_in(self, uri: str) -> list[Finding]:
        return [each for each in self.check.findings if self.uri(each.place.path) == uri]

    def on_lines(self, findings: list[Finding], span: types.Range) -> list[Finding]:
        return [
            each
            for each in findings
            if self.range(each.place).start.line <= span.end.line
            and span.start.line <= self.range(each.place).end.line
        ]

    def diagnostics(self, opened: Collection[Path]) -> dict[str, list[types.Diagnostic]]:
        """The diagnostics by document. A notebook gets none, as its lines are not its file's."""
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
            return types.Position(line - 1, self.codec.client_num_units(text))

        end = position(place.end_line or place.line, place.end_column or None)
        return types.Range(position(place.line, place.column), end)
