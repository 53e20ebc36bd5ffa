"""`autofix PATH...`."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from autofix.checking.outcomes import Ask, outcomes_for
from autofix.checking.presenting import shown_examination
from autofix.checking.request import FixRequest, Format
from autofix.cli.delivery import deliver
from autofix.cli.progress import ProgressBar
from autofix.cli.status import Status
from autofix.cli.streams import write_text
from autofix.model.findings import Finding
from autofix.report.text import render_offer
from autofix.workspace.forks import ForkedWorkers, available_cores
from autofix.workspace.project_files import open_workspace


def fix(request: FixRequest) -> Status:
    start, bar = time.perf_counter(), ProgressBar()
    paths, piped = request.paths, None
    if paths == ("-",):
        paths = (request.stdin_filename or "stdin.py",)
        piped = Path(os.path.realpath(paths[0])), sys.stdin.buffer.read()
    buffers = dict([piped] if piped else [])
    workspace = open_workspace(
        paths, request.exclude, force_exclude=request.force_exclude, buffers=buffers
    )
    discovery = time.perf_counter() - start

    try:
        outcomes = outcomes_for(
            request,
            workspace,
            workers=ForkedWorkers(request.jobs or available_cores()),
            cached=not (request.no_cache or piped),
            progress=bar.show,
            announce=bar.announce if bar.is_enabled else None,
            ask=_asking(bar) if request.interactive else None,
        )
    finally:
        bar.clear()
    bar.withdraw()  # An interrupted run leaves its findings on the screen.
    given = piped[1] if piped else None
    if not request.statistics:
        return deliver(request, workspace, outcomes, piped=given)

    from autofix.report.statistics import gather, render_statistics

    statistics = gather(outcomes, discovery=discovery, total=time.perf_counter() - start)
    status = deliver(
        request, workspace, outcomes, extras={"statistics": asdict(statistics)}, piped=given
    )
    if request.format is not Format.JSON:
        examination = shown_examination(workspace, zip(workspace.projects, outcomes, strict=True))
        write_text(sys.stderr, render_statistics(statistics, examination))
    return status


def _asking(bar: ProgressBar) -> Ask:
    from autofix.cli.interactive import Prompter

    prompter = Prompter()

    def ask(finding: Finding, sources: Mapping[str, str]) -> int:
        bar.withdraw()
        offer = render_offer(finding, sources, colour=prompter.style.colour)
        return prompter.picks(offer, 1 + len(finding.alternatives))

    return ask
