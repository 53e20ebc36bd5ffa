"""Paging, limits, failures, and where the token goes."""

import socket
import subprocess
import time

import pytest

from autofix.bot.address import Address, locate
from autofix.bot.credentials import AccessToken
from autofix.bot.errors import BotError
from autofix.workspace.torch_version import PINNING_FILES

from .fake_github import BODY_LIMIT, ROOT, TOKEN, Answer, FakeGitHub, invalid
from .programs import SAFE, UNSAFE


@pytest.fixture
def buggy(clone):
    clone.push({"train.py": SAFE})


@pytest.fixture
def elsewhere(tmp_path):
    other = FakeGitHub(tmp_path / "elsewhere.git")
    yield other
    other.stop()


def test_declined_pull_request_is_found_on_a_later_page(github, bot, buggy):
    for number in range(210):
        github.add_pull(f"topic-{number}", state="closed")
    bot()
    github.pulls[-1]["state"] = "closed"
    assert "1 finding that someone declined" in bot().output
    assert len(github.pulls) == 211


def test_rate_limits_are_waited_out(github, bot, buggy, waits):
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 300)}
    secondary = {"message": "You have exceeded a secondary rate limit."}
    github.once("GET", ROOT, Answer(403, {"message": "API rate limit exceeded"}, spent))
    github.once("POST", "/pulls", Answer(429, secondary, {"Retry-After": "7"}))
    github.once("POST", "/pulls", Answer(403, secondary))
    bot()
    assert [wait for wait in waits if wait > 1] == [pytest.approx(300, abs=20), 7, 120]
    assert any(wait <= 1 for wait in waits), "writes are a second apart"
    assert len(github.pulls) == 1


def test_long_rate_limit_ends_the_run(github, bot, waits):
    github.once("GET", ROOT, Answer(429, {}, {"Retry-After": "3000"}))
    assert "rate limit is used up; run again in 51 min" in bot(status=2).output
    assert not waits


@pytest.mark.parametrize(
    ("trouble", "posts"),
    [
        pytest.param(lambda serve: serve() and Answer(502), 1, id="answer lost"),
        pytest.param(Answer(503), 2, id="request lost"),
        pytest.param(lambda serve: serve() and serve(), 1, id="another run was quicker"),
        pytest.param(invalid("Could not resolve to a node"), 2, id="lag"),
    ],
)
def test_retries_make_one_pull_request(github, bot, buggy, trouble, posts):
    github.once("POST", "/pulls", lambda serve: trouble(serve) if callable(trouble) else trouble)
    assert "Opened" in bot().output
    assert (len(github.pulls), len(github.writes)) == (1, posts)


def test_plan_without_drafts_still_gets_the_warning(github, clone, bot):
    clone.push({"rnn.py": UNSAFE})
    github.once("POST", "/pulls", invalid("Draft pull requests are not supported here."))
    bot("--unsafe-fixes")
    assert not github.pulls[0]["draft"] and github.pulls[0]["title"].endswith("(unsafe)")


def test_body_stays_under_the_limit(github, clone, bot):
    path = "/".join(["é" * 120] * 5) + "/train.py"
    clone.push({path: "".join(SAFE.replace("out", f"out{number}") for number in range(5))})
    bot()
    (pull,) = github.pulls
    assert "There is no room for" in pull["body"] and len(pull["body"].encode()) < BODY_LIMIT
    assert len(pull["title"]) < 256


def test_missing_and_wrong_tokens(bot, monkeypatch):
    for token, cause in (("", "is not set"), ("a\nb", "holds a space"), ("stale", "is wrong")):
        monkeypatch.setenv("AUTOFIX_TOKEN", token)
        (line,) = bot(status=2).output.splitlines()
        assert f"AUTOFIX_TOKEN {cause}" in line


def test_missing_permission_or_branch(github, bot, buggy):
    assert "there is no such branch" in bot("--base", "dev", status=2).output
    github.permissions["push"] = False
    assert "lacks the permission to push to lab/models" in bot(status=2).output


