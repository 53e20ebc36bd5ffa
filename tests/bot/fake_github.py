"""The part of GitHub's REST API that the bot uses, as documented, over bare repositories."""

from __future__ import annotations

import json
import re
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from unidiff import PatchSet

from .fake_git import create_repository, serve_git
from .people import git

TOKEN = "token-of-the-fake"
UPSTREAM, USER = "lab/models", "helper"
API = "/api/v3"
ROOT = f"{API}/repos/{UPSTREAM}"
_BASIC = "Basic " + b64encode(f"x-access-token:{TOKEN}".encode()).decode()
BODY_LIMIT = 65_536


@dataclass
class Answer:
    status: int
    body: Any = None
    headers: dict[str, str] = field(default_factory=dict)


def invalid(message: str) -> Answer:
    return Answer(422, {"message": "Validation Failed", "errors": [{"message": message}]})


_NOT_FOUND = Answer(404, {"message": "Not Found"})
Serve = Callable[[], Answer]


class FakeGitHub:
    def __init__(self, bare: Path) -> None:
        self.bare = create_repository(bare)
        self.repositories = {UPSTREAM: bare}
        """A repository's id is its position."""
        self.demands_signatures = False
        self.lacks_workflow_scope = False
        self.is_private = False
        self.versions: set[str | None] = set()
        """Of the API, as the requests have named them."""
        self.permissions = {"pull": True, "push": True}
        self.pulls: list[dict[str, Any]] = []
        self.reviews: list[dict[str, Any]] = []
        self.requests: list[tuple[str, str]] = []
        self._interceptors: list[tuple[str, str, Callable[[Serve], Answer]]] = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.site = f"http://127.0.0.1:{self._server.server_port}"
        self.clone_url = f"{self.site}/{UPSTREAM}.git"
        Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def writes(self) -> list[tuple[str, str]]:
        return [request for request in self.requests if request[0] != "GET" and API in request[1]]

    def once(self, method: str, ending: str, answer: Answer | Callable[[Serve], Answer]) -> None:
        """Answer the next such request otherwise. A function may still have it served."""
        intercept = (lambda _: answer) if isinstance(answer, Answer) else answer
        self._interceptors.append((method, ending, intercept))

    def add_pull(
        self, branch: str, repository: str = "lab/models", **fields: Any
    ) -> dict[str, Any]:
        number = len(self.pulls) + 1
        pull = {
            "number": number,
            "html_url": f"{self.site}/lab/models/pull/{number}",
            "state": "open",
            "body": None,
            "merged_at": None,
            "user": {"login": repository.partition("/")[0]},
            "head": {"ref": branch, "repo": {"full_name": repository}},
            "base": {"ref": fields.pop("base", "main")},
        }
        self.pulls.append(pull | fields)
        return self.pulls[-1]

    def fork(self, name: str = f"{USER}/models") -> Path:
        if name not in self.repositories:
            self.repositories[name] = create_repository(self.bare.parent / name, self.bare)
        return self.repositories[name]

    def answer(
        self, method: str, target: str, headers: Mapping[str, str], content: bytes
    ) -> Answer:
        url, authorization = urlsplit(target), headers.get("Authorization")
        self.requests.append((method, url.path))

        def serve() -> Answer:
            if found := re.fullmatch(r"/([\w-]+/[\w-]+)\.git(/.*)", url.path):
                return self._git(method, *found.groups(), url.query, headers, content)
            self.versions.add(headers.get("X-GitHub-Api-Version"))
            if authorization != f"Bearer {TOKEN}" and (authorization or method != "GET"):
                return Answer(401, {"message": "Bad credentials"})
            self._follow_deleted_branches()
            body = json.loads(content) if content else None
            return self._route(method, url.path, dict(parse_qsl(url.query)), body)

        for entry in self._interceptors:
            if entry[0] == method and url.path.endswith(entry[1]):
                self._interceptors.remove(entry)
                return entry[2](serve)
        return serve()

    def _git(
        self,
        method: str,
        name: str,
        path: str,
        query: str,
        headers: Mapping[str, str],
        content: bytes,
    ) -> Answer:
        is_push, authorization = "git-receive-pack" in path + query, headers.get("Authorization")
        if authorization != _BASIC and (authorization or is_push or self.is_private):
            return Answer(401, b"", {"WWW-Authenticate": 'Basic realm="GitHub"'})
        if name not in self.repositories:
            return Answer(404, b"")
        if is_push and name == UPSTREAM and self.permissions == {"pull": True, "push": False}:
            return Answer(403, b"")
        variables = {
            "REQUEST_METHOD": method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": headers.get("Git-Protocol", ""),
            "DEMANDS_SIGNATURES": "1" * self.demands_signatures,
            "LACKS_WORKFLOW_SCOPE": "1" * self.lacks_workflow_scope,
        }
        status, sent, body = serve_git(self.repositories[name], variables, content)
        return Answer(status, body, sent)

    def _has_branch(self, name: str, branch: str) -> bool:
        folder = self.repositories.get(name)
        return folder is not None and bool(git(folder, "for-each-ref", f"refs/heads/{branch}"))

    def _follow_deleted_branches(self) -> None:
        """A pull request closes with its head or base, unless that base was itself merged."""
        merged = {each["head"]["ref"]: each["base"] for each in self.pulls if each["merged_at"]}
        for pull in (each for each in self.pulls if each["state"] == "open" and "title" in each):
            head, base = pull["head"], pull["base"]["ref"]
            has_base = self._has_branch(UPSTREAM, base)
            if not has_base and base in merged:
                pull["base"] = merged[base]
            elif not (has_base and self._has_branch(head["repo"]["full_name"], head["ref"])):
                pull["state"] = "closed"

    def _repository(self, name: str) -> dict[str, Any]:
        entry = {"full_name": name, "default_branch": "main", "html_url": f"{self.site}/{name}"}
        if name == UPSTREAM:
            return entry | {"clone_url": self.clone_url, "permissions": self.permissions}
        parent = self._repository(UPSTREAM)
        return entry | {"clone_url": f"{self.site}/{name}.git", "fork": True, "parent": parent}

    def _route(self, method: str, path: str, query: dict[str, str], body: Any) -> Answer:
        texts = [each.get("body", "") for each in [body or {}, *(body or {}).get("comments", ())]]
        if max(map(len, texts)) > BODY_LIMIT:
            return invalid("body is too long (maximum is 65536 characters)")
        path = path.replace(f"{API}/repositories/0", ROOT)
        forks = [self._repository(name) for name in self.repositories if name != UPSTREAM]
        listed = [{key: value for key, value in each.items() if key != "parent"} for each in forks]
        if path == f"{API}/user":
            return Answer(200, {"login": USER})
        if path == f"{API}/users/{USER}/repos":
            return self._page(
                [e for e in listed if e["full_name"].startswith(f"{USER}/")], path, query
            )
        if path == f"{ROOT}/forks" and method == "POST":
            self.fork()
            return Answer(202, self._repository(f"{USER}/models"))
        if path == f"{ROOT}/forks":
            return self._page(listed, path, query)
        if path.startswith(f"{ROOT}/pulls"):
            return self._route_pulls(method, path, query, body)
        found = re.fullmatch(rf"{API}/repos/([^/]+/[^/]+)(?:/branches/(.+))?", path)
        if not found or found[1] not in self.repositories:
            return _NOT_FOUND
        if found[2]:
            return (
                Answer(200, {"name": found[2]}) if self._has_branch(*found.groups()) else _NOT_FOUND
            )
        return Answer(200, self._repository(found[1]))

    def _route_pulls(self, method: str, path: str, query: dict[str, str], body: Any) -> Answer:
        if path == f"{ROOT}/pulls":
            if method == "POST":
                return self._open(body)
            pulls = [pull for pull in self.pulls if query["state"] in ("all", pull["state"])]
            if query.get("sort") == "updated":
                pulls.sort(key=lambda pull: pull.get("updated_at", 0))
            return self._page(pulls[:: 1 if query.get("direction") == "asc" else -1], path, query)
        match = re.fullmatch(rf"{ROOT}/pulls/(\d+)(/reviews)?", path)
        if not match or int(match[1]) > len(self.pulls):
            return _NOT_FOUND
        pull = self.pulls[int(match[1]) - 1]
        if match[2]:
            own = [each for each in self.reviews if each["pull"] == pull["number"]]
            return self._review(pull, body) if body else self._page(own, path, query)
        if method == "PATCH":
            pull.update(body, base={"ref": body.get("base", pull["base"]["ref"])})
            pull["updated_at"] = len(self.requests)
        return Answer(200, pull)

    def _page(self, items: list[dict[str, Any]], path: str, query: dict[str, str]) -> Answer:
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        by_id = path.replace(ROOT, f"{API}/repositories/0")
        link = f'<{self.site}{by_id}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        headers = {"Link": link} if page * size < len(items) else {}
        return Answer(200, items[(page - 1) * size : page * size], headers)

    def _open(self, body: dict[str, Any]) -> Answer:
        body = dict(body)
        owner, _, branch = body.pop("head").rpartition(":")
        name = next((e for e in self.repositories if e.startswith(f"{owner or 'lab'}/")), "")
        if not self._has_branch(name, branch):
            errors = [{"resource": "PullRequest", "field": "head", "code": "invalid"}]
            return Answer(422, {"message": "Validation Failed", "errors": errors})
        head = {"ref": branch, "repo": {"full_name": name}}
        if any(pull["state"] == "open" and pull["head"] == head for pull in self.pulls):
            return invalid(f"A pull request already exists for {owner or 'lab'}:{branch}.")
        ref = f"refs/pull/{len(self.pulls) + 1}/head"
        git(self.bare, "fetch", str(self.repositories[name]), f"+{branch}:{ref}")
        if not git(self.bare, "rev-list", f"{body['base']}..{ref}"):
            return invalid(f"No commits between {body['base']} and {branch}")
        return Answer(201, self.add_pull(branch, name, **body))

    def _review(self, pull: dict[str, Any], review: dict[str, Any]) -> Answer:
        patch = PatchSet(git(self.bare, "diff", f"{pull['base']['ref']}...{review['commit_id']}"))
        for comment in review["comments"]:
            ends = {comment["line"], comment.get("start_line", comment["line"])}
            hunks = [hunk for file in patch if file.path == comment["path"] for hunk in file]
            is_inside = any(ends <= {line.target_line_no for line in hunk} for hunk in hunks)
            if not is_inside or comment.get("start_line", 0) >= comment["line"]:
                return Answer(422, {"errors": ["Line could not be resolved"]})
        self.reviews.append(review | {"pull": pull["number"]})
        return Answer(200, review)


def _handler(fake: FakeGitHub) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def respond(self) -> None:
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = fake.answer(self.command, self.path, self.headers, content)
            self.send_response(answer.status)
            usual = {"Content-Type": "application/json", "X-GitHub-Request-Id": "0"}
            for name, value in (usual | answer.headers).items():
                self.send_header(name, value)
            self.end_headers()
            is_raw = isinstance(answer.body, bytes)
            self.wfile.write(answer.body if is_raw else json.dumps(answer.body).encode())

        do_GET = do_POST = do_PATCH = respond

        def log_message(self, format: str, *args: object) -> None:
            """The log would land in the output of the bot, which runs in this process."""

    return Handler
