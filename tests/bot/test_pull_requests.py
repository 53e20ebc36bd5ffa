"""What is offered, and the bot's manners afterwards."""

import json

import pytest

from autofix.bot.marker import read_marker

from .fake_github import Answer
from .programs import BOTH, REPAIRED, SAFE, UNSAFE

MOVED = SAFE.replace("randn(4, 3)", "randn(8, 3)")


def branch(github, number=1):
    return github.pulls[number - 1]["head"]["ref"]


def test_body_explains_the_bug_and_what_is_left(github, clone, bot):
    clone.push({"train.py": BOTH})
    assert "1 with an unsafe fix" in bot().output
    (pull,) = github.pulls
    assert (pull["title"], pull["draft"]) == ("Fix an autograd bug in train.py", False)
    file = f"{github.site}/lab/models/blob/{clone.tips()['main']}/train.py"
    for role, line in (("Save", 7), ("Write", 8), ("Backward", 10)):
        assert f"- {role}: [`train.py:{line}`]({file}#L{line})" in pull["body"]
    assert "modified by an inplace operation" in pull["body"]
    assert "Why it is safe" in pull["body"]
    assert "`# autofix: ignore[augmented-assign]`" in pull["body"]
    assert "carried-state" in pull["body"].partition("Not fixed here")[2]


def test_unsafe_fixes_are_drafts_stacked_only_where_needed(github, clone, bot):
    clone.push({"both.py": BOTH, "rnn.py": UNSAFE})
    bot("--unsafe-fixes")
    shapes = [(pull["draft"], pull["base"]["ref"]) for pull in github.pulls]
    assert shapes == [(False, "main"), (True, branch(github)), (True, "main")]
    assert "detach" not in clone.show(branch(github), "both.py")
    assert "What changes" in github.pulls[1]["body"]
    assert bot().output.count("no --unsafe-fixes") == 2

    # The safe fix still merges, but the draft must be built on today's file.
    clone.push({"both.py": BOTH.replace("randn(5,", "randn(6,")})
    assert bot("--unsafe-fixes").output.count("Updated") == 2
    assert "randn(6," in clone.show(branch(github, 2), "both.py")

    clone.push({"both.py": clone.show(branch(github), "both.py")})
    bot("--unsafe-fixes")
    assert [pull["state"] for pull in github.pulls] == ["closed", "open", "open"]
    assert github.pulls[1]["base"]["ref"] == "main"


def test_branch_moves_only_when_it_must(github, clone, bot):
    clone.push({"train.py": SAFE})
    bot()
    tip = clone.tips()[branch(github)]
    clone.push({"train.py": f"# A model.\n{SAFE}", "README": "Read me."})
    assert "Up to date" in bot().output
    assert clone.tips()[branch(github)] == tip and len(github.writes) == 1
    clone.push({"train.py": MOVED})
    assert "Updated" in bot().output
    assert clone.show(branch(github), "train.py") == MOVED.replace("+= 1", "= out + 1")


@pytest.mark.parametrize("base", [MOVED, REPAIRED], ids=["update", "close"])
def test_commit_pushed_during_the_run_is_kept(github, clone, bot, base):
    clone.push({"train.py": SAFE})
    bot()
    clone.push({"train.py": base})

    def push_meanwhile(serve):
        clone.push({"notes.txt": "mine"}, branch(github))
        return serve()

    github.once("GET", "/pulls", push_meanwhile)
    assert "during this run" in bot().output
    assert clone.show(branch(github), "notes.txt") == "mine"
    assert len(github.writes) == 1


def test_amended_commit_is_kept(github, clone, bot):
    clone.push({"train.py": SAFE})
    bot()
    clone.git("checkout", "--detach", clone.tips()[branch(github)])
    (clone.folder / "train.py").write_text(REPAIRED + "print(out)\n")
    clone.git("commit", "--all", "--amend", "--no-edit")
    clone.git("push", "--force", "origin", f"HEAD:{branch(github)}")
    assert "someone has committed" in bot().output
    assert "print(out)" in clone.show(branch(github), "train.py")


def test_declined_fix_stays_out_of_later_pull_requests(github, clone, bot):
    clone.push({"train.py": SAFE})
    bot()
    github.pulls[0]["state"] = "closed"
    second = SAFE.replace("out", "other")
    clone.push({"train.py": SAFE + second})
    bot()
    assert clone.show(branch(github, 2), "train.py") == SAFE + REPAIRED.replace("out", "other")


def test_bug_that_returns_is_offered_again(github, clone, bot):
    for text in (SAFE, REPAIRED, SAFE):
        clone.push({"train.py": text})
        bot()
    assert [pull["state"] for pull in github.pulls] == ["closed", "open"]


def test_strangers_marker_declines_nothing(github, clone, bot):
    clone.push({"train.py": SAFE})
    bot()
    github.pulls[0] |= {"state": "closed", "user": {"login": "stranger"}}
    github.pulls[0]["head"]["repo"]["full_name"] = "stranger/models"
    assert "Opened" in bot().output