def test_wrong_configuration_is_named_by_its_path_in_the_repository(clone, bot):
    clone.push({"pyproject.toml": "[tool.autofix]\nexclud = []\n", "train.py": SAFE})
    assert bot(status=2).output.startswith("error: pyproject.toml")


def test_server_that_refuses_or_never_answers(bot, monkeypatch):
    monkeypatch.setattr("autofix.bot.api_client.TIMEOUT_SECONDS", 0.05)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        assert f"cannot reach {url}" in bot("--api-url", url, status=2).output
        server.listen()
        assert "did not answer within" in bot("--api-url", url, status=2).output


def test_echoed_token_is_hidden(github, bot):
    github.once("GET", ROOT, Answer(400, {"message": f"Bad header: Bearer {TOKEN}"}))
    assert "Bearer ***" in bot(status=2).output


def test_api_never_leads_the_token_to_another_server(github, bot, buggy, elsewhere):
    github.once("GET", ROOT, Answer(301, None, {"Location": elsewhere.site + ROOT}))
    assert "where the token is not sent" in bot(status=2).output
    github.once("GET", ROOT, Answer(301, None, {"Location": github.site + ROOT}))
    link = f'<{elsewhere.site}/pulls?state=all&page=2>; rel="next"'
    github.once("GET", "/pulls", Answer(200, [], {"Link": link}))
    assert "Opened" in bot().output
    assert not elsewhere.requests


def test_git_shows_the_token_to_the_forge_alone(github, bot, elsewhere, monkeypatch, tmp_path):
    commands, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *a, **k: commands.append(a) or run(*a, **k))
    monkeypatch.setenv("GIT_TRACE_CURL", str(tmp_path / "trace"))
    github.clone_url = f"{elsewhere.site}/lab/models.git"
    target = f"{github.clone_url}/info/refs?service=git-upload-pack"
    github.once("GET", "/info/refs", Answer(302, None, {"Location": target}))
    assert "302" in bot(status=2).output
    assert not elsewhere.requests and not (tmp_path / "trace").exists()
    assert commands and AccessToken(TOKEN).redact(str(commands)) == str(commands)


def test_enterprise_server_is_recognised(github):
    address = locate(f"{github.site}/lab/models.git", None, None, None)
    assert address == Address("github", f"{github.site}/api/v3", "lab/models")


@pytest.mark.parametrize(
    ("remote", "forge", "api_url"),
    [
        ("git@github.com:lab/models.git", "github", "https://api.github.com"),
        ("https://me:secret@github.com/lab/models/", "github", "https://api.github.com"),
        ("ssh://git@git.example:2222/lab/models.git", "github", "https://git.example/api/v3"),
        ("http://git.example:3000/code/lab/models", "gitea", "http://git.example:3000/code/api/v1"),
    ],
)
def test_remote_is_read_without_a_request(remote, forge, api_url):
    assert locate(remote, None, forge, None) == Address(forge, api_url, "lab/models")


@pytest.mark.parametrize(
    ("repository", "api_url", "advice"),
    [
        (None, None, "give --repo"),
        ("lab/models", None, "give --api-url"),
        ("lab/..", None, "OWNER/NAME"),
        ("lab/models", "git.example", "takes a URL"),
        ("lab/models", "https://me:secret@git.example", "no password"),
    ],
)
def test_no_forge_is_assumed(repository, api_url, advice):
    with pytest.raises(BotError, match=advice):
        locate("/srv/git/models.git", repository, None, api_url)


@pytest.mark.parametrize("name", PINNING_FILES)
def test_the_bot_sees_which_torch_is_pinned(github, clone, bot, name):
    program = (
        "import torch\nx = torch.ones(3, requires_grad=True) * 2\n"
        "y = torch.relu(x)\nx += 1\n(x + y).sum().backward()\n"
    )
    clone.push({"train.py": program})
    bot()
    assert not github.pulls
    clone.push({name: 'needs = "torch==1.4.0"\n'})
    bot()
    assert len(github.pulls) == 1
