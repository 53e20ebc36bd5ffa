"""Where the bot's branches live: in the repository itself, or in the user's fork of it."""

from __future__ import annotations

from autofix.bot.credentials import TOKEN_VARIABLE
from autofix.bot.errors import BotError
from autofix.bot.forge import Repository
from autofix.bot.job import Job
from autofix.bot.marker import BRANCH_PREFIX


class HeadRepository:
    def __init__(self, job: Job) -> None:
        self._job = job
        upstream = job.forge.repository
        self.user = job.forge.user() if job.request.fork else None
        if self.user == upstream.owner:
            raise BotError(f"{upstream.name} is your own repository; leave out --fork.")
        if not (self.user or upstream.can_push or job.request.dry_run):
            raise BotError(
                f"the token in {TOKEN_VARIABLE} lacks the permission to push to {upstream.name}; "
                "grant it, or use --fork."
            )
        self._repository = job.forge.find_fork(self.user) if self.user else upstream
        self.tips: dict[str, str] = {}
        """Each branch's commit before the analysis. A push is refused if it has moved since."""
        if self._repository:
            self.tips = job.work_repo.fetch_branches(job.git_url(self._repository), BRANCH_PREFIX)

    @property
    def name(self) -> str | None:
        return self._repository.name if self._repository else None

    def repository(self) -> Repository:
        """The fork is made only now, when there is something to push to it."""
        if self._repository is None:
            assert self.user is not None
            self._repository = self._job.forge.create_fork(self.user)
            self._job.say(f"Forked to {self._repository.name}.")
        return self._repository

    def has_work_by_others(self, branch: str) -> bool:
        return branch in self.tips and not self._job.work_repo.is_untouched(
            self.tips[branch], branch
        )

    def has_moved(self, branch: str) -> bool:
        url = self._job.git_url(self.repository())
        return self._job.work_repo.remote_tip(url, branch) != self.tips.get(branch, "")

    def push(self, branch: str, commit: str) -> bool:
        """Push, and say whether nobody else was quicker. An empty commit deletes the branch."""
        url = self._job.git_url(self.repository())
        return self._job.work_repo.push(url, branch, commit, self.tips.get(branch, ""))
