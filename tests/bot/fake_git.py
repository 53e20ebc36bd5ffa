"""GitHub's side of git: smart HTTP, with its checks on what is pushed."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from .people import git

_PRE_RECEIVE = """\
#!/bin/sh
while read -r old new ref; do
  case $new in *[!0]*) ;; *) continue ;; esac
  for commit in $(git rev-list "$new" --not --all); do
    if [ -n "$DEMANDS_SIGNATURES" ] && ! git cat-file commit "$commit" | grep -q '^gpgsig'; then
      echo "GH013: Rule violations found for $ref. Commits must have verified signatures."
      exit 1
    fi
    changed=$(git diff-tree --root -r --name-only --no-commit-id "$commit" -- .github/workflows)
    if [ -n "$LACKS_WORKFLOW_SCOPE" ] && [ -n "$changed" ]; then
      echo "refusing to allow a Personal Access Token to create or update workflow $changed" \\
        'without `workflow` scope'
      exit 1
    fi
  done
done
"""


def create_repository(folder: Path, parent: Path | None = None) -> Path:
    folder.mkdir(parents=True)
    if parent is None:
        git(folder, "init", "--bare", "--initial-branch=main")
    else:
        git(folder, "clone", "--bare", str(parent), ".")
    (folder / "hooks").mkdir(exist_ok=True)
    (folder / "hooks/pre-receive").write_text(_PRE_RECEIVE)
    (folder / "hooks/pre-receive").chmod(0o755)
    git(folder, "config", "core.hooksPath", str(folder / "hooks"))
    git(folder, "config", "http.receivepack", "true")
    return folder


def serve_git(
    repository: Path, variables: dict[str, str], content: bytes
) -> tuple[int, dict[str, str], bytes]:
    """The status, headers and body. `variables` are those of CGI, and those of the hook."""
    where = {"GIT_PROJECT_ROOT": str(repository), "GIT_HTTP_EXPORT_ALL": "1"}
    environment = os.environ | where | variables | {"CONTENT_LENGTH": str(len(content))}
    done = subprocess.run(
        ["git", "http-backend"], input=content, env=environment, capture_output=True
    )
    head, _, body = done.stdout.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
    return int(headers.pop("Status", "200")[:3]), headers, body
