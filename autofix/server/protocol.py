"""The conversation with the editor. All analysis runs in one other thread."""

from __future__ import annotations

import asyncio
import gc
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path, uri_scheme

from autofix import __version__
from autofix.engine.cpython import deep_recursion
from autofix.model.findings import Finding, Fix
from autofix.rule import load_rules
from autofix.server.projects import OpenProject, OutdatedError, scope_of
from autofix.server.translation import Translation
from autofix.syntax.parsing import UnparsableError, parse
from autofix.workspace.errors import WorkspaceError

_Result = TypeVar("_Result")
_PAUSE_SECONDS = 0.2
"""A keystroke within this time takes the place of the one before it."""
_STACK_BYTES = 64 * 1024 * 1024
"""A thread's default is too small for the deepest syntax on macOS and Windows."""
_CHECKS_PER_COLLECTION = 20


@dataclass(eq=False)
class _Scope:
    project: OpenProject
    edits: int = 0
    checked: int = -1
    """The count of edits as of which `shown` holds."""
    shown: Translation | None = None
    published: set[str] = field(default_factory=set)
    fixes: dict[str, list[Fix]] = field(default_factory=dict)
    """By fingerprint, those that were asked for since the last edit."""
    complaint: str = ""
    task: asyncio.Task[None] | None = None


