"""The conversation with the editor. All analysis runs in one other thread."""

from __future__ import annotations

import asyncio
import gc
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from autofix import __version__
from autofix.engine.cpython import deep_recursion
from autofix.model.configuration import DATA_SUFFIXES
from autofix.model.findings import Finding
from autofix.rule import load_rules
from autofix.server import actions
from autofix.server.actions import MenuItem
from autofix.server.projects import OpenProject, OutdatedError
from autofix.server.scopes import is_installed, path_of, resolved, scope_of
from autofix.server.translation import Translation
from autofix.syntax.parsing import UnparsableError, parse
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.texts import ProjectTexts

_Result = TypeVar("_Result")
_PAUSE_SECONDS = 0.2
"""A keystroke within this time takes the place of the one before it."""
_STACK_BYTES = 64 * 1024 * 1024
"""A thread's default is too small for the deepest syntax on macOS and Windows."""
_CHECKS_PER_COLLECTION = 20
_WATCHED = (
    "**/*.py",
    "**/*.ipynb",
    "**/.gitignore",
    "**/setup.cfg",
    "**/requirements.txt",
    *(f"**/*{suffix}" for suffix in DATA_SUFFIXES),
)
"""The sources, and the files that hold settings, a configuration or a pin on torch."""


@dataclass(eq=False)
class _Scope:
    project: OpenProject
    edits: int = 0
    checked: int = -1
    """The count of edits as of which `shown` holds."""
    shown: Translation | None = None
    published: set[str] = field(default_factory=set)
    fixes: dict[str, list[MenuItem]] = field(default_factory=dict)
    """The fixes that were asked for since the last edit, by their finding's fingerprint."""
    is_save_due: bool = False
    complaint: str = ""
    task: asyncio.Task[None] | None = None


