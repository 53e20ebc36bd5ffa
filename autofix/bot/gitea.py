"""Gitea."""

from __future__ import annotations

from typing import ClassVar

from autofix.bot.api_client import Json, patiently
from autofix.bot.forge import Forge, LineComment, PullText, Repository, is_not_found


class Gitea(Forge):
    page_query: ClassVar[dict[str, str | int]] = {"limit": 50}
    oldest_first: ClassVar[dict[str, str | int]] = {"sort": "oldest"}
    file_route = "src/commit"

    def _pull_fields(self, text: PullText) -> dict[str, Json]:
        # Gitea ignores the `draft` field and goes by the title.
        title = f"WIP: {text.title}" if text.is_draft else text.title
        return {"title": title, "body": text.body, "base": text.base}

    def _comment_fields(self, comment: LineComment) -> dict[str, Json]:
        return {"path": comment.path, "body": comment.body, "new_position": comment.last_line}

    def _post_pull(self, fields: dict[str, Json], head_repo: Repository, branch: str) -> Json:
        # Gitea learns of a new branch a moment after the push.
        return patiently(lambda: self._create_pull(fields, head_repo, branch), is_not_found)
