"""The part of GitHub's REST API that the bot uses, as documented, over a bare repository."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from unidiff import PatchSet

from .people import git

TOKEN = "token-of-the-fake"
ROOT = "/api/v3/repos/lab/models"
BODY_LIMIT = 65_536


@dataclass
class Answer:
    status: int
    body: Any = None
    headers: dict[str, str] = field(default_factory=dict)


def invalid(message: str) -> Answer:
    return Answer(422, {"message": "Validation Failed", "errors": [{"message": message}]})


Serve = Callable[[], Answer]


class FakeGitHub:
    def __init__(self, bare: Path) -> None:
        self.bare = bare
        bare.mkdir()
        git(bare, "init", "--bare", "--initial-branch=main")
        self.clone_url = str(bare)
        self.permissions = {"pull": True, "push": True}
        self.pulls: list[dict[str, Any]] = []
        self.reviews: list[dict[str, Any]] = []
        self.requests: list[tuple[str, str]] = []
        self._interceptors: list[tuple[str, str, Callable[[Serve], Answer]]] = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.site = f"http://127.0.0.1:{self._server.server_port}"
        Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def writes(self) -> list[tuple[str, str]]:
        return [request for request in self.requests if request[0] != "GET"]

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

    def answer(self, method: str, target: str, authorization: str | None, body: Any) -> Answer:
        url = urlsplit(target)
        self.requests.append((method, url.path))

        def serve() -> Answer:
            if authorization != f"Bearer {TOKEN}" and (authorization or method != "GET"):
                return Answer(401, {"message": "Bad credentials"})
            return self._route(method, url.path, dict(parse_qsl(url.query)), body)

        for entry in self._interceptors:
            if entry[0] == method and url.path.endswith(entry[1]):
                self._interceptors.remove(entry)
                return entry[2](serve)
        return serve()

    def _route(self, method: str, path: str, query: dict[str, str], body: Any) -> Answer:
        if body and len(body.get("body", "")) > BODY_LIMIT:
            return invalid("body is too long (maximum is 65536 characters)")
        if path == ROOT:
            names = {"full_name": "lab/models", "default_branch": "main"}
            urls = {"clone_url": self.clone_url, "html_url": f"{self.site}/lab/models"}
            return Answer(200, names | urls | {"permissions": self.permissions})
        if path == f"{ROOT}/pulls":
            if method == "POST":
                return self._open(body)
            pulls = [pull for pull in self.pulls if query["state"] in ("all", pull["state"])]
            return self._page(pulls, path, query)
        match = re.fullmatch(rf"{ROOT}/pulls/(\d+)(/reviews)?", path)
        if not match or int(match[1]) > len(self.pulls):
            return Answer(404, {"message": "Not Found"})
        pull = self.pulls[int(match[1]) - 1]
        if match[2]:
            return self._review(pull, body) if body else self._page(self.reviews, path, query)
        if method == "PATCH":
            pull.update(body, base={"ref": body.get("base", pull["base"]["ref"])})
        return Answer(200, pull)

    def _page(self, items: list[dict[str, Any]], path: str, query: dict[str, str]) -> Answer:
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        link = f'<{self.site}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        headers = {"Link": link} if page * size < len(items) else {}
        return Answer(200, items[(page - 1) * size : page * size], headers)

    def _open(self, body: dict[str, Any]) -> Answer:
        body = dict(body)
        head = body.pop("head")
        if any(pull["state"] == "open" and pull["head"]["ref"] == head for pull in self.pulls):
            return invalid(f"A pull request already exists for lab:{head}.")
        if not git(self.bare, "rev-list", f"{body['base']}..{head}"):
            return invalid(f"No commits between {body['base']} and {head}")
        return Answer(201, self.add_pull(head, **body))

    def _review(self, pull: dict[str, Any], review: dict[str, Any]) -> Answer:
        patch = PatchSet(git(self.bare, "diff", f"{pull['base']['ref']}...{review['commit_id']}"))
        for comment in review["comments"]:
            ends = {comment["line"], comment.get("start_line", comment["line"])}
            hunks = [hunk for file in patch if file.path == comment["path"] for hunk in file]
            is_inside = any(ends <= {line.target_line_no for line in hunk} for hunk in hunks)
            if not is_inside or comment.get("start_line", 0) >= comment["line"]:
                return Answer(422, {"errors": ["Line could not be resolved"]})
        self.reviews.append(review)
        return Answer(200, review)


def _handler(fake: FakeGitHub) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def respond(self) -> None:
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = json.loads(content) if content else None
            answer = fake.answer(self.command, self.path, self.headers["Authorization"], body)
            self.send_response(answer.status)
            usual = {"Content-Type": "application/json", "X-GitHub-Request-Id": "0"}
            for name, value in (usual | answer.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(answer.body).encode())

        do_GET = do_POST = do_PATCH = respond

        def log_message(self, format: str, *args: object) -> None:
            """The log would land in the output of the bot, which runs in this process."""

    return Handler
