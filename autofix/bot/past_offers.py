"""What the bot has offered before, as read back from the forge's pull requests."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count

from autofix.bot.forge import Pull
from autofix.bot.marker import BRANCH_PREFIX, Marker, read_marker


@dataclass(frozen=True)
class Offer:
    pull: Pull
    marker: Marker


class PastOffers:
    def __init__(self, pulls: Sequence[Pull], repository: str, user: str | None, base: str) -> None:
        """`user` owns the fork, when there is one."""
        self.pulls = list(pulls)
        # Anyone can copy a marker, but only these branches are beyond a stranger's reach.
        self._trusted = [
            pull
            for pull in pulls
            if pull.branch.startswith(BRANCH_PREFIX)
            and (pull.head_repository == repository or pull.author == user)
        ]
        offers = [Offer(pull, mark) for pull in self._trusted if (mark := read_marker(pull.body))]
        self._marked = {offer.pull.number for offer in offers}
        self.open = [each for each in offers if each.pull.is_open and each.marker.base == base]
        self.declined = {
            fingerprint
            for offer in offers
            if not (offer.pull.is_open or offer.pull.is_merged or offer.marker.withdrawn)
            for fingerprint in offer.marker.findings
        }

    def offering(self, fingerprints: Collection[str]) -> list[Offer]:
        return [
            each for each in self.open if not set(each.marker.findings).isdisjoint(fingerprints)
        ]

    def rewritten(self, branch: str) -> Pull | None:
        """A pull request from this branch whose marker a person has removed."""
        unmarked = (pull for pull in self._trusted if pull.number not in self._marked)
        return next(
            (pull for pull in unmarked if pull.branch == branch and not pull.is_merged), None
        )

    def unused(self, branch: str) -> str:
        """The name, with a number if an earlier pull request has had it."""
        taken = {pull.branch for pull in self._trusted if pull.number in self._marked}
        taken |= {pull.branch for pull in self._trusted if pull.is_merged}
        names = (branch if number == 1 else f"{branch}-{number}" for number in count(1))
        return next(name for name in names if name not in taken)