class Server:
    def __init__(self) -> None:
        # pygls applies a partial change with `str.splitlines`, which also splits at a form feed.
        whole_text = types.TextDocumentSyncKind.Full
        self._server = LanguageServer("autofix", __version__, text_document_sync_kind=whole_text)
        self._worker = ThreadPoolExecutor(1)
        self._scopes: dict[Path, _Scope] = {}
        self._documents: dict[Path, TextDocument] = {}
        """The open ones, by resolved path. pygls keeps their text and version up to date."""
        self._parsable: dict[Path, str] = {}
        """The latest text of each that had no syntax error. Only the worker touches it."""
        self._checks = 0
        handlers: dict[str, Callable[[Any], Any]] = {
            types.INITIALIZED: self._watch_files,
            types.TEXT_DOCUMENT_DID_OPEN: self._changed,
            types.TEXT_DOCUMENT_DID_CHANGE: self._changed,
            types.TEXT_DOCUMENT_DID_SAVE: partial(self._changed, is_saved=True),
            types.TEXT_DOCUMENT_DID_CLOSE: partial(self._changed, is_open=False),
            types.WORKSPACE_DID_CHANGE_WATCHED_FILES: self._changed_on_disk,
            types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS: self._folders_changed,
            types.CODE_ACTION_RESOLVE: self._resolve,
            types.TEXT_DOCUMENT_HOVER: self._hover,
            types.SHUTDOWN: self._shut_down,
        }
        for method, handler in handlers.items():
            self._server.feature(method)(_as_function(handler))
        options = types.CodeActionOptions([actions.KIND], resolve_provider=True)
        self._server.feature(types.TEXT_DOCUMENT_CODE_ACTION, options)(_as_function(self._actions))

    def serve(self) -> None:
        threading.stack_size(_STACK_BYTES)
        self._server.start_io()

    async def _in_worker(self, work: Callable[[], _Result]) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self._worker, work)

    async def _watch_files(self, params: Any) -> None:
        workspace = self._server.client_capabilities.workspace
        support = workspace and workspace.did_change_watched_files
        if support and support.dynamic_registration:
            watchers = [types.FileSystemWatcher(pattern) for pattern in _WATCHED]
            options = types.DidChangeWatchedFilesRegistrationOptions(watchers)
            watch = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
            self._server.client_register_capability(types.RegistrationParams([watch]))

    def _folders(self) -> list[Path]:
        workspace = self._server.workspace
        uris = [each.uri for each in workspace.folders.values()] or [workspace.root_uri or ""]
        return [path for uri in uris if (path := path_of(uri))]

    def _scope_for(self, uri: str) -> _Scope | None:
        path = _source_path(uri)
        if path is None or (scope := scope_of(path, self._folders())) is None:
            return None
        if scope not in self._scopes:
            self._scopes[scope] = _Scope(OpenProject(scope))
        return self._scopes[scope]

    async def _changed(self, params: Any, *, is_open: bool = True, is_saved: bool = False) -> None:
        if path := _source_path(uri := params.text_document.uri):
            if is_open:
                self._documents[resolved(path)] = self._server.workspace.get_text_document(uri)
            else:
                self._documents.pop(resolved(path), None)
        if scope := self._scope_for(uri):
            scope.is_save_due |= is_saved
            self._schedule(scope)

    async def _changed_on_disk(self, params: types.DidChangeWatchedFilesParams) -> None:
        paths = [resolved(path) for each in params.changes if (path := path_of(each.uri))]
        for top, scope in self._scopes.items():
            if not all(is_installed(path, top) for path in paths):
                self._schedule(scope)

    async def _folders_changed(self, params: Any) -> None:
        for top, scope in list(self._scopes.items()):
            if scope_of(top, self._folders()) != top:
                del self._scopes[top]
                scope.edits += 1
                for uri in scope.published:
                    cleared = types.PublishDiagnosticsParams(uri, [])
                    self._server.text_document_publish_diagnostics(cleared)
        for document in self._documents.values():
            if found := self._scope_for(document.uri):
                self._schedule(found)

    async def _shut_down(self, params: None) -> None:
        for scope in self._scopes.values():
            scope.edits += 1
        for scope in list(self._scopes.values()):
            await self._in_worker(scope.project.save)

    def _schedule(self, scope: _Scope) -> None:
        scope.edits += 1
        scope.fixes = {}
        scope.task = asyncio.ensure_future(self._check(scope, scope.edits))

    def _texts(self) -> dict[Path, str]:
        return {path: document.source for path, document in self._documents.items()}

    def _buffers(self, texts: dict[Path, str]) -> tuple[dict[Path, str], set[Path]]:
        """The texts to analyse, and the broken documents, for which earlier texts stand in."""
        broken = set()
        for path, text in texts.items():
            if text != self._parsable.get(path):
                try:
                    with deep_recursion():
                        parse(text)
                    self._parsable[path] = text
                except UnparsableError:
                    broken.add(path)
        self._parsable = {path: each for path, each in self._parsable.items() if path in texts}
        return dict(self._parsable), broken

    async def _check(self, scope: _Scope, edits: int) -> None:
        def is_outdated() -> bool:
            return scope.edits != edits

        await asyncio.sleep(_PAUSE_SECONDS)
        if is_outdated():
            return
        texts = self._texts()
        try:
            buffers, broken = await self._in_worker(partial(self._buffers, texts))
            check = await self._in_worker(partial(scope.project.check, buffers, is_outdated))
        except OutdatedError:
            return
        except (WorkspaceError, OSError) as error:
            self._complain(scope, str(error))
            return
        if not is_outdated():
            translation = Translation(check, self._server.workspace.position_codec, self._uri_of)
            self._publish(scope, translation, set(map(self._uri_of, broken)))
            scope.shown, scope.checked, scope.complaint = translation, edits, ""
        is_saved, scope.is_save_due = scope.is_save_due, False
        await self._in_worker(partial(self._tidy, scope, is_saved=is_saved))

    def _tidy(self, scope: _Scope, *, is_saved: bool) -> None:
        self._checks += 1
        if is_saved:
            scope.project.save()
        if self._checks % _CHECKS_PER_COLLECTION == 0:
            gc.collect()  # an analysis leaves its cycles where Python seldom looks

    def _complain(self, scope: _Scope, message: str) -> None:
        if message != scope.complaint:
            scope.complaint = message
            self._tell(types.MessageType.Error, message)

    def _tell(self, level: types.MessageType, message: str) -> None:
        self._server.window_show_message(types.ShowMessageParams(level, f"autofix: {message}"))

    def _uri_of(self, path: Path) -> str:
        return self._documents[path].uri if path in self._documents else path.as_uri()

    def _publish(self, scope: _Scope, translation: Translation, broken: set[str]) -> None:
        """A document with a syntax error keeps what it has, which the editor moves along."""
        found = translation.diagnostics(self._documents.keys())
        files = translation.check.files
        own = {translation.uri(n) for n in files.targets if files.root / n in self._documents}
        for uri in sorted((found.keys() | scope.published | own) - broken):
            params = types.PublishDiagnosticsParams(uri, found.get(uri, []))
            self._server.text_document_publish_diagnostics(params)
        scope.published = found.keys() | (scope.published & broken)

    async def _findings_in(self, uri: str) -> tuple[_Scope, Translation, list[Finding]] | None:
        """Once the latest edit has been checked, and only if the document is what was checked."""
        scope = self._scope_for(uri)
        while scope and scope.task and scope.checked != scope.edits and not scope.task.done():
            await asyncio.shield(scope.task)
        if not (scope and (shown := scope.shown) and scope.checked == scope.edits):
            return None
        findings, files = shown.findings_in(uri), shown.check.files
        names = {each.place.path for each in findings}
        is_current = all(self._text_now(shown, name) == files.sources[name] for name in names)
        return (scope, shown, findings) if is_current else None

    def _text_now(self, shown: Translation, name: str) -> str:
        """A closed file is read again, because not every editor reports changes on disk."""
        return ProjectTexts(shown.check.files.root, [name], self._texts())[name]

    def _applies(self, shown: Translation, offer: MenuItem) -> bool:
        return all(self._text_now(shown, each.path) == each.before for each in offer.changes)

    async def _fixes(self, scope: _Scope, shown: Translation, finding: Finding) -> list[MenuItem]:
        edits, kept = scope.edits, scope.fixes

        def seek() -> list[MenuItem]:
            fixes = scope.project.fixes(dict(self._parsable), finding, lambda: scope.edits != edits)
            return list(actions.fix_offers(fixes))

        offers = kept.get(finding.fingerprint)
        if offers is None or not all(self._applies(shown, each) for each in offers):
            try:
                offers = kept[finding.fingerprint] = await self._in_worker(seek)
            except (OutdatedError, WorkspaceError):
                return []
        return offers if scope.edits == edits else []

    def _edit(self, shown: Translation, offer: MenuItem) -> types.WorkspaceEdit:
        client = self._server.client_capabilities
        return actions.workspace_edit(offer, shown, self._documents, client)

    async def _actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        uri = params.text_document.uri
        if not actions.is_wanted(params.context) or not (found := await self._findings_in(uri)):
            return []
        scope, shown, findings = found
        edits, findings = scope.edits, shown.on_lines(findings, params.range)
        resolves = actions.resolves_edits(self._server.client_capabilities)
        # An editor asks at each move of the cursor, and a search for fixes can take seconds.
        defers = resolves and params.context.trigger_kind == types.CodeActionTriggerKind.Automatic
        offers: list[tuple[Finding, MenuItem]] = []
        for finding in findings:
            if defers and finding.fingerprint not in scope.fixes:
                offers.append((finding, actions.search_offer(finding)))
            else:
                offers += [(finding, each) for each in await self._fixes(scope, shown, finding)]
        sources = shown.check.files.sources
        offers += [
            (each, actions.ignore_offer(each, sources[each.place.path])) for each in findings
        ]
        return [
            types.CodeAction(
                offer.title,
                actions.KIND,
                [shown.diagnostic(finding)],
                offer.is_safe_fix,
                edit=None if resolves else self._edit(shown, offer),
                data={"uri": uri, "fingerprint": finding.fingerprint},
            )
            for finding, offer in offers
            if scope.edits == edits and self._applies(shown, offer)
        ]

    async def _resolve(self, action: types.CodeAction) -> types.CodeAction:
        """The edit is made for the text as it is now, however long the editor kept the action."""
        if action.edit is not None or action.data is None:
            return action
        refusal = "the code has changed since this action was offered. Ask for quick fixes again."
        if found := await self._findings_in(action.data["uri"]):
            scope, shown, findings = found
            for finding in (f for f in findings if f.fingerprint == action.data["fingerprint"]):
                offers = [
                    actions.ignore_offer(finding, shown.check.files.sources[finding.place.path])
                ]
                if action.title != offers[0].title:
                    offers = await self._fixes(scope, shown, finding)
                if action.title == actions.search_offer(finding).title:
                    offers = [each for each in offers if each.is_safe_fix]
                    refusal = "no safe fix was found. Ask for quick fixes again to see any other."
                else:
                    offers = [each for each in offers if each.title == action.title]
                if offers and self._applies(shown, offers[0]):
                    action.edit = self._edit(shown, offers[0])
                    return action
        self._tell(types.MessageType.Warning, refusal)
        return action

    async def _hover(self, params: types.HoverParams) -> types.Hover | None:
        if not (found := await self._findings_in(params.text_document.uri)):
            return None
        _, shown, findings = found
        span = types.Range(params.position, params.position)
        names = {finding.rule for finding in shown.on_lines(findings, span)}
        pages = [f"# {rule.name}\n\n{rule.page}" for rule in load_rules() if rule.name in names]
        content = types.MarkupContent(types.MarkupKind.Markdown, "\n".join(pages))
        return types.Hover(content) if pages else None


def _source_path(uri: str) -> Path | None:
    path = path_of(uri)
    return path if path and path.suffix == ".py" else None


def _as_function(handler: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """pygls sets attributes on a handler, which a bound method does not allow."""

    async def handle(params: Any) -> Any:
        return await handler(params)

    return handle