def test_pull_request_without_its_marker_is_respected(github, clone, bot):
    clone.push({"train.py": SAFE})
    bot()
    github.pulls[0] |= {"state": "closed", "body": "No, thanks."}
    assert "removed its marker" in bot().output
    assert len(github.pulls) == 1


def test_bug_that_is_out_of_sight_is_not_taken_for_gone(github, clone, bot):
    clone.push({"train.py": SAFE, "tools/plot.py": "x = 1\n"})
    bot()
    assert "belongs to a run on ." in bot(path="tools").output
    clone.push({"train.py": SAFE + "def (:\n"})
    assert "one of its files was skipped" in bot().output
    assert github.pulls[0]["state"] == "open"


def test_cap_counts_what_is_already_open(github, clone, bot):
    clone.push({"a.py": SAFE, "b.py": SAFE})
    for _ in range(2):
        assert "Held back by --max-prs 1" in bot("--max-prs", "1").output
    assert len(github.pulls) == 1


def test_dry_run_changes_nothing_and_needs_no_token(github, clone, bot, monkeypatch):
    clone.push({"train.py": BOTH})
    monkeypatch.delenv("AUTOFIX_TOKEN")
    output = bot("--dry-run", "--unsafe-fixes").output
    assert "Would open a pull request" in output and "Would open a draft" in output
    assert "+    out = out + 1" in output
    assert not github.writes and list(clone.tips()) == ["main"]


def test_next_run_finishes_one_that_was_cut_off(github, clone, bot):
    clone.push({"train.py": SAFE})
    github.once("POST", "/pulls", Answer(403, {"message": "Resource not accessible"}))
    assert "lacks the permission" in bot(status=2).output
    pushed = clone.tips()
    assert "Opened" in bot().output
    assert clone.tips() == pushed and branch(github) in pushed


def test_configuration_comments_and_notebooks_are_honoured(github, clone, bot):
    cell = {"cell_type": "code", "metadata": {}, "source": SAFE.splitlines(keepends=True)}
    notebook = json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}, indent=1)
    files = {
        "pyproject.toml": '[tool.autofix]\nexclude = ["old"]\n',
        "old/train.py": SAFE,
        "quiet.py": SAFE.replace("+= 1", "+= 1  # autofix: ignore[augmented-assign]"),
        "demo.ipynb": notebook,
    }
    clone.push(files)
    bot()
    (pull,) = github.pulls
    assert "cell 1, line 8" in pull["body"]
    assert clone.show(branch(github), "demo.ipynb") == notebook.replace("+= 1", "= out + 1")


def test_only_the_fixed_bytes_change(github, clone, bot):
    content = ("# coding: latin-1\n# café $Id$\n" + SAFE).replace("\n", "\r\n").encode("latin-1")
    clone.push({"train.py": content})
    (clone.folder / "train.py").chmod(0o755)
    clone.push({"sub/.keep": ""})
    bot()
    fixed = clone.show(branch(github), "train.py").encode(errors="surrogateescape")
    assert fixed == content.replace(b"+= 1", b"= out + 1")
    assert clone.git("ls-tree", f"origin/{branch(github)}", "train.py").startswith("100755")


def test_checkout_is_untouched_and_no_hook_or_filter_runs(github, clone, bot, tmp_path):
    witness = tmp_path / "ran"
    source = f"open({str(witness)!r}, 'w')\n{SAFE}"
    clone.push({"train.py": source, ".gitattributes": "*.py filter=spy eol=crlf\n"})
    (clone.folder / "train.py").write_text("unfinished work")
    (tmp_path / "hooks").mkdir()
    for name in ("pre-push", "post-checkout", "reference-transaction", "post-index-change", "spy"):
        (tmp_path / "hooks" / name).write_text(f"#!/bin/sh\ntouch {witness}\n")
        (tmp_path / "hooks" / name).chmod(0o755)
    (tmp_path / "gitconfig").write_text(
        f'[core]\nhooksPath = {tmp_path}/hooks\n[filter "spy"]\nsmudge = {tmp_path}/hooks/spy\n'
    )

    def snapshot():
        return {path: path.read_bytes() for path in clone.folder.rglob("*") if path.is_file()}

    before = snapshot()
    assert "Opened" in bot().output
    assert snapshot() == before and not witness.exists()
    (tmp_path / "gitconfig").unlink()
    assert clone.show(branch(github), "train.py") == source.replace("+= 1", "= out + 1")


def test_odd_file_name_stays_text(github, clone, bot):
    name = "fixes #1 @lab `x` --> [skip ci].py"
    clone.push({name: SAFE})
    bot()
    (pull,) = github.pulls
    assert pull["title"] == "Fix an autograd bug in fixes__1__lab__x__--___skip_ci_.py"
    assert branch(github).startswith("autofix/safe/fixes-1-lab-x-skip-ci-")
    assert read_marker(pull["body"]).paths == [name]
    assert f"``{name}:8``" in pull["body"]
    assert clone.show(branch(github), name) == REPAIRED
