"""`--review`: comment, once, on each bug that a pull request introduces."""

from __future__ import annotations

from collections.abc import Sequence

from autofix.bot.errors import RefusalError
from autofix.bot.forge import LineComment, Pull
from autofix.bot.job import Job, among
from autofix.bot.marker import review_marker, reviewed_in
from autofix.bot.novelty import introduced, line_in_file, lines_of
from autofix.bot.wording import ROOM_FOR_BODY
from autofix.model.findings import Finding, Safety
from autofix.patch.matching import differences
from autofix.report.cells import diff_in_file
from autofix.report.contents import places_of
from autofix.report.markdown import explain, fenced, within
from autofix.report.style import counted, harmless

_MOST_FINDINGS = 25
"""One review gets this many findings. The next run takes up the rest."""
_LONGEST_PATCH = 10_000
_UNPROCESSABLE = 422


def review(job: Job, number: int) -> None:
    pull = job.forge.pull(number)
    if pull.is_open:
        _Review(job, pull).run()
    else:
        job.say(f"Left {pull.url} alone: it is closed.")


class _Review:
    def __init__(self, job: Job, pull: Pull) -> None:
        self._job, self._pull, self._work_repo = job, pull, job.work_repo
        url = job.git_url(job.forge.repository)
        base = job.work_repo.fetch(url, f"refs/heads/{pull.base}")
        self._head = job.work_repo.fetch(url, f"refs/pull/{pull.number}/head")
        self._start = job.work_repo.merge_base(base, self._head)
        renames = job.work_repo.renames(self._start, self._head)
        self._old_names = {new: old for old, new in renames.items()}

    def run(self) -> None:
        job, pull = self._job, self._pull
        before = self._findings_at(self._start)
        after = self._findings_at(self._head)
        new = introduced(self._work_repo, self._start, before, self._head, after)
        told = {each for body in job.forge.review_bodies(pull.number) for each in reviewed_in(body)}
        untold = [finding for finding in new if finding.fingerprint not in told][:_MOST_FINDINGS]
        if not untold:
            job.say(f"Nothing to add to {pull.url}, which introduces {counted(len(new), 'bug')}.")
        elif job.request.dry_run:
            for finding in untold:
                where = f"{finding.place.path}:{line_in_file(finding.place)}"
                job.say(f"Would comment on {where} in {pull.url}: {finding.message}")
        else:
            self._post(untold)
            job.say(f"Reviewed {pull.url}: {counted(len(untold), 'new bug')}.")

    def _findings_at(self, commit: str) -> Sequence[Finding]:
        if not self._work_repo.check_out(commit):
            return ()
        analysis = self._job.analyse(lambda _: True)
        if commit == self._head:
            self._job.report_skipped(analysis)
        return analysis.findings

    def _post(self, findings: Sequence[Finding]) -> None:
        remarks = [self._remark(finding) for finding in findings]
        marker = review_marker([finding.fingerprint for finding in findings])
        opening = (
            f"autofix found {counted(len(findings), 'autograd bug')} that this change brings in."
        )

        def post(texts: Sequence[str], comments: Sequence[LineComment]) -> None:
            body = f"{marker}\n\n{opening}\n\n{within(ROOM_FOR_BODY, texts)}".strip()
            self._job.forge.post_review(self._pull.number, self._head, body, comments)

        comments = [comment for _, comment in remarks if comment]
        try:
            post([text for text, comment in remarks if comment is None], comments)
        except RefusalError as error:
            # The forge's diff may differ from ours, and one line outside it fails the review.
            if error.status != _UNPROCESSABLE or not comments:
                raise
            post([text for text, _ in remarks], [])

    def _remark(self, finding: Finding) -> tuple[str, LineComment | None]:
        """The text for the review's body and, if the diff has a place for it, a comment instead."""
        # On its own, so that the fix fits the pull request's text rather than an earlier fix's.
        alone = self._job.analyse(among({finding.fingerprint}), unsafe_fixes=True)
        finding = next(iter(alone.fixed), finding)
        explanation = explain(finding, self._job.forge.files_url(self._head))
        patch = self._patch(finding) if alone.files else ""
        text = f"{explanation}\n\n{patch}".strip()
        is_safe = finding.fix is not None and finding.fix.safety is Safety.SAFE
        if len(alone.files) == 1 and (is_safe or self._job.request.unsafe_fixes):
            ((path, content),) = alone.files.items()
            if suggestion := self._suggestion(path, content, explanation):
                return text, suggestion
        for place in places_of(finding):
            line = line_in_file(place)
            if self._is_in_diff(place.path, line, line):
                return text, LineComment(place.path, line, line, text)
        return text, None

    def _patch(self, finding: Finding) -> str:
        changes = finding.fix.changes if finding.fix else ()
        patch = "".join(map(diff_in_file, changes))
        rows = [harmless(row.rstrip()) for row in patch.removesuffix("\n").split("\n")]
        return fenced("\n".join(rows), "diff") if 0 < len(patch) <= _LONGEST_PATCH else ""

    def _suggestion(self, path: str, content: bytes, explanation: str) -> LineComment | None:
        old, new = lines_of(self._work_repo.read(self._head, path)), lines_of(content)
        changes = differences(old, new)
        start, end, new_end = changes[0].old_start, changes[-1].old_end, changes[-1].new_end
        if start == end:
            # A suggestion replaces lines, so an insertion takes in a neighbour.
            start, end, new_end = (start - 1, end, new_end) if start else (0, 1, new_end + 1)
        text = "".join(new[start:new_end]).removesuffix("\n")
        # A comment cannot carry CRs, a BOM or bytes that are not UTF-8 back into the file.
        is_exact = text.replace("\n", "").replace("\t", "").isprintable()
        if not (
            is_exact and len(text) <= _LONGEST_PATCH and self._is_in_diff(path, start + 1, end)
        ):
            return None
        lines = f"line {end}" if start + 1 == end else f"lines {start + 1} to {end}"
        body = f"{explanation}\n\nIn place of {lines}:\n\n{fenced(text, 'suggestion')}"
        return LineComment(path, start + 1, end, body)

    def _is_in_diff(self, path: str, first: int, last: int) -> bool:
        if not path.isprintable():
            return False  # JSON cannot name a file whose name is not UTF-8
        hunks = self._work_repo.hunks(
            self._start, self._head, self._old_names.get(path, path), path
        )
        return any(first in hunk and last in hunk for hunk in hunks)
