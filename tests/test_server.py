"""`autofix server`, driven over its standard streams by pygls's client."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from command_line import BUG, COMMAND, FIXED, report, tree, write
from lsprotocol import types
from pygls.lsp.client import LanguageClient
from pygls.workspace import TextDocument

from autofix.server.projects import OpenProject, OutdatedError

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
        self.published = asyncio.Queue()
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

    async def actions(self, name, diagnostic):
        document, context = (
            types.TextDocumentIdentifier(self.uri(name)),
            types.CodeActionContext([diagnostic]),
        )
        return await self.client.text_document_code_action_async(
            types.CodeActionParams(document, diagnostic.range, context)
        )

    def apply(self, name, action):
        document = TextDocument(self.uri(name), self.texts[name])
        for edit in reversed(action.edit.changes[self.uri(name)]):
            document.apply_change(types.TextDocumentContentChangePartial(edit.range, edit.new_text))
        self.type(name, document.source)


@asynccontextmanager
async def editing(folder):
    client = LanguageClient("editor", "1")
    editor = Editor(client, folder.resolve())
    await client.start_io(COMMAND, "server")
    try:
        await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
        client.initialized(types.InitializedParams())
        yield editor
    finally:
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()


@pytest.fixture
def in_editor(folder):
    write({"pyproject.toml": b"", "model.py": MODEL.encode(), "train.py": TRAIN.encode()})

    def run(story):
        async def session():
            async with editing(folder) as editor:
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
    for buffers in ({}, {root / "a.py": FIXED}, {root / "a.py": b"\n" + BUG}, {}):
        findings = project.check(buffers).findings
        assert findings and findings == OpenProject(root, is_cached=False).check(buffers).findings
        assert not any(each.fix for each in findings), "nobody asked for a fix"


def test_the_command_uses_what_the_server_has_learnt(folder):
    write({"pyproject.toml": b"", "a.py": BUG, "b.py": BUG})
    project = OpenProject(folder.resolve())
    project.check({})
    project.save()
    assert report("--statistics", ".")["statistics"]["cached_entries"] == 2
