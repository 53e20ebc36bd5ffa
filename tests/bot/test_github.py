"""What GitHub does and Gitea does not: forks that take time, scopes, rulesets and throttling."""

from .fake_github import ROOT, Answer, invalid
from .people import autofix, git
from .programs import SAFE


def test_a_fork_is_waited_for_and_then_used(github, clone, bot, waits):
    clone.push({"train.py": SAFE})
    github.permissions["push"] = False
    for _ in range(12):
        github.once("GET", "/helper/models/branches/main", Answer(404, {"message": "Not Found"}))
    assert "Forked to helper/models" in bot("--fork").output
    assert sum(waits) > 200 and github.versions == {"2022-11-28"}
    assert github.pulls[0]["head"]["repo"]["full_name"] == "helper/models"
    assert "Opened" not in bot("--fork").output


def test_a_renamed_fork_is_found_without_listing_all_forks(github, clone, bot):
    clone.push({"train.py": SAFE})
    github.fork("helper/my-models")
    bot("--fork")
    assert github.pulls[0]["head"]["repo"]["full_name"] == "helper/my-models"
    assert not any(path == f"{ROOT}/forks" for _, path in github.requests)


def test_a_stale_fork_and_a_changed_workflow_name_the_scope(github, clone, bot):
    clone.push({"train.py": SAFE})
    github.fork()
    clone.push({".github/workflows/ci.yml": "on: push\n"})
    github.lacks_workflow_scope = True
    assert "sync your fork with its upstream" in bot("--fork", status=2).output


def test_a_rule_that_demands_signatures_is_quoted(github, clone, bot):
    clone.push({"train.py": SAFE})
    github.demands_signatures = True
    assert "verified signatures" in bot(status=2).output


def test_throttling_by_422_is_waited_out(github, clone, bot, waits):
    clone.push({"train.py": SAFE})
    github.is_private = True
    github.once("POST", "/pulls", invalid("was submitted too quickly"))
    assert "Opened" in bot().output and 60 in waits


def test_refusals_name_the_field_and_the_setting(github, clone, bot):
    clone.push({"train.py": SAFE})
    errors = [{"field": "base", "code": "invalid"}]
    github.once("POST", "/pulls", Answer(422, {"message": "Validation Failed", "errors": errors}))
    assert "base invalid" in bot(status=2).output
    said = "GitHub Actions is not permitted to create or approve pull requests."
    github.once("POST", "/pulls", Answer(403, {"message": said}))
    assert "Allow GitHub Actions to create" in bot(status=2).output


def test_from_a_shallow_checkout_history_is_fetched_only_when_needed(github, clone, tmp_path):
    clone.push({"train.py": SAFE})
    for number in range(3):
        clone.push({"notes.txt": str(number)})
    git(tmp_path, "clone", "--depth=1", github.bare.as_uri(), "shallow")
    where = ("--repo", "lab/models", "--api-url", f"{github.site}/api/v3")

    def bot():
        return autofix("bot", str(tmp_path / "shallow"), *where)

    sent = []
    for _ in range(9):
        github.once("POST", "/git-upload-pack", lambda serve: sent.append(serve()) or sent[-1])
    assert "Opened" in bot().output
    assert any(b"shallow-info" in each.body for each in sent)

    for number in range(3):
        clone.push({"later.txt": str(number)})
    tips = clone.tips()
    assert bot().status == 0 and clone.tips() == tips, "the branch still merges"
