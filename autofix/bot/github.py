"""GitHub and GitHub Enterprise."""

from __future__ import annotations

from typing import ClassVar

from autofix.bot.api_client import Json, patiently
from autofix.bot.errors import BotError, RefusalError
from autofix.bot.forge import Forge, LineComment, PullText, Repository


class GitHub(Forge):
    page_query: ClassVar[dict[str, str | int]] = {"per_page": 100}
    oldest_first: ClassVar[dict[str, str | int]] = {"sort": "created", "direction": "asc"}
    file_route = "blob"
    write_interval = 1.0

    def _pull_fields(self, text: PullText) -> dict[str, Json]:
        return {"title": text.title, "body": text.body, "base": text.base}

    def _comment_fields(self, comment: LineComment) -> dict[str, Json]:
        end = {"path": comment.path, "body": comment.body, "line": comment.last_line}
        start = {"start_line": comment.first_line, "start_side": "RIGHT"}
        return end | {"side": "RIGHT"} | (start if comment.first_line < comment.last_line else {})

    def _post_pull(self, fields: dict[str, Json], head_repo: Repository, branch: str) -> Json:
        try:
            return patiently(lambda: self._create_pull(fields, head_repo, branch), _is_lagging)
        except RefusalError as error:
            # Some plans have no drafts. The title still says that the fix is unsafe.
            if fields["draft"] and "draft pull requests are not supported" in error.reason:
                return self._post_pull(fields | {"draft": False}, head_repo, branch)
            raise


def _is_lagging(error: BotError) -> bool:
    return isinstance(error, RefusalError) and "could not resolve to a node" in error.reason