class Server:
    def __init__(self) -> None:
        self._server = LanguageServer("autofix", __version__)
        self._worker = ThreadPoolExecutor(1)
        self._scopes: dict[Path, _Scope] = {}
        self._uris: dict[Path, str] = {}
        """The open documents, as the editor spells them."""
        self._parsable: dict[Path, bytes] = {}
        """The latest text of each that had no syntax error. Only the worker touches it."""
        self._checks = 0
        handlers: dict[str, Callable[[Any], Any]] = {
            types.TEXT_DOCUMENT_DID_OPEN: self._changed,
            types.TEXT_DOCUMENT_DID_CHANGE: self._changed,
            types.TEXT_DOCUMENT_DID_SAVE: partial(self._changed, is_saved=True),
            types.TEXT_DOCUMENT_DID_CLOSE: partial(self._changed, is_open=False),
            types.WORKSPACE_DID_CHANGE_WATCHED_FILES: self._changed_on_disk,
            types.TEXT_DOCUMENT_CODE_ACTION: self._actions,
            types.TEXT_DOCUMENT_HOVER: self._hover,
            types.SHUTDOWN: self._shut_down,
        }
        for method, handler in handlers.items():
            self._server.feature(method)(_as_function(handler))

    def serve(self) -> None:
        threading.stack_size(_STACK_BYTES)
        self._server.start_io()

    async def _in_worker(self, work: Callable[[], _Result]) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self._worker, work)

    def _scope_for(self, uri: str) -> tuple[Path, _Scope] | None:
        name = to_fs_path(uri) if uri_scheme(uri) == "file" else None
        if name is None or not name.endswith(".py"):
            return None
        path = Path(os.path.realpath(name))
        if (scope := scope_of(path)) not in self._scopes:
            self._scopes[scope] = _Scope(OpenProject(scope))
        return path, self._scopes[scope]

    async def _changed(self, params: Any, *, is_open: bool = True, is_saved: bool = False) -> None:
        if found := self._scope_for(uri := params.text_document.uri):
            path, scope = found
            self._uris[path] = uri
            if not is_open:
                del self._uris[path]
            self._schedule(scope, is_saved=is_saved)

    async def _changed_on_disk(self, params: Any) -> None:
        for scope in self._scopes.values():
            self._schedule(scope)

    async def _shut_down(self, params: None) -> None:
        for scope in self._scopes.values():
            scope.edits += 1
        for scope in list(self._scopes.values()):
            await self._in_worker(scope.project.save)

    def _schedule(self, scope: _Scope, *, is_saved: bool = False) -> None:
        scope.edits += 1
        scope.fixes = {}
        scope.task = asyncio.ensure_future(self._check(scope, scope.edits, is_saved=is_saved))

    def _texts(self) -> dict[Path, str]:
        document = self._server.workspace.get_text_document
        return {path: document(uri).source for path, uri in self._uris.items()}

    def _buffers(self, texts: dict[Path, str]) -> tuple[dict[Path, bytes], set[Path]]:
        """And the documents with a syntax error, for which an earlier text stands in."""
        broken = set()
        for path, text in texts.items():
            if (content := text.encode(errors="replace")) != self._parsable.get(path):
                try:
                    with deep_recursion():
                        parse(text)
                    self._parsable[path] = content
                except UnparsableError:
                    broken.add(path)
        self._parsable = {path: each for path, each in self._parsable.items() if path in texts}
        return dict(self._parsable), broken

    async def _check(self, scope: _Scope, edits: int, *, is_saved: bool) -> None:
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
            self._publish(
                scope, translation, {self._uris[each] for each in broken & self._uris.keys()}
            )
            scope.shown, scope.checked, scope.complaint = translation, edits, ""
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
            shown = types.ShowMessageParams(types.MessageType.Error, f"autofix: {message}")
            self._server.window_show_message(shown)

    def _uri_of(self, path: Path) -> str:
        return self._uris.get(path) or path.as_uri()

    def _publish(self, scope: _Scope, translation: Translation, broken: set[str]) -> None:
        """A document with a syntax error keeps what it has, which the editor moves along."""
        found = translation.diagnostics(self._uris.keys())
        files = translation.check.files
        own = {self._uris[p] for name in files.targets if (p := files.root / name) in self._uris}
        for uri in sorted((found.keys() | scope.published | own) - broken):
            params = types.PublishDiagnosticsParams(uri, found.get(uri, []))
            self._server.text_document_publish_diagnostics(params)
        scope.published = found.keys() | (scope.published & broken)

    async def _findings_at(
        self, uri: str, span: types.Range
    ) -> tuple[_Scope | None, list[Finding]]:
        """Once the latest edit has been checked, and only if the document is what was checked."""
        path, scope = self._scope_for(uri) or (None, None)
        if scope and scope.task and scope.checked != scope.edits:
            await asyncio.shield(scope.task)
        if not (path and scope and (shown := scope.shown) and scope.checked == scope.edits):
            return None, []
        findings = [
            each
            for each in shown.findings_in(uri)
            if shown.range(each.place).start.line <= span.end.line
            and span.start.line <= shown.range(each.place).end.line
        ]
        return scope, [each for each in findings if self._is_current(shown, each.place.path)]

    def _is_current(self, shown: Translation, name: str) -> bool:
        files = shown.check.files
        return self._texts().get(files.root / name) in (None, files.sources[name])

    async def _actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        scope, findings = await self._findings_at(params.text_document.uri, params.range)
        if scope is None or (shown := scope.shown) is None:
            return []
        edits, known, actions = scope.edits, scope.fixes, list[types.CodeAction | None]()

        def seek(finding: Finding) -> list[Fix]:
            return scope.project.fixes(dict(self._parsable), finding, lambda: scope.edits != edits)

        for finding in findings:
            try:
                if finding.fingerprint not in known:
                    known[finding.fingerprint] = await self._in_worker(partial(seek, finding))
            except (OutdatedError, WorkspaceError):
                return []
            actions += [
                shown.quick_fix(finding, fix)
                for fix in known[finding.fingerprint]
                if all(self._is_current(shown, change.path) for change in fix.changes)
            ]
        actions += map(shown.ignore_action, findings)
        return [each for each in actions if each and scope.edits == edits]

    async def _hover(self, params: types.HoverParams) -> types.Hover | None:
        span = types.Range(params.position, params.position)
        _, findings = await self._findings_at(params.text_document.uri, span)
        names = {finding.rule for finding in findings}
        pages = [f"# {rule.name}\n\n{rule.page}" for rule in load_rules() if rule.name in names]
        content = types.MarkupContent(types.MarkupKind.Markdown, "\n".join(pages))
        return types.Hover(content) if pages else None


def _as_function(handler: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """pygls sets attributes on a handler, which a bound method does not allow."""

    async def handle(params: Any) -> Any:
        return await handler(params)

    return handle
