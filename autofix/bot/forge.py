"""What the bot asks of a forge. GitHub and Gitea share most of it; subclasses hold the rest."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from autofix.bot.api_client import ApiClient, Json, patiently
from autofix.bot.errors import BotError, RefusalError

_FORK_ATTEMPTS = 15
"""How often a new fork is polled. The pauses add up to the five minutes that GitHub allows."""


@dataclass(frozen=True)
class Repository:
    name: str
    """The repository's name, in the form OWNER/NAME."""
    default_branch: str
    clone_url: str
    web_url: str
    can_push: bool
    """Whether the token may push. It is taken to, unless the forge says otherwise."""

    @property
    def owner(self) -> str:
        return self.name.partition("/")[0]


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    body: str
    author: str
    head_repository: str
    """The repository of the pull request's branch. It is empty once that is deleted."""
    branch: str
    base: str
    is_open: bool
    is_merged: bool
    is_draft: bool


@dataclass(frozen=True)
class PullText:
    title: str
    body: str
    base: str
    is_draft: bool


@dataclass(frozen=True)
class LineComment:
    path: str
    first_line: int
    last_line: int
    body: str


class Forge(ABC):
    page_query: ClassVar[dict[str, str | int]]
    oldest_first: ClassVar[dict[str, str | int]]
    """The query that lists the oldest first, so that a new pull request shifts no page."""
    file_route: ClassVar[str]
    write_interval: ClassVar[float] = 0

    def __init__(self, api: ApiClient, name: str) -> None:
        self._api = api
        self.repository = _repository(api.get(f"/repos/{name}", f"read the repository {name}"))
        self._root = f"/repos/{self.repository.name}"

    @abstractmethod
    def _pull_fields(self, text: PullText) -> dict[str, Json]:
        """The title, body and base, as the forge takes them."""

    @abstractmethod
    def _comment_fields(self, comment: LineComment) -> dict[str, Json]: ...

    @abstractmethod
    def _post_pull(self, fields: dict[str, Json], head_repo: Repository, branch: str) -> Json: ...

    def files_url(self, commit: str) -> str:
        """The URL that, with a path appended, shows that file as of the commit."""
        return f"{self.repository.web_url}/{self.file_route}/{commit}/"

    def user(self) -> str:
        return str(self._api.get("/user", "find out whose token this is")["login"])

    def pulls(self) -> list[Pull]:
        return [_pull(entry) for entry in self._pull_entries("all")]

    def pull(self, number: int) -> Pull:
        return _pull(self._api.get(f"{self._root}/pulls/{number}", f"read pull request {number}"))

    def open_pull(self, head_repo: Repository, branch: str, text: PullText) -> Pull:
        head = branch if head_repo == self.repository else f"{head_repo.owner}:{branch}"
        fields = self._pull_fields(text) | {"head": head, "draft": text.is_draft}
        try:
            return _pull(self._post_pull(fields, head_repo, branch))
        except RefusalError as error:
            # Another run was quicker.
            if "already exists" in error.reason and (entry := self._find_open(head_repo, branch)):
                return _pull(entry)
            raise

    def edit_pull(self, pull: Pull, text: PullText) -> None:
        fields = self._pull_fields(text)
        if text.base == pull.base:
            del fields["base"]
        purpose = f"update pull request {pull.number}"
        self._api.patch(f"{self._root}/pulls/{pull.number}", fields, purpose)

    def close_pull(self, pull: Pull, body: str) -> None:
        # One request, so that the body never fails to say who closed it.
        fields = {"body": body, "state": "closed"}
        purpose = f"close pull request {pull.number}"
        self._api.patch(f"{self._root}/pulls/{pull.number}", fields, purpose)

    def review_bodies(self, number: int) -> list[str]:
        path, purpose = f"{self._root}/pulls/{number}/reviews", "list the earlier reviews"
        return [each["body"] or "" for each in self._api.pages(path, self.page_query, purpose)]

    def post_review(
        self, number: int, commit: str, body: str, comments: Sequence[LineComment]
    ) -> None:
        fields = {
            "commit_id": commit,
            "event": "COMMENT",
            "body": body,
            "comments": [self._comment_fields(comment) for comment in comments],
        }
        self._api.create(
            f"{self._root}/pulls/{number}/reviews",
            fields,
            f"review pull request {number}",
            lambda: body.strip() in map(str.strip, self.review_bodies(number)),
        )

    def find_fork(self, user: str) -> Repository | None:
        entry = self._fork_entry(user)
        return _repository(entry) if entry else None

    def create_fork(self, user: str) -> Repository:
        purpose = f"fork {self.repository.name}"
        path = f"{self._root}/forks"
        fork = _repository(self._api.create(path, {}, purpose, lambda: self._fork_entry(user)))
        # GitHub answers at once, and copies the branches afterwards.
        patiently(
            lambda: self._api.get(
                f"/repos/{fork.name}/branches/{fork.default_branch}", f"use the fork {fork.name}"
            ),
            is_not_found,
            _FORK_ATTEMPTS,
        )
        return fork

    def _fork_entry(self, user: str) -> Json | None:
        usual_name = f"{user}/{self.repository.name.partition('/')[2]}"
        try:
            entry = self._api.get(f"/repos/{usual_name}", f"read the repository {usual_name}")
            if self._is_fork(entry):
                return entry
        except RefusalError as error:
            if not is_not_found(error):
                raise
        # A user has few forks, and a popular repository tens of thousands.
        owned = self._api.pages(f"/users/{user}/repos", self.page_query, "list your repositories")
        names = (each["full_name"] for each in owned if each.get("fork"))
        forks = (self._api.get(f"/repos/{name}", f"read the repository {name}") for name in names)
        return next(filter(self._is_fork, forks), None)

    def _is_fork(self, entry: Json) -> bool:
        return (entry.get("parent") or {}).get("full_name") == self.repository.name

    def _create_pull(self, fields: dict[str, Json], head_repo: Repository, branch: str) -> Json:
        return self._api.create(
            f"{self._root}/pulls",
            fields,
            f"open a pull request in {self.repository.name}",
            lambda: self._find_open(head_repo, branch),
        )

    def _pull_entries(self, state: str) -> Iterator[Json]:
        query = self.page_query | self.oldest_first | {"state": state}
        return self._api.pages(f"{self._root}/pulls", query, "list the pull requests")

    def _find_open(self, head_repo: Repository, branch: str) -> Json | None:
        # Gitea ignores the `head` filter.
        for entry in self._pull_entries("open"):
            pull = _pull(entry)
            if (pull.head_repository, pull.branch) == (head_repo.name, branch):
                return entry
        return None


