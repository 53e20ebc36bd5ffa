"""`autofix server`, driven over its standard streams by pygls's client."""

import asyncio
import re
from contextlib import asynccontextmanager

import pytest
from command_line import BUG, COMMAND, FIXED, report, tree, write
from lsprotocol import types
from pygls.lsp.client import LanguageClient

from autofix.server.projects import OpenProject, OutdatedError
from autofix.server.scopes import scope_of

MODEL = "def build(layer, x):\n    h = layer(x).sigmoid()\n    return h\n"
FAULTY = MODEL.replace("    return", "    '😀'; h[:, 0] = 0\n    return")
TRAIN = """\
import torch
from model import build
y = build(torch.nn.Linear(3, 3), torch.ones(2, 3))
y.sum().backward()
"""


class Editor:
    def __init__(self, client, folder):
        self.client, self.folder, self.texts, self.version = client, folder, {}, 0
        self.published, self.messages = asyncio.Queue(), asyncio.Queue()
        self.registered, self.server = asyncio.Queue(), None
        client.feature(types.WINDOW_SHOW_MESSAGE)(lambda p: self.messages.put_nowait(p.message))
        client.feature(types.CLIENT_REGISTER_CAPABILITY)(lambda p: self.registered.put_nowait(p))
        client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda p: self.published.put_nowait(p)
        )

    def uri(self, name):
        return (self.folder / name).as_uri()

    def type(self, name, text):
        self.version += 1
        if name in self.texts:
            document = types.VersionedTextDocumentIdentifier(self.version, self.uri(name))
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(
                types.DidChangeTextDocumentParams(document, [change])
            )
        else:
            item = types.TextDocumentItem(self.uri(name), "python", self.version, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.texts[name] = text

    async def diagnostics(self, name):
        while (published := await asyncio.wait_for(self.published.get(), 60)).uri != self.uri(name):
            pass
        return list(published.diagnostics)

    async def actions(self, name, diagnostic, **context):
        document, context = (
            types.TextDocumentIdentifier(self.uri(name)),
            types.CodeActionContext([diagnostic], **context),
        )
        return await self.client.text_document_code_action_async(
            types.CodeActionParams(document, diagnostic.range, context)
        )

    async def resolve(self, action):
        return (await self.client.code_action_resolve_async(action)).edit

    def apply(self, name, action):
        self.type(name, edited(self.texts[name], action.edit.changes[self.uri(name)]))


def edited(text, edits):
    """Lines end where the protocol says, and columns count UTF-16 units."""
    starts = [0, *(each.end() for each in re.finditer("\r\n|\r|\n", text))]

    def offset(position):
        start = starts[position.line]
        before = text[start:].encode("utf-16-le")[: 2 * position.character]
        return start + len(before.decode("utf-16-le"))

    spans = [(offset(each.range.start), offset(each.range.end), each.new_text) for each in edits]
    for start, end, new in reversed(spans):
        text = text[:start] + new + text[end:]
    return text


@asynccontextmanager
async def editing(folder, capabilities=None, folders=()):
    client = LanguageClient("editor", "1")
    editor = Editor(client, folder.resolve())
    await client.start_io(COMMAND, "server")
    try:
        opened = [types.WorkspaceFolder(editor.uri(each), each) for each in folders]
        params = types.InitializeParams(
            capabilities or types.ClientCapabilities(), workspace_folders=opened
        )
        editor.server = (await client.initialize_async(params)).capabilities
        client.initialized(types.InitializedParams())
        yield editor
    finally:
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()


@pytest.fixture
def in_editor(folder):
    write({"pyproject.toml": b"", "model.py": MODEL.encode(), "train.py": TRAIN.encode()})

    def run(story, **options):
        async def session():
            async with editing(folder, **options) as editor:
                await story(editor)

        before = tree()
        asyncio.run(session())
        assert tree() == before, "the server wrote"

    return run


def test_open_edit_see_fix_and_see_it_go(in_editor):
    async def story(editor):
        editor.type("model.py", MODEL)
        assert await editor.diagnostics("model.py") == []
        editor.type("model.py", FAULTY)
        (found,) = await editor.diagnostics("model.py")
        assert (found.code, found.range.start) == ("indexed-write", types.Position(2, 10))
        assert found.related_information[-1].location.uri == editor.uri("train.py")

        document = types.TextDocumentIdentifier(editor.uri("model.py"))
        page = await editor.client.text_document_hover_async(
            types.HoverParams(document, found.range.start)
        )
        assert "## The repair" in page.contents.value

        fix, _ = await editor.actions("model.py", found)
        assert fix.is_preferred
        editor.apply("model.py", fix)
        assert await editor.diagnostics("model.py") == []
        assert ".clone()" in editor.texts["model.py"]

    in_editor(story)


def test_an_edit_elsewhere_a_syntax_error_and_an_ignore_comment(in_editor):
    async def story(editor):
        editor.type("train.py", TRAIN.replace("y.sum", "y += 1\ny.sum"))
        (found,) = await editor.diagnostics("train.py")
        editor.type("model.py", MODEL.replace("return h", "return h * 2"))
        assert await editor.diagnostics("train.py") == []
        editor.type("model.py", MODEL)
        assert await editor.diagnostics("train.py") == [found]

        editor.type("model.py", MODEL + "def (")
        assert await editor.diagnostics("train.py") == [found]
        valid = editor.texts["train.py"]
        editor.type("train.py", "(" + valid)
        assert not await editor.actions("train.py", found), "a fix for another text"
        assert editor.published.empty(), "the findings were cleared"

        editor.type("train.py", valid)
        await editor.diagnostics("train.py")
        editor.apply("train.py", (await editor.actions("train.py", found))[-1])
        assert await editor.diagnostics("train.py") == []
        editor.type("train.py", editor.texts["train.py"].replace("-assign]", "-asign]"))
        assert "`augmented-assign`" in (await editor.diagnostics("train.py"))[-1].message

    in_editor(story)


def test_an_unsafe_fix_is_marked_in_a_file_that_was_never_saved(in_editor):
    async def story(editor):
        for cut in (".data", ".detach()", ".item()"):  # the first two are outdated at once
            editor.type("new.py", TRAIN.replace("y.sum()", f"(y.sum() + y.norm(){cut})"))
        (found,) = await editor.diagnostics("new.py")
        assert (found.code, found.severity) == ("graph-cut", types.DiagnosticSeverity.Warning)
        fix, _ = await editor.actions("new.py", found)
        assert fix.title.startswith("(unsafe) ") and not fix.is_preferred
        assert editor.published.empty()

    in_editor(story)


def test_outdated_work_is_dropped_and_a_later_check_equals_a_cold_one(folder):
    write({"pyproject.toml": b"", "a.py": BUG, "b.py": BUG})
    root = folder.resolve()
    project = OpenProject(root)
    with pytest.raises(OutdatedError):
        project.check({}, lambda: True)
    for buffers in ({}, {root / "a.py": FIXED.decode()}, {root / "a.py": "\n" + BUG.decode()}, {}):
        findings = project.check(buffers).findings
        assert findings and findings == OpenProject(root, is_cached=False).check(buffers).findings
        assert not any(each.fix for each in findings), "nobody asked for a fix"


def test_the_command_uses_what_the_server_has_learnt(folder):
    write({"pyproject.toml": b"", "a.py": BUG, "b.py": BUG})
    project = OpenProject(folder.resolve())
    project.check({})
    project.save()
    assert report("--statistics", ".")["statistics"]["cached_entries"] == 2


SCRIPT = """\
import torch
layer = torch.nn.Linear(2, 2)
g = torch.tanh(layer(torch.ones(3, 2)))
g += 1
g.sum().backward()
"""
VERSIONED = types.ClientCapabilities(
    workspace=types.WorkspaceClientCapabilities(
        workspace_edit=types.WorkspaceEditClientCapabilities(document_changes=True),
        did_change_watched_files=types.DidChangeWatchedFilesClientCapabilities(True),
    )
)
RESOLVING = types.ClientCapabilities(
    text_document=types.TextDocumentClientCapabilities(
        code_action=types.CodeActionClientCapabilities(
            data_support=True, resolve_support=types.ClientCodeActionResolveOptions(["edit"])
        )
    )
)
AT_THE_CURSOR = {"trigger_kind": types.CodeActionTriggerKind.Automatic}


def test_odd_line_breaks_and_declared_encodings_move_no_position_and_no_edit(in_editor):
    heads = ["\f\n", "# a\x85b\n", "s = '\u2028\x0b\x1c'\n", "pass\r", "pass\r\n"]
    heads += ["# coding: gbk\n", "# coding: latin-1\n", "# coding: cp1251\n", "# coding: ascii\n"]

    async def story(editor):
        assert editor.server.text_document_sync.change == types.TextDocumentSyncKind.Full
        for head in heads:
            text = head + SCRIPT.replace("g += 1", "'\u2028é加И'; g += 1")
            editor.type("script.py", text)
            (found,) = await editor.diagnostics("script.py")
            assert found.range == types.Range(types.Position(4, 8), types.Position(4, 14)), head
            fix, ignore = (
                edited(text, each.edit.changes[editor.uri("script.py")])
                for each in await editor.actions("script.py", found)
            )
            assert fix == text.replace("g += 1", "g = g + 1")
            assert ignore == text.replace(")))\n", ")))\n# autofix: ignore[augmented-assign]\n")

    in_editor(story)


def test_what_is_checked_along_with_a_file(folder):
    installed = [
        "work/.venv/lib/site-packages/torch/linear.py",
        "work/env/bin/tool.py",
        "work/python/lib/json/decoder.py",
    ]
    own = ["work/a/one.py", "other/two.py"]
    marks = ["work/pyproject.toml", "work/pyvenv.cfg", "work/env/conda-meta/history"]
    marks += ["work/python/lib/os.py", "work/python/lib/encodings/utf_8.py"]
    write(dict.fromkeys([*installed, *own, *marks], b""))
    root = folder.resolve()
    work, one, two = root / "work", root / own[0], root / own[1]
    for folders in ([], [work]):
        assert [scope_of(root / each, folders) for each in installed] == [None] * 3
        assert scope_of(one, folders) == work
    assert scope_of(one, [work / "a"]) == work / "a"
    assert scope_of(two, [work]) is None
    (work / "linked").symlink_to(two.parent)
    assert scope_of(work / "linked/two.py", [work]) == scope_of(two, [])


def test_only_the_users_files_in_the_workspace_folders_are_checked(folder, in_editor):
    library, outside = "one/lib/site-packages/pack/a.py", "two/b.py"
    write(dict.fromkeys([library, outside, "one/c.py"], SCRIPT.encode()))
    write({"one/lib/site-packages/pack/__init__.py": b""})

    async def story(editor):
        for name in (library, outside, "one/c.py"):
            editor.type(name, SCRIPT)
        assert (await editor.published.get()).uri == editor.uri("one/c.py")
        one, two = ([types.WorkspaceFolder(editor.uri(each), each)] for each in ("one", "two"))
        editor.client.workspace_did_change_workspace_folders(
            types.DidChangeWorkspaceFoldersParams(types.WorkspaceFoldersChangeEvent(two, one))
        )
        assert await editor.diagnostics("one/c.py") == []
        assert len(await editor.diagnostics(outside)) == 1

    in_editor(story, folders=["one"])
    assert not list((folder / "one").rglob(".autofix"))


def test_an_edit_names_its_version_and_never_fits_a_file_that_has_changed(in_editor):
    async def story(editor):
        (watch,) = (await editor.registered.get()).registrations
        assert {"globPattern": "**/*.py"} in watch.register_options["watchers"]
        editor.type("script.py", SCRIPT)
        (found,) = await editor.diagnostics("script.py")
        (change,) = (await editor.actions("script.py", found))[0].edit.document_changes
        assert change.text_document.version == editor.version

        def report_change(text):
            write({"model.py": text.encode()})
            event = types.FileEvent(editor.uri("model.py"), types.FileChangeType.Changed)
            editor.client.workspace_did_change_watched_files(
                types.DidChangeWatchedFilesParams([event])
            )

        report_change(FAULTY)
        (found,) = await editor.diagnostics("model.py")
        (change,) = (await editor.actions("model.py", found))[0].edit.document_changes
        assert change.text_document.version is None
        write({"model.py": b"\n" + FAULTY.encode()})
        assert not await editor.actions("model.py", found)
        report_change(MODEL)
        assert await editor.diagnostics("model.py") == []

    in_editor(story, capabilities=VERSIONED)


def test_a_fix_is_sought_only_when_wanted_and_is_made_for_the_latest_text(in_editor):
    async def story(editor):
        declared = editor.server.code_action_provider
        assert (list(declared.code_action_kinds), declared.resolve_provider) == (["quickfix"], True)
        editor.type("script.py", SCRIPT)
        (found,) = await editor.diagnostics("script.py")
        assert not await editor.actions("script.py", found, only=["source.organizeImports"])
        search, ignore = await editor.actions("script.py", found, **AT_THE_CURSOR)
        fix, _ = await editor.actions("script.py", found, only=["quickfix"])
        assert search.title.startswith("Look for a safe fix") and fix.is_preferred
        assert fix.edit is None

        editor.type("script.py", text := "\n\n" + SCRIPT)
        results = [
            edited(text, (await editor.resolve(each)).changes[editor.uri("script.py")])
            for each in (search, fix, ignore)
        ]
        assert results[:2] == [text.replace("g += 1", "g = g + 1")] * 2
        assert "ignore[augmented-assign]\ng += 1" in results[2]
        editor.type("script.py", results[0])
        assert await editor.resolve(fix) is None
        assert "the code has changed" in await editor.messages.get()

    in_editor(story, capabilities=RESOLVING)


def test_the_search_for_a_safe_fix_never_applies_an_unsafe_one(in_editor):
    async def story(editor):
        editor.type("new.py", TRAIN.replace("y.sum()", "(y.sum() + y.norm().item())"))
        (found,) = await editor.diagnostics("new.py")
        search, _ = await editor.actions("new.py", found, **AT_THE_CURSOR)
        assert await editor.resolve(search) is None
        assert "no safe fix" in await editor.messages.get()
        fix, _ = await editor.actions("new.py", found, **AT_THE_CURSOR)
        assert fix.title.startswith("(unsafe) ") and await editor.resolve(fix)

    in_editor(story, capabilities=RESOLVING)
