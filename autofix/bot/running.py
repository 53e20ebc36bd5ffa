"""Set up a run of the bot, and clear it away."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from autofix.bot.address import locate
from autofix.bot.api_client import ApiClient
from autofix.bot.checkout import read_checkout
from autofix.bot.credentials import read_token
from autofix.bot.forge import Forge
from autofix.bot.gitea import Gitea
from autofix.bot.github import GitHub
from autofix.bot.job import Analyser, BotRequest, Job
from autofix.bot.reviewing import review
from autofix.bot.sync_pulls import PullSync
from autofix.bot.work_repo import WorkRepo

_FORGES: dict[str, type[Forge]] = {"github": GitHub, "gitea": Gitea}


def run_bot(request: BotRequest, analyser: Analyser, say: Callable[[str], None]) -> None:
    """`say` gets one line for each thing done. Raises BotError if the work cannot be finished."""
    token = read_token(required=request.fork or not request.dry_run)
    checkout = read_checkout(request.path, prefer_upstream=request.fork)
    address = locate(checkout.remote, request.repository, request.forge, request.api_url)
    kind = _FORGES[address.forge]
    with (
        closing(ApiClient(address.api_url, token, say, kind.write_interval)) as api,
        TemporaryDirectory(prefix="autofix-bot-") as folder,
    ):
        forge = kind(api, address.repository)
        # A stale fork may lack the commits below a shallow one, and would refuse the push.
        work_repo = WorkRepo(
            Path(folder).resolve(), checkout, token, address.site, may_be_shallow=not request.fork
        )
        job = Job(request, address, forge, work_repo, analyser, say)
        if request.review is None:
            PullSync(job).run()
        else:
            review(job, request.review)