def is_not_found(error: BotError) -> bool:
    return isinstance(error, RefusalError) and error.status == 404


def _repository(entry: Json) -> Repository:
    try:
        return Repository(
            name=entry["full_name"],
            default_branch=entry["default_branch"],
            clone_url=entry["clone_url"],
            web_url=entry["html_url"],
            # An app's token is told that it has no permission at all, not even to read.
            can_push=(rights := entry.get("permissions") or {}).get("push")
            or not rights.get("pull"),
        )
    except (KeyError, TypeError) as error:
        raise BotError("the server does not describe repositories as a forge does.") from error


def _pull(entry: Json) -> Pull:
    head = entry["head"]
    # Once the branch is deleted, Gitea keeps its name only in the label.
    branch = head["label"] if head["ref"].startswith("refs/pull/") else head["ref"]
    return Pull(
        number=entry["number"],
        url=entry["html_url"],
        body=entry.get("body") or "",
        author=(entry.get("user") or {}).get("login", ""),
        head_repository=(head.get("repo") or {}).get("full_name", ""),
        branch=branch.rpartition(":")[2],
        base=entry["base"]["ref"],
        is_open=entry["state"] == "open",
        is_merged=bool(entry.get("merged_at")),
        is_draft=bool(entry.get("draft")),
    )
