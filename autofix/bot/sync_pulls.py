"""Bring the forge's pull requests into line with the fixes for the base branch."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import PurePosixPath

from autofix.bot import wording
from autofix.bot.errors import BotError
from autofix.bot.forge import Pull, PullText
from autofix.bot.fork import HeadRepository
from autofix.bot.job import Job
from autofix.bot.marker import BRANCH_PREFIX, Marker, branch_name
from autofix.bot.past_offers import Offer, PastOffers
from autofix.bot.proposals import Proposal, make_plan
from autofix.model.findings import Finding
from autofix.report.style import counted


@dataclass(frozen=True)
class _Footing:
    """What a pull request's commit is built on: the base, or another pull request."""

    branch: str
    commit: str
    number: int | None = None


class PullSync:
    def __init__(self, job: Job) -> None:
        self._job, self._work_repo, self._forge = job, job.work_repo, job.forge
        self._dry_run = job.request.dry_run
        upstream = job.forge.repository
        branch = job.request.base or upstream.default_branch
        self._head = HeadRepository(job)
        commit = job.work_repo.fetch(job.git_url(upstream), f"refs/heads/{branch}")
        self._base = _Footing(branch, commit)
        if not job.work_repo.check_out(commit):
            raise BotError(f"{job.work_repo.scope} holds no Python source on the branch {branch}.")
        self._past = PastOffers(job.forge.pulls(), upstream.name, self._head.user, branch)
        self._plan = make_plan(job, self._past.declined)
        self._footings: dict[Proposal, _Footing] = {}
        self._bases = {pull.number: pull.base for pull in self._past.pulls if pull.is_open}

    def run(self) -> None:
        self._job.report_skipped(self._plan.analysis)
        matches = self._match()
        unmatched = [offer for offer in self._past.open if offer not in matches.values()]
        # Drafts first, as a branch cannot be deleted while a draft is stacked on it.
        unmatched.sort(key=lambda offer: not offer.marker.unsafe)
        closed = [offer for offer in unmatched if self._withdraw(offer)]
        room = self._job.request.max_pulls - len(self._past.open) + len(closed)
        for proposal in self._plan.proposals:
            if offer := matches.get(proposal):
                self._maintain(proposal, offer)
            elif self._introduce(proposal, has_room=room > 0):
                room -= 1
        for offer in closed:
            self._delete_branch(offer.pull.branch)
        self._summarise()

    def _match(self) -> dict[Proposal, Offer]:
        matches: dict[Proposal, Offer] = {}
        for proposal in self._plan.proposals:
            offers = self._past.offering(proposal.fingerprints)
            held = [offer for offer in offers if self._hands_off(offer)]
            alike = [offer for offer in offers if offer.marker.unsafe == proposal.unsafe]
            if usable := held or [offer for offer in alike if offer not in matches.values()]:
                matches[proposal] = usable[0]
        return matches

    def _hands_off(self, offer: Offer) -> str | None:
        """Why this pull request is not for this run to change, if it is not."""
        pull, marker = offer.pull, offer.marker
        if pull.head_repository != self._head.name:
            return "its branch is in another repository"
        if self._head.has_work_by_others(pull.branch):
            return "someone has committed to it"
        if pull.base != marker.base and not pull.base.startswith(BRANCH_PREFIX):
            return "someone has changed its base"
        if not PurePosixPath(marker.scope).is_relative_to(self._work_repo.scope):
            return f"it belongs to a run on {marker.scope}"
        if any(entry.path in marker.paths for entry in self._plan.analysis.skipped):
            return "one of its files was skipped"
        return None

    def _footing(self, proposal: Proposal) -> _Footing | None:
        if proposal.parent is None:
            return self._base
        # A branch in a fork cannot be the base of a pull request.
        return None if self._head.user else self._footings.get(proposal.parent)

    def _maintain(self, proposal: Proposal, offer: Offer) -> None:
        pull, footing = offer.pull, self._footing(proposal)
        reason = self._hands_off(offer)
        if reason or footing is None:
            self._leave(pull, reason or "it waits for safe fixes to be merged")
            return
        commit = self._publish(proposal, pull.branch, footing)
        if commit is None:
            self._leave(pull, "someone pushed to it during this run")
            return
        self._footings[proposal] = _Footing(pull.branch, commit, pull.number)
        if self._marker(proposal, commit) == offer.marker and pull.base == footing.branch:
            self._job.say(f"Up to date: {pull.url}")
        elif self._dry_run:
            self._preview(f"Would update {pull.url}", commit)
        else:
            self._forge.edit_pull(pull, self._text(proposal, commit, footing, pull.is_draft))
            self._bases[pull.number] = footing.branch
            self._job.say(f"Updated {pull.url}")

    def _introduce(self, proposal: Proposal, *, has_room: bool) -> bool:
        title, footing = wording.title(proposal), self._footing(proposal)
        first_path, fingerprints = min(proposal.files), proposal.fingerprints
        usual = branch_name(self._base.branch, first_path, fingerprints, unsafe=proposal.unsafe)
        branch = self._past.unused(usual)
        if pull := self._past.rewritten(branch):
            self._leave(pull, "someone has removed its marker")
        elif not has_room:
            self._job.say(f"Held back by --max-prs {self._job.request.max_pulls}: {title}")
        elif footing is None:
            self._job.say(f"Held back until the safe fixes beneath it are merged: {title}")
        elif self._head.has_work_by_others(branch):
            self._job.say(f"Left the branch {branch} alone: someone has committed to it.")
        elif commit := self._publish(proposal, branch, footing):
            number = None
            if self._dry_run:
                kind = "a draft" if proposal.unsafe else "a pull request"
                self._preview(f"Would open {kind} from {branch}: {title}", commit)
            else:
                text = self._text(proposal, commit, footing, proposal.unsafe)
                opened = self._forge.open_pull(self._head.repository(), branch, text)
                number = opened.number
                self._job.say(f"Opened {opened.url}: {title}")
            self._footings[proposal] = _Footing(branch, commit, number)
            return True
        else:
            self._job.say(f"Left the branch {branch} alone: someone pushed to it during this run.")
        return False

    def _publish(self, proposal: Proposal, branch: str, footing: _Footing) -> str | None:
        """The commit that the branch holds afterwards, or None if someone else has moved it."""
        work_repo, tip = self._work_repo, self._head.tips.get(branch)
        tree = work_repo.tree_with(footing.commit, proposal.files)
        if (
            tip
            and work_repo.merges_into(tip, footing.commit, tree)
            and self._can_bear(proposal, tip)
        ):
            return tip
        commit = work_repo.commit(tree, footing.commit, wording.commit_message(proposal), branch)
        return commit if self._dry_run or self._head.push(branch, commit) else None

    def _can_bear(self, proposal: Proposal, tip: str) -> bool:
        """Drafts are computed from today's base, so the files that they edit must be today's."""
        read = self._work_repo.read
        drafts = (each for each in self._plan.proposals if each.parent is proposal)
        return all(
            read(tip, path) == (proposal.files.get(path) or read(self._base.commit, path))
            for draft in drafts
            for path in draft.files
        )

    def _marker(self, proposal: Proposal, commit: str) -> Marker:
        return Marker(
            base=self._base.branch,
            scope=self._work_repo.scope,
            unsafe=proposal.unsafe,
            findings=sorted(proposal.fingerprints),
            paths=sorted(proposal.paths),
            commit=commit,
        )

    def _text(self, proposal: Proposal, commit: str, footing: _Footing, is_draft: bool) -> PullText:
        cured = proposal.fingerprints | (proposal.parent.fingerprints if proposal.parent else set())
        others = [
            finding
            for finding in self._plan.analysis.findings
            if finding.place.path in proposal.files and finding.fingerprint not in cured
        ]
        marker, files_url = self._marker(proposal, commit), self._forge.files_url(self._base.commit)
        body = wording.body(proposal, marker, files_url, others, footing.number)
        return PullText(wording.title(proposal), body, footing.branch, is_draft)

    def _withdraw(self, offer: Offer) -> bool:
        """Close a pull request that matches no proposal, unless there is a reason to keep it."""
        pull, marker = offer.pull, offer.marker
        present = [each for each in self._plan.analysis.findings if _is_in(offer, each)]
        objection = self._hands_off(offer) or self._reason_to_keep(offer, present)
        if objection is None and self._head.has_moved(pull.branch):
            objection = "someone pushed to it during this run"
        if objection:
            self._leave(pull, objection)
            return False
        reason = (
            "these fixes no longer fit the base branch as they are"
            if present
            else "the findings are gone from the base branch"
        )
        if not self._dry_run:
            self._forge.close_pull(pull, wording.withdrawn_body(pull.body, marker, reason))
        del self._bases[pull.number]
        self._job.say(f"{'Would close' if self._dry_run else 'Closed'} {pull.url}: {reason}.")
        return True

    def _reason_to_keep(self, offer: Offer, present: list[Finding]) -> str | None:
        if offer.marker.withdrawn:
            return "someone has reopened it"
        if offer.marker.unsafe and not self._job.request.unsafe_fixes:
            offered = {each for proposal in self._plan.proposals for each in proposal.fingerprints}
            if any(finding.fingerprint not in offered for finding in present):
                return "this run has no --unsafe-fixes"
        if any(_is_in(offer, finding) for finding in self._plan.waiting):
            return "it waits for other fixes to be merged"
        return None

    def _delete_branch(self, branch: str) -> None:
        # A forge closes the pull requests into a deleted branch, which would read as a refusal.
        if not self._dry_run and branch in self._head.tips and branch not in self._bases.values():
            self._head.push(branch, "")

    def _leave(self, pull: Pull, reason: str) -> None:
        self._job.say(f"Left {pull.url} alone: {reason}.")

    def _preview(self, heading: str, commit: str) -> None:
        self._job.say(heading)
        patch = self._work_repo.diff(f"{commit}^", commit).decode(errors="backslashreplace")
        for line in patch.split("\n"):
            self._job.say(f"    {line}".rstrip())

    def _summarise(self) -> None:
        findings = self._plan.analysis.findings
        unsafe = sum(1 for each in findings if each.fix and not each.fixed)
        notes = {
            "with an unsafe fix, which needs --unsafe-fixes": unsafe,
            "with no automatic fix": sum(1 for each in findings if each.fix is None),
            "to be offered once other fixes are merged": len(self._plan.waiting),
        }
        details = "".join(f"; {number} {note}" for note, number in notes.items() if number)
        self._job.say(f"Found {counted(len(findings), 'bug')} on {self._base.branch}{details}.")
        if declined := len(self._past.declined):
            self._job.say(f"Not counted: {counted(declined, 'finding')} that someone declined.")


def _is_in(offer: Offer, finding: Finding) -> bool:
    return finding.fingerprint in offer.marker.findings
