"""Code actions in the protocol's terms, in the forms that the editor has said it takes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec, TextDocument

from autofix.model.findings import Change, Finding, Fix, Safety
from autofix.patch.matching import differences
from autofix.server.translation import Translation
from autofix.syntax.source import split_lines
from autofix.workspace.discovery import is_notebook
from autofix.workspace.suppression import ignoring

KIND = types.CodeActionKind.QuickFix


@dataclass(frozen=True)
class MenuItem:
    """What the editor lists for a finding. It has no changes while the fix is yet to be sought."""

    title: str
    changes: tuple[Change, ...] = ()
    is_safe_fix: bool = False


def fix_offers(fixes: list[Fix]) -> Iterator[MenuItem]:
    for fix in fixes:
        if not any(is_notebook(change.path) for change in fix.changes):
            is_safe = fix.safety is Safety.SAFE
            title = fix.summary if is_safe else f"(unsafe) {fix.summary} {fix.effect}"
            yield MenuItem(title, fix.changes, is_safe)


def search_offer(finding: Finding) -> MenuItem:
    return MenuItem(f"Look for a safe fix, and apply it ({finding.rule})")


def ignore_offer(finding: Finding, text: str) -> MenuItem:
    line, comment = ignoring(text, finding.place.line, finding.rule)
    lines = split_lines(text)
    after = "".join([*lines[: line - 1], comment, *lines[line - 1 :]])
    return MenuItem(
        f"Ignore this finding ({finding.rule})", (Change(finding.place.path, text, after),)
    )


def is_wanted(context: types.CodeActionContext) -> bool:
    return not context.only or not {KIND.value, ""}.isdisjoint(context.only)


def resolves_edits(client: types.ClientCapabilities) -> bool:
    actions = client.text_document and client.text_document.code_action
    support = actions.resolve_support if actions and actions.data_support else None
    return support is not None and "edit" in support.properties


def workspace_edit(
    offer: MenuItem,
    shown: Translation,
    documents: Mapping[Path, TextDocument],
    client: types.ClientCapabilities,
) -> types.WorkspaceEdit:
    """The offer as an edit. It names each open document's version, so a later one refuses it."""
    edits = {each.path: list(_text_edits(each, shown.codec)) for each in offer.changes}
    support = client.workspace and client.workspace.workspace_edit
    if not (support and support.document_changes):
        return types.WorkspaceEdit(changes={shown.uri(name): edits[name] for name in edits})

    def identifier(name: str) -> types.OptionalVersionedTextDocumentIdentifier:
        document = documents.get(shown.check.files.root / name)
        return types.OptionalVersionedTextDocumentIdentifier(
            uri=shown.uri(name), version=document.version if document else None
        )

    return types.WorkspaceEdit(
        document_changes=[types.TextDocumentEdit(identifier(name), edits[name]) for name in edits]
    )


def _text_edits(change: Change, codec: PositionCodec) -> Iterator[types.TextEdit]:
    before, after = split_lines(change.before), split_lines(change.after)

    def position(line: int) -> types.Position:
        if line and not before[line - 1].endswith(("\n", "\r")):
            return types.Position(line - 1, codec.client_num_units(before[line - 1]))
        return types.Position(line, 0)

    for start, end, new_start, new_end in differences(before, after):
        span = types.Range(position(start), position(end))
        yield types.TextEdit(span, "".join(after[new_start:new_end]))
