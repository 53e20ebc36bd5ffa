"""`autofix bot [PATH]`."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.exceptions import Exit

from autofix.bot.errors import BotError
from autofix.bot.job import BotRequest, CommitAnalysis, Wanted
from autofix.bot.running import run_bot
from autofix.checking.outcomes import outcomes_for
from autofix.checking.presenting import shown_findings
from autofix.checking.request import FixRequest
from autofix.cli.status import Status
from autofix.cli.streams import print_error, write_text
from autofix.report.style import harmless
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.project_files import open_workspace


@click.command("bot")
@click.argument("path", type=click.Path(readable=False), default=".")
@click.option("--repo", "repository", metavar="OWNER/NAME", help="By default, the remote's.")
@click.option("--forge", type=click.Choice(["github", "gitea"]), help="By default, the remote's.")
@click.option("--api-url", metavar="URL", help="The root of the forge's API.")
@click.option("--base", metavar="BRANCH", help="The branch to fix, if not the default.")
@click.option(
    "--max-prs",
    "max_pulls",
    metavar="N",
    type=click.IntRange(min=0),
    default=5,
    show_default=True,
    help="Have at most this many pull requests open.",
)
@click.option("--fork", is_flag=True, help="Push to your fork, and make one if need be.")
@click.option(
    "--review",
    metavar="PR",
    type=click.IntRange(min=1),
    help="Comment on the bugs that this pull request adds.",
)
@click.option(
    "--unsafe-fixes", is_flag=True, help="Also offer, as drafts, fixes that change training."
)
@click.option("--dry-run", is_flag=True, help="Say what would be done, and change nothing.")
@click.pass_context
def bot_command(context: click.Context, /, **options: Any) -> None:
    """Open pull requests with fixes, and keep them up to date. Reads AUTOFIX_TOKEN.

    PATH is a git checkout, or the part of one to fix: by default, the current folder.
    """
    request = BotRequest(**options)
    if request.review is not None and (request.fork or request.base):
        context.fail("--review pushes nothing and knows its base; leave out --fork and --base.")
    try:
        run_bot(request, _analyse, lambda line: write_text(sys.stdout, harmless(line) + "\n"))
    except BotError as error:
        print_error(str(error))
        raise Exit(Status.FAILURE) from error


def _analyse(top: Path, scope: str, wanted: Wanted, *, unsafe_fixes: bool) -> CommitAnalysis:
    request = FixRequest(
        (str(top / scope),), dry_run=True, unsafe_fixes=unsafe_fixes, reads_installed=False
    )
    try:
        workspace = replace(open_workspace(request.paths), base=top)
        (outcome,) = outcomes_for(request, workspace, wanted)
    except WorkspaceError as error:
        # The temporary folder means nothing to the user.
        raise BotError(str(error).replace(f"{top}{os.sep}", "")) from error
    (project,) = workspace.projects
    files = {
        workspace.shown_path(project, name): project.sources.load(name).encode(text)
        for name, text in outcome.sources.items()
    }
    skipped = tuple(
        replace(entry, path=workspace.shown_path(project, entry.path))
        for entry in (*project.skipped, *outcome.skipped)
    )
    return CommitAnalysis(
        tuple(shown_findings(workspace, project, outcome.findings)), files, skipped
    )
