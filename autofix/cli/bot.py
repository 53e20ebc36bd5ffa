"""`autofix bot [PATH]`."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from autofix.backports import StrEnum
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


class ForgeName(StrEnum):
    GITHUB = "github"
    GITEA = "gitea"


def register(app: typer.Typer) -> None:
    app.command("bot")(bot_command)


def bot_command(
    context: typer.Context,
    path: Annotated[
        str, typer.Argument(metavar="[PATH]", help="A git checkout, or the part of one to fix.")
    ] = ".",
    repo: Annotated[
        str | None, typer.Option(metavar="OWNER/NAME", help="By default, the remote's.")
    ] = None,
    forge: Annotated[ForgeName | None, typer.Option(help="By default, the remote's.")] = None,
    api_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The root of the forge's API.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="The branch to fix, if not the default.")
    ] = None,
    max_prs: Annotated[
        int, typer.Option(metavar="N", min=0, help="Have at most this many pull requests open.")
    ] = 5,
    fork: Annotated[
        bool, typer.Option("--fork", help="Push to your fork, and make one if need be.")
    ] = False,
    review: Annotated[
        int | None,
        typer.Option(metavar="PR", min=1, help="Comment on the bugs that this pull request adds."),
    ] = None,
    unsafe_fixes: Annotated[
        bool,
        typer.Option("--unsafe-fixes", help="Also offer, as drafts, fixes that change training."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")
    ] = False,
) -> None:
    """Open pull requests with fixes, and keep them up to date. Reads AUTOFIX_TOKEN."""
    if review is not None and (fork or base):
        context.fail("--review pushes nothing and knows its base; leave out --fork and --base.")
    request = BotRequest(
        path=path,
        repository=repo,
        forge=forge,
        api_url=api_url,
        base=base,
        max_pulls=max_prs,
        fork=fork,
        review=review,
        unsafe_fixes=unsafe_fixes,
        dry_run=dry_run,
    )
    try:
        run_bot(request, _analyse, lambda line: write_text(sys.stdout, harmless(line) + "\n"))
    except BotError as error:
        print_error(str(error))
        raise typer.Exit(Status.FAILURE) from error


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
